// What a descriptor says of when a call may begin: on one activity, or at its top for all of them together.
import type { Activity, Descriptor, Limits } from './plugin.ts';

/** A `throttle` or a `maxRunning`, which all hosts keep together. */
export interface Limit {
  readonly kind: 'throttle' | 'maxRunning';
  /** The name of the activity or of the plugin. */
  readonly owner: string;
  readonly isOfPlugin: boolean;
  readonly calls: number;
  /** Of a throttle. */
  readonly perMs?: number;
  readonly key?: string;
}

/** All that applies to the calls of one activity. */
export interface CallLimits extends Pick<Limits, 'priority' | 'fairness'> {
  /**
   * In the order in which a call passes them, which is the same for all calls, so that none waits for another in a
   * circle. A call keeps its places while it waits for the next, so the limit that the fewest share comes first.
   */
  readonly limits: readonly Limit[];
}

export function limitsOf(plugin: Pick<Descriptor, 'name' | 'limits'>, activity: Activity): CallLimits | undefined {
  if (activity.contract.kind !== undefined || !(plugin.limits ?? activity.limits)) return undefined;
  const limits = [...limitsIn(activity.limits, activity.name, false), ...limitsIn(plugin.limits, plugin.name, true)];
  return {
    limits: limits.sort((one, other) => Number(one.key === undefined) - Number(other.key === undefined)),
    priority: activity.limits?.priority ?? plugin.limits?.priority,
    fairness: activity.limits?.fairness ?? plugin.limits?.fairness,
  };
}

function limitsIn(given: Limits | undefined, owner: string, isOfPlugin: boolean): Limit[] {
  return (['maxRunning', 'throttle'] as const).flatMap((kind) =>
    given?.[kind] ? { kind, owner, isOfPlugin, ...given[kind] } : [],
  );
}

/** Such as `the throttle of Charge`. */
export function phraseOf({ kind, owner, isOfPlugin }: Limit): string {
  return `the ${kind} of ${isOfPlugin ? 'the plugin ' : ''}${owner}`;
}

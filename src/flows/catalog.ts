import type { Activity } from '../plugins/plugin.ts';
import { needsWriter } from '../schema/writer.ts';
import type { Target } from './plan.ts';
import { FaultError, suggest } from './problems.ts';

/** The contracts that flows are checked against. */
export interface Catalog {
  readonly service: string;
  /** Those that a flow may call. */
  readonly activities: ReadonlyMap<string, Activity>;
  readonly hooks: ReadonlyMap<string, Activity>;
  /** Those that plugins declare. */
  readonly triggers?: ReadonlyMap<string, Activity>;
}

export interface Callee {
  readonly target: Target;
  /** Unknown for another service's. */
  readonly activity?: Activity;
}

/** What `Name` or `service.Name` refers to. */
export function calleeOf(written: string, { service, activities }: Catalog): Callee {
  const [name, queue = service] = written.split('.').reverse() as [string, string?];
  if (queue !== service) return { target: { activity: name, queue } };
  const activity = activities.get(name);
  if (!activity) {
    const message = `this host has no activity named ${name} that a flow may call`;
    throw new FaultError({ code: 'unknown-activity', message, remedy: suggest(name, activities.keys(), 'activities') });
  }
  const { kind, input } = activity.contract;
  const isWorkflow = kind === 'workflow-activity' || undefined;
  return { target: { activity: name, isWorkflow, writeBy: needsWriter(input) ? input : undefined }, activity };
}

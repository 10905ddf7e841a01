// A `maxRunning` whose key a reload changes is a new limit, which knows nothing of the calls that are running. So calls
// pass the old one too, for as long as one of those may last.
import type { Limit } from '../../plugins/limits.ts';
import { LATE_MS } from '../attempts/attempt-end.ts';
import type { Served } from '../registry.ts';

export class RekeyedLimits {
  #before = new Map<string, Served>();
  readonly #kept = new Map<string, { readonly limits: Limit[]; readonly until: number }>();

  /** Call it after each load. */
  follow(all: readonly Served[], now: number): void {
    for (const { activity, limits: current } of all) {
      const before = this.#before.get(activity.name);
      const isRekeyed = ({ kind, isOfPlugin, key }: Limit): boolean =>
        kind === 'maxRunning' &&
        current?.limits.some((each) => each.kind === kind && each.isOfPlugin === isOfPlugin && each.key !== key) ===
          true;
      const limits = [...this.of(activity.name, now), ...(before?.limits?.limits ?? [])].filter(isRekeyed);
      const isNew = before?.limits?.limits.some(isRekeyed);
      const longestMs =
        isNew && before!.plugin.activities.reduce((most, each) => Math.max(most, each.startToCloseMs), 0);
      const until = longestMs ? now + longestMs + LATE_MS : (this.#kept.get(activity.name)?.until ?? 0);
      if (limits.length > 0) this.#kept.set(activity.name, { limits, until });
      else this.#kept.delete(activity.name);
    }
    this.#before = new Map(all.filter(({ limits }) => limits).map((served) => [served.activity.name, served]));
  }

  of(activity: string, now: number): readonly Limit[] {
    const kept = this.#kept.get(activity);
    return kept && kept.until > now ? kept.limits : [];
  }
}

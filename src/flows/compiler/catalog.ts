import type { Registry } from '../../host/registry.ts';
import type { Activity } from '../../plugins/plugin.ts';

/** The contracts that flows are checked against. */
export interface Catalog {
  readonly service: string;
  /** Those that a flow may call. */
  readonly activities: ReadonlyMap<string, Activity>;
  readonly hooks: ReadonlyMap<string, Activity>;
  /** Those that plugins declare. */
  readonly triggers?: ReadonlyMap<string, Activity>;
}

export function catalogOf(service: string, { listed, hooks, triggers }: Registry): Catalog {
  return {
    service,
    activities: new Map(listed.map(({ activity }) => [activity.name, activity])),
    triggers: new Map([...triggers].map(([name, { activity }]) => [name, activity])),
    hooks: new Map([...hooks].map(([name, { activity }]) => [name, activity])),
  };
}

import type { Activity } from '../plugins/plugin.ts';
import { needsWriter } from '../schema/writer.ts';
import type { Target } from './plan.ts';
import { type Fault, FaultError, suggest } from './problems.ts';

/** The contracts that flows are checked against. */
export interface Catalog {
  readonly service: string;
  /** Those that a flow may call. */
  readonly activities: ReadonlyMap<string, Activity>;
  readonly hooks: ReadonlyMap<string, Activity>;
  /** Those that plugins declare. */
  readonly triggers?: ReadonlyMap<string, Activity>;
  /** The refused plugin that has a name, or that may have it. */
  readonly refusedOwnerOf?: (name: string) => string | undefined;
}

/** The fault for a name that the catalog lacks: `otherwise`, unless a refused plugin explains it. */
export function missingName(name: string, { refusedOwnerOf }: Catalog, otherwise: Fault): Fault {
  const refusedPlugin = refusedOwnerOf?.(name);
  if (refusedPlugin === undefined) return otherwise;
  const message = `${name} is not served, and the plugin "${refusedPlugin}" is refused`;
  return { code: otherwise.code, message, remedy: 'Mend that plugin first.', refusedPlugin };
}

export interface Callee {
  readonly target: Target;
  /** Unknown for another service's. */
  readonly activity?: Activity;
}

/** What `Name` or `service.Name` refers to. */
export function calleeOf(written: string, catalog: Catalog): Callee {
  const { service, activities } = catalog;
  const [name, queue = service] = written.split('.').reverse() as [string, string?];
  if (queue !== service) return { target: { activity: name, queue } };
  const activity = activities.get(name);
  if (!activity) {
    const message = `this host has no activity named ${name} that a flow may call`;
    const remedy = suggest(name, activities.keys(), 'activities');
    throw new FaultError(missingName(name, catalog, { code: 'unknown-activity', message, remedy }));
  }
  const { kind, input } = activity.contract;
  const isWorkflow = kind === 'workflow-activity' || undefined;
  return { target: { activity: name, isWorkflow, writeBy: needsWriter(input) ? input : undefined }, activity };
}

import { nameFault, PLATFORM_SERVICE } from '../common/temporal-names.ts';
import { PLATFORM_NAME } from '../plugins/names.ts';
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
  /** Whether a plugin of the project owns the name, though it may be refused just now. */
  readonly isOwned?: (name: string) => boolean;
  /** Those whose payloads a codec hides from Temporal, unless the host seals its own. */
  readonly encoded?: ReadonlySet<string>;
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

/** What a step says of where its activities are, and how they are called. */
export interface Address {
  readonly queue?: string;
  readonly calling?: 'temporal';
}

/**
 * What a name refers to. Without `queue`, that is the host's own activity if it has one so named, dots and all. Any
 * other name with a dot is `queue.name`: always under `calling`, and otherwise if backplane could have both names.
 */
export function calleeOf(written: string, catalog: Catalog, { queue, calling }: Address = {}): Callee {
  const { service, activities, isOwned } = catalog;
  if (queue === service) return ownCallee(written, catalog);
  if (queue !== undefined) return { target: { activity: written, queue, calling: 'temporal' } };
  if (activities.has(written) || isOwned?.(written)) return ownCallee(written, catalog);
  if (written.startsWith(`${service}.`)) return ownCallee(written.slice(service.length + 1), catalog);

  const dot = written.lastIndexOf('.');
  const target = { activity: written.slice(dot + 1), queue: written.slice(0, Math.max(dot, 0)) };
  if (calling && !nameFault(target.queue) && !nameFault(target.activity)) return { target: { ...target, calling } };
  if (PLATFORM_SERVICE.test(target.queue) && PLATFORM_NAME.test(target.activity)) return { target };
  return ownCallee(written, catalog, dot > 0 || calling !== undefined);
}

function ownCallee(name: string, catalog: Catalog, mayBeElsewhere = false): Callee {
  const { activities } = catalog;
  const activity = activities.get(name);
  if (!activity) {
    const message = `this host has no activity named ${name} that a flow may call`;
    const elsewhere = mayBeElsewhere ? " For another worker's, give its bare name, and its task queue as queue." : '';
    const remedy = suggest(name, activities.keys(), 'activities') + elsewhere;
    throw new FaultError(missingName(name, catalog, { code: 'unknown-activity', message, remedy }));
  }
  const { kind, input } = activity.contract;
  const isWorkflow = kind === 'workflow-activity' || undefined;
  return { target: { activity: name, isWorkflow, writeBy: needsWriter(input) ? input : undefined }, activity };
}

/** What a trigger's stored setting may name. The whole of it comes first, as in `calleeOf`. */
export function ownNamesIn(written: string, service: string): string[] {
  return written.startsWith(`${service}.`) ? [written, written.slice(service.length + 1)] : [written];
}

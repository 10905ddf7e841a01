import type { Registry } from '../../host/registry.ts';
import type { Activity } from '../../plugins/plugin.ts';
import type { FieldPath } from '../../schema/secret-fields.ts';
import { needsWriter } from '../../schema/writer.ts';
import type { Attempts, Target } from '../plan.ts';
import type { WrittenStep } from './format.ts';
import { FaultError, suggest } from './problems.ts';
import { holdsSecret, type Shape } from './shapes.ts';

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

/** The step's own setting wins, then the activity's, then the platform's. */
export function attemptsOf({ retry, startToClose, heartbeat }: WrittenStep, activity: Activity | undefined): Attempts {
  const initialMs = retry?.initialInterval ?? Math.min(1000, retry?.maxInterval ?? Infinity);
  return {
    startToCloseMs: startToClose ?? activity?.startToCloseMs ?? 30_000,
    heartbeatMs: heartbeat ?? activity?.heartbeatMs,
    count: retry?.attempts ?? activity?.attempts ?? 3,
    initialMs,
    maxMs: Math.max(retry?.maxInterval ?? 30_000, initialMs),
    backoff: retry?.backoff ?? 2,
  };
}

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

/** Past either limit, a value that has a secret somewhere in it counts as one. */
const MAX_DEPTH = 6;
const MAX_PATHS = 64;

/** A target that is told which parts of its input are made from a secret, where its own contract does not mark them. */
export function withSecretFields(target: Target, given: Shape, wanted: Shape): Target {
  const paths: FieldPath[] = [];
  const visit = (shape: Shape, declared: Shape | undefined, path: FieldPath): void => {
    if (declared?.secret || !holdsSecret(shape)) return;
    if (shape.secret || path.length >= MAX_DEPTH || paths.length >= MAX_PATHS) return void paths.push(path);
    if (shape.kind === 'optional') return visit(shape.value, declared, path);
    if (shape.kind === 'list') {
      const item = declared?.kind === 'list' ? declared.item() : undefined;
      if (!shape.items) return visit(shape.item(), item, [...path, null]);
      for (const [index, each] of shape.items.entries()) visit(each, item, [...path, String(index)]);
    }
    if (shape.kind !== 'object') return;
    const fields = declared?.kind === 'object' ? declared.fields : undefined;
    for (const [name, field] of shape.fields) visit(field(), fields?.get(name)?.(), [...path, name]);
    if (shape.others) visit(shape.others(), undefined, [...path, null]);
  };
  if (target.queue === undefined) visit(given, wanted, []);
  return paths.length === 0 ? target : { ...target, secretFields: JSON.stringify(paths) };
}

import type { Activity } from '../../plugins/plugin.ts';
import { needsWriter } from '../../schema/writer.ts';
import type { Attempts, Target } from '../plan.ts';
import type { Catalog } from './catalog.ts';
import type { WrittenStep } from './format.ts';
import { FaultError, suggest } from './problems.ts';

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

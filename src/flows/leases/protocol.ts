// What the `RiserTrigger` workflow and the host that runs its activity send each other. Histories hold these names.
import type { TriggerName } from '../../temporal/names.ts';

export const LEASE = {
  format: 1,
  workflow: 'RiserTrigger',
  activity: 'RiserTriggerTurn',
  wakeSignal: 'wake',
  waitQuery: 'rest',
  restFailure: 'riser.Resting',
} as const;

/** The argument of the workflow, and of its activity. */
export interface LeaseState extends TriggerName {
  readonly format: number;
  /** The activity's task queue. */
  readonly queue: string;
  /** The checkpoint that the last activity left for the next, such as a poll's cursor. */
  readonly mark?: unknown;
}

/** The activity's result. */
export interface WorkResult {
  /** The new checkpoint. Unset when it has not changed. */
  readonly mark?: unknown;
  /** How long the workflow waits before the next activity. */
  readonly waitMs: number;
  readonly error?: string;
  /** The trigger is no longer active. */
  readonly isOver?: boolean;
}

/** The query's answer. Empty while an activity runs. */
export interface LeaseWait {
  readonly until?: number;
  readonly error?: string;
}

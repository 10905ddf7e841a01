// What hosts, lines and the runs in them send each other. Histories hold all of it.
import type { RunTurn } from '../../resources/runs.ts';
import type { Debounce, MaxRunning, TriggerLimits } from '../plan.ts';

export const LINE = { format: 1, workflow: 'RiserLine', enter: 'enter', leave: 'leave', list: 'list' } as const;

export const LINE_ACTIVITIES = { enter: 'RiserLineEnter', check: 'RiserLineCheck' } as const;

/** What a run answers to: the signal `turn`, and the query `line`. */
export const TURN_MESSAGES = { verdict: 'turn', line: 'line' } as const;

export type Limit = keyof TriggerLimits;

export interface Member {
  readonly id: string;
  readonly runId: string;
  /** When Temporal started it, in milliseconds since 1970. */
  readonly at: number;
}

/** The argument of a line's signal `enter`. Each run brings the terms, so a line follows a `resync`. */
export interface Entry extends Member {
  readonly terms: Omit<Debounce, 'key'> | Omit<MaxRunning, 'key'>;
}

/** The argument of a run's signal `turn`. */
export interface Verdict {
  /** The line's workflow id. */
  readonly line: string;
  readonly turn: RunTurn;
  /** The run had its place, and is being cancelled. */
  readonly isCancelled?: true;
}

/** What a line's query `list` answers. */
export interface LineView {
  /** The ids of the runs that have a place. */
  readonly running: readonly string[];
  /** The `runId` of each that waits, in order. */
  readonly waiting: readonly string[];
  /** When a debounced run starts. */
  readonly dueAt?: number;
}

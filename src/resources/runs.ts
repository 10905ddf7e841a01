// What a host says of workflows and their runs over HTTP. Times are ISO 8601 in UTC, and secret fields are masked.
import { fieldOf } from '../common/json.ts';
import type { Schema } from '../schema/contract.ts';
import type { RevisionListing } from './listings.ts';

export interface OperationListing {
  name: string;
  plugin: string;
  description?: string;
  input?: Schema;
  output?: Schema;
  revision?: number;
}

export interface WorkflowListing extends OperationListing {
  /** Whether it is also an activity of kind workflow. */
  exposed: boolean;
}

export interface HookListing extends OperationListing {
  required: boolean;
  timeout: string;
}

export interface WorkflowUses {
  schedules: string[];
  /** The ids of up to 1,000. */
  openRuns: string[];
}

/** What uses it is absent when Temporal cannot be asked. */
export interface WorkflowDetail extends WorkflowListing, Partial<WorkflowUses> {
  revisions: RevisionListing[];
}

export const RUN_STATUSES = [
  'running',
  'completed',
  'failed',
  'cancelled',
  'terminated',
  'continued',
  'timed-out',
] as const;

export type RunStatus = (typeof RUN_STATUSES)[number];

export interface RunReference {
  id: string;
  /** Tells apart the runs of one id: retries, and those that continue another. */
  runId: string;
}

export interface StartedRun extends RunReference {
  /** False when the id's run existed already. */
  started: boolean;
}

export interface RunListing extends RunReference {
  workflow: string;
  queue: string;
  status: RunStatus;
  startedAt: string;
  endedAt?: string;
  parent?: RunReference;
  memo: Record<string, unknown>;
}

export interface RunFilter {
  workflow?: string;
  status?: RunStatus;
  /** How the id begins. */
  prefix?: string;
  /** Bounds on the time of the start. */
  since?: string;
  until?: string;
  limit?: number;
  /** The `next` of the page before. */
  page?: string;
}

export interface RunPage {
  runs: RunListing[];
  next?: string;
}

export interface FailureListing {
  message: string;
  type?: string;
  stack?: string;
  cause?: FailureListing;
}

export interface PendingAttempt {
  activity: string;
  activityId: string;
  state: string;
  /** Such as `a free host` or `the throttle of Charge`. Absent while an attempt runs. */
  waitsFor?: string;
  attempt: number;
  /** Absent when there is no limit. */
  maxAttempts?: number;
  startedAt?: string;
  heartbeatAt?: string;
  nextAttemptAt?: string;
  lastFailure?: FailureListing;
  worker?: string;
}

export interface RunEvent {
  id: number;
  at: string;
  /** Temporal's name for it, such as `ActivityTaskScheduled`. */
  type: string;
  /** The id of the event that began its step. */
  step?: number;
  /** Absent over 64 KiB, when only its size is given. */
  payload?: unknown;
  payloadBytes?: number;
  failure?: FailureListing;
}

/** One bar of a timeline: something that the run waited for, or that reached it. */
export interface RunStep {
  /** The id of the event that began it. */
  id: number;
  kind: 'activity' | 'child' | 'timer' | 'signal' | 'update' | 'nexus';
  name: string;
  /** The binding's step, if the call names one. */
  label?: string;
  status: Exclude<RunStatus, 'continued'>;
  scheduledAt: string;
  startedAt?: string;
  endedAt?: string;
  /** Absent for a call that may have waited for a limit or a pause: a history does not hold its real number. */
  attempts?: number;
  failure?: FailureListing;
  child?: RunReference;
}

export interface RunHistory {
  history: RunEvent[];
  /** The steps that those events belong to, as they stood at the last of them. */
  timeline: RunStep[];
  /** Set when there are more events: pass it as `after`. */
  next?: number;
}

/** An event that a flow's run is waiting for. */
export interface WaitListing {
  /** The step's. */
  label: string;
  event: string;
  /** Absent if it is very long. */
  key?: string;
  /** Its time-out. */
  until?: string;
}

/** What a trigger's `debounce` or `maxRunning` has made of a run. It stands in the memo, as `flow.turn`. */
export interface RunTurn {
  state: 'waiting' | 'started' | 'skipped' | 'replaced';
  limit: 'debounce' | 'maxRunning';
  /** The id of the run for which it was skipped, or that replaced it. */
  by?: string;
}

/** Where a run stands that waits for its turn. */
export interface LineListing {
  /** The ids of the runs that have its key's places. */
  running: readonly string[];
  /** How many wait before it. */
  ahead: number;
  /** When a debounced run starts, unless another event comes. */
  until?: string;
}

export interface RunDetail extends RunListing, RunHistory {
  input?: unknown;
  result?: unknown;
  failure?: FailureListing;
  /** Why an open run makes no progress: its code fails, and Temporal keeps trying it. */
  stuckOn?: FailureListing;
  /** The `runId` of the run that took over. */
  continuedAs?: string;
  /** The `runId` of the run that it is the retry of. */
  retryOf?: string;
  pending: PendingAttempt[];
  /** Set for an open run of a flow that has a `wait` step. */
  waits?: WaitListing[];
  /** Set while it waits for its trigger's `debounce` or `maxRunning`. */
  line?: LineListing;
}

/**
 * What a retry does with a step that the failed run had reached.
 *
 * - `keep`: it keeps its value, or the failure that was tolerated, and does not run.
 * - `repeat`: it runs again with the key that it had, since it may have taken effect.
 * - `redo`: it runs again with a new key, since it was undone or had no effect.
 * - `undo`: its undo has not succeeded, and is called again first. Then the step counts as undone.
 */
export type RetryAction = 'keep' | 'repeat' | 'redo' | 'undo';

export interface RetryStep {
  /** Such as `charge`, or `lines[].reserve` for the items of a loop. */
  step: string;
  action: RetryAction;
  /** How many items it stands for, or 1. */
  count: number;
}

/** What the retry of a run does, or has done. A retry is a later run of the same id. */
export interface RunRetry extends RunReference {
  /** With `already-retried`, this request has changed nothing. */
  state: 'planned' | 'started' | 'already-retried';
  workflow: string;
  /** With the version that the retry runs. */
  flow?: { name: string; version: string };
  /** Empty for a plugin's workflow, which starts again from its input. */
  steps: RetryStep[];
  /** What to know before going ahead. */
  notes: string[];
  /** The id's latest run, unless the retry is only planned. */
  retry?: { runId: string; status: RunStatus };
}

/** For people, in the command and the console. */
export const RETRY_ACTIONS: Readonly<Record<RetryAction, string>> = {
  keep: 'is kept, and does not run',
  repeat: 'runs again, with the same key',
  redo: 'runs again, with a new key',
  undo: 'has its undo called again first, and then counts as undone',
};

export const RETRIED_STATUSES: readonly RunStatus[] = ['failed', 'cancelled', 'terminated', 'timed-out'];

/** The flow that a run belongs to, if any. A bake has no trigger. */
export function flowOfRun({ memo }: RunListing): { name: string; trigger?: string } | undefined {
  const flow = memo.flow as { name: string } | undefined;
  return typeof flow?.name === 'string' ? flow : undefined;
}

/** Set for a run that waits for its turn, and for one that was skipped or replaced. */
export function turnOfRun({ memo, status }: RunListing): RunTurn | undefined {
  const turn = fieldOf(memo.flow, 'turn') as RunTurn | undefined;
  return turn?.state === 'started' || (turn?.state === 'waiting' && status !== 'running') ? undefined : turn;
}

/** For people, in the command, the console and a caller's error. */
export function turnText({ state, limit, by }: RunTurn): string {
  if (state === 'skipped') return `the run was skipped under ${limit}, since ${by} was running`;
  if (state === 'replaced') return `the run was replaced under ${limit} by ${by}`;
  return limit === 'debounce' ? 'the run waits for its debounce period' : 'the run waits for a place under maxRunning';
}

/** What started a flow's run. For a large event it is a text with its size, or in a run of an earlier release a reference. */
export function eventOfRun(run: RunDetail): unknown {
  const ref = fieldOf(fieldOf(run.input, 'variables'), flowOfRun(run)?.trigger ?? '');
  return fieldOf(ref, 'value') ?? ref;
}

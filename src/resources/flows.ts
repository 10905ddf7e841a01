// What the host's HTTP API says of flows.
import type { Problem } from '../common/problem.ts';
import type { Schema } from '../schema/contract.ts';
import type { WaitListing } from './runs.ts';

export type FlowCommand = 'bake' | 'activate' | 'resync' | 'deactivate';

export interface FlowProblemListing extends Omit<Problem, 'outage'> {
  /** A stable name, such as `route-overlap`. */
  code: string;
}

export interface TriggerListing {
  name: string;
  kind: string;
  description?: string;
  /** `failed`: it is active and does not work, for the reason in `error`. `paused` and `ended` are said of its schedule. */
  state: 'listening' | 'off' | 'failed' | 'paused' | 'ended';
  error?: string;
  /** What an operator has done to its schedule. It stands, whether the trigger is on or off, until `reversal` is run. */
  decision?: { schedule: 'paused' | 'deleted'; reversal: string };
  /** The next times of a schedule, a timer or a poll, or of a listener's next try. */
  next?: string[];
  /** It is called only from outside, and the host has no `--public-url`. */
  lacksPublicUrl?: boolean;
  recorded: boolean;
  /** Where callers reach it. Unknown before the bake if its input supplies the path. */
  url?: string;
  /** Unset for any method. */
  methods?: readonly string[];
  /** What it listens to when that is not a URL, such as `the hook Notify`. */
  holds?: string;
  /** Its runs that wait for `debounce` or `maxRunning`, and when the first of them came. Unset if there are none. */
  waiting?: { runs: number; oldestAt: string };
}

export interface FlowListing {
  name: string;
  description?: string;
  /** Of the file. An active flow whose file is `refused` or `removed` goes on running what it registered. */
  status: 'loaded' | 'refused' | 'removed';
  file?: string;
  version?: string;
  problems: readonly FlowProblemListing[];
  notes: readonly string[];
  /** Unset while the state cannot be read from Temporal. */
  bake?: { state: 'none' | 'current' | 'stale'; at?: string };
  /** `stale`: what listens is not what the file says. */
  active?: { state: 'current' | 'stale'; version: string; at: string };
  /** The flows whose set-up may no longer give what this one has read of it. That makes it stale. */
  changedSources?: string[];
  /** How many undos a teardown has stored for it. */
  undos?: number;
  /** The command that brings up to date a stale bake or a stale activation. */
  remedy?: string;
  /** The active ones as they were activated, and the others as the file has them. */
  triggers: TriggerListing[];
  /** The activities that its steps call. */
  activities: string[];
  /** The ids of its runs start with this. */
  runPrefix: string;
}

export interface TriggerReference {
  flow: string;
  trigger: string;
}

/** The answer to a life-cycle command. */
export interface FlowChange {
  /** Those that it applied to, as they then stand. One that is `removed` and still `active` was left listening. */
  flows: FlowListing[];
  /** The triggers that it has stopped. */
  stopped: TriggerReference[];
  /** The triggers that those flows' files have, and that do not listen until `activate`. */
  off: TriggerReference[];
  /** Other active flows that have read set-up which has changed since. They keep the old values until a `resync`. */
  staleReaders: string[];
  teardown?: TornDown;
}

export interface TornDown {
  /** In the order of their calls. */
  undone: UndoListing[];
  /** Set-up that other flows use. `flows` names those. */
  kept: UndoListing[];
}

export interface UndoListing {
  flows: readonly string[];
  /** Such as `queue` or `tables[2]`. */
  step: string;
  /** The undo. */
  activity: string;
}

export interface StepNode {
  name: string;
  kind: string;
  /** The triggers and steps that it waits for. */
  needs: string[];
  activity?: string;
  /** The one that it calls. */
  flow?: string;
  /** The one that it sends or waits for. */
  event?: string;
  undo?: string;
  isConditional: boolean;
  isLoop: boolean;
  /** Those of a loop's body, a group or a flow that it calls. */
  steps?: StepNode[];
}

export interface FlowDetail extends FlowListing {
  /** Of the file, if it is loaded. */
  graph?: {
    /** `needs` is what its input reads, `covers` the steps of its runs, and `event` what it fires with. */
    triggers: { name: string; kind: string; needs: readonly string[]; covers: string[]; event?: Schema }[];
    steps: StepNode[];
    /** The steps that the bake runs. */
    baked: string[];
    /** The steps and the result as written, with times in milliseconds. */
    written: { steps?: Record<string, unknown>; result?: unknown; onFailure?: Record<string, unknown> };
  };
}

export interface RunPath {
  id: string;
  flow: string;
  version: string;
  /** Unset for a bake. */
  trigger?: string;
  recorded: boolean;
  /** What the run covers, from the version that it carries. */
  steps: StepNode[];
  /** Each step and item that has started. */
  trail: PathEntry[];
  /** The forms that it is waiting for. */
  forms: { label: string; url: string }[];
  /** The events that it is waiting for. */
  waits: WaitListing[];
}

export interface PathEntry {
  /** Such as `send`, `send[2]` or `outer[2].inner`. */
  label: string;
  /** `unknown`: it has an undo, and may have taken an effect that is not undone. */
  status: 'running' | 'done' | 'skipped' | 'failed' | 'stopped' | 'undone' | 'undo-failed' | 'unknown';
  /** In milliseconds since 1970. */
  startedAt: number;
  endedAt?: number;
  error?: string;
  /** In a retry: an earlier run has ended it, and it has not run again. */
  isKept?: true;
  /** Of a long loop: how many entries for its items are left out. */
  leftOut?: number;
}

/** What became of an event that was sent. */
export interface EventOutcome {
  status: 'delivered' | 'kept';
  /** The id of the run that took it. */
  runId?: string;
  /** Until when a wait can still take it. */
  keptUntil?: string;
  /** Its idempotency key had been used, and this is what became of the first. */
  isRepeat: boolean;
}

export interface FiredReply {
  status: number;
  headers?: Readonly<Record<string, string>>;
  body?: unknown;
  /** The body stands for a file, whose bytes a route would send. */
  isFile?: true;
  stream?: string;
}

export interface FiredRun {
  id: string;
  recorded: boolean;
  status: 'completed' | 'failed' | 'cancelled';
  replies: FiredReply[];
  result?: unknown;
  failure?: { step?: string; message: string };
}

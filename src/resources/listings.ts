// What a host says of itself over HTTP: its activities, plugins and contracts, and what it has seen since it started.
// Each host answers for itself alone.
import type { Problem } from '../common/problem.ts';
import type { Contract, Schema } from '../schema/contract.ts';
import type { Finding, Verdict } from '../schema/evolution/finding.ts';

export interface ActivityListing {
  name: string;
  /** One of kind `workflow` runs as a workflow, so it takes no direct calls. */
  kind: 'activity' | 'workflow';
  plugin: string;
  description?: string;
  /** Set for an adopted worker's. It takes a list as its arguments, and any other value as its only one. */
  calling?: 'temporal';
  /** Absent for plain JSON. Defaults and examples of secret fields are masked. */
  input?: Schema;
  output?: Schema;
  relay: boolean;
  raw: boolean;
  /** Durations, as in a descriptor: `30s`. */
  startToClose: string;
  heartbeat?: string;
  retry: { attempts: number };
  limits?: LimitListing[];
  priority?: number;
  fairness?: string;
  /** Its durable calls wait until an operator resumes it. */
  paused?: true;
  /** Its revision in `contracts/`, if it is recorded. */
  revision?: number;
}

/** A `throttle` or a `maxRunning`, as in a descriptor. */
export interface LimitListing {
  kind: 'throttle' | 'maxRunning';
  calls: number;
  per?: string;
  key?: string;
  /** Set if all the activities of this plugin share it. */
  plugin?: string;
}

/** For people, in the command and the console: `5 calls per 1s for each /customer`. */
export function limitsText(limits: readonly LimitListing[] | undefined, kind: LimitListing['kind']): string {
  return (limits ?? []).flatMap((limit) => (limit.kind === kind ? limitText(limit) : [])).join('; ');
}

function limitText({ calls, per, key, plugin }: LimitListing): string {
  const rate = `${calls} ${calls === 1 ? 'call' : 'calls'} ${per ? `per ${per}` : 'at once'}`;
  return `${rate}${key === undefined ? '' : ` for each ${key || 'input'}`}${plugin ? `, over all of ${plugin}` : ''}`;
}

export type ActivitySummary = Omit<ActivityListing, 'input' | 'output'>;

export interface RevisionListing {
  revision: number;
  recordedAt: string;
  plugin: string;
  version?: string;
  contract: Contract;
  verdict?: string;
  acceptedBreak?: string;
  retired?: string;
}

export interface ActivityDetail extends ActivityListing {
  /** Every recorded revision, oldest first. */
  revisions: RevisionListing[];
}

export type ProblemListing = Problem;

export interface PluginListing {
  name: string;
  folder: string;
  /** `stale`: what is on disk is refused, and the last good version serves. */
  status: 'loaded' | 'stale' | 'refused';
  version?: string;
  description?: string;
  isolation?: 'thread' | 'process';
  loadedAt?: string;
  activities: string[];
  workflows: string[];
  hooks: string[];
  /** The threads that it has now, and the calls that wait or run. */
  threads: number;
  calls: number;
  restarts: number;
  problems: readonly ProblemListing[];
  notes: readonly string[];
  /** When the contracts that serve were learned, if the plugin has `describe`. */
  learnedAt?: string;
  /** The operations of its source that are not served. */
  skipped: readonly { operation: string; reason: string }[];
}

export type FindingListing = Finding;

/** Two versions of a contract, and what the step from one to the other means for callers. Secrets are masked. */
export interface ContractDiff {
  before: Contract;
  after: Contract;
  verdict: Verdict;
  /** Worst first. */
  findings: readonly FindingListing[];
}

export interface HostStatus {
  service: string;
  instance: string;
  version: string;
  startedAt: string;
  state: 'loading' | 'serving' | 'stopping';
  ready: boolean;
  temporal: TemporalStatus;
  store: StoreStatus;
  /** Of the host's process, which holds the threads of every plugin that has no process of its own. */
  rssBytes: number;
  /** The signals that go to an OpenTelemetry exporter. */
  exports: ('traces' | 'metrics')[];
}

export interface StoreStatus {
  name: string;
  /** The gravest first. */
  problems: StoreProblem[];
}

export interface StoreProblem {
  /** With `different`, another host of the queue has another store. */
  kind: 'unavailable' | 'full' | 'uploads-full' | 'different';
  message: string;
}

export interface TemporalStatus {
  state: 'connected' | 'disconnected' | 'off';
  address?: string;
  namespace?: string;
  /** It stays after the connection is back. */
  lastError?: { message: string; at: string };
}

/** Attempts, and how long they took. A percentile is estimated from buckets, and is null without attempts. */
export interface CallStats {
  calls: number;
  errors: number;
  p50Ms: number | null;
  p95Ms: number | null;
  p99Ms: number | null;
}

/** Columns of one length, oldest first, with an entry for every step that has ended. */
export interface CallSeries {
  stepMs: number;
  /** When each step ended, in milliseconds since the epoch. */
  at: number[];
  calls: number[];
  errors: number[];
  p50Ms: (number | null)[];
  p95Ms: (number | null)[];
  p99Ms: (number | null)[];
}

export interface Traffic {
  /** Since the host started. */
  total: CallStats;
  /** Over the time that a series covers, and the step under way. */
  recent: CallStats;
}

export interface HostStats extends Traffic {
  series: CallSeries;
  /** Only those that have been called. `unknownFields` counts paths. */
  activities: (Traffic & { name: string; unknownFields: number })[];
}

export interface ActivityStats extends Traffic {
  name: string;
  series: CallSeries;
  /** What callers send that the contract does not know, the most frequent first. Never the values. */
  unknownFields: { path: string; count: number }[];
  /** How many more were dropped at paths that the list has no room for. */
  otherUnknownFields: number;
  /** Where payloads differ from the contract, by schema path, the most frequent first. Never the values. */
  mismatches: {
    role: 'input' | 'output';
    kind: 'invalid' | 'unknown' | 'converted';
    path: string;
    count: number;
    types: string[];
    /** The branches of a tagged union in which an unknown field was seen. */
    tags?: string[];
  }[];
}

export interface PluginStats extends Pick<PluginListing, 'name' | 'threads' | 'calls' | 'restarts'> {
  /** The heaps and buffers of its threads, as last measured. */
  memoryBytes: number;
  /** For each thread. Absent for a plugin that is refused. */
  memoryLimitBytes?: number;
  lastCrash?: { message: string; at: string };
}

export interface LogLine {
  /** Counts up for each plugin, within one run of the host. */
  serial: number;
  time: string;
  level: 'debug' | 'info' | 'warn' | 'error';
  message: string;
  /** Such as `activity`, `key`, `version`, `trace_id`, `stack`, and the plugin's own. */
  fields: Record<string, unknown>;
}

export interface Readiness {
  readonly ready: boolean;
  readonly state: HostStatus['state'];
  readonly temporal: TemporalStatus['state'];
  /** The plugins that are refused. They do not make the host unready. */
  readonly refused: readonly string[];
  /** They do not make the host unready, since a roll-out resyncs flows only once its hosts are ready. */
  readonly staleFlows: readonly StaleFlow[];
  /** The store's gravest problem. None makes the host unready: all hosts would go at once, and most calls need no store. */
  readonly storage?: StoreProblem['kind'];
}

/** An active flow that does not run what this host's file says. */
export interface StaleFlow {
  readonly flow: string;
  /** With `unchanged`, what has changed is the set-up that it reads of another flow. */
  readonly file: 'changed' | 'refused' | 'removed' | 'unchanged';
}

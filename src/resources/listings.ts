// What a host says of itself over HTTP.
import type { Contract, Schema } from '../schema/contract.ts';
import type { Finding, Verdict } from '../schema/evolution/finding.ts';

export interface ActivityListing {
  name: string;
  /** One of kind `workflow` runs as a workflow, so it takes no direct calls. */
  kind: 'activity' | 'workflow';
  plugin: string;
  description?: string;
  /** Absent for plain JSON. Defaults and examples of secret fields are masked. */
  input?: Schema;
  output?: Schema;
  relay: boolean;
  raw: boolean;
  /** Durations, as in a descriptor: `30s`. */
  startToClose: string;
  heartbeat?: string;
  retry: { attempts: number };
  /** Its revision in `contracts/`, if it is recorded. */
  revision?: number;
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

export interface ProblemListing {
  message: string;
  remedy?: string;
  file?: string;
  line?: number;
  column?: number;
  /** Set when the cause is a source that is down: the host keeps trying. */
  outage?: boolean;
}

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

// What a host says over HTTP of how a contract has changed.

export type FindingListing = Finding;

/** Two versions of a contract, and what the step from one to the other means for callers. Secrets are masked. */
export interface ContractDiff {
  before: Contract;
  after: Contract;
  verdict: Verdict;
  /** Worst first. */
  findings: readonly FindingListing[];
}

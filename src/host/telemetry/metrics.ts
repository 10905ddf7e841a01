import type { FailureCode } from '../../envelope/failure.ts';
import { type Counts, OTHER_PATHS } from '../../plugins/runtime/protocol.ts';
import type { Role } from '../../schema/contract.ts';
import { remember } from '../../schema/memo.ts';
import { CallHistory } from './call-history.ts';
import { Durations, Histogram } from './histogram.ts';
import { RecentLines } from './recent-lines.ts';

/** Callers choose these paths, so only so many, and so long, are kept for an activity. */
const MAX_DROPPED_PATHS = 64;
const MAX_PATH_LENGTH = 256;

export class ActivityMetrics extends Durations {
  readonly failures = new Map<FailureCode, number>();
  readonly dropped: Record<Role, number> = { input: 0, output: 0 };
  /** The unknown fields that callers send, and how often. */
  readonly droppedPaths = new Map<string, number>();

  recordFailure(code: FailureCode): void {
    this.failures.set(code, (this.failures.get(code) ?? 0) + 1);
  }

  recordDropped(role: Role, paths: Counts): void {
    for (const [path, count] of paths) {
      this.dropped[role] += count;
      if (role === 'output' || path === OTHER_PATHS || path.length > MAX_PATH_LENGTH) continue;
      const hasRoom = this.droppedPaths.has(path) || this.droppedPaths.size < MAX_DROPPED_PATHS;
      if (hasRoom) this.droppedPaths.set(path, (this.droppedPaths.get(path) ?? 0) + count);
    }
  }
}

export class PluginMetrics {
  restarts = 0;
  refusals = 0;
  lastCrash: { readonly message: string; readonly at: string } | undefined;
  /** How long attempts waited: in Temporal for a host, and in this host for a thread. */
  readonly waits = { temporal: new Histogram(), host: new Histogram() };
  readonly lines = new RecentLines();
}

export type RunOutcome = 'ok' | 'error' | 'cancelled' | 'terminated' | 'timed-out';

export type EndCounts = Record<RunOutcome, number>;

/** How a trigger's runs ended, and how many recorded ones this host started. */
export type RunCounts = EndCounts & { recorded: number };

const NO_ENDS: Readonly<EndCounts> = { ok: 0, error: 0, cancelled: 0, terminated: 0, 'timed-out': 0 };

/** How often each budget has made the host refuse, close or drop something. */
export class Exceeded {
  readonly counts = { connections: 0, stalls: 0, bytes: 0, runs: 0, threads: 0, uploads: 0, log: 0 };

  add(budget: keyof Exceeded['counts']): void {
    this.counts[budget] += 1;
  }
}

/** The host's counts, as plain numbers that cost a call almost nothing. They outlive reloads. */
export class Metrics {
  readonly startedAt = Date.now();
  readonly activities = new Map<string, ActivityMetrics>();
  readonly plugins = new Map<string, PluginMetrics>();
  readonly hooks = new Map<string, Durations>();
  /** By flow, then by trigger. */
  readonly flows = new Map<string, Map<string, RunCounts>>();
  readonly workflows = new Map<string, EndCounts>();
  readonly exceeded = new Exceeded();
  readonly history = new CallHistory(this.activities);

  ofActivity(name: string): ActivityMetrics {
    let metrics = this.activities.get(name);
    if (!metrics) this.activities.set(name, (metrics = new ActivityMetrics()));
    return metrics;
  }

  ofHook(name: string): Durations {
    return remember(this.hooks, name, () => new Durations());
  }

  ofTrigger(flow: string, trigger: string): RunCounts {
    const triggers = remember(this.flows, flow, () => new Map<string, RunCounts>());
    return remember(triggers, trigger, () => ({ ...NO_ENDS, recorded: 0 }));
  }

  ofWorkflow(name: string): EndCounts {
    return remember(this.workflows, name, () => ({ ...NO_ENDS }));
  }

  ofPlugin(name: string): PluginMetrics {
    return remember(this.plugins, name, () => new PluginMetrics());
  }
}

import { remember } from '../common/memo.ts';
import type { FailureCode } from '../envelope/failure.ts';
import type { Role } from '../schema/contract.ts';
import { CallHistory, Durations, Histogram } from './call-history.ts';
import { type Counts, OTHER_PATHS } from './records.ts';

/** Callers choose these paths, so only so many, and so long, are kept for an activity. */
const MAX_DROPPED_PATHS = 64;
const MAX_PATH_LENGTH = 256;

/** How many of a plugin's log lines are kept. */
export const MAX_LINES = 200;

/** A plugin chooses how long its lines are, so their length is bounded as well as their number. */
export const MAX_CHARACTERS = 256 * 1024;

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

export interface KeptLine {
  readonly serial: number;
  /** As it was written to the log. */
  readonly json: string;
}

/** The last lines of one plugin's log. A line that alone exceeds `MAX_CHARACTERS` is left out. */
export class RecentLines {
  readonly #lines: KeptLine[] = [];
  #characters = 0;
  #serial = 0;

  add(json: string): void {
    this.#serial += 1;
    if (json.length > MAX_CHARACTERS) return;
    this.#lines.push({ serial: this.#serial, json });
    this.#characters += json.length;
    while (this.#lines.length > MAX_LINES || this.#characters > MAX_CHARACTERS) {
      this.#characters -= (this.#lines.shift() as KeptLine).json.length;
    }
  }

  after(serial: number): KeptLine[] {
    return this.#lines.filter((line) => line.serial > serial);
  }
}

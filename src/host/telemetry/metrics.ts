import type { Counts } from '../../plugins/runtime/protocol.ts';
import type { Role } from '../../schema/contract.ts';

/** The upper bounds of the duration buckets, in seconds. */
export const DURATION_BOUNDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];

/** Callers choose these paths, so only so many are kept for an activity. */
const MAX_DROPPED_PATHS = 64;

export class Histogram {
  readonly counts = Array.from({ length: DURATION_BOUNDS.length + 1 }, () => 0);
  count = 0;
  sum = 0;

  record(seconds: number): void {
    let bucket = 0;
    while (seconds > (DURATION_BOUNDS[bucket] ?? Infinity)) bucket += 1;
    this.counts[bucket] = (this.counts[bucket] ?? 0) + 1;
    this.count += 1;
    this.sum += seconds;
  }
}

export class ActivityMetrics {
  readonly ok = new Histogram();
  readonly error = new Histogram();
  readonly dropped: Record<Role, number> = { input: 0, output: 0 };
  /** The unknown fields that callers send, and how often. */
  readonly droppedPaths = new Map<string, number>();

  recordDropped(role: Role, paths: Counts): void {
    for (const [path, count] of paths) {
      this.dropped[role] += count;
      const isKept = this.droppedPaths.has(path) || this.droppedPaths.size < MAX_DROPPED_PATHS;
      if (role === 'input' && isKept) this.droppedPaths.set(path, (this.droppedPaths.get(path) ?? 0) + count);
    }
  }
}

export class PluginMetrics {
  restarts = 0;
  refusals = 0;
}

/** The host's counts, as plain numbers that cost a call almost nothing. They outlive reloads. */
export class Metrics {
  readonly startedAt = Date.now();
  readonly activities = new Map<string, ActivityMetrics>();
  readonly plugins = new Map<string, PluginMetrics>();

  ofActivity(name: string): ActivityMetrics {
    let metrics = this.activities.get(name);
    if (!metrics) this.activities.set(name, (metrics = new ActivityMetrics()));
    return metrics;
  }

  ofPlugin(name: string): PluginMetrics {
    let metrics = this.plugins.get(name);
    if (!metrics) this.plugins.set(name, (metrics = new PluginMetrics()));
    return metrics;
  }
}

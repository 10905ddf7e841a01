// What a host has seen since it started. Each host answers for itself alone.

export interface HostStatus {
  service: string;
  instance: string;
  version: string;
  startedAt: string;
  state: 'loading' | 'serving' | 'stopping';
  ready: boolean;
  temporal: TemporalStatus;
  /** Of the host's process, which holds the threads of every plugin that has no process of its own. */
  rssBytes: number;
  /** The signals that go to an OpenTelemetry exporter. */
  exports: ('traces' | 'metrics')[];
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

/** Columns of one length, oldest first, with a place for every step that has ended. */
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
}

export interface PluginStats {
  name: string;
  threads: number;
  /** The calls that wait or run. */
  calls: number;
  /** The heaps and buffers of its threads, as last measured. */
  memoryBytes: number;
  /** For each thread. Absent for a plugin that is refused. */
  memoryLimitBytes?: number;
  restarts: number;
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

import { VERSION } from '../common/version.ts';
import type { PluginEntry } from '../host/registry.ts';
import type { HostContext } from '../host/running-plugin.ts';
import type { TemporalLink } from '../host/temporal-link.ts';
import type {
  ActivityStats,
  CallSeries,
  CallStats,
  HostStats,
  HostStatus,
  LogLine,
  PluginStats,
  Readiness,
  StoreStatus,
} from '../resources/listings.ts';
import { instanceOf } from '../telemetry/log.ts';
import {
  ActivityMetrics,
  type KeptLine,
  type Metrics,
  quantile,
  type Step,
  STEP_MS,
  Tally,
} from '../telemetry/metrics.ts';
import { OTHER_PATHS } from '../telemetry/records.ts';
import { exportedSignals } from '../telemetry/telemetry.ts';

export function hostStatus(
  { settings, metrics }: HostContext,
  readiness: Readiness,
  store: StoreStatus,
  link: TemporalLink | undefined,
): HostStatus {
  const { state, ready, temporal } = readiness;
  return {
    service: settings.service,
    instance: instanceOf(settings),
    version: VERSION,
    startedAt: new Date(metrics.startedAt).toISOString(),
    state,
    ready,
    temporal: {
      state: temporal,
      address: link?.server.address,
      namespace: link?.server.namespace,
      lastError: link?.lastError,
    },
    store,
    rssBytes: process.memoryUsage.rss(),
    exports: exportedSignals(process.env),
  };
}

export function hostStats({ activities, history }: Metrics): HostStats {
  const recents = history.recent();
  const rows = [...activities].map(([name, counts]) => {
    return {
      name,
      total: Tally.of(counts),
      recent: recents.get(name) as Tally,
      unknownFields: unknownFieldsOf(counts).length,
    };
  });
  return {
    total: statsOf(Tally.sum(rows.map(({ total }) => total))),
    recent: statsOf(Tally.sum(rows.map(({ recent }) => recent))),
    series: seriesOf(history.steps()),
    activities: rows.map((row) => ({ ...row, total: statsOf(row.total), recent: statsOf(row.recent) })),
  };
}

export function activityStats({ activities, history }: Metrics, name: string): ActivityStats {
  const counts = activities.get(name) ?? new ActivityMetrics();
  const unknownFields = unknownFieldsOf(counts);
  const mismatches = (['input', 'output'] as const).flatMap((role) =>
    counts.mismatches[role].all.map((each) => ({
      role,
      ...each,
      types: [...each.types].sort(),
      tags: each.tags.size > 0 ? [...each.tags].sort() : undefined,
    })),
  );
  return {
    name,
    total: statsOf(Tally.of(counts)),
    recent: statsOf(history.recent().get(name) ?? new Tally()),
    series: seriesOf(history.steps(name)),
    unknownFields: unknownFields.sort((a, b) => b.count - a.count),
    otherUnknownFields:
      mismatches.find(({ role, kind, path }) => role === 'input' && kind === 'unknown' && path === OTHER_PATHS)
        ?.count ?? 0,
    mismatches: mismatches.sort((a, b) => b.count - a.count),
  };
}

function unknownFieldsOf({ mismatches }: ActivityMetrics): ActivityStats['unknownFields'] {
  return mismatches.input.all.flatMap(({ kind, path, count }) =>
    kind === 'unknown' && path !== OTHER_PATHS ? { path, count } : [],
  );
}

export function pluginStats({ name, running }: PluginEntry, metrics: Metrics): PluginStats {
  const { restarts, lastCrash } = metrics.ofPlugin(name);
  const { threads = 0, memoryBytes = 0 } = running?.stats ?? {};
  const memoryLimitBytes = running?.bounds.memoryBytes;
  return { name, threads, calls: running?.held ?? 0, memoryBytes, memoryLimitBytes, restarts, lastCrash };
}

export function logLine({ serial, json }: KeptLine): LogLine {
  const { time, level, msg: message, ...fields } = JSON.parse(json) as Record<string, unknown>;
  for (const key of ['pid', 'service', 'instance', 'plugin']) delete fields[key];
  return { serial, time, level, message, fields } as LogLine;
}

function statsOf({ buckets, errors }: Tally): CallStats {
  const milliseconds = (share: number): number | null => {
    const seconds = quantile(buckets, share);
    return seconds === undefined ? null : Number((seconds * 1000).toPrecision(3));
  };
  const calls = buckets.reduce((total, count) => total + count, 0);
  return { calls, errors, p50Ms: milliseconds(0.5), p95Ms: milliseconds(0.95), p99Ms: milliseconds(0.99) };
}

function seriesOf(steps: readonly Step[]): CallSeries {
  const rows = steps.map(({ tally }) => statsOf(tally));
  const column = <Key extends keyof CallStats>(key: Key): CallStats[Key][] => rows.map((row) => row[key]);
  return {
    stepMs: STEP_MS,
    at: steps.map(({ at }) => at),
    calls: column('calls'),
    errors: column('errors'),
    p50Ms: column('p50Ms'),
    p95Ms: column('p95Ms'),
    p99Ms: column('p99Ms'),
  };
}

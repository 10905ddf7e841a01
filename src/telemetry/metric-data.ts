// The host's counts in OpenTelemetry's data model. Labels are made only here, when somebody reads the counts, and each
// value of one is a declared name or comes from a fixed list: a caller cannot add a series.
import { hostname } from 'node:os';
import { type Attributes, ValueType } from '@opentelemetry/api';
import { millisToHrTime } from '@opentelemetry/core';
import { PrometheusSerializer } from '@opentelemetry/exporter-prometheus';
import {
  defaultResource,
  detectResources,
  envDetector,
  type Resource,
  resourceFromAttributes,
} from '@opentelemetry/resources';
import {
  AggregationTemporality,
  type DataPoint,
  DataPointType,
  type MetricData,
  type ScopeMetrics,
} from '@opentelemetry/sdk-metrics';
import { VERSION } from '../common/version.ts';
import type { Backlogs } from '../resources/backlogs.ts';
import type { Readiness } from '../resources/listings.ts';
import type { Settings } from '../settings/settings.ts';
import { instanceOf } from './log.ts';
import { DURATION_BOUNDS, type Durations, type Histogram, type Metrics, type PluginMetrics } from './metrics.ts';

/** The scope of the metrics and spans that have the platform's names. */
export const PLATFORM_SCOPE = 'github.com/backplane-labs/backplane';

type Point<Value> = readonly [attributes: Attributes, value: Value];

type Series<Value> = Pick<MetricData, 'descriptor' | 'aggregationTemporality'> & { dataPoints: DataPoint<Value>[] };

/** What a host's metrics are read from. */
export interface MetricSources {
  readonly settings: Settings;
  readonly metrics: Metrics;
  readonly registry: { readonly entries: readonly { name: string; running: PluginLoad | undefined }[] };
  readonly readiness: () => Readiness;
  readonly backlogs: { read(): Promise<Backlogs> };
}

interface PluginLoad {
  readonly held: number;
  readonly stats: { readonly threads: number; readonly memoryBytes: number };
}

export async function metricData(sources: MetricSources): Promise<ScopeMetrics[]> {
  const backlogs = await sources.backlogs.read();
  const make = new MetricFactory(sources.metrics.startedAt);
  const hasPoints = ({ dataPoints }: MetricData): boolean => dataPoints.length > 0;
  const own = [
    ...callMetrics(sources, make),
    ...pluginMetrics(sources, make),
    ...backlogMetrics(backlogs, sources.settings, make),
  ];
  return [
    { scope: { name: PLATFORM_SCOPE }, metrics: platformMetrics(sources, make).filter(hasPoints) },
    { scope: { name: 'riser', version: VERSION }, metrics: own.filter(hasPoints) },
  ];
}

export async function prometheusText(sources: MetricSources): Promise<string> {
  const resource = resourceOf(sources.settings);
  return new PrometheusSerializer().serialize({ resource, scopeMetrics: await metricData(sources) });
}

/**
 * The attributes that identify a host in its spans and metrics; `OTEL_SERVICE_NAME` and `OTEL_RESOURCE_ATTRIBUTES` win. The SDK's
 * detector of processes is left out, since it sends the command line, which may hold a token.
 */
export function resourceOf(settings: Settings): Resource {
  const own = resourceFromAttributes({
    'service.name': settings.service,
    'service.version': VERSION,
    'service.instance.id': instanceOf(settings),
    'deployment.environment.name': settings.env.BACKPLANE_ENVIRONMENT || undefined,
    'host.name': hostname(),
    'process.pid': process.pid,
  });
  return defaultResource()
    .merge(own)
    .merge(detectResources({ detectors: [envDetector] }));
}

function platformMetrics({ metrics, settings, readiness }: MetricSources, make: MetricFactory): MetricData[] {
  const byOutcome = (label: string, all: ReadonlyMap<string, Durations>): Point<Histogram>[] =>
    [...all].flatMap(([name, { ok, error }]) =>
      labelled({ [label]: `${settings.service}.${name}` }, 'outcome', { ok, error }),
    );
  const panics = [...metrics.activities].flatMap(([name, { failures }]): Point<number>[] => {
    const crashes = failures.get('plugin-crashed');
    return crashes ? [[{ where: `activity ${settings.service}.${name}` }, crashes]] : [];
  });
  const { temporal } = readiness();
  const connected: Point<number>[] =
    temporal === 'off' ? [] : [[{ transport: 'temporal' }, Number(temporal === 'connected')]];
  return [
    make.histogram('backplane.activity.duration', 'How long attempts took', byOutcome('activity', metrics.activities)),
    make.histogram(
      'backplane.hook.call.duration',
      'How long handlers waited for hooks',
      byOutcome('hook', metrics.hooks),
    ),
    make.counter('backplane.panics', 'Attempts that a crash of their plugin ended', panics),
    make.gauge('backplane.transport.connected', 'Whether a server can be reached', connected),
  ];
}

function callMetrics({ metrics, settings, readiness }: MetricSources, make: MetricFactory): MetricData[] {
  const activities = [...metrics.activities].map(
    ([name, of]) => [{ activity: `${settings.service}.${name}` }, of] as const,
  );
  const failures = activities.flatMap(([labels, of]) => labelled(labels, 'code', Object.fromEntries(of.failures)));
  const dropped = activities.flatMap(([labels, of]) => labelled(labels, 'role', of.dropped));
  const mismatches = activities.flatMap(([labels, of]) =>
    (['input', 'output'] as const).flatMap((role) => {
      const counts: Record<string, number> = {};
      for (const { kind, count } of of.mismatches[role].all) counts[kind] = (counts[kind] ?? 0) + count;
      return labelled({ ...labels, role }, 'kind', counts);
    }),
  );
  const runs = [...metrics.flows].flatMap(([flow, triggers]) =>
    [...triggers].flatMap(([trigger, counts]) => labelled({ flow, trigger }, 'outcome', counts)),
  );
  const exceeded = labelled({}, 'budget', metrics.exceeded.counts);
  const { staleFlows, storage } = readiness();
  const stale = staleFlows.map(({ flow, file }): Point<number> => [{ flow, file }, 1]);
  const workflows = [...metrics.workflows].flatMap(([workflow, counts]) => labelled({ workflow }, 'outcome', counts));
  return [
    make.gauge('riser.flow.stale', "Active flows that do not run what this host's file says", stale),
    make.gauge('riser.store.problem', "The store's gravest problem", storage ? [[{ kind: storage }, 1]] : []),
    make.counter('riser.budget.exceeded', 'What was refused, closed or dropped for a budget', exceeded),
    make.counter('riser.activity.failures', 'Attempts that failed or were refused', failures),
    make.counter('riser.dropped_fields', 'Unknown fields that decoding dropped', dropped),
    make.counter('riser.mismatches', 'Places where payloads differ from their contracts', mismatches),
    make.counter('riser.flow.runs', 'Runs that ended, and as "recorded" those that started in Temporal', runs),
    make.counter('riser.workflow.runs', "Runs of plugins' workflows that ended", workflows),
  ];
}

function pluginMetrics({ metrics, registry }: MetricSources, make: MetricFactory): MetricData[] {
  const counted = (count: (of: PluginMetrics) => number): Point<number>[] =>
    [...metrics.plugins].map(([plugin, of]) => [{ plugin }, count(of)]);
  const measured = (measure: (plugin: PluginLoad) => number): Point<number>[] =>
    registry.entries.flatMap(({ name: plugin, running }) => (running ? [[{ plugin }, measure(running)] as const] : []));
  const waits = [...metrics.plugins].flatMap(([plugin, of]) => labelled({ plugin }, 'queue', of.waits));
  const [restarts, refusals] = [counted((of) => of.restarts), counted((of) => of.refusals)];
  const [threads, calls] = [measured(({ stats }) => stats.threads), measured(({ held }) => held)];
  const memory = measured(({ stats }) => stats.memoryBytes);
  return [
    make.histogram('riser.queue.wait', 'How long attempts waited for their turn', waits),
    make.counter('riser.plugin.restarts', 'Threads and processes that ended by a fault', restarts),
    make.counter('riser.plugin.refusals', 'Loads that refused a plugin', refusals),
    make.gauge('riser.plugin.threads', 'The threads that a plugin has', threads),
    make.gauge('riser.plugin.calls', 'The calls that wait or run', calls),
    make.gauge('riser.plugin.memory', "The heaps and buffers of a plugin's threads", memory, 'By'),
  ];
}

function backlogMetrics(backlogs: Backlogs, { service }: Settings, make: MetricFactory): MetricData[] {
  const { at, queues = [], limits = [], pauses } = backlogs;
  const ageOf = (oldestAt = at): number => Math.max(0, Date.parse(at) - Date.parse(oldestAt)) / 1000;
  const byQueue = queues.map((of) => [{ queue: of.queue, plugin: of.plugin ?? '' }, of] as const);
  const byLimit = limits.map((of) => [{ owner: of.owner, limit: of.limit }, of] as const);
  const counts = (all: Point<{ waiting: number }>[]): Point<number>[] =>
    all.map(([labels, of]) => [labels, of.waiting]);
  const ages = (all: Point<{ oldestAt?: string }>[]): Point<number>[] =>
    all.map(([labels, of]) => [labels, ageOf(of.oldestAt)]);
  const paused = pauses.map(({ activity }): Point<number> => [{ activity: `${service}.${activity}` }, 1]);
  return [
    make.gauge('riser.backlog.calls', 'Tasks that wait for a free host', counts(byQueue)),
    make.gauge('riser.backlog.age', 'How long the oldest has waited for a free host', ages(byQueue), 's'),
    make.gauge('riser.limit.calls', 'Calls that wait for a limit or a pause', counts(byLimit)),
    make.gauge('riser.limit.age', 'How long the oldest has waited for a limit or a pause', ages(byLimit), 's'),
    make.gauge('riser.activity.paused', 'Activities that an operator has paused', paused),
  ];
}

/** A point for each member of a record, with its key as one more label. */
function labelled<Value>(labels: Attributes, label: string, values: Readonly<Record<string, Value>>): Point<Value>[] {
  return Object.entries(values).map(([key, value]) => [{ ...labels, [label]: key }, value]);
}

/** Makes cumulative metrics as of now. */
class MetricFactory {
  readonly #times: Pick<DataPoint<unknown>, 'startTime' | 'endTime'>;

  constructor(startedAt: number) {
    this.#times = { startTime: millisToHrTime(startedAt), endTime: millisToHrTime(Date.now()) };
  }

  counter(name: string, description: string, points: Point<number>[]): MetricData {
    return { ...this.#series(name, description, '', points), dataPointType: DataPointType.SUM, isMonotonic: true };
  }

  gauge(name: string, description: string, points: Point<number>[], unit = ''): MetricData {
    return { ...this.#series(name, description, unit, points), dataPointType: DataPointType.GAUGE };
  }

  /** The buckets are copied, since calls go on while an exporter holds them. */
  histogram(name: string, description: string, points: Point<Histogram>[]): MetricData {
    const values = points.map(([labels, { counts, count, sum }]) => {
      return [labels, { buckets: { boundaries: DURATION_BOUNDS, counts: counts.slice() }, count, sum }] as const;
    });
    return { ...this.#series(name, description, 's', values), dataPointType: DataPointType.HISTOGRAM };
  }

  #series<Value>(name: string, description: string, unit: string, points: Point<Value>[]): Series<Value> {
    return {
      descriptor: { name, description, unit, valueType: ValueType.DOUBLE },
      aggregationTemporality: AggregationTemporality.CUMULATIVE,
      dataPoints: points.map(([attributes, value]) => ({ attributes, value, ...this.#times })),
    };
  }
}

import { PrometheusSerializer } from '@opentelemetry/exporter-prometheus';
import { resourceFromAttributes } from '@opentelemetry/resources';
import { AggregationTemporality, type DataPoint, DataPointType, type MetricData } from '@opentelemetry/sdk-metrics';
import { DURATION_BOUNDS, type Metrics } from './metrics.ts';

export interface Snapshot {
  readonly service: string;
  readonly metrics: Metrics;
  /** Undefined when the host has no Temporal. */
  readonly temporalConnected: boolean | undefined;
}

type Point<Value> = readonly [attributes: Record<string, string>, value: Value];

type Series<Value> = Pick<MetricData, 'descriptor' | 'aggregationTemporality'> & { dataPoints: DataPoint<Value>[] };

export function prometheusText(snapshot: Snapshot): string {
  return new PrometheusSerializer().serialize({
    resource: resourceFromAttributes({ 'service.name': snapshot.service }),
    scopeMetrics: [{ scope: { name: 'riser' }, metrics: metricData(snapshot) }],
  });
}

/** The host's counts in OpenTelemetry's data model. */
function metricData({ service, metrics, temporalConnected }: Snapshot): MetricData[] {
  const activities = [...metrics.activities].map(([name, counts]) => ({ activity: `${service}.${name}`, counts }));
  const plugins = [...metrics.plugins];
  const series = <Value>(name: string, description: string, unit: string, points: Point<Value>[]): Series<Value> => ({
    descriptor: { name, description, unit, valueType: 1 },
    aggregationTemporality: AggregationTemporality.CUMULATIVE,
    dataPoints: points.map(([attributes, value]) => ({
      attributes,
      value,
      startTime: hrTime(metrics.startedAt),
      endTime: hrTime(Date.now()),
    })),
  });
  const counter = (name: string, description: string, points: Point<number>[]): MetricData => ({
    ...series(name, description, '', points),
    dataPointType: DataPointType.SUM,
    isMonotonic: true,
  });

  const durations = activities.flatMap(({ activity, counts }) =>
    (['ok', 'error'] as const).map((outcome) => {
      const { counts: buckets, count, sum } = counts[outcome];
      return [
        { activity, outcome },
        { buckets: { boundaries: DURATION_BOUNDS, counts: buckets }, count, sum },
      ] as const;
    }),
  );
  const dropped = activities.flatMap(({ activity, counts }) =>
    (['input', 'output'] as const).map((role) => [{ activity, role }, counts.dropped[role]] as const),
  );
  const connected =
    temporalConnected === undefined ? [] : [[{ transport: 'temporal' }, Number(temporalConnected)] as const];

  return [
    {
      ...series('backplane.activity.duration', 'How long attempts took', 's', durations),
      dataPointType: DataPointType.HISTOGRAM,
    },
    {
      ...series('backplane.transport.connected', 'Whether a server can be reached', '', connected),
      dataPointType: DataPointType.GAUGE,
    },
    counter('riser.dropped_fields', 'Unknown fields that decoding dropped', dropped),
    counter(
      'riser.plugin.restarts',
      'Threads and processes that ended by a fault',
      plugins.map(([plugin, { restarts }]) => [{ plugin }, restarts]),
    ),
    counter(
      'riser.plugin.refusals',
      'Loads that refused a plugin',
      plugins.map(([plugin, { refusals }]) => [{ plugin }, refusals]),
    ),
  ];
}

function hrTime(epochMs: number): [seconds: number, nanoseconds: number] {
  return [Math.floor(epochMs / 1000), (epochMs % 1000) * 1e6];
}

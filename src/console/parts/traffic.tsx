import type { ReactNode } from 'react';
import type { CallSeries, CallStats } from '../../resources/observations.ts';
import { Chart } from './chart.tsx';
import { Figure } from './layout.tsx';
import { count, duration, percent, rough } from './quantities.ts';
import type { Column } from './table.tsx';

export function TrafficFigures({ recent }: { recent: CallStats | undefined }): ReactNode {
  const share = recent?.calls ? `${percent(recent.errors / recent.calls)} of calls` : 'in 15 minutes';
  return (
    <>
      <Figure name="Calls" value={count(recent?.calls)} note="in 15 minutes" />
      <Figure name="Errors" value={count(recent?.errors)} note={share} />
      <Figure name="Latency" value={duration(recent?.p95Ms)} note="95th percentile" />
    </>
  );
}

export function TrafficCharts({ series }: { series: CallSeries }): ReactNode {
  const { at, stepMs, calls, errors, p50Ms, p95Ms, p99Ms } = series;
  const rates = (counts: number[]): number[] => counts.map((each) => (each * 1000) / stepMs);
  const percentiles = [
    { name: 'p50', tone: 'accent', values: p50Ms },
    { name: 'p95', tone: 'busy', values: p95Ms },
    { name: 'p99', tone: 'warn', values: p99Ms },
  ];
  return (
    <div className="columns narrow">
      <Chart
        title="Calls"
        at={at}
        format={rough}
        lines={[{ name: 'per second', tone: 'accent', values: rates(calls) }]}
      />
      <Chart
        title="Errors"
        at={at}
        format={rough}
        lines={[{ name: 'per second', tone: 'bad', values: rates(errors) }]}
      />
      <Chart title="Latency" at={at} format={duration} lines={percentiles} />
    </div>
  );
}

export function trafficColumns<Row>(statsOf: (row: Row) => CallStats | undefined): Column<Row>[] {
  const errorsOf = (row: Row): ReactNode => {
    const errors = statsOf(row)?.errors;
    return <span className={errors ? 'alarming' : undefined}>{count(errors)}</span>;
  };
  return [
    { head: 'Calls', kind: 'number', cell: (row) => count(statsOf(row)?.calls) },
    { head: 'Errors', kind: 'number', cell: errorsOf },
    { head: 'p95', kind: 'number', cell: (row) => duration(statsOf(row)?.p95Ms) },
  ];
}

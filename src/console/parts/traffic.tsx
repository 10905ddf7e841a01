import { type PointerEvent, type ReactNode, useState } from 'react';
import type { CallSeries, CallStats } from '../../resources/listings.ts';
import { Card, Figure } from './layout.tsx';
import { clock, count, duration, NOTHING, percent, rough } from './quantities.tsx';
import type { Column } from './table.tsx';

/** The plot's own units. It is stretched to its box, and its strokes and labels are not. */
const SIZE = 100;

/** The few points of a host that has just started are not stretched over the whole width. */
const SHORTEST_SPAN_MS = 60_000;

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
  const rate = (tone: string, counts: number[]): Line[] => [
    { name: 'per second', tone, values: counts.map((each) => (each * 1000) / stepMs) },
  ];
  const percentiles = [
    { name: 'p50', tone: 'accent', values: p50Ms },
    { name: 'p95', tone: 'busy', values: p95Ms },
    { name: 'p99', tone: 'warn', values: p99Ms },
  ];
  return (
    <div className="columns narrow">
      <Chart title="Calls" at={at} format={rough} lines={rate('accent', calls)} />
      <Chart title="Errors" at={at} format={rough} lines={rate('bad', errors)} />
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

interface Line {
  name: string;
  /** The class that gives its colour. */
  tone: string;
  values: readonly (number | null)[];
}

interface ChartProps {
  title: string;
  at: readonly number[];
  lines: Line[];
  format: (value: number) => string;
}

/** Values over time. The legend gives the latest of them, or those under the pointer. */
function Chart({ title, at, lines, format }: ChartProps): ReactNode {
  const [pointed, setPointed] = useState<number>();
  const end = at.at(-1) ?? Date.now();
  const start = Math.min(at[0] ?? end, end - SHORTEST_SPAN_MS);
  const peak = Math.max(0, ...lines.flatMap(({ values }) => values.map((value) => value ?? 0)));
  const top = roundedUp(peak);
  const xs = at.map((moment) => ((moment - start) / (end - start)) * SIZE);
  const shown = pointed ?? at.length - 1;

  function point({ clientX, currentTarget }: PointerEvent): void {
    const { left, width } = currentTarget.getBoundingClientRect();
    const gaps = xs.map((x) => Math.abs(x - ((clientX - left) / width) * SIZE));
    setPointed(gaps.length > 0 ? gaps.indexOf(Math.min(...gaps)) : undefined);
  }

  const legend = lines.map(({ name, tone, values: { [shown]: value } }) => (
    <span key={name} className={`legend ${tone}`}>
      {name} <b>{typeof value === 'number' ? format(value) : NOTHING}</b>
    </span>
  ));
  return (
    <Card title={title}>
      <div className="wrapped">{legend}</div>
      <div className="chart">
        <div className="scale" aria-hidden>
          {[top, top / 2, 0].map((value) => (
            <span key={value}>{value === 0 ? 0 : format(value)}</span>
          ))}
        </div>
        <svg
          role="img"
          aria-label={`${title} from ${clock(start)} to ${clock(end)}, at most ${format(peak)}`}
          viewBox={`0 0 ${SIZE} ${SIZE}`}
          preserveAspectRatio="none"
          onPointerMove={point}
          onPointerLeave={() => setPointed(undefined)}
        >
          <path className="grid" d={[0, SIZE / 2, SIZE].map((y) => `M0 ${y}H${SIZE}`).join('')} />
          {lines.map(({ name, tone, values }) => {
            const { stroke, dots } = pathsThrough(xs, values, top);
            return (
              <g key={name} className={tone}>
                {lines.length === 1 && stroke && <path className="area" d={`${stroke}V${SIZE}H${xs[0]}Z`} />}
                <path className="line" d={stroke} />
                <path className="line dots" d={dots} />
              </g>
            );
          })}
          {pointed !== undefined && <path className="cursor" d={`M${xs[pointed] ?? 0} 0V${SIZE}`} />}
        </svg>
        <div className="span" aria-hidden>
          <span>{clock(start)}</span>
          {pointed !== undefined && <b>{clock(at[pointed] ?? end)}</b>}
          <span>{clock(end)}</span>
        </div>
      </div>
    </Card>
  );
}

/** A missing value breaks the line, and one with no neighbour is a dot. */
function pathsThrough(xs: number[], values: Line['values'], top: number): { stroke: string; dots: string } {
  const paths = { stroke: '', dots: '' };
  for (const [index, value] of values.entries()) {
    if (value === null) continue;
    const place = `${xs[index]} ${SIZE - (value / top) * SIZE}`;
    const [follows, leads] = [index - 1, index + 1].map((neighbour) => typeof values[neighbour] === 'number');
    if (follows || leads) paths.stroke += `${follows ? 'L' : 'M'}${place}`;
    else paths.dots += `M${place}h0.01`;
  }
  return paths;
}

function roundedUp(value: number): number {
  if (value === 0) return 1;
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * ([1, 2, 3, 4, 6, 8].find((step) => step * magnitude >= value) ?? 10);
}

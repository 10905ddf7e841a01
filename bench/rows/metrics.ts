import type { LoadResult } from '../load/load.ts';
import type { Comparison, Sample } from './row.ts';

/** Which figure of a result a line shows. */
export interface Metric<Result> {
  unit: string;
  sample(result: Result): Sample;
}

export const THROUGHPUT: Metric<LoadResult> = {
  unit: 'calls/s',
  sample: ({ perSecond, p99Ms }) => ({ value: perSecond, p99Ms }),
};

export const LATENCY: Metric<LoadResult> = {
  unit: 'ms',
  sample: ({ p50Ms, p99Ms }) => ({ value: p50Ms, p99Ms }),
};

export const TIME: Metric<number> = { unit: 'ms', sample: (value) => ({ value }) };

export function samplesOf<Result>(
  metric: Metric<Result>,
  riser: Result[] = [],
  baseline: Result[] = [],
): Pick<Comparison, 'unit' | 'riser' | 'baseline'> {
  const samples = (results: Result[]): Sample[] => results.map((result) => metric.sample(result));
  return { unit: metric.unit, riser: samples(riser), baseline: samples(baseline) };
}

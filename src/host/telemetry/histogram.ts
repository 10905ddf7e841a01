/** The upper bounds of the duration buckets, in seconds. One more bucket holds what is longer. */
export const DURATION_BOUNDS = [
  0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300,
];

export const BUCKETS = DURATION_BOUNDS.length + 1;

export class Histogram {
  readonly counts = Array.from({ length: BUCKETS }, () => 0);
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

/** Durations, by how the work ended. */
export class Durations {
  readonly ok = new Histogram();
  readonly error = new Histogram();
}

/** In seconds, as if each bucket's values were spread evenly over it. Past the last bound, it is that bound. */
export function quantile(counts: readonly number[], share: number): number | undefined {
  let rank = share * counts.reduce((total, count) => total + count, 0);
  for (const [bucket, count] of counts.entries()) {
    if (count > 0 && rank <= count) {
      const lower = DURATION_BOUNDS[bucket - 1] ?? 0;
      return lower + ((DURATION_BOUNDS[bucket] ?? lower) - lower) * (rank / count);
    }
    rank -= count;
  }
  return undefined;
}

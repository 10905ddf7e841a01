import fc from 'fast-check';
import { expect, test } from 'vitest';
import { activityStats, hostStats } from '../../src/operations/observations.ts';
import {
  DURATION_BOUNDS,
  Histogram,
  MAX_CHARACTERS,
  MAX_LINES,
  MAX_STEPS,
  Metrics,
  quantile,
  RecentLines,
} from '../../src/telemetry/metrics.ts';

const SEEDED = { seed: 7, numRuns: 40 };
const seconds = fc.double({ min: 0, max: 300, noNaN: true });

test('a percentile lies in the bucket of the true one', () => {
  const property = fc.property(
    fc.array(seconds, { minLength: 1 }),
    fc.constantFrom(0.5, 0.95, 0.99),
    (values, share) => {
      const histogram = new Histogram();
      for (const value of values) histogram.record(value);
      const exact = values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1]!;
      const bucket = DURATION_BOUNDS.findIndex((bound) => exact <= bound);
      expect(quantile(histogram.counts, share)).toBeGreaterThan(DURATION_BOUNDS[bucket - 1] ?? 0);
      expect(quantile(histogram.counts, share)).toBeLessThanOrEqual(DURATION_BOUNDS[bucket]! * (1 + 1e-9));
    },
  );
  fc.assert(property, SEEDED);
});

test('the series hold exactly the calls of the last steps', () => {
  const call = fc.record({ name: fc.constantFrom('A', 'B', 'C'), outcome: fc.constantFrom('ok', 'error'), seconds });
  const steps = fc.array(fc.array(call, { maxLength: 4 }), { minLength: 1, maxLength: MAX_STEPS * 2, size: 'max' });
  const property = fc.property(steps, (all) => {
    const metrics = new Metrics();
    all.forEach((calls, at) => {
      if (at > 0) metrics.history.endStep(at);
      for (const { name, outcome, seconds } of calls) metrics.ofActivity(name)[outcome].record(seconds);
    });
    const kept = all.slice(-MAX_STEPS - 1);
    const ended = kept.slice(0, -1);
    expect(hostStats(metrics)).toMatchObject({
      total: { calls: all.flat().length },
      recent: { calls: kept.flat().length },
      series: { calls: ended.map((calls) => calls.length) },
    });
    const errorsOfB = ended.map(
      (calls) => calls.filter(({ name, outcome }) => name === 'B' && outcome === 'error').length,
    );
    expect(activityStats(metrics, 'B').series.errors).toEqual(errorsOfB);
  });
  fc.assert(property, SEEDED);
});

test('the kept lines stay within their bounds, and end with the newest that fits', () => {
  const length = fc.oneof(
    { arbitrary: fc.nat(100), weight: 200 },
    { arbitrary: fc.nat(MAX_CHARACTERS * 2), weight: 1 },
  );
  const property = fc.property(fc.array(length, { maxLength: 500, size: 'max' }), (lengths) => {
    const lines = new RecentLines();
    for (const each of lengths) lines.add('x'.repeat(each));
    const kept = lines.after(0);
    expect(kept.length).toBeLessThanOrEqual(MAX_LINES);
    expect(kept.reduce((total, { json }) => total + json.length, 0)).toBeLessThanOrEqual(MAX_CHARACTERS);
    expect(kept.at(-1)?.serial ?? 0).toBe(lengths.findLastIndex((each) => each <= MAX_CHARACTERS) + 1);
  });
  fc.assert(property, SEEDED);
});

import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { TimeLimit } from '../../../src/flows/triggers/route/exchange.ts';

afterEach(() => void vi.useRealTimers());

test('a limit expires at its own time, unless it has been lifted', () => {
  vi.useFakeTimers();
  const wait = fc.record({ gap: fc.nat(150), ms: fc.integer({ min: 1, max: 400 }), liftAfter: fc.nat(500) });
  const property = fc.property(fc.array(wait, { maxLength: 20 }), (all) => {
    const waits = all.filter(({ ms, liftAfter }) => ms !== liftAfter);
    const expiredAfter = waits.map((): number[] => []);
    for (const [index, { gap, ms, liftAfter }] of waits.entries()) {
      const start = performance.now();
      const limit = new TimeLimit(ms, () => expiredAfter[index]!.push(performance.now() - start));
      setTimeout(() => limit.lift(), liftAfter);
      vi.advanceTimersByTime(gap);
    }
    vi.runAllTimers();
    expect(expiredAfter).toEqual(waits.map(({ ms, liftAfter }) => (ms < liftAfter ? [ms] : [])));
  });
  fc.assert(property, { seed: 1 });
});

import { afterEach, expect, test, vi } from 'vitest';
import { Recent } from '../../src/operations/backlogs.ts';

afterEach(() => vi.useRealTimers());

test('all who look share one request, and its answer or its failure for a while', async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  const recent = new Recent<number>();
  const ask = vi.fn().mockResolvedValueOnce(1).mockRejectedValue(new Error('away'));
  expect(await Promise.all([recent.get(ask), recent.get(ask)])).toMatchObject([{ value: 1 }, { value: 1 }]);
  expect(await recent.get(ask)).toMatchObject({ value: 1 });
  vi.advanceTimersByTime(10_000);
  expect([await recent.get(ask), await recent.get(ask)]).toEqual([undefined, undefined]);
  expect(ask).toHaveBeenCalledTimes(2);
});

test('nobody waits out a slow request, and its answer serves those who look later', async () => {
  const recent = new Recent<number>();
  let answer = (_value: number): void => {};
  const ask = vi.fn(() => new Promise<number>((resolve) => (answer = resolve)));
  expect([await recent.get(ask), await recent.get(ask)]).toEqual([undefined, undefined]);
  answer(7);
  await expect.poll(() => recent.get(ask)).toMatchObject({ value: 7 });
  expect(ask).toHaveBeenCalledTimes(1);
});

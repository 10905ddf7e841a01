import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatDuration, parseDuration, parseSize } from '../../src/common/quantities.ts';

test('durations', () => {
  expect(['500ms', '0.5s', '1.1s', '10 s', '1h30m', '2d'].map(parseDuration)).toEqual([
    500, 500, 1100, 10_000, 5_400_000, 172_800_000,
  ]);
  for (const text of ['', '30', '-1s', '1 week', '1,5s', 's']) expect(parseDuration(text)).toBeUndefined();
  fc.assert(
    fc.property(fc.integer({ min: 1 }), (ms) => parseDuration(formatDuration(ms)) === ms),
    { seed: 1 },
  );
});

test('sizes', () => {
  expect(['128MB', '128mb', '128Mi', '0.125 GiB'].map(parseSize)).toEqual([2 ** 27, 2 ** 27, 2 ** 27, 2 ** 27]);
  expect(parseSize('128')).toBeUndefined();
});

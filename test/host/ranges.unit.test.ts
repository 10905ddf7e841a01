import fc from 'fast-check';
import { expect, test } from 'vitest';
import { rangeIn } from '../../src/host/http/files.ts';

test('a range has the bytes that it names and the file has, or cannot be satisfied', () => {
  const small = fc.nat(12);
  const property = fc.property(small, small, fc.nat(10), (a, b, size) => {
    const all = [...Array(size).keys()];
    const cases = [
      [`${a}-${a + b}`, all.slice(a, a + b + 1)],
      [`${a}-`, all.slice(a)],
      ...(size > 0 ? [[`-${b}`, all.filter((at) => at >= size - b)] as const] : []),
    ] as const;
    for (const [asked, bytes] of cases) {
      const range = bytes.length > 0 ? { start: bytes[0], end: bytes.at(-1) } : 'unsatisfiable';
      expect(rangeIn(`bytes=${asked}`, size)).toEqual(range);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test.for(['bytes=-', 'bytes=3-2', 'bytes=0-1,4-5', 'items=0-1', 'bytes=a-b', ''])('%j is ignored', (header) => {
  expect(rangeIn(header, 10)).toBeUndefined();
});

import { expect, test } from 'vitest';
import { complaintAboutRepeats } from '../../src/schema/decoding/assertions.ts';

test.for([10, 5000])('the first repeat among %i items is found, and no other', (length) => {
  const items = Array.from({ length }, (_, id) => [id, String(id - 1), { id, name: 'n' }][id % 3]);
  expect(complaintAboutRepeats(items)).toBeUndefined();
  expect(complaintAboutRepeats([...items, { name: 'n', id: 5 }, 0])).toContain(`items 5 and ${length} are`);
});

test.for([
  [0, -0],
  [7, 7n],
  [0.25, 0.25],
  ['a', 'a'],
])('a long list repeats %o as %o', ([first, again]) => {
  const between = Array.from({ length: 500 }, (_, index) => index + 0.5);
  expect(complaintAboutRepeats([first, ...between, again])).toContain('items 0 and 501 are');
});

test('long items of one length are told apart by their last characters', () => {
  const items = Array.from({ length: 300 }, (_, id) => String(id).padStart(20_000, 'a'));
  expect(complaintAboutRepeats(items)).toBeUndefined();
  expect(complaintAboutRepeats([...items, items[7]])).toContain('items 7 and 300 are');
});

import { expect, test } from 'vitest';
import { complaintAboutRepeats } from '../../src/schema/decoding/duplicates.ts';

test.for([10, 5000])('the first repeat among %i items is found, and no other', (length) => {
  const items = Array.from({ length }, (_, id) => [id, String(id - 1), { id, name: 'n' }][id % 3]);
  expect(complaintAboutRepeats(items)).toBeUndefined();
  expect(complaintAboutRepeats([...items, { name: 'n', id: 5 }, 0])).toContain(`items 5 and ${length} are`);
});

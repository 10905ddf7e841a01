import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { compileDescriptors, DESCRIPTORS_FILE } from '../../scripts/proto-descriptors.ts';

test('proto/descriptors.binpb is what scripts/proto-descriptors.ts writes', () => {
  expect(readFileSync(DESCRIPTORS_FILE).equals(compileDescriptors())).toBe(true);
});

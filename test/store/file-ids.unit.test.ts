import fc from 'fast-check';
import { expect, test } from 'vitest';
import { atOnce } from '../../src/common/turns.ts';
import { mayNameFiles, search, SLICE_BYTES } from '../../src/store/file-ids.ts';

test('an id is found wherever it stands, also across slices and in an envelope', () => {
  const ids = fc.tuple(fc.integer({ min: 1, max: 2 ** 44 }), fc.uuid()).map((parts) => parts.join('-'));
  const offsets = fc.oneof(
    ...[100, SLICE_BYTES, (SLICE_BYTES * 3) / 4].map((at) => fc.integer({ min: at - 100, max: at + 10 })),
  );
  const property = fc.property(ids, offsets, fc.boolean(), (id, offset, isEnveloped) => {
    const json = Buffer.from(`${' '.repeat(offset)}"${id}"${' '.repeat(200)}`);
    const bytes = isEnveloped ? Buffer.from(JSON.stringify({ activity: 'a', payload: json.toString('base64') })) : json;
    expect([mayNameFiles(json), ...atOnce(search(bytes))]).toEqual([true, id]);
  });
  fc.assert(property, { seed: 7, numRuns: 300 });
});

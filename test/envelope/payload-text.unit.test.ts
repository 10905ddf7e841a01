import fc from 'fast-check';
import { expect, test } from 'vitest';
import { joinPayloads, payloadFromText, payloadText, splitPayloads } from '../../src/envelope/payload-text.ts';

const PLAIN = { encoding: new TextEncoder().encode('json/plain') };
const bytes = fc.oneof(
  fc.uint8Array(),
  fc.uint8Array({ max: 31 }),
  fc.json().map((text) => new TextEncoder().encode(text)),
);
const payload = fc.record({ metadata: fc.oneof(fc.constant(PLAIN), fc.dictionary(fc.string(), bytes)), data: bytes });

const hexOf = ({ metadata, data }) => [
  Object.entries<Uint8Array>(metadata).map(([key, value]) => [key, Buffer.from(value).toString('hex')]),
  Buffer.from(data).toString('hex'),
];

test('any payloads come back as they were, alone and in a list', () => {
  fc.assert(
    fc.property(fc.array(payload, { maxLength: 4 }), (payloads) => {
      expect(splitPayloads(joinPayloads(payloads)).map(hexOf)).toEqual(payloads.map(hexOf));
      expect(payloads.map(payloadText).map(payloadFromText).map(hexOf)).toEqual(payloads.map(hexOf));
    }),
    { seed: 18, numRuns: 300 },
  );
});

test('plain JSON stands for itself', () => {
  expect(payloadText({ metadata: PLAIN, data: Buffer.from('{"é":1}') })).toBe('{"é":1}');
});

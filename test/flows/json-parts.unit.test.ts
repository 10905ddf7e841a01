import fc from 'fast-check';
import { expect, test } from 'vitest';
import { joinParts, packed, parseAround, partsOf } from '../../src/flows/json-parts.ts';
import { asText, LARGE_BYTES, Raw, textOf } from '../../src/flows/json.ts';
import { fromPayload, toPayload } from '../../src/flows/runs/recorded/protocol.ts';

/** Some look like what stands for a part while the rest is written or read. */
const text = fc.oneof(
  fc.string({ unit: 'grapheme' }),
  fc.constantFrom('\0', '\0\0', '\x000', '"\0"', '\\u0000', '__proto__', '7'),
);
const raw = fc.tuple(fc.jsonValue(), fc.boolean()).map(([value, isText]) => {
  const json = JSON.stringify(value);
  return new Raw(isText ? json : Buffer.from(json));
});
const { tree } = fc.letrec((tie) => ({
  member: fc.oneof({ maxDepth: 3 }, text, raw, fc.constant(2n ** 63n), tie('tree')),
  tree: fc.oneof(fc.array(tie('member')), fc.dictionary(text, tie('member'))),
}));

test('JSON is the same whether its raw parts are copied or parsed, and they come back in their places', () => {
  const property = fc.property(tree, (value) => {
    const parts = partsOf(value, 0);
    const { json, spans } = joinParts(parts);
    expect(asText(json)).toBe(textOf(value));
    const read = partsOf(parseAround(json, spans), 0);
    expect(read.texts).toEqual(parts.texts);
    expect(read.raws.map((each) => asText(each.json))).toEqual(parts.raws.map((each) => asText(each.json)));
  });
  fc.assert(property, { seed: 23, numRuns: 300 });
});

test('a payload passes a large part on without parsing it, and is plain JSON to any other reader', () => {
  const pad = 'é'.repeat(LARGE_BYTES);
  const body = new Raw(Buffer.from(`{ "pad": "${pad}" }`), undefined, () => expect.unreachable());
  const payload = toPayload({ event: packed({ body, id: 7 }), made: packed({ pad: `${pad}!` }) });
  expect(JSON.parse(asText(payload.data!))).toEqual({ event: { body: { pad }, id: 7 }, made: { pad: `${pad}!` } });
  expect(fromPayload(payload)).toEqual({ event: { body: expect.any(Raw), id: 7 }, made: expect.any(Raw) });
});

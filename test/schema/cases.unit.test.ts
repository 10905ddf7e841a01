import { describe, expect, test } from 'vitest';
import cases from './cases/decode.json';
import { decoderOf, violationsOf } from './decoders.ts';

// The answers in cases/decode.json are model-labelled.
describe('decoding cases', () => {
  test.each(cases.filter((example) => 'reads' in example))('$name', ({ schema, payload, relay, reads }) => {
    const decoder = decoderOf(schema, { relay: relay ?? false });
    expect(decoder.parse(payload)).toStrictEqual(reads);
    expect(JSON.parse(decoder.rewrite(payload))).toStrictEqual(reads);
    expect(JSON.parse(decoder.serialize(JSON.parse(payload || '{}')))).toStrictEqual(reads);
  });

  test.each(cases.filter((example) => 'errorAt' in example))('$name', ({ schema, payload, errorAt }) => {
    const [path] = Object.keys(violationsOf(() => decoderOf(schema).parse(payload)));
    expect(path?.slice(0, errorAt.length)).toBe(errorAt);
  });
});

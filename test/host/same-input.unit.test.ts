import fc from 'fast-check';
import { expect, test } from 'vitest';
import { plainPayload, writeCall } from '../../src/envelope/payloads.ts';
import { compare } from '../../src/host/durable/same-input.ts';

const RUNS = { seed: 7, numRuns: 300 };

const enveloped = (json: string, step: string) =>
  writeCall({ activity: 'shop.Pay', payload: Buffer.from(json), binding: '', step, metadata: {} });
const same = (one: string, other: string) => compare(enveloped(one, 'a'), enveloped(other, 'b'));

const reversingKeys = (_key: string, value: unknown) =>
  value && typeof value === 'object' && !Array.isArray(value)
    ? Object.fromEntries(Object.entries(value).toReversed())
    : value;

test('spacing and the order of keys make no difference', () => {
  const holds = (value: unknown) => same(JSON.stringify(value), JSON.stringify(value, reversingKeys, 2));
  fc.assert(fc.property(fc.jsonValue(), holds), RUNS);
});

test('a change of one value does, however long its number', () => {
  const holds = (rest: string, id: bigint) => !same(`[${rest},{"id":${id}}]`, `[${rest},{"id":${id + 1n}}]`);
  fc.assert(fc.property(fc.json(), fc.bigInt(), holds), RUNS);
});

test.each([
  ['[1,2]', '[2,1]', false],
  ['{"a":null}', '{}', false],
  ['"1"', '1', false],
  ['{"a":', '{"a":', true],
  ['{"a":', '{"a": ', false],
])('%s and %s are the same: %s', (one, other, expected) => {
  expect(same(one, other)).toBe(expected);
});

test('a plain argument equals its envelope', () => {
  expect(compare(plainPayload('{"a":1}'), enveloped('{ "a": 1 }', ''))).toBe(true);
});

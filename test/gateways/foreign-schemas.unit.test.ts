import { describe, expect, test } from 'vitest';
import { asAnswer, asRequest, FOREIGN } from '../../src/gateways/relay/foreign-schemas.ts';
import { compileDecoder } from '../../src/schema/decoder.ts';
import { readSchema } from '../../src/schema/read.ts';
import { integer, record, text } from './hierarchies.ts';

/** As a host does, it reads again what the gateway has read. */
function decoderOf(schema: unknown, adapt = asRequest) {
  const described = adapt(readSchema(schema, FOREIGN));
  const served = readSchema(described, { origin: 'imported' });
  expect(served).toEqual(described);
  const decoder = compileDecoder(served, { role: 'input', relay: true });
  return (value: unknown): unknown => JSON.parse(decoder.rewrite(JSON.stringify(value)));
}

describe('patterns', () => {
  test.each([
    '(?i)^yes$',
    '^(?i:yes)$',
    '^(?P<n>yes)$',
    '^(?<n>y)es$|^(?<n>Y)ES$',
    '\\Ayes\\z',
    '^YES\\Z',
    '^[A-Z]++$',
    '^(?>YES)$',
    '^[[:alpha:]]+$',
    '^[A-Z&&[^B]]+$',
    '^[A-Z-[B]]+$',
    '^\\p{Alnum}+$',
    '^[^\\p{Alpha}]+$',
    '^[\\p{L}\\_]+$',
    '^\\pL+$',
    '^\\QYES\\E$',
    '^\\x{59}ES$',
    '^Y{,3}ES$',
    '^[\\uD800-\\uDBFF][\\uDC00-\\uDFFF]$',
    '/^yes$/i',
    '(',
  ])('%s is not enforced', (pattern) => {
    expect(readSchema({ ...text, pattern }, FOREIGN)).toEqual({ ...text, 'x-unchecked': { pattern } });
    expect(decoderOf({ ...text, pattern })('YES')).toBe('YES');
  });

  test.each([
    '^yes$',
    '^\\p{Ll}+$',
    '^[\\w\\-\\_]\\d$',
    '^(?<n>y)\\k<n>(?<=y)(?!e)',
    '^[(?]\\]\\\\A$',
    '^\\x79\\u0065\\s\\D\\cA',
    '^/a/[^/]+$',
  ])('%s is enforced', (pattern) => {
    expect(() => decoderOf({ ...text, pattern })('YES')).toThrow('must match');
  });

  test('the keys that a foreign pattern means are kept', () => {
    for (const pattern of ['(?i)^x-', '\\AX-']) {
      const schema = record({ a: text }, { patternProperties: { [pattern]: text }, additionalProperties: false });
      for (const adapt of [asRequest, asAnswer])
        expect(decoderOf(schema, adapt)({ 'X-A': 'a' })).toEqual({ 'X-A': 'a' });
    }
  });

  test.each([{ pattern: '(?i)^no$' }, { format: 'email' }])('a test by %j refuses nothing', (rule) => {
    const conditional = JSON.parse('{ "then": { "required": ["b"], "properties": { "c": {} } } }');
    const schema = record(
      { a: { not: { $ref: '#/$defs/rule' } } },
      { $defs: { rule }, if: record({ a: rule }), ...conditional },
    );
    expect(decoderOf(schema)({ a: 'yes', c: 1, d: 1 })).toEqual({ a: 'yes', c: 1 });
    expect(decoderOf({ contains: rule, maxContains: 1 })(['a@b.co', 'yes'])).toHaveLength(2);
  });
});

test('a format is not enforced in a request, unless it says how a value is written', () => {
  for (const format of ['date-time', 'uuid', 'email', 'byte'])
    expect(decoderOf({ ...text, format })('2026-03-01T10:00:00')).toBe('2026-03-01T10:00:00');
  expect(decoderOf({ ...integer, format: 'int32' })(2 ** 40)).toBe(2 ** 40);
  expect(decoderOf({ ...integer, format: 'int64' })('7')).toBe(7);
  expect(() => decoderOf({ ...text, format: 'byte', contentEncoding: 'base64' })('?')).toThrow('base64');
});

describe('sloppy schemas', () => {
  test.each<[unknown, unknown]>([
    [{ type: 'object', properties: [] }, { b: 1 }],
    [{ type: 'object', properties: null, required: null, additionalProperties: [] }, { b: 1 }],
    [{ properties: [{ name: 'b' }] }, { b: 1 }],
    [{ properties: { b: [], c: null, d: { ...text, required: true } } }, { b: 1, c: 2 }],
    [{ type: 'array', items: [] }, [1]],
    [{ type: 'array', items: null, minItems: '2', uniqueItems: 'true' }, [1]],
    [{ type: null }, 1],
    [{ type: 'any' }, 1],
    [{ type: [] }, 1],
    [{ type: ['string', null] }, null],
    [{ ...text, enum: [] }, 'a'],
    [{ ...integer, enum: ['1'] }, 1],
    [{ ...text, enum: 'a', maxLength: -1, format: 7, description: null }, 'a'],
    [{ anyOf: [], allOf: {}, oneOf: null, not: [], discriminator: {} }, 'a'],
    [{ required: 'b', multipleOf: 0 }, {}],
  ])('%j takes %j', (a, value) => {
    for (const adapt of [asRequest, asAnswer])
      expect(decoderOf(record({ a }), adapt)({ a: value })).toEqual({ a: value });
  });

  test.each<[unknown, unknown, unknown]>([
    [{ type: 'int' }, 1, 1.5],
    [{ type: 'Float' }, 1.5, 'a'],
    [{ type: ['str', 'None'] }, null, 1],
    [{ type: 'list', items: 'bool' }, [true], [1]],
    [{ type: 'dict', allOf: { required: ['a'] } }, { a: 1 }, {}],
  ])('%j takes %j, and not %j', (schema, good, bad) => {
    expect(decoderOf(schema)(good)).toEqual(good);
    expect(() => decoderOf(schema)(bad)).toThrow(/must be|is required/);
  });

  test('a tool without arguments is a record, which can gain some', () => {
    expect(readSchema({ type: 'object', properties: [] }, FOREIGN)).toEqual(record({}));
    const shared = record({ a: { $ref: '#/$defs/a' } }, { $defs: { a: { type: 'object', properties: [] } } });
    expect(decoderOf(shared)({ a: { b: 1 } })).toEqual({ a: { b: 1 } });
  });
});

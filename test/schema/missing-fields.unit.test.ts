import { expect, test } from 'vitest';
import { decode, decoderOf, record, refusal } from './decoders.ts';

const MISSING = Symbol('missing');
const text = { type: 'string' };

test.each([
  ['a default', { type: 'integer', default: 5 }, 5],
  ['a default before null', { type: ['integer', 'null'], default: 5 }, 5],
  ['a default, decoded in turn', record({ a: text }, { default: { z: 1 } }), { a: '' }],
  ['the default beside a reference', { allOf: [{ type: 'integer', default: 1 }], default: 2 }, 2],
  ['null in a list of types', { type: ['string', 'null'] }, null],
  ['null in an enum', { enum: ['a', null] }, null],
  ['null in a branch', { oneOf: [{ type: 'null' }, { properties: { a: text } }] }, null],
  ["OpenAPI's nullable", { allOf: [record({ a: text })], nullable: true }, null],
  ['null that another part forbids', { allOf: [{ type: ['string', 'null'] }, text] }, ''],
  ['a bigint', { type: 'integer', 'x-bigint': true }, 0n],
  ['a pattern that admits nothing at all', { type: 'string', pattern: '^a*$' }, ''],
  ['a free-form object', { type: 'object' }, {}],
  ['explicit presence, before a default', { type: 'string', default: 'x', 'x-presence': 'explicit' }, MISSING],
  ['no type', {}, MISSING],
  ['mixed types', { type: ['string', 'integer'] }, MISSING],
  ['a constant', { const: '' }, MISSING],
  ['an open enum', { type: 'string', enum: ['a'], 'x-open-enum': true }, MISSING],
  ['an open object', record({ a: text }, { additionalProperties: true }), MISSING],
  ['a format', { type: 'string', format: 'email' }, MISSING],
  ['a least length', { type: 'string', minLength: 1 }, MISSING],
  ['an exclusive bound', { type: 'number', exclusiveMinimum: 0 }, MISSING],
  ['a least count', { type: 'array', minItems: 1 }, MISSING],
  ['a zero under not', { type: 'integer', not: { const: 0 } }, MISSING],
])('an optional field with %s', (_, field, reads) => {
  const schema = record({ field });
  expect(decode(schema, {})).toStrictEqual(reads === MISSING ? {} : { field: reads });
  expect(decode(schema, {}, { relay: true })).toStrictEqual({});
});

test('a required field reads as its default, even in a relay', () => {
  const schema = record({ n: { type: 'integer', default: 5 } }, { required: ['n'] });
  expect(decode(schema, { n: null }, { relay: true })).toEqual({ n: 5 });
});

test.each([
  ['a dependency', { dependentRequired: { a: ['c'] } }],
  ['not', { not: { required: ['a'] } }],
  ['a condition', { if: { required: ['a'] }, else: true }],
  ['an untagged branch', { anyOf: [{ required: ['a'] }, { minLength: 1 }] }],
])('a field named in %s stays missing', (_, keywords) => {
  expect(decode(record({ a: { ...text, default: 'x' }, b: text }, keywords), {})).toEqual({ b: '' });
});

test('nothing is filled that could exceed maxProperties', () => {
  expect(decode(record({ a: text, b: text }, { maxProperties: 1 }), { a: 'x' })).toEqual({ a: 'x' });
});

test('each call gets its own copy of a default or a zero', () => {
  const decoder = decoderOf(record({ tags: { default: [['a']] }, list: { type: 'array' } }));
  const first = decoder.parse('');
  first.tags[0].push('b');
  first.list.push('b');
  expect(decoder.parse('')).toEqual({ tags: [['a']], list: [] });
});

test('null is an error in a list and in a map', () => {
  const schema = record({ list: { type: 'array', items: text }, map: { additionalProperties: text } });
  expect(Object.keys(refusal(schema, { list: [null], map: { k: null } }))).toEqual(['/list/0', '/map/k']);
});

test('items that read the same once filled are repeats', () => {
  const schema = { type: 'array', uniqueItems: true, items: record({ a: text }) };
  expect(refusal(schema, [{}, { a: '' }])).toEqual({ '': 'must not repeat an item, but items 0 and 1 are the same' });
});

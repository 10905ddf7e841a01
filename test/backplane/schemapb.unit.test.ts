import fc from 'fast-check';
import { expect, test } from 'vitest';
import { toSchemapb } from '../../src/backplane/schemapb.ts';
import { encode } from '../../src/backplane/wire.ts';
import type { Schema } from '../../src/schema/contract.ts';
import type { Json } from '../support/riser.ts';
import { read } from './support/wire.ts';

const text = { type: 'string' };
const record = (properties: object, more: object = {}) => ({ type: 'object', properties, ...more });

/** As the platform reads it from the wire. */
function published(schema: Schema, relay = false): Json {
  const message = toSchemapb(schema, relay);
  return message && read('Schema', encode('schemapb.Schema', message));
}

const tagged = (kind: unknown) => record({ kind: { const: kind } }, { required: ['kind'] });
const choice = (...values: string[]) => ({ options: values.map((string) => ({ value: { string } })) });
const variant = (kind: string) => ({ fields: [{ name: 'kind', required: true, choice: choice(kind) }] });
const json = { json: {} };

test.each<[object, object]>([
  [{ ...text, minLength: 1, maxLength: 0, format: 'email' }, { string: { minLen: 1, maxLen: 0, format: 'email' } }],
  [{ ...text, format: 'date-time', pattern: '^\\d+\\.$' }, { string: { format: 'datetime', pattern: '^\\d+\\.$' } }],
  [{ ...text, format: 'uri', pattern: '^(?!a)' }, { string: {} }],
  [{ ...text, pattern: '^\\s$', contentEncoding: 'base64' }, { string: {} }],
  [{ ...text, pattern: '^a{2000}$' }, { string: {} }],
  [
    { type: ['string', 'null'], default: '' },
    { nullable: true, string: { default: '' } },
  ],
  [
    { ...text, title: 'T', description: 'D', deprecated: true },
    { title: 'T', description: 'D', deprecated: true, string: {} },
  ],
  [
    { ...text, 'x-secret': true, default: 'hidden' },
    { secret: true, string: {} },
  ],
  [{ enum: ['a', 'b'], default: 'b' }, { choice: { ...choice('a', 'b'), default: { string: 'b' } } }],
  [{ ...text, enum: ['a'], 'x-open-enum': true }, { choice: { ...choice('a'), open: true } }],
  [{ type: 'integer', minimum: 0, exclusiveMaximum: 9, multipleOf: 3 }, { int64: { gte: 0, lt: 9, multipleOf: 3 } }],
  [{ type: 'integer', exclusiveMinimum: 0.5, maximum: 1e30 }, { int64: {} }],
  [{ type: 'integer', enum: [1, 2] }, { int64: { in: [1, 2] } }],
  [{ type: 'integer', format: 'uint64', exclusiveMinimum: -1 }, { uint64: {} }],
  [{ type: 'integer', 'x-bigint': true }, json],
  [{ type: 'number', exclusiveMinimum: 0, multipleOf: 0.01 }, { double: { gt: 0 } }],
  [{ type: 'boolean', default: false }, { bool: { default: false } }],
  [
    { type: 'array', items: text, minItems: 1, uniqueItems: true },
    { list: { items: [{ name: 'item', string: {} }], minItems: 1, unique: true } },
  ],
  [{ type: 'array', prefixItems: [text, text] }, json],
  [{ type: 'object', additionalProperties: text }, { map: { valueField: { name: 'value', string: {} } } }],
  [
    record({ a: text }, { additionalProperties: false }),
    { object: { schema: { fields: [{ name: 'a', string: {} }] } } },
  ],
  [
    { oneOf: [tagged('a'), tagged('b')] },
    { oneOf: { discriminator: 'kind', variants: { a: variant('a'), b: variant('b') } } },
  ],
  [{ oneOf: [tagged(1), tagged(2)] }, json],
  [{ anyOf: [text, { type: 'integer' }] }, json],
  [{ type: 'object' }, json],
  [record({ a: text }, { additionalProperties: true }), json],
  [record({ a: text }, { patternProperties: { '^x': text } }), json],
  [record({ 'content-type': text }), json],
  [record({ 'api-key': { ...text, 'x-secret': true } }), { secret: true, ...json }],
  [{}, { nullable: true, ...json }],
])('a field of %j', (schema, expected) => {
  expect(published(record({ field: schema })).fields).toEqual([{ name: 'field', ...expected }]);
});

test.each([true, text, { type: 'object' }, record({}), record({ 'a-b': text }), { oneOf: [tagged('a'), tagged('b')] }])(
  'no schema is published for a root of %j',
  (schema) => expect(published(schema)).toBeUndefined(),
);

test('a field is required only if a call without it fails, and a relay has no defaults', () => {
  const properties = { a: text, b: { ...text, default: 'x' }, c: text, d: { ...text, 'x-renamed-from': 'c' } };
  const { fields } = published(record(properties, { required: ['a', 'b', 'd'] }));
  expect(fields.filter(({ required }: Json) => required)).toMatchObject([{ name: 'a' }]);
  expect(published(record({ b: properties.b }), true).fields).toEqual([{ name: 'b', string: {} }]);
});

test('a record that holds itself is a definition, and a list that does ends in json', () => {
  const fields = [{ name: 'next', ref: { name: 'Record1' } }];
  expect(published(record({ next: { $ref: '#' } }))).toEqual({ fields, defs: { Record1: { fields } } });
  const list = { $ref: '#/$defs/list' };
  const nested = published(record({ list }, { $defs: { list: { type: 'array', items: list } } }));
  expect(nested.fields).toEqual([{ name: 'list', list: { items: [{ name: 'item', ...json }] } }]);
});

test('any graph of definitions gives a well-formed schema that is no larger than the graph allows', () => {
  const size = 30;
  const link = fc.nat(size - 1).map((index) => ({ $ref: `#/$defs/d${index}` }));
  const definition = fc.oneof(
    { weight: 4, arbitrary: fc.tuple(link, link, link).map(([a, b, c]) => record({ a, b, c })) },
    link.map((items) => ({ type: 'array', items })),
    link.map((additionalProperties) => ({ type: 'object', additionalProperties })),
    fc.constant(text),
  );
  const property = fc.property(fc.array(definition, { minLength: size, maxLength: size }), (definitions) => {
    const $defs = Object.fromEntries(definitions.map((each, index) => [`d${index}`, each]));
    const schema = published(record({ top: { $ref: '#/$defs/d0' } }, { $defs }));
    const reached: Json[] = [schema, ...Object.values(schema.defs ?? {})].flatMap(({ fields }: Json) => fields);
    for (const { name, ...kind } of reached) {
      expect([name, Object.keys(kind).length]).toEqual([expect.stringMatching(/^\w+$/), 1]);
      if (kind.ref) expect(schema.defs).toHaveProperty(kind.ref.name);
      reached.push(...(kind.object?.schema.fields ?? kind.list?.items ?? (kind.map ? [kind.map.valueField] : [])));
    }
    expect(reached.length).toBeLessThan(size * 3 * 13);
  });
  fc.assert(property, { seed: 11, numRuns: 50 });
});

test("a secret's allowed values, and the defaults inside it, are not published", () => {
  const login = record({ password: { ...text, default: 'hunter2' } }, { 'x-secret': true });
  const { fields } = published(record({ login, key: { const: 'hunter3', 'x-secret': true } }));
  expect(fields).toHaveLength(2);
  expect(JSON.stringify(fields)).not.toMatch(/hunter|\*/);
});

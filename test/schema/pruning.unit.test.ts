import { describe, expect, test } from 'vitest';
import { decode, decoderOf, record, refusal } from './decoders.ts';

const text = { type: 'string' };
const integer = { type: 'integer' };
const relay = { relay: true };
const needs = (name, schema = text, rest = {}) => record({ [name]: schema }, { required: [name], ...rest });

describe('objects', () => {
  test('dropped keys are reported by path, once, and only for a valid payload', () => {
    const dropped = [];
    const schema = record({
      list: { type: 'array', items: record({ a: text }) },
      n: { type: 'integer', format: 'int64' },
    });
    const decoder = decoderOf(schema, { onDropped: (path) => dropped.push(path) });
    decoder.parse('{"list":[{},{"x/y":1}],"z":null,"n":"1"}');
    expect(() => decoder.parse('{"list":1,"other":1}')).toThrow('/list');
    expect(dropped).toEqual(['/list/1/x~1y', '/z']);
  });

  test('closed parts of an allOf keep the names of each other', () => {
    const closed = { additionalProperties: false };
    const schema = { allOf: [record({ a: text }, closed), record({ b: text }, closed)] };
    expect(decode(schema, { a: 'x', b: 'y', c: 'z' })).toEqual({ a: 'x', b: 'y' });
  });

  test.each(['additionalProperties', 'unevaluatedProperties'])('%s keeps other keys and decodes them', (keyword) => {
    const schema = record({ a: text }, { [keyword]: record({ n: integer }) });
    expect(decode(schema, { k: { z: 1 } })).toEqual({ a: '', k: { n: 0 } });
    expect(refusal(schema, { k: null })).toEqual({ '/k': 'must be an object, not null' });
  });

  test('a record keeps the keys that match its patterns', () => {
    const schema = record({ a: text }, { patternProperties: { '^x-': integer } });
    expect(decode(schema, { 'x-1': 1, y: 2 })).toEqual({ a: '', 'x-1': 1 });
  });

  test("a map's forbidden key is an error", () => {
    const patterned = { type: 'object', patternProperties: { '^x-': integer } };
    expect(decode(patterned, { y: 'kept' })).toEqual({ y: 'kept' });
    expect(refusal({ ...patterned, additionalProperties: false }, { y: 1 })).toEqual({ '/y': 'is not an allowed key' });
    expect(refusal({ propertyNames: { maxLength: 1 } }, { yy: 1 })).toEqual({
      '/yy': 'is not an allowed key: it must have at most 1 character',
    });
  });

  test('__proto__ is only ever data', () => {
    const payload = '{"__proto__":{"n":1,"z":2},"big":{"n":12345678901234567890}}';
    const values = record({ n: { type: 'integer', 'x-bigint': true } });
    for (const schema of [{ additionalProperties: values }, record({}, { additionalProperties: values })]) {
      const seen = decoderOf(schema).parse(payload);
      expect(Object.getPrototypeOf(seen)).toBe(Object.prototype);
      expect(Object.getOwnPropertyDescriptor(seen, '__proto__').value).toEqual({ n: 1n });
    }
    expect(decoderOf(record({})).rewrite(payload)).toBe('{}');
  });

  test('with no schema nothing is pruned or filled', () => {
    expect(decode(undefined, { a: [null, { b: 1 }] })).toEqual({ a: [null, { b: 1 }] });
    expect(decoderOf(undefined).parse(' ')).toEqual({});
  });

  test('names in a condition are known, at any depth', () => {
    const schema = record(
      { kind: text, extra: record({ a: text }) },
      { if: needs('kind', { const: 'x' }), else: record({ b: text, extra: record({ c: integer }) }) },
    );
    const sent = { b: 'kept', extra: { c: 1, z: 1 }, z: 1 };
    expect(decode(schema, sent)).toEqual({ b: 'kept', extra: { a: '', c: 1 } });
    expect(refusal(schema, { extra: { c: 'x' } })).toEqual({ '/extra/c': 'must be an integer, not a string' });
  });

  test('a condition does not turn a free-form object into a record', () => {
    const schema = record(
      { config: { type: 'object' } },
      { dependentSchemas: { a: record({ config: needs('port') }) } },
    );
    expect(decode(schema, { config: { any: 1 } })).toEqual({ config: { any: 1 } });
  });
});

describe('tagged unions', () => {
  const card = record({ kind: { const: 'card' }, last4: text });
  const bank = record({ kind: { enum: ['bank', 'wire'] }, iban: text });
  const payment = { ...record({ id: integer }), required: ['kind'], oneOf: [card, bank] };

  test('the branch is merged with what stands beside the union', () => {
    expect(decode(payment, { kind: 'wire', last4: '1' })).toEqual({ id: 0, kind: 'wire', iban: '' });
  });

  test('violations speak only of the tag, or of the branch that it picks', () => {
    expect(refusal(payment, {})).toEqual({ '/kind': 'is required and must be one of "card", "bank", "wire"' });
    expect(refusal(payment, { kind: 'card', last4: 1 })).toEqual({ '/last4': 'must be a string, not a number' });
  });

  test('a discriminator tags branches by its mapping, or else by their names', () => {
    const schema = {
      oneOf: [{ $ref: '#/$defs/Cat' }, { $ref: '#/$defs/Dog' }],
      discriminator: { propertyName: 'pet', mapping: { kitten: '#/$defs/Cat' } },
      $defs: { Cat: record({ pet: text, lives: integer }), Dog: record({ pet: text, tricks: integer }) },
    };
    expect(decode(schema, { pet: 'kitten', tricks: 1 })).toEqual({ pet: 'kitten', lives: 0 });
    expect(decode(schema, { pet: 'Dog' })).toEqual({ pet: 'Dog', tricks: 0 });
    expect(refusal(schema, { pet: 'Cat' })).toHaveProperty('/pet');
  });

  test('a branch may be a union itself', () => {
    const cash = needs('kind', { const: 'cash' });
    expect(decode({ anyOf: [payment, cash] }, { kind: 'card', iban: 'x' })).toEqual({ id: 0, kind: 'card', last4: '' });
  });
});

describe('untagged unions', () => {
  test('a key is dropped only if every branch drops it', () => {
    expect(decode({ anyOf: [needs('a'), needs('b'), text] }, { a: 'x', b: 'y', z: 1 })).toEqual({ a: 'x', b: 'y' });
    expect(decode({ anyOf: [needs('a'), { type: 'object' }] }, { a: 'x', z: 1 })).toEqual({ a: 'x', z: 1 });
  });

  test('a known key is never dropped to make a branch fit', () => {
    const closed = { additionalProperties: false };
    const schema = { oneOf: [needs('a', text, closed), needs('b', text, closed)] };
    expect(decode(schema, { b: 'y', z: 1 })).toEqual({ b: 'y' });
    expect(refusal(schema, { a: 'x', b: 'y' })).toEqual({
      '': 'must match one of its alternatives (a member is not valid)',
    });
  });

  test('branches that only require fields leave a record a record', () => {
    const schema = record({ a: text, b: text, c: text }, { oneOf: [{ required: ['a'] }, { required: ['b'] }] });
    expect(decode(schema, { a: 'x', z: 1 })).toEqual({ a: 'x', c: '' });
    expect(refusal(schema, {})).toEqual({
      '': 'must match one of its alternatives ("a" is required, or "b" is required)',
    });
    expect(refusal(schema, { a: '', b: '' })).toEqual({ '': 'must match exactly one alternative, but matches 2' });
  });

  test('more combinations than are told apart still prune and validate', () => {
    const pairs = Array.from({ length: 40 }, (_, index) => ({ anyOf: [needs(`a${index}`), needs(`b${index}`)] }));
    const valid = Object.fromEntries(pairs.map((_, index) => [`b${index}`, 'x']));
    expect(decode({ allOf: pairs }, { ...valid, z: 1 }, relay)).toEqual(valid);
    expect(refusal({ allOf: pairs }, { ...valid, b7: 1 })).toHaveProperty(['']);
  });
});

import { describe, expect, test } from 'vitest';
import { decode, decoderOf, record, refusal, violationsOf } from './decoders.ts';

const BIG = '9007199254740993';
const fieldDecoder = (n, options) => decoderOf(record({ n }), options);

describe('violations', () => {
  test.each([
    [{ type: 'integer' }, 1.5, 'must be an integer, without a fraction'],
    [{ type: ['string', 'null'] }, true, 'must be a string or null, not a boolean'],
    [{ enum: ['a', 'b'] }, 1, 'must be one of "a", "b"'],
    [{ const: { valueOf: 1 } }, { valueOf: 2 }, 'must be {"valueOf":1}'],
    [{ enum: ['a'], 'x-open-enum': true }, 1, 'must be a string, not a number'],
    [{ exclusiveMinimum: 0 }, 0, 'must be greater than 0'],
    [{ multipleOf: 0.01 }, 19.999, 'must be a multiple of 0.01'],
    [{ format: 'int32' }, 2 ** 31, 'must be an integer from -2147483648 to 2147483647 (int32)'],
    [{ minLength: 2 }, '😀', 'must have at least 2 characters'],
    [{ maxLength: 1, format: 'email' }, 'ab', 'must have at most 1 character and must be an email address'],
    [{ allOf: [{ pattern: '(a|b)' }, { pattern: '(c|d)' }] }, 'a', 'must match the pattern (c|d)'],
    [{ format: 'byte' }, 'YQ==\n!!!', 'must be base64 text'],
    [{ contains: { const: 1 } }, [2], 'must have at least 1 item of the kind that "contains" describes'],
    [false, 1, 'is not allowed'],
  ])('%j refuses %j', (n, value, message) => {
    expect(refusal(record({ n }), { n: value })).toEqual({ '/n': message });
  });

  test('all of them are in a message that reads on its own', () => {
    const schema = record({ amount: { type: 'integer' }, to: { format: 'email' } }, { required: ['amount'] });
    expect(() => decode(schema, { to: 'x' })).toThrow('/amount is required; /to must be an email address');
    expect(() => decode(schema, [])).toThrow('the payload must be an object, not an array');
  });

  test('bad JSON is located, never quoted', () => {
    const parse = (text) => violationsOf(() => decoderOf(undefined).parse(text));
    expect(parse('{"password": hunter2}')).toEqual({ '': 'is not valid JSON' });
    expect(parse('{"a":1,}')).toEqual({ '': 'is not valid JSON (at position 7)' });
  });
});

describe('big integers', () => {
  test.each([{ type: 'integer' }, { type: 'number' }, {}])('are never rounded under %j', (n) => {
    expect(violationsOf(() => fieldDecoder(n).parse(`{"n":${BIG}}`))['/n']).toContain('x-bigint');
  });

  test('are named deep in a free-form value, and harmless in a dropped key or a string', () => {
    expect(violationsOf(() => decoderOf(undefined).parse(`{"a":[${BIG}]}`))).toHaveProperty(['/a/0']);
    const decoder = decoderOf(record({ s: { type: 'string' }, n: { type: 'number' } }));
    expect(decoder.parse(`{"z":${BIG},"s":"\\":${BIG}","n":1e300}`)).toEqual({ s: `":${BIG}`, n: 1e300 });
  });

  test('a large double survives being written in whole digits', () => {
    const decoder = fieldDecoder({ type: 'number' });
    expect(decoder.parse(decoder.serialize({ n: 1e20 }))).toEqual({ n: 1e20 });
  });

  test('x-bigint gives a bigint of any size, checked exactly', () => {
    const decoder = fieldDecoder({ type: 'integer', format: 'int64', 'x-bigint': true });
    expect(decoder.parse('{"n":1}')).toEqual({ n: 1n });
    expect(decoder.parse(`{"n":"${BIG}"}`)).toEqual({ n: BigInt(BIG) });
    expect(decoder.parse('{"n":9223372036854775807}')).toEqual({ n: 2n ** 63n - 1n });
    expect(() => decoder.parse('{"n":9223372036854775808}')).toThrow('int64');
    expect(() => fieldDecoder({ maximum: 2 ** 53, 'x-bigint': true }).parse(`{"n":${BIG}}`)).toThrow('at most');
  });

  test('only a decimal string is coerced', () => {
    const decoder = fieldDecoder({ type: 'integer', format: 'uint64' });
    for (const n of ['', '1.0', '0x1', ' 1', '-1', BIG]) expect(() => decoder.parse(`{"n":"${n}"}`)).toThrow('/n');
  });

  test('a handler gives them as a bigint, never as a rounded number', () => {
    const decoder = fieldDecoder({ type: 'integer' });
    expect(decoder.serialize({ n: BigInt(BIG) })).toBe(`{"n":${BIG}}`);
    expect(() => decoder.serialize({ n: 2 ** 60 })).toThrow('give it as a bigint');
  });

  test('rewriting keeps every digit, and still prunes and checks', () => {
    const decoder = decoderOf(record({ n: { type: 'array', items: { type: 'number', minimum: 0 } } }));
    const numbers = `[${BIG},0.12345678901234567890123,1.0000000000000000001e-7,0.30000000000000004]`;
    expect(decoder.rewrite(`{"n": ${numbers}, "z": 1}`)).toBe(`{"n":${numbers}}`);
    expect(() => decoder.rewrite(`{"n":[-${BIG}]}`)).toThrow('/n/0 must be at least 0');
    expect(() => decoderOf(record({})).rewrite('0.12345678901234567890123')).toThrow('must be an object');
  });
});

describe("a handler's value", () => {
  const schemas = [undefined, record({ n: {} })];

  test('is read as JSON.stringify reads it', () => {
    class Row {
      at = new Date(0);
      note = undefined;
      hidden = 'x';
    }
    const at = { type: 'string', format: 'date-time' };
    const decoder = decoderOf(record({ rows: { items: record({ at, note: { type: 'string' } }) }, free: {} }));
    const value = { rows: [new Row()], free: [undefined, { toJSON: () => 1 }], unlisted: new Map() };
    expect(JSON.parse(decoder.serialize(value))).toEqual({
      rows: [{ at: '1970-01-01T00:00:00.000Z', note: '' }],
      free: [null, 1],
    });
    expect(decoderOf(undefined).serialize(undefined)).toBe('{}');
  });

  test('keeps a field that is not enumerable to itself', () => {
    const value = Object.defineProperty({ z: 1 }, 'n', { value: 'private' });
    expect(fieldDecoder({ type: 'string' }).serialize(value)).toBe('{"n":""}');
  });

  test.each([
    [NaN, 'finite'],
    [new Map(), 'Object.fromEntries'],
    [new Set(), 'a Set'],
    [Promise.resolve(), 'await'],
    [new Error('x'), 'an Error'],
    [new Date(NaN), 'invalid Date'],
    [() => {}, 'a function'],
    [Symbol('s'), 'a symbol'],
  ])('cannot hold %o', (n, words) => {
    for (const schema of schemas) {
      expect(violationsOf(() => decoderOf(schema).serialize({ n }))).toEqual({ '/n': expect.stringContaining(words) });
      expect(() => decoderOf(schema).serialize(n)).toThrow(words);
    }
  });

  test('may share a part, but not contain itself', () => {
    const shared = { at: new Date(0) };
    const cycle = { n: [] };
    cycle.n.push(cycle, cycle);
    for (const schema of schemas) {
      expect(JSON.parse(decoderOf(schema).serialize({ n: [shared, shared] })).n).toHaveLength(2);
      expect(() => decoderOf(schema).serialize(cycle)).toThrow('/n/0 contains itself');
    }
  });
});

describe("a class's getter", () => {
  class Priced {
    #cents = 250;
    get cents() {
      return this.#cents;
    }
    get undeclared() {
      throw new Error('it was read');
    }
  }
  class Order extends Priced {
    id = 'o1';
    get kind() {
      return 'order';
    }
  }
  const fields = { id: { type: 'string' }, cents: { type: 'integer' }, toString: { type: 'string' } };
  const kind = (name, more) => record({ kind: { const: name }, ...more }, { required: ['kind'] });
  const written = { id: 'o1', cents: 250, toString: '' };

  test.each([
    ['a record', record(fields), written],
    ['an open object', record(fields, { additionalProperties: true }), written],
    ['a record with a condition', record(fields, { not: { required: ['other'] } }), written],
    [
      'a tagged union',
      { oneOf: [kind('other', { undeclared: {} }), kind('order', fields)] },
      { kind: 'order', ...written },
    ],
    [
      'an untagged union',
      { anyOf: [record({ id: fields.id }), record({ cents: fields.cents })] },
      { id: 'o1', cents: 250 },
    ],
    ['a free-form object', { type: 'object' }, { id: 'o1' }],
  ])('gives what %s declares, and is not called otherwise', (_, schema, expected) => {
    expect(JSON.parse(decoderOf(schema).serialize(new Order()))).toEqual(expected);
    expect(JSON.parse(decoderOf({ items: schema }).serialize([new Order()]))).toEqual([expected]);
  });
});

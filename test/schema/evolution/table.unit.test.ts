// The verdicts here and in cases/evolution.json are model-labelled.
import { describe, expect, it } from 'vitest';
import { compareContracts } from '../../../src/schema/evolution/compare.ts';
import cases from '../cases/evolution.json';
import { read, record } from '../decoders.ts';
import { ADDITIVE, BREAKING, compare, NARROWER, NEEDS_READER, verdicts, WIDER } from './support.ts';

const [string, integer, number, boolean] = ['string', 'integer', 'number', 'boolean'].map((type) => ({ type }));
const field = (schema) => record({ f: schema });
const list = (items, rest = {}) => ({ type: 'array', items, ...rest });
const map = (values, rest = {}) => ({ type: 'object', additionalProperties: values, ...rest });
const strict = (properties, rest = {}) => record(properties, { required: Object.keys(properties), ...rest });
const closed = (properties, required) => record(properties, { required, additionalProperties: false });
const kind = (name, properties = {}) => record({ kind: { const: name }, ...properties }, { required: ['kind'] });
const tree = (extra = {}) => record({ children: list({ $ref: '#' }), ...extra });
const renamed = (schema = string) => ({ ...schema, 'x-renamed-from': 'mail' });

it.each(cases)('$name', ({ before, after, input, output }) => {
  expect(verdicts(before, after)).toBe(`${input} ${output}`);
});

describe('a field that allows more', () => {
  it.each<[string, object, object]>([
    ['a higher maximum', { ...integer, maximum: 500 }, { ...integer, maximum: 900 }],
    ['a small range that grows', { ...integer, minimum: 1, maximum: 3 }, { ...integer, minimum: 1, maximum: 4 }],
    ['an end that becomes inclusive', { ...number, exclusiveMaximum: 5 }, { ...number, maximum: 5 }],
    ['a dropped minimum that brings a zero', { ...integer, minimum: 1 }, integer],
    ['null', string, { type: ['string', 'null'] }],
    ['null, as a branch', record({ a: string }), { anyOf: [record({ a: string }), { type: 'null' }] }],
    ['another type', string, { type: ['string', 'integer'] }],
    ['another type, as a branch', string, { oneOf: [string, list(string)] }],
    ['any type', string, {}],
    ['no pattern', { ...string, pattern: '^[a-f]{3}-\\d+$' }, string],
    ['no format', { ...string, format: 'email' }, string],
    ['a wider integer format', { ...integer, format: 'int32' }, integer],
    ['big integers', integer, { ...integer, 'x-bigint': true }],
    ['a finer step', { ...number, multipleOf: 0.1 }, { ...number, multipleOf: 0.01 }],
    ['an enum that opens', { ...string, enum: ['a'] }, { ...string, enum: ['a'], 'x-open-enum': true }],
    ['an enum that goes', { enum: ['a', 'b'] }, { ...string, maxLength: 1 }],
    ['longer lists', list(string, { maxItems: 2 }), list(string, { maxItems: 3 })],
    ['repeats', list(string, { uniqueItems: true }), list(string)],
    ['wider items', list(integer), list(number)],
    ['a longer tuple', list(false, { prefixItems: [string] }), list(false, { prefixItems: [string, integer] })],
    ['wider values of a map', map(integer), map(number)],
    ['a map that becomes free-form', map(integer), { type: 'object' }],
    ['longer keys', map(string, { propertyNames: { maxLength: 3 } }), map(string)],
    [
      'another pattern of keys',
      map(false, { patternProperties: { '^a': string } }),
      map(false, { patternProperties: { '^a': string, '^b': string } }),
    ],
    ['a tagged branch', { oneOf: [kind('a'), kind('b')] }, { oneOf: [kind('a'), kind('b'), kind('c')] }],
    [
      'a record that becomes a tagged union',
      kind('a', { x: string }),
      { oneOf: [kind('a', { x: string }), kind('b')] },
    ],
    [
      'a wider tagged branch',
      { oneOf: [kind('a', { n: integer }), kind('b')] },
      { oneOf: [kind('b'), kind('a', { n: number })] },
    ],
    ['formats as branches', { ...string, anyOf: [{ format: 'ipv4' }, { format: 'ipv6' }] }, string],
    [
      'a wider untagged branch',
      { anyOf: [strict({ a: integer }), strict({ b: string })] },
      { anyOf: [strict({ a: number }), strict({ b: string })] },
    ],
    ['no `not`', { ...string, not: { const: 'a' } }, string],
    ['fewer items wanted', list(integer, { contains: { minimum: 5 } }), list(integer, { contains: { minimum: 1 } })],
    [
      'one more way to meet a requirement',
      record(
        { a: { enum: [1] }, b: { enum: [1] }, c: { enum: [1] } },
        { anyOf: [{ required: ['a'] }, { required: ['b'] }] },
      ),
      record(
        { a: { enum: [1] }, b: { enum: [1] }, c: { enum: [1] } },
        { anyOf: [{ required: ['a'] }, { required: ['b'] }, { required: ['c'] }] },
      ),
    ],
  ])('is wider, and narrower in reverse: %s', (_, narrow, wide) => {
    expect(verdicts(field(narrow), field(wide))).toBe(WIDER);
    expect(verdicts(field(wide), field(narrow))).toBe(NARROWER);
    for (const { findings } of [compare(field(wide), field(narrow)), compare(field(narrow), field(wide), 'output')]) {
      expect(findings[0].rule).not.toBe('unproven');
      expect(findings[0]).toHaveProperty('witness');
    }
  });
});

describe('other changes', () => {
  const either = (extra) => ({ oneOf: [closed({ a: string, ...extra }, ['a']), closed({ b: string }, ['b'])] });
  const conditional = (extra) =>
    record({ a: string, ...extra }, { if: { required: ['a'] }, else: { required: ['z'] } });

  it.each<[string, object, object, string]>([
    ['closing a record', record({ a: string }), record({ a: string }, { additionalProperties: false }), ADDITIVE],
    [
      'an integer bound respelled',
      field({ ...integer, exclusiveMinimum: 0 }),
      field({ ...integer, minimum: 1 }),
      ADDITIVE,
    ],
    ['a range respelled as an enum', field({ ...integer, minimum: 1, maximum: 2 }), field({ enum: [2, 1] }), ADDITIVE],
    ['a default that is the zero', field(string), field({ ...string, default: '' }), ADDITIVE],
    [
      'a default that grows with its record',
      field({ ...record({ a: string }), default: { a: 'x' } }),
      field({ ...record({ a: string, b: string }), default: { a: 'x', b: 'y' } }),
      ADDITIVE,
    ],
    ['a field marked secret', field(string), field({ ...string, 'x-secret': true }), ADDITIVE],
    [
      'a new value in an open enum',
      field({ enum: ['a'], 'x-open-enum': true }),
      field({ enum: ['a', 'b'], 'x-open-enum': true }),
      ADDITIVE,
    ],
    ['a new field in a recursive record', tree(), tree({ name: string }), ADDITIVE],
    [
      'a recursive record unrolled',
      tree(),
      {
        ...record({ children: list({ $ref: '#/$defs/t' }) }),
        $defs: { t: record({ children: list({ $ref: '#/$defs/t' }) }) },
      },
      ADDITIVE,
    ],
    [
      'a new field in a tagged branch',
      { oneOf: [kind('a'), kind('b')] },
      { oneOf: [kind('a', { x: string }), kind('b')] },
      ADDITIVE,
    ],
    ['a new field in an untagged branch', either({}), either({ c: integer }), ADDITIVE],
    [
      'a new field in "a string or a record"',
      field({ anyOf: [string, record({ a: string })] }),
      field({ anyOf: [string, record({ a: string, b: string })] }),
      ADDITIVE,
    ],
    ['a new field beside a condition', conditional({}), conditional({ b: string }), ADDITIVE],
    [
      'a named field like the other keys',
      record({ a: string }, map(string)),
      record({ a: string, b: string }, map(string)),
      ADDITIVE,
    ],
    [
      'a named field unlike the other keys',
      record({ a: string }, map(string)),
      record({ a: string, b: integer }, map(string)),
      BREAKING,
    ],
    [
      'a named field on an object open to anything',
      record({ a: string }, map(true)),
      record({ a: string, b: string }, map(true)),
      NARROWER,
    ],
    ['a record that opens', record({ a: string }), record({ a: string }, map(true)), NEEDS_READER],
    ['an open object that closes', record({ a: string }, map(true)), record({ a: string }), BREAKING],
    [
      'a critical field',
      record({ a: string }),
      record({ a: string, dryRun: { ...boolean, 'x-critical': true } }),
      NEEDS_READER,
    ],
    [
      'a critical field inside a new one',
      record({ a: string }),
      record({ a: string, o: field({ ...boolean, 'x-critical': true }) }),
      NEEDS_READER,
    ],
    [
      'a second new name for one field',
      record({ mail: string, to: renamed() }),
      record({ mail: string, to: renamed(), email: renamed() }),
      BREAKING,
    ],
    ['a required field renamed', strict({ mail: string }), strict({ mail: string, email: renamed() }), NEEDS_READER],
    [
      'a rename to a stricter field',
      record({ mail: string }),
      record({ mail: string, email: renamed({ ...string, format: 'email' }) }),
      NARROWER,
    ],
    [
      'a rename that brings a default',
      record({ mail: string }),
      record({ mail: string, email: renamed({ ...string, default: 'x' }) }),
      BREAKING,
    ],
    [
      'a rename between existing fields',
      record({ mail: string, email: string }),
      record({ mail: string, email: renamed() }),
      BREAKING,
    ],
    [
      'a required field that gains a default',
      strict({ a: string }),
      strict({ a: { ...string, default: 'x' } }),
      NEEDS_READER,
    ],
    ['optional becomes required', record({ a: string }), strict({ a: string }), NARROWER],
    ['explicit presence', field(boolean), field({ ...boolean, 'x-presence': 'explicit' }), BREAKING],
    [
      'explicit presence where there is no zero',
      field({ enum: ['a'] }),
      field({ enum: ['a'], 'x-presence': 'explicit' }),
      ADDITIVE,
    ],
    [
      'a zero lost with nothing else changed',
      field(string),
      field({ ...string, enum: ['a'], 'x-open-enum': true }),
      BREAKING,
    ],
    [
      'a condition that stops a zero',
      record({ a: string }),
      record({ a: string, b: string }, { dependentRequired: { b: ['a'] } }),
      BREAKING,
    ],
    ['a record to a map', field(record({ a: string })), field(map(string)), BREAKING],
    ['a pattern replaced', field({ ...string, pattern: '^a+$' }), field({ ...string, pattern: '^aa*$' }), BREAKING],
    [
      'int64 removed, so that digits in a string are refused',
      field({ ...integer, format: 'int64' }),
      field(integer),
      BREAKING,
    ],
    [
      'a new field that may be all that tells items apart',
      field(list(record({ a: string }), { uniqueItems: true })),
      field(list(record({ a: string, b: string }), { uniqueItems: true })),
      WIDER,
    ],
    [
      'a new field that may be the only key',
      record({ a: string }, { minProperties: 1 }),
      record({ a: string, b: string }, { minProperties: 1 }),
      WIDER,
    ],
    [
      'a field that moves to another tagged branch',
      { oneOf: [kind('a', { x: string }), kind('b')] },
      { oneOf: [kind('a'), kind('b', { x: string })] },
      BREAKING,
    ],
  ])('%s', (_, before, after, expected) => {
    expect(verdicts(before, after)).toBe(expected);
  });
});

describe('contracts', () => {
  const plain = { relay: false, raw: false, private: false };
  const judge = (input, changes, base = {}) => {
    const before = { ...plain, input: input && read(input), ...base };
    const { verdict, findings } = compareContracts(before, { ...before, ...changes });
    return [verdict, ...findings.map(({ rule }) => rule)].join(' ');
  };

  it('break when `relay` or `raw` changes what absence reads as, and only then', () => {
    expect(judge(field(string), { relay: true })).toBe('breaking absence');
    expect(judge(field(string), { relay: true, raw: true })).toBe('breaking absence');
    expect(judge(strict({ a: string }), { relay: true, raw: true })).toBe('additive');
    expect(judge(field({ ...string, default: 'a' }), { input: read(field(string)) }, { relay: true })).toBe('additive');
  });

  it('break when a handler that was raw can no longer take big integers', () => {
    expect(judge(field(integer), { raw: false }, { relay: true, raw: true })).toBe('breaking big-integers');
  });

  it('break when a schema comes or goes, unless it changes nothing', () => {
    expect(judge(undefined, { input: read(field(string)) })).toBe('breaking schema');
    expect(judge(field(string), { input: undefined })).toBe('breaking schema');
    expect(judge(undefined, { input: read({ description: 'Anything.' }) })).toBe('additive');
  });

  it('break when a way of calling goes, and are ordered when one comes', () => {
    expect(judge(undefined, { kind: 'workflow' })).toBe('breaking kind');
    expect(judge(undefined, { kind: 'workflow-activity' }, { kind: 'workflow' })).toBe('ordered kind');
    expect(judge(undefined, { kind: 'workflow' }, { kind: 'workflow-activity' })).toBe('breaking kind');
  });

  it('are judged the other way round for a hook, whose input the plugin writes', () => {
    expect(judge(field(integer), { input: read(field(number)) })).toBe('ordered type');
    expect(judge(field(integer), { input: read(field(number)) }, { kind: 'hook' })).toBe('breaking type');
  });

  it('break when made private, and are ordered when made public', () => {
    expect(judge(undefined, { private: true })).toBe('breaking private');
    expect(judge(undefined, { private: false }, { private: true })).toBe('ordered private');
  });
});

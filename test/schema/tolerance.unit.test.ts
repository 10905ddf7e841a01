import { describe, expect, test } from 'vitest';
import { compileDecoder } from '../../src/schema/decoder.ts';
import { typeNameOf } from '../../src/schema/decoding/mismatches.ts';

const [text, number, integer] = [{ type: 'string' }, { type: 'number' }, { type: 'integer' }];
const record = (properties: object, ...required: string[]) => ({ type: 'object', properties, required });
const list = (items: object) => ({ type: 'array', items });
const cat = record({ kind: { const: 'cat' }, lives: integer }, 'kind');
const dog = record({ kind: { const: 'dog' }, tricks: list(text) }, 'kind');

function relay(body: object, json: string, marks = {}) {
  const counted: string[] = [];
  const schema = { ...record({ body, mismatches: {} }), 'x-tolerant': 'mismatches', ...marks };
  const decoder = compileDecoder(schema, {
    role: 'output',
    relay: true,
    onMismatch: ({ kind, schemaPath, value, tag = '' }) =>
      counted.push(`${kind} ${schemaPath} ${typeNameOf(value)} ${tag}`.trim()),
  });
  const written = decoder.rewrite(`{"body":${json}}`);
  const { mismatches = [] } = JSON.parse(written);
  const sent = written.slice('{"body":'.length).replace(/(?:,"mismatches":.*|\})$/, '');
  return { sent, paths: mismatches.map(({ path }) => path), counted, written, schema };
}

test('a caller gets every digit of an integer that its type cannot hold', () => {
  const { schema } = relay(integer, '1');
  expect(compileDecoder(schema, { role: 'output', relay: true }).parse('{"body":9007199254740993}')).toMatchObject({
    body: 9_007_199_254_740_993n,
    mismatches: [{ path: '/body' }],
  });
});

describe('a value of another type', () => {
  test.each([
    [number, '"0.0075"', '0.0075'],
    [number, '"1.50"', '1.5'],
    [number, '"0.12345678901234567890123"', '0.12345678901234567890123'],
    [integer, '"5.0"', '5'],
    [integer, '"9007199254740993"', '9007199254740993'],
    [text, '7', '"7"'],
    [list(text), '[1.10,10.00,1e3,0.0000001]', '["1.10","10.00","1e3","0.0000001"]'],
    [number, '1e400', '1e400'],
    [text, '9007199254740993', '"9007199254740993"'],
    [text, 'false', '"false"'],
    [{ type: 'boolean' }, '"true"', 'true'],
    [{ anyOf: [integer, list(text)] }, '"3"', '3'],
  ])('is converted for %j: %s', (schema, given, expected) => {
    expect(relay(schema, given)).toMatchObject({ sent: expected, paths: [] });
  });

  test.each([
    [integer, '"007"'],
    [integer, '"5.5"'],
    [integer, '5.5'],
    [number, '""'],
    [number, '" 1"'],
    [number, '"1e999"'],
    [{ type: 'boolean' }, '1'],
    [text, '{"a":[9007199254740993]}'],
    [record({ a: text }), '[{"b":1}]'],
    [{ anyOf: [record({ a: text }, 'a'), record({ b: text }, 'b')] }, '{"c":{"d":1}}'],
  ])('is passed on and listed for %j: %s', (schema, given) => {
    expect(relay(schema, given)).toMatchObject({ sent: given, paths: ['/body'] });
  });
});

test('what is missing, null or of an unknown tag is as it came, and the rest is decoded', () => {
  const schema = record(
    { id: text, name: text, note: text, tags: list(text), pets: list({ oneOf: [cat, dog] }) },
    'id',
    'name',
  );
  const given =
    '{"name":null,"note":null,"tags":["a",null],"pets":[{"kind":"fox","den":1},{"kind":"cat","lives":"9","x":[1]}]}';
  const { sent, paths, counted } = relay(schema, given);
  expect(sent).toBe('{"name":null,"tags":["a",null],"pets":[{"kind":"fox","den":1},{"kind":"cat","lives":9}]}');
  expect(paths).toEqual(['/body/id', '/body/name', '/body/tags/1', '/body/pets/0/kind']);
  expect(counted).toEqual([
    'invalid /body/id missing',
    'invalid /body/name null',
    'converted /body/note null',
    'invalid /body/tags/* null',
    'invalid /body/pets/*/kind string',
    'converted /body/pets/*/lives string',
    'unknown /body/pets/*/x integer[] cat',
  ]);
});

test("a map's keys are in no schema path, and a secret's are in no path", () => {
  const map = { type: 'object', additionalProperties: record({ n: integer }) };
  const { paths, counted } = relay(
    record({ open: map, vault: { ...map, 'x-secret': true } }),
    '{"open":{"a@b":{"n":"x"}},"vault":{"token":{"n":"x"}}}',
  );
  expect(paths).toEqual(['/body/open/a@b/n', '/body/vault/***/n']);
  expect(counted).toEqual(['invalid /body/open/*/n string', 'invalid /body/vault/***/n string']);
});

test('a long list of mismatches is cut, but names each schema path', () => {
  const given = JSON.stringify({ tags: Array.from({ length: 5000 }, () => null), n: 'x' });
  const { paths, written } = relay(record({ tags: list(text), n: integer }), given);
  expect(paths.slice(99)).toEqual(['/body/tags/99', '/body/n', '']);
  expect(written).toContain('has 4900 more mismatches');
});

test("a caller's decoder reads the same, and lists nothing twice", () => {
  const { written, schema } = relay(record({ id: text, n: integer }, 'id'), '{"n":"x"}');
  expect(compileDecoder(schema, { role: 'output', relay: true }).parse(written)).toStrictEqual(JSON.parse(written));
});

test('x-enforce converts, and refuses the rest', () => {
  expect(relay(list(number), '["1"]', { 'x-enforce': true }).sent).toBe('[1]');
  expect(() => relay(list(number), '[null]', { 'x-enforce': true })).toThrow('/body/0 must be a number');
});

test.each([record({ a: text }), { anyOf: [{ ...record({ a: text }, 'a'), additionalProperties: false }, dog] }])(
  'x-keep-unknown keeps what it counts',
  (schema) => {
    const given = '{"a":"x","next":9007199254740993}';
    expect(relay(schema, given, { 'x-keep-unknown': true })).toMatchObject({
      sent: given,
      paths: [],
      counted: ['unknown /body/next integer'],
    });
  },
);

import { describe, expect, test } from 'vitest';
import { SchemaError } from '../../src/schema/read.ts';
import { read, record } from './decoders.ts';

const text = { type: 'string' };
const DRAFT_7 = 'http://json-schema.org/draft-07/schema#';

function problemsOf(schema, options) {
  try {
    read(schema, options);
  } catch (error) {
    if (error instanceof SchemaError) return error.problems;
    throw error;
  }
  return [];
}

const filesOf = (files) => (uri) => {
  if (!(uri in files)) throw new Error('there is no such file');
  return files[uri];
};

describe('dialects', () => {
  test.each([
    [
      'draft-04',
      { minimum: 1, exclusiveMinimum: true, maximum: 5, exclusiveMaximum: false },
      { exclusiveMinimum: 1, maximum: 5 },
    ],
    ['draft-07', { items: [text], additionalItems: false }, { prefixItems: [text], items: false }],
    [
      'draft-06',
      { dependencies: { a: ['b'], c: text } },
      { dependentRequired: { a: ['b'] }, dependentSchemas: { c: text } },
    ],
    ['openapi-2.0', { type: 'file', 'x-nullable': true }, { type: ['string', 'null'], format: 'binary' }],
    [
      'openapi-3.0',
      { ...text, enum: ['a'], nullable: true, example: 'a', xml: {} },
      { type: ['string', 'null'], enum: ['a', null], examples: ['a'] },
    ],
    [
      'openapi-3.0',
      { allOf: [text], nullable: true, title: 'T' },
      { title: 'T', anyOf: [{ allOf: [text] }, { type: 'null' }] },
    ],
  ])('%s: %j', (dialect, written, expected) => {
    expect(read(written, { dialect })).toEqual(expected);
  });

  test('beside an old $ref only annotations count', () => {
    const schema = { $ref: '#/definitions/a', maxLength: 1, 'x-secret': true, definitions: { a: text, unused: text } };
    const expected = { $ref: '#/$defs/a', 'x-secret': true, $defs: { a: text } };
    expect(read({ ...schema, $schema: DRAFT_7 })).toEqual(expected);
    expect(read(schema)).toEqual({ ...expected, maxLength: 1 });
  });
});

describe('references', () => {
  test('files are gathered under their own names, without their folders', () => {
    const load = filesOf({
      'file:///p/money.schema.json': record({ unit: { $ref: 'lib/money.json' }, back: { $ref: 'main.json' } }),
      'file:///p/lib/money.json': text,
    });
    const main = { $id: 'https://example.com/main', items: { $ref: './money.schema.json' } };
    expect(read(main, { uri: 'file:///p/main.json', load })).toEqual({
      items: { $ref: '#/$defs/money' },
      $defs: { money: record({ unit: { $ref: '#/$defs/money2' }, back: { $ref: '#' } }), money2: text },
    });
  });

  test('an inline schema sees its own definitions first, then the document', () => {
    const inline = { prefixItems: [{ $ref: '#/$defs/a' }, { $ref: '#/shared/b' }, { $ref: '#' }], $defs: { a: text } };
    const document = { inline, $defs: { a: false }, shared: { b: { type: 'integer' } } };
    expect(read(document, { pointer: '/inline' })).toEqual({
      prefixItems: [{ $ref: '#/$defs/a' }, { $ref: '#/$defs/b' }, { $ref: '#' }],
      $defs: { a: text, b: { type: 'integer' } },
    });
  });

  test('a problem is located in the file that has it', () => {
    const load = filesOf({ 'file:///p/b.json': { $defs: { x: { type: 'text' } } } });
    expect(problemsOf({ $ref: 'b.json#/$defs/x' }, { uri: 'file:///p/a.json', load })).toEqual([
      { uri: 'file:///p/b.json', pointer: '/$defs/x/type', message: expect.stringContaining('must be one of string') },
    ]);
  });
});

describe('refusals', () => {
  const cyclic = { properties: {} };
  cyclic.properties.self = cyclic;
  const anchored = (id) => ({ $id: id, $dynamicAnchor: 'node' });

  test.each([
    [{ $async: true }, '/$async', 'not supported'],
    [{ maximum: { $data: '1/a' } }, '/maximum', '"$data"'],
    [JSON.parse('{"properties":{"__proto__":{}}}'), '/properties', '__proto__'],
    [{ $ref: 'https://example.com/a.json' }, '/$ref', 'cannot reach'],
    [{ $ref: '#/$defs/none' }, '/$ref', 'nothing at'],
    [{ anyOf: [text, { $ref: '#' }] }, '', 'leads back to itself'],
    [
      { items: { $dynamicRef: 'a#node' }, $defs: { a: anchored('a'), b: anchored('b') } },
      '/items/$dynamicRef',
      'use "$ref"',
    ],
    [{ pattern: '(' }, '/pattern', 'regular expression'],
    [{ enum: [Infinity] }, '/enum', 'finite'],
    [record({ a: 'string' }), '/properties/a', '{ "type": "string" }'],
    [record({ a: { 'x-renamed-from': 'b' } }), '/properties/a/x-renamed-from', 'keep the old field'],
    [
      record({ a: { 'x-renamed-from': 'b', default: 1 }, b: { default: 2 } }),
      '/properties/a/x-renamed-from',
      'another default',
    ],
    [cyclic, '', 'levels deep'],
  ])('%# is refused whoever wrote it', (schema, pointer, words) => {
    for (const origin of ['authored', 'imported']) {
      expect(problemsOf(schema, { origin })).toMatchObject([{ pointer, message: expect.stringContaining(words) }]);
    }
  });

  test.each([
    [{ requried: ['a'] }, '/requried', 'did you mean "required"'],
    [{ minlength: 1 }, '/minlength', 'did you mean "minLength"'],
    [{ tpye: 'string' }, '/tpye', 'did you mean "type"'],
    [{ secret: true }, '/secret', 'did you mean "x-secret"'],
    [{ 'x-critcal': true }, '/x-critcal', 'did you mean "x-critical"'],
    [{ 'x-presence': 'yes' }, '/x-presence', '"explicit"'],
    [{ name: { type: 'string' } }, '/name', 'under "properties"'],
    [{ name: 'string' }, '/name', 'under "properties"'],
    [record({ a: text }, { b: { type: ['string', 'null'] } }), '/b', 'under "properties"'],
    [{ required: true }, '/required', 'a list of field names'],
    [{ type: 'integer', default: '5' }, '/default', 'it must be an integer'],
    [{ allOf: [{ default: 7 }, { maximum: 5 }] }, '/allOf/0/default', 'at most 5'],
    [{ allOf: [record({ n: { default: 7 } }), record({ n: text })] }, '/allOf/0/properties/n/default', 'a string'],
    [record({ next: { $ref: '#', default: {} } }), '/properties/next/default', 'levels deep'],
  ])('%j is refused from an author, and dropped from an import', (schema, pointer, words) => {
    expect(problemsOf(schema)).toMatchObject([{ pointer, message: expect.stringContaining(words) }]);
    expect(JSON.stringify(read(schema, { origin: 'imported' }))).not.toContain(`"${pointer.split('/').at(-1)}"`);
  });

  test('other annotations are ignored, and a field may be named like a keyword', () => {
    const annotations = {
      self: {},
      unit: 'ms',
      note: 'n',
      tags: [],
      name: 'n',
      markdownDescription: 'd',
      tsAdditionalProperties: false,
    };
    const schema = record({ requried: text, $ref: text, $data: text }, { 'x-format': 'kept' });
    expect(read({ ...schema, ...annotations })).toEqual(schema);
  });

  test('every problem is reported at once', () => {
    expect(problemsOf(record({ a: { minimun: 1 }, b: { type: 'int' } }))).toHaveLength(2);
  });
});

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { argumentsIn, asJsonInput, jsonInputOf } from '../../src/schema/arguments.ts';
import { compileDecoder } from '../../src/schema/decoder.ts';

const text = { type: 'string' };
const listOf = (prefixItems: unknown[], more = {}) => ({ type: 'array', prefixItems, ...more });

test.for([
  listOf([text, text]),
  listOf([text], { items: text }),
  listOf([{ anyOf: [text, { type: 'array' }] }]),
  listOf([{}]),
])('%j is shown as a list', (input) => {
  expect(jsonInputOf({ calling: 'temporal', input })).toBe(input);
});

test.for([
  listOf([{ type: 'object', properties: { name: text, next: { $ref: '#/prefixItems/0' } } }]),
  listOf([{ $ref: '#/$defs/Node', title: 'node' }], {
    $defs: { Node: { type: 'object', properties: { name: text, next: { $ref: '#/$defs/Node' } } } },
  }),
])('the only parameter of %j is a document of its own', (input) => {
  const shown = jsonInputOf({ calling: 'temporal', input });
  expect(shown).toMatchObject({ type: 'object', properties: { name: text } });
  const decoder = compileDecoder(shown, { role: 'input', relay: true });
  expect(() => decoder.parse('{"next":{"next":{"name":1}}}')).toThrow('/next/next/name must be a string');
  expect(jsonInputOf({ input })).toBe(input);
});

test('any arguments can be written as one input', () => {
  const holds = fc.property(fc.array(fc.jsonValue({ maxDepth: 2 }), { maxLength: 2 }), (args) => {
    expect(argumentsIn({}, asJsonInput(args))).toEqual(args);
  });
  fc.assert(holds, { seed: 18 });
});

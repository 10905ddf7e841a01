// The verdicts here are model-labelled.
import { expect, it } from 'vitest';
import { record } from '../decoders.ts';
import { ADDITIVE, BREAKING, compare, NARROWER, NEEDS_READER, verdicts, WIDER } from './support.ts';

const integer = { type: 'integer' };
const nullable = { type: ['integer', 'null'] };
const plain = record({ x: integer });
const defaulted = record({ x: { ...integer, default: 1 } });
const demanded = { ...defaulted, required: ['x'] };
const grown = record({ x: integer, y: integer });
const counted = (schema) => ({ ...schema, minProperties: 1 });
const pair = (older, newer) => record({ older, newer: { ...newer, 'x-renamed-from': 'older' } });

it.each([
  ['a nested default becomes required under one name', pair(defaulted, defaulted), pair(defaulted, demanded), BREAKING],
  ['the same, where the names already differ', pair(plain, defaulted), pair(plain, demanded), BREAKING],
  ['the same, under both names', pair(defaulted, defaulted), pair(demanded, demanded), NEEDS_READER],
  ['a nested default becomes optional under both', pair(demanded, demanded), pair(defaulted, defaulted), NARROWER],
  ['the same, with no rename', record({ older: demanded }), record({ older: defaulted }), ADDITIVE],
  ['the same, where it counts as a key', counted(demanded), counted(defaulted), NARROWER],
  ['one name comes to read as null', pair(integer, integer), pair(nullable, integer), BREAKING],
  ['a zero comes to overwrite null', pair(integer, { ...nullable, minimum: 1 }), pair(integer, nullable), BREAKING],
  ['both names come to admit null', pair(integer, integer), pair(nullable, nullable), WIDER],
  ['both names gain a member', pair(plain, plain), pair(grown, grown), ADDITIVE],
  ['an object gets a new name', record({ older: plain }), pair(plain, plain), NEEDS_READER],
])('%s', (_, before, after, expected) => {
  expect(verdicts(before, after)).toBe(expected);
});

it('lets the neighbours of names that differ change', () => {
  const before = pair(nullable, integer);
  expect(verdicts(before, record({ ...before.properties, other: integer }))).toBe(ADDITIVE);
});

it('says how the names differ', () => {
  const { findings } = compare(pair(plain, plain), pair(plain, grown));
  expect(findings.find(({ verdict }) => verdict === 'breaking').message).toContain('differ in their members');
});

// Untagged unions from code, in which a value keeps only the fields of the branches that it fits.
import { expect, it } from 'vitest';
import { compileDecoder } from '../../../src/schema/decoder.ts';
import { markUnions } from '../../../src/schema/decoding/fitting.ts';
import { compareSchemas } from '../../../src/schema/evolution/compare.ts';

/** A record of strings. A name that ends in `?` is optional. */
function record(...names: string[]) {
  return {
    type: 'object',
    properties: Object.fromEntries(names.map((name) => [name.replace('?', ''), { type: 'string' }])),
    required: names.filter((name) => !name.endsWith('?')),
  };
}

const [user, admin] = [record('id'), record('id', 'level', 'hash')];
const plain = (...anyOf: object[]) => ({ anyOf });
const fitting = (...anyOf: object[]) => ({ anyOf, 'x-union': 'fitting' });
const first = (...anyOf: object[]) => ({ anyOf, 'x-union': 'first' });

it('counts what it drops, and leaves a hand-written union as it is', () => {
  const dropped: string[] = [];
  const sent = [plain(admin, user), fitting(admin, user)].map((items) =>
    compileDecoder(
      { type: 'array', items },
      { role: 'output', relay: true, onDropped: (path) => dropped.push(path) },
    ).serialize([{ id: 'a', hash: 'h' }]),
  );
  expect(sent).toEqual(['[{"id":"a","hash":"h"}]', '[{"id":"a"}]']);
  expect(dropped).toEqual(['/0/hash']);
});

it('gives a bigint only where a branch that fits has one', () => {
  const small = { type: 'object', properties: { id: { type: 'number' } } };
  const big = { type: 'object', required: ['big'], properties: { id: { type: 'integer', 'x-bigint': true }, big: {} } };
  const decoder = compileDecoder(fitting(small, big), { role: 'input', relay: true });
  expect(['{"id":1}', '{"id":1,"big":true}'].map((text) => decoder.parse(text))).toEqual([
    { id: 1 },
    { id: 1n, big: true },
  ]);
});

it('follows a union inside another', () => {
  const schema = plain({ type: 'string' }, plain(admin, user));
  markUnions(schema, 'fitting');
  expect(compileDecoder(schema, { role: 'output', relay: true }).serialize({ id: 'a', hash: 'h' })).toBe('{"id":"a"}');
});

const stricter = record('id', 'level', 'hash', 'team');
const roomier = record('id', 'level', 'hash', 'team?');

it.each([
  ['a new required field', 'input', fitting(admin, user), fitting(stricter, user), true],
  ['the same, hand-written', 'input', plain(admin, user), plain(stricter, user), false],
  ['a new optional field', 'input', fitting(admin, user), fitting(roomier, user), false],
  ['a new branch', 'input', fitting(admin, user), fitting(admin, user, record('key')), false],
  ['another order', 'input', fitting(admin, user), fitting(user, admin), false],
  ['another order, where the first wins', 'input', first(admin, user), first(user, admin), true],
  ['a new optional field, where the first wins', 'input', first(admin, user), first(roomier, user), false],
  ['an unrelated first branch', 'input', first(admin, user), first(record('key'), admin, user), false],
  ['gaining the mark', 'input', plain(admin, user), fitting(admin, user), true],
  ['gaining the mark', 'output', plain(admin, user), fitting(admin, user), false],
  ['a new required field', 'output', fitting(admin, user), fitting(stricter, user), false],
  ['a field made optional', 'output', fitting(admin, user), fitting(record('id', 'level?', 'hash'), user), true],
] as const)('judges %s in an %s', (_, role, before, after, isBreaking) => {
  const mode = { relay: true };
  const { verdict } = compareSchemas(before, after, { role, before: mode, after: mode });
  expect(verdict === 'breaking').toBe(isBreaking);
});

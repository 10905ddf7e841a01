import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { draftOf, rebased } from '../../src/console/pages/schedules/draft.ts';
import { masked, Secrecy } from '../../src/console/payloads/secrecy.ts';
import { Shape } from '../../src/console/payloads/shape.ts';
import { branchesFor, merged, startOfBranch } from '../../src/console/payloads/values.ts';
import { withSecretsKept } from '../../src/operations/schedules/commands.ts';
import { maskValue } from '../../src/schema/secrets.ts';

const SEEDED = { seed: 15, numRuns: 300 };
const text = { type: 'string' };
const secret = { type: 'string', 'x-secret': true };
const record = (properties: object, more = {}) => ({ type: 'object', properties, ...more });
const tagged = (kind: string, properties: object) =>
  record({ version: { const: 1 }, kind: { const: kind }, ...properties }, { required: ['version', 'kind'] });
const payment = { oneOf: [tagged('invoice', { number: text }), tagged('card', { number: secret, holder: text })] };

describe('a merge', () => {
  test('has each field that I changed from me, and all others from the other operator', () => {
    const fields = fc.dictionary(fc.constantFrom('a', 'b', 'c'), fc.integer({ min: 0, max: 2 }));
    const holds = fc.property(fields, fields, fields, (base, mine, theirs) => {
      const result = merged({ inner: base }, { inner: mine }, { inner: theirs }) as { inner: object };
      for (const key of 'abc') expect(result.inner[key]).toBe(mine[key] === base[key] ? theirs[key] : mine[key]);
    });
    fc.assert(holds, SEEDED);
  });

  test.for([
    ['edits of two items', [1, 2], [3, 2], [1, 4], [3, 4]],
    ['additions', [1], [1, 2], [1, 3], [1, 3, 2]],
    ['a removal, whole', [1, 2], [2], [1, 4], [2]],
    ['no mask whose item may have moved', [{ a: 1, b: '***' }, 2], [{ a: 3, b: '***' }, 2], [2], [{ a: 3 }, 2]],
  ])('of lists takes %s', ([, base, mine, theirs, expected]) => {
    expect(merged(base, mine, theirs)).toEqual(expected);
  });

  test('does not mix two branches of a union', () => {
    const mine = { kind: 'card', number: '4111' };
    expect(merged({ kind: 'card' }, mine, { kind: 'invoice' }, Shape.of(payment))).toEqual(mine);
  });

  test('does not give an input to a target that the other operator chose', () => {
    const [base, mine, theirs] = [
      { activity: 'Book', input: {}, every: '1h' },
      { activity: 'Book', input: { card: '4111' }, every: '2h' },
      { activity: 'Greet', input: { name: 'Ada' }, every: '1h' },
    ].map(draftOf);
    expect(rebased(base, mine, theirs, undefined)).toEqual({ ...theirs, timing: mine.timing });
  });
});

test.for([
  [record({ a: payment }), { a: { version: 1, kind: 'card', number: 's', holder: 'p' } }],
  [record({ a: payment }), { a: { version: 1, kind: 'invoice', number: 'p' } }],
  [record({ a: { anyOf: [record({ b: text }), record({ c: secret })] } }), { a: { b: 'p', c: 's' } }],
  [record({ a: { anyOf: [text, { type: 'array' }], writeOnly: true } }), { a: ['s'] }],
  [record({ k: text }, { patternProperties: { '^k': secret, '^p': text } }), { k: 's', key: 's', plain: 'p' }],
  [record({ old: text, fresh: { ...secret, 'x-renamed-from': 'old' } }), { old: 's' }],
  [record({ a: text }, { if: { required: ['b'] }, else: record({ a: secret }) }), { a: 's' }],
  [{ type: 'array', prefixItems: [text], items: { $ref: '#/$defs/s' }, $defs: { s: secret } }, ['p', 's']],
])('the console masks what the host masks: %#', ([schema, value]) => {
  const shown = masked(schema as never, value);
  expect(shown).toEqual(maskValue(schema as never, value));
  expect(JSON.stringify(shown)).not.toContain('"s"');

  // A form asks place by place.
  const inForm = (place: Secrecy, held: unknown): unknown => {
    if (place.isSecret || typeof held !== 'object') return place.isSecret ? '***' : held;
    if (Array.isArray(held)) return held.map((item, index) => inForm(place.at(index, item), item));
    return Object.fromEntries(Object.entries(held!).map(([key, each]) => [key, inForm(place.at(key, each), each)]));
  };
  expect(inForm(Secrecy.of(schema as never, value), value)).toEqual(shown);
});

test('a branch that is picked fits the value that it starts with, and no other branch does', () => {
  const optionalTags = { anyOf: [record({ kind: { const: 'a' } }), record({ kind: { const: 'b' } })] };
  for (const { branches } of [Shape.of(payment), Shape.of(optionalTags)])
    for (const index of branches.keys()) expect(branchesFor(branches, startOfBranch(branches, index))).toEqual([index]);
});

describe('a kept secret', () => {
  const stored = ['a', 'b', 'c'].map((name) => ({ name, card: `card of ${name}` }));
  const shown = stored.map(({ name }) => ({ name, card: '***' }));

  test('stays with its item when items are removed or reordered', () => {
    const holds = fc.property(fc.shuffledSubarray([0, 1, 2]), (order) => {
      const pick = (list: object[]) => order.map((index) => list[index]);
      expect(withSecretsKept(pick(shown), shown, stored)).toEqual(pick(stored));
    });
    fc.assert(holds, SEEDED);
  });

  test('stays with an item that is edited in its place', () => {
    const renamed = (list: object[]) => list.with(1, { ...list[1], name: 'x' });
    expect(withSecretsKept(renamed(shown), shown, stored)).toEqual(renamed(stored));
  });

  test('is refused where its item cannot be told, unless it names its place', () => {
    const update = (given: string[]) => withSecretsKept(given, ['***', '***'], ['a', 'b']);
    expect(() => update(['***'])).toThrow('/0 keeps a secret, but of which item is not clear');
    expect(update(['***:/1'])).toEqual(['b']);
    expect(() => update(['***:/2'])).toThrow('where the schedule has none');
  });
});

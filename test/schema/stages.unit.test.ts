// Unions and conditions in the generated code: it agrees with the general path, and valid payloads never reach that.
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { DecodeError } from '../../src/schema/contract.ts';
import { compileDecoder } from '../../src/schema/decoder.ts';
import { GeneralPath } from '../../src/schema/decoding/general-path.ts';
import { compilePass } from '../../src/schema/decoding/generated/passes.ts';
import { GIVE_UP } from '../../src/schema/decoding/generated/source.ts';
import { typeNameOf } from '../../src/schema/decoding/mismatches.ts';
import { plainValue } from '../../src/schema/decoding/values.ts';
import { rebased } from '../../src/schema/keywords.ts';
import { modelOf } from '../../src/schema/model/model.ts';
import { decode, read, record } from './decoders.ts';
import { branchingSchemas } from './generators/schemas.ts';
import { valuesOf } from './generators/values.ts';

const RUNS = { seed: Number(process.env.SEED ?? 41), numRuns: Number(process.env.RUNS ?? 150), endOnFailure: true };

function waysFor(schema, settings) {
  const model = modelOf(schema);
  const [behind, general] = [new GeneralPath(model, settings), new GeneralPath(model, settings)];
  const delegations = vi.spyOn(behind, 'decode');
  const pass = compilePass(model, settings, behind);
  const by = (way) => (value, direction) => {
    const run = { direction, exact: true, wide: false, mismatches: [] };
    try {
      const decoded = way(value, run);
      const found = run.mismatches.map(({ kind, path, schemaPath }) => [kind, path, schemaPath].join(' '));
      return { decoded, found: found.sort(), wide: run.wide };
    } catch (error) {
      if (error instanceof DecodeError || error === GIVE_UP) return undefined;
      throw error;
    }
  };
  const [fast, slow] = [(value, run) => pass(value, 0, run), (value, run) => general.decode(model.root, value, run)];
  return { fast: by(fast), slow: by(slow), delegations };
}

test.each([
  { role: 'input', relay: false },
  { role: 'output', relay: true, reportsNulls: true },
  { role: 'output', relay: true, isTolerant: true },
  { role: 'output', relay: true, isTolerant: true, keepsUnknown: true },
])('unions and conditions are decoded as the general path decodes them, with %j', (settings) => {
  let quick = 0;
  // A gateway's schemas, which are the tolerant ones, never come from code.
  const property = fc.property(branchingSchemas({ fromCode: !settings.isTolerant }), fc.nat(), (written, seed) => {
    const schema = read(written, { origin: 'imported' });
    const { fast, slow, delegations } = waysFor(schema, settings);
    for (const faults of [0, 0.08]) {
      for (const value of fc.sample(valuesOf(schema, { faults }), { seed, numRuns: 6, unbiased: true })) {
        const text = JSON.stringify(value);
        for (const direction of settings.isTolerant ? ['parse'] : ['parse', 'serialize']) {
          delegations.mockClear();
          const result = fast(value, direction);
          if (result || !settings.isTolerant) expect(result, text).toStrictEqual(slow(value, direction));
          if (result && delegations.mock.calls.length === 0) quick++;
        }
        expect(JSON.stringify(value)).toBe(text);
      }
    }
  });
  fc.assert(property, RUNS);
  expect(quick).toBeGreaterThan(RUNS.numRuns * 2);
});

test.each([false, true])('counting gives the sums of the mismatches one by one (tolerant: %s)', (isTolerant) => {
  let merged = 0;
  const property = fc.property(branchingSchemas({ fromCode: !isTolerant }), fc.nat(), (written, seed) => {
    const schema = read(written, { origin: 'imported' });
    const [value] = fc.sample(valuesOf(schema, { faults: 0 }), { seed, numRuns: 1, unbiased: true });
    const list = { type: 'array', items: { $ref: '#/$defs/item' }, $defs: { item: rebased(schema, '#/$defs/item') } };
    const sums = (counts) => {
      const found = {};
      const onMismatch = ({ kind, schemaPath, value: given, tag, count = 1 }) => {
        const key = [kind, schemaPath, typeNameOf(given), tag].join();
        found[key] = (found[key] ?? 0) + count;
        if (count > 1) merged++;
      };
      const marks = isTolerant ? { 'x-tolerant': true } : {};
      const decoder = compileDecoder({ ...list, ...marks }, { role: 'output', relay: true, counts, onMismatch });
      const items = [value, { ...value, extra: 1 }, value, { ...value, extra: 2 }, { ...value, extra: 'a' }];
      return decoder.accepts(items) && found;
    };
    expect(sums(true)).toEqual(sums(false));
  });
  fc.assert(property, RUNS);
  expect(merged).toBeGreaterThan(10);
});

const text = { type: 'string' };
const card = record({ last4: text, note: text }, { required: ['last4'] });
const bank = record({ iban: text, owner: record({ name: text }) }, { required: ['iban'] });
const wide = record(Object.fromEntries(Array.from({ length: 20 }, (_, index) => [`f${index}`, text])));
const closed = (schema) => ({ ...schema, additionalProperties: false });
const tagged = (kind, schema) => record({ ...schema.properties, kind: { const: kind } }, { required: ['kind'] });
const payments = [
  { last4: '4242', note: null, extra: 1 },
  { iban: 'NL00', owner: { name: 'A', extra: [1] } },
];

test.each([
  ['anyOf', { anyOf: [card, bank, text] }, [...payments, 'cash']],
  ['oneOf of closed records', { oneOf: [closed(card), closed(bank)] }, payments],
  ['a union from code', { anyOf: [card, bank], 'x-union': 'fitting' }, [...payments, { last4: '1', iban: 5 }]],
  ['a union beside fields', record({ paid: { type: 'boolean' } }, { oneOf: [card, bank] }), payments],
  [
    'a tagged union as a branch',
    { anyOf: [{ oneOf: [tagged('a', card), tagged('b', bank)] }, closed(card)] },
    [{ kind: 'b' }],
  ],
  [
    'one of two fields',
    { ...card, required: [], oneOf: [{ required: ['last4'] }, { required: ['iban'] }] },
    [{ iban: 'x' }],
  ],
  ['if', { ...card, if: { required: ['note'] }, else: record({ last4: { minLength: 4 } }) }, [{ last4: '4242' }]],
  ['not', { ...text, not: { const: 'none' } }, ['some']],
  [
    'dependencies',
    { ...card, dependentRequired: { note: ['last4'] }, dependentSchemas: { iban: bank } },
    payments.slice(0, 1),
  ],
  ['contains', { type: 'array', items: card, contains: { required: ['note'] } }, [[{ last4: '1', note: 'n' }]]],
  ['propertyNames', { ...card, propertyNames: { maxLength: 5 } }, [{ last4: '1' }]],
  ['listed containers', { enum: [[1], { a: 1, b: [] }] }, [[1], { b: [], a: 1 }]],
  ['unevaluatedProperties', { allOf: [card], unevaluatedProperties: { type: 'integer' } }, [{ last4: '1', n: 1 }]],
  ['unevaluatedItems', { type: 'array', prefixItems: [text], unevaluatedItems: { type: 'integer' } }, [['a', 1]]],
  ['a closed branch', { anyOf: [{ allOf: [card], unevaluatedProperties: false }, bank] }, payments],
  ['a closed union', { oneOf: [card, bank], unevaluatedProperties: false }, [...payments, { last4: '1' }]],
  ['a wide record', wide, [{ f3: 'a', other: 1 }, { f19: 'b', f0: null }, {}]],
  ['a wide branch', { anyOf: [card, wide] }, [{ f3: 'a' }, { f19: 'b', last4: '1' }, {}]],
  ['big integers', { type: 'integer', format: 'int64', minimum: 1, 'x-bigint': true }, [7, 2n ** 62n, '12']],
])('valid values of %s do not take the general path', (_, item, items) => {
  const { fast, slow, delegations } = waysFor(read({ type: 'array', items: item }), { role: 'input', relay: false });
  for (const direction of ['parse', 'serialize']) {
    expect(slow(items, direction)).toBeDefined();
    expect(fast(items, direction)).toStrictEqual(slow(items, direction));
  }
  expect(delegations).not.toHaveBeenCalled();
});

test("a branch's open enum does not open that of the union's own field", () => {
  const open = record({ a: { type: 'string', enum: ['b'], 'x-open-enum': true } });
  const { fast } = waysFor(read(record({ a: { enum: ['a'] } }, { anyOf: [open, card] })), {
    role: 'input',
    relay: true,
  });
  expect([fast({ a: 'a' }, 'parse')?.decoded, fast({ a: 'c' }, 'parse')]).toEqual([{ a: 'a' }, undefined]);
});

test('a Date is written as JSON writes it', () => {
  const dates = fc.oneof(
    fc.date({ noInvalidDate: true }),
    fc.date({ min: new Date(0), max: new Date(3e14), noInvalidDate: true }),
  );
  fc.assert(
    fc.property(dates, (date) => plainValue(date) === date.toJSON()),
    { seed: 5, numRuns: 5000 },
  );
});

test('a Date comes back from each branch that marks it, however deep', () => {
  const date = { ...text, format: 'date-time', 'x-date': true };
  const group = (name) => record({ [name]: { type: 'array', items: { $ref: '#' } } }, { required: [name] });
  const leaf = (kind, at) => record({ v: { type: kind }, at }, { required: ['v'] });
  const schema = read({ anyOf: [group('and'), group('or'), leaf('number', date), leaf('string', text)] });
  const at = '2030-01-02T03:04:05.000Z';
  const tree = (first) =>
    Array.from({ length: 40 }).reduce((inner) => ({ or: [{ and: [inner] }] }), {
      or: [
        { v: 1, at: first },
        { v: 'a', at },
      ],
    });
  const decoder = compileDecoder(schema, { role: 'input', relay: true, revives: true });
  expect(decoder.parse(JSON.stringify(tree(at)))).toEqual(tree(new Date(at)));
});

test("a handler's instances, dates and hidden fields are seen in a union as JSON has them", () => {
  const dated = record({ at: { type: 'string', format: 'date-time' } }, { required: ['at'] });
  const { fast, slow } = waysFor(read({ oneOf: [card, dated] }), { role: 'output', relay: false });
  class Card {
    secret = 'x';
    get last4() {
      return '4242';
    }
  }
  const cyclic = { last4: '1' };
  const values = [
    new Card(),
    { at: new Date(0), last4: undefined },
    Object.defineProperty({}, 'last4', { value: '4242' }),
    Object.defineProperty({ at: new Date(0).toJSON() }, 'last4', { value: '4242' }),
    { toJSON: () => ({ last4: '1', toJSON: () => ({ secret: 'x' }) }) },
    { last4: '1', note: { toJSON: () => undefined } },
    { last4: '1', note: new Map() },
    Object.assign(cyclic, { note: cyclic }),
  ];
  const results = values.map((value) => fast(value, 'serialize'));
  expect(results).toStrictEqual(values.map((value) => slow(value, 'serialize')));
  expect(results.map(Boolean)).toEqual([true, true, false, true, true, true, false, false]);
});

test('a recursive union is not tried again for each branch above it', () => {
  const branch = (name) => record({ inner: { $ref: '#' }, last: { const: name } });
  let value = { last: 'c' };
  for (let depth = 0; depth < 50; depth++) value = { inner: value, last: 'c' };
  expect(decode({ oneOf: ['a', 'b', 'c'].map(branch) }, value)).toEqual(value);
});

test("a condition sees a required field's default under its older name too", () => {
  const fields = { old: text, new: { ...text, default: 'x', 'x-renamed-from': 'old' } };
  const schema = record(fields, { required: ['new'], dependentRequired: { new: ['old'] } });
  const { fast, slow } = waysFor(read(schema), { role: 'input', relay: false });
  for (const way of [fast, slow]) expect(way({}, 'parse').decoded).toEqual({ old: 'x', new: 'x' });
});

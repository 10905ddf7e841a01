import fc from 'fast-check';
import { expect, test } from 'vitest';
import { textOf } from '../../src/common/utf8.ts';
import { compileDecoder } from '../../src/schema/decoder.ts';
import { type Mismatch, typeNameOf } from '../../src/schema/decoding/mismatches.ts';
import { Scanner } from '../../src/schema/decoding/scanner.ts';
import { modelOf } from '../../src/schema/model/model.ts';
import { read, record } from './decoders.ts';
import { schemas } from './generators/schemas.ts';
import { chooser, sampleOf } from './generators/values.ts';

const SEED = Number(process.env.SEED ?? 20_13);
const RUNS = Number(process.env.RUNS ?? 300);

const NUMBERS = '0 -0 7 -12 1.0 1.50 0.001 1e2 15E-1 1e+400 9007199254740993 1.00000000000000000001'.split(' ');
const STRINGS = ['""', '"é😀\u007f"', String.raw`"\"\\\/\b\f\n\r\t"`, String.raw`"\u00e9\uD800"`, '"},]"'];
const ODD_VALUES = [...NUMBERS, ...STRINGS, 'true', 'false', 'null', '[]', '{ }', '{"a":1,"a":[{}]}'];
const UNKNOWN_KEYS = ['"z"', '"zz"', '""', '"__proto__"', '"é~/"', '"0"', '"toJSON"'];
const TYPOS = Buffer.concat([Buffer.from('"\\,:[]{}01.eE+-utfn \t\n\f\v\0\x1f/x'), Buffer.of(0x80, 0xc3, 0xff)]);

const ITEM = record({ a: { type: 'integer' }, b: {} });
const LISTED = read(record({ a: { type: 'array', items: ITEM }, b: ITEM }));

type Chooser = ReturnType<typeof chooser>;

function oddValue(choose: Chooser): string {
  if (!choose.oneIn(4)) return choose.pick(ODD_VALUES);
  const length = choose.pick([1, 2, 3, 16]);
  return `[${Array<string>(length).fill(choose.pick(ODD_VALUES)).join()}, ${oddValue(choose)}]`;
}

/** The text of a value with white space, unknown keys and, rarely, a key that is repeated or has an escape. */
function spelt(value: unknown, choose: Chooser): string {
  const spaced = (text: string): string => (choose.oneIn(6) ? ` \n${text}\t\r` : text);
  if (Array.isArray(value)) return spaced(`[${value.map((item) => spelt(item, choose)).join()}]`);
  if (typeof value !== 'object' || value === null) return spaced(JSON.stringify(value));
  const members = Object.entries(value).map(([key, each]) => `${spaced(JSON.stringify(key))}:${spelt(each, choose)}`);
  const keys = [
    ...UNKNOWN_KEYS.filter(() => choose.oneIn(4)),
    ...['"a"', '"z"', '"\\u0061"'].filter(() => choose.oneIn(60)),
  ];
  for (const key of keys)
    members.splice(choose.below(members.length + 1), 0, `${spaced(key)}:${spaced(oddValue(choose))}`);
  return spaced(`{${members.join()}}`);
}

function mistyped(bytes: Buffer, choose: Chooser): Buffer {
  const at = choose.below(bytes.length + 1);
  const typo = choose.oneIn(3) ? [] : [choose.pick(TYPOS)];
  return Buffer.concat([bytes.subarray(0, at), Buffer.from(typo), bytes.subarray(at + choose.pick([0, 1, 1, 2, 1e6]))]);
}

/** What an action gives or throws, and the counts of what it adds to `found`. */
function outcome(action: () => unknown, found: Mismatch[]): unknown {
  try {
    const value = action();
    const counts: Record<string, number> = {};
    for (const { kind, schemaPath, value, tag, count = 1 } of found) {
      const name = `${kind} ${schemaPath} ${typeNameOf(value)} ${tag}`;
      counts[name] = (counts[name] ?? 0) + count;
    }
    return { value, counts };
  } catch (error) {
    return (error as Error).message;
  } finally {
    found.length = 0;
  }
}

/** Gives a check that scanning a payload changes nothing, which returns whether anything was cut. */
function comparer(schema): (bytes: Buffer) => boolean {
  const found: Mismatch[] = [];
  const decoder = compileDecoder(schema, { role: 'input', relay: false, onMismatch: (each) => found.push(each) });
  const scanner = new Scanner(modelOf(schema).root);
  return (bytes) => {
    const scanned = scanner.scan(bytes);
    if (!scanned) return false;
    const text = textOf(bytes);
    expect(() => JSON.parse(text), text).not.toThrow();
    for (const way of ['parse', 'rewrite'] as const) {
      const cut = outcome(() => (found.push(...scanned.dropped), decoder[way](scanned.text)), found);
      expect(cut, text).toEqual(outcome(() => decoder[way](text), found));
    }
    return scanned.dropped.length > 0;
  };
}

test('under any schema, a scanned payload gives the same value or error, and the same counts', () => {
  let cut = 0;
  const property = fc.property(schemas(), fc.nat(), (written, seed) => {
    const schema = read(written, { origin: 'imported' });
    const [compare, choose, { root }] = [comparer(schema), chooser(seed), modelOf(schema)];
    for (let round = 0; round < 8; round++)
      cut += Number(compare(Buffer.from(spelt(sampleOf(root, choose, round % 2 ? 0.05 : 0), choose))));
  });
  fc.assert(property, { seed: SEED, numRuns: RUNS, endOnFailure: true });
  expect(cut).toBeGreaterThan(RUNS);
});

test('no typo gets past the scanner that `JSON.parse` refuses', () => {
  const [compare, choose] = [comparer(LISTED), chooser(SEED)];
  const seen = { cut: 0, left: 0 };
  for (let round = 0; round < RUNS * 20; round++) {
    const bytes = Buffer.from(spelt({ a: [{ a: 1 }, {}], b: { b: [2] } }, choose));
    seen[compare(mistyped(bytes, choose)) ? 'cut' : 'left']++;
  }
  expect(Math.min(seen.cut, seen.left)).toBeGreaterThan(RUNS * 2);
});

test.each([
  ['a repeated key', '{"z":1,"z":2}'],
  ['an escape in a key', '{"\\u0061":[]}'],
  ['a byte order mark', '\ufeff{"z":1}'],
  ['deep lists', `{"z":${'['.repeat(1e5)}${']'.repeat(1e5)}}`],
  ['deep objects', `${'{"z":'.repeat(1e5)}1${'}'.repeat(1e5)}`],
  ['a long key', `{"${'z'.repeat(1000)}":1}`],
  ['endless keys', `{${Array.from({ length: 5000 }, (_, index) => `"${index}":1`).join()}}`],
])('a payload with %s is left to `JSON.parse`, and the next is scanned', (_, text) => {
  const scanner = new Scanner(modelOf(LISTED).root);
  expect(scanner.scan(Buffer.from(text))).toBeUndefined();
  expect(scanner.scan(Buffer.from('{"y":1,"a":[],"z":2}'))?.text).toBe('{"a":[]}');
});

test('the keys of a secret are not reported', () => {
  const { root } = modelOf(read(record({ a: { ...record({ b: ITEM }), 'x-secret': true } })));
  expect(new Scanner(root).scan(Buffer.from('{"a":{"k":1,"b":{"k":1}}}'))?.dropped).toEqual([]);
});

test('a decoder scans while most of each payload is dropped, and finds out when that is so again', () => {
  const found: Mismatch[] = [];
  const decoder = compileDecoder(LISTED, { role: 'input', relay: true, onMismatch: (each) => found.push(each) });
  const isScanned = (kept: string, dropped: string): boolean => {
    const payload = { a: Array.from({ length: 20 }, () => ({ b: kept, z: dropped })) };
    expect(decoder.parse(Buffer.from(JSON.stringify(payload)))).toEqual({ a: payload.a.map(({ b }) => ({ b })) });
    return found.splice(0)[0]!.value === '';
  };
  const long = 'x'.repeat(100);
  expect([isScanned('x', long), isScanned(long, 'x')]).toEqual([true, false]);
  expect(Array.from({ length: 5 }, () => isScanned('x', long))).toEqual([false, false, false, true, true]);
});

test('a payload of unknown fields alone is not taken for no input', () => {
  const schema = read(record({ a: { type: 'integer' } }, { required: ['a'], 'x-undefined': true }));
  const decoder = compileDecoder(schema, { role: 'input', relay: false, revives: true });
  expect(() => decoder.parse(Buffer.from(JSON.stringify({ z: 'x'.repeat(5000) })))).toThrow('/a is required');
  expect(decoder.parse(Buffer.from('{}'))).toBeUndefined();
});

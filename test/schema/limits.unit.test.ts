import { execFileSync } from 'node:child_process';
import { fullFormats } from 'ajv-formats/dist/formats.js';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MAX_PAYLOAD_DEPTH, MAX_VIOLATIONS } from '../../src/common/limits.ts';
import { backtracksLittle } from '../../src/schema/backtracking.ts';
import { isMultipleOf } from '../../src/schema/decoding/values.ts';
import { compilePattern, formatTest, nativePattern } from '../../src/schema/strings.ts';
import { decode, decoderOf, record, refusal, violationsOf } from './decoders.ts';

// Where a test guards against exponential or quadratic work, its size is one that such work would never finish.

const nest = (depth) => '['.repeat(depth) + ']'.repeat(depth);

test.each([undefined, { items: { $ref: '#' } }, { items: { $ref: '#' }, not: false }])(
  'nesting is limited under %j',
  (schema) => {
    const decoder = decoderOf(schema);
    expect(decoder.rewrite(nest(MAX_PAYLOAD_DEPTH))).toBe(nest(MAX_PAYLOAD_DEPTH));
    for (const depth of [MAX_PAYLOAD_DEPTH + 1, 200_000]) {
      expect(violationsOf(() => decoder.parse(nest(depth)))).toEqual({ '/0': 'is nested more than 256 levels deep' });
    }
  },
);

test('the list of violations is limited', () => {
  const violations = refusal({ items: { type: 'string' } }, Array(200_000).fill(1));
  expect(Object.keys(violations)).toHaveLength(MAX_VIOLATIONS);
});

test('a recursive untagged union is not tried over and over', () => {
  const branch = (name) => record({ next: { $ref: '#' }, [name]: { type: 'integer' } });
  const deep = Array.from({ length: 100 }).reduce((next) => ({ next }), { a: 'x', b: 'x' });
  expect(refusal({ anyOf: [branch('a'), branch('b')] }, deep)).toEqual({
    '': 'must match one of its alternatives ("next" must match one of its alternatives)',
  });
});

test('unions of unions do not multiply', () => {
  const $defs = { u0: record({ a: { type: 'integer' } }) };
  for (let level = 1; level <= 60; level++) {
    const inner = (name) => ({ $ref: `#/$defs/u${level - 1}`, properties: { [name + level]: { type: 'string' } } });
    $defs[`u${level}`] = { anyOf: [inner('x'), inner('y')] };
  }
  expect(decode({ $ref: '#/$defs/u60', $defs }, { a: 1, x7: 's', z: 1 })).toEqual({ a: 1, x7: 's' });
});

test('uniqueItems does not compare pairs', () => {
  const items = Array.from({ length: 200_000 }, (_, id) => ({ id }));
  expect(decode({ uniqueItems: true }, items)).toHaveLength(items.length);
});

test('multipleOf divides the decimals as they are written, whatever their size', () => {
  const decimal = (most) => fc.tuple(fc.integer({ min: 1, max: most }), fc.integer({ min: -9, max: 3 }));
  const property = fc.property(decimal(999), decimal(1e9), fc.boolean(), ([step, place], [count, shift], isExact) => {
    const [digits, exponent] = isExact ? [count * step, place] : [count, shift];
    const scaled = (each, by) => BigInt(each) * 10n ** BigInt(by + 9);
    const isMultiple = scaled(digits, exponent) % scaled(step, place) === 0n;
    return isMultipleOf(Number(`${digits}e${exponent}`), Number(`${step}e${place}`)) === isMultiple;
  });
  fc.assert(property, { seed: 10, numRuns: 3000 });
});

test('patterns do not backtrack, and look-arounds still work', () => {
  expect(compilePattern('^(a+)+$')(`${'a'.repeat(5000)}!`)).toBe(false);
  expect(compilePattern(String.raw`^(\w+\s?)*$`)(`${'a'.repeat(5000)}!`)).toBe(false);
  expect(['ab1', 'abc'].map(compilePattern(String.raw`^(?=.*\d)\w+$`))).toEqual([true, false]);
});

test.each([
  String.raw`^[a-z0-9]+(?:-[a-z0-9]+)*$`,
  String.raw`^[A-Z]{2,5}-\d{1,9}$`,
  String.raw`^\+?[1-9]\d{1,14}$`,
  String.raw`^(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(-[\w.]+)?$`,
  String.raw`^((25[0-5]|2[0-4]\d|[01]?\d\d?)\.){3}(25[0-5]|2[0-4]\d|[01]?\d\d?)$`,
  String.raw`^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$`,
  String.raw`^[\w.+-]+@[\w-]+(\.[\w-]+)+$`,
  String.raw`^\S+\s\S+$`,
  String.raw`^\p{Lu}\p{L}*-\d+$`,
  '^(red|green)$|^#[0-9a-f]{6}$',
  '[a-z]+',
])('%s is proved linear', (source) => expect(backtracksLittle(nativePattern(source))).toBe(true));

test.each([
  '^(a+)+$',
  '^(a|a)*$',
  '^(a*)*$',
  '^(a|ab|b)*$',
  '^(?:a(?:|))*$',
  '^a*a*$',
  '^(?:é|[à-ÿ])*$',
  '^(?:a|a){16}$',
  '^(a{1,99}){1,99}$',
  '[a-z]+$',
  '[a-z]+@',
  '^b|a+c',
  'a{99}a*b',
  String.raw`\s+$`,
  String.raw`^(\w+\s?)*$`,
  String.raw`^[^@]+@.+\..+$`,
  String.raw`^(?:\s|[^ -~])*$`,
  String.raw`^(a*)\1$`,
  '^(?:(?=a*b)a)*$',
])('%s is not proved linear', (source) => expect(backtracksLittle(nativePattern(source))).toBe(false));

/** The calls that a backtracking matcher makes at worst, on a pattern as a tree. */
function stepsOf(tree, text, limit) {
  let steps = 0;
  const walk = ({ kind, left, right, letters }, at, next) => {
    if (++steps > limit) return;
    if (kind === 'letters') return at < text.length && letters.includes(text[at]) && next(at + 1);
    if (kind === 'then') return walk(left, at, (end) => walk(right, end, next));
    if (kind === 'either') return [left, right].forEach((side) => walk(side, at, next));
    walk(left, at, (end) => end > at && (kind === '?' ? next(end) : walk({ kind, left }, end, next)));
    next(at);
  };
  walk(tree, 0, () => {});
  return steps;
}

test('a pattern that is proved linear takes steps in step with the text', () => {
  const { tree } = fc.letrec((tie) => ({
    tree: fc.oneof(
      { maxDepth: 4, depthSize: 'max' },
      fc.record({ kind: fc.constant('letters'), letters: fc.constantFrom('a', 'b', 'ab', 'é') }),
      fc.record({ kind: fc.constantFrom('then', 'then', 'either', '*', '?'), left: tie('tree'), right: tie('tree') }),
      fc.record({ kind: fc.constant('then'), left: tie('tree'), right: tie('tree') }),
    ),
  }));
  const sourceOf = ({ kind, left, right, letters }) => {
    if (kind === 'letters') return `[${letters}]`;
    if (kind === 'then') return sourceOf(left) + sourceOf(right);
    return kind === 'either' ? `(?:${sourceOf(left)}|${sourceOf(right)})` : `(?:${sourceOf(left)})${kind}`;
  };
  const seen = { true: 0, false: 0 };
  const property = fc.property(tree, (pattern) => {
    const isProved = backtracksLittle(nativePattern(`^${sourceOf(pattern)}$`));
    seen[isProved]++;
    for (const unit of isProved ? ['a', 'b', 'é', 'ab', 'ba', 'aab', 'aé'] : []) {
      const [short, long] = [60, 240].map((count) => stepsOf(pattern, unit.repeat(count), 1e6));
      expect(long, `${sourceOf(pattern)} on ${unit}`).toBeLessThan(6 * short);
    }
  });
  fc.assert(property, { seed: 7, numRuns: 600, unbiased: true });
  expect(Math.min(seen.true, seen.false)).toBeGreaterThan(50);
});

test('a pattern with a repeated group takes a text of any length', () => {
  expect(compilePattern('^(?:(a)|(b))*$')('ab'.repeat(145_000))).toBe(true);
  expect(compilePattern('^(?:(a)|(b))*$')('ab'.repeat(200_000))).toBe(true);
});

test('patterns mean what they mean in ECMAScript', () => {
  const atoms = String.raw`a . \s \S \d \w \b [^\s] [\Sa] [^] [[:a] \u00e9 \p{L} \/ 😀 (a|\n) ^ $`.split(' ');
  const piece = fc
    .tuple(fc.constantFrom(...atoms), fc.constantFrom('', '*', '?'))
    .map(([atom, repeat]) => `(?:${atom})${repeat}`);
  const text = fc.string({
    unit: fc.constantFrom('a', '1', ' ', '\n', '\r', '\u00a0', '\u2028', 'é', '😀', '[', '/'),
    maxLength: 4,
  });
  const property = fc.property(fc.array(piece, { minLength: 1, maxLength: 3 }), text, (pieces, sample) => {
    // The first alternative never matches, and sends the pattern to RE2.
    const source = `^(?:z+)+z$|^${pieces.join('')}$`;
    return compilePattern(source)(sample) === nativePattern(source).test(sample);
  });
  fc.assert(property, { seed: 262, numRuns: 2000 });
});

test('the quick tests of formats agree with the full ones', () => {
  const from = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 8 });
  const two = (max) => fc.nat(max).map((number) => String(number).padStart(2, '0'));
  const samples = {
    uri: from(...'a_./?=&:@+,-~% #['.split('')).map((rest) => `https://${rest}`),
    'uri-template': from('{', '}', '{/a}', '{?a,b}', '{+', 'a', '/', ',', '%', ' '),
    'date-time': fc.tuple(two(13), two(32), two(25), two(61)).map(([m, d, h, s]) => `2031-${m}-${d}T${h}:${s}:${s}Z`),
  };
  for (const [format, sample] of Object.entries(samples)) {
    const full = fullFormats[format].validate ?? fullFormats[format];
    const holds = (text) => formatTest(format)(text) === (full instanceof RegExp ? full.test(text) : full(text));
    fc.assert(fc.property(sample, holds), { seed: 3339, numRuns: 2000 });
  }
});

test('valid calls on a common schema load no heavy package', () => {
  const item = record({
    at: { format: 'date-time' },
    code: { pattern: '^[A-Z]+$' },
    n: { type: 'integer', minimum: 1, default: 2 },
  });
  const schema = record({ items: { type: 'array', maxItems: 9, items: { anyOf: [item, { type: 'null' }] } } });
  const script = `
    import { createRequire } from 'node:module';
    import { compileDecoder } from ${JSON.stringify(new URL('../../src/schema/decoder.ts', import.meta.url).href)};
    const decoder = compileDecoder(${JSON.stringify(schema)}, { role: 'input', relay: false });
    const loaded = () => Object.keys(createRequire(import.meta.url).cache).some((file) => /modules.(ajv|re2js)[^-]/.test(file));
    decoder.serialize({ items: [{ at: new Date(), code: 'AB', z: 1 }, null] });
    console.log(loaded());
    try { decoder.parse('{"items":[{"n":0}]}'); } catch {}
    console.log(loaded());`;
  const output = execFileSync(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', script], {
    encoding: 'utf8',
  });
  expect(output).toBe('false\ntrue\n');
});

test('text from a schema never becomes code', () => {
  const nasty = '"];throw 1;//\n${x}`\u2028\\';
  const schema = record({ [nasty]: { enum: [nasty], default: nasty } });
  expect(decode(schema, {})).toEqual({ [nasty]: nasty });
});

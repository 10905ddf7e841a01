import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readJson, writeExactly } from '../../src/common/exact-json.ts';
import { compileDecoder } from '../../src/schema/decoder.ts';
import { InPlaceDecoder } from '../../src/schema/decoding/in-place.ts';
import { read, record } from './decoders.ts';
import { schemas } from './generators/schemas.ts';
import { chooser, valuesOf } from './generators/values.ts';

const RUNS = { seed: Number(process.env.SEED ?? 20), numRuns: Number(process.env.RUNS ?? 300), endOnFailure: true };
const NOISE = [
  '',
  ',',
  '"',
  ' ',
  '{',
  '}',
  '[',
  ']',
  ':',
  '0',
  '.0',
  '-',
  'e2',
  '\\',
  'é',
  'null',
  '"a":null,',
  '"a":1,',
];

const inPlace = (schema, text: string) =>
  new InPlaceDecoder(schema && read(schema)).decode(Buffer.from(text))?.toString();

test('whatever is decoded in place is valid, and has the value that parsing gives', () => {
  const seen = { same: 0, edited: 0, givenUp: 0 };
  const property = fc.property(schemas(), fc.nat(), (written, seed) => {
    const schema = read(written, { origin: 'imported' });
    const parser = compileDecoder(schema, { role: 'input', relay: false });
    const decoder = new InPlaceDecoder(schema);
    const choose = chooser(seed);
    const damaged = (text: string) => {
      const at = choose.below(text.length);
      return text.slice(0, at) + NOISE[choose.below(NOISE.length)] + text.slice(at + choose.below(2));
    };
    for (const faults of [0, 0.08]) {
      for (const value of fc.sample(valuesOf(schema, { faults }), { seed, numRuns: 8, unbiased: true })) {
        const compact = JSON.stringify(value);
        for (const text of [compact, JSON.stringify(value, null, 1), damaged(compact), damaged(compact)]) {
          const bytes = Buffer.from(text);
          const json = decoder.decode(bytes);
          seen[!json ? 'givenUp' : json === bytes ? 'same' : 'edited']++;
          if (json) expect(readJson(String(json)), text).toEqual(readJson(writeExactly(parser.parse(String(bytes)))));
        }
      }
    }
  });
  fc.assert(property, RUNS);
  for (const count of Object.values(seen)) expect(count).toBeGreaterThan(RUNS.numRuns);
});

test('a number is tested by its value, and spelt as JSON.stringify spells it', () => {
  const spellings = fc.stringMatching(/^-?(0|[1-9]\d{0,8})(\.0{0,7}\d{1,9})?([eE]-?[0-5])?$/);
  const property = fc.property(spellings, (digits) => {
    const number = Number(digits);
    expect(inPlace({ type: 'number', minimum: number, maximum: number }, digits)).toBe(JSON.stringify(number));
  });
  fc.assert(property, RUNS);
});

test('unknown fields and nulls are cut out, and missing fields are filled in', () => {
  const schema = record({ a: { type: 'integer' }, é: { type: 'string', default: 'ü' } });
  expect(inPlace(schema, '{"x":[1e40],"y":{},"a":1.0,"z":"ß","é":"ñ"}')).toBe('{"a":1,"é":"ñ"}');
  expect(inPlace(schema, '{"a":null}')).toBe('{"a":0,"é":"ü"}');
});

test('it gives up on repeated keys, on numbers that a double cannot hold, and on deep nesting', () => {
  const schema = record({ a: { type: 'integer' }, inner: { $ref: '#', 'x-presence': 'explicit' }, any: {} });
  expect(inPlace(schema, '{"a":1,"inner":{"a":2}}')).toBeDefined();
  for (const text of [
    '{"a":1,"inner":{"a":2},"a":3}',
    '{"a":1,"\\u0061":2}',
    '{"any":{"b":1,"b":2}}',
    '{"any":9007199254740993}',
    '{"any":1e400}',
  ])
    expect(inPlace(schema, text), text).toBeUndefined();
  expect(inPlace(undefined, ' [1.0, 9007199254740993] ')).toBe(' [1.0, 9007199254740993] ');
  for (const text of ['[1e400]', `[${'9'.repeat(400)}]`, '[1] 2', '', '['.repeat(300) + ']'.repeat(300)])
    expect(inPlace(undefined, text), text).toBeUndefined();
});

test('with no schema, it takes exactly the texts that JSON.parse takes', () => {
  const property = fc.property(fc.json({ maxDepth: 3 }), fc.nat(), fc.constantFrom(...NOISE), (json, seed, noise) => {
    const at = seed % json.length;
    for (const text of [json, json.slice(0, at) + noise + json.slice(at + (seed % 2))])
      expect(inPlace(undefined, text) !== undefined, text).toBe(isFiniteJson(text));
  });
  fc.assert(property, { ...RUNS, numRuns: 10 * RUNS.numRuns });
});

function isFiniteJson(text: string): boolean {
  try {
    let isFinite = true;
    JSON.parse(text, (_, value) => void (isFinite &&= value !== Infinity && value !== -Infinity));
    return isFinite;
  } catch {
    return false;
  }
}

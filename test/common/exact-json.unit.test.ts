import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import {
  parseExactly,
  readJson,
  readVerbatim,
  writeExactly,
  writeJson,
  writePlain,
} from '../../src/common/exact-json.ts';

const BIG = '12345678901234567890123';

test('JSON without large numbers is read and written as the engine does it', () => {
  const property = fc.property(fc.jsonValue(), fc.constantFrom(0, 2), (value, indent) => {
    const text = JSON.stringify(value, undefined, indent);
    expect(writeJson(value, indent)).toBe(text);
    expect(writeExactly(readJson(text), indent)).toBe(text);
    expect(writeExactly(readVerbatim(text), indent)).toBe(text);
  });
  fc.assert(property, { seed: 17 });
});

test('a large integer is a bigint wherever it stands, and a string of digits stays a string', () => {
  const text = `{"a":"${BIG}","a":${BIG},"b":${BIG},"b":"\\"${BIG}","__proto__":[-${BIG}]}`;
  for (const value of [readJson(text), parseExactly(text, false)]) {
    expect(Object.entries(value as object)).toEqual([
      ['a', BigInt(BIG)],
      ['b', `"${BIG}`],
      ['__proto__', [-BigInt(BIG)]],
    ]);
  }
});

test('the readers differ only in the numbers that they keep', () => {
  const huge = '9'.repeat(400);
  const text = `[1.0,0.12345678901234567890,${huge}]`;
  expect(readJson(text)).toEqual([1, 0.123_456_789_012_345_68, BigInt(huge)]);
  expect(parseExactly(text, false)).toEqual([1, 0.123_456_789_012_345_68, Infinity]);
  expect(writeExactly(parseExactly(text, true))).toBe('[1,0.12345678901234567890,null]');
  expect(writeExactly(readVerbatim(text))).toBe(text);
});

test("writing follows `toJSON`, and refuses what a user's value would lose", () => {
  const value = { at: new Date(0), gone: undefined, list: [undefined, 1n, Object(2)] };
  expect(writeJson(value)).toBe('{"at":"1970-01-01T00:00:00.000Z","list":[null,1,2]}');
  expect(() => writeJson({ a: new Map() })).toThrow('"a" is a Map, which JSON cannot hold');
  expect(() => writeJson(NaN)).toThrow('the value is NaN');
});

test("nothing draws a random number, which would change a workflow's ids in replay", () => {
  const random = vi.spyOn(Math, 'random');
  onTestFinished(() => random.mockRestore());
  writeJson([readJson(BIG), parseExactly(BIG, true)]);
  expect(random).not.toHaveBeenCalled();
});

test('long numbers keep their digits beside strings that look like them, and typos are refused', () => {
  const leaves = [BIG, `-${BIG}`, '9007199254740991', '0.12345678901234567890', '0.1234567890123456', 'null'];
  const lookalikes = [`"[${BIG}]"`, `"\\":${BIG},"`, `"\x7F${BIG}"`, `"\\"\x7F1"`];
  const { value: texts } = fc.letrec<{ value: string }>((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(...leaves, ...leaves, ...lookalikes),
      fc.array(tie('value'), { maxLength: 3 }).map((items) => `[${items.join()}]`),
      fc.tuple(tie('value'), tie('value')).map(([a, b]) => `{"a":${a},"__proto__":${b}}`),
    ),
  }));
  expect(parseExactly(`["\\u007F1",${BIG}]`, true)).toEqual(['\x7F1', BigInt(BIG)]);
  const property = fc.property(texts, (text) => {
    expect(writePlain(parseExactly(text, true))).toBe(text);
    expect(writeExactly(parseExactly(text, false))).toBe(writeExactly(readJson(text)));
  });
  fc.assert(property, { seed: 17, numRuns: 500 });
  for (const typo of [`[0${BIG}]`, `{"a":1,${BIG}:2}`, `{"a":1,${BIG}}`, `[${BIG}.]`, `["a,${BIG},]`, `[\u00a0${BIG}]`])
    expect(() => parseExactly(typo, true), typo).toThrow('is not valid JSON');
});

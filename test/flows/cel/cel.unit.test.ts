import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { evaluate } from '../../../src/flows/cel/evaluate.ts';
import { CelSyntaxError, parse } from '../../../src/flows/cel/syntax.ts';

const RUNS = { seed: 15, numRuns: 300 };

const valueOf = (cel: string, variables: object) => evaluate({ cel, format: 2 }, new Map(Object.entries(variables)));

const text = fc.string({ unit: fc.constantFrom('a', 'é', '\ud7ff', '\ue000', '\uffff', '𝄞', '😀'), maxLength: 4 });
const date = fc.date({
  min: new Date('0001-01-01T00:00:00Z'),
  max: new Date('9999-12-31T00:00:00Z'),
  noInvalidDate: true,
});
const nanos = fc.bigInt(-(2n ** 62n), 2n ** 62n);

test('text is ordered as its UTF-8 is', () => {
  const property = fc.property(fc.array(text), (texts) => {
    const sorted = texts.toSorted((a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b)));
    expect(valueOf('texts.sort()', { texts })).toEqual(sorted);
  });
  fc.assert(property, RUNS);
});

test('a duration is written exactly, and read back the same', () => {
  const property = fc.property(nanos, (count) => {
    const [written, isSame] = valueOf('[duration(d), duration(string(duration(d))) == duration(d)]', {
      d: `${count}ns`,
    }) as [string, boolean];
    const [whole, fraction = ''] = written.slice(0, -1).split('.');
    expect([BigInt(whole + fraction.padEnd(9, '0')), isSame]).toEqual([count, true]);
  });
  fc.assert(property, RUNS);
});

test('a timestamp agrees with Date, as far as a Date goes', () => {
  const property = fc.property(date, (at) => {
    const parts = '[timestamp(at)].map(t, [t, int(t), t.getFullYear(), t.getDayOfWeek(), t.getMilliseconds()])[0]';
    expect(valueOf(parts, { at: at.toISOString() })).toEqual([
      at.toISOString().replace('.000Z', 'Z'),
      Math.floor(at.getTime() / 1000),
      at.getUTCFullYear(),
      at.getUTCDay(),
      at.getUTCMilliseconds(),
    ]);
  });
  fc.assert(property, RUNS);
});

test('a duration that is added to a time is their difference, through text too', () => {
  const property = fc.property(nanos, (count) => {
    const isSame = 'timestamp(string(timestamp(0) + duration(d))) - timestamp(0) == duration(d)';
    expect(valueOf(isSame, { d: `${count}ns` })).toBe(true);
  });
  fc.assert(property, RUNS);
});

test('any text parses, or is refused at a place in it', () => {
  const unit = fc.constantFrom(
    ...String.raw`a b r u 0x 1 e . ? : , ( ) [ ] { } ' " \ - ! < = && in // 😀`.split(' '),
    ' ',
    '\n',
  );
  const property = fc.property(fc.string({ unit }), (source) => {
    try {
      parse(source);
    } catch (error) {
      expect(error).toBeInstanceOf(CelSyntaxError);
      expect((error as CelSyntaxError).offset).toBeLessThanOrEqual(source.length);
    }
  });
  fc.assert(property, { ...RUNS, numRuns: 3000 });
});

test.each(['@marcbachmann/cel-js', 're2js', '@bufbuild/protobuf'])(
  '%s gives values in replay, so it is pinned',
  (name) => {
    const { dependencies } = JSON.parse(readFileSync(new URL('../../../package.json', import.meta.url), 'utf8'));
    expect(dependencies[name]).toMatch(/^\d+\.\d+\.\d+$/);
  },
);

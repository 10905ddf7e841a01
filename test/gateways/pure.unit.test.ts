import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { traceOf } from '../../src/envelope/trace.ts';
import { Lines, markDigits, unmarkDigits } from '../../src/gateways/mcp/messages.ts';
import { styleOf } from '../../src/gateways/openapi/contracts.ts';
import type { OperationMapping, ParameterLocation } from '../../src/gateways/openapi/plan.ts';
import { PathTemplate, requestOf } from '../../src/gateways/openapi/request.ts';
import { assignNames } from '../../src/gateways/relay/catalogue.ts';
import { TRACE } from './support.ts';

const SEEDED = { seed: 6, numRuns: 400 };

function request(place: ParameterLocation, style: string, explode: boolean, value: unknown, allowReserved = false) {
  const parameters = [{ ...styleOf('c', place, { style, explode, allowReserved }), place }];
  const plan = { method: 'GET', path: place === 'path' ? '/a/{c}/z' : '/a', parameters } as unknown as OperationMapping;
  const template = new PathTemplate(plan, new URL('http://127.0.0.1:9/v1'));
  const additions = { headers: {}, query: [], cookies: [] };
  return requestOf(plan, template, { [place]: { c: value } }, { headers: {}, body: undefined }, additions);
}

describe('parameter styles', () => {
  const values = ['x', ['x', 'y'], { r: 1, g: 2 }];

  test.each([
    ['simple', false, ['x', 'x,y', 'r,1,g,2']],
    ['simple', true, ['x', 'x,y', 'r=1,g=2']],
    ['label', false, ['.x', '.x,y', '.r,1,g,2']],
    ['label', true, ['.x', '.x.y', '.r=1.g=2']],
    ['matrix', false, [';c=x', ';c=x,y', ';c=r,1,g,2']],
    ['matrix', true, [';c=x', ';c=x;c=y', ';r=1;g=2']],
  ])('path, %s, explode %s', (style, explode, expected) => {
    expect(values.map((value) => request('path', style, explode, value).path)).toEqual(
      expected.map((text) => `/v1/a/${text}/z`),
    );
  });

  test.each([
    ['form', false, ['c=x', 'c=x,y', 'c=r,1,g,2']],
    ['form', true, ['c=x', 'c=x&c=y', 'r=1&g=2']],
    ['spaceDelimited', false, ['c=x', 'c=x%20y', 'c=r%201%20g%202']],
    ['pipeDelimited', false, ['c=x', 'c=x%7Cy', 'c=r%7C1%7Cg%7C2']],
    ['deepObject', true, ['c=x', 'c%5B0%5D=x&c%5B1%5D=y', 'c%5Br%5D=1&c%5Bg%5D=2']],
  ])('query, %s, explode %s', (style, explode, expected) => {
    expect(values.map((value) => request('query', style, explode, value).path)).toEqual(
      expected.map((text) => `/v1/a?${text}`),
    );
  });

  const awkward = fc.string({ unit: fc.constantFrom(...'./\\?#%&=;:@ +2eé\n\t\0'.split('')), maxLength: 5 });

  test('a path value is refused, or stays in its segment', () => {
    const value = fc.oneof(
      awkward,
      fc.array(awkward, { maxLength: 3 }),
      fc.dictionary(awkward, awkward, { maxKeys: 2 }),
    );
    const property = fc.property(
      fc.constantFrom('simple', 'label', 'matrix'),
      fc.boolean(),
      value,
      (style, explode, given) => {
        let url: URL;
        try {
          url = new URL(`http://127.0.0.1:9${request('path', style, explode, given).path}`);
        } catch (error) {
          expect((error as Error).message).toContain('another path');
          return;
        }
        expect(url.href).toMatch(/^http:\/\/127\.0\.0\.1:9\/v1\/a\/[^/?#]+\/z$/);
      },
    );
    fc.assert(property, SEEDED);
  });

  test('a query value arrives as it was given', () => {
    const property = fc.property(awkward, fc.boolean(), (text, allowReserved) => {
      fc.pre(!allowReserved || !/%[2e]{2}/.test(text));
      const { searchParams } = new URL(request('query', 'form', true, text, allowReserved).path, 'http://127.0.0.1:9');
      expect([...searchParams]).toEqual([['c', text]]);
    });
    fc.assert(property, SEEDED);
  });
});

describe('names', () => {
  const titled = (id: string, title: string) => ({ id, titles: [title, `${id} ${title}`] });

  test('are CamelCase, and longer where two would be one', () => {
    const operations = [
      titled('a', 'update_item'),
      titled('b', 'get-item'),
      titled('c', 'getitem'),
      titled('d', 'créer'),
    ];
    expect(Object.fromEntries(assignNames('my-shop', operations, new Map()))).toEqual({
      a: 'MyShopUpdateItem',
      b: 'MyShopBGetItem',
      c: 'MyShopCGetitem',
      d: 'MyShopCreer',
    });
  });

  test('stay as they are, and distinct, whatever comes and goes', () => {
    const all = ['a', 'b', 'c'].flatMap((id) =>
      ['get', 'Get', 'put', 'a get'].map((title) => titled(`${id}${title.length}${title[0]}`, title)),
    );
    const property = fc.property(fc.shuffledSubarray(all), fc.shuffledSubarray(all), (before, after) => {
      const first = assignNames('p', before, new Map());
      const second = assignNames('p', after, first);
      expect(assignNames('p', before.toReversed(), new Map())).toEqual(first);
      for (const { id } of after) if (first.has(id)) expect(second.get(id)).toBe(first.get(id));
      expect(new Set([...second.values()].map((name) => name.toLowerCase())).size).toBe(second.size);
    });
    fc.assert(property, SEEDED);
  });
});

test('marked digits survive a parse, and text that looks like them is left alone', () => {
  const property = fc.property(fc.bigInt(-(2n ** 64n), 2n ** 64n), (big) => {
    const text = `{"a":[${big}],"b":"\\"${big}"}`;
    expect(unmarkDigits(JSON.stringify(JSON.parse(markDigits(text))))).toBe(text);
  });
  fc.assert(property, SEEDED);
});

test('lines are the same however the bytes are cut', () => {
  const bytes = Buffer.from(`é\n${'x'.repeat(300)}y\n\nlast\n`);
  const property = fc.property(fc.integer({ min: 1, max: 400 }), (size) => {
    const lines = new Lines(100);
    const starts = Array.from({ length: Math.ceil(bytes.length / size) }, (_, index) => index * size);
    const overlong = { start: 'x'.repeat(64), end: `${'x'.repeat(62)}y\n` };
    expect(starts.flatMap((start) => lines.push(bytes.subarray(start, start + size)))).toEqual([
      'é\n',
      overlong,
      '\n',
      'last\n',
    ]);
  });
  fc.assert(property, SEEDED);
});

test('a trace context holds only what a header can carry', () => {
  expect(traceOf({ ...TRACE, other: '1' })).toEqual(TRACE);
  expect(traceOf({ ...TRACE, baggage: 'a\r\nX-Evil: 1', tracestate: 7 })).toEqual({ traceparent: TRACE.traceparent });
  for (const traceparent of [`${TRACE.traceparent}\n`, TRACE.traceparent.replaceAll('a1', '00'), undefined]) {
    expect(traceOf({ ...TRACE, traceparent })).toBeUndefined();
  }
});

import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { Raw, unwrap } from '../../../src/flows/json.ts';
import { InputDecoder, type InputSpec } from '../../../src/flows/public/decoder.ts';
import { read, record } from '../../schema/decoders.ts';

const ITEMS = Array.from({ length: 1000 }, (_, id) => ({ id }));
const schema = read(record({ items: { type: 'array', items: record({ id: { type: 'integer' } }) }, file: {} }));

function reader(spec: Partial<InputSpec>) {
  const decoder = new InputDecoder({ part: 'body', schema, store: import.meta.dirname, ...spec });
  return (body: unknown) => decoder.read({ as: 'json', bytes: Buffer.from(JSON.stringify(body)) });
}

test.each([schema, undefined])('a body that needs no change is passed on as the bytes that came', (schema) => {
  const bytes = Buffer.from(JSON.stringify({ items: ITEMS, file: null }));
  expect((new InputDecoder({ part: 'body', schema }).read({ as: 'json', bytes }) as Raw).json).toBe(bytes);
});

test('a large body is refused for all that a small one is', () => {
  const file = { id: `1-${randomUUID()}`, name: 'a', type: 'text/plain', size: 1 };
  expect(() => reader({})({ items: [...ITEMS, { id: 'x' }] })).toThrow('/items/1000/id must be an integer');
  expect(() => reader({})({ items: ITEMS, file })).toThrow('is a reference to a file');
  expect(() => reader({ schema: undefined })({ items: ITEMS, file })).toThrow('is a reference to a file');
  expect(() => reader({ isStrict: true })({ items: ITEMS, other: 1 })).toThrow('is not a field');
  expect(() => reader({ maxContainers: 500 })({ items: ITEMS })).toThrow('more than 500 objects');
  const filePlaces = [{ field: 'file', path: '/file', isList: false }];
  expect(() => reader({ filePlaces })({ items: ITEMS, file: { id: 'x' } })).toThrow('must be a file');
});

test('bodies are parsed at once while runs look into them, and no longer when they stop', () => {
  const send = reader({});
  const shareInPlace = (use: (body: unknown) => unknown) => {
    const bodies = Array.from({ length: 300 }, () => {
      const body = send({ items: ITEMS });
      use(body);
      return body;
    });
    return bodies.slice(-20).filter((body) => body instanceof Raw).length / 20;
  };
  expect(shareInPlace(unwrap)).toBeLessThan(0.1);
  expect(shareInPlace(() => {})).toBe(1);
});

import { expect, test } from 'vitest';
import { compileDecoder } from '../../src/schema/decoder.ts';

const text = { type: 'string' };
const branch = (type: string, properties: object) => ({
  type: 'object',
  properties: { type: { ...text, enum: [type], 'x-open-enum': true }, ...properties },
  required: Object.keys(properties),
});
// Two branches share a value, so the discriminator is no tag, and anything with an id fits the last.
const item = {
  discriminator: { propertyName: 'type' },
  anyOf: [
    branch('message', { text }),
    branch('message', { audio: text }),
    branch('call', { id: text, name: text }),
    branch('reference', { id: text }),
  ],
};
const schema = { type: 'object', properties: { item, mismatches: {} }, 'x-tolerant': 'mismatches' };
const decoder = compileDecoder(schema, { role: 'output', relay: true });

test.each([
  [{ type: 'message', audio: 'a' }, []],
  [{ type: 'call', id: '1', name: 'n' }, []],
  [{ id: '1' }, []],
  [{ type: 'message', id: '1' }, ['/item']],
  [{ type: 'call', id: '1' }, ['/item/name']],
  [{ type: 'call', id: '1', name: null }, ['/item/name']],
  [{ type: 'video', id: '1', url: 'u' }, ['/item/type']],
])('%j in an answer arrives whole, with mismatches at %j', (given, paths) => {
  const { item: relayed, mismatches = [] } = JSON.parse(decoder.rewrite(JSON.stringify({ item: given })));
  expect([relayed, mismatches.map(({ path }) => path)]).toEqual([given, paths]);
});

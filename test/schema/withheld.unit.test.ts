import { expect, test } from 'vitest';
import { compileDecoder } from '../../dist/schema/decoder.js';

const user = (more = {}) => ({
  type: 'object',
  properties: { id: { type: 'string' }, ...more },
  'x-withheld': ['pin'],
});
const kind = (name: string) => ({ kind: { const: name } });
const tagged = { anyOf: [user(kind('a')), user(kind('b'))], discriminator: { propertyName: 'kind' } };
const [sent, kept] = [{ id: 'a', pin: '1' }, { id: 'a' }];

test.for<[string, object, unknown, unknown, object?]>([
  ['an open object', { ...user(), additionalProperties: true }, sent, kept],
  ['a list for an object', user(), [[sent]], [[kept]]],
  ['an object for a list', { type: 'array', items: user() }, sent, kept],
  ['a page for a list', { type: 'array', items: user() }, { data: [sent], n: 1 }, { data: [kept], n: 1 }],
  ['an unknown tag', tagged, { ...sent, kind: 'c', more: 1 }, { ...kept, kind: 'c', more: 1 }],
  ['a field of a stray value', { type: 'object', properties: { boss: user() } }, [{ boss: sent }], [{ boss: kept }]],
  ['kept unknown keys', user(), { ...sent, more: 1 }, { ...kept, more: 1 }, { 'x-keep-unknown': true }],
  ['a list for a map', { type: 'object', additionalProperties: user() }, [sent], [kept]],
  ['no map', { type: 'object', additionalProperties: user() }, { pin: sent }, { pin: kept }],
  ['no other object', user({ card: { type: 'object' } }), { card: sent }, { card: sent }],
])('a withheld key is taken out of %s', ([, body, given, expected, marks]) => {
  const schema = { type: 'object', properties: { body }, 'x-tolerant': true, ...marks };
  const decoder = compileDecoder(schema, { role: 'output', relay: true });
  expect(JSON.parse(decoder.rewrite(JSON.stringify({ body: given })))).toEqual({ body: expected });
});

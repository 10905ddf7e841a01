import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import type { RoutedRequest } from '../../../src/flows/public/router.ts';
import { controlsOf } from '../../../src/flows/triggers/form/answer.ts';
import { serveForm } from '../../../src/flows/triggers/form/form.ts';

const schema = { type: 'object', properties: { approved: { type: 'boolean' } } };
const FIELDS = 'application/x-www-form-urlencoded';

async function answer(
  type: string,
  body: string,
  { takesManyAnswers = false, headers = {}, ids = [] as string[] } = {},
) {
  const taken: unknown[] = [];
  const form = { schema, submit: async (values: unknown, id: string) => (taken.push(values), ids.push(id), 'taken') };
  const link = { token: 'token', takesManyAnswers, find: async () => form };
  const server = createServer((request, response) => serveForm({ request, response } as RoutedRequest, link));
  onTestFinished(() => server.close().closeAllConnections());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const response = await fetch(url, { method: 'POST', headers: { 'content-type': type, ...headers }, body });
  return { status: response.status, taken, page: await response.text() };
}

test.for([
  ['approved=true', true],
  ['approved=on', true],
  ['approved=false', false],
  ['approved=', false],
  ['', false],
] as const)('the answer "%s" is %s', async ([body, approved]) => {
  expect(await answer(`${FIELDS};charset=UTF-8`, body)).toMatchObject({ status: 200, taken: [{ approved }] });
});

test.for(['no', '0', 'off', 'False'])('a box is not ticked by "%s"', async (value) => {
  expect(await answer(FIELDS, `approved=${value}`)).toMatchObject({ status: 400, taken: [] });
});

test.for([
  ['application/json', '{"approved":true}'],
  [FIELDS, '{"approved":true}'],
  ['multipart/form-data; boundary=b', '--b\r\nContent-Disposition: form-data; name="approved"\r\n\r\ntrue\r\n--b--'],
] as const)('a body of %s that has no encoded fields is not taken for a blank answer', async ([type, body]) => {
  expect(await answer(type, body)).toMatchObject({ status: 415, taken: [] });
});

test('a misspelt field is refused, and does not use up the answer', async () => {
  expect(await answer(FIELDS, 'aproved=true')).toEqual({
    status: 400,
    taken: [],
    page: expect.stringContaining('The answer has the field aproved, which this form lacks. Did you mean approved?'),
  });
});

test.for([
  ['a step', false, {}, 1],
  ['a trigger', true, {}, 2],
  ['a trigger, with a key', true, { 'idempotency-key': 'once' }, 1],
] as const)('a program that answers twice: %s', async ([, takesManyAnswers, headers, answers]) => {
  const ids: string[] = [];
  for (const _ of [1, 2]) await answer(FIELDS, 'approved=true', { takesManyAnswers, headers, ids });
  expect(new Set(ids).size).toBe(answers);
});

test("a page does not start out with a secret's default", () => {
  const properties = {
    pin: { type: 'integer', default: 4711, 'x-secret': true },
    word: { type: 'string', default: 'hunter2', writeOnly: true },
    name: { type: 'string', default: 'Ada' },
  };
  expect(controlsOf({ type: 'object', properties }).map(({ initial }) => initial)).toEqual([[], [], ['Ada']]);
});

test('a page reads its schema as the decoder does, however that is factored', () => {
  const $defs = {
    person: {
      type: 'object',
      required: ['mail'],
      properties: { mail: { type: 'string', format: 'email' }, home: { type: 'object' } },
    },
    size: { title: 'Size', description: 'In EU terms.', enum: ['S', 'M', null] },
  };
  const properties = {
    shirt: { $ref: '#/$defs/size', title: 'Shirt', default: 'M' },
    spare: { type: 'array', items: { $ref: '#/$defs/size' } },
    age: { anyOf: [{ type: 'integer' }, { type: 'null' }] },
    note: { type: 'string', maxLength: 201 },
    agreed: { type: 'boolean', const: true },
  };
  expect(controlsOf({ allOf: [{ $ref: '#/$defs/person' }], properties, $defs })).toMatchObject([
    { name: 'mail', kind: 'email', isRequired: true },
    { name: 'shirt', kind: 'select', label: 'Shirt', hint: 'In EU terms.', options: ['S', 'M'], initial: ['M'] },
    { name: 'spare', kind: 'checkboxes', label: 'Spare', options: ['S', 'M'] },
    { name: 'age', kind: 'number', isRequired: false },
    { name: 'note', kind: 'textarea' },
    { name: 'agreed', kind: 'checkbox' },
  ]);
});

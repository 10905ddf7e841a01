import { createCipheriv, hash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { openPublicPort } from '../../../src/flows/public/port.ts';
import { type RoutedRequest, Router } from '../../../src/flows/public/router.ts';
import { controlsOf, formSchemaOf } from '../../../src/flows/triggers/form/fields.ts';
import { FORM_PAGES } from '../../../src/flows/triggers/form/form.ts';
import { serveForm } from '../../../src/flows/triggers/form/serve.ts';
import { decodeAnswer } from '../../../src/flows/triggers/form/values.ts';
import { resolveSettings } from '../../../src/settings/settings.ts';
import { Project } from '../../support/project.ts';
import { filesIn, idsIn } from '../../support/store.ts';

const schema = { type: 'object', properties: { approved: { type: 'boolean' } } };
const FIELDS = 'application/x-www-form-urlencoded';

async function serve(form: object, takesManyAnswers = false, ids: string[] = []) {
  const project = new Project({});
  const store = filesIn(project.dir);
  const taken: unknown[] = [];
  const submit = async (values: unknown, id: string) => (taken.push(values), ids.push(id), 'taken');
  const link = {
    token: 'token',
    store,
    takesManyAnswers,
    find: async () => ({ text: async () => ({}), submit, ...form }),
  };
  const server = createServer((request, response) => serveForm({ request, response } as RoutedRequest, link));
  onTestFinished(() => (server.close().closeAllConnections(), project.remove()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const post = async (body: string | FormData, headers = {}) => {
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    const response = await fetch(url, { method: 'POST', headers, body });
    return { status: response.status, taken, page: await response.text() };
  };
  return { post, store, dir: project.dir };
}

async function answer(
  type: string,
  body: string,
  { takesManyAnswers = false, headers = {}, ids = [] as string[] } = {},
) {
  return (await serve({ schema }, takesManyAnswers, ids)).post(body, { 'content-type': type, ...headers });
}

function parts(fields: Record<string, string | File | File[]>): FormData {
  const data = new FormData();
  for (const [name, given] of Object.entries(fields)) for (const each of [given].flat()) data.append(name, each);
  return data;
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
  ['text/plain', 'approved=true'],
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
  const choices = [{ label: 'S' }, { label: 'M' }];
  expect(controlsOf({ allOf: [{ $ref: '#/$defs/person' }], properties, $defs })).toMatchObject([
    { name: 'mail', kind: 'email', isRequired: true },
    { name: 'shirt', kind: 'select', label: 'Shirt', hint: 'In EU terms.', choices, initial: ['M'] },
    { name: 'spare', kind: 'checkboxes', label: 'Spare', choices },
    { name: 'age', kind: 'number', isRequired: false },
    { name: 'note', kind: 'textarea' },
    { name: 'agreed', kind: 'checkbox' },
  ]);
});

const text = (more = {}) => ({ type: 'string', ...more });
const file = text({ format: 'binary' });
const speeds = {
  oneOf: [
    { const: 1, title: 'One day' },
    { const: 'later', title: 'Whenever' },
  ],
};
const upload = { id: '1-a', name: 'a.txt', type: 'text/plain', size: 1 };

test.for([
  [text({ pattern: '^[A-Z]{2}\\d+$' }), 'x', 'A is not written as expected'],
  [text({ pattern: '^\\d+$', examples: ['12'] }), 'x', 'A is not written as expected. For example: 12'],
  [text({ pattern: '^\\d+$', examples: ['12'], 'x-secret': true }), 'x', 'A is not written as expected'],
  [text({ pattern: '^\\d+$', minLength: 3 }), 'x', 'A must have at least 3 characters'],
  [text({ not: { const: 'x' } }), 'x', 'A is not written as expected'],
  [text({ format: 'uri' }), 'x', 'A must be a web address, such as https://example.com'],
  [text({ format: 'email', title: 'Where to?' }), 'x', '“Where to?” must be an email address'],
  [{ type: 'integer' }, '1.5', 'A must be a whole number'],
  [{ type: ['integer', 'null'] }, 'x', 'A must be a whole number'],
  [{ type: 'number' }, '{}', 'A must be a number'],
  [{ type: 'number' }, 'null', 'A must be a number'],
  [{ type: 'number', exclusiveMinimum: 0.5 }, '0', 'A must be greater than 0.5'],
  [{ type: 'boolean', const: true }, '', 'A must be ticked'],
  [speeds, '2', 'A must be one of the choices on this page'],
  [speeds, ['1', 'later'], 'A was given more than once'],
  [{ type: 'array', items: speeds, minItems: 2 }, '1', 'A needs at least 2 choices'],
  [{ type: 'array', items: file, maxItems: 1 }, [upload, upload], 'A takes at most 1 file'],
  [file, JSON.stringify(upload), 'A must be a file'],
  [file, '', 'A is required'],
  [text(), upload, 'A cannot be a file'],
] as const)('a mistake is told in words: %j with %j', async ([a, given, said]) => {
  const { mistakes } = await decodeAnswer({ type: 'object', required: ['a'], properties: { a } }, [['a', given]]);
  expect(mistakes).toEqual([{ field: 'a', text: said }]);
});

test.for([
  [{ anyOf: [{ required: ['mail'] }, { required: ['phone'] }] }, {}, 'Fill in Mail or Phone'],
  [{ dependentRequired: { mail: ['phone'] } }, { mail: 'a' }, 'Phone is required with Mail'],
  [{ not: { required: ['mail', 'phone'] } }, { mail: 'a', phone: '1' }, 'do not go together'],
] as const)('so is one between fields: %j', async ([rule, given, said]) => {
  const form = { type: 'object', properties: { mail: text(), phone: text() }, ...rule };
  expect((await decodeAnswer(form, Object.entries(given))).mistakes[0]!.text).toContain(said);
});

test('a choice has its label and its own type, and a file is an upload, however they are declared', async () => {
  const properties = {
    speed: { $ref: '#/$defs/speeds' },
    all: { type: 'array', items: speeds },
    scan: { $ref: '#/$defs/file' },
    none: file,
  };
  const form = { type: 'object', properties, $defs: { speeds, file } };
  expect(controlsOf(form)[0]!.choices.map(({ label }) => label)).toEqual(['One day', 'Whenever']);
  expect(await decodeAnswer(form, Object.entries({ speed: '1', all: ['later', 1], scan: upload }))).toEqual({
    values: { speed: 1, all: ['later', 1], scan: upload },
    mistakes: [],
  });
});

test('a button must be pressed, and a condition of the schema may read it', async () => {
  const own = { type: 'object', properties: { reason: text() }, if: { properties: { button: { const: 'no' } } } };
  const form = formSchemaOf(
    { ...own, ...JSON.parse('{ "then": { "required": ["reason"] } }') },
    { yes: 'Approve', no: 'Reject' },
  );
  const decode = (given: object) => decodeAnswer(form, Object.entries(given));
  expect(await decode({ button: 'yes' })).toMatchObject({ values: { button: 'yes' }, mistakes: [] });
  expect((await decode({ button: 'no' })).mistakes).toEqual([{ field: 'reason', text: 'Reason is required' }]);
  for (const given of [{ reason: 'x' }, { reason: 'x', button: 'maybe' }])
    expect((await decode(given)).mistakes[0]!.text).toBe(
      'Press one of the buttons: Approve (button=yes), Reject (button=no)',
    );
});

const claim = { type: 'object', required: ['scan', 'name'], properties: { scan: file, name: text() } };
const keptIn = (page: string) => /name="\.kept" value="([^"]+)"/.exec(page)![1]!;

test('a file outlasts a mistake, and one that is too large or stray leaves the text and no file', async () => {
  const { post, store, dir } = await serve({ schema: claim, maxBodyBytes: 1024 });
  const large = await post(parts({ scan: new File([Buffer.alloc(3_000_000)], 'big'), name: 'Ada' }));
  expect(large).toMatchObject({ status: 413, page: expect.stringMatching(/Scan is too large.* 1 KB[^]*value="Ada"/) });
  expect((await post(parts({ name: new File(['x'], 'a') }))).page).toContain('Name cannot be a file');
  await vi.waitUntil(() => idsIn(dir).length === 0);

  const { page } = await post(parts({ scan: new File(['hello'], 'a.txt') }));
  expect(page).toContain('Kept: a.txt (5 bytes)');
  const { taken } = await post(parts({ '.kept': keptIn(page), name: 'Ada' }));
  expect(taken).toMatchObject([{ name: 'Ada', scan: { name: 'a.txt', size: 5 } }]);
  expect(String(await store.read(taken[0].scan.id))).toBe('hello');

  await store.remove(taken[0].scan.id);
  expect((await post(parts({ '.kept': keptIn(page), name: 'Ada' }))).page).toContain('Scan is no longer kept');
});

test("whoever has the link cannot name another's file as kept", async () => {
  const { post, store } = await serve({ schema: claim });
  const id = await store.write(Buffer.from('private'));
  const nonce = randomBytes(12);
  const cipher = createCipheriv('aes-256-gcm', hash('sha256', 'token', 'buffer'), nonce);
  const plain = JSON.stringify([['scan', { ...upload, id, size: 7, digest: 'unknown' }]]);
  const kept = Buffer.concat([nonce, cipher.update(plain), cipher.final(), cipher.getAuthTag()]).toString('base64url');
  expect(await post(parts({ '.kept': kept, name: 'Eve' }))).toMatchObject({ status: 400, taken: [] });
  expect(String(await store.read(id))).toBe('private');
});

test('answers differ by the content of their files', async () => {
  const ids: string[] = [];
  const { post } = await serve({ schema: claim }, false, ids);
  for (const content of ['one', 'one', 'two']) await post(parts({ scan: new File([content], 'a'), name: 'Ada' }));
  expect(ids.map((id) => id === ids[0])).toEqual([true, true, false]);
});

test('what was typed stays when it is too long, or cannot be passed on', async () => {
  const { post } = await serve({
    schema: { type: 'object', properties: { name: text() } },
    submit: () => Promise.reject(new Error('down')),
  });
  const [long, longer] = ['a'.repeat(300_000), 'a'.repeat(4_000_000)];
  expect(await post(parts({ name: 'Ada' }))).toMatchObject({ status: 503, page: expect.stringContaining('"Ada"') });
  const { status, page } = await post(`name=${long}`, { 'content-type': FIELDS });
  expect([status, page.includes(long)]).toEqual([413, true]);
  expect(await post(parts({ name: longer }))).toMatchObject({ status: 413, page: expect.stringContaining('Go back') });
});

test("a host that is stopping gives a form's link a page, and a route a problem", async () => {
  const host = { settings: resolveSettings({ publicPort: 0 }), metrics: { exceeded: { add() {} } } };
  const port = await openPublicPort(host, new Router(), () => ({ code: 'stopping', message: 'stopping' }), FORM_PAGES);
  onTestFinished(() => port.close());
  const post = (path: string) => fetch(`${port.url}/connect/local/${path}`, { method: 'POST', body: 'a=1' });
  const [page, problem] = [await post('_forms/token?answer'), await post('_formsx')];
  expect([page.status, await page.text()]).toEqual([503, expect.stringContaining('reload this page')]);
  expect(await problem.json()).toMatchObject({ status: 503, code: 'stopping' });
});

test('spaces alone do not fill in a required field', async () => {
  const asked = { type: 'object', required: ['reason'], properties: { reason: { type: 'string' } } };
  expect((await decodeAnswer(asked, [['reason', '  ']])).mistakes).toEqual([
    { field: 'reason', text: 'Reason is required' },
  ]);
});

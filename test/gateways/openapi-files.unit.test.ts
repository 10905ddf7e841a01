// `files: upload`: bytes pass between the store and the upstream, and only references are in inputs and outputs.
import { randomBytes } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { loadPlugin, type TestPlugin } from 'riser-host/testing';
import { afterAll, beforeAll, beforeEach, expect, test, vi } from 'vitest';
import { nameIn } from '../../src/gateways/openapi/files.ts';
import { Project } from '../support/project.ts';
import type { Json } from '../support/riser.ts';
import { answer, json, Upstream } from './support.ts';

const BYTES = randomBytes(700_000);
const PNG = { 'content-type': 'image/png' };
const binary = { type: 'string', format: 'binary' };
const ok = (content?: object) => ({ 200: { description: '', content } });
const form = { properties: { caption: { type: 'string' }, files: { type: 'array', items: binary } } };
const document = {
  openapi: '3.0.3',
  paths: {
    '/photo': {
      get: { operationId: 'get', responses: ok({ 'image/png': {} }) },
      put: { operationId: 'put', requestBody: { content: { 'image/*': {} } }, responses: ok() },
      post: {
        operationId: 'post',
        requestBody: { content: { 'multipart/form-data': { schema: form } } },
        responses: ok(),
      },
    },
    '/either': { get: { operationId: 'either', responses: ok({ 'application/json': {}, 'application/pdf': {} }) } },
    '/old': { get: { operationId: 'old', responses: ok({ 'image/png': {} }) } },
  },
};

let upstream: Upstream;
let made: Project;
let shop: TestPlugin;
const call = (name: string, input = {}, options = {}) => shop.call<Json>(`Shop${name}`, input, options);
const photo = () => new File([BYTES], 'a"\r\n.png', { type: 'image/png' });

beforeAll(async () => {
  upstream = await Upstream.start();
  const operations = { old: { files: 'base64' } };
  const config = { document: 'api.json', baseUrl: upstream.url, maxAnswer: '1kB', files: 'upload', operations };
  made = new Project({ 'plugin.yaml': { name: 'shop', uses: 'openapi', config }, 'api.json': document });
  shop = await loadPlugin(made.dir);
});
beforeEach(() => upstream.reset());
afterAll(async () => {
  await shop.close();
  upstream.close();
  made.remove();
});

test('a body is sent from the store with its length and type, again after a redirect, and base64 still works', async () => {
  upstream.reply = (response, seen) =>
    (seen.url === '/photo' ? answer(307, { location: '/new' }) : json({}))(response, seen);
  await call('Put', { body: photo() });
  expect(upstream.seen.map(({ body }) => body.equals(BYTES))).toEqual([true, true]);
  expect(upstream.last.headers).toMatchObject({ ...PNG, 'content-length': '700000' });
  await call('Put', { body: new Blob([], { type: 'text/html' }) });
  expect(upstream.last.headers).toMatchObject({ 'content-type': 'application/octet-stream', 'content-length': '0' });
  await call('Put', { body: 'aGk=' });
  expect(String(upstream.last.body)).toBe('hi');
});

test('a form carries uploads beside text and base64', async () => {
  await call('Post', { body: { caption: 'cat', files: [photo(), 'aGk='] } });
  const { body, headers } = upstream.last;
  const sent = await new Response(body, { headers: { 'content-type': headers['content-type']! } }).formData();
  const [first, second] = sent.getAll('files') as File[];
  expect([sent.get('caption'), first.name, first.type, await second.text()]).toEqual([
    'cat',
    'a"\r\n.png',
    'image/png',
    'hi',
  ]);
  expect(Buffer.from(await first.arrayBuffer()).equals(BYTES)).toBe(true);
});

test('a reference that is wrong fails for good, and the service gets no request', async () => {
  upstream.reply = answer(200, PNG, BYTES);
  const { body: file } = await call('Get');
  upstream.reset();
  const wrong = [{ size: 256 * 1024 }, { size: 700_001 }, { id: `1-${'0'.repeat(36)}` }, { id: 'a' }];
  for (const change of wrong) {
    const body = { ...file, ...change };
    await expect(call('Put', { body })).rejects.toMatchObject({ code: 'non-retryable' });
    await expect(call('Post', { body: { files: [body] } })).rejects.toMatchObject({ code: 'non-retryable' });
  }
  expect(upstream.seen).toEqual([]);
});

test.for([
  ['as it is', answer(200, PNG, BYTES), BYTES],
  ['compressed', answer(200, { ...PNG, 'content-encoding': 'gzip' }, gzipSync(BYTES)), BYTES],
  ['empty', answer(200, PNG), Buffer.alloc(0)],
  [
    'ended by its connection',
    ({ socket }) =>
      socket!.end(Buffer.concat([Buffer.from('HTTP/1.0 200 OK\r\ncontent-type: image/png\r\n\r\n'), BYTES])),
    BYTES,
  ],
] as [string, Upstream['reply'], Buffer][])(
  'an answer that is %s is saved, whatever maxAnswer says',
  async ([, reply, bytes]) => {
    upstream.reply = reply;
    const { body, mismatches } = await call('Get');
    expect([body, mismatches]).toEqual([
      { id: expect.any(String), name: '', type: 'image/png', size: bytes.length },
      undefined,
    ]);
    expect((await shop.readUpload(body)).equals(bytes)).toBe(true);
  },
);

test('JSON stays JSON, an error stays an error, and an operation can keep base64', async () => {
  upstream.reply = json({ a: 1 });
  expect((await call('Either')).body).toEqual({ a: 1 });
  upstream.reply = answer(
    200,
    { 'content-type': 'application/pdf', 'content-disposition': 'inline; filename=a.pdf' },
    'hi',
  );
  expect((await call('Either')).body).toMatchObject({ name: 'a.pdf', size: 2 });
  upstream.reply = answer(200, PNG, 'hi');
  expect((await call('Old')).body).toBe('aGk=');
  upstream.reply = answer(404, {}, 'gone');
  await expect(call('Get')).rejects.toMatchObject({ upstream: { status: 404, body: 'gone' } });
});

test('an answer that cannot be expanded fails, and names its encoding', async () => {
  upstream.reply = answer(200, { ...PNG, 'content-encoding': 'gzip' }, BYTES);
  await expect(call('Get')).rejects.toThrow('the answer cannot be decoded as gzip');
});

test('an answer that breaks is a retryable failure, and a cancelled call closes its connection', async () => {
  const head = { ...PNG, 'content-length': 2 * BYTES.length };
  upstream.reply = (response) => response.writeHead(200, head).write(BYTES, () => response.socket!.end());
  await expect(call('Get')).rejects.toMatchObject({ retryable: true });

  const cancel = new AbortController();
  upstream.reply = (response) => response.writeHead(200, head).write(BYTES, () => cancel.abort());
  await expect(call('Get', {}, { signal: cancel.signal })).rejects.toMatchObject({ code: 'cancelled' });
  await vi.waitUntil(() => upstream.last.socket.destroyed, 10_000);
});

test.for([
  ['attachment; filename="a \\"b\\".pdf"', 'a "b".pdf'],
  [`attachment; filename="a.pdf"; filename*=UTF-8''%C3%A5.pdf`, 'å.pdf'],
  ['attachment; filename=../../etc/a.pdf; size=2', 'a.pdf'],
  ['inline', ''],
])('the name in %s is %j', ([header, name]) => expect(nameIn(header)).toBe(name));

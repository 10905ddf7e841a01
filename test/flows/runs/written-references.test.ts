import { createHmac, randomUUID } from 'node:crypto';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { plugin } from '../../support/project.ts';
import type { Json } from '../../support/riser.ts';
import { Site } from '../support/site.ts';
import { dial } from '../triggers/support/site.ts';

const code = `
  import { readUpload } from 'riser-host/plugin';
  export async function Read(input) {
    return { ...input, text: input.file && String(await readUpload(input.file)) };
  }`;
const reading = (path: string, route: object = {}, input = 't.body') => ({
  triggers: { t: { route: { path, method: 'POST', recorded: false, ...route } } },
  steps: { read: { activity: 'Read', input }, done: { reply: { body: 'read' } } },
});
const anyFile = { type: 'object', properties: { file: { type: 'object' } } };
const flows = {
  bare: reading('bare'),
  free: reading('free', { body: anyFile }),
  open: reading('open', { body: { type: 'object', properties: { a: {} }, additionalProperties: true } }),
  query: reading('query', { query: anyFile }, 't.query'),
  hook: {
    triggers: { t: { webhook: { path: 'hook', provider: 'github', secret: '${env:HOOK_SECRET}' } } },
    steps: { read: { activity: 'Read', input: 't.body' } },
  },
  talk: {
    triggers: { t: { socket: { path: 'talk', recorded: false } } },
    steps: { each: { forEach: 't.messages', activity: 'Read', input: 'item' } },
  },
};

let site: Site;
let file: Json;

function multipart(fields: Record<string, string | Blob>) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.set(name, value);
  return { method: 'POST', body };
}

beforeAll(async () => {
  site = new Site(flows, plugin('reader', code), '');
  await site.start({ env: { HOOK_SECRET: 'hook-secret' } });
  await site.order('activate');
  const { body } = await site.call('bare', multipart({ file: new Blob(['private words']) }));
  expect(body.text).toBe('private words');
  file = body.file;
});
afterAll(() => site.close());

test.for(['bare', 'free', 'open'])('the route %s takes an upload, and no written reference', async (path) => {
  expect((await site.call(path, multipart({ file: new Blob(['mine']) }))).body.text).toBe('mine');
  const escaped = file.id.replace(/./g, (each: string) => `\\u00${each.charCodeAt(0).toString(16)}`);
  const madeUp = { ...file, id: `${Date.now()}-${randomUUID()}` };
  const bodies = [{ file }, { file: { id: file.id } }, { file: madeUp }, `{"file":{"\\u0069d":"${escaped}"}}`];
  for (const body of bodies) {
    const answer = await site.post(path, body);
    expect([answer.status, answer.body.violations?.[0].path]).toEqual([400, '/file']);
  }
});

test('nor does one pass in a list, a field or a query', async () => {
  const written = JSON.stringify(file);
  const answers = await Promise.all([
    site.post('bare', { deep: [{ er: file }] }),
    site.call('bare', { method: 'POST', body: new URLSearchParams(file) }),
    site.call('free', { method: 'POST', body: new URLSearchParams({ file: written }) }),
    site.call('free', multipart({ file: written, other: new Blob(['mine']) })),
    site.post(`query?${new URLSearchParams({ file: written })}`),
    site.post(`bare?id=${file.id}`),
  ]);
  expect(answers.map(({ status }) => status)).toEqual(answers.map(() => 400));
});

test("nor in a webhook's body or a socket's message", async () => {
  const body = JSON.stringify({ file });
  const signature = `sha256=${createHmac('sha256', 'hook-secret').update(body).digest('hex')}`;
  const headers = { 'x-hub-signature-256': signature, 'x-github-delivery': randomUUID() };
  expect((await site.post('hook', body, { headers })).status).toBe(400);

  const caller = await dial(site.address('talk'));
  caller.socket.send(body);
  expect((await caller.closed).reason).toContain('/file is a reference');
});

test("a caller's own id of the same form is data, and so is an id under another name", async () => {
  const body = { order: { id: `${Date.now()}-${randomUUID()}`, name: 'tea' }, fileId: file.id };
  expect((await site.post('bare', body)).body).toEqual(body);
});

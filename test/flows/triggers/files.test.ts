// Files as the replies of routes, and the binary and refused messages of sockets.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { describe, expect, test, vi } from 'vitest';
import { WebSocket } from 'ws';
import type { Json } from '../../support/riser.ts';
import { activateForAll, inBothModes, MODES, Site } from '../support/site.ts';

const FILE = { type: 'string', format: 'binary' };
const form = { body: { type: 'object', required: ['file'], properties: { file: FILE } } };
const png = { 'content-type': "'image/png'" };

const sockets = MODES.flatMap(({ mode, recorded }) => {
  const message = {
    type: 'object',
    properties: { n: { type: 'integer' }, id: { type: 'string' }, pin: { type: 'string', 'x-secret': true } },
  };
  const mixed = {
    triggers: {
      t: { socket: { path: `mixed-${mode}`, recorded, message, binary: true, onError: 'continue', maxMessage: '1MB' } },
    },
    steps: {
      talk: {
        forEach: 't.messages',
        steps: {
          sound: { when: 'has(item.base64)', reply: { file: 'item.base64' } },
          stored: { when: 'has(item.pin) && item.n == 2', reply: { file: { id: 'item.pin' } } },
          held: {
            when: 'has(item.n) && item.n == 0',
            activity: 'Echo',
            input: { tag: `'${mode}'`, is: "'undone'" },
            undo: 'Note',
          },
          broken: { after: ['held'], activity: 'Quote', input: 'item' },
          text: { when: 'has(item.n) && item.n > 0', reply: { body: { n: 'item.n' } } },
        },
      },
      counted: { activity: 'Note', input: { tag: `'${mode}'`, is: "'ended'", failed: 'steps.talk.failed' } },
    },
  };
  return [[`mixed-${mode}`, mixed]];
});

const site = new Site({
  ...inBothModes({
    typed: { route: form, steps: { sent: { reply: { headers: png, body: 't.body.file' } } } },
    untyped: { steps: { sent: { reply: { headers: png, body: 't.body' } } } },
    same: { route: form, steps: { sent: { reply: { file: 't.body.file' } } } },
    keep: { route: form, steps: { sent: { reply: { body: 't.body.file' } } } },
    fetch: { route: { method: 'GET' }, steps: { sent: { reply: { file: { id: 't.query.file', name: "'a.bin'" } } } } },
    made: {
      steps: {
        made: { activity: 'Echo', input: 't.body' },
        sent: { reply: { status: 201, file: { base64: 'made.data', type: "'application/pdf'" } } },
      },
    },
  }),
  ...Object.fromEntries(sockets),
  bytes: {
    triggers: { t: { socket: { path: 'bytes', recorded: false, message: FILE } } },
    steps: { talk: { forEach: 't.messages', reply: { file: 'item' } } },
  },
});
activateForAll(site);

async function ask(path: string, init?: RequestInit) {
  const response = await fetch(site.address(path), init);
  const bytes = Buffer.from(await response.arrayBuffer());
  return { status: response.status, headers: Object.fromEntries(response.headers), bytes };
}

function upload(path: string, bytes: Buffer, name: string, type: string) {
  const body = new FormData();
  body.set('file', new Blob([new Uint8Array(bytes)], { type }), name);
  return ask(path, { method: 'POST', body });
}

async function connect(path: string) {
  const socket = new WebSocket(site.address(path).replace('http', 'ws'));
  const heard: Json[] = [];
  socket.on('message', (data: Buffer, isBinary) =>
    heard.push(isBinary ? data.toString('hex') : JSON.parse(String(data))),
  );
  const closed = once(socket, 'close').then(([code, reason]) => [code, String(reason)]);
  await once(socket, 'open');
  return { socket, heard, closed, hears: (count: number) => vi.waitUntil(() => heard.length >= count, 100_000) };
}

const picture = randomBytes(300_000);

describe.each(MODES)('in a $mode run', ({ mode }) => {
  test('an upload under a content type is sent as its bytes, with or without a schema', async () => {
    const typed = await upload(`typed-${mode}`, picture, 'cat.png', 'text/html');
    expect(typed.bytes.equals(picture)).toBe(true);
    expect(typed.headers).toMatchObject({
      'content-type': 'image/png',
      'content-length': '300000',
      'content-disposition': 'inline; filename="cat.png"',
      'x-content-type-options': 'nosniff',
    });
    const init = { method: 'POST', body: picture, headers: { 'content-type': 'image/png' } };
    expect((await ask(`untyped-${mode}`, init)).bytes.equals(picture)).toBe(true);
  });

  test('an uploaded page is a download in a sandbox, under its own name', async () => {
    const { headers, bytes } = await upload(`same-${mode}`, Buffer.from('<script>1</script>'), "på'.html", 'text/html');
    expect(String(bytes)).toBe('<script>1</script>');
    expect(headers).toMatchObject({
      'content-type': 'text/html',
      'content-disposition': `attachment; filename="p_'.html"; filename*=UTF-8''p%C3%A5%27.html`,
      'content-security-policy': 'sandbox',
    });
  });

  test('an earlier upload is sent by its id until it expires, and never by a written reference', async () => {
    const reference = JSON.parse(String((await upload(`keep-${mode}`, picture, 'a', 'image/png')).bytes));
    const path = `fetch-${mode}?file=${reference.id}`;
    expect((await ask(path)).bytes.equals(picture)).toBe(true);
    const head = await ask(path, { method: 'HEAD' });
    expect(head.headers).toMatchObject({ 'content-length': '300000', 'content-type': 'application/octet-stream' });
    expect((await site.post(`untyped-${mode}`, reference)).status).toBe(400);
    expect((await site.call(`fetch-${mode}?file=../../flows/bytes.yaml`)).status).toBe(404);

    rmSync(site.project.path('.riser/uploads', reference.id));
    const { status, body } = await site.call(path);
    expect([status, body.detail]).toEqual([404, 'the file does not exist, or has expired']);
    await site.host.logged(({ run, msg }) => run === body.runId && msg.includes('it has expired'));
  });

  test('base64 of any size is sent as its bytes, and other text is a failure', async () => {
    for (const bytes of [Buffer.alloc(0), randomBytes(10), randomBytes(1_700_000)]) {
      const body = JSON.stringify({ data: bytes.toString('base64') });
      const sent = await ask(`made-${mode}`, { method: 'POST', body, headers: { 'content-type': 'application/json' } });
      expect([sent.status, sent.headers['content-type']]).toEqual([201, 'application/pdf']);
      expect(sent.bytes.equals(bytes)).toBe(true);
    }
    for (const data of ['no base64!', '!'.repeat(400_000)])
      expect((await site.post(`made-${mode}`, { data })).body).toMatchObject({
        status: 500,
        runId: expect.any(String),
      });
  });

  test('a socket carries both kinds of message, and refuses some of them in their turn', async () => {
    const { id } = JSON.parse(String((await upload(`keep-${mode}`, picture, 'a', 'image/png')).bytes));
    const { socket, heard, closed, hears } = await connect(`mixed-${mode}`);
    const texts = ['{"n":"one"}', '{', '{"n":0,"pin":"hidden-pin"}', '{"n":1}', JSON.stringify({ n: 2, pin: id })];
    for (const message of [Buffer.from([0, 255]), Buffer.alloc(0), picture, ...texts]) socket.send(message);
    await hears(9);
    const violations = [expect.objectContaining({ path: '/n' })];
    expect(heard.slice(0, 7)).toEqual([
      '00ff',
      '',
      picture.toString('hex'),
      { error: { code: 'bad-input', message: expect.any(String), violations, index: 3 } },
      { error: expect.objectContaining({ code: 'bad-input', index: 4 }) },
      {
        error: {
          code: 'step-failed',
          message: 'the message could not be handled',
          index: 5,
          runId: expect.any(String),
        },
      },
      { n: 1 },
    ]);
    expect(heard.slice(7)).toEqual(expect.arrayContaining([picture.toString('hex'), { n: 2 }]));
    socket.close();
    await closed;
    expect(await site.noted(mode, 'ended')).toMatchObject({ failed: 1 });
    expect(site.notes(mode).map(({ is }) => is)).toEqual(['undone', 'ended']);

    const { runId } = heard[5].error;
    const shown = await vi.waitUntil(async () => {
      const text = JSON.stringify(await site.pathOf(runId));
      return text.includes('cannot take') && text;
    }, 100_000);
    expect(shown).not.toContain('hidden-pin');
  });
});

test('a socket that takes only binary messages closes at text', async () => {
  const { socket, heard, closed, hears } = await connect('bytes');
  socket.send(Buffer.from([1, 2]));
  await hears(1);
  socket.send('text');
  expect([heard, await closed]).toEqual([['0102'], [1003, 'messages are binary']]);
});

test("the routes' document describes a file as bytes", async () => {
  const { paths } = (await site.host.request('/v1/routes/openapi.json')).body;
  expect(paths['/typed-recorded'].post.responses[200].content).toEqual({ 'image/png': { schema: FILE } });
  expect(paths['/same-recorded'].post.responses[200].content).toEqual({ '*/*': { schema: FILE } });
  expect(paths['/made-recorded'].post.responses[201].content).toEqual({ 'application/pdf': { schema: FILE } });
});

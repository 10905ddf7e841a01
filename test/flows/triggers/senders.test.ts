import { createHmac, hash } from 'node:crypto';
import { once } from 'node:events';
import { brotliCompressSync, deflateRawSync, deflateSync, gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { WebSocket } from 'ws';
import type { Json } from '../../support/riser.ts';
import { activateForAll } from '../support/site.ts';
import { hmac, TriggerSite } from './support/site.ts';

const KEY = Buffer.from('a key for standard webhooks');
const [SECRET, VERIFY, API_KEY] = ['the-signing-secret', 'the-verify-token', 'the/api+key=='];
const env = { SECRET, VERIFY, API_KEY, STANDARD: `whsec_${KEY.toString('base64')}` };
const PUBLIC_URL = 'https://hooks.example.com:8443/in';
const FORM = 'application/x-www-form-urlencoded';

const webhook = (path: string, provider: unknown = path, more = {}) => [
  path,
  { triggers: { t: { webhook: { path, provider, secret: '${env:SECRET}', ...more } } }, result: 't' },
];
const socket = (path: string, auth: object) => [
  path,
  {
    triggers: { t: { socket: { path, recorded: false, auth } } },
    steps: { seen: { reply: { body: { headers: 't.headers', query: 't.query' } } } },
  },
];
const typed = { properties: { n: { type: 'integer' }, tags: { type: 'array', items: { type: 'string' } } } };

const site = new TriggerSite(
  Object.fromEntries([
    ...['slack', 'shopify', 'zoom', 'telegram', 'twilio'].map((name) => webhook(name)),
    webhook('svix', 'svix', { secret: '${env:STANDARD}' }),
    webhook('gitlab', 'gitlab', { secret: ['${env:SECRET}', '${env:STANDARD}'] }),
    webhook('meta', 'meta', { verifyToken: '${env:VERIFY}' }),
    webhook('own', {}, { maxBody: '1MB' }),
    webhook('typed', {}, { body: { type: 'object', ...typed } }),
    webhook('xml', {}, { body: { type: 'string' } }),
    webhook('inside', { field: 'proof.hmac', signed: '{id}:{body.paid}', idField: 'proof.id' }),
    socket('key', { apiKey: { secret: '${env:API_KEY}' } }),
    socket('jwt', { jwt: { secret: '${env:SECRET}' } }),
    socket('hmac', { hmac: { secret: '${env:SECRET}', timestampHeader: 'x-time' } }),
    [
      'route',
      { triggers: { t: { route: { path: 'route', recorded: false } } }, steps: { r: { reply: { body: 't.body' } } } },
    ],
  ]),
);
activateForAll(site, { env, args: ['--public-url', PUBLIC_URL] });

const now = (offset = 0) => Math.floor(Date.now() / 1000) + offset;
const mac = (body: string | Buffer) => createHmac('sha256', SECRET).update(body).digest('hex');

/** As bytes, so that `fetch` adds no content type. */
const post = (path: string, body: string | Buffer, headers: object = {}) =>
  site.call(path, { method: 'POST', body: Buffer.from(body), headers: headers as never });

type Answer = Awaited<ReturnType<typeof post>>;

async function eventOf({ status, text, headers }: Answer): Promise<Json> {
  expect(status, text).toBe(200);
  return ((await site.temporal.workflow.getHandle(headers.get('riser-run')!).result()) as Json).result.value;
}

const standard = (brand: string) => (body: string, id: string, time: number) => ({
  [`${brand}-id`]: id,
  [`${brand}-timestamp`]: time,
  [`${brand}-signature`]: `v1,${hmac(KEY, `${id}.${time}.${body}`, 'base64')}`,
});
const zoom = (body: string, _id = '', time = now()) => ({
  'x-zm-request-timestamp': time,
  'x-zm-signature': `v0=${mac(`v0:${time}:${body}`)}`,
});
const shopify = (body: string, id: string) => ({
  'x-shopify-hmac-sha256': hmac(SECRET, body, 'base64'),
  'x-shopify-event-id': id,
  'x-shopify-topic': 'orders/create',
});

describe.concurrent('a sender', () => {
  test.for<[string, string, (body: string, id: string, time: number) => object]>([
    ['svix', 'signature', standard('svix')],
    ['gitlab', 'signature', standard('webhook')],
    ['gitlab', 'token', (_body, id) => ({ 'x-gitlab-token': SECRET, 'idempotency-key': id })],
    ['shopify', 'signature', shopify],
    ['zoom', 'signature', zoom],
    ['telegram', 'token', () => ({ 'x-telegram-bot-api-secret-token': SECRET })],
    ['meta', 'signature', (body) => ({ 'x-hub-signature-256': `sha256=${mac(body)}`, 'x-hub-signature': 'sha1=0' })],
  ])('like %s, with its %s, starts one run for a delivery and its retry', async ([path, proof, headersFor]) => {
    const [one, two] = [1, 2].map((n) => JSON.stringify({ update_id: n, proof })) as [string, string];
    const headers = Object.entries(headersFor(one, 'a', now()));
    const isProof = (name: string) => /signature|hmac|token/.test(name);
    const wrong = headers.map(([name, value]) => [name, isProof(name) ? value.replace(/.(...)$/, '!$1') : value]);
    expect((await post(path, one, Object.fromEntries(wrong))).status).toBe(401);
    expect((await post(path, one)).status).toBe(401);

    const event = await eventOf(await post(path, one, Object.fromEntries(headers)));
    expect(event.body).toEqual(JSON.parse(one));
    expect(Object.keys(event.headers).filter(isProof)).toEqual([]);
    expect((await post(path, one, headersFor(one, 'a', now(5)))).headers.get('riser-repeat')).toBe('true');
    expect((await post(path, two, headersFor(two, 'b', now()))).headers.get('riser-repeat')).toBe('false');
  });

  test('like Shopify keeps each topic of an event, and loses none to a replay that has its id', async () => {
    const repeats = [];
    for (const [body, topic] of [
      ['{"old":1}', 'orders/create'],
      ['{"new":1}', 'orders/create'],
      ['{"new":1}', 'orders/paid'],
    ] as const) {
      const { headers } = await post('shopify', body, { ...shopify(body, 'event'), 'x-shopify-topic': topic });
      repeats.push(headers.get('riser-repeat'));
    }
    expect(repeats).toEqual(['false', 'false', 'false']);
  });

  const twilio = (text: string) => ({ 'x-twilio-signature': createHmac('sha1', SECRET).update(text).digest('base64') });

  test('like Twilio signs the public address and the sorted fields, and gets TwiML', async () => {
    const form = 'To=%2B1&Body=caf%C3%A9+5&Media=b&Media=a';
    const send = (base: string, body = form, more = {}) =>
      post('twilio?line=2', body, {
        'content-type': FORM,
        ...twilio(`${base}/connect/local/twilio?line=2Bodycafé 5MediaaMediabTo+1`),
        ...more,
      });
    const first = await send(PUBLIC_URL);
    expect([first.headers.get('content-type'), first.text]).toEqual([
      'text/xml',
      expect.stringMatching('<Response/>$'),
    ]);
    expect((await eventOf(first)).body).toEqual({ To: '+1', Body: 'café 5', Media: ['b', 'a'] });
    const reordered = form.split('&').reverse().join('&');
    const replay = await send('https://hooks.example.com/in', reordered, { 'i-twilio-idempotency-token': 'another' });
    expect(replay.headers.get('riser-repeat')).toBe('true');
    expect((await send(PUBLIC_URL, `${form}&More=1`)).status).toBe(401);
    expect((await send('https://other.example', form, { 'x-forwarded-host': 'other.example' })).status).toBe(401);
  });

  test('like Twilio signs JSON by its hash in the address', async () => {
    const send = (path: string, body: string) => post(path, body, twilio(`${PUBLIC_URL}/connect/local/${path}`));
    const path = `twilio?bodySHA256=${hash('sha256', '{"n":1}')}`;
    for (const other of ['{"n":2}', '']) expect((await send(path, other)).status).toBe(401);
    expect((await send('twilio', '{"n":1}')).status).toBe(401);
    expect((await eventOf(await send(path, '{"n":1}'))).body).toEqual({ n: 1 });
  });

  test('may sign some fields, in a field', async () => {
    const send = (paid: boolean) => post('inside', JSON.stringify({ paid, proof: { id: 7, hmac: mac('7:false') } }));
    expect([(await send(true)).status, (await post('inside', '{')).status]).toEqual([401, 401]);
    expect((await eventOf(await send(false))).deliveryId).toBe('7');
  });
});

describe.concurrent('a challenge', () => {
  test("of Meta's is echoed as text, for the verify token only", async () => {
    const ask = (token: string) =>
      site.call(`meta?hub.mode=subscribe&hub.verify_token=${token}&hub.challenge=<b>{signature}`);
    const { text, headers } = await ask(VERIFY);
    expect(text).toBe('<b>{signature}');
    expect(Object.fromEntries(headers)).toMatchObject({
      'content-type': 'text/plain; charset=utf-8',
      'x-content-type-options': 'nosniff',
    });
    for (const refused of [ask(SECRET), ask(''), site.call('meta')]) expect((await refused).status).toBe(403);
    expect((await site.call('zoom')).status).toBe(405);
  });

  test("of Zoom's is signed only if Zoom has signed it, and it is a plain token", async () => {
    const challenge = (plainToken: string) =>
      JSON.stringify({ event: 'endpoint.url_validation', payload: { plainToken } });
    const [plain, crafted] = [challenge('q-8_x'), challenge(`v0:${now()}:{}`)];
    expect((await post('zoom', plain, zoom(plain))).body).toEqual({
      plainToken: 'q-8_x',
      encryptedToken: mac('q-8_x'),
    });
    expect((await post('zoom', plain)).status).toBe(401);
    expect((await post('zoom', plain, zoom(plain, '', now(-400)))).status).toBe(401);
    expect((await post('zoom', crafted, zoom(crafted))).status).toBe(400);
  });

  test("of Slack's may be unsigned only to check TLS, and then starts no run", async () => {
    const check = await post('slack', 'ssl_check=1&token=t&command=%2Fgo&trigger_id=1', { 'content-type': FORM });
    expect([check.status, check.text, check.headers.get('riser-run')]).toEqual([200, '', null]);
    expect((await post('slack', '{"type":"url_verification","challenge":"abc"}')).status).toBe(401);
    expect((await post('slack', '{"ssl_check":1,"type":"url_verification","challenge":"abc"}')).text).toBe('');
  });
});

describe.concurrent('a body', () => {
  const send = (body: string | Buffer, headers: object, signed = body, path = 'own') =>
    post(path, body, { 'x-signature': mac(signed), ...headers });
  const json = '{"name":"café 5€"}';
  const latin = (text: string) => Buffer.from(text, 'latin1');

  test.for<[string, (text: string) => Buffer]>([
    ['GZIP', gzipSync],
    ['deflate', deflateSync],
    ['deflate', deflateRawSync],
    ['br', brotliCompressSync],
    ['gzip, br', (text) => brotliCompressSync(gzipSync(text))],
    ['', gzipSync],
    ['gzip', (text) => Buffer.from(text)],
  ])('with the coding "%s" is expanded, whether it was signed before or after', async ([coding, compress]) => {
    const [bytes, headers] = [compress(json), { 'content-encoding': coding }];
    expect((await eventOf(await send(bytes, headers, json))).body).toEqual({ name: 'café 5€' });
    expect((await send(bytes, headers)).status).toBe(200);
    expect((await send(bytes, headers, 'another')).status).toBe(401);
  });

  test('is held to the limit once it is expanded', async () => {
    const headers = { 'content-encoding': 'gzip' };
    const large = JSON.stringify({ update_id: 1, pad: 'x'.repeat(900_000) });
    const repeats = [];
    for (const level of [1, 9]) {
      const answer = await post('zoom', gzipSync(large, { level }), { ...headers, ...zoom(large) });
      repeats.push(answer.headers.get('riser-repeat'));
    }
    expect(repeats).toEqual(['false', 'true']);
    const gigabyte = Buffer.concat(Array(500).fill(gzipSync(Buffer.alloc(2_000_000))));
    expect((await send(gigabyte, headers)).body).toMatchObject({
      status: 413,
      detail: expect.stringMatching('expands'),
    });
    expect((await send(gzipSync(json).subarray(0, -9), headers)).status).toBe(400);
  });

  const MULTIPART = 'multipart/form-data; boundary=b';
  const part = (headers: string, text: string) =>
    `--b\r\ncontent-disposition: form-data; name="name"${headers}\r\n\r\n${text}\r\n--b--\r\n`;

  test('has each part read by its own charset, and is refused if one has no name', async () => {
    const first = part('\r\ncontent-type: text/plain; charset=shift_jis', '\x83e').replace('--b--\r\n', '');
    const both = latin(first + part('', '\xC3\xA9').replace('"name"', '"\xC3\xA0"'));
    expect((await post('route', both, { 'content-type': MULTIPART })).body).toEqual({ name: 'テ', à: 'é' });
    for (const other of ['', ' filename="a.txt"']) {
      const { status, body } = await send(part('', 'a').replace(' name="name"', other), { 'content-type': MULTIPART });
      expect([status, body.detail]).toEqual([400, 'a part of the form has no name']);
    }
  });

  test.for<[string | undefined, string | Buffer]>([
    [undefined, json],
    [FORM, json],
    ['application/octet-stream', `\uFEFF${json}`],
    ['application/json; charset=ISO-8859-15', latin('{"name":"café 5\xA4"}')],
    ['application/json; charset=ISO-8859-1', json],
    ['application/json; charset=cp1252', latin('{"name":"café 5\x80"}')],
    ['application/json; charset=UTF-16', Buffer.from(`\uFEFF${json}`, 'utf16le')],
    ['text/plain; charset="utf-16"', Buffer.from(json, 'utf16le').swap16()],
    [`${FORM}; charset=windows-1252`, 'name=caf%E9+5%80'],
    ['Application/X-WWW-Form-Urlencoded', `payload=${encodeURIComponent(json)}`],
    ['application/json', 'name=caf%C3%A9+5%E2%82%AC'],
    [MULTIPART, part('', 'café 5€')],
    [MULTIPART, latin(part('\r\ncontent-type: text/plain; charset=windows-1252', 'café 5\x80'))],
    [`${MULTIPART}; charset=ISO-8859-15`, latin(part('', 'café 5\xA4'))],
    [MULTIPART, part('\r\ncontent-transfer-encoding: base64', Buffer.from('café 5€').toString('base64'))],
    [MULTIPART, part('\r\ncontent-transfer-encoding: quoted-printable', 'caf=C3=A9 =\r\n5=E2=82=AC')],
  ])('of the type %s is read as its sender meant it (%#)', async ([type, body]) => {
    expect((await eventOf(await send(body, type ? { 'content-type': type } : {}))).body).toEqual({ name: 'café 5€' });
  });

  test.for<[string, string | Buffer]>([
    ['application/json', latin('{"name":"café"}')],
    ['application/json; charset=utf-8', latin(`{"name":"café","pad":"${'x'.repeat(300_000)}"}`)],
    [FORM, 'name=caf%E9'],
    [MULTIPART, latin(part('', 'é'))],
  ])('of the type %s is refused if it is not UTF-8 (%#)', async ([type, body]) => {
    const refusal = { status: 400, body: { detail: expect.stringContaining('the body is not UTF-8 text') } };
    expect(await send(body, { 'content-type': type })).toMatchObject(refusal);
    expect(await post('route', body, { 'content-type': type })).toMatchObject(refusal);
  });

  test('takes the types of its schema', async () => {
    const form = 'n=2&tags=one&other=1';
    expect((await eventOf(await send(form, { 'content-type': FORM }, form, 'typed'))).body).toEqual({
      n: 2,
      tags: ['one'],
    });
    expect((await eventOf(await send('<a/>', { 'content-type': 'text/xml' }, '<a/>', 'xml'))).body).toBe('<a/>');
    expect((await send('<a/>', { 'content-type': 'text/xml' })).status).toBe(400);
    expect((await send(latin('"é"'), { 'content-type': 'application/json; charset=nothing' })).status).toBe(400);
  });

  test('of a route may name its charset too', async () => {
    const { body } = await post('route', 'name=caf%E9+5%A4', { 'content-type': `${FORM}; charset=ISO-8859-15` });
    expect(body).toEqual({ name: 'café 5€' });
    const inField = await post('route', 'name=caf%E9&charset=windows-1252', { 'content-type': FORM });
    expect(inField.body).toEqual({ name: 'café', charset: 'windows-1252' });
  });
});

describe.concurrent('a client that cannot set headers', () => {
  const part = (value: object) => Buffer.from(JSON.stringify(value)).toString('base64url');
  const claims = `${part({ alg: 'HS256' })}.${part({ sub: 'ann' })}`;
  const token = `${claims}.${createHmac('sha256', SECRET).update(claims).digest('base64url')}`;
  const time = now();

  async function open(path: string, protocols: string[] = [], headers = {}) {
    const client = new WebSocket(site.address(path).replace(/^http/, 'ws'), protocols, { headers });
    const [message] = await once(client, 'message');
    return { protocol: client.protocol, text: String(message), query: JSON.parse(String(message)).query };
  }

  test.for([
    ['key?room=1', encodeURIComponent(API_KEY)],
    ['jwt?room=1', token],
    [`hmac?room=1&x-time=${time}`, mac(`${time}.`)],
  ] as const)('opens %s by subprotocol or by query, and no run sees how', async ([path, credential]) => {
    const byQuery = `${path}&access_token=${credential}`;
    const opened = [
      await open(path, ['bearer', credential]),
      await open(path, ['bearer', credential, 'chat']),
      await open(byQuery, [], { 'x-forwarded-uri': byQuery, authorization: 'Basic cHJveHk=' }),
    ];
    expect(opened.map(({ protocol }) => protocol)).toEqual(['bearer', 'chat', '']);
    for (const { text, query } of opened) {
      expect(query.room).toBe('1');
      expect(text).not.toContain(credential);
      expect(text).not.toContain('access_token');
    }
    await expect(open(path, ['bearer', `x${credential}`])).rejects.toThrow('401');
    await expect(open(path, ['bearer'])).rejects.toThrow('401');
    await expect(open(`${path}&access_token=`)).rejects.toThrow('401');
  });

  test('takes nothing from a client whose header admits it', async () => {
    expect((await open('key?access_token=other', [], { 'x-api-key': API_KEY })).query).toEqual({
      access_token: 'other',
    });
  });
});

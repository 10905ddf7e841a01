import { createHmac, generateKeyPairSync, sign } from 'node:crypto';
import { expect, test } from 'vitest';
import { schemeFormat, type WrittenScheme } from '../../../src/flows/triggers/webhook/scheme.ts';
import { Sender, urlsOf } from '../../../src/flows/triggers/webhook/sender.ts';
import type { Delivery } from '../../../src/flows/triggers/webhook/signature.ts';
import { compile } from '../support/compile.ts';
import { hmac } from './support/site.ts';

const BODY = '{"n":1}';
const now = Math.floor(Date.now() / 1000);

function delivery(headers: object, body = BODY, more: Partial<Delivery> = {}): Delivery {
  const urls = ['https://example.com/hook'];
  return { method: 'POST', headers: { ...headers }, search: '', urls, body: Buffer.from(body), fields: {}, ...more };
}

const senderOf = (scheme: WrittenScheme, secret = 'key') => new Sender(schemeFormat.parse(scheme), [secret]);

async function keyOf(sender: Sender, sent: Delivery) {
  return (await sender.identify(sent, (await sender.match(sent))!)).key;
}

test("Twilio's address is tried without its port, and its fields are sorted", async () => {
  const signature = createHmac('sha1', 'key').update('https://example.com/sms?b=1Body+1Toann').digest('base64');
  const urls = urlsOf({ url: '/sms?b=1', headers: {} }, 'https://example.com:8443');
  const sent = delivery({ 'x-twilio-signature': signature }, 'To=ann&Body=%2B1', { urls });
  expect(await new Sender('twilio', ['other', 'key']).match(sent)).toMatchObject({ key: 1 });
});

test('deliveries that lack the field of dedupe are told apart by their bodies', async () => {
  const sender = senderOf({ dedupe: '{body.order.id}' });
  const keys = ['{"a":1}', '{"a":2}', '{"a":1}'].map((body) =>
    keyOf(sender, delivery({ 'x-signature': hmac('key', body) }, body)),
  );
  const [first, second, repeat] = await Promise.all(keys);
  expect([second === first, repeat === first]).toEqual([false, true]);
});

test('a sender that signs only an id and a time starts one run for each signature', async () => {
  const sender = senderOf({ field: 'sig', timestampField: 'at', idField: 'token', signed: '{timestamp}{id}' });
  const fields = { sig: hmac('key', `${now}t1`), at: String(now), token: 't1' };
  expect(await keyOf(sender, delivery({}, '{"a":1}', { fields }))).toBe(
    await keyOf(sender, delivery({}, '{}', { fields })),
  );
});

const [ed, ec, rsa] = [
  generateKeyPairSync('ed25519'),
  generateKeyPairSync('ec', { namedCurve: 'P-256' }),
  generateKeyPairSync('rsa', { modulusLength: 1024 }),
];
const der = { format: 'der', type: 'spki' } as const;
const iso = new Date().toISOString();

test.for<[WrittenScheme, object, string?]>([
  [
    { layout: 'ts={timestamp};h1={signature}', signed: '{timestamp}:{body}' },
    { 'x-signature': `h1=${'0'.repeat(64)}; h1=${hmac('key', `${now}:${BODY}`)}; ts=${now}` },
  ],
  [{ layout: '{signature}.{timestamp}' }, { 'x-signature': `${hmac('key', `${now}000.${BODY}`)}.${now}000` }],
  [
    { layout: 'HMAC id="{id}", sig="{signature}"', signed: '{id}\n{body}', encoding: 'base64' },
    { 'x-signature': `HMAC id="7", sig="${hmac('key', `7\n${BODY}`, 'base64')}"` },
  ],
  [
    { signed: '{method}{url}{body}{timestamp}', timestampHeader: 'X-Time' },
    { 'x-time': iso, 'x-signature': hmac('key', `POSThttps://example.com/hook${BODY}${iso}`).toUpperCase() },
  ],
  [
    { signed: '{header.X-Nonce}{path}{body}', algorithm: 'sha512', encoding: 'base64url', secretEncoding: 'hex' },
    {
      'x-nonce': '{body}',
      'x-signature': createHmac('sha512', Buffer.alloc(8, 1)).update(`{body}/hook${BODY}`).digest('base64url'),
    },
    '01'.repeat(8),
  ],
  [
    { algorithm: 'ed25519', secretEncoding: 'hex' },
    { 'x-signature': sign(null, Buffer.from(BODY), ed.privateKey).toString('hex') },
    ed.publicKey.export(der).subarray(-32).toString('hex'),
  ],
  [
    { algorithm: 'ecdsa-sha256', encoding: 'base64', secretEncoding: 'base64' },
    { 'x-signature': sign('sha256', Buffer.from(BODY), ec.privateKey).toString('base64') },
    ec.publicKey.export(der).toString('base64'),
  ],
  [
    { algorithm: 'rsa-sha256' },
    { 'x-signature': sign('sha256', Buffer.from(BODY), rsa.privateKey).toString('hex') },
    String(rsa.publicKey.export({ format: 'pem', type: 'spki' })),
  ],
])('the scheme %j admits what is signed by it, and nothing else', async ([scheme, headers, secret]) => {
  const sender = senderOf(scheme, secret);
  expect(await sender.match(delivery(headers))).toBeDefined();
  for (const other of [delivery(headers, '{"n":2}'), delivery({}), delivery({ ...headers, 'x-signature': 'zz' })])
    expect(await sender.match(other)).toBeUndefined();
});

test('a secret of the wrong form is refused, and not quoted', () => {
  expect(() => new Sender('svix', ['not base64!'])).toThrow(/^the secret must be whsec_ and then base64$/);
  expect(() => senderOf({ algorithm: 'ed25519' })).toThrow('a public key for ed25519, in PEM');
});

test('an id that is not signed cannot take the run of another delivery', async () => {
  const sent = (body: string) => delivery({ 'x-id': '7', 'x-signature': hmac('key', body) }, body);
  const sender = senderOf({ signed: '{body}', idHeader: 'x-id' });
  expect(await keyOf(sender, sent('1'))).toBe(await keyOf(sender, sent('1')));
  expect(await keyOf(sender, sent('1'))).not.toBe(await keyOf(sender, sent('2')));
  expect(await keyOf(senderOf({ idHeader: 'x-id' }), sent('1')), 'as in release 0.1.0').toBe('7');
});

test("the answer to an unsigned challenge is never a delivery's signature", async () => {
  const sender = senderOf({ challenge: { method: 'GET', sign: 'query.crc', answer: '{signature}' } });
  const ask = (crc: string) =>
    sender.challenged(delivery({}, '', { method: 'GET', search: String(new URLSearchParams({ crc })) }))!.text;
  expect(() => ask(BODY)).toThrow('query.crc is not a plain token');
  expect(ask('123')).toBe(hmac('key', '123'));
  expect(await sender.match(delivery({ 'x-signature': ask('123') }, '123'))).toBeUndefined();
});

test('a token in the query stays out of the headers that a proxy copies it to', async () => {
  const sender = senderOf({ algorithm: 'token', parameter: 'token' });
  expect(await sender.match(delivery({}, BODY, { search: 'token=key' }))).toBeDefined();
  expect(await sender.match(delivery({}, BODY, { search: 'token=' }))).toBeUndefined();
  expect(sender.visible({ 'x-original-uri': '/hook?token=key', accept: '*/*' })).toEqual({ accept: '*/*' });
});

test("only a host without a public address believes a request's word for its origin", () => {
  const request = { url: '/a', headers: { host: 'inner:7401', 'x-forwarded-host': 'outer' } };
  expect(urlsOf(request, 'https://example.com/in/')).toEqual([
    'https://example.com/in/a',
    'https://example.com:443/in/a',
  ]);
  expect(urlsOf(request)).toEqual(['https://outer/a', 'https://outer:443/a', 'http://outer/a', 'http://outer:80/a']);
});

test.for([
  [{ signed: '{timestmp}.{body}' }, 'signed has {timestmp}', 'Did you mean timestamp?'],
  [{ signed: '{url}' }, 'has no part of the body'],
  [{ signed: '{id}.{body}' }, 'nothing says where that is'],
  [{ signed: '{timestamp}.{body}' }, 'nothing says where that is'],
  [{ signed: '{url}', bodyHash: 'header.digest' }, 'bodyHash is not signed'],
  [{ layout: 't={timestamp}' }, 'has no {signature}'],
  [{ layout: '{signature}', prefix: 'v1=' }, 'cannot go with layout'],
  [{ algorithm: 'token', field: 'token' }, 'would put the token in the event'],
  [{ algorithm: 'sha265' }, 'algorithm must be one of', 'Did you mean sha256?'],
  [{ layuot: 'v1={signature}' }, 'has no key "layuot"', 'layout'],
  [{ challenge: { answer: 'ok' } }, 'has no when'],
  [{ challenge: { when: { type: 'ping' } } }, 'must be a place in the request'],
  [{ challenge: { method: 'GET', anser: 'ok' } }, 'has no key "anser"'],
  [[{}, { challenge: { method: 'GET', answer: '{signature}' } }], 'needs both sign'],
] as const)('the scheme %j is refused', ([provider, message, remedy = '']) => {
  expect(compile({ triggers: { t: { webhook: { path: 'a', provider, secret: '${env:A}' } } } }).problems).toMatchObject(
    [{ message: expect.stringContaining(message), remedy: expect.stringContaining(remedy) }],
  );
});

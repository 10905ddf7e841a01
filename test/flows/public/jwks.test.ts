import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { SignJWT } from 'jose';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { compile } from '../support/compile.ts';
import { Site } from '../support/site.ts';

const [current, next, stranger] = [1, 2, 3].map(() => generateKeyPairSync('ec', { namedCurve: 'P-256' }));
const keys = Object.entries({ current, next }).map(([kid, pair]) => ({
  ...pair.publicKey.export({ format: 'jwk' }),
  kid,
}));
const OUTAGES = ['failing', 'garbled', 'cut'];
let isMended = false;
const issuer = createServer(({ url }, response) => {
  if (url === '/keys' || isMended) response.end(JSON.stringify({ keys }));
  else if (url === '/cut') response.destroy();
  else response.writeHead(url === '/failing' ? 500 : 200).end('<html>');
});
let site: Site;

beforeAll(async () => {
  await once(issuer.listen(0, '127.0.0.1'), 'listening');
  const trusting = (path: string) => {
    const jwks = `http://127.0.0.1:${(issuer.address() as AddressInfo).port}/${path}`;
    const route = { path, recorded: false, auth: { jwt: { jwks, issuer: 'us', audience: 'cards' } } };
    return [path, { triggers: { t: { route } }, steps: { out: { reply: { body: 't.claims.iss' } } } }];
  };
  site = new Site(Object.fromEntries(['keys', ...OUTAGES].map(trusting)), {}, '');
  await site.start();
  await site.order('activate');
});

afterAll(async () => {
  issuer.close();
  await site.close();
});

const inSeconds = (seconds: number) => Math.floor(Date.now() / 1000) + seconds;

async function call({ path = 'keys', header = { kid: 'current' } as object, key = current.privateKey, ...claims }) {
  const token = new SignJWT({ iss: 'us', aud: 'cards', exp: inSeconds(600), ...claims });
  const authorization = `Bearer ${await token.setProtectedHeader({ alg: 'ES256', ...header }).sign(key)}`;
  return site.call(path, { headers: { authorization } });
}

test('a token of the issuer for this audience is let in, though the clocks differ a little', async () => {
  const unnamed = { header: {}, key: next.privateKey };
  for (const good of [{}, { aud: ['other', 'cards'] }, { nbf: inSeconds(20) }, { exp: inSeconds(-5) }, unnamed])
    expect(await call(good)).toMatchObject({ status: 200, body: 'us' });
});

test('any other token gets a bare 401', async () => {
  const wrongClaims = [
    { aud: 'other' },
    { aud: undefined },
    { exp: undefined },
    { exp: inSeconds(-300) },
    { iss: 'them' },
  ];
  const wrongKeys = [
    { header: { kid: 'retired' } },
    { key: stranger.privateKey },
    { header: {}, key: stranger.privateKey },
  ];
  for (const wrong of [...wrongClaims, { nbf: inSeconds(300) }, ...wrongKeys])
    expect(await call(wrong)).toMatchObject({ status: 401, text: '' });
});

test('a key set that cannot be fetched is a logged 503, until it can', async () => {
  for (const path of OUTAGES) {
    expect(await call({ path })).toMatchObject({ status: 503, body: { code: 'issuer-unavailable', retryable: true } });
    await site.host.logged(({ flow, msg }) => flow === path && /key set/.test(msg));
    expect((await site.call(path)).status).toBe(401);
  }
  isMended = true;
  expect((await call({ path: 'failing' })).status).toBe(200);
});

test.for(['route', 'socket'])('a %s with jwks and no audience is refused', (kind) => {
  const t = { [kind]: { path: 'a', auth: { jwt: { jwks: 'https://issuer.example/keys' } } } };
  expect(compile({ triggers: { t } }).problems).toMatchObject([{ message: expect.stringContaining('no audience') }]);
});

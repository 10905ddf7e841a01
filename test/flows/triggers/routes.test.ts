import { createHmac, generateKeyPairSync, hash, randomBytes } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { connect } from 'node:net';
import { gzipSync } from 'node:zlib';
import { SignJWT } from 'jose';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { runOf, Site } from '../support/site.ts';

const text = { type: 'string' };
const binary = { ...text, format: 'binary' };
const pair = generateKeyPairSync('ec', { namedCurve: 'P-256' });
const env = { KEY: 'key-one', OLD_KEY: 'key-two', JWT_SECRET: 's'.repeat(32) };

const ROUTES = {
  any: { path: 'any/{first}/x/{second}' },
  count: { path: 'cards/count', method: 'GET' },
  card: { path: 'cards/{id}', method: ['GET', 'delete'] },
  typed: {
    path: 'typed',
    method: 'POST',
    query: { type: 'object', properties: { limit: { type: 'integer', default: 5 } } },
    body: {
      type: 'object',
      required: ['title'],
      properties: {
        title: text,
        votes: { type: 'integer' },
        done: { type: 'boolean' },
        tags: { type: 'array', items: text },
      },
    },
  },
  small: { path: 'small', maxBody: '1KB' },
  strictFile: {
    path: 'strict-file',
    body: {
      type: 'object',
      required: ['title'],
      properties: { title: text, file: binary, more: { type: 'array', maxItems: 2, items: binary } },
    },
  },
  wholeFile: { path: 'whole-file', body: binary, maxBody: '1KB' },
  keyed: { path: 'keyed', auth: { apiKey: { secret: ['${env:KEY}', '${env:OLD_KEY}'], header: 'X-Token' } } },
  signed: { path: 'signed', auth: { hmac: { secret: '${env:KEY}', prefix: 'sha256=', timestampHeader: 'x-time' } } },
  token: { path: 'token', auth: { jwt: { secret: '${env:JWT_SECRET}', audience: 'cards' } } },
  pem: { path: 'pem', auth: { jwt: { publicKey: '${file:../key.pem}' } } },
  shared: { path: 'shared', method: 'PUT', cors: { origins: ['https://app.example.com'] } },
  limited: { path: 'limited', rateLimit: { requests: 2, per: '1h', by: 'header:x-forwarded-for' } },
};

const single = (route: object, steps: object) => ({ triggers: { t: { route } }, steps });
let site: Site;

beforeAll(async () => {
  const names = Object.keys(ROUTES);
  const flows = {
    // Each of these answers with its name and its event.
    mirror: {
      triggers: Object.fromEntries(
        Object.entries(ROUTES).map(([name, route]) => [name, { route: { ...route, recorded: false } }]),
      ),
      steps: {
        seen: { firstOf: names.map((name) => ({ route: `'${name}'`, event: name })) },
        out: { reply: { body: 'seen' } },
      },
    },
    upload: single(
      { path: 'upload' },
      {
        read: { activity: 'Read', input: { file: 'has(t.body.file) ? t.body.file : t.body' } },
        out: { reply: { body: { body: 't.body', read: 'read' } } },
      },
    ),
    guarded: single(
      { ...ROUTES.keyed, path: 'guarded' },
      {
        note: { activity: 'Note', input: { tag: "'guarded'", event: 't' } },
        out: { reply: {}, after: ['note'] },
      },
    ),
    page: single(
      { path: 'page', recorded: false },
      {
        out: { reply: { status: 203, headers: { 'Content-Type': "'text/html'", 'x-n': 1 }, body: "'<p>' + t.method" } },
      },
    ),
    login: single(
      { path: 'login', method: 'POST', recorded: false },
      {
        who: { activity: 'Login', after: ['t'] },
        broken: { activity: 'Fail', when: 'has(t.body.fail)', after: ['who'] },
        out: { reply: { body: { who: 'who', sizes: ['size(who.user)'], any: 't.body' } }, after: ['broken'] },
        one: { when: 'false', reply: { status: 404, body: 1 }, after: ['t'] },
        other: { when: 'false', reply: { status: 404, body: true }, after: ['t'] },
      },
    ),
    raw: single({ path: 'raw', recorded: false }, { out: { reply: { body: 't.body' } } }),
  };
  site = new Site(flows, { 'key.pem': pair.publicKey.export({ type: 'spki', format: 'pem' }) });
  await site.start({ env });
  await site.order('activate');
});
afterAll(async () => {
  await site.close();
});

const eventOf = async (path: string, init?: RequestInit) => (await site.call(path, init)).body.event;
const uploads = () => readdirSync(site.project.path('.riser/uploads')).length;

function form(fields: Record<string, string | Uint8Array>) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) {
    body.append(name, typeof value === 'string' ? value : new File([value], '../año.png', { type: 'image/png' }));
  }
  return { method: 'POST', body };
}

/** Writes a request's head, and its body only once the host asks for it. Gives every status that comes back. */
async function statusesOf(base: string, line: string, headers: string[] = [], body = '') {
  const { host, hostname, port } = new URL(base);
  const socket = connect(Number(port), hostname);
  socket.write([`${line} HTTP/1.1`, `host: ${host}`, 'connection: close', ...headers, '', ''].join('\r\n'));
  let answer = '';
  for await (const chunk of socket) {
    answer += chunk;
    if (answer.endsWith('100 Continue\r\n\r\n')) socket.write(body);
  }
  return [...answer.matchAll(/^HTTP\/1.1 (\d+)/gm)].map(([, status]) => Number(status));
}

describe('matching', () => {
  test('a request line may hold a whole URL, on either port', async () => {
    const { publicUrl, url } = site.host;
    expect(await statusesOf(publicUrl, `GET ${site.address('cards/count?a=1')}`)).toEqual([200]);
    expect(await statusesOf(publicUrl, `GET ${publicUrl}`)).toEqual([404]);
    expect(await statusesOf(url, `POST ${url}/v1/activities/Echo/call`)).toEqual([200]);
    expect(await statusesOf(url, `GET ${url}/v1/flows`)).toEqual([200]);
  });

  test('a route fires with its method, path, captures, query, headers and body', async () => {
    const { body } = await site.post(
      'any/a%2Fb/x/%C3%B1?q=1+2',
      { n: 1 },
      { method: 'PATCH', headers: { 'X-Mine': 'yes' } },
    );
    expect(body.event).toEqual({
      method: 'PATCH',
      path: 'any/a/b/x/ñ',
      params: { first: 'a/b', second: 'ñ' },
      query: { q: '1 2' },
      headers: expect.objectContaining({ 'x-mine': 'yes' }),
      body: { n: 1 },
    });
  });

  test('the more specific route wins, among those that take the method', async () => {
    expect((await site.call('cards/count')).body.route).toBe('count');
    expect((await site.call('cards/7/')).body.route).toBe('card');
    expect((await site.call('cards/count', { method: 'DELETE' })).body.route).toBe('card');
    expect(await site.call('cards/7', { method: 'HEAD' })).toMatchObject({ status: 200, text: '' });
  });

  test('404 is no such path, and 405 names the methods', async () => {
    for (const path of ['nothing', 'cards', 'any//x/y']) expect((await site.call(path)).status).toBe(404);
    const refused = await site.post('cards/count');
    expect([refused.status, refused.headers.get('allow')]).toEqual([405, 'DELETE, GET']);
    expect((await site.call('cards/%zz')).status).toBe(400);
  });

  test('the public port serves nothing else, and the operator port no route', async () => {
    for (const path of [
      '/v1/activities',
      '/healthz/liveness',
      '/connect/other/cards/count',
      '/connect/localcards/count',
    ]) {
      expect((await fetch(site.host.publicUrl + path)).status).toBe(404);
    }
    expect((await site.host.request('/connect/local/cards/count')).status).toBe(404);
  });
});

describe('bodies', () => {
  test('JSON is pruned and filled by its schema, and 400 says what does not fit', async () => {
    const { body } = await site.post('typed', { title: 'a', extra: 1 });
    expect([body.event.body, body.event.query]).toEqual([
      { title: 'a', votes: 0, done: false, tags: [] },
      { limit: 5 },
    ]);
    expect(await site.post('typed', { votes: 1 })).toMatchObject({
      status: 400,
      body: { violations: [{ path: '/title' }] },
    });
    expect((await site.post('typed?limit=many', { title: 'a' })).status).toBe(400);
    for (const path of ['typed', 'small']) expect((await site.post(path, '{"title":')).status).toBe(400);
  });

  test("a form's fields take the types of the schema", async () => {
    const event = await eventOf('typed?limit=9', {
      method: 'POST',
      body: new URLSearchParams('title=12&votes=12&done=on&tags=a'),
    });
    expect([event.body, event.query]).toEqual([{ title: '12', votes: 12, done: true, tags: ['a'] }, { limit: 9 }]);
    expect((await eventOf('small', { method: 'POST', body: new URLSearchParams('a=1&a=2&b=3') })).body).toEqual({
      a: ['1', '2'],
      b: '3',
    });
  });

  test('text is text, unless the schema takes none', async () => {
    expect((await eventOf('small', { method: 'POST', body: '{"a":1}' })).body).toBe('{"a":1}');
    expect((await eventOf('typed', { method: 'POST', body: '{"title":"a"}' })).body.title).toBe('a');
  });

  test('JSON that is passed on whole keeps every digit', async () => {
    const json = '{"id": 12345678901234567890, "x": 0.10000000000000000001}';
    expect((await site.post('raw', json)).text).toBe(json);
    expect((await site.post('small', json)).text).toContain('12345678901234567890');
  });

  test('files travel by reference', async () => {
    const bytes = randomBytes(3_000_000);
    const read = { size: bytes.length, sha256: hash('sha256', bytes) };
    const file = { id: expect.any(String), name: 'año.png', type: 'image/png', size: bytes.length };
    expect((await site.call('upload', form({ title: 'a', file: bytes }))).body).toEqual({
      body: { title: 'a', file },
      read,
    });
    expect(
      (await site.call('upload', { method: 'PUT', body: bytes, headers: { 'content-type': 'image/png' } })).body.read,
    ).toEqual(read);
    expect((await site.post('upload', { file: { id: '../../key.pem' } })).status).toBe(500);
  });

  test('only an upload of the same request stands where a file is declared', async () => {
    const bytes = randomBytes(10);
    const sent = await eventOf('strict-file', form({ title: 'a', file: bytes, more: bytes }));
    expect(sent.body).toMatchObject({ file: { size: 10 }, more: [{ size: 10 }] });
    expect((await site.post('strict-file', { title: 'a' })).status).toBe(200);
    expect((await eventOf('whole-file', { method: 'PUT', body: bytes })).body.size).toBe(10);

    const before = uploads();
    const written = { ...sent.body.file, size: 1 };
    const json = JSON.stringify(written);
    const refusals = [
      ['/file', site.post('strict-file', { title: 'a', file: written })],
      ['/file', site.post('strict-file', { title: 'a', file: {} })],
      ['/file', site.post('strict-file', { title: 'a', file: 'text' })],
      ['/file', site.call('strict-file', form({ title: 'a', file: json, more: bytes }))],
      ['/file', site.call('strict-file', form({ title: 'a', file: 'text' }))],
      ['/file', site.call('strict-file', { method: 'POST', body: new URLSearchParams({ title: 'a', file: json }) })],
      ['/more/0', site.post('strict-file', { title: 'a', more: [written] })],
      ['/more/0', site.post('strict-file', { title: 'a', more: [{}] })],
      ['/more', site.post('strict-file', { title: 'a', more: 'text' })],
      ['', site.call('whole-file', { method: 'PUT' })],
    ] as const;
    for (const [path, answer] of refusals) {
      const violations = [{ path, message: expect.stringMatching(/^must be a file/) }];
      expect(await answer).toMatchObject({ status: 400, body: { violations } });
    }
    expect(uploads()).toBe(before);
    expect((await site.post('strict-file', { file: 1 })).body.detail).toContain('/title is required');
    expect((await site.fire('mirror', 'strictFile', { body: { title: 'a', file: written } })).status).toBe(200);
  });

  test('a number that no double holds is refused, with or without a schema', async () => {
    const refusal = { status: 400, body: { violations: [{ path: '/a/0', message: 'must be a finite number' }] } };
    for (const number of ['1e400', '-1.5E+0309', '9'.repeat(400), `${'9'.repeat(250)}e99`]) {
      const body = `{"a":[${number}]}`;
      expect(await site.post('raw', body)).toMatchObject(refusal);
      expect(await site.host.request('/v1/activities/Echo/call', { method: 'POST', body })).toMatchObject(refusal);
    }
    expect((await site.post('raw', '1e400')).status).toBe(400);
    expect((await site.post('typed?limit=1e400', { title: 'a' })).status).toBe(400);
    const fine = '[1e308, 1e-400, "a 1e400 b", 12345678901234567890]';
    expect((await site.post('raw', fine)).text).toBe(fine);
  });

  test('a byte-order mark before JSON changes nothing', async () => {
    const body = '\uFEFF{"title":"a"}';
    expect((await site.post('typed', body)).body.event.body.title).toBe('a');
    expect((await site.post('small', body)).body.event.body).toEqual({ title: 'a' });
    expect((await site.post('raw', body)).headers.get('content-length')).toBe('13');
    expect((await site.post('raw', `\uFEFF${body}`)).status).toBe(400);
    for (const path of ['activities/Echo/call', 'activities/Echo/run']) {
      expect((await site.host.request(`/v1/${path}`, { method: 'POST', body })).body).toEqual({ title: 'a' });
    }
    const fired = await site.host.request('/v1/flows/raw/triggers/t/fire', {
      method: 'POST',
      body: '\uFEFF{"body":1}',
    });
    expect(fired.body.replies).toMatchObject([{ body: 1 }]);
    site.project.write({ 'marked.json': '\uFEFF{"email":"a"}' });
    const inputs = [`@${site.project.path('marked.json')}`, '\uFEFF{"email":"a"}'];
    for (const { stdout, stderr } of await Promise.all(inputs.map((input) => site.riser('call', 'Send', input)))) {
      expect([stderr, stdout]).toEqual(['', expect.stringMatching(/^\{/)]);
    }
  });

  test('415 is a compressed body, on either port', async () => {
    const init = (type: string) => ({
      method: 'POST',
      body: gzipSync('{}'),
      headers: { 'content-type': type, 'content-encoding': 'gzip' },
    });
    const answers = await Promise.all([
      ...['application/json', 'image/png', 'multipart/form-data; boundary=b'].map((type) =>
        site.call('small', init(type)),
      ),
      ...['activities/Echo/call', 'flows/bake'].map((path) =>
        site.host.request(`/v1/${path}`, init('application/json')),
      ),
    ]);
    for (const answer of answers)
      expect(answer).toMatchObject({ status: 415, body: { detail: expect.stringContaining('Content-Encoding gzip') } });
    expect((await site.post('raw', {}, { headers: { 'content-encoding': 'identity' } })).status).toBe(200);
  });

  test('100 Continue comes only when the body is about to be read', async () => {
    const ask = (base: string, path: string, length = 2) => {
      const headers = ['expect: 100-continue', 'content-type: application/json', `content-length: ${length}`];
      return statusesOf(base, `POST ${path}`, headers, '{}');
    };
    const route = (path: string, length?: number) => ask(site.host.publicUrl, `/connect/local/${path}`, length);
    for (const path of ['small', 'whole-file']) {
      expect(await route(path)).toEqual([100, 200]);
      expect(await route(path, 5000)).toEqual([413]);
    }
    expect([await route('keyed'), await route('nothing')]).toEqual([[401], [404]]);
    for (const path of ['/v1/activities/Echo/call', '/v1/flows/raw/triggers/t/fire']) {
      expect(await ask(site.host.url, path)).toEqual([100, 200]);
      expect(await ask(site.host.url, path, 1e9)).toEqual([413]);
    }
  });

  test('413 is too large, announced or not, and a refused request leaves no file', async () => {
    const before = uploads();
    const chunked = (type: string) => ({
      method: 'POST',
      body: new Blob([randomBytes(5000)]).stream(),
      duplex: 'half' as const,
      headers: { 'content-type': type },
    });
    expect((await site.post('small', { text: 'a'.repeat(2000) })).status).toBe(413);
    for (const type of ['application/json', 'image/png', 'multipart/form-data; boundary=b']) {
      expect((await site.call('small', chunked(type))).status).toBe(413);
    }
    expect((await site.call('strict-file', form({ file: randomBytes(10) }))).status).toBe(400);
    const cutShort = '--b\r\ncontent-disposition: form-data; name="file"; filename="a"\r\n\r\nabc';
    for (const type of ['multipart/form-data; boundary=b', 'multipart/form-data']) {
      expect((await site.post('small', cutShort, { headers: { 'content-type': type } })).status).toBe(400);
    }
    expect(uploads()).toBe(before);
  });

  test('a reply sets its status and headers, and sends text under its own content type', async () => {
    const { status, headers, text } = await site.call('page');
    expect([status, headers.get('content-type'), headers.get('x-n'), text]).toEqual([203, 'text/html', '1', '<p>GET']);
  });
});

describe('callers', () => {
  const bearer = async (token: Promise<string>) => ({ headers: { authorization: `Bearer ${await token}` } });
  const jwt = (alg: string, audience = 'cards') =>
    new SignJWT({ sub: 'ada' }).setProtectedHeader({ alg }).setAudience(audience);
  const secret = Buffer.from(env.JWT_SECRET);
  const signed = (body: string, time = Math.floor(Date.now() / 1000)) => ({
    headers: {
      'x-time': String(time),
      'x-signature': `sha256=${createHmac('sha256', env.KEY).update(`${time}.${body}`).digest('hex')}`,
    },
  });

  test('a key, a signature or a token lets one in', async () => {
    for (const key of [env.KEY, env.OLD_KEY])
      expect((await site.call('keyed', { headers: { 'x-token': key } })).status).toBe(200);
    expect((await site.post('signed', '{ "a": 1 }', signed('{ "a": 1 }'))).body.event.body).toEqual({ a: 1 });
    expect((await eventOf('token', await bearer(jwt('HS256').sign(secret)))).claims).toEqual({
      sub: 'ada',
      aud: 'cards',
    });
    expect((await site.call('pem', await bearer(jwt('ES256').sign(pair.privateKey)))).status).toBe(200);
  });

  test('every failure is the same bare 401', async () => {
    const answers = await Promise.all([
      ...['keyed', 'signed', 'token'].map((path) => site.post(path, 'not JSON')),
      site.call('keyed', { headers: { 'x-token': 'key' } }),
      site.post('signed', '{"a":2}', signed('{"a":1}')),
      site.post('signed', '{}', signed('{}', 1_000_000)),
      bearer(jwt('HS256', 'other').sign(secret)).then((init) => site.call('token', init)),
      bearer(jwt('HS256').setExpirationTime(1).sign(secret)).then((init) => site.call('token', init)),
      bearer(jwt('HS256').sign(secret)).then((init) => site.call('pem', init)),
    ]);
    const shown = answers.map(({ status, text, headers }) => [status, text, [...headers.keys()].join()]);
    expect(new Set(shown.map(String))).toEqual(new Set(['401,,connection,content-length,date,keep-alive']));
  });

  test("credentials never reach a run's history", async () => {
    const headers = {
      'x-token': env.KEY,
      authorization: 'Basic private-1',
      cookie: 'private-2',
      'x-plain': 'public-3',
    };
    expect((await site.call('guarded', { headers })).status).toBe(200);
    const history = await site.historyText(runOf(site.notes('guarded')[0]));
    expect(history).toContain('public-3');
    expect(history).not.toMatch(/key-one|private-/);
    expect((await site.post('signed', '{}', signed('{}'))).body.event.headers).not.toHaveProperty('x-signature');
  });

  test('pages of the listed origins may call', async () => {
    const ask = (origin: string) =>
      site.call('shared', { method: 'OPTIONS', headers: { origin, 'access-control-request-method': 'PUT' } });
    const allowed = await ask('https://app.example.com');
    expect([allowed.status, allowed.headers.get('access-control-allow-methods')]).toEqual([204, 'PUT']);
    expect((await ask('https://other.example.com')).headers.has('access-control-allow-origin')).toBe(false);
    const { headers } = await site.post('shared', '{', {
      method: 'PUT',
      headers: { origin: 'https://app.example.com' },
    });
    expect([headers.get('access-control-allow-origin'), headers.get('vary')]).toEqual([
      'https://app.example.com',
      'origin',
    ]);
  });

  test('each has its own rate limit', async () => {
    const from = (chain: string) => site.call('limited', { headers: { 'x-forwarded-for': chain } });
    const answers = [await from('a'), await from('x, a'), await from('y, a'), await from('b')];
    expect(answers.map(({ status }) => status)).toEqual([200, 200, 429, 200]);
    expect(Number(answers[2]!.headers.get('retry-after'))).toBeGreaterThan(0);
  });
});

test('the OpenAPI document describes the active routes', async () => {
  const { body } = await site.host.request('/v1/routes/openapi.json');
  expect(body.servers).toEqual([{ url: `${site.host.publicUrl}/connect/local` }]);
  expect(Object.keys(body.paths['/cards/{id}'])).toEqual(['get', 'delete']);
  expect(body.paths['/typed'].post).toMatchObject({
    parameters: [{ in: 'query', name: 'limit' }],
    requestBody: { content: { 'application/json': { schema: { $ref: '#/components/schemas/mirror.typed.body' } } } },
  });
  expect(body.components.schemas['mirror.typed.body'].required).toEqual(['title']);
  expect(body.paths['/strict-file'].post.requestBody.content).toHaveProperty('multipart/form-data');
  expect(body.components.securitySchemes['mirror.keyed']).toEqual({ type: 'apiKey', in: 'header', name: 'x-token' });
  expect(body.paths['/page'].get.responses[203].content).toEqual({ 'text/html': { schema: text } });
  const { responses } = body.paths['/login'].post;
  expect(responses[200].content['application/json'].schema).toEqual({
    type: 'object',
    required: ['who', 'sizes', 'any'],
    properties: {
      who: { type: 'object', required: [], properties: { user: text, token: text } },
      sizes: { type: 'array', items: { type: 'integer' } },
      any: {},
    },
  });
  expect(responses[404].content['application/json'].schema).toEqual({
    anyOf: [{ type: 'integer' }, { type: 'boolean' }],
  });
});

test("riser runs show gives the flow, the failure and the steps of a 500's run, and not its plan", async () => {
  const { runId } = (await site.post('login', { fail: 'please' })).body;
  await vi.waitUntil(async () => (await site.host.request(`/v1/runs/${encodeURIComponent(runId)}`)).body.failure, {
    timeout: 100_000,
  });
  const { stdout } = await site.riser('runs', 'show', runId);
  expect(stdout).toMatch(/flow +login\ntrigger +t\n[^]*Failure\n.*an internal detail[^]*Steps\n[^]*Event\n[^]*please/);
  expect(stdout).toMatch(/who +done[^]*broken +failed .*an internal detail/);
  expect(stdout).not.toContain('"plan"');
});

import { once } from 'node:events';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { sharedHistory } from '../host/loading/support.ts';
import type { Project } from '../support/project.ts';
import { HostProcess } from '../support/riser.ts';
import { answer, gatewayProject, inRepository, json, TRACE, Upstream } from './support.ts';

const ITEM = { path: { id: 'a' } };
const BYTES = Buffer.from([0, 255, 13, 10, 128]);
const history = sharedHistory('shop');
let upstream: Upstream;
let elsewhere: Upstream;
let made: Project;
let host: HostProcess;

beforeAll(async () => {
  [upstream, elsewhere] = await Promise.all([Upstream.start(), Upstream.start()]);
  const security = {
    inQuery: 'query-key',
    inHeader: 'header-key',
    inCookie: 'cookie-key',
    basic: { username: 'ann', password: 'pass:word' },
    bearer: 'bearer-token',
    oauth: { clientId: 'riser', clientSecret: 'client secret' },
  };
  const document = inRepository('test/gateways/fixtures/shop.yaml');
  const shop = {
    document,
    baseUrl: `${upstream.url}/v1/`,
    headers: { 'X-Tenant': 'ours' },
    maxAnswer: '64kB',
    security,
  };
  made = gatewayProject('openapi', { shop });
  host = await HostProcess.start(made.dir, { ...history.options, args: ['--strict'] });
});

beforeEach(() => [upstream, elsewhere].forEach((server) => server.reset()));

afterAll(async () => {
  await host.stop();
  await history.clear();
  [upstream, elsewhere].forEach((server) => server.close());
  made.remove();
});

test('operations are named, given their attempts, or skipped with the reason', async () => {
  const { activities } = (await host.request('/v1/activities')).body;
  expect(Object.fromEntries(activities.map(({ name, retry }) => [name, retry.attempts]))).toEqual({
    ShopCreateItem: 1,
    ShopDeleteItemsById: 3,
    ShopGetItem: 3,
    ShopReplacePhoto: 3,
    ShopSearch: 3,
    ShopUpdateItem: 1,
    ShopUpload: 1,
  });
  expect((await host.plugin('shop')).skipped).toEqual([
    { operation: 'GET /events', reason: 'it answers only with a stream of events' },
    { operation: 'GET /broken', reason: expect.stringContaining('#/components/schemas/Lost') },
  ]);
});

describe('a relay', () => {
  test('adds no zero or default, and keeps null and every digit', async () => {
    const sent = '{"name":null,"stock":9223372036854775807,"notes":{"n":-9007199254740993,"d":0.12345678901234567891}}';
    upstream.reply = json(sent);
    const { text } = await host.call('ShopUpdateItem', `{"path":{"id":"a"},"body":${sent}}`);
    expect(upstream.last.body.toString()).toBe(sent);
    expect(upstream.last.headers['content-type']).toBe('application/merge-patch+json');
    expect(text).toContain(`"body":${sent}`);

    await host.call('ShopGetItem', '{"path":{"id":"a"},"query":{"limit":9007199254740993}}');
    await host.call('ShopGetItem', ITEM);
    expect(upstream.seen.slice(1).map(({ url }) => url)).toEqual([
      '/v1/items/a?key=query-key&limit=9007199254740993',
      '/v1/items/a?key=query-key',
    ]);
    expect((await host.call('ShopCreateItem', { body: {} })).body.violations).toEqual([
      { path: '/body/currency', message: 'is required' },
    ]);
  });

  test('leaves readOnly fields out of requests and writeOnly ones out of answers', async () => {
    upstream.reply = json({ id: 'a', pin: '1234' });
    const { body } = await host.call('ShopUpdateItem', { ...ITEM, body: { id: 'b', pin: '1234' } });
    expect(upstream.last.body.toString()).toBe('{"pin":"1234"}');
    expect(body.body).toEqual({ id: 'a' });
    upstream.reply = json([{ id: 'a', pin: '1234', notes: { pin: 1 } }]);
    expect((await host.call('ShopGetItem', ITEM)).body.body).toEqual([{ id: 'a', notes: { pin: 1 } }]);
  });

  test('holds a request to enums and bounds, and an answer only to its types', async () => {
    const drifted = { name: 'far too long', stock: -1, state: 'lost', seenAt: 'yesterday' };
    expect((await host.call('ShopUpdateItem', { ...ITEM, body: drifted })).body.violations).toHaveLength(3);
    upstream.reply = json({ ...drifted, added: 1 });
    expect((await host.call('ShopGetItem', ITEM)).body.body).toEqual(drifted);
    upstream.reply = json({ stock: true });
    expect((await host.call('ShopGetItem', ITEM)).body).toMatchObject({
      body: { stock: true },
      mismatches: [{ path: '/body/stock' }],
    });
  });

  test('sends the key, the deadline and the trace, on a connection that it keeps', async () => {
    await host.call('ShopGetItem', ITEM, { timeout: '90s', headers: { 'idempotency-key': 'order-7', ...TRACE } });
    await host.call('ShopGetItem', ITEM, { headers: { traceparent: 'nonsense' } });
    const [first, second] = upstream.seen;
    expect(first.headers).toMatchObject({ 'idempotency-key': 'order-7', accept: 'application/json', ...TRACE });
    expect(Number(first.headers['request-timeout'])).toSatisfy((seconds) => seconds > 30 && seconds <= 90);
    expect(second.headers).not.toHaveProperty('traceparent');
    expect(second.socket).toBe(first.socket);
  });

  test('hangs up at the deadline', async () => {
    upstream.reply = () => {};
    // On a busy machine a short deadline can pass before the request has left.
    for (let ms = 250; upstream.seen.length === 0; ms *= 2) {
      expect((await host.call('ShopGetItem', ITEM, { timeout: `${ms}ms` })).status).toBe(504);
    }
    await expect.poll(() => upstream.last.socket.destroyed).toBe(true);
  });

  test.each([
    ['as it is', json(`"${'x'.repeat(70_000)}"`)],
    ['compressed', answer(200, { 'content-encoding': 'gzip' }, gzipSync(`"${'x'.repeat(70_000)}"`))],
  ])('refuses an answer over the limit, %s', async (_, reply) => {
    upstream.reply = reply;
    expect(await host.call('ShopGetItem', ITEM)).toMatchObject({
      status: 422,
      text: expect.stringContaining('over the limit of 64kB'),
    });
  });
});

describe('bodies', () => {
  test('a form goes out, and text comes back', async () => {
    upstream.reply = answer(200, { 'content-type': 'text/csv; charset=latin1' }, Buffer.from('é,1', 'latin1'));
    const { body } = await host.call('ShopSearch', {
      body: { q: 'a&b c', tags: [1, 2], range: { from: 1 }, near: { x: 1 } },
    });
    expect([...new URLSearchParams(upstream.last.body.toString())].map((pair) => pair.join(' '))).toEqual([
      'q a&b c',
      'tags 1',
      'tags 2',
      'range[from] 1',
      'near {"x":1}',
    ]);
    expect(body.body).toBe('é,1');
  });

  test('a multipart body carries text, JSON and files, and a file name stays a file name', async () => {
    const data = BYTES.toString('base64');
    const files = [data, { data, filename: 'a".png\r\nX-Evil: 1', contentType: 'image/png\r\nX-Evil: 2' }];
    expect((await host.call('ShopUpload', { body: { caption: 'a\nb', about: { n: 1 }, files } })).status).toBe(200);
    const { body, headers } = upstream.last;
    const form = await new Response(body, { headers: { 'content-type': headers['content-type']! } }).formData();
    expect([form.get('caption'), form.get('about')]).toEqual(['a\nb', '{"n":1}']);
    for (const file of form.getAll('files') as File[]) expect(Buffer.from(await file.arrayBuffer())).toEqual(BYTES);
    expect(form.getAll('files')).toHaveLength(2);
    expect(body.toString()).not.toContain('\nX-Evil');
  });

  test('bytes travel as base64, both ways', async () => {
    upstream.reply = (response, { body }) => response.writeHead(200, { 'content-type': 'image/png' }).end(body);
    const { body } = await host.call('ShopReplacePhoto', { body: BYTES.toString('base64') });
    expect(upstream.last.body).toEqual(BYTES);
    expect(body).toMatchObject({ body: BYTES.toString('base64'), headers: { 'content-type': 'image/png' } });
  });

  test('an answer may have no body, keeps its cookies to itself, and cannot forge its status', async () => {
    upstream.reply = answer(304, { etag: '"1"', 'set-cookie': 'a=b' });
    expect((await host.call('ShopGetItem', ITEM)).body).toEqual({
      status: 304,
      headers: { etag: '"1"', date: expect.any(String) },
    });
    upstream.reply = json('{},"status":999');
    expect((await host.call('ShopGetItem', ITEM)).body.status).toBe(200);
  });
});

describe('failures', () => {
  test.each([
    [400, false],
    [401, false],
    [404, false],
    [409, false],
    [408, true],
    [429, true],
    [500, true],
    [503, true],
  ])('%i is retryable: %s', async (status, retryable) => {
    upstream.reply = json({ message: 'Out of tea' }, status);
    expect((await host.call('ShopGetItem', ITEM)).body).toMatchObject({
      retryable,
      detail: expect.stringContaining(`GET /items/{id} answered ${status}: {"message":"Out of tea"}`),
    });
  });

  test('a broken connection is retryable', async () => {
    upstream.reply = (response) => response.destroy();
    expect((await host.call('ShopGetItem', ITEM)).body.retryable).toBe(true);
  });

  test.each(['3600', new Date(Date.now() + 3_600_000).toUTCString()])(
    'Retry-After is honoured, form %#',
    async (wait) => {
      upstream.reply = answer(429, { 'retry-after': wait });
      const seconds = Number((await host.call('ShopGetItem', ITEM)).headers.get('retry-after'));
      expect(seconds).toSatisfy((value) => value > 3000 && value <= 3600);
    },
  );
});

describe('security', () => {
  test('each operation gets the credentials that it asks for, and no others', async () => {
    await host.call('ShopGetItem', { ...ITEM, cookies: { theme: 'dark' } });
    expect(upstream.last).toMatchObject({
      url: '/v1/items/a?key=query-key',
      headers: { 'x-key': 'header-key', cookie: 'session=cookie-key; theme=dark' },
    });
    await host.call('ShopUpdateItem', ITEM);
    await host.call('ShopDeleteItemsById', ITEM);
    await host.call('ShopSearch');
    expect(upstream.seen.map(({ headers }) => headers.authorization)).toEqual([
      undefined,
      `Basic ${btoa('ann:pass:word')}`,
      'Bearer bearer-token',
      undefined,
    ]);
  });

  test('an access token is fetched once for all calls, renewed when refused, and never shown', async () => {
    let valid = 'token-1';
    upstream.reply = (response, request) => {
      const reply =
        request.url === '/token'
          ? json({ access_token: valid, expires_in: 3600 })
          : json({}, request.headers.authorization === `Bearer ${valid}` ? 201 : 401);
      reply(response, request);
    };
    const create = () => host.call('ShopCreateItem', { body: { currency: 'EUR' } });
    expect((await Promise.all([create(), create(), create()])).map(({ body }) => body.status)).toEqual([201, 201, 201]);
    valid = 'token-2';
    expect((await create()).body.status).toBe(201);

    const grants = upstream.seen.filter(({ url }) => url === '/token');
    expect(grants.map(({ body }) => body.toString())).toEqual(
      Array(2).fill('grant_type=client_credentials&scope=write'),
    );
    expect(grants[0].headers.authorization).toBe(`Basic ${btoa('riser:client%20secret')}`);
    upstream.reply = json({ message: 'token-2 may not, nor client secret' }, 403);
    expect((await create()).body.detail).toContain('*** may not, nor ***');
  });

  test.each(['', '.', '..', '../admin', 'a/../../admin', '..\\admin', '..;x'])(
    'the path value %j is refused',
    async (id) => {
      expect((await host.call('ShopGetItem', { path: { id } })).status).toBe(422);
      expect(upstream.seen).toEqual([]);
    },
  );

  test('no value changes the host, leaves its place or overrides the operator', async () => {
    const { host: other } = new URL(elsewhere.url);
    await host.call('ShopGetItem', {
      path: { id: `//${other}/x?y#z%2e` },
      query: { q: 'a/b&key=mine#', extra: { key: 'mine', fine: 1 } },
      headers: { Host: other, Authorization: 'mine', 'X-Tenant': 'theirs', 'X-Undeclared': '1', 'X-Note': 'kept' },
      cookies: { theme: 'a; session=mine' },
    });
    const { url, headers } = upstream.last;
    expect(url).toBe(
      `/v1/items/${encodeURIComponent(`//${other}/x?y#z%2e`)}?key=query-key&q=a/b%26key%3Dmine%23&fine=1`,
    );
    expect(headers).toMatchObject({
      host: new URL(upstream.url).host,
      'x-tenant': 'ours',
      'x-note': 'kept',
      cookie: 'session=cookie-key; theme=a%3B%20session%3Dmine',
    });
    expect(Object.keys(headers).filter((name) => /authorization|undeclared/.test(name))).toEqual([]);

    expect((await host.call('ShopGetItem', { ...ITEM, headers: { 'X-Note': 'a\r\nX-Evil: 1' } })).status).toBe(422);
    expect([upstream.seen.length, elsewhere.seen.length]).toEqual([1, 0]);
  });

  test('credentials follow a redirect within the origin, never beyond it, and not back', async () => {
    const hops = { '/v1/items/a?key=query-key': '/moved', '/moved': `${elsewhere.url}/file?key=query-key&sig=1` };
    upstream.reply = (response, request) =>
      (hops[request.url!] ? answer(302, { location: hops[request.url!] }) : json({ id: 'a' }))(response, request);
    elsewhere.reply = answer(307, { location: `${upstream.url}/back` });
    expect((await host.call('ShopGetItem', ITEM, { headers: TRACE })).body.body).toEqual({ id: 'a' });

    const [, moved, back] = upstream.seen;
    expect(moved.headers['x-key']).toBe('header-key');
    expect(elsewhere.last.url).toBe('/file?sig=1');
    for (const { headers } of [elsewhere.last, back])
      expect(Object.keys(headers).sort()).toEqual(['accept', 'connection', 'host']);
  });

  test('a body is not sent on to another origin, and a circle of redirects ends', async () => {
    upstream.reply = answer(307, { location: elsewhere.url });
    expect((await host.call('ShopUpdateItem', { ...ITEM, body: { pin: '1234' } })).status).toBe(422);
    expect(elsewhere.seen).toEqual([]);
    upstream.reply = answer(302, { location: '/again' });
    expect((await host.call('ShopGetItem', ITEM)).body.detail).toContain('redirects more than 5 times');
  });
});

describe('through Temporal', () => {
  test('a GET is tried again under one key and trace, and a PATCH is not', async () => {
    upstream.reply = (response, request) => json({}, upstream.seen.length === 2 ? 200 : 503)(response, request);
    expect((await host.run('ShopGetItem', ITEM, { headers: { 'idempotency-key': 'k', ...TRACE } })).status).toBe(200);
    const sent = { 'idempotency-key': `${history.options.service}/ShopGetItem/k`, ...TRACE };
    expect(upstream.seen).toMatchObject([{ headers: sent }, { headers: sent }]);
    expect((await host.run('ShopUpdateItem', ITEM)).status).toBe(503);
    expect(upstream.seen).toHaveLength(3);
  });

  test('a key is shortened to what the operation takes', async () => {
    upstream.reply = json({ access_token: 'token' });
    await host.run('ShopCreateItem', { body: { currency: 'EUR' } });
    expect(upstream.last.headers['idempotency-key']).toMatch(/^[\da-f]{40}$/);
  });

  test("the trace in Temporal's header goes upstream, and so does a cancellation", async () => {
    const { client, options } = history;
    const plain = (value: unknown) => ({
      metadata: { encoding: Buffer.from('json/plain') },
      data: Buffer.from(JSON.stringify(value)),
    });
    const arrived = new Promise((resolve) => (upstream.reply = resolve));
    const activityId = `${options.service}-cancelled`;
    await client.workflowService.startActivityExecution({
      namespace: 'default',
      requestId: activityId,
      activityId,
      activityType: { name: 'ShopGetItem' },
      taskQueue: { name: options.service },
      startToCloseTimeout: { seconds: 600 as never },
      input: { payloads: [plain(ITEM)] },
      header: { fields: { '_tracer-data': plain(TRACE) } },
    });
    await arrived;
    expect(upstream.last.headers).toMatchObject(TRACE);
    await Promise.all([
      once(upstream.last.socket, 'close'),
      client.activity.getHandle(activityId).cancel('no longer needed'),
    ]);
  });
});

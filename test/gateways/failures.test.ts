import { once } from 'node:events';
import { createServer } from 'node:http';
import { Client } from 'riser-host/client';
import { afterAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { freePort } from '../../src/cli/local-temporal/dev-server.ts';
import { activateForAll, inBothModes, MODES, Site } from '../flows/support/site.ts';
import { answer, json, type Seen, Upstream } from './support.ts';

const upstream = await Upstream.start();
const latePort = await freePort();

const text = { type: 'string' };
const content = (properties: object) => ({ content: { 'application/json': { schema: { properties } } } });
const responses = {
  200: { description: 'Done' },
  default: { description: 'Failed', ...content({ code: text, otp: { ...text, format: 'password' } }) },
};
const document = {
  openapi: '3.1.0',
  info: { title: 'Pay', version: '1' },
  paths: {
    '/charges': {
      get: { operationId: 'list', responses },
      post: { operationId: 'charge', requestBody: content({ card: { ...text, format: 'password' } }), responses },
    },
    '/refunds': { post: { operationId: 'refund', security: [{ oauth: [] }], responses } },
  },
  components: {
    securitySchemes: { oauth: { type: 'oauth2', flows: { clientCredentials: { tokenUrl: '/token', scopes: {} } } } },
  },
};
const gateway = (name: string, baseUrl: string) => ({
  [`plugins/${name}/api.json`]: document,
  [`plugins/${name}/plugin.yaml`]: {
    uses: 'openapi',
    threads: 1,
    config: {
      document: 'api.json',
      baseUrl,
      maxAnswer: '1MB',
      headers: { 'X-Auth': 'Token written-out' },
      security: { oauth: { clientId: 'riser', clientSecret: 'client secret' } },
    },
  },
});

const caught = (activity: string) => ({
  steps: {
    paid: { activity, input: {}, forEach: '[1]', onError: 'continue', after: ['t'] },
    out: {
      reply: {
        body: {
          isDeclined: 'steps.paid.errors.exists(e, has(e.upstream) && e.upstream.status == 402)',
          reason: 'steps.paid.errors[0].?upstream.body.code',
          request: "steps.paid.errors[0].?upstream.headers['request-id']",
        },
      },
    },
  },
});

const site = new Site(
  inBothModes({ direct: caught('PayCharge'), nested: caught('Passes') }),
  {
    ...gateway('pay', upstream.url),
    ...gateway('late', `http://127.0.0.1:${latePort}`),
    'plugins/shop/plugin.yaml': {
      workflows: { Catches: { expose: 'activity' }, Passes: { expose: 'activity', retry: { attempts: 1 } } },
    },
    'plugins/shop/workflows.ts': `
      import { activity, upstreamOf } from 'riser-host/workflow';
      export const Passes = () => activity('PayCharge')({});
      export const Catches = () => Passes().catch((error) => ({ seen: upstreamOf(error), details: error.cause.details }));`,
  },
  '',
);
activateForAll(site);
beforeEach(() => upstream.reset());
afterAll(() => upstream.close());

const DECLINED = { status: 402, headers: { 'request-id': 'r1' }, body: { code: 'card_declined' } };
const decline = json(DECLINED.body, 402, DECLINED.headers);
const replyInTurn = (...replies: Upstream['reply'][]) => {
  upstream.reply = (response, request) => (replies.shift() ?? json({}))(response, request);
};

describe('a refusal before any effect', () => {
  /** Refuses each call `times` times, and gives the keys of those that it has carried out. */
  const refuseEach = (times: number) => {
    const done: unknown[] = [];
    const keyOf = ({ headers }: Seen) => headers['idempotency-key'];
    upstream.reply = (response, request) => {
      const isRefused = upstream.seen.filter((each) => keyOf(each) === keyOf(request)).length <= times;
      if (!isRefused) done.push(keyOf(request));
      json({}, isRefused ? 429 : 200)(response, request);
    };
    return done;
  };

  test.for([
    ['call', 'PayCharge', 20, 2],
    ['run', 'PayCharge', 3, 1],
    ['run', 'PayList', 3, 3],
  ] as const)('is waited out by a %s of %s, which takes effect once', async ([way, name, calls, refusals]) => {
    const done = refuseEach(refusals);
    const answers = await Promise.all(Array.from({ length: calls }, () => site.host[way](name, {})));
    expect(answers.map(({ status }) => status)).toEqual(Array(calls).fill(200));
    expect([done.length, new Set(done).size]).toEqual([calls, calls]);
  });

  test.for(['PayCharge', 'PayList'])('fails %s at once when the wait is not its own to make', async (name) => {
    upstream.reply = answer(429, { 'retry-after': name === 'PayList' ? '1' : '3600' });
    const { body } = await site.host.call(name, {});
    expect(body).toMatchObject({ retryable: true, retryAfterMs: expect.any(Number), upstream: { status: 429 } });
    expect(upstream.seen).toHaveLength(1);
  });

  test('tells a durable caller how long to wait', async () => {
    upstream.reply = answer(429, { 'retry-after': '3600' });
    expect((await site.host.run('PayCharge', {})).body).toMatchObject({ retryAfterMs: 3_600_000 });
  });

  test('may be a closed port', async () => {
    let count = 0;
    const server = createServer((_, response) => response.end(String(++count)));
    onTestFinished(() => server.close().closeAllConnections());
    const answered = site.host.call('LateCharge', {});
    const { body } = await site.host.call('LateList', {});
    expect(body).toMatchObject({ retryable: true, detail: expect.stringContaining('ECONNREFUSED') });
    expect(body.upstream).toBeUndefined();
    await once(server.listen(latePort, '127.0.0.1'), 'listening');
    expect([(await answered).status, count]).toEqual([200, 1]);
  });

  test("may be the token endpoint's, whose answer is not given as the upstream's", async () => {
    replyInTurn(json({ error: 'invalid_client' }, 400));
    const { body } = await site.host.call('PayRefund', {});
    expect([body.code, body.upstream]).toEqual(['non-retryable', undefined]);
    upstream.reset();
    replyInTurn(answer(503), (response) => response.destroy(), json({ access_token: 'token-1' }));
    expect((await site.host.call('PayRefund', {})).status).toBe(200);
    expect(upstream.seen.map(({ url }) => url)).toEqual(['/token', '/token', '/token', '/refunds']);
  });
});

test.for<[string, ...Upstream['reply'][]]>([
  ['a 503', answer(503, { 'retry-after': '0' })],
  ['a 408', answer(408)],
  ['a reset', (response) => response.destroy()],
  ['a 429 that forbids it', answer(429, { 'x-should-retry': 'false' })],
  ['a 429 behind a redirect', answer(303, { location: '/made' }), answer(429)],
  ['a closed port behind a redirect', answer(303, { location: `http://127.0.0.1:${await freePort()}/` })],
])('a POST is not sent again after %s', async ([, ...replies]) => {
  replyInTurn(...replies);
  expect((await site.host.call('PayCharge', {})).status).toBe(503);
  expect(upstream.seen.filter(({ method }) => method === 'POST')).toHaveLength(1);
});

describe("the upstream's answer", () => {
  test('reaches a direct call, a durable one, the client and a workflow', async () => {
    upstream.reply = decline;
    const client = new Client({ url: site.host.url });
    const [direct, durable, thrown, { body }] = await Promise.all([
      site.host.call('PayCharge', {}),
      site.host.run('PayCharge', {}),
      client.call('PayCharge', {}).catch((error: unknown) => error),
      site.host.run('Catches', {}),
    ]);
    for (const each of [direct.body, durable.body, thrown])
      expect(each).toMatchObject({ code: 'non-retryable', upstream: DECLINED });
    expect(body).toMatchObject({ seen: DECLINED, details: [{}, { upstream: DECLINED }] });
    expect(body.details[0]).toEqual({ code: 'non-retryable' });
  });

  test.for(MODES)('reaches a $mode flow, from an activity or through a workflow', async ({ mode }) => {
    upstream.reply = decline;
    for (const { body } of await Promise.all(['direct', 'nested'].map((flow) => site.post(`${flow}-${mode}`))))
      expect(body).toEqual({ isDeclined: true, reason: 'card_declined', request: 'r1' });
    upstream.reply = (response) => response.destroy();
    expect((await site.post(`direct-${mode}`)).body).toEqual({ isDeclined: false, reason: null, request: null });
  });

  test('has no credential, secret field or cookie', async () => {
    const body = { code: 'no', otp: 'hidden-1', in: [{ client_secret: 'hidden-2' }], echo: 'hidden-3 written-out' };
    upstream.reply = json(body, 400, { 'set-cookie': 'a=hidden-4', 'x-api-key': 'hidden-5', 'x-echo': 'hidden-3' });
    const answered = await site.host.call('PayCharge', { body: { card: 'hidden-3' } });
    expect(answered.text).not.toMatch(/hidden|written-out|cookie/);
    expect(answered.body.upstream.body).toEqual({
      code: 'no',
      otp: '***',
      in: [{ client_secret: '***' }],
      echo: '*** ***',
    });
  });

  test.for<[string, Upstream['reply'], object]>([
    ['text', answer(404, { 'content-type': 'application/json' }, '<p>No'), { body: '<p>No' }],
    ['empty', answer(404), { body: '' }],
    ['wrongly compressed', answer(404, { 'content-encoding': 'gzip' }, 'no'), { body: 'no' }],
    ['over the limit', answer(404, {}, 'x'.repeat(2_000_000)), { body: 'x'.repeat(4000), truncated: true }],
    ['a long number', json('{"id":9007199254740993}', 404), { body: { id: '9007199254740993' } }],
    ['large', json({ all: Array(9999).fill('item'), code: 7 }, 404), { body: { code: 7 }, truncated: true }],
    ['deep', json('['.repeat(99_999) + ']'.repeat(99_999), 404), { truncated: true }],
  ])('keeps its status when the body is %s', async ([, reply, expected]) => {
    upstream.reply = reply;
    const answered = await site.host.call('PayCharge', {});
    expect(answered.body).toMatchObject({ code: 'non-retryable', upstream: { status: 404, ...expected } });
    expect(answered.text.length).toBeLessThan(50_000);
  });
});

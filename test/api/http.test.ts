import { once } from 'node:events';
import { request } from 'node:http';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { describe, expect, test } from 'vitest';
import { plugin, Project } from '../support/project.ts';
import { type HostProcess, riser, serve, serveForAll } from '../support/riser.ts';

const CODE = `import { nonRetryable, retryAfter } from 'riser-host/plugin';
export const Greet = ({ who }) => ({ text: 'hello ' + who.name, when: new Date(0), internal: 'x' });
export const Echo = (input) => input;
export const Nothing = () => {};
export const Info = (_input, { info, heartbeat, heartbeatDetails }) => (heartbeat('ignored'), { ...info, heartbeatDetails });
export const Final = () => { throw nonRetryable(new Error('no')); };
export const Busy = ({ ms }) => { throw retryAfter(new Error('later'), ms); };
export const Odd = ({ value }) => { throw value; };
export const Wrong = () => ({ n: 1.5 });
export const Big = ({ size }) => 'x'.repeat(size);
export const Pay = () => ({});
export const Hidden = () => ({});
export async function Wait({ tag }, ctx) {
  ctx.log.info('began ' + tag);
  await new Promise((resolve) => ctx.signal.addEventListener('abort', resolve));
  ctx.log.info('aborted ' + tag, { reason: ctx.signal.reason.name });
  throw ctx.signal.reason;
}`;

const branch = (kind: string, fields: object) => ({
  type: 'object',
  required: ['kind'],
  properties: { kind: { const: kind }, ...fields },
});
const person = { type: 'object', required: ['name'], properties: { name: { type: 'string' } } };
const dir = new Project(
  plugin('kit', CODE, {
    version: '2.0.0',
    activities: {
      Greet: {
        description: 'Says hello.',
        startToClose: '1m30s',
        input: {
          required: ['who'],
          properties: {
            who: { $ref: '#/$defs/person' },
            pin: { type: 'string', 'x-secret': true, default: 'hunter2' },
          },
          $defs: { person },
        },
        output: { properties: { text: { type: 'string' }, when: { type: 'string', format: 'date-time' } } },
      },
      Wrong: { output: { properties: { n: { type: 'integer' } } } },
      Pay: { input: { oneOf: [branch('card', { dryRun: { type: 'boolean' } }), branch('bank', {})] } },
      Hidden: { private: true },
    },
  }),
);

let host: HostProcess;
serveForAll(dir, (started) => (host = started));

describe('a direct call', () => {
  test('has the input as its body and the decoded output as its answer', async () => {
    const { status, headers, body } = await host.call('Greet', { who: { name: 'Zoë 🌍', age: 3 } });
    expect([status, headers.get('content-type')]).toEqual([200, 'application/json']);
    expect(body).toEqual({ text: 'hello Zoë 🌍', when: '1970-01-01T00:00:00.000Z' });
  });

  test.for([
    ['no body', '', {}],
    ['a byte-order mark', '\ufeff{"a":1}', { a: 1 }],
    ['any JSON, with no schema', '[1,null]', [1, null]],
  ] as const)('takes %s', async ([, body, expected]) => {
    const headers = { 'content-type': 'application/x-www-form-urlencoded' };
    expect((await host.call('Echo', body, { headers })).body).toEqual(expected);
  });

  test('answers {} for a handler that returns nothing', async () => {
    expect((await host.call('Nothing')).text).toBe('{}');
  });

  test('has the Idempotency-Key, or a fresh id, as its key', async () => {
    const given = await host.call('Info', {}, { headers: { 'idempotency-key': 'order-7' } });
    expect(given.body).toMatchObject({
      attempt: 1,
      binding: '',
      step: '',
      key: 'order-7',
      metadata: {},
      heartbeatDetails: [],
    });
    const [one, other] = await Promise.all([host.call('Info'), host.call('Info')]);
    expect(one.body.key).not.toBe(other.body.key);
  });

  test('gets its own answer among many of every size', async () => {
    const inputs = Array.from({ length: 300 }, (_, index) => ({ index, text: 'é'.repeat((index * 7919) % 9000) }));
    const answers = await Promise.all(inputs.map((input) => host.call('Echo', input)));
    expect(answers.map(({ body }) => body)).toEqual(inputs);
  });

  test('is cancelled when its caller leaves', async () => {
    const leave = new AbortController();
    const answer = host.call('Wait', { tag: 'left' }, { signal: leave.signal }).catch(() => 'gone');
    await host.logged('began left');
    leave.abort();
    expect(await answer).toBe('gone');
    expect(await host.logged('aborted left')).toMatchObject({ reason: 'AbortError' });
  });

  test('ends at its deadline, which aborts the signal', async () => {
    expect((await host.call('Wait', { tag: 'late' }, { timeout: '1s' })).body).toMatchObject({
      status: 504,
      code: 'deadline',
    });
    expect(await host.logged('aborted late')).toMatchObject({ reason: 'TimeoutError' });
  });
});

describe('a failure', () => {
  test('is an RFC 9457 problem', async () => {
    const { status, headers, body } = await host.call('Greet', { who: {} });
    expect([status, headers.get('content-type')]).toEqual([400, 'application/problem+json']);
    expect(body).toEqual({
      type: 'urn:riser:error:bad-input',
      title: 'The input does not fit the contract',
      status: 400,
      detail: '/who/name is required',
      code: 'bad-input',
      retryable: false,
      violations: [{ path: '/who/name', message: 'is required' }],
    });
  });

  test.for([
    ['bad JSON', 'Echo', '{"a":', 400, 'bad-input'],
    ['bytes that are not UTF-8', 'Echo', Buffer.from('"\xe9"', 'latin1'), 400, 'bad-input'],
    ['endless nesting', 'Echo', '['.repeat(200_000) + ']'.repeat(200_000), 400, 'bad-input'],
    ['an integer that would be rounded', 'Echo', '{"id":9007199254740993}', 400, 'bad-input'],
    ['an unknown activity', 'Gret', {}, 404, 'unknown-activity'],
    ['a private activity', 'Hidden', {}, 404, 'unknown-activity'],
    ['a final error', 'Final', {}, 422, 'non-retryable'],
    ['output that breaks the contract', 'Wrong', {}, 500, 'bad-output'],
    ['output over the limit', 'Big', { size: 17 * 2 ** 20 }, 500, 'output-too-large'],
    ['a thrown null', 'Odd', { value: null }, 503, 'handler-error'],
  ] as const)('of %s has its status and code', async ([, name, input, status, code]) => {
    const answer = await host.call(name, input);
    expect(answer.status).toBe(status);
    expect(answer.body).toMatchObject({ status, code, retryable: status === 503 });
  });

  test('has Retry-After when the handler asked for a wait', async () => {
    expect((await host.call('Busy', { ms: 2500 })).headers.get('retry-after')).toBe('3');
    expect((await host.call('Busy', { ms: -1 })).headers.get('retry-after')).toBeNull();
  });

  test('of an input over the limit comes before the input has been sent', async () => {
    const sending = request(`${host.url}/v1/activities/Echo/call`, {
      method: 'POST',
      headers: { 'content-length': 2 ** 30 },
    });
    sending.flushHeaders();
    const [response] = await once(sending, 'response');
    sending.destroy();
    expect(response.statusCode).toBe(413);
  });

  test('of an input over the limit that announces no size comes as the limit is passed', async () => {
    const sending = request(`${host.url}/v1/activities/Echo/call`, { method: 'POST' });
    sending.write(Buffer.alloc(17 * 2 ** 20, ' '));
    const [response] = await once(sending, 'response');
    sending.destroy();
    expect(response.statusCode).toBe(413);
  });

  test('of a critical field that would be dropped is retryable', async () => {
    const call = (pointer: string) =>
      host.call('Greet', { who: { name: 'x' } }, { headers: { 'must-understand': pointer } });
    expect((await call('/dryRun')).body).toMatchObject({ status: 503, code: 'not-understood' });
    expect((await call('/who/name')).status).toBe(200);
  });

  test('of a critical field depends on the branch that the tag picks', async () => {
    const pay = (kind: string) =>
      host.call('Pay', { kind, dryRun: true }, { headers: { 'must-understand': '/dryRun' } });
    expect([(await pay('card')).status, (await pay('bank')).status]).toEqual([200, 503]);
  });

  test('of the request itself names the mistake', async () => {
    expect((await host.call('Echo', {}, { timeout: '5' })).body).toMatchObject({ status: 400, code: 'bad-request' });
    expect((await host.request('/v1/activities/Echo/call')).body).toMatchObject({ status: 404, code: 'not-found' });
    expect((await host.request('/v1/activities/%zz')).body).toMatchObject({ status: 400, code: 'bad-request' });
  });
});

describe('listings', () => {
  test('have each contract and its history, with no private activity and no secret default', async () => {
    const list = await host.request('/v1/activities');
    const detail = await host.request('/v1/activities/Greet');
    const openapi = await host.request('/v1/openapi.json');
    const plugins = await host.request('/v1/plugins');
    expect(list.body.activities.map(({ name }) => name)).toContain('Greet');
    expect(detail.body).toMatchObject({
      plugin: 'kit',
      description: 'Says hello.',
      startToClose: '90s',
      retry: { attempts: 3 },
      revision: 1,
      revisions: [{ revision: 1, version: '2.0.0' }],
    });
    expect(list.text + detail.text + openapi.text + plugins.text).not.toMatch(/Hidden|hunter2/);
    expect((await host.request('/v1/activities/Hidden')).status).toBe(404);
  });

  test('include an OpenAPI document whose references resolve', async () => {
    const { body } = await host.request('/v1/openapi.json');
    const { $ref } = body.paths['/v1/activities/Greet/run'].post.requestBody.content['application/json'].schema;
    const validate = new Ajv2020({ strict: false }).addSchema(body, 'api').compile({ $ref: `api${$ref}` });
    expect([validate({ who: { name: 'x' } }), validate({ who: {} })]).toEqual([true, false]);
  });

  test('metrics count attempts and dropped fields', async () => {
    await host.call('Greet', { who: { name: 'x' }, unknown: 1 });
    const metrics = async () => (await host.request('/metrics')).text;
    expect(await metrics()).toMatch(
      /backplane_activity_duration\w*_count\{activity="riser.Greet",outcome="ok".*\} [1-9]/,
    );
    await expect.poll(metrics).toMatch(/riser_dropped_fields_total\{activity="riser.Greet",role="input".*\} [1-9]/);
  });
});

describe('access', () => {
  async function statusOf(url: string, headers: Record<string, string>, method = 'GET') {
    const [response] = await once(request(url, { method, headers }).end(), 'response');
    return response.resume().statusCode;
  }

  test.for([
    [{ host: 'rebound.example' }, 403],
    [{ host: '127.0.0.1.rebound.example:7400' }, 403],
    [{ origin: 'https://page.example' }, 403],
    [{ origin: 'http://127.0.0.1:1' }, 403],
    [{ origin: 'null' }, 403],
    [{ host: 'localhost:9999' }, 200],
    [{ host: '[::1]:9999', origin: 'http://[::1]:9999' }, 200],
  ] as const)('on loopback, %j gets %i', async ([headers, status]) => {
    expect(await statusOf(`${host.url}/v1/activities/Echo/call`, headers, 'POST')).toBe(status);
    expect(await statusOf(`${host.url}/v1/plugins`, headers)).toBe(status);
  });

  test('any other address needs a token, or the host does not start', async () => {
    const args = ['serve', '--dir', dir.dir, '--no-temporal', '--host', '0.0.0.0', '--port', '0'];
    expect(await riser(args, { env: { RISER_CALL_TOKEN: 'not enough' } })).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('RISER_TOKEN'),
    });
  });

  test('the call token may list and call, the operator token may do all, and probes need neither', async () => {
    const { url } = await serve(dir.dir, { env: { RISER_TOKEN: 'operator', RISER_CALL_TOKEN: 'caller' } });
    const statuses = (method: string, path: string) =>
      Promise.all(
        ['', 'wrong', 'caller', 'operator'].map((token) =>
          statusOf(url + path, { authorization: `Bearer ${token}` }, method),
        ),
      );
    expect(await statuses('GET', '/healthz/liveness')).toEqual([200, 200, 200, 200]);
    expect(await statuses('GET', '/healthz/readiness')).toEqual([200, 200, 200, 200]);
    expect(await statuses('GET', '/v1/activities')).toEqual([401, 401, 200, 200]);
    expect(await statuses('POST', '/v1/activities/Echo/call')).toEqual([401, 401, 200, 200]);
    expect(await statuses('GET', '/v1/plugins')).toEqual([401, 401, 403, 200]);
    expect(await statuses('GET', '/metrics')).toEqual([401, 401, 403, 200]);
    expect(await statuses('POST', '/v1/reload')).toEqual([401, 401, 403, 200]);
  });

  test('a port that is taken is a clear error', async () => {
    const { status, stderr } = await riser([
      'serve',
      '--dir',
      dir.dir,
      '--no-temporal',
      '--port',
      new URL(host.url).port,
    ]);
    expect([status, stderr]).toEqual([1, expect.stringContaining('is in use')]);
  });
});

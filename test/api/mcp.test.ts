import { request } from 'node:http';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { plugin, project, Project } from '../support/project.ts';
import { HostProcess, type Json, serve } from '../support/riser.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';
import { caller } from '../telemetry/collector.ts';

const LONG = `Long${'Name'.repeat(20)}`;
const NESTED = { type: 'array', items: { anyOf: [{ type: 'integer', 'x-bigint': true }, { $ref: '#' }] } };
const ID = { type: 'object', properties: { id: { type: 'integer', 'x-bigint': true } } };
const GREETING = {
  description: 'Greets someone.',
  input: {
    type: 'object',
    required: ['name'],
    properties: { name: { type: 'string' }, any: true, pin: { type: 'string', 'x-secret': true, default: '4711' } },
  },
  output: {
    type: 'object',
    properties: { text: { type: 'string' }, mood: { type: 'string', enum: ['glad'], 'x-open-enum': true } },
  },
};

const tools = new Project(
  plugin(
    'tools',
    `import { nonRetryable } from 'riser-host/plugin';
    export const Greet = ({ name }) => ({ text: 'hello ' + name, mood: 'unlisted' });
    export const Reverse = (list) => list.toReversed();
    export const Next = ({ id }) => ({ id: id + 1n });
    export const Info = (input, { info }) => ({ key: info.key, trace: info.trace, random: Math.random() });
    export function Flaky(input, { info }) { if (info.attempt < 2) throw new Error('not yet'); return info.attempt; }
    export function Refuse() { throw nonRetryable(new Error('no such customer')); }
    export const Hidden = () => ({});
    export const ${LONG} = () => ({ long: true });`,
    {
      activities: {
        Greet: GREETING,
        Reverse: { input: NESTED, output: NESTED },
        Next: { input: ID, output: ID },
        Hidden: { private: true },
      },
    },
  ),
);

const service = uniqueQueue();
const AUTHORIZED = { authorization: 'Bearer caller' };
const HEADERS = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' };
let host: HostProcess;

async function connect({ url }: HostProcess, era: string) {
  const client = new Client(
    { name: 'test', version: '1' },
    { versionNegotiation: { mode: era === 'modern' ? 'auto' : 'legacy' } },
  );
  await client.connect(
    new StreamableHTTPClientTransport(new URL('/mcp', url), { requestInit: { headers: AUTHORIZED } }),
  );
  expect(client.getProtocolEra()).toBe(era);
  return client;
}

function post(body: string, headers: Record<string, string> = AUTHORIZED) {
  return host.request('/mcp', { method: 'POST', body, headers: { ...HEADERS, ...headers } });
}

function callText(name: string, json: string) {
  return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"${name}","arguments":${json}}}`;
}

beforeAll(async () => {
  const env = { RISER_TOKEN: 'operator', RISER_CALL_TOKEN: 'caller' };
  host = await HostProcess.start(tools.dir, { temporal: temporalAddress(), service, env, args: ['--strict'] });
});

afterAll(async () => {
  await host.stop();
  tools.remove();
});

describe.concurrent.each(['modern', 'legacy'])('a %s client', (era) => {
  let client: Client;
  let listed: Json[];
  const call = (name: string, input: Json = {}, _meta?: Json): Promise<Json> =>
    client.callTool({ name, arguments: input, _meta });

  beforeAll(async () => {
    client = await connect(host, era);
    listed = (await client.listTools()).tools;
  });
  afterAll(() => client.close());

  test('lists the public activities with their schemas', () => {
    const short = expect.stringMatching(/^LongName\w{56}$/);
    expect(listed.map(({ name }) => name)).toEqual(['Flaky', 'Greet', 'Info', short, 'Next', 'Refuse', 'Reverse']);
    expect(listed[1]).toMatchObject({
      description: 'Greets someone.',
      inputSchema: { type: 'object', required: ['name'] },
    });
    expect(listed[1].inputSchema.properties).toEqual({
      name: { type: 'string' },
      any: {},
      pin: { type: 'string', 'x-secret': true },
    });
  });

  test('gets an output that passes its check, though an open enum has a new value', async () => {
    const output = { text: 'hello Ada', mood: 'unlisted' };
    const { content, structuredContent } = await call('Greet', { name: 'Ada' });
    expect([JSON.parse(content[0].text), structuredContent]).toEqual([output, output]);
  });

  test('calls a tool whose name was shortened', async () => {
    expect((await call(listed[3].name)).structuredContent).toEqual({ long: true });
  });

  test('sends and gets values that are not objects', async () => {
    expect(listed[6].inputSchema.properties.input.items.anyOf[1]).toEqual({ $ref: '#/properties/input' });
    const { structuredContent } = await call('Reverse', { input: [1, [2]] });
    expect(structuredContent).toEqual(era === 'modern' ? [[2], 1] : { result: [[2], 1] });
    expect(await call('Reverse')).toMatchObject({
      isError: true,
      content: [{ text: expect.stringContaining('"input" is required') }],
    });
    const { _meta } = await call('Reverse', { input: ['x'] });
    expect(_meta['riser/problem'].violations[0].path).toBe('/input/0');
  });

  test('has its call retried', async () => {
    expect((await call('Flaky')).content).toEqual([{ type: 'text', text: '2' }]);
  });

  test('repeats a call by its key, and passes its trace on', async () => {
    const { headers } = caller();
    const meta = { ...headers, 'riser/idempotency-key': era };
    const first = (await call('Info', {}, meta)).structuredContent;
    expect(first).toMatchObject({ key: `${service}/Info/${era}`, trace: headers });
    expect((await call('Info', {}, meta)).structuredContent).toEqual(first);
    expect((await call('Info', { other: 1 }, meta))._meta['riser/problem'].code).toBe('key-reused');
    expect((await call('Info', {}, { 'riser/idempotency-key': 7 }))._meta['riser/problem'].code).toBe('bad-request');
  });

  test.each([
    ['Refuse', {}, 'non-retryable', 'no such customer'],
    ['Greet', { name: 5 }, 'bad-input', '/name'],
  ])('is told in a result why %s failed', async (name, input, code, words) => {
    expect(await call(name, input)).toMatchObject({
      isError: true,
      content: [{ text: expect.stringContaining(words) }],
      _meta: { 'riser/problem': { code, retryable: false } },
    });
  });

  test.each(['Hidden', 'Nothing'])('cannot call %s', async (name) => {
    await expect(call(name)).rejects.toMatchObject({
      code: -32602,
      message: expect.stringContaining('no activity named'),
    });
  });
});

describe.concurrent('the endpoint', () => {
  test('keeps every digit, both ways', async () => {
    const { text } = await post(callText('Next', '{"id":9007199254740993}'));
    expect(text).toContain('"structuredContent":{"id":9007199254740994}');
    expect(text).toContain('\\"id\\":9007199254740994');
  });

  test('keeps a large output whole', async () => {
    const numbers = Array.from({ length: 10_000 }, (_, n) => 9007199254740993n + BigInt(n));
    const { text } = await post(callText('Reverse', `{"input":[${numbers.join()}]}`));
    expect(text.includes(`{"result":[${numbers.toReversed().join()}]}`)).toBe(true);
  });

  test('needs a token, and refuses other sites', async () => {
    const list = '{"jsonrpc":"2.0","id":1,"method":"tools/list"}';
    expect((await post(list, {})).status).toBe(401);
    expect((await post(list, { authorization: 'Bearer operator' })).status).toBe(200);
    expect((await post(list, { ...AUTHORIZED, origin: 'http://site.example' })).status).toBe(403);
    const status = await new Promise((resolve) => {
      const headers = { ...HEADERS, ...AUTHORIZED, host: 'site.example' };
      request(`${host.url}/mcp`, { method: 'POST', headers }, (response) => resolve(response.resume().statusCode)).end(
        list,
      );
    });
    expect(status).toBe(403);
  });

  test.each([
    ['no body', ''],
    ['a cut body', '{"jsonrpc":'],
    ['null', 'null'],
    ['a number that would become null', callText('Info', '{"a":1e400}')],
    ['too deep a body', callText('Info', `{"a":${'['.repeat(100_000)}${']'.repeat(100_000)}}`)],
  ])('refuses %s', async (_, body) => {
    expect(await post(body)).toMatchObject({ status: 400, body: { jsonrpc: '2.0', error: {} } });
  });
});

test('a reload tells a listening client, and a host without Temporal runs no tool', async () => {
  const dir = project(plugin('first', 'export const First = () => ({});'));
  const plain = await serve(dir.dir);
  const client = await connect(plain, 'modern');
  const changed = new Promise((resolve) => client.setNotificationHandler('notifications/tools/list_changed', resolve));
  await client.listen({ toolsListChanged: true });
  const { _meta }: Json = await client.callTool({ name: 'First' });
  expect(_meta['riser/problem'].code).toBe('temporal-unavailable');

  dir.remove('plugins/first');
  dir.write(plugin('second', 'export const Second = () => ({});'));
  await plain.reload();
  await changed;
  expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(['Second']);
  expect(await plain.stop()).toBe(0);
  await client.close();
});

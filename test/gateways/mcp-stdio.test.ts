import { loadPlugin } from 'riser-host/testing';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { type Project, project } from '../support/project.ts';
import { HostProcess, serve } from '../support/riser.ts';
import { gatewayProject, inRepository, TRACE } from './support.ts';

const tools = {
  command: process.execPath,
  args: [inRepository('test/gateways/fixtures/mcp-server.mjs')],
  env: { GIVEN: 'yes' },
  maxAnswer: '64kB',
};
let made: Project;
let host: HostProcess;

beforeAll(async () => {
  made = gatewayProject('mcp', { tools });
  host = await HostProcess.start(made.dir, { env: { UNRELATED_SECRET: 'hidden' } });
});

afterAll(async () => {
  await host.stop();
  made.remove();
});

const look = async (options = {}) => JSON.parse((await host.call('ToolsLook', {}, options)).body.content[0].text);

test('every page of tools is served, and only a harmless tool is tried again', async () => {
  const { activities } = (await host.request('/v1/activities')).body;
  expect(activities.map(({ name, retry }) => `${name} ${retry.attempts}`)).toEqual([
    'ToolsAsyncWait 1',
    'ToolsCrash 1',
    'ToolsDie 1',
    'ToolsFail 1',
    'ToolsFlood 1',
    'ToolsGrow 1',
    'ToolsLook 3',
    'ToolsSum 1',
  ]);
  expect((await host.plugin('tools')).skipped).toEqual([
    { operation: 'nosy', reason: expect.stringContaining('cannot reach ../plugin.yaml') },
  ]);
});

test('input is checked and not filled in, and the bounds of output are advice', async () => {
  expect((await host.call('ToolsSum', { a: 4 })).body).toEqual({ content: [], structuredContent: { sum: 4 } });
  expect((await host.call('ToolsSum', {})).status).toBe(400);
});

test('the server gets the key, the deadline, the trace and only the variables that it is given', async () => {
  const { _meta, env } = await look({ headers: { 'idempotency-key': 'k', ...TRACE } });
  expect(_meta).toMatchObject({
    ...TRACE,
    'riser/idempotency-key': 'k',
    'riser/deadline': expect.stringMatching(/Z$/),
  });
  expect([env.GIVEN, env.UNRELATED_SECRET]).toEqual(['yes', undefined]);
});

test('isError is final, a failure of the server is not, and a flood costs only its own call', async () => {
  const { pid } = await look();
  expect((await host.call('ToolsFail')).body).toMatchObject({
    retryable: false,
    detail: expect.stringContaining('No such city'),
  });
  expect((await host.call('ToolsCrash')).body).toMatchObject({
    retryable: true,
    detail: expect.stringContaining('The database is away'),
  });
  expect((await host.call('ToolsFlood')).body).toMatchObject({
    retryable: false,
    detail: expect.stringContaining('over the limit of 64kB'),
  });
  expect((await look()).pid).toBe(pid);
});

test('a change in the list is learned from the running server, a new output schema included', async () => {
  const { pid } = await look();
  expect((await host.call('ToolsGrow')).body).toEqual({ content: [{ type: 'text', text: '{"grown":true}' }] });
  await host.logged(/reloaded|refused/);
  expect(await host.plugin('tools')).toMatchObject({ status: 'loaded', problems: [] });
  expect((await host.call('ToolsGrow')).body.structuredContent).toEqual({ grown: true });
  expect((await host.call('ToolsGrown')).body.content[0].text).toBe('"here"');
  expect((await look()).pid).toBe(pid);
});

test('a server that dies fails its call for now and is restarted, and it ends with the host', async () => {
  const before = await look();
  expect((await host.call('ToolsDie')).body).toMatchObject({
    retryable: true,
    detail: expect.stringContaining('it ended with 3'),
  });
  const { pid } = await look();
  expect(pid).not.toBe(before.pid);
  await host.stop();
  expect(() => process.kill(pid, 0)).toThrow('ESRCH');
});

async function load(config: object) {
  const plugin = await loadPlugin(project({ 'plugin.yaml': { name: 'tools', uses: 'mcp', config } }).dir);
  onTestFinished(() => plugin.close());
  return plugin;
}

test('progress becomes a heartbeat, and a cancellation reaches the tool', async () => {
  const plugin = await load(tools);
  const cancel = new AbortController();
  const beats: unknown[] = [];
  const onHeartbeat = (progress: unknown) => progress && beats.push(progress) && cancel.abort();
  await expect(plugin.call('ToolsAsyncWait', {}, { onHeartbeat, signal: cancel.signal })).rejects.toMatchObject({
    code: 'cancelled',
  });
  expect(beats[0]).toEqual({ progress: 1, total: 2 });
  await expect.poll(async () => JSON.stringify(await plugin.call('ToolsLook'))).toContain('cancelled\\":1');
});

test('a 64-bit integer is exact both ways', async () => {
  // The library would round the numbers, so this server copies the text of the arguments into its answer.
  const mirror = `require('node:readline').createInterface(process.stdin).on('line', (line) => {
    const { id, method, params } = JSON.parse(line);
    const results = {
      initialize: JSON.stringify({ protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 'm', version: '1' } }),
      'tools/list': '{"tools":[{"name":"mirror","outputSchema":{"type":"object"},"inputSchema":{"type":"object","properties":{"n":{"type":"integer","maximum":18446744073709551615}}}}]}',
      'tools/call': '{"content":[],"structuredContent":' + /"arguments":({.*?})/.exec(line)?.[1] + '}',
    };
    if (id !== undefined) console.log('{"jsonrpc":"2.0","id":' + id + ',"result":' + results[method] + '}');
  })`;
  const exact = gatewayProject('mcp', { raw: { command: process.execPath, args: ['-e', mirror] } });
  onTestFinished(() => exact.remove());
  const { text } = await (await serve(exact.dir)).call('RawMirror', '{"n":9007199254740993}');
  expect(text).toBe('{"content":[],"structuredContent":{"n":9007199254740993}}');
});

test.each([
  [{}, 'needs either "command" or "url"'],
  [{ command: './no-such-program' }, 'cannot be run (ENOENT)'],
  [
    { command: process.execPath, args: ['-e', 'console.error("No API key"); process.exit(1)'] },
    'it ended with 1: No API key',
  ],
])('a server that cannot start says why: %j', async (config, message) => {
  await expect(load(config)).rejects.toThrow(message);
});

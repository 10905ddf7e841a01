import type { ServerResponse } from 'node:http';
import { loadPlugin, type TestPlugin } from 'riser-host/testing';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { type Files, Project, project } from '../support/project.ts';
import { type Json, riser } from '../support/riser.ts';
import { AuthorizationServer } from './authorization-server.ts';
import { replyTo } from './fixtures/sloppy-server.mjs';
import { answer, gatewayProject, inRepository, json, type Seen, Upstream } from './support.ts';

const SERVER = inRepository('test/gateways/fixtures/sloppy-server.mjs');
const text = (value: string) => ({ type: 'text', text: value });
const program = (...args: string[]) => ({ command: process.execPath, args });
const descriptor = (config: object) => ({ 'plugin.yaml': { name: 'm', uses: 'mcp', config } });

/** The server over HTTP. Its JSON spans lines, and as a stream it lacks the last line ends. */
function overHttp(era: string, form: 'json' | 'stream' = 'json') {
  return (response: ServerResponse, request: Seen) => {
    const reply = request.method === 'POST' && replyTo(JSON.parse(request.body.toString()), era);
    if (!reply) return answer(request.method === 'POST' ? 202 : 405)(response, request);
    const lines = JSON.stringify(JSON.parse(reply), null, 1);
    if (form === 'json') return answer(200, { 'content-type': 'text/plain' }, lines)(response, request);
    const events = `: hello\r\n\r\nevent: message\r\n${lines.replace(/^/gm, 'data:').replaceAll('\n', '\r\n')}`;
    return answer(200, { 'content-type': 'text/event-stream' }, events)(response, request);
  };
}

async function load(config: object, files: Files = {}) {
  const plugin = await loadPlugin(project({ ...descriptor(config), ...files }).dir);
  onTestFinished(() => plugin.close());
  return plugin;
}

async function upstreamOfTest() {
  const upstream = await Upstream.start();
  onTestFinished(() => upstream.close());
  upstream.reply = overHttp('legacy');
  return upstream;
}

test('with files: upload, the base64 of images and resources is saved as files', async () => {
  const plugin = await load({ ...program(SERVER, 'legacy'), files: 'upload' });
  const resource = { uri: 'file:///tmp/a.pdf', mimeType: 'application/pdf' };
  const image = { type: 'image', mimeType: 'image/png' };
  const sent = [
    text('aGk='),
    { ...image, data: 'aGk=' },
    { type: 'resource', resource: { ...resource, blob: 'aG8=' } },
  ];
  const { content } = await plugin.call<Json>('MPlain', { reply: { result: { content: sent } } });
  const file = (name: string, type: string) => ({ id: expect.any(String), name, type, size: 2 });
  expect(content).toEqual([
    text('aGk='),
    { ...image, file: file('', 'image/png') },
    { type: 'resource', resource, file: file('a.pdf', 'application/pdf') },
  ]);
  expect(String(await plugin.readUpload(content[2].file))).toBe('ho');
});

describe.each([
  ['legacy', 'stdio'],
  ['stateless', 'stdio'],
  ['legacy', 'stream'],
  ['stateless', 'json'],
] as const)('a %s server over %s', (era, form) => {
  let upstream: Upstream;
  let made: Project;
  let plugin: TestPlugin;

  beforeAll(async () => {
    upstream = await Upstream.start();
    if (form !== 'stdio') upstream.reply = overHttp(era, form);
    made = new Project(descriptor(form === 'stdio' ? program(SERVER, era) : { url: upstream.url }));
    plugin = await loadPlugin(made.dir);
  });

  afterAll(async () => {
    await plugin.close();
    upstream.close();
    made.remove();
  });

  const relayed = (name: string, result: unknown) => plugin.call(name, { reply: { result, error: null } });

  test('every tool that has a name can be called', async () => {
    for (const name of ['EmptyProperties', 'List', 'Nothing', 'String', 'Dangling'])
      expect(await plugin.call(`M${name}`)).toEqual({ content: [text(expect.any(String))] });
    expect(await plugin.call('MLoose', { at: '2026-03-01T10:00:00' })).toEqual({ content: [text('loose')] });
    await expect(plugin.call('MLoose', { at: [] })).rejects.toMatchObject({ code: 'bad-input' });
    await expect(plugin.call('MAsText')).rejects.toMatchObject({ code: 'bad-input' });
    const result = { content: [], structuredContent: { a: [1], b: 2 } };
    expect(await relayed('MBrokenOutput', result)).toEqual(result);
  });

  test('a result that strays is passed on, with its mismatches', async () => {
    const at = (...paths: string[]) => paths.map((path) => ({ path, message: expect.any(String) }));
    const odd = [{ type: 'video', url: 'a' }, { type: 'image' }, { text: 'no type' }];
    const cases: [string, unknown, object][] = [
      ['MPlain', { content: odd, _meta: [] }, { content: odd, mismatches: at('/content/2/type') }],
      ['MPlain', { content: 'hi', isError: null }, { content: 'hi', mismatches: at('/content') }],
      ['MPlain', { content: [], resultType: 7, _meta: 'x', mismatches: 1 }, { content: [] }],
      ['MPlain', null, { content: [], mismatches: at('/content') }],
      ['MPlain', { id: 7 }, { content: [text('{"id":7}')], mismatches: at('/content') }],
      ['MTyped', { content: [text('Warm')] }, { content: [text('Warm')], mismatches: at('/structuredContent') }],
      [
        'MTyped',
        { content: [], structuredContent: { degrees: 'warm', id: '7' } },
        { content: [], structuredContent: { degrees: 'warm', id: 7 }, mismatches: at('/structuredContent/degrees') },
      ],
      [
        'MTyped',
        { content: [text('Here:'), text('{"degrees":3}')], structuredContent: null },
        { content: [text('Here:'), text('{"degrees":3}')], structuredContent: { degrees: 3 } },
      ],
    ];
    for (const [name, result, output] of cases) expect(await relayed(name, result)).toEqual(output);
  });

  test('an error comes with what the server answered, however it is written', async () => {
    const error = { code: -32_602, message: 'No such city', data: { city: 'Ys' } };
    await expect(plugin.call('MPlain', { reply: { error } })).rejects.toMatchObject({
      retryable: false,
      upstream: { status: -32_602, body: error },
    });
    await expect(plugin.call('MPlain', { reply: { error: 'Away', result: null } })).rejects.toThrow('Away');
    await expect(relayed('MPlain', { isError: true, content: 'Sold out' })).rejects.toMatchObject({
      message: expect.stringContaining('Sold out'),
      upstream: { status: 0, code: 'TOOL_ERROR', body: { content: 'Sold out' } },
    });
  });
});

test("the library's own server, when it speaks only the stateless protocol", async () => {
  const code = `const { serveStdio } = await import(${JSON.stringify(import.meta.resolve('@modelcontextprotocol/server/stdio'))});
    const { createServer } = await import(${JSON.stringify(inRepository('test/gateways/fixtures/mcp-server.mjs'))});
    serveStdio(createServer, { legacy: 'reject' });`;
  const plugin = await load(program('server.mjs'), { 'server.mjs': code });
  expect(await plugin.call('MSum', { a: 1 })).toEqual({ content: [], structuredContent: { sum: 1 } });
});

test.each([
  [`reply({ id, error: { code: 1, message: 'The licence has expired' } })`, 'handshake: {"code":1,"message":"The lic'],
  [`console.error('Set KEY'), reply({ id: null, error: 'Bad key' })`, '"message":"Bad key"}: Set KEY'],
  [`console.log('Usage: server FOLDER'), process.exit(64)`, 'it ended with 64: Usage: server FOLDER'],
  [`require('no-such-package')`, "Cannot find module 'no-such-package'"],
])('a program that fails its handshake gives its own reason: %s', async (action, message) => {
  const code = `const reply = (rest) => console.log(JSON.stringify({ jsonrpc: '2.0', ...rest }));
    require('node:readline').createInterface(process.stdin).on('line', (line) => {
      const { id } = JSON.parse(line);
      ${action};
    });`;
  await expect(load(program('-e', code))).rejects.toThrow(message);
});

test('a call with one attempt waits for a program that could not start at first', async () => {
  const code = `const { readFileSync, writeFileSync } = require('node:fs');
    const starts = Number(readFileSync('starts', 'utf8')) + 1;
    writeFileSync('starts', String(starts));
    if (starts > 1 && starts < 4) process.exit(1);
    import(${JSON.stringify(SERVER)}).then(({ replyTo }) =>
      require('node:readline').createInterface(process.stdin).on('line', (line) => {
        if (line.includes('"nothing"')) process.exit(3);
        console.log(replyTo(JSON.parse(line), 'legacy') ?? '');
      }));`;
  const plugin = await load(program('-e', code), { starts: '0' });
  await expect(plugin.call('MNothing')).rejects.toThrow('it ended with 3');
  expect(await plugin.call('MPlain')).toEqual({ content: [text('plain')] });
});

test('a 429 is waited out, and no other failure is sent twice', async () => {
  const upstream = await upstreamOfTest();
  const plugin = await load({ url: upstream.url });
  const replies = [answer(429, { 'retry-after': '0' }), overHttp('legacy'), json({ a: 1 }, 503, { 'x-id': '7' })];
  upstream.reply = (response, request) =>
    (request.body.includes('tools/call') ? replies.shift()! : overHttp('legacy'))(response, request);
  expect(await plugin.call('MPlain')).toEqual({ content: [text('plain')] });
  await expect(plugin.call('MPlain')).rejects.toMatchObject({
    upstream: { status: 503, headers: { 'x-id': '7' }, body: { a: 1 } },
  });
  expect(upstream.seen.filter(({ body }) => body.includes('tools/call'))).toHaveLength(3);
});

test('an overlay changes the list of tools', async () => {
  const actions = [
    { target: "$.tools[?@.name == 'plain']", update: { outputSchema: { properties: { n: { type: 'integer' } } } } },
    { target: "$.tools[?@.name == 'list']", remove: true },
  ];
  const overlay = { overlay: '1.0.0', info: { title: 'Types', version: '1' }, actions };
  const plugin = await load({ ...program(SERVER, 'legacy'), overlay: 'types.yaml' }, { 'types.yaml': overlay });
  const reply = { result: { content: [text('{"n":"4"}')] } };
  expect(await plugin.call('MPlain', { reply })).toMatchObject({ structuredContent: { n: 4 } });
  await expect(plugin.call('MList')).rejects.toThrow('MList');
});

test('an access token is renewed when it is refused and is never shown, and a check spends no refresh token', async () => {
  const [upstream, vendor] = await Promise.all([upstreamOfTest(), AuthorizationServer.start()]);
  onTestFinished(() => vendor.upstream.close());
  upstream.reply = (response, request) =>
    (vendor.accepts(request) ? overHttp('legacy') : answer(401))(response, request);
  const oauth = { clientId: 'riser', refreshToken: vendor.authorise('mcp'), tokenUrl: vendor.tokenUrl };
  const checked = gatewayProject('mcp', { m: { url: upstream.url, oauth } });
  onTestFinished(() => checked.remove());
  const { stdout, stderr } = await riser(['check', '--dir', checked.dir]);
  expect(stdout + stderr).toContain('start a host first');

  const plugin = await load({ url: upstream.url, oauth });
  vendor.expire();
  const reply = { result: { isError: true, content: [text('access-mcp-2 may not')] } };
  await expect(plugin.call('MPlain', { reply })).rejects.toThrow('*** may not');
  expect(vendor.forms).toMatchObject([{ resource: upstream.url }, { refresh_token: 'refresh-mcp-1' }]);

  vendor.expire();
  const cancel = new AbortController();
  const cancelled = plugin.call('MList', {}, { signal: cancel.signal }).catch(() => {});
  vendor.beforeAnswer = () => (cancel.abort(), cancelled);
  await cancelled;
  await plugin.call('MPlain');
  expect(upstream.seen.filter(({ body }) => body.includes('"name":"list"'))).toHaveLength(1);

  vendor.isRevoked = true;
  await expect(plugin.call('MPlain')).rejects.toMatchObject({
    retryable: false,
    message: expect.stringContaining('put the new token in oauth.refreshToken'),
  });
});

test('a number that becomes text keeps its spelling', async () => {
  const upstream = await upstreamOfTest();
  const version = '{"version":1.10,"count":2.0}';
  const outputSchema = { type: 'object', properties: { version: { type: 'string' }, count: { type: 'integer' } } };
  const tools = ['structured', 'text'].map((name) => ({ name, inputSchema: { type: 'object' }, outputSchema }));
  upstream.reply = (response, request) => {
    const { id, method, params } = JSON.parse(request.body.toString() || '{}');
    if (!method?.startsWith('tools')) return overHttp('legacy')(response, request);
    const given = params?.name === 'text' ? { content: [text(version)] } : { content: [], structuredContent: 'HERE' };
    const reply = JSON.stringify({ jsonrpc: '2.0', id, result: method === 'tools/list' ? { tools } : given });
    return answer(200, { 'content-type': 'application/json' }, reply.replace('"HERE"', version))(response, request);
  };
  const plugin = await load({ url: upstream.url });
  for (const name of ['MStructured', 'MText'])
    expect(await plugin.call(name)).toMatchObject({ structuredContent: { version: '1.10', count: 2 } });
});

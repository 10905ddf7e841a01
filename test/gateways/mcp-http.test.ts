import { once } from 'node:events';
import { createServer as createHttpServer, type IncomingHttpHeaders } from 'node:http';
import type { AddressInfo } from 'node:net';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler } from '@modelcontextprotocol/server';
import { expect, onTestFinished, test } from 'vitest';
import { sharedHistory } from '../host/loading/support.ts';
import { serve } from '../support/riser.ts';
import { createServer } from './fixtures/mcp-server.mjs';
import { answer, gatewayProject, inRepository, json, startProgram, TRACE, Upstream } from './support.ts';

const REFERENCE_SERVER = inRepository('node_modules/@modelcontextprotocol/server-everything/dist/index.js');

/** The reference server would listen on every address. */
const ON_LOOPBACK = `data:text/javascript,import { Server } from 'node:net';
  const { listen } = Server.prototype;
  Server.prototype.listen = function (port, done) {
    return listen.call(this, Number(port), '127.0.0.1', () => { console.log('127.0.0.1:' + this.address().port); done(); });
  };`;

function hostFor(config: object, options = {}) {
  const made = gatewayProject('mcp', { web: config });
  onTestFinished(() => made.remove());
  return serve(made.dir, options);
}

test('the reference server, through Temporal, across its own restart', async () => {
  const start = async (port: string) => {
    const server = await startProgram(['--import', ON_LOOPBACK, REFERENCE_SERVER, 'streamableHttp'], { PORT: port });
    onTestFinished(server.stop);
    return server;
  };
  const first = await start('0');
  const history = sharedHistory('web');
  onTestFinished(history.clear);
  const host = await hostFor({ url: `http://${first.line}/mcp`, include: ['echo', 'trigger-long-*'] }, history.options);
  expect((await host.run('WebEcho', { message: 'hi' })).body.content[0].text).toContain('hi');

  const cutOff = host.call('WebTriggerLongRunningOperation', { duration: 600, steps: 6000 }, { timeout: '10m' });
  await host.call('WebEcho', { message: 'after' });
  await first.stop();
  expect((await cutOff).body.retryable).toBe(true);
  await start(first.line.split(':')[1]);
  expect((await host.call('WebEcho', { message: 'again' })).body.content[0].text).toContain('again');
});

test('a server of the newest protocol: headers, trace, the limit and list changes', async () => {
  const seen: IncomingHttpHeaders[] = [];
  const mcp = createMcpHandler(createServer);
  const handler = toNodeHandler(mcp);
  const server = createHttpServer((request, response) => {
    seen.push(request.headers);
    void handler(request, response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const host = await hostFor({ url, headers: { Authorization: 'Bearer key' }, maxAnswer: '64kB', exclude: ['die'] });

  expect((await host.call('WebSum', { a: 1, b: 2 }, { headers: TRACE })).body.structuredContent).toEqual({ sum: 3 });
  expect(seen.at(-1)).toMatchObject({ authorization: 'Bearer key', ...TRACE });
  expect((await host.call('WebFlood')).body).toMatchObject({
    retryable: false,
    detail: expect.stringContaining('over the limit'),
  });

  const lists = () => seen.filter((headers) => headers['mcp-method'] === 'tools/list').length;
  const before = lists();
  mcp.notify.toolsChanged();
  await expect.poll(lists).toBeGreaterThan(before);
});

test('a stream keeps digits and the limit, and credentials follow no redirect to another origin', async () => {
  const [upstream, elsewhere] = await Promise.all([Upstream.start(), Upstream.start()]);
  onTestFinished(() => [upstream, elsewhere].forEach((server) => server.close()));
  let padding = '';
  upstream.reply = (response, request) => {
    const { id, method, params } = JSON.parse(request.body.toString() || '{}');
    const result = {
      initialize: JSON.stringify({
        protocolVersion: params?.protocolVersion,
        capabilities: { tools: {} },
        serverInfo: { name: 'm', version: '1' },
      }),
      'tools/list': '{"tools":[{"name":"mirror","inputSchema":{"type":"object"}}]}',
      'tools/call': `{"content":[],${padding}"structuredContent":${/"arguments":({.*?})/.exec(request.body.toString())?.[1]}}`,
    }[method as string];
    const event = answer(
      200,
      { 'content-type': 'text/event-stream' },
      `data: {"jsonrpc":"2.0","id":${id},"result":${result}}\n\n`,
    );
    const other =
      id === undefined
        ? answer(method ? 202 : 405)
        : json({ jsonrpc: '2.0', id, error: { code: -32_601, message: 'Unknown' } });
    (result ? event : other)(response, request);
  };
  const host = await hostFor({ url: upstream.url, headers: { 'x-key': 'key' }, maxAnswer: '64kB' });
  expect((await host.call('WebMirror', '{"n":-9007199254740993}', { headers: TRACE })).text).toContain(
    '-9007199254740993}',
  );
  expect(upstream.seen.findLast(({ body }) => body.includes('tools/call'))?.headers).toMatchObject(TRACE);
  padding = ' '.repeat(200_000);
  expect((await host.call('WebMirror')).body).toMatchObject({
    retryable: false,
    detail: expect.stringContaining('over the limit'),
  });

  upstream.reply = answer(307, { location: elsewhere.url });
  expect((await host.call('WebMirror')).status).toBe(422);
  expect(elsewhere.seen).toEqual([]);
});

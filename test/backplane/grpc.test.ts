import { once } from 'node:events';
import { connect } from 'node:http2';
import { status } from '@grpc/grpc-js';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { plugin, Project, project } from '../support/project.ts';
import { HostProcess, riser, serve } from '../support/riser.ts';
import { DirectClient, type RunOptions } from './support/wire.ts';

const CODE = `
import { once } from 'node:events';
import { nonRetryable, retryAfter } from 'riser-host/plugin';
export const Echo = (input) => input;
export const Info = (_, ctx) => ({ ...ctx.info, secondsLeft: (ctx.info.deadline - Date.now()) / 1000 });
export const Typed = (input) => input;
export const Hidden = () => ({});
export function Fail({ how, message = 'no' }) {
  const error = new Error(message);
  throw how === 'final' ? nonRetryable(error) : how === 'later' ? retryAfter(error, 1500) : error;
}
export async function Wait({ id, until = 'signal' }, ctx) {
  ctx.log.info('waiting ' + id);
  await once(ctx[until], 'abort');
  ctx.log.info('aborted ' + id);
  return { id };
}`;
const input = { type: 'object', required: ['n'], properties: { n: { type: 'integer' } } };
const files = {
  ...plugin('main', CODE, { activities: { Typed: { input }, Hidden: { private: true } } }),
  ...plugin('crasher', 'export function Crash() { process.exit(3); }'),
};
const env = { BACKPLANE_INTERNAL_SECRET: 'now', BACKPLANE_INTERNAL_SECRET_PREVIOUS: 'before' };
const clientOf = async (host: HostProcess) =>
  new DirectClient(`127.0.0.1:${(await host.logged('gRPC port open')).port}`);

describe.concurrent('the direct runtime', () => {
  const folder = new Project(files);
  let host: HostProcess;
  let client: DirectClient;
  const run = (name: string, given?: unknown, options?: RunOptions) =>
    client.run(`shop.${name}`, given, { secrets: ['now'], ...options });

  beforeAll(async () => {
    host = await HostProcess.start(folder.dir, { service: 'shop', args: ['--grpc-port', '0'], env });
    client = await clientOf(host);
  });
  afterAll(async () => {
    client.close();
    await host.stop();
    folder.remove();
  });

  test('decodes by the contract, and reads an empty payload as {}', async () => {
    expect(await run('Typed', { n: 1, extra: true })).toEqual({ code: 0, output: { n: 1 } });
    expect(await run('Echo', Buffer.alloc(0))).toEqual({ code: 0, output: {} });
  });

  test('carries more than the 4 MiB at which gRPC stops by default', async () => {
    const text = 'x'.repeat(5 * 2 ** 20);
    expect((await run('Echo', { text })).output.text).toHaveLength(text.length);
  });

  test("gives the handler the call's fields, and the gRPC deadline in place of its own", async () => {
    const trace = { traceparent: `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01` };
    const call = { binding: 'shop.Notify@3', step: 'send', attempt: 2, key: 'run/send', metadata: { a: 'b' }, trace };
    const { output } = await run('Info', {}, { call, deadlineMs: 600_000 });
    expect(output).toMatchObject(call);
    expect(output.secondsLeft).toBeGreaterThan(30);
    expect((await run('Info')).output).toMatchObject({ attempt: 1, key: expect.stringMatching(/./) });
  });

  test.each([
    ['Fail', { how: 'final' }, status.FAILED_PRECONDITION, /^no$/, { type: 'backplane.NonRetryable' }],
    ['Typed', {}, status.FAILED_PRECONDITION, /^activity Typed: decode: /, { type: 'backplane.NonRetryable' }],
    ['Fail', {}, status.UNAVAILABLE, /^no$/, { retryable: true }],
    ['Fail', { message: '\ud800é'.repeat(9000) }, status.UNAVAILABLE, /é/, { retryable: true }],
    ['Fail', { how: 'later' }, status.UNAVAILABLE, /^no$/, { retryable: true, retryAfter: { seconds: 1, nanos: 5e8 } }],
    ['Crash', {}, status.UNAVAILABLE, /^shop\.Crash: panic: /, { type: 'backplane.Panic', retryable: true }],
    ['Absent', {}, status.NOT_FOUND, /no activity/, undefined],
    ['Hidden', {}, status.NOT_FOUND, /no activity/, undefined],
  ])('answers a failure of %s with its status and detail (%#)', async (name, given, code, message, failure) => {
    expect(await run(name, given)).toEqual({ code, message: expect.stringMatching(message), failure });
  });

  test('knows an activity only by its full name, and refuses what is not a call', async () => {
    const options = { secrets: ['now'] };
    for (const name of ['Echo', 'other.Echo'])
      expect((await client.run(name, {}, options)).code).toBe(status.NOT_FOUND);
    for (const bytes of [[], [0x0a, 0x7f]]) {
      const { error } = await client.ask('/backplane.v1.ActivityService/Run', Buffer.from(bytes), options).ended;
      expect(error?.code).toBe(status.INVALID_ARGUMENT);
    }
  });

  test('refuses an oversized call for good, and an unknown method, and goes on serving', async () => {
    const oversized = await run('Echo', Buffer.alloc(17 * 2 ** 20));
    expect(oversized).toMatchObject({ code: status.FAILED_PRECONDITION, message: expect.stringContaining('limit') });
    expect((await client.ask('/other.Service/Run', Buffer.alloc(0)).ended).error?.code).toBe(status.UNIMPLEMENTED);
    expect((await run('Echo')).code).toBe(status.OK);
  });

  test.each([
    ['nothing', [], '3'],
    ['half a message', [0, 0, 0, 0, 9, 1], '3'],
    ['two messages', [0, 0, 0, 0, 0, 0, 0, 0, 0, 0], '3'],
    ['a compressed message', [1, 0, 0, 0, 0], '12'],
  ])('refuses a body of %s', async (_, bytes, code) => {
    const session = connect(`http://127.0.0.1:${(await host.logged('gRPC port open')).port}`);
    const stream = session.request({ ':method': 'POST', ':path': '/grpc.health.v1.Health/Check' });
    const [headers] = await once(stream.end(Buffer.from(bytes)), 'response');
    session.destroy();
    expect(headers['grpc-status']).toBe(code);
  });

  test('takes the secret or the one before it, exactly once', async () => {
    expect((await run('Echo', {}, { secrets: ['before'] })).code).toBe(status.OK);
    for (const secrets of [[], ['no'], ['now', 'now']]) {
      expect((await run('Echo', {}, { secrets })).code).toBe(status.PERMISSION_DENIED);
    }
  });

  test('reports health without the secret', async () => {
    expect(await client.health()).toEqual({ status: 1 });
    expect(await client.health('other')).toEqual({ code: status.NOT_FOUND });
  });

  test('ends a call at its deadline', async () => {
    expect((await run('Wait', { id: 'late' }, { deadlineMs: 300 })).code).toBe(status.DEADLINE_EXCEEDED);
  });

  test('aborts the handler when the caller cancels', async () => {
    const call = client.start('shop.Wait', { id: 'left' }, { secrets: ['now'], deadlineMs: 600_000 });
    await host.logged('waiting left');
    call.cancel();
    expect(await host.logged('aborted left')).toMatchObject({ plugin: 'main' });
  });
});

test('a large call is refused while another holds the budget, and is served after it', async () => {
  const host = await serve(project(files).dir, { service: 'shop', args: ['--grpc-port', '0', '--memory', '32MB'] });
  const client = await clientOf(host);
  const text = 'x'.repeat(1_500_000);
  const first = client.run('shop.Wait', { id: 'large', text }, { deadlineMs: 5000 });
  await host.logged('waiting large');
  expect((await client.run('shop.Echo', { text })).code).toBe(status.UNAVAILABLE);
  expect((await client.run('shop.Echo', {})).code).toBe(status.OK);
  await first;
  await expect.poll(async () => (await client.run('shop.Echo', { text })).output?.text).toHaveLength(text.length);
  client.close();
});

test('a stop finishes the calls in progress, and tells those who watch', async () => {
  const host = await serve(project(files).dir, { env: { BACKPLANE_INTERNAL_PORT: '0' } });
  const client = await clientOf(host);
  const seen: number[] = [];
  const watch = client.watchHealth().on('data', (health) => seen.push(health));
  const watched = new Promise((resolve) => watch.on('end', resolve));
  const call = client.run('riser.Wait', { id: 'last', until: 'stopping' });
  await host.logged('waiting last');
  expect(await host.stop()).toBe(0);
  expect(await call).toEqual({ code: 0, output: { id: 'last' } });
  await watched;
  expect(seen).toEqual([1, 2]);
  client.close();
});

test('off loopback, the host does not start without the secret', async () => {
  const args = ['serve', '--dir', project().dir, '--no-temporal', '--port', '0', '--grpc-port', '0'];
  const { status: exit, stderr } = await riser([...args, '--grpc-host', '0.0.0.0']);
  expect([exit, stderr]).toEqual([1, expect.stringContaining('Set BACKPLANE_INTERNAL_SECRET')]);
});

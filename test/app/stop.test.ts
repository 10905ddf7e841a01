import { expect, test } from 'vitest';
import { isRunning } from '../support/processes.ts';
import { plugin, project } from '../support/project.ts';
import { serve } from '../support/riser.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';

const CODE = `import { spawn } from 'node:child_process';
import { once } from 'node:events';
let log;
export function setup(ctx) { log = ctx.log; }
export async function teardown() { log.info('torn down'); }
export const Spawn = () => [process.pid, spawn('sleep', ['600'], { stdio: 'ignore' }).pid];
export async function WindDown(_input, ctx) {
  ctx.log.info('began');
  await once(ctx.stopping, 'abort');
  return { aborted: ctx.signal.aborted };
}
export async function Endless(_input, ctx) {
  if (ctx.info.attempt > 1) return { attempt: ctx.info.attempt, from: ctx.heartbeatDetails };
  ctx.heartbeat('halfway');
  ctx.log.info('began');
  await once(ctx.signal, 'abort');
  ctx.log.info('aborted');
  throw ctx.signal.reason;
}`;

test.for(['thread', 'process'])(
  'SIGTERM ends intake, tells handlers, drains, and leaves nothing behind (%s)',
  async (isolation) => {
    const host = await serve(project(plugin('app', CODE, { isolation, threads: 1 })).dir, { args: ['--drain', '3s'] });
    const pids = (await host.call('Spawn')).body;
    const [windingDown, endless] = [host.call('WindDown'), host.call('Endless')];
    await expect.poll(() => host.logs.filter(({ msg }) => msg === 'began')).toHaveLength(2);

    const exited = host.stop();
    expect((await windingDown).body).toEqual({ aborted: false });
    expect((await host.call('Spawn')).body).toMatchObject({ status: 503, code: 'stopping' });
    expect((await host.request('/healthz/readiness')).status).toBe(503);
    expect((await endless).body).toMatchObject({ status: 503, code: 'stopping', retryable: true });

    expect(await exited).toBe(0);
    const order = host.logs
      .map(({ msg }) => msg)
      .filter((msg) => ['stopping', 'aborted', 'torn down', 'stopped'].includes(msg));
    expect(order).toEqual(['stopping', 'aborted', 'torn down', 'stopped']);
    await expect.poll(() => pids.map(isRunning)).toEqual([false, false]);
  },
);

test('a durable call that a stop cuts short goes on at once on another host, from its heartbeat', async () => {
  const { dir } = project(plugin('app', CODE, { activities: { Endless: { startToClose: '1h' } } }));
  const options = { temporal: temporalAddress(), service: uniqueQueue(), args: ['--drain', '100ms'] };
  const headers = { 'idempotency-key': 'job' };
  const first = await serve(dir, options);
  const cutShort = first.run('Endless', {}, { headers });
  await first.logged('began');
  expect(await first.stop()).toBe(0);
  expect((await cutShort).body).toMatchObject({ code: 'stopping', retryable: true });

  const second = await serve(dir, options);
  expect((await second.run('Endless', {}, { headers })).body).toEqual({ attempt: 2, from: ['halfway'] });
});

test('a handler and a teardown that never end do not keep the host from stopping', async () => {
  const stuck = 'Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);';
  const { dir } = project({
    ...plugin('handler', `export function Stuck(_input, ctx) { ctx.log.info('began'); ${stuck} }`),
    ...plugin(
      'teardown',
      `export const Fine = () => 1; export function setup() {} export function teardown() { ${stuck} }`,
    ),
  });
  const host = await serve(dir, { args: ['--drain', '100ms'] });
  const call = host.call('Stuck');
  await host.logged('began');
  expect(await host.stop()).toBe(0);
  expect((await call).body).toMatchObject({ code: 'stopping' });
  expect(
    await host.logged(({ plugin: name, msg }) => name === 'teardown' && /teardown did not finish/.test(msg)),
  ).toBeDefined();
});

// The soak has these budgets under real load. Here they are made small.
import { once } from 'node:events';
import { connect } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { plugin, project } from '../support/project.ts';
import { serve } from '../support/riser.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';

const HELD = `import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
export async function Held({ tag }, ctx) {
  ctx.log.info('begun ' + tag);
  for (; !existsSync(ctx.plugin.folder + '/../../open'); await sleep(50)) ctx.heartbeat();
  return { attempt: ctx.info.attempt };
}
export const Pid = () => process.pid;`;

test('an attempt that waits in the host for longer than its heartbeat time-out is kept alive', async () => {
  const descriptor = { concurrency: 1, activities: { Held: { heartbeat: '4s', startToClose: '2m' } } };
  const made = project(plugin('held', HELD, descriptor));
  const host = await serve(made.dir, { temporal: temporalAddress(), service: uniqueQueue() });
  const first = host.call('Held', { tag: 'first' });
  await host.logged('begun first');
  const second = host.run('Held', { tag: 'second' });
  await expect.poll(async () => (await host.plugin('held')).calls).toBe(2);
  await new Promise((resolve) => setTimeout(resolve, 6000));
  made.write({ open: '' });
  expect([(await first).status, (await second).body]).toEqual([200, { attempt: 1 }]);
});

test('a full port refuses calls, and still answers probes and operators', async () => {
  const made = project(plugin('held', HELD));
  // It has room for eight connections.
  const host = await serve(made.dir, { args: ['--memory', '4MB'] });
  const held = Array.from({ length: 8 }, (_, tag) => host.call('Held', { tag }));
  await Promise.all(held.map((_, tag) => host.logged(`begun ${tag}`)));
  expect((await host.call('Pid')).body).toMatchObject({ code: 'overloaded', retryable: true });
  expect((await host.request('/healthz/liveness')).status).toBe(200);
  expect((await host.plugin('held')).calls).toBe(8);
  made.write({ open: '' });
  expect((await Promise.all(held)).map(({ status }) => status)).toEqual(Array(8).fill(200));
});

test('bodies wait for room, with or without a length, and one that is broken off gives its room back', async () => {
  const host = await serve(project(plugin('size', 'export const Size = (text) => text.length;')).dir, {
    args: ['--memory', '16MB'],
  });
  const socket = connect(Number(new URL(host.url).port), '127.0.0.1');
  onTestFinished(() => socket.destroy());
  await once(socket, 'connect');
  const head = 'POST /v1/activities/Size/call HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9000000\r\n\r\n';
  await new Promise((resolve) => socket.write(head + 'x'.repeat(8_000_000), resolve));

  const body = JSON.stringify('x'.repeat(900_000));
  const chunked = () =>
    host.request('/v1/activities/Size/call', { method: 'POST', body: new Blob([body]).stream(), duplex: 'half' });
  const answers = Promise.all([host.call('Size', body), chunked(), host.call('Size', body), chunked()]);
  socket.destroy();
  expect((await answers).map((answer) => answer.body)).toEqual(Array(4).fill(900_000));
});

test('plugins take turns at too few threads, and a call that gives up meanwhile never begins', async () => {
  const names = ['A', 'B', 'C', 'D', 'E', 'F'];
  const plugins = names.map((name) =>
    plugin(
      name.toLowerCase(),
      HELD.replace('Held', name).replace('export const Pid', 'const Pid'),
      name === 'F' ? { isolation: 'process' } : {},
    ),
  );
  const made = project(Object.assign({}, ...plugins));
  const host = await serve(made.dir, { args: ['--memory', '128MB'] });
  const first = names.slice(0, 4).map((tag) => host.call(tag, { tag }));
  await Promise.all(names.slice(0, 4).map((tag) => host.logged(`begun ${tag}`)));
  const late = await Promise.all(['E', 'F'].map((name) => host.call(name, { tag: 'late' }, { timeout: '300ms' })));
  expect(late.map(({ body }) => body.detail)).toEqual(Array(2).fill(expect.stringContaining('waited for its turn')));

  const rest = ['E', 'F'].map((tag) => host.call(tag, { tag }));
  made.write({ open: '' });
  expect((await Promise.all([...first, ...rest])).map(({ status }) => status)).toEqual(Array(6).fill(200));
  expect(host.logs.map(({ msg }) => msg)).not.toContain('begun late');
});

test('a host that fails by itself is started again, and no plugin is blamed', async () => {
  const made = project({
    ...plugin('held', HELD),
    'fail.cjs': "process.on('SIGUSR2', () => { throw new Error('a fault'); });",
  });
  const host = await serve(made.dir, { env: { NODE_OPTIONS: `--require ${made.path('fail.cjs')}` } });
  const pid = (await host.call('Pid')).body;
  const lost = host.call('Held', { tag: 'lost' }).catch(() => {});
  await host.logged('begun lost');
  const since = host.logs.length;
  process.kill(pid, 'SIGUSR2');
  await lost;
  expect((await host.logged(/the host crashed/, since)).msg).toBe('the host crashed (status 1) and was started again');
  await host.logged('ready', since);
  expect((await host.plugin('held')).isolation).toBe('thread');
});

test('a process plugin outlives a stall of its host', async () => {
  const host = await serve(
    project({
      ...plugin('held', HELD),
      ...plugin('apart', 'export const Apart = () => process.pid;', { isolation: 'process' }),
    }).dir,
  );
  const [hostPid, pluginPid] = [(await host.call('Pid')).body, (await host.call('Apart')).body];
  process.kill(hostPid, 'SIGSTOP');
  await new Promise((resolve) => setTimeout(resolve, 10_500));
  process.kill(hostPid, 'SIGCONT');
  expect((await host.call('Apart')).body).toBe(pluginPid);
});

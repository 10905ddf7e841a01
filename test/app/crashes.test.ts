import { expect, test } from 'vitest';
import { isRunning } from '../support/processes.ts';
import { plugin, project } from '../support/project.ts';
import { HostProcess, serve } from '../support/riser.ts';

// One allocation far past the heap limit aborts the whole process, not only the thread.
const BOMB = `export const Bomb = () => new Array(30_000_000).fill(0.5).length;
export const Pid = () => process.pid;`;
const NEIGHBOUR = plugin('neighbour', 'export const NeighbourPid = () => process.pid;');

test('isolation: process contains a crash of the whole process', async () => {
  const host = await serve(
    project({ ...plugin('bomb', BOMB, { isolation: 'process', memory: '32MB' }), ...NEIGHBOUR }).dir,
  );
  const hostPid = (await host.call('NeighbourPid')).body;
  const pluginPid = (await host.call('Pid')).body;
  expect(pluginPid).not.toBe(hostPid);

  expect((await host.call('Bomb')).body).toMatchObject({
    code: 'plugin-crashed',
    detail: expect.stringContaining('its process'),
  });
  expect((await host.call('Pid')).body).not.toBe(pluginPid);
  expect((await host.call('NeighbourPid')).body).toBe(hostPid);
});

test('after a crash in a thread the host comes back on its port, with that plugin alone in a process', async () => {
  const host = await serve(project({ ...plugin('bomb', BOMB, { memory: '32MB' }), ...NEIGHBOUR }).dir);
  const { url } = host;
  // The neighbour's load must be well behind it, or it would rightly be suspected too.
  await expect.poll(async () => (await host.plugin('neighbour')).threads).toBe(0);
  await new Promise((resolve) => setTimeout(resolve, 500));
  const since = host.logs.length;

  await expect(host.call('Bomb')).rejects.toThrow('fetch failed');
  expect((await host.logged(/the host crashed/, since)).msg).toMatch(/moved to process isolation: bomb$/);
  await host.logged('ready', since);
  expect(host.url).toBe(url);
  expect([(await host.plugin('bomb')).isolation, (await host.plugin('neighbour')).isolation]).toEqual([
    'process',
    'thread',
  ]);

  const hostPid = (await host.call('NeighbourPid')).body;
  expect((await host.call('Bomb')).body).toMatchObject({ code: 'plugin-crashed', retryable: true });
  expect((await host.call('NeighbourPid')).body).toBe(hostPid);
});

test('a kill of riser serve leaves no process behind', async () => {
  const host = await HostProcess.start(
    project({ ...plugin('apart', BOMB, { isolation: 'process' }), ...NEIGHBOUR }).dir,
  );
  const pids = [(await host.call('Pid')).body, (await host.call('NeighbourPid')).body];
  expect(pids.map(isRunning)).toEqual([true, true]);
  host.child.kill('SIGKILL');
  await expect.poll(() => pids.map(isRunning)).toEqual([false, false]);
});

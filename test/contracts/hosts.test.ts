import { chmodSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { type Project, project } from '../support/project.ts';
import { riser, serve } from '../support/riser.ts';
import { additive, breaking, first, neighbour, recorded } from './support/mail.ts';

/** Root ignores file modes, until it gives up the capability that lets it. */
const BOUND_BY_MODES =
  process.getuid?.() === 0 ? ['setpriv', '--bounding-set=-dac_override', '--inh-caps=-dac_override'] : [];

function makeReadOnly(dir: Project) {
  const folders = ['', ...readdirSync(dir.path('contracts'))].map((name) => dir.path('contracts', name));
  for (const folder of folders) chmodSync(folder, 0o555);
  onTestFinished(() => folders.forEach((folder) => chmodSync(folder, 0o755)));
}

const revisionsIn = (dir: Project) => readdirSync(dir.path('contracts/Send'));

describe.each(['serve', 'dev'] as const)('riser %s', (command) => {
  test('refuses a breaking version, and serves the other plugins', async () => {
    const dir = await recorded({ ...first, ...neighbour });
    dir.write(breaking);
    const host = await serve(dir.dir, { command });
    expect((await host.call('Send')).status).toBe(404);
    expect((await host.call('Ping')).status).toBe(200);
    expect((await host.plugin('mail')).problems.at(-1).remedy).toContain('riser contracts accept Send --reason');
    expect(revisionsIn(dir)).toEqual(['0001.json']);
  });

  test('serves a rollback, and says what callers lose', async () => {
    const dir = await recorded(first, additive);
    dir.write(first);
    const host = await serve(dir.dir, { command });
    expect((await host.call('Send', { to: 'a', cc: 'b' })).body).toEqual({ to: 'a' });
    expect((await host.logged(/rolled back/)).msg).toContain('input /cc');
  });

  test('refuses the plugin whose history is damaged', async () => {
    const dir = await recorded({ ...first, ...neighbour });
    dir.write({ 'contracts/Send/0001.json': readFileSync(dir.path('contracts/Send/0001.json')).subarray(0, 200) });
    const host = await serve(dir.dir, { command });
    expect((await host.plugin('mail')).problems[0].message).toContain('damaged');
    expect([(await host.call('Send')).status, (await host.call('Ping')).status]).toEqual([404, 200]);
  });
});

test('a reload refuses a break and a damaged history, and takes an addition and a rollback', async () => {
  const dir = project(first);
  const host = await serve(dir.dir);
  const reloadWith = (files, awaited: RegExp) => {
    const since = host.logs.length;
    dir.write(files);
    host.child.kill('SIGHUP');
    return host.logged(awaited, since);
  };
  const echo = async () => (await host.call('Send', { to: 'a', cc: 'b' })).body;

  await reloadWith(breaking, /last good version.*plugin\.yaml:\d+:\d+: Send breaks callers of revision 1/s);
  expect(await echo()).toEqual({ to: 'a' });
  await reloadWith(additive, /^reloaded$/);
  expect(await echo()).toEqual({ to: 'a', cc: 'b' });
  await reloadWith(first, /rolled back/);
  expect(await echo()).toEqual({ to: 'a' });
  await reloadWith({ ...additive, 'contracts/Send/0001.json': '<<<<<<< HEAD\n' }, /merge conflict/);
  expect(await echo()).toEqual({ to: 'a' });
  expect(revisionsIn(dir)).toEqual(['0001.json', '0002.json']);
});

test('riser dev judges each save, and writes nothing', async () => {
  const dir = await recorded(first);
  const host = await serve(dir.dir, { command: 'dev' });
  dir.write(additive);
  await host.logged('reloaded');
  dir.write(breaking);
  await host.logged(/plugin\.yaml:\d+:\d+: Send breaks callers of revision 1/);
  expect((await host.call('Send', { to: 'a', cc: 'b' })).body).toEqual({ to: 'a', cc: 'b' });
  expect(revisionsIn(dir)).toEqual(['0001.json']);
});

test('riser check fails on what is unrecorded, breaking or damaged, and passes a rollback', async () => {
  const dir = project(first);
  const check = async (...args: string[]) => {
    const { status, stdout } = await riser(['check', '--dir', dir.dir, ...args]);
    return `${status} ${stdout}`;
  };
  expect(await check()).toMatch(/^1 .*not recorded/s);
  expect(existsSync(dir.path('contracts'))).toBe(false);
  expect(await check('--write')).toMatch(/^0 /);
  dir.write(breaking);
  expect(await check('--write')).toMatch(/^1 .*breaks callers/s);
  dir.write(additive);
  await check('--write');
  dir.write(first);
  expect(await check()).toMatch(/^0 .*rolled back/s);
  dir.remove('contracts/Send/0001.json');
  expect(await check('--write')).toMatch(/^1 .*Revision 1 of Send is missing/s);
});

test('a read-only contracts/ serves what it has recorded, and nothing else', async () => {
  const dir = await recorded(first, additive);
  makeReadOnly(dir);
  dir.write({ ...first, ...neighbour });
  const host = await serve(dir.dir, { through: BOUND_BY_MODES });
  expect((await host.call('Send')).status).toBe(200);
  expect((await host.plugin('net')).problems[0].message).toContain('cannot be written (EACCES)');

  dir.write(breaking);
  const mail = (await host.reload()).find(({ name }) => name === 'mail');
  expect(mail.problems[0].message).toContain('breaks callers');
  expect(readdirSync(dir.path('contracts'))).toEqual(['Send']);
});

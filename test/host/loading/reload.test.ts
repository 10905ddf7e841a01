import { cpSync, existsSync, renameSync } from 'node:fs';
import { expect, test } from 'vitest';
import { plugin, project } from '../../support/project.ts';
import { serve } from '../../support/riser.ts';

const version = (label: string) => `import { existsSync, renameSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
let log;
export function setup(ctx) { log = ctx.log; }
export function teardown() { log.info('teardown ${label}'); }
export const Version = () => '${label}';
export async function Slow() {
  log.info('slow began');
  while (!existsSync(import.meta.dirname + '/.go')) await sleep(20);
  return '${label}';
}`;

test('SIGHUP switches to the new version while the old one finishes its calls, and leaves other plugins alone', async () => {
  const dir = project({
    ...plugin('app', version('old')),
    ...plugin('other', 'let n = 0; export const Count = () => ++n;'),
  });
  const host = await serve(dir.dir);
  await host.call('Count');
  const slow = host.call('Slow');
  await host.logged('slow began');

  dir.write(plugin('app', version('new')));
  expect((await host.call('Version')).body, 'serve does not watch').toBe('old');
  host.child.kill('SIGHUP');
  await host.logged('reloaded');
  expect((await host.call('Version')).body).toBe('new');
  expect(host.logs.map(({ msg }) => msg)).not.toContain('teardown old');

  dir.write({ 'plugins/app/.go': '' });
  expect((await slow).body).toBe('old');
  await host.logged('teardown old');
  expect((await host.call('Count')).body).toBe(2);
});

test('no call is lost across reloads under load', async () => {
  const dir = project(plugin('app', version('v0')));
  const host = await serve(dir.dir);
  const answers: string[] = [];
  const reloading = { isOver: false };
  const callers = Array.from({ length: 4 }, async () => {
    while (!reloading.isOver) answers.push((await host.call('Version')).text);
  });
  for (let round = 1; round <= 5; round++) {
    dir.write(plugin('app', version(`v${round}`)));
    await host.reload();
    expect((await host.call('Version')).body).toBe(`v${round}`);
  }
  reloading.isOver = true;
  await Promise.all(callers);
  expect(answers.filter((answer) => !/^"v\d"$/.test(answer))).toEqual([]);
});

test('a bad edit leaves the last good version serving, even in a thread that starts later, and says why', async () => {
  const dir = project(plugin('app', "export const Version = ({ exit }) => (exit ? process.exit() : 'good');"));
  const host = await serve(dir.dir);
  for (const [file, content, why] of [
    ['index.ts', 'export const Version = (', 'Unexpected end of file'],
    ['index.ts', 'export const Other = () => 1;', 'has no handler'],
    ['plugin.yaml', 'activities: [', 'Flow sequence'],
  ] as const) {
    dir.write({ [`plugins/app/${file}`]: content });
    expect(await host.reload()).toMatchObject([
      { status: 'stale', problems: [{ message: expect.stringContaining(why) }] },
    ]);
    await host.logged(new RegExp(`the last good version goes on serving.*${why}`));
  }
  dir.remove('.riser');
  await host.call('Version', { exit: true });
  expect((await host.call('Version')).body).toBe('good');
});

test('the recorded owner keeps a name that another plugin claims, also after a restart', async () => {
  const dir = project(plugin('zeta', "export const Name = () => 'zeta';"));
  await (await serve(dir.dir)).stop();
  dir.write(plugin('alpha', "export const Name = () => 'alpha';"));
  const host = await serve(dir.dir);
  expect((await host.call('Name')).body).toBe('zeta');
  expect((await host.plugin('alpha')).problems[0].message).toContain('belongs to the plugin "zeta"');
  await host.stop();

  dir.write({ 'plugins/zeta/plugin.yaml': 'broken: [' });
  const withOwnerBroken = await serve(dir.dir);
  expect((await withOwnerBroken.call('Name')).status).toBe(404);
});

test('riser dev follows saves: added, edited, copied and removed folders, and files imported from elsewhere', async () => {
  const dir = project({ 'lib/word.ts': "export const word = 'one';" });
  const host = await serve(dir.dir, { command: 'dev' });
  const answer = async () => (await host.call('Word')).body;
  const code = "import { word } from '../../lib/word.ts';\nexport const Word = () => word;";

  dir.write({ 'plugins/app/plugin.yaml': 'activities: { Word: {} }' });
  await host.logged(/refused: .*has none of index.ts/);
  dir.write({ 'plugins/app/index.ts': code });
  await expect.poll(answer).toBe('one');

  dir.write({ 'plugins/app/index.ts': code.replace('=> word', '=> word.toUpperCase()') });
  await expect.poll(answer).toBe('ONE');
  dir.write({ 'lib/word.ts': "export const word = 'two';" });
  await expect.poll(answer).toBe('TWO');

  cpSync(dir.path('plugins/app'), dir.path('plugins/app copy'), { recursive: true });
  await host.logged(/refused: .*belongs to the plugin "app"/);
  expect(await answer()).toBe('TWO');

  // In one step, since the host may be writing types into it.
  renameSync(dir.path('plugins'), dir.path('removed'));
  await expect.poll(answer).toMatchObject({ code: 'unknown-activity' });
  expect(existsSync(dir.path('contracts')), 'dev never writes contracts/').toBe(false);
});

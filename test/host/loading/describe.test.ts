import { existsSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { plugin, project } from '../../support/project.ts';
import { riser, serve } from '../../support/riser.ts';
import { activity, Source } from './support.ts';

test('a learned contract is decoded, recorded and listed like a declared one', async () => {
  const source = new Source().publish(
    { Get: activity(), setup: activity(), Odd: { input: { $ref: '#/nowhere' } } },
    { memo: { path: '/items' }, skipped: [{ operation: 'watch', reason: 'it streams' }] },
  );
  const { dir } = source.project({ prefix: 'Shop' });
  const host = await serve(dir, { args: ['--strict'] });

  expect((await host.call('ShopGet', { id: 'a', unknown: 1 })).body).toMatchObject({
    name: 'Get',
    input: { id: 'a' },
    memo: { path: '/items' },
    plugin: { name: 'learner', folder: `${dir}/plugins/learner` },
  });
  expect((await host.call('ShopGet', { id: 1 })).status).toBe(400);
  expect(existsSync(`${dir}/contracts/ShopGet/0001.json`)).toBe(true);

  expect(await host.plugin('learner')).toMatchObject({
    status: 'loaded',
    activities: ['ShopGet'],
    skipped: [
      { operation: 'watch', reason: 'it streams' },
      { operation: 'setup', reason: expect.stringContaining('cannot be a name') },
      { operation: 'Odd', reason: expect.stringContaining('cannot reach #/nowhere') },
    ],
  });
  const [ls, check] = await Promise.all([riser(['ls', '--url', host.url]), riser(['check', '--dir', dir])]);
  expect(ls.stdout).toContain('skipped: watch: it streams');
  expect(check).toMatchObject({ status: 0, stdout: expect.stringContaining('skipped: watch: it streams') });
});

test.each(['thread', 'process'])('it is learned again on request and on reload, in the same %s', async (isolation) => {
  const source = new Source().publish({ Get: activity() }, { memo: 1 });
  const host = await serve(source.project({ isolation, threads: 1 }).dir);

  source.publish({ Added: activity(), Get: activity() }, { memo: 2 });
  const { threadId, pid, memo } = (await host.call('Get', { relearn: true })).body;
  expect(memo).toBe(1);
  await host.logged('reloaded');
  expect((await host.call('Added')).body).toMatchObject({ name: 'Added', memo: 2, threadId, pid });

  source.publish({ Third: activity(), Added: activity(), Get: activity() }, { memo: 3 });
  await host.reload();
  expect((await host.call('Get')).body).toMatchObject({ name: 'Get', memo: 3, threadId, pid });
  expect(await host.stop()).toBe(0);
});

test('what one plugin learns does not make the edited files of another go live', async () => {
  const source = new Source().publish({ Get: activity() });
  const dir = source.project({}, plugin('other', "export const Version = () => 'old';"));
  const host = await serve(dir.dir);

  dir.write({
    ...plugin('other', "export const Version = () => 'new';"),
    ...plugin('added', 'export const Fresh = () => 1;'),
  });
  source.publish({ Added: activity(), Get: activity() });
  await host.call('Get', { relearn: true });
  await host.logged('reloaded');
  expect([(await host.call('Added')).status, (await host.call('Fresh')).status]).toEqual([200, 404]);
  expect((await host.call('Version')).body).toBe('old');
});

test('no call is lost or misrouted while the interval brings new operations', async () => {
  const activities: Record<string, object> = { Get: activity() };
  const source = new Source().publish(activities);
  const host = await serve(source.project({ relearn: '30ms' }).dir);

  for (const added of ['A', 'B', 'C']) {
    source.publish({ [added]: activity(), ...activities });
    activities[added] = activity();
    do {
      const answers = await Promise.all(Array.from({ length: 8 }, () => host.call('Get')));
      expect(new Set(answers.map(({ body }) => body.name))).toEqual(new Set(['Get']));
    } while ((await host.call(added)).status === 404);
  }
  expect(host.logs.filter(({ msg }) => msg === 'reloaded')).toHaveLength(3);
});

test('an etag spares a warm start the description, until the config changes', async () => {
  const source = new Source().publish({ Get: activity() }, { etag: 'v1', memo: 'kept' });
  const made = source.project();
  await (await serve(made.dir)).stop();

  const warm = await serve(made.dir);
  expect((await warm.logged('describing')).etag).toBe('v1');
  expect((await warm.call('Get')).body.memo).toBe('kept');

  const other = new Source().publish({ Get: activity() }, { etag: 'v1', memo: 'fresh' }).project();
  made.write({ 'plugins/learner/plugin.yaml': readFileSync(other.path('plugins/learner/plugin.yaml')) });
  await warm.reload();
  expect((await warm.call('Get')).body.memo).toBe('fresh');
});

test('a describe that is wrong, hangs or blocks refuses its plugin alone', async () => {
  const quick = { startTimeout: '3s' };
  const { dir } = project({
    ...plugin('wrong', 'export const describe = () => ({ activites: {} });'),
    ...plugin('hangs', 'export const describe = () => new Promise(() => {});', quick),
    ...plugin(
      'blocks',
      'export function describe() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0); }',
      quick,
    ),
    ...plugin('unhandled', 'export const describe = () => ({ activities: { Lost: {} } });'),
    ...plugin('good', 'export const Fine = () => ({});'),
  });
  const { plugins } = (await riser(['check', '--write', '--json', '--dir', dir])).json();
  const messages = plugins.map(({ name, problems }) => [name, problems.map(({ message }) => message).join('\n')]);
  expect(Object.fromEntries(messages)).toEqual({
    wrong: expect.stringContaining('has the unknown key "activites"'),
    hangs: expect.stringContaining('did not finish within 3s'),
    blocks: expect.stringContaining('did not finish within 3s'),
    unhandled: expect.stringContaining('Lost has no handler'),
    good: '',
  });
});

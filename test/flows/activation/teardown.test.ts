import { expect, test } from 'vitest';
import { startForAll } from '../../support/riser.ts';
import { runOf, Site } from '../support/site.ts';

const make = (tag: string, name: string, input = {}, more = {}) => ({
  activity: 'Note',
  input: { tag: `'${tag}'`, name: `'${name}'`, ...input },
  undo: 'Note',
  undoInput: { tag: `'${tag}'`, name: `'-${name}'` },
  infra: true,
  ...more,
});
const answering = (path: string, body: string, steps: object) => ({
  triggers: { t: { route: { path, recorded: false } } },
  steps: { ...steps, out: { reply: { body }, after: ['t'] } },
});

const db = (size: number) => ({ steps: { pool: make('read', 'pool', { size }) } });
const feed = { activity: 'Feed', infra: true, undo: 'Note' };
const gate = `
import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { nonRetryable } from 'riser-host/plugin';
export const Feed = () => ({ tag: 'feeds', name: randomUUID() });
export function Gate(_input, ctx) {
  if (!existsSync(ctx.plugin.folder + '/../../open-gate')) throw nonRetryable(new Error('it is shut'));
  return {};
}`;

const site = new Site(
  {
    db: db(1),
    app: answering('app', 'flows.db.pool.size', { table: make('read', 'table', { of: 'flows.db.pool.name' }) }),
    left: answering('left', 'feed.name', { feed, ext: make('same', 'ext') }),
    right: answering('right', 'feed.name', {
      feed,
      ext: make('same', 'ext', {}, { undo: undefined, undoInput: undefined }),
    }),
    stuck: {
      triggers: { t: { route: { path: 'stuck' } } },
      steps: {
        first: make('stuck', 'first'),
        middle: make('stuck', 'middle', {}, { after: ['first'], undo: 'Gate' }),
        last: make('stuck', 'last', { n: 'item' }, { after: ['middle'], forEach: [1, 2] }),
        wait: { activity: 'Wait', input: 't.body' },
        bad: { activity: 'Fail', input: 'first', after: ['wait'] },
        out: { reply: {}, after: ['bad'] },
      },
    },
    clash: { triggers: { t: { route: {}, input: { path: "'left'" } } }, steps: { made: make('clash', 'made') } },
  },
  { 'plugins/gate/plugin.yaml': { activities: { Gate: {}, Feed: {} } }, 'plugins/gate/index.js': gate },
);
startForAll(site);

const feeds: string[] = [];
const namesOf = (tag: string) => site.notes(tag).map(({ name }) => name);
const tearDown = (flows: string[], host = site.host) =>
  host.request('/v1/flows/deactivate', { method: 'POST', body: JSON.stringify({ flows, teardown: true }) });

// Temporal takes a second for each change of the state, so the tests go on from each other.
test('a command bakes what its flows read, and undoes all if it is refused', async () => {
  await site.order('activate', 'app', 'left', 'stuck');
  await site.order('activate', 'right');
  for (const flow of ['left', 'right']) feeds.push((await site.call(flow)).body);
  expect(feeds[0]).not.toBe(feeds[1]);
  expect([namesOf('read'), namesOf('same'), (await site.call('app')).body]).toEqual([
    ['pool', 'table'],
    ['ext', 'ext'],
    1,
  ]);
  expect((await site.command('activate', 'clash')).body.detail).toContain('route-overlap');
  expect([namesOf('clash'), (await site.flow('clash')).bake]).toEqual([['made', '-made'], { state: 'none' }]);
});

test('a reader holds the set-up that it reads, and is stale once that has changed', async () => {
  expect((await tearDown(['db'])).body.detail).toContain('the active flow app reads the set-up of db');
  await site.edit({ db: db(2) });
  expect(await site.flow('app')).toMatchObject({ changedSources: ['db'], remedy: 'riser resync app' });
  expect((await site.command('bake', 'db')).body.staleReaders).toEqual(['app']);
});

test('nothing is undone while a run is open', async () => {
  const answer = site.post('stuck', { tag: 'run' });
  await site.noted('run', 'waiting');
  expect((await tearDown(['stuck', 'app', 'left'])).body.detail).toMatch(/runs are open: flow\/.*\/stuck\/t\//);
  expect([namesOf('stuck').length, (await site.call('stuck')).status]).toEqual([4, 404]);
  site.open('run');
  await answer;
});

test('a failed teardown says what is left', async () => {
  const { detail } = (await tearDown(['stuck'])).body;
  expect(detail).toMatch(/it is shut.*Left to undo: stuck\/middle \(Gate\), stuck\/first \(Note\)/);
  expect(await site.flow('stuck')).toMatchObject({ undos: 2, bake: { state: 'none' } });
  const run = encodeURIComponent(/\(run (\S+)\)/.exec(detail)![1]!);
  expect((await site.host.request(`/v1/runs/${run}/retry`)).body.detail).toContain('part of a teardown');
});

test('a run whose set-up has been torn down is not retried', async () => {
  const run = encodeURIComponent(runOf(site.notes('run')[0]));
  const { body } = await site.host.request(`/v1/runs/${run}/retry`, { method: 'POST', body: '{}' });
  expect(body.detail).toContain('the set-up that it read has been torn down');
});

test('two hosts that repeat it undo nothing twice, and a teardown keeps what another flow uses', async () => {
  const first = site.host;
  site.project.remove('flows/app.yaml');
  site.open('gate');
  await site.start();
  const both = await Promise.all([first, site.host].map((host) => tearDown(['stuck'], host)));
  expect(both.map(({ status }) => status)).toEqual([200, 200]);
  expect(namesOf('stuck').slice(4)).toEqual(['-last', '-last', '-first']);

  const { stdout } = await site.riser('deactivate', 'app', 'db', 'left', '--teardown');
  expect(stdout).toMatch(/Undone: app\/table, by Note\n.*Undone: db\/pool, by Note\n.*Kept: ext, for right/s);
  expect(stdout).toMatch(/db +set-up +off/);
  expect([namesOf('read').slice(3), namesOf('same')]).toEqual([
    ['-table', '-pool'],
    ['ext', 'ext'],
  ]);
  expect(namesOf('feeds')).toEqual([feeds[0]]);
  expect(JSON.stringify((await site.host.request('/v1/audit')).body)).toContain('--teardown');
});

test('the last flow takes its own set-up with it, and what was kept for it', async () => {
  await site.order('activate', 'right');
  const latest = (await site.call('right')).body;
  expect((await tearDown(['right'])).body.teardown.undone).toHaveLength(2);
  expect([namesOf('feeds'), namesOf('same').slice(3)]).toEqual([[feeds[0], latest], ['-ext']]);
});

import { expect, test } from 'vitest';
import { startForAll } from '../../support/riser.ts';
import { Site } from '../support/site.ts';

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
const gate = `
import { existsSync } from 'node:fs';
import { nonRetryable } from 'riser-host/plugin';
export function Gate(_input, ctx) {
  if (!existsSync(ctx.plugin.folder + '/../../open-gate')) throw nonRetryable(new Error('it is shut'));
  return {};
}`;

const site = new Site(
  {
    db: db(1),
    app: answering('app', 'flows.db.pool.size', { table: make('read', 'table', { of: 'flows.db.pool.name' }) }),
    left: answering('left', '1', { ext: make('same', 'ext') }),
    right: answering('right', '2', { ext: make('same', 'ext', {}, { undo: undefined, undoInput: undefined }) }),
    stuck: answering('stuck', '3', {
      first: make('stuck', 'first'),
      middle: make('stuck', 'middle', {}, { after: ['first'], undo: 'Gate' }),
      last: make('stuck', 'last', { n: 'item' }, { after: ['middle'], forEach: [1, 2] }),
    }),
    busy: {
      triggers: { t: { route: { path: 'busy' } } },
      steps: {
        made: make('busy', 'made'),
        wait: { activity: 'Wait', input: 't.body' },
        out: { reply: {}, after: ['wait'] },
      },
    },
    slow: { steps: { made: make('slow', 'made', {}, { undo: 'Deaf' }) } },
    clash: {
      ...answering('x', '4', { made: make('clash', 'made') }),
      triggers: { t: { route: {}, input: { path: "'left'" } } },
    },
  },
  { 'plugins/gate/plugin.yaml': { activities: { Gate: {} } }, 'plugins/gate/index.js': gate },
);
startForAll(site);

const namesOf = (tag: string) => site.notes(tag).map(({ name }) => name);
const tearDown = (flows: string[], host = site.host) =>
  host.request('/v1/flows/deactivate', { method: 'POST', body: JSON.stringify({ flows, teardown: true }) });

test('a reader is told of a changed value, and holds the set-up that it reads', async () => {
  await site.order('activate', 'app');
  expect([namesOf('read'), (await site.call('app')).body]).toEqual([['pool', 'table'], 1]);

  await site.edit({ db: db(2) });
  expect((await site.command('activate', 'db')).body.staleReaders).toEqual(['app']);
  expect(await site.flow('app')).toMatchObject({ changedSources: ['db'], remedy: 'riser resync app' });
  await site.order('resync', 'app');
  expect([(await site.call('app')).body, (await site.flow('app')).remedy]).toEqual([2, undefined]);

  expect((await tearDown(['db'])).body.detail).toContain('the active flow app reads the set-up of db');
  expect((await site.flow('db')).active).toBeDefined();
  site.project.remove('flows/app.yaml');
  await site.host.reload();
  const { stdout } = await site.riser('deactivate', 'app', 'db', '--teardown');
  expect(stdout).toContain('Undone: app/table, by Note\nUndone: db/pool, by Note');
  expect(namesOf('read').slice(4)).toEqual(['-table', '-pool']);
  expect([(await site.call('app')).status, (await site.flow('db')).bake]).toEqual([404, { state: 'none' }]);
  expect(JSON.stringify((await site.host.request('/v1/audit')).body)).toContain('--teardown');
});

test('the same set-up runs once, and goes with its last user', async () => {
  await site.order('activate', 'left', 'right');
  expect((await site.command('activate', 'clash')).body.detail).toContain('route-overlap');
  expect([namesOf('clash'), (await site.flow('clash')).bake]).toEqual([['made', '-made'], { state: 'none' }]);

  const kept = [{ flows: ['right'], step: 'ext', activity: 'Note' }];
  expect((await tearDown(['left'])).body.teardown).toEqual({ undone: [], kept });
  expect(namesOf('same')).toEqual(['ext']);
  await site.order('deactivate', 'right');
  await tearDown(['right']);
  expect(namesOf('same')).toEqual(['ext', '-ext']);
});

test('a failed teardown says what is left, and a repeat goes on from there', async () => {
  await site.order('bake', 'stuck');
  const { detail } = (await tearDown(['stuck'])).body;
  expect(detail).toMatch(/it is shut.*Left to undo: stuck\/middle \(Gate\), stuck\/first \(Note\)/);
  expect(await site.flow('stuck')).toMatchObject({ undos: 2, bake: { state: 'none' } });
  expect((await site.riser('runs', 'retry', /\(run (\S+)\)/.exec(detail)![1]!, '--yes')).stderr).toContain(
    'part of a teardown',
  );
  site.open('gate');
  expect([(await tearDown(['stuck'])).status, (await tearDown(['stuck'])).status]).toEqual([200, 200]);
  expect(namesOf('stuck').slice(4)).toEqual(['-last', '-last', '-first']);
});

test('nothing is undone while a run is open', async () => {
  await site.order('activate', 'busy');
  const answer = site.post('busy', { tag: 'busy-run' });
  await site.noted('busy-run', 'waiting');
  expect((await tearDown(['busy'])).body.detail).toMatch(/runs are open: flow\/.*\/busy\/t\//);
  expect([namesOf('busy'), (await site.call('busy')).status]).toEqual([['made'], 404]);
  site.open('busy-run');
  await answer;
  await tearDown(['busy']);
  expect(namesOf('busy')).toEqual(['made', '-made']);
});

test('two hosts that tear down at once call an undo once, and nothing is baked on it meanwhile', async () => {
  const first = site.host;
  await site.order('bake', 'slow');
  const tearing = tearDown(['slow'], first);
  await Promise.all([site.noted('slow', 'waiting'), site.start()]);
  expect((await site.command('activate', 'slow')).body.detail).toContain('a teardown is undoing the step made of slow');
  const again = tearDown(['slow']);
  site.open('slow');
  expect([(await tearing).status, (await again).status]).toEqual([200, 200]);
  expect(site.notes('slow').flatMap(({ is }) => is ?? [])).toEqual(['waiting', 'took effect']);
});

import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { runOf, Site } from '../flows/support/site.ts';
import { plugin } from '../support/project.ts';
import { type Json, riser } from '../support/riser.ts';
import { temporalAddress } from '../support/temporal.ts';
import { workflowPlugin } from '../workflows/support.ts';

const ACTIVITIES = [
  'Keep',
  'Ship',
  'Pack',
  'Refund',
  'Tell',
  'Each',
  'List',
  'Nightly',
  'Audit',
  'Slow',
  'Moved',
  'Spare',
  'Given',
  'SendFax',
  'Planned',
];

/** The plugin `shop`, with some of its activities. */
function shop(names: string[], descriptor: Json = {}) {
  const code = names.map(
    (name) => `export const ${name} = () => ${name === 'Slow' ? 'new Promise(() => {})' : '({ items: [] })'};`,
  );
  const listener = `export function Feed(_input, _emit, ctx) { return new Promise(() => {}); }`;
  const files = plugin('shop', code.join('\n'), descriptor);
  return descriptor.triggers ? { ...files, 'plugins/shop/index.ts': [...code, listener].join('\n') } : files;
}
const without = (...names: string[]) => ACTIVITIES.filter((name) => !names.includes(name));
const FEED = { triggers: { Feed: {} } };

const FLOWS = {
  order: {
    triggers: { t: { route: { path: 'order' } } },
    steps: {
      told: { reply: { status: 202 }, after: ['t'] },
      pack: { activity: 'Pack', undo: 'Refund', after: ['told'] },
      noted: { activity: 'Note', input: { tag: '"order"', is: '"parked"' }, after: ['pack'] },
      nap: { sleep: '1h', after: ['noted'] },
      ship: { activity: 'Ship', after: ['nap'] },
      ask: {
        form: { schema: { type: 'object', properties: { ok: { type: 'boolean' } } }, notify: { activity: 'Tell' } },
        after: ['nap'],
      },
      each: { forEach: '[1, 2]', steps: { one: { activity: 'Each' } }, after: ['nap'] },
      child: { activity: 'Exposed', after: ['nap'] },
    },
  },
  polled: {
    triggers: { t: { poll: { activity: 'List', every: '1h' } } },
    steps: { e: { activity: 'Moved', after: ['t'] } },
  },
  fed: { triggers: { t: { plugin: 'Feed' } }, steps: { e: { activity: 'Echo', after: ['t'] } } },
};

const WORKFLOWS = workflowPlugin(
  'books',
  `export async function Closes() { await wf.sleep('1 hour'); await wf.activity('Audit')({}); }
   export const Idles = () => wf.sleep('1 hour');
   export async function Follows({ step, by }) {
     await wf.sleep('1 hour');
     await wf.proxyActivities({ startToCloseTimeout: '1m' })[step]({});
     await wf.activity('Send' + by)({});
   }
   export const Exposed = async () => ({});`,
  { workflows: { Closes: {}, Idles: {}, Follows: {}, Exposed: { expose: 'activity' } } },
);

const site = new Site(FLOWS, { ...shop(ACTIVITIES, FEED), ...WORKFLOWS });
const closes = `${site.service}/closes`;
const follows = `${site.service}/follows`;
const slow = `${site.service}/Slow/1`;
let run: string;

/** The host reaches Temporal through this, so that a test can cut it off. */
let isCutOff = false;
const sockets = new Set<Socket>();
const relay = createServer((near) => {
  if (isCutOff) return near.destroy();
  const [host, port] = temporalAddress().split(':');
  const far = connect(Number(port), host);
  for (const socket of [near, far]) sockets.add(socket.setNoDelay().on('error', () => {}));
  near.pipe(far).pipe(near);
});

const retire = (...args: string[]) =>
  riser(['contracts', 'retire', ...args, '--reason', 'unused', '--dir', site.project.dir]);

async function reloadWith(files: Json) {
  site.project.write(files);
  const plugins = await site.host.reload();
  return plugins.flatMap(({ problems }) => problems.map(({ message }: Json) => message));
}

beforeAll(async () => {
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  await site.start({ temporal: `127.0.0.1:${(relay.address() as AddressInfo).port}`, args: ['--drain', '100ms'] });
  await site.order('activate');
  await site.post('order');
  run = runOf(await site.noted('order', 'parked'));
  await site.order('deactivate', 'order');
  const schedule = { name: 'nightly', activity: 'Nightly', cron: ['@yearly'], paused: true };
  await site.host.request('/v1/schedules', { method: 'POST', body: JSON.stringify(schedule) });
  for (const type of ['Closes', 'Idles'])
    await site.temporal.workflow.start(type, {
      taskQueue: site.service,
      workflowId: `${site.service}/${type.toLowerCase()}`,
    });
  await site.temporal.workflow.start('Follows', {
    taskQueue: site.service,
    workflowId: follows,
    args: [{ step: 'Given' }],
  });
  const planned = { name: 'planned', workflow: 'Follows', input: { step: 'Planned' }, cron: ['@yearly'] };
  await site.host.request('/v1/schedules', { method: 'POST', body: JSON.stringify(planned) });
  void site.host.run('Slow', {}, { timeout: '10m', headers: { 'idempotency-key': '1' } }).catch(() => {});

  const isListed = async () => {
    const [{ body: runs }, { body: schedules }, calls] = await Promise.all([
      site.host.request('/v1/runs?status=running'),
      site.host.request('/v1/schedules'),
      site.temporal.activity.count(`ActivityId = "${site.service}/Slow/1"`),
    ]);
    return (
      [run, closes, follows].every((id) => runs.runs.some((each: Json) => each.id === id)) &&
      schedules.schedules.length > 1 &&
      calls.count > 0
    );
  };
  await vi.waitUntil(isListed, { timeout: 60_000, interval: 200 });
});

afterAll(async () => {
  for (const name of ['nightly', 'planned']) await site.temporal.schedule.getHandle(`${site.service}/${name}`).delete();
  await site.temporal.activity.getHandle(slow).terminate('the test ended');
  for (const id of [closes, follows, `${site.service}/idles`]) await site.temporal.workflow.getHandle(id).terminate();
  await site.close();
  relay.close();
});

const users = (): Record<string, string> => ({
  Ship: `the open run ${run}`,
  Refund: `the open run ${run}`,
  Tell: `the open run ${run}`,
  Each: `the open run ${run}`,
  List: 'the active flow polled',
  Nightly: 'the schedule nightly',
  Audit: `the open run ${closes}`,
  Slow: `the open run ${slow}`,
  Given: `the open run ${follows}`,
  SendFax: `the schedule planned and the open run ${follows}`,
  Planned: 'the schedule planned',
  Feed: 'the active flow fed',
});

test('retire refuses what will yet be called, names its callers, and records nothing', async () => {
  const expected = { ...users(), Exposed: `the open run ${run}`, Closes: `the open run ${closes}` };
  const { status, stderr } = await retire(...Object.keys(expected), 'Spare');
  expect(status).toBe(1);
  expect(stderr.match(/\w+ is still used by .*/g)).toEqual(
    Object.entries(expected).map(([name, by]) => `${name} is still used by ${by}`),
  );
  expect(site.project.contentsOf('contracts')).not.toContain('retired');
});

test('what nothing calls, or what a run has called for the last time, is retired and removed', async () => {
  expect(await retire('Spare', 'Pack', '--temporal', temporalAddress(), '--service', site.service)).toMatchObject({
    status: 0,
  });
  expect(await reloadWith(shop(without('Spare', 'Pack'), FEED))).toEqual([]);
});

test('an activity that moves to another plugin is not removed', async () => {
  const files = {
    ...shop(without('Spare', 'Pack', 'Moved'), FEED),
    ...plugin('annex', 'export const Moved = () => ({});'),
  };
  expect(await reloadWith(files)).toEqual([]);
});

test('a reload that makes one private is refused for flows, and not for workflows and schedules', async () => {
  const activities = { Ship: { private: true }, Nightly: { private: true }, Audit: { private: true } };
  expect(await reloadWith(shop(without('Spare', 'Pack', 'Moved'), { ...FEED, activities }))).toEqual([
    `The activity Ship is made private, but is still used by the open run ${run}`,
  ]);
});

test('a reload that changes the prefix is refused', async () => {
  expect(await reloadWith(shop(['Ship'], { prefix: 'New' }))).toContain(
    `The activity Ship is removed, but is still used by the open run ${run}`,
  );
});

test('a reload or a strict start that removes what was retired elsewhere is refused', async () => {
  // As on a developer's machine, which knows nothing of this Temporal.
  expect(await retire(...Object.keys(users()), '--state-dir', site.project.path('elsewhere'))).toMatchObject({
    status: 0,
  });
  const expected = Object.entries(users()).map(
    ([name, by]) => `The ${name === 'Feed' ? 'trigger' : 'activity'} ${name} is removed, but is still used by ${by}`,
  );
  expect(await reloadWith(shop(['Keep']))).toEqual(expected);
  expect((await site.host.call('Ship')).status).toBe(200);
  await expect(site.start({ args: ['--strict', '--state-dir', site.project.path('fresh')] })).rejects.toThrow(
    expected[0],
  );
});

test('a deleted folder is logged with what it leaves behind, and stops a strict start', async () => {
  site.project.remove('plugins/annex');
  await site.host.reload();
  expect(site.host.logs.map(({ msg }) => msg)).toContain(
    'the activity Moved is gone, and leaves behind the active flow polled',
  );
  const refusal = await site.start({ args: ['--strict'] }).catch((error: Error) => error.message);
  expect(refusal).toContain('The activity Moved is removed, but is still used by the active flow polled');
  expect(refusal).not.toContain('cannot be reached');
});

test('a removal waits while Temporal cannot be asked, and passes once the run has ended', async () => {
  await site.temporal.workflow.getHandle(run).terminate();
  isCutOff = true;
  for (const socket of sockets) socket.destroy();
  const [first] = await reloadWith(
    shop(['Keep', 'List', 'Nightly', 'Audit', 'Slow', 'Given', 'SendFax', 'Planned'], FEED),
  );
  expect(first).toContain('The activity Ship is removed, and Temporal cannot say what still uses it');
  expect((await site.host.call('Ship')).status).toBe(200);
  isCutOff = false;
  await expect.poll(async () => (await site.host.call('Ship')).status).toBe(404);
});

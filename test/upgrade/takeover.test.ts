// The real release starts work and is stopped. Today's host then starts on its Temporal, state folder and contracts/,
// with a bucket as its store. stored.test.ts has a host whose store is still the state folder.
import { readdirSync, rmSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { releasedRiser } from '../../scripts/setup/release.js';
import { type Json, riser } from '../support/riser.ts';
import { S3Server } from '../support/store.ts';
import { expectWednesdaysThe13th, Shop } from './shop.ts';

const LARGE = 'a'.repeat(300_000);
/** The first is in the project from the start, and so in the poll's baseline. */
const ORDERS = [
  { id: 'a', at: 1 },
  { id: 'before', at: 2 },
];
const FEE = { headers: { 'idempotency-key': 'fee' } };

const FILE = { type: 'object', required: ['id'], properties: { id: { type: 'string' } } };
const CLAIM = {
  triggers: {
    t: {
      route: {
        method: 'POST',
        path: 'claim',
        body: { type: 'object', properties: { scan: FILE, tag: { type: 'string' }, text: { type: 'string' } } },
      },
    },
  },
  steps: {
    told: { reply: { status: 202 }, after: ['t'] },
    approval: {
      after: ['told'],
      form: {
        title: "'Claim'",
        schema: { type: 'object', properties: { verdict: { type: 'string' } } },
        notify: { activity: 'Note', input: { tag: 't.body.tag', is: "'asked'", url: 'approval.url' } },
      },
    },
    scan: { activity: 'Read', input: { file: 't.body.scan' }, after: ['approval'] },
    noted: {
      activity: 'Note',
      input: { tag: 't.body.tag', is: "'read'", scan: 'scan.text', length: 'size(t.body.text)' },
    },
  },
};

const shop = new Shop();
shop.write({ claim: CLAIM });
let s3: S3Server;
let store: string;
const subscription = `${shop.service}/subscription`;
const parked: Record<string, { runId: string; link: string }> = {};
let feedbackLink: string;
let feeKey: string;

async function park(id: string) {
  const { runId } = await shop.deliver(id, LARGE);
  parked[id] = { runId, link: (await shop.noted(id, 'asked')).url };
}

async function parkClaim(tag: string) {
  const body = new FormData();
  for (const [name, value] of Object.entries({ tag, text: LARGE, scan: new Blob([`scan of ${tag}`]) }))
    body.set(name, value);
  expect((await shop.call('claim', { method: 'POST', body })).status).toBe(202);
  await shop.noted(tag, 'asked');
}

async function fireFirstOrder() {
  await shop.gathered('polled', 2);
  shop.list(ORDERS);
  await shop.gathered('order', 1);
}

async function pauseSchedules() {
  await shop.ask('POST', 'schedules', {
    name: 'settle',
    workflow: 'Settle',
    cron: ['0 8 13 * WED'],
    input: { days: 2 },
  });
  await shop.ask('POST', 'schedules/settle/pause?note=stocktaking');
  await shop.ask('POST', 'schedules/flow.calendar.rare/pause?note=holidays');
  await shop.ask('DELETE', 'schedules/flow.calendar.nightly');
}

async function charge() {
  await shop.ask('POST', `workflows/Subscribe/runs?id=${subscription}`, { months: 2 });
  await shop.gathered('charged', 1);
  feeKey = (await shop.host.run('Charge', { cents: 7 }, FEE)).body.key;
}

beforeAll(async () => {
  const starting = S3Server.start();
  const release = await shop.start({ bin: releasedRiser(), env: { HOST_NAME: 'release' } });
  await shop.order('activate', 'order', 'orders', 'stock', 'calendar', 'feedback', 'claim');
  feedbackLink = (await shop.flow('feedback')).triggers[0].url;
  await Promise.all([
    ...['kept', 'refused', 'shipped'].map(park),
    ...['left', 'moved'].map(parkClaim),
    fireFirstOrder(),
    pauseSchedules(),
    charge(),
    shop.gathered('listening', 1),
    shop.gathered('stock', 1),
  ]);
  expect(await release.stop()).toBe(0);
  expect(readdirSync(shop.project.path('.riser/uploads')), 'the large events and the scans').toHaveLength(7);

  // These come while no host runs. The first has the cursor of an item that has fired.
  shop.list([...ORDERS, { id: 'level', at: 2 }, { id: 'between', at: 3 }]);
  shop.project.write({ 'stock.json': ['bolt', 'nut'] });
  s3 = await starting;
  ({ store } = s3.newStore());
  await shop.start({ args: ['--strict', '--store', store], env: { ...s3.env, HOST_NAME: 'today' } });
});
afterAll(() => shop.close().finally(() => s3.close()));

describe.concurrent('a parked flow', () => {
  async function decide(id: string, verdict: string) {
    const { runId, link } = parked[id]!;
    expect(await shop.answer(link, { verdict })).toBeLessThan(400);
    const status = await shop.ended(runId);
    return { status, steps: shop.notes(id).map(({ is, host, length }) => [is, host, length].join(' ').trim()) };
  }
  const BEFORE = ['held release', 'asked release'];

  test('goes on from its old link, with its event from the state folder', async () => {
    const steps = [...BEFORE, 'shipped today 300000', 'closed today'];
    expect(await decide('shipped', 'ship')).toEqual({ status: 'COMPLETED', steps });
    expect(await shop.deliver('shipped', LARGE)).toEqual({ runId: parked.shipped!.runId, isRepeat: true });
  });

  test('undoes a step that the release made', async () => {
    expect(await decide('refused', 'refuse')).toEqual({
      status: 'FAILED',
      steps: [...BEFORE, 'released today 300000'],
    });
  });

  test('keeps the rule of its plan: a step runs after one that is skipped', async () => {
    expect(await decide('kept', 'keep')).toEqual({ status: 'COMPLETED', steps: [...BEFORE, 'closed today'] });
  });
});

test('an upload, a large value and the audit are read in the state folder, and then in the bucket', async () => {
  async function goOn(tag: string) {
    expect(await shop.answer((await shop.noted(tag, 'asked')).url, { verdict: 'pay' })).toBeLessThan(400);
    expect(await shop.noted(tag, 'read')).toMatchObject({ host: 'today', scan: `scan of ${tag}`, length: 300_000 });
    const { records } = await shop.ask('GET', 'audit?action=schedule');
    const actions = records.map(({ action, outcome }: Json) => `${action} ${outcome}`);
    expect(actions).toEqual(['delete', 'pause', 'pause', 'create'].map((verb) => `schedule.${verb} succeeded`));
  }
  await goOn('left');
  const copied = await riser(['store', 'copy', store], { cwd: shop.project.dir, env: s3.env });
  expect(copied.status, copied.stderr).toBe(0);
  for (const folder of ['uploads', 'audit']) rmSync(shop.project.path('.riser', folder), { recursive: true });
  await goOn('moved');
});

test('an open plugin workflow goes on, and its keys keep their form', async () => {
  const charges = (count: number) => shop.gathered('charged', count, ({ cents }) => cents >= 100);
  const signal = () => shop.ask('POST', `runs/${encodeURIComponent(subscription)}/signals/due`);
  await signal();
  await charges(3);
  await signal();
  expect(await shop.ended(subscription)).toBe('COMPLETED');
  expect(await charges(4)).toMatchObject([
    { cents: 200, host: 'release', key: `${subscription}/2` },
    { cents: 201, host: 'today', key: `${subscription}/3` },
    { cents: 100, host: 'today' },
    { cents: 101, host: 'today' },
  ]);
});

test('a durable call that the release has answered is not made again', async () => {
  expect(await shop.host.run('Charge', { cents: 7 }, FEE)).toMatchObject({ status: 200, body: { key: feeKey } });
  expect(shop.notes('charged').filter(({ cents }) => cents === 7)).toMatchObject([{ host: 'release' }]);
});

test('a poll goes on from its position: no item fires twice, and none is lost', async () => {
  await shop.gathered('order', 3);
  shop.list([...ORDERS, { id: 'between', at: 3 }, { id: 'after', at: 4 }]);
  const fired = (await shop.gathered('order', 4)).map(({ id, host }) => `${id} ${host}`);
  expect(fired.sort()).toEqual(['after today', 'before release', 'between today', 'level today']);
  expect(shop.notes('polled').find(({ host }) => host === 'today')).toMatchObject({ after: 2 });
});

test('a listener is started again, and a key that it has emitted starts no second run', async () => {
  const [, again] = await shop.gathered('listening', 2);
  expect(again).toMatchObject({ host: 'today', depot: 'north', repeats: { bolt: true, nut: false } });
  expect(await shop.gathered('stock', 2)).toMatchObject([{ sku: 'bolt' }, { sku: 'nut' }]);
});

test("a form trigger's link stays good", async () => {
  expect(await shop.answer(feedbackLink, { stars: '4' })).toBeLessThan(400);
  expect(await shop.gathered('feedback', 1)).toMatchObject([{ stars: 4 }]);
});

test("an operator's schedule stays paused, and its cron keeps its meaning through a change of input", async () => {
  const found = await shop.ask('GET', 'schedules/settle');
  expect(found).toMatchObject({ paused: true, note: 'stocktaking', workflow: 'Settle', input: { days: 2 } });
  expectWednesdaysThe13th(found.next);

  await shop.ask('PATCH', 'schedules/settle', { input: { days: 3 } }, { 'if-match': found.revision });
  await shop.ask('POST', 'schedules/settle/trigger');
  expect(await shop.gathered('settled', 1)).toMatchObject([{ days: 3, host: 'today' }]);
  const resumed = await shop.ask('POST', 'schedules/settle/resume');
  expect(resumed.paused).toBe(false);
  expectWednesdaysThe13th(resumed.next);
});

test("a flow's schedules stay paused or deleted, also through a resync", async () => {
  const expectDecisionsToStand = async () => {
    const rare = await shop.ask('GET', 'schedules/flow.calendar.rare');
    expect(rare).toMatchObject({ paused: true, note: 'holidays' });
    expect((await shop.host.request('/v1/schedules/flow.calendar.nightly')).status).toBe(404);
    expect((await shop.flow('calendar')).triggers[0]).toMatchObject({ name: 'rare', state: 'paused' });
    return rare;
  };
  expectWednesdaysThe13th((await expectDecisionsToStand()).next);
  await shop.ask('POST', 'schedules/flow.calendar.rare/trigger');
  expect(await shop.gathered('tick', 1)).toMatchObject([{ host: 'today', at: expect.stringMatching(/^\d{4}-.*Z$/) }]);

  await shop.order('resync', 'calendar');
  await expectDecisionsToStand();
});

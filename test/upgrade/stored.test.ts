// Puts the fixtures of 581ae0c where it left them, in Temporal and on disk, and asks today's host what they hold.
import { hash, randomUUID } from 'node:crypto';
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import proto from '@temporalio/proto';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { project } from '../support/project.ts';
import { type Json, riser, serve } from '../support/riser.ts';
import { readReleased, released, startOf } from './fixtures.ts';
import { expectWednesdaysThe13th, Shop } from './shop.ts';

const { StartWorkflowExecutionRequest, CreateScheduleRequest } = proto.temporal.api.workflowservice.v1;

const RECORDED_SERVICE: string = startOf(readReleased('581ae0c/histories/state-open.json')).workflowId.split('/')[0];

const shop = new Shop();

/** A fixture with this test's service in place of the recorded one, so that runs of the suite can share a Temporal. */
function fixture(name: string): Json {
  const renamed = (text: string) => text.replaceAll(RECORDED_SERVICE, shop.service);
  const text = renamed(readFileSync(released(`581ae0c/${name}.json`), 'utf8'));
  return JSON.parse(text, (key, value) => (key === 'data' ? btoa(renamed(atob(value))) : value));
}

/** Starts a workflow as its recorded run was started. */
async function restoreRun(name: string, more = {}): Promise<string> {
  const { workflowId, workflowType, taskQueue, input, memo } = startOf(fixture(name));
  const start = { namespace: 'default', requestId: randomUUID(), workflowId, workflowType, taskQueue, input, memo };
  await shop.temporal.workflowService.startWorkflowExecution(
    StartWorkflowExecutionRequest.fromObject({ ...start, ...more }),
  );
  return workflowId;
}

async function restoreSchedule(file: string) {
  const name = file.replace(/\.json$/, '');
  const creation = { namespace: 'default', requestId: randomUUID(), scheduleId: `${shop.service}/${name}` };
  await shop.temporal.workflowService.createSchedule(
    CreateScheduleRequest.fromObject({ ...creation, ...fixture(`schedules/${name}`) }),
  );
}

beforeAll(async () => {
  cpSync(released('581ae0c/state'), shop.project.path('.riser'), { recursive: true });
  // With their source, their cache and their files gone, learned contracts can only come from Temporal.
  shop.project.remove('reports.json');
  shop.project.remove('contracts/RunSales');
  // The poll's position is at the second.
  shop.list([
    { id: 'a', at: 1 },
    { id: 'b', at: 2 },
    { id: 'c', at: 2 },
  ]);
  await Promise.all([
    ...['state-open', 'trigger-poll-open', 'trigger-listening'].map((name) => restoreRun(`histories/${name}`)),
    ...[1, 2].map((entry) => restoreRun(`learned/${entry}`, { workflowStartDelay: { seconds: 86_400 } })),
    ...readdirSync(released('581ae0c/schedules')).map(restoreSchedule),
  ]);
  await shop.start();
});
afterAll(() => shop.close());

describe('contracts/', () => {
  const historyOf = async (name: string) =>
    (await riser(['contracts', 'history', name, '--json', '--dir', shop.project.dir])).json();

  test('admits the plugins that it was recorded from', async () => {
    for (const name of ['shop', 'mail'])
      expect(await shop.host.plugin(name)).toMatchObject({ status: 'loaded', problems: [] });
  });

  test('passes "riser check" with nothing to record', async () => {
    const { dir } = project();
    cpSync(released('581ae0c/project'), dir, { recursive: true, filter: (path) => !path.endsWith('/project/flows') });
    const { status, stdout } = await riser(['check', '--dir', dir]);
    expect(status, stdout).toBe(0);
  });

  test.each([
    ['Send', [{ version: '1.0.0' }, { version: '2.0.0', acceptedBreak: 'every caller sends a list' }]],
    ['Fax', [{ plugin: 'mail' }, { retired: 'nobody has one' }]],
    ['Settle', [{ contract: { kind: 'workflow', input: { properties: { days: { type: 'integer' } } } } }]],
    ['Book', [{ contract: { kind: 'workflow-activity' } }]],
    ['Price', [{ contract: { kind: 'hook', output: { required: ['cents'] } } }]],
    ['Stock', [{ contract: { kind: 'trigger', output: { required: ['sku'] } } }]],
  ])('has the history of %s', async (name, revisions) => {
    expect(await historyOf(name)).toMatchObject({ revisions });
  });

  test("with a secret field's default and large integers, it serves the default and never shows it", async () => {
    expect((await shop.host.call('Charge', { cents: 5 })).body).toMatchObject({ cents: 5, hasDefaultPin: true });
    const detail = await shop.ask('GET', 'activities/Charge');
    expect(detail.revisions[0]).toMatchObject({ revision: 1, recordedAt: '2027-01-01T11:21:03.129Z' });
    expect(JSON.stringify(detail)).not.toContain('pin-by-default');
  });
});

describe('learned contracts serve while their source is down', () => {
  const ANSWER = { report: 'sales-2', input: { year: 2020, region: 'north', token: 'token-by-default' } };

  test('from Temporal', async () => {
    expect((await shop.host.call('RunSales', { region: 'north' })).body).toEqual(ANSWER);
    expect((await shop.ask('GET', 'activities/RunSales')).revisions).toHaveLength(2);
  });

  test('from the cache', async () => {
    const files = project();
    cpSync(released('581ae0c/project/plugins/reports'), files.path('plugins/reports'), { recursive: true });
    const key = hash('sha256', files.path('plugins/reports/plugin.yaml'), 'base64url');
    const page = readFileSync(released('581ae0c/learned/cache.json'), 'utf8').replaceAll('/project', files.dir);
    files.write({ [`.riser/cache/learned/${key}.json`]: page });
    expect((await (await serve(files.dir)).call('RunSales', { region: 'north' })).body).toEqual(ANSWER);
  });
});

test('the audit', async () => {
  const { records, unreadableLines } = await shop.ask('GET', 'audit?limit=1000');
  expect(unreadableLines).toBe(0);
  const recorded = records.filter(({ service }: Json) => service !== shop.service);
  expect(recorded).toHaveLength(29);
  expect(recorded.at(-1)).toMatchObject({
    at: '2027-01-01T11:21:03.725Z',
    host: 'riser-host-14117',
    action: 'contract.retire',
    target: 'Fax',
    note: 'nobody has one',
    outcome: 'succeeded',
  });
  expect(recorded.filter(({ outcome }: Json) => outcome === 'rejected')).toMatchObject([
    { action: 'schedule.delete', target: 'absent', code: 'unknown-schedule' },
  ]);
});

describe("the flows' state", () => {
  test('has every trigger listening, but for the paused one', async () => {
    const { flows } = await shop.ask('GET', 'flows');
    const triggers = flows.flatMap(({ name, triggers }: Json) =>
      triggers.map((trigger: Json) => ({ ...trigger, flow: name })),
    );
    expect(triggers).toHaveLength(18);
    expect(triggers.filter(({ state }: Json) => state !== 'listening')).toMatchObject([
      { flow: 'calendar', name: 'nightly', state: 'paused' },
    ]);
  });

  test('has plans that keep their rule: a step runs after one that is skipped', async () => {
    expect((await shop.post('skipped', { isApproved: false })).body).toEqual({
      charge: {},
      either: {},
      wasSkipped: true,
    });
  });

  test('has the values of the bake', async () => {
    const { id } = await shop.ask('POST', 'workflows/Quote/runs', { hook: 'Price' });
    expect(await shop.ask('GET', `runs/${encodeURIComponent(id)}/result`)).toEqual({ cents: 375 });
  });
});

test("a poll's position", async () => {
  await shop.gathered('polled', 3);
  expect(await shop.gathered('order', 1)).toMatchObject([{ id: 'c' }]);
  expect(shop.notes('polled')[0]).toMatchObject({ after: 2 });
});

test("a listener's state", async () => {
  expect(await shop.gathered('listening', 1)).toMatchObject([{ depot: 'north' }]);
});

test('an upload and a stored event', async () => {
  expect(await shop.ended(await restoreRun('histories/flow-upload'))).toBe('COMPLETED');
  expect(shop.notes('upload')).toMatchObject([{ file: 'an uploaded file', length: 263_000 }]);
});

describe('schedules', () => {
  const schedule = (name: string) => shop.ask('GET', `schedules/${name}`);

  test.each([
    ['settle', { workflow: 'Settle', input: { days: 2, token: '***' }, paused: true, note: 'stocktaking' }],
    ['fee', { activity: 'Charge', input: { cents: 7 }, every: '1h', paused: true }],
    ['nightly', { cron: ['30 2 * * *'], timezone: 'Europe/Oslo' }],
    ['once', { at: '2090-01-01T00:00:00.000Z', next: ['2090-01-01T00:00:00.000Z'], paused: false }],
    ['flow.calendar.nightly', { cron: ['30 2 * * *'], timezone: 'Europe/Oslo', paused: true, note: 'holidays' }],
    ['flow.calendar.once', { next: ['2090-01-01T00:00:00.000Z'] }],
  ])('%s', async (name, expected) => {
    expect(await schedule(name)).toMatchObject(expected);
  });

  test.each(['settle', 'flow.calendar.rare'])('%s fires when both of its days match', async (name) => {
    expectWednesdaysThe13th((await schedule(name)).next);
  });

  test('one with six fields fires monthly', async () => {
    expect((await schedule('monthly')).next).toEqual(Array(5).fill(expect.stringMatching(/-09T00:00:00/)));
  });

  test('each kind of action starts with its stored arguments', async () => {
    for (const name of ['settle', 'fee', 'flow.calendar.nightly']) await shop.ask('POST', `schedules/${name}/trigger`);
    expect(await shop.gathered('settled', 1)).toMatchObject([{ days: 2, token: 'token-of-schedule' }]);
    await shop.gathered('charged', 1, ({ cents }) => cents === 7);
    await shop.gathered('tick', 1);
  });

  test('one that has the memo of an update takes another', async () => {
    const { revision } = await schedule('settle');
    const updated = await shop.ask('PATCH', 'schedules/settle', { every: '1d' }, { 'if-match': revision });
    expect(updated).toMatchObject({ every: '1d', input: { days: 2 }, paused: true });
  });
});

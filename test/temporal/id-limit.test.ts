import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Site } from '../flows/support/site.ts';
import { plugin } from '../support/project.ts';
import { LESS_WORK, type PrivateTemporal, startPrivateTemporal } from '../support/temporal-server.ts';

const [FLOW, TRIGGER, STEP, EVENT] = ['f'.repeat(90), 't'.repeat(64), 's'.repeat(64), 'e'.repeat(100)];
const LIMITED = 'L'.repeat(200);
const KEY = 'k'.repeat(250);

const doubling = (recorded: boolean, more = {}) => ({
  triggers: { [TRIGGER]: { route: { path: String(recorded), recorded, timeout: '2m' }, ...more } },
  steps: {
    [STEP]: { activity: 'Double', input: { n: 21 }, after: [TRIGGER] },
    told: { reply: { body: STEP } },
  },
});

const site = new Site(
  {
    [FLOW]: doubling(true, { maxRunning: { calls: 1 } }),
    ['u'.repeat(90)]: doubling(false),
    ['g'.repeat(100)]: {
      triggers: { t: { route: { path: 'roomless' } } },
      steps: { told: { reply: {}, after: ['t'] } },
    },
    price: {
      triggers: { t: { hook: 'Price' } },
      steps: { one: { activity: 'Echo', input: { cents: 5 }, after: ['t'] } },
      result: 'one',
    },
    waiting: {
      triggers: { t: { route: { path: 'waiting', timeout: '2m' } } },
      steps: { heard: { wait: { event: EVENT, key: '"k"' }, after: ['t'] }, told: { reply: { body: 'heard' } } },
    },
    far: {
      triggers: { t: { route: { path: 'far', timeout: '2m' } } },
      steps: { called: { activity: 'Any', queue: 'q'.repeat(300), after: ['t'] } },
    },
  },
  {
    ...plugin('long', `export const ${LIMITED} = () => ({ ok: true });`, {
      activities: { [LIMITED]: { maxRunning: { calls: 1 } } },
      workflows: { Outer: { expose: 'activity' } },
    }),
    'plugins/long/workflows.ts': `import { activity } from 'riser-host/workflow';
      export const Outer = (input) => activity('Double')(input);`,
  },
  'kit',
  's'.repeat(120),
);
let temporal: PrivateTemporal;

beforeAll(async () => {
  temporal = await startPrivateTemporal({ inMemory: true, dynamicConfig: { ...LESS_WORK, 'limit.maxIDLength': 255 } });
  await site.start({ temporal: temporal.address });
  await site.order('activate');
});

afterAll(async () => {
  await site.close();
  await temporal.close();
});

const withKey = (key: string) => ({ headers: { 'idempotency-key': key } });
const post = (path: string, body: object) => site.host.request(path, { method: 'POST', body: JSON.stringify(body) });
const NAMES_THE_LIMIT = expect.stringContaining('Temporal limits ids and names to 255 bytes');

describe.concurrent('where ids are limited to 255 bytes', () => {
  test('a key of 250 characters still names one call', async ({ expect }) => {
    const run = async (tag: string, key: string) => (await site.host.run('Note', { tag }, withKey(key))).body;
    expect([await run('a', KEY), await run('a', KEY), await run('b', `${KEY}b`)]).toEqual([
      { tag: 'a' },
      { tag: 'a' },
      { tag: 'b' },
    ]);
    expect(site.notes('a')).toHaveLength(1);
    expect(await run('c', KEY)).toMatchObject({ code: 'key-reused' });
  });

  test.for([
    ['a workflow with a child', 'Outer', { n: 2 }, { n: 4 }],
    ['a handler with a hook', 'Ask', { hook: 'Price', input: { sku: 'a' }, options: { key: KEY } }, { cents: 5 }],
    ['an activity with a limit', LIMITED, {}, { ok: true }],
  ] as const)('%s is called', async ([, name, input, output], { expect }) => {
    expect((await site.host.run(name, input, withKey(KEY))).body).toEqual(output);
  });

  test.for([true, false])('a flow with long names runs a workflow, recorded: %s', async (recorded, { expect }) => {
    expect((await site.post(String(recorded))).body).toEqual({ n: 42 });
  });

  test('an event with the longest name is heard', async ({ expect }) => {
    const waited = site.post('waiting');
    expect((await post(`/v1/events/${EVENT}`, { key: 'k', body: { n: 1 } })).status).toBeLessThan(300);
    expect((await waited).body).toMatchObject({ body: { n: 1 } });
  });

  test('what cannot be shortened is refused for good, with the limit', async ({ expect }) => {
    const refused = { status: 400, retryable: false, detail: NAMES_THE_LIMIT };
    expect((await post(`/v1/workflows/Double/runs?id=${encodeURIComponent('é'.repeat(200))}`, {})).body).toMatchObject(
      refused,
    );
    const schedule = { name: 'n'.repeat(128), activity: 'Echo', cron: ['@yearly'] };
    expect((await post('/v1/schedules', schedule)).body).toMatchObject(refused);
    expect((await site.fire('far', 't')).text).toEqual(NAMES_THE_LIMIT);
  });
});

test('a flow whose name leaves no room starts no run, which no listing would find', async () => {
  expect((await site.post('roomless', {})).body).toMatchObject({ retryable: false });
  await site.host.logged((line) => JSON.stringify(line).includes("leave no room in a run's id"));
});

test('a host whose service leaves no room says so', async () => {
  const host = await site.start({ temporal: temporal.address, service: 's'.repeat(250), until: 'loaded' });
  expect((await host.logged(/cannot be used/)).msg).toMatch(/--service has 250 bytes, and Temporal limits/);
});

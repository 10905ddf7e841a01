// `Held` runs one call at a time, each until the test opens its tag, so a few calls of it are a backlog.
import { beforeAll, expect, test, vi } from 'vitest';
import { resolveSettings } from '../../../dist/settings/settings.js';
import { openCalls } from '../../../dist/temporal/open-runs.js';
import { TemporalServer } from '../../../dist/temporal/server.js';
import { Site } from '../../flows/support/site.ts';
import { plugin } from '../../support/project.ts';
import { type Json, startForAll } from '../../support/riser.ts';
import { temporalAddress } from '../../support/temporal.ts';
import { workflowPlugin } from '../../workflows/support.ts';

const SLOW = `import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
export async function Held({ tag }, ctx) {
  ctx.log.info('begun ' + tag);
  while (!existsSync(ctx.plugin.folder + '/../../open-all')) await sleep(20);
  return {};
}
export const Urgent = Held;`;

const QUICK = `import { activityInfo } from '@temporalio/activity';
export function Quick({ pad = '' }) {
  const { taskQueue, priority, workflowExecution } = activityInfo();
  return { taskQueue, priority: priority?.priorityKey, size: pad.length, run: workflowExecution?.workflowId };
}`;

const WORKFLOWS = `export const Ask = () => wf.activity('Quick', { priority: { priorityKey: 2 } })({});`;

const route = (path: string) => ({ t: { route: { path, timeout: '2m' } } });
const site = new Site(
  {
    quick: {
      triggers: route('quick'),
      steps: { asked: { activity: 'Quick', input: 't.body', priority: 4 }, out: { reply: { body: 'asked' } } },
    },
    held: {
      triggers: route('held'),
      steps: { held: { activity: 'Held', input: 't.body', priority: 2 }, out: { reply: { body: 'held' } } },
    },
  },
  {
    ...plugin('slow', SLOW, {
      concurrency: 1,
      activities: { Held: { startToClose: '5m' }, Urgent: { startToClose: '5m', priority: 1 } },
    }),
    ...workflowPlugin('quick', WORKFLOWS, { workflows: { Ask: {} } }, QUICK),
  },
  '',
);
const { service, temporal } = site;
const lane = (number: number) => `${service}.lane.${number}`;
const FREE_LANES = [lane(1), lane(3)];
const outside = (activity: string, id: string, input: object, taskQueue = service) =>
  temporal.activity.start<Json>(activity, {
    id: `${service}/${id}`,
    taskQueue,
    args: [input],
    startToCloseTimeout: '5m',
  });
const begun = () => site.host.logs.flatMap(({ msg }) => /^begun (.*)/.exec(msg)?.[1] ?? []);

async function waitingOn(name: string) {
  const request = { namespace: 'default', taskQueue: { name }, taskQueueType: 2, reportStats: true };
  return Number((await temporal.workflowService.describeTaskQueue(request)).stats?.approximateBacklogCount);
}

async function queuesIn(id: string) {
  const { events } = await temporal.workflow.getHandle(id).fetchHistory();
  const scheduled = events!.flatMap((event) => event.activityTaskScheduledEventAttributes ?? []);
  return Object.fromEntries(scheduled.map(({ activityType, taskQueue }) => [activityType!.name, taskQueue!.name]));
}

const backlog: Promise<{ status: number; text: string }>[] = [];
let stranded: Awaited<ReturnType<typeof outside>>;

startForAll(site);
beforeAll(async () => {
  stranded = await outside('Quick', 'stranded', {}, lane(3));
  await site.order('activate');
  backlog.push(site.host.run('Held', { tag: 'first' }));
  await site.host.logged('begun first');
  backlog.push(...['a', 'b', 'c'].map(() => site.host.run('Held', { tag: 'usual' })));
  await vi.waitUntil(async () => (await waitingOn(lane(2))) === 3, { timeout: 100_000 });
});

test.concurrent(
  "a durable call passes another plugin's backlog, and its handler sees the service's queue",
  async () => {
    const { body } = await site.host.request('/v1/activities/Quick/run?priority=5', { method: 'POST', body: '{}' });
    expect(body).toEqual({ taskQueue: service, priority: 5, size: 0 });
  },
);

test.concurrent.for([1, 1_700_000])("so does a flow's step, with %d bytes", async (size) => {
  const { body } = await site.post('quick', { pad: 'x'.repeat(size) });
  expect(body).toMatchObject({ taskQueue: service, priority: 4, size });
  expect((await queuesIn(body.run)).Quick).toBeOneOf(FREE_LANES);
});

test.concurrent("so does a workflow's call", async () => {
  const options = { taskQueue: service, workflowId: `${service}/ask` };
  expect(await temporal.workflow.execute('Ask', options)).toMatchObject({ taskQueue: service, priority: 2, size: 0 });
  expect(await queuesIn(options.workflowId)).toEqual({ Quick: expect.toBeOneOf(FREE_LANES) });
});

test.concurrent('so does an outside caller, even after one of its calls has joined the backlog', async () => {
  await outside('Held', 'held', { tag: 'outside' });
  await expect.poll(async () => (await site.host.plugin('slow')).calls).toBe(2);
  for (const id of ['one', 'two']) expect(await (await outside('Quick', id, {})).result()).toMatchObject({ size: 0 });
});

test.concurrent('the calls on a lane count as open, as for a removal or the sweep of files', async () => {
  const server = new TemporalServer(resolveSettings({ temporal: temporalAddress(), env: {} }));
  const held = async () => (await openCalls(server, service)).filter(({ id }) => id.startsWith(`${service}/Held/`));
  await expect.poll(held).toHaveLength(4);
  await server.close();
});

test.concurrent('a call on a lane that no host polls is found', async () => {
  expect(await stranded.result()).toMatchObject({ taskQueue: service });
});

test('urgent calls overtake the backlog, by their descriptor, their step or their request', async () => {
  const run = (name: string, tag: string, query = '') =>
    site.host.request(`/v1/activities/${name}/run${query}`, { method: 'POST', body: JSON.stringify({ tag }) });
  backlog.push(run('Urgent', 'last', '?priority=5'), site.post('held', { tag: 'step' }), run('Urgent', 'descriptor'));
  await expect.poll(() => waitingOn(lane(2))).toBe(6);
  site.open('all');
  for (const { status, text } of await Promise.all(backlog)) expect(status, text).toBe(200);
  expect(begun().slice(0, 3)).toEqual(['first', 'outside', 'descriptor']);
  expect(begun().slice(3)).toEqual(['step', 'usual', 'usual', 'usual', 'last']);
});

test.each(['0', '6', '1.5', 'high', ''])('a request with the priority "%s" is refused', async (priority) => {
  const { body } = await site.host.request(`/v1/activities/Quick/call?priority=${priority}`, { method: 'POST' });
  expect(body).toMatchObject({ code: 'bad-request', detail: expect.stringContaining('from 1 to 5') });
});

// Each handler writes when it ran to one file, as an upstream would see it.
import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { Site } from '../../flows/support/site.ts';
import { plugin, project } from '../../support/project.ts';
import { type HostProcess, type Json, riser, serve, startForAll } from '../../support/riser.ts';
import { workflowPlugin } from '../../workflows/support.ts';

const HANDLERS = `import { appendFileSync, existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { activityInfo, CompleteAsyncError } from '@temporalio/activity';
import { retryAfter } from 'riser-host/plugin';
const note = (ctx, fields) => appendFileSync(ctx.plugin.folder + '/../../calls.log',
  JSON.stringify({ attempt: ctx.info.attempt, key: ctx.info.key, at: Date.now(), ...fields }) + '\\n');
const gate = async (ctx, name) => { while (name && !existsSync(ctx.plugin.folder + '/../../' + name)) await sleep(20); };
async function work({ tag, ms = 0, until, slowMs, again }, ctx) {
  note(ctx, { tag, step: 1, leftMs: ctx.info.deadline - Date.now() });
  await Promise.all([sleep(ms), gate(ctx, until)]);
  if (again && (await ctx.waitForThrottle(again))) note(ctx, { tag, step: 1 });
  note(ctx, { tag, step: -1 });
  if (slowMs) throw retryAfter(new Error('too many requests'), slowMs);
  return { tag };
}`;
const SHOP = `${HANDLERS}
export const Charge = work;
export const Send = work;
export const Rare = work;
export function Flaky(_, ctx) {
  note(ctx, { tag: 'flaky', details: ctx.heartbeatDetails });
  ctx.heartbeat(ctx.info.attempt);
  throw new Error('it broke');
}
export function Later(_, ctx) {
  note(ctx, { tag: 'later', token: activityInfo().base64TaskToken });
  throw new CompleteAsyncError();
}`;
const BOTH = `${HANDLERS}\nexport const Sync = work;\nexport const Report = work;`;
const WORKFLOWS = `export const Call = ({ name, input }) => wf.activity(name)(input);`;

const input = {
  type: 'object',
  additionalProperties: true,
  properties: {
    card: { type: 'string', 'x-secret': true },
    old: { type: 'string' },
    id: { type: 'string', 'x-renamed-from': 'old' },
  },
};
const once = { input, retry: { attempts: 1 } };
const plugins = {
  ...plugin('shop', SHOP, {
    activities: {
      Charge: { ...once, startToClose: '3s', maxRunning: { calls: 1, key: '/card' } },
      Send: { ...once, throttle: { calls: 2, per: '1s', key: '/id' } },
      Rare: { ...once, throttle: { calls: 1, per: '1m' } },
      Flaky: { retry: { attempts: 2 }, maxRunning: 1 },
      Later: { ...once, startToClose: '10m', maxRunning: 1 },
    },
  }),
  ...plugin('serial', `${HANDLERS}\nexport const Sync = work;`, {
    concurrency: 1,
    activities: { Sync: { ...once, startToClose: '2m' } },
  }),
  ...plugin('reports', `${HANDLERS}\nexport const Report = work;`, {
    concurrency: 1,
    activities: { Report: { ...once, startToClose: '2m', fairness: '/id' } },
  }),
  ...workflowPlugin('calling', WORKFLOWS, { workflows: { Call: {} } }),
};
const charging = (path: string, recorded: boolean) => ({
  triggers: { t: { route: { path, timeout: '2m', recorded } } },
  steps: { charged: { activity: 'Charge', input: 't.body' }, out: { reply: { body: 'charged' } } },
});
const site = new Site({ recorded: charging('recorded', true), quick: charging('quick', false) }, plugins, '');
const { service, temporal } = site;

function notesOf(prefix: string, { path } = { path: (name: string) => site.project.path(name) }): Json[] {
  const lines = readFileSync(path('calls.log'), { encoding: 'utf8', flag: 'a+' }).split('\n').filter(Boolean);
  return lines.map((line) => JSON.parse(line)).filter(({ tag }) => tag.startsWith(prefix));
}
const startsOf = (prefix: string) => notesOf(prefix).filter(({ step }) => step === 1);
const begun = (prefix: string) => vi.waitUntil(() => notesOf(prefix).length > 0, { timeout: 100_000 });
const inWorkflow = (name: string, given: { tag: string; [key: string]: unknown }) =>
  temporal.workflow.execute('Call', {
    taskQueue: service,
    workflowId: `${service}/${given.tag}`,
    args: [{ name, input: given }],
  });
async function waitingFor(name: string) {
  const { queues = [], limits = [] } = (await site.host.request('/v1/backlogs')).body;
  const own = [...queues, ...limits].filter(({ owner, plugin }) => (owner ?? plugin) === name);
  return own.reduce((sum, { waiting }) => sum + waiting, 0);
}

startForAll(site);

describe('on two hosts', () => {
  let second: HostProcess;
  beforeAll(async () => {
    const first = site.host;
    second = await site.start();
    site.host = first;
    await site.order('activate');
    return () => second.stop();
  });

  test.concurrent("no kind of caller breaks a key's maxRunning, and waiting costs no time and no attempt", async () => {
    const call = (tag: string) => ({ tag: `charge ${tag}`, card: '4242-4242', ms: 700 });
    const outside = {
      id: `outside-${service}`,
      taskQueue: service,
      startToCloseTimeout: '3s',
      args: [call('outside')],
    };
    const results = await Promise.all([
      ...['a', 'b', 'c'].map((tag, index) =>
        (index % 2 ? site.host : second).run('Charge', call(tag)).then(({ body }) => body),
      ),
      second.call('Charge', call('direct'), { timeout: '2m' }).then(({ body }) => body),
      site.post('recorded', call('recorded')).then(({ body }) => body),
      site.post('quick', call('unrecorded')).then(({ body }) => body),
      inWorkflow('Charge', call('workflow')),
      temporal.activity.execute('Charge', outside as never),
    ]);
    expect(results).toEqual(
      ['a', 'b', 'c', 'direct', 'recorded', 'unrecorded', 'workflow', 'outside'].map((tag) => ({
        tag: `charge ${tag}`,
      })),
    );
    expect(notesOf('charge').map(({ step }) => step)).toEqual(results.flatMap(() => [1, -1]));
    expect(startsOf('charge').map(({ attempt }) => attempt)).toEqual(results.map(() => 1));
    const query = `TaskQueue = '${service}.limits'`;
    for await (const { workflowId } of temporal.workflow.list({ query })) {
      const { events } = await temporal.workflow.getHandle(workflowId).fetchHistory();
      const updates = events!.flatMap(
        (each) => each.workflowExecutionUpdateAcceptedEventAttributes?.acceptedRequest?.input?.args?.payloads ?? [],
      );
      expect(workflowId + updates.map(({ data }) => Buffer.from(data!)).join()).not.toContain('4242-4242');
    }
  });

  test.concurrent('a handler that outlasts its deadline keeps its place, and other keys go on', async () => {
    const late = site.host.run('Charge', { tag: 'late first', card: 'late', until: 'end-late' });
    await begun('late');
    const next = second.run('Charge', { tag: 'late next', card: 'late' });
    expect((await late).body.code).toBe('deadline');
    expect((await second.run('Charge', { tag: 'other', card: 'other' })).status).toBe(200);
    expect(startsOf('late')).toHaveLength(1);
    site.project.write({ 'end-late': '' });
    expect((await next).status).toBe(200);
  });

  test.concurrent('a throttle holds under both names of its key, and a Retry-After slows the rest', async () => {
    const first = await site.host.call('Send', { tag: 'send first', id: 'x', slowMs: 2500 }, { timeout: '2m' });
    expect(first.status).toBe(503);
    const rest = [{ id: 'x' }, { old: 'x' }, { id: 'x' }, { old: 'x' }, { id: 'x', again: 1 }].map((key, index) =>
      (index % 2 ? second : site.host).run('Send', { tag: 'send', ...key }),
    );
    expect((await Promise.all(rest)).map(({ status }) => status)).toEqual(rest.map(() => 200));
    const times = startsOf('send').map(({ at }) => at);
    expect(times).toHaveLength(7);
    expect(times[1] - times[0]).toBeGreaterThanOrEqual(2500);
    for (let index = 2; index < times.length; index++)
      expect(times[index] - times[index - 2]).toBeGreaterThanOrEqual(1000);
  });

  test.concurrent('a direct call that would wait too long is told when to come back', async () => {
    expect((await site.host.call('Rare', { tag: 'rare' })).status).toBe(200);
    const { status, headers, body } = await second.call('Rare', { tag: 'rare' }, { timeout: '40s' });
    expect([status, body.detail]).toEqual([429, expect.stringContaining('the throttle of Rare')]);
    expect(Number(headers.get('retry-after'))).toBeGreaterThan(10);
    expect(startsOf('rare')).toHaveLength(1);
  });

  test.concurrent('a limited call has its own attempts, and resumes from its last heartbeat', async () => {
    expect((await site.host.run('Flaky')).body).toMatchObject({
      code: 'handler-error',
      detail: expect.stringContaining('it broke'),
    });
    expect(notesOf('flaky')).toMatchObject([
      { attempt: 1, details: [] },
      { attempt: 2, details: [1] },
    ]);
  });

  test.concurrent('one that is completed from outside gets its own time-outs back', async () => {
    const result = inWorkflow('Later', { tag: 'later' });
    await begun('later');
    const pending = async () =>
      (await temporal.workflow.getHandle(`${service}/later`).describe()).raw.pendingActivities![0]!;
    await vi.waitUntil(async () => (await pending()).maximumAttempts === 1, { timeout: 100_000, interval: 200 });
    expect(Number((await pending()).activityOptions!.heartbeatTimeout?.seconds ?? 0)).toBe(0);
    await temporal.activity.complete(Buffer.from(notesOf('later')[0].token, 'base64'), { done: true });
    expect(await result).toEqual({ done: true });
  });
});

test("one tenant's burst does not starve another, and an urgent call goes first", async () => {
  const held = site.host.run('Report', { tag: 'report held', id: 'big', until: 'end-report' });
  await begun('report');
  const calls = [held];
  for (const [id, query = ''] of [['big'], ['big'], ['big'], ['small'], ['urgent', '?priority=1']]) {
    const body = JSON.stringify({ tag: `report ${id}`, id });
    calls.push(
      site.host.request(`/v1/activities/Report/run${query}`, {
        method: 'POST',
        body,
        headers: { 'idempotency-key': String(calls.length) },
      }),
    );
  }
  const hasBeaten = async (id: string) =>
    (await temporal.activity.getHandle(`${service}/Report/${id}`).describe()).lastHeartbeatTime !== undefined;
  for (const index of calls.keys()) if (index > 0) await expect.poll(() => hasBeaten(String(index))).toBe(true);
  site.project.write({ 'end-report': '' });
  await Promise.all(calls);
  const order = startsOf('report').map(({ tag }) => tag.slice('report '.length));
  expect(order.slice(0, 2)).toEqual(['held', 'urgent']);
  expect(order.indexOf('small')).toBeLessThan(4);
});

test('a pause holds the calls that were already waiting, and new ones, and costs none its one attempt', async () => {
  const command = (name: string) => site.host.request(`/v1/activities/Sync/${name}`, { method: 'POST' });
  const first = site.host.run('Sync', { tag: 'first sync', until: 'end-sync' });
  await begun('first sync');
  const queued = ['a', 'b', 'c'].map((key) =>
    site.host.run('Sync', { tag: 'sync' }, { headers: { 'idempotency-key': key } }),
  );
  const fromWorkflow = inWorkflow('Sync', { tag: 'sync-workflow' });
  await expect.poll(() => waitingFor('serial')).toBeGreaterThanOrEqual(2);
  expect((await command('pause')).status).toBe(200);
  const fresh = site.host.run('Sync', { tag: 'sync' });
  site.project.write({ 'end-sync': '' });
  await first;
  await expect.poll(() => waitingFor('Sync')).toBeGreaterThanOrEqual(3);
  // The host's open polls may have brought two before the pause.
  expect(startsOf('sync').length).toBeLessThanOrEqual(2);
  await command('resume');
  expect((await Promise.all([...queued, fresh])).map(({ status }) => status)).toEqual([200, 200, 200, 200]);
  expect(await fromWorkflow).toEqual({ tag: 'sync-workflow' });
  expect(startsOf('sync').map(({ attempt }) => attempt)).toEqual([1, 1, 1, 1, 1]);
  expect(startsOf('sync').map(({ key }) => key)).toEqual(
    expect.arrayContaining(['a', 'b', 'c'].map((key) => `${service}/Sync/${key}`)),
  );
});

test('without Temporal a host keeps its limits itself, for all of a plugin together, through reloads', async () => {
  const made = project(plugin('serial', BOTH, { maxRunning: 1 }));
  const host = await serve(made.dir);
  await Promise.all(['Sync', 'Report', 'Sync'].map((name) => host.call(name, { tag: 'own', ms: 50 })));
  expect(notesOf('own', { path: (name) => made.path(name) }).map(({ step }) => step)).toEqual([1, -1, 1, -1, 1, -1]);

  const running = host.call('Sync', { tag: 'rekeyed', id: 'a', until: 'end' });
  await expect.poll(() => notesOf('rekeyed', { path: (name) => made.path(name) })).toHaveLength(1);
  made.write(plugin('serial', BOTH, { maxRunning: { calls: 1, key: '/id' } }));
  await host.reload();
  expect((await host.call('Sync', { tag: 'rekeyed', id: 'a' }, { timeout: '1s' })).status).toBe(429);
  made.write({ end: '' });
  await running;

  made.write(plugin('serial', BOTH, { throttle: { calls: 1, per: '1m' } }));
  await host.reload();
  await host.call('Sync', { tag: 'own' });
  const waiting = host.call('Report', { tag: 'own' }, { timeout: '10m' });
  expect((await host.call('Report', { tag: 'own' }, { timeout: '1s' })).status).toBe(429);
  made.write(plugin('serial', BOTH));
  await host.reload();
  expect((await waiting).status).toBe(200);
});

test('a key that no input can have, and a slip in a limit, are refused at their line', async () => {
  const descriptor = (limit: string) =>
    `activities:\n  Sync:\n    input: { type: object, properties: { customerId: { type: string } } }\n    ${limit}\n`;
  const limits = [
    'maxRunning: { calls: 1, key: /customerID }',
    'fairness: customerId',
    'throttle: { calls: 5, every: 1s }',
    'concurrency: 1',
  ];
  const files = limits.flatMap((limit, index) => [
    [`plugins/p${index}/plugin.yaml`, descriptor(limit)],
    [`plugins/p${index}/index.ts`, 'export const Sync = () => ({});'],
  ]);
  const { stdout, stderr } = await riser(['check'], { cwd: project(Object.fromEntries(files)).dir });
  expect(stdout + stderr).toMatch(/p0\/plugin.yaml:2.*\/customerID, which is not in the input of Sync.*"customerId"/s);
  expect(stdout + stderr).toMatch(/p1\/plugin.yaml:4.*must be a JSON Pointer into the input/s);
  expect(stdout + stderr).toMatch(/p2\/plugin.yaml:4.*Unknown key "every".*calls, per, key/s);
  expect(stdout + stderr).toMatch(/p3\/plugin.yaml:4.*Did you mean "maxRunning"/s);
});

import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { promisify } from 'node:util';
import { gunzipSync, gzipSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import type { Json } from '../../support/riser.ts';
import { temporalCli } from '../../support/temporal-server.ts';
import { temporalAddress } from '../../support/temporal.ts';
import { noting, PATIENCE, TriggerSite } from '../triggers/support/site.ts';

const yearly = (tag = 'yearly', cron = '0 9 1 1 *') => noting(tag, { schedule: cron });
const posts = (...ids: string[]) => JSON.stringify(ids.map((id) => ({ id, at: 1 })));
const poll = (feed: string) =>
  noting(
    feed,
    { poll: { activity: 'Posts', every: '1s', with: { feed }, pages: { next: 'next', as: 'page' } } },
    't.item.id',
  );
const inSeconds = (seconds: number) => new Date(Math.ceil(Date.now() / 1000 + seconds) * 1000).toISOString();
const route = {
  triggers: { t: { route: { path: 'up', recorded: false } } },
  steps: { out: { reply: {}, after: ['t'] } },
};

const site = new TriggerSite(
  { paused: yearly(), deleted: yearly(), 'an.edit': yearly(), taken: yearly(), route },
  { 'feed.json': posts('a') },
);

/** The first host reaches Temporal through this, which kills it in place of passing on the request that makes `m1`'s schedule. */
const proxy = createServer((socket) => {
  const [host, port] = temporalAddress().split(':');
  const upstream = connect(Number(port), host).setNoDelay();
  for (const each of [socket, upstream])
    each.on('error', () => {}).on('close', () => [socket.destroy(), upstream.destroy()]);
  upstream.pipe(socket.setNoDelay());
  socket.on('data', (chunk) => {
    isCut ||= /flow\.m1\.t.*\/m1\/t\/at/s.test(chunk.toString('latin1')) && site.host.child.kill('SIGKILL');
    if (!isCut) upstream.write(chunk);
  });
});
let isCut = false;

beforeAll(async () => {
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  await site.start({ temporal: `127.0.0.1:${(proxy.address() as AddressInfo).port}` });
});
afterAll(async () => {
  await site.close();
  proxy.close();
});

const schedule = (flow: string) => site.temporal.schedule.getHandle(`${site.service}/flow.${flow}.t`);
const exists = (flow: string) =>
  schedule(flow)
    .describe()
    .then(
      () => true,
      (error: Error) => (error.name === 'ScheduleNotFoundError' ? false : Promise.reject(error)),
    );
const api = (method: string, path: string, init: RequestInit = {}) =>
  site.host.request(`/v1/schedules/${path}`, { method, ...init });
const edit = async (name: string) => {
  const headers = { 'if-match': (await api('GET', name)).body.revision };
  return api('PATCH', name, { headers, body: '{"every":"1h"}' });
};
const createRaw = (name: string, workflowType: string, taskQueue: string, more = {}) =>
  site.temporal.schedule.create({
    scheduleId: `${site.service}/${name}`,
    spec: { cronExpressions: ['0 9 1 1 *'] },
    action: { type: 'startWorkflow', workflowType, taskQueue },
    ...more,
  });
const temporal = (...args: string[]) => promisify(execFile)(temporalCli(), [...args, '--address', temporalAddress()]);
const stateWorkflow = () => site.temporal.workflow.getHandle(`${site.service}/flows`);
const holder = () => site.temporal.workflow.getHandle(`trigger/${site.service}/feed/t`);

/** Resets a run to its first task, as `temporal workflow reset --type FirstWorkflowTask` does. */
async function reset(workflowId: string, runId: string) {
  const handle = site.temporal.workflow.getHandle(workflowId, runId);
  const task = await vi.waitUntil(
    async () => (await handle.fetchHistory()).events!.find((event) => event.workflowTaskCompletedEventAttributes),
    PATIENCE,
  );
  await site.temporal.workflowService.resetWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId, runId },
    workflowTaskFinishEventId: task.eventId,
    requestId: crypto.randomUUID(),
  });
}

function remove(workflowId: string) {
  return site.temporal.workflowService.deleteWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId },
  });
}

describe("an operator's decision", () => {
  test('outlasts deactivate and a bare activate, and is listed with what reverses it', async () => {
    await site.order('activate');
    await Promise.all([schedule('paused').pause('an audit'), schedule('deleted').delete()]);
    await site.order('activate');
    expect(await exists('deleted')).toBe(false);

    await site.order('deactivate', 'paused', 'deleted');
    expect(await exists('paused')).toBe(false);
    expect(await site.trigger('paused')).toMatchObject({ state: 'off', decision: { schedule: 'paused' } });
    const { stdout } = await site.riser('activate');
    expect((await schedule('paused').describe()).state).toMatchObject({ paused: true, note: 'an audit' });
    expect(await exists('deleted')).toBe(false);
    expect(stdout).toContain('paused/t stays paused until: riser schedules resume flow.paused.t');
    expect(stdout).toContain('deleted/t stays deleted until: riser activate deleted');
  });

  test('ends when it is reversed', async () => {
    await site.order('activate', 'paused', 'deleted');
    expect([(await site.trigger('paused')).state, (await site.trigger('deleted')).state]).toEqual([
      'paused',
      'listening',
    ]);
    await api('POST', 'flow.paused.t/resume');
    await site.order('deactivate', 'paused');
    await site.order('activate', 'paused');
    expect((await site.trigger('paused')).state).toBe('listening');
  });
});

describe('who owns a schedule', () => {
  test("an edit to a flow's is refused, and names the flow", async () => {
    expect((await edit('flow.an.edit.t')).body.detail).toMatch(/the flow an\.edit .*riser resync an\.edit/);
    expect((await api('GET', 'flow.an.edit.t')).body).toMatchObject({ flow: 'an.edit', cron: ['0 9 1 1 *'] });
  });

  test("one from the platform's wiring can be paused, but not edited or deleted, and ours name their service", async () => {
    const wired = await createRaw('wired', 'Report', site.service, { memo: { 'backplane.wiring': 'reports.yaml' } });
    for (const { status, body } of [await edit('wired'), await api('DELETE', 'wired')])
      expect([status, body.detail]).toEqual([400, expect.stringContaining('backplane.wiring')]);
    expect((await api('POST', 'wired/pause')).body).toMatchObject({ paused: true, wired: true });
    await wired.delete();
    expect((await schedule('an.edit').describe()).memo).toEqual({ 'backplane.service': site.service });
  });

  test("a resync moves the schedule's runs to the new version, and leaves the spec of an unedited trigger", async () => {
    const spec = { calendars: [{ dayOfMonth: 13, dayOfWeek: 'WEDNESDAY' as const, comment: '0 9 1 1 *' }] };
    await schedule('an.edit').update((previous) => ({ ...previous, spec }));
    const specOf = async () => (await schedule('an.edit').describe()).spec.calendars![0];
    await expect.poll(specOf).toMatchObject({ dayOfMonth: [{ start: 13 }] });
    await site.edit({ 'an.edit': yearly('other') });
    await site.order('resync', 'an.edit');
    expect(await specOf()).toMatchObject({ dayOfMonth: [{ start: 13 }] });
    const { version } = await site.flow('an.edit');
    expect((await schedule('an.edit').describe()).action.memo).toMatchObject({ flow: { version } });
  });

  test("an activation that would take somebody else's is refused, and changes nothing", async () => {
    await site.order('deactivate', 'taken', 'deleted');
    const own = await createRaw('flow.taken.t', 'Report', site.service);
    expect((await site.command('activate', 'deleted', 'taken')).body.detail).toContain("is not this flow's");
    expect([await exists('deleted'), (await site.trigger('deleted')).state]).toEqual([false, 'off']);
    expect((await own.describe()).action.workflowType).toBe('Report');
    await own.delete();
  });
});

describe("Temporal's own commands", () => {
  const isUp = async () => (await site.call('up')).status === 200;

  test('a reset of the state to an older run brings back neither its flows nor a spinning host', async () => {
    const { runId } = await stateWorkflow().describe();
    await site.order('bake', 'route');
    await site.order('deactivate', 'route');
    await temporal(
      'workflow',
      'reset',
      '-w',
      `${site.service}/flows`,
      '-r',
      runId,
      '--type',
      'FirstWorkflowTask',
      '--reason',
      'a test',
    );
    await site.order('bake', 'route');
    expect(await isUp()).toBe(false);
    await site.order('activate', 'route');
  });

  test.for<[string, () => Promise<unknown>]>([
    [
      'reset',
      async () => {
        // A signal that is no state gives the run a task to be reset to.
        await stateWorkflow().signal('nothing');
        await reset(`${site.service}/flows`, (await stateWorkflow().describe()).runId);
      },
    ],
    ['cancel', () => stateWorkflow().cancel()],
    ['terminate', () => stateWorkflow().terminate()],
    ['delete', () => remove(`${site.service}/flows`)],
  ])('the state outlasts a %s', async ([, act]) => {
    await act();
    await site.order('bake', 'route');
    expect(await isUp()).toBe(true);
  });

  test('a poll goes on from its position after a terminate, a cancel, a delete and a reset', async () => {
    const acts = [
      () => holder().terminate(),
      () => holder().cancel(),
      () => remove(holder().workflowId),
      async () => reset(holder().workflowId, (await holder().describe()).runId),
    ];
    // A poll each second is much work for Temporal, so it starts only here.
    await site.edit({ feed: poll('feed') });
    await site.order('activate', 'feed');
    const ids = ['a'];
    for (const act of acts) {
      await vi.waitUntil(async () => (await site.trigger('feed')).next, PATIENCE);
      await act();
      ids.push(`after${ids.length}`);
      site.project.write({ 'feed.json': posts(...ids) });
      await expect.poll(() => site.notes('feed').map(({ event }) => event)).toEqual(ids.slice(1));
    }
  });
});

describe('a host that is killed', () => {
  const many = ['m0', 'm1', 'm2'];
  let at: string;

  test('in the middle of activate leaves a command that the next host finishes', async () => {
    await site.edit(Object.fromEntries(many.map((name) => [name, yearly()])));
    await expect(site.command('activate', ...many)).rejects.toThrow();
    await site.start();
    const standing = () =>
      Promise.all(many.map(async (name) => [(await site.trigger(name)).state, await exists(name)]));
    await expect.poll(standing).toEqual(many.map(() => ['listening', true]));
  });

  test('once its change is stored leaves nothing that hosts do not put right', async () => {
    at = inSeconds(3600);
    await site.edit({ timer: noting('timer', { timer: at }, 't.scheduledAt') });
    await site.order('activate', 'timer');
    await schedule('m0').pause('an audit');
    await schedule('m2').delete();

    // The state as a host leaves it that dies in deactivating m0 and feed, in resyncing m1, and in activating a timer.
    const { events } = await stateWorkflow().fetchHistory();
    const [payload] = events![0]!.workflowExecutionStartedEventAttributes!.input!.payloads!;
    const state = JSON.parse(gunzipSync(payload!.data!).toString());
    const triggerOf = (name: string) => state.activations.find(({ flow }: Json) => flow === name).triggers[0];
    const since = Date.now() - 10_000;
    at = inSeconds(-2);
    triggerOf('m1').settings.cron = ['0 10 1 1 *'];
    triggerOf('timer').settings.at = at;
    state.activations = state.activations.filter(({ flow }: Json) => flow !== 'm0' && flow !== 'feed');
    state.schedules = {
      'flow.m0.t': { status: 'absent', since: Date.now() },
      'flow.m1.t': { status: 'retimed', since },
      'flow.timer.t': { status: 'retimed', since },
    };
    await site.temporal.workflowService.signalWorkflowExecution({
      namespace: 'default',
      workflowExecution: { workflowId: `${site.service}/flows` },
      signalName: 'replace',
      input: { payloads: [{ ...payload, data: gzipSync(JSON.stringify({ ...state, change: 'killed' })) }] },
    });

    await expect.poll(() => exists('m0')).toBe(false);
    await expect.poll(async () => (await api('GET', 'flow.m1.t')).body.cron).toEqual(['0 10 1 1 *']);
    await expect.poll(async () => (await holder().describe()).status.name).not.toBe('RUNNING');
    expect(await site.gathered('timer', 1)).toMatchObject([{ event: at.replace('.000', '') }]);
    expect([(await site.trigger('m0')).decision.schedule, await exists('m2')]).toEqual(['paused', false]);
  });
});

test('deactivate stops a schedule that was left behind for a flow that is off', async () => {
  await createRaw('flow.taken.t', 'RiserFlow', `${site.service}.flows`);
  await vi.waitUntil(
    async () => (await site.host.request('/v1/schedules?limit=100')).text.includes('flow.taken.t'),
    PATIENCE,
  );
  await site.order('deactivate', 'taken');
  expect(await exists('taken')).toBe(false);
});

test('a timer that has fired has ended, also once Temporal has deleted its schedule, and never fires again', async () => {
  await site.edit({ once: noting('once', { timer: inSeconds(-60) }) });
  await site.order('activate', 'once');
  await schedule('once').delete();
  expect(await site.trigger('once')).toMatchObject({ state: 'ended' });
  await site.order('activate', 'once');
  expect([(await site.trigger('once')).state, await exists('once'), site.notes('once')]).toEqual(['ended', false, []]);
});

// Runs move between a plain worker, with the bundle of Temporal's own bundler, and a host that has adopted its code.
import { fileURLToPath } from 'node:url';
import { Client, type WorkflowHandle } from '@temporalio/client';
import { bundleWorkflowCode, DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { afterAll, describe, expect, test, vi } from 'vitest';
import { plugin } from '../support/project.ts';
import { HostProcess, type Json } from '../support/riser.ts';
import { temporalAddress } from '../support/temporal.ts';
import * as activities from './fixtures/existing/activities.ts';
import { createCodec } from './fixtures/existing/codec.ts';
import { Service } from './support.ts';

const logger = new DefaultLogger('ERROR');
Runtime.install({ logger, telemetryOptions: { logging: { filter: 'off' } } });

const existing = (path: string) => fileURLToPath(new URL(`fixtures/existing/${path}`, import.meta.url));
const eventually = <T>(check: () => Promise<T>) => vi.waitFor(check, { interval: 200, timeout: 60_000 });

const ADOPTED = {
  calling: 'temporal',
  main: existing('activities.ts'),
  workflowsPath: existing('workflows'),
  workflowInterceptors: [existing('interceptors.ts')],
};
const CONVERTERS = existing('converters.cjs');
const IN_ORDER = { concurrent: false };
const ORDER = { item: 'pears', note: 'ripe' };

const resultOf = (before: string, after: string, release: unknown[]) => {
  const work = (keys: string) => ['3 pears', 'stamped here', keys];
  return ['fulfil', ...work(before), ...work(after), [...release, 'intercepted'], true];
};

const SETUPS = [
  { name: 'as it is', isEnforced: false, descriptor: {}, paths: {}, codecs: [] },
  {
    name: 'with converters, a codec and enforce',
    isEnforced: true,
    descriptor: {
      payloadConverter: CONVERTERS,
      failureConverter: CONVERTERS,
      payloadCodec: `${existing('codec.ts')}#createCodec`,
      enforce: true,
    },
    paths: { payloadConverterPath: CONVERTERS, failureConverterPath: CONVERTERS },
    codecs: [await createCodec(42)],
  },
];

// Each set-up has its own queue, so they run side by side. Its tests share a host, and run in order.
describe.concurrent.each(SETUPS)('an adopted worker $name', ({ isEnforced, descriptor, paths, codecs }) => {
  // With a second plugin the host has lanes, which a plain worker would not poll.
  const neighbour = plugin('zoo', 'export const Feed = () => ({});');
  const service = new Service({ 'plugins/shop/plugin.yaml': { ...ADOPTED, ...descriptor }, ...neighbour });
  const dataConverter = { ...paths, payloadCodecs: codecs };
  const client = new Client({ connection: service.temporal.connection, dataConverter });
  const workflowInterceptorModules = ADOPTED.workflowInterceptors;
  let bundle: Promise<{ code: string }> | undefined;
  afterAll(() => service.close());

  const start = (type: string, name: string, ...args: unknown[]) =>
    client.workflow.start(type, { taskQueue: service.name, workflowId: service.id(name), args });
  const eventsOf = async (run: WorkflowHandle) =>
    (await run.fetchHistory()).events!.map(
      (event) => event.markerRecordedEventAttributes?.markerName ?? (event as Json).attributes,
    );

  const waiting = (run: WorkflowHandle) =>
    eventually(async () =>
      expect((await eventsOf(run)).join()).toMatch(/childWorkflowExecutionCompleted.*workflowTaskCompleted/),
    );

  async function onPlainWorker<T>(work: () => Promise<T>): Promise<T> {
    bundle ??= bundleWorkflowCode({
      workflowsPath: ADOPTED.workflowsPath,
      workflowInterceptorModules,
      logger,
      ...paths,
    });
    const connection = await NativeConnection.connect({ address: temporalAddress() });
    const options = { connection, taskQueue: service.name, activities, dataConverter, maxCachedWorkflows: 0 };
    const worker = await Worker.create({ ...options, workflowBundle: await bundle });
    return worker.runUntil(work).finally(() => connection.close());
  }

  test('finishes a run that a plain worker began, with the arguments that it began with', IN_ORDER, async () => {
    const run = await start('fulfil', 'moves-in', ORDER, 3);
    await onPlainWorker(() => waiting(run));
    await service.start({ env: { SHOP_KEY: '42' } });
    expect((await service.host.plugin('shop')).problems).toEqual([]);
    await run.signal('release', 'now');
    expect(await run.result()).toEqual(resultOf('item,note', isEnforced ? 'item' : 'item,note', ['now']));
    expect(await service.host.logged((line) => line.run === run.workflowId)).toMatchObject({ outcome: 'ok' });
    expect(await eventsOf(run)).not.toContain('core_patch');
  });

  test('converts values and failures as its own client does', IN_ORDER, async () => {
    const [echoed, refused] = await Promise.all([
      start('echo', 'echo', new Date(7), 2 ** 60),
      start('refuse', 'refuse'),
    ]);
    expect(await echoed.result()).toEqual([isEnforced ? 'the date 7' : new Date(7).toISOString(), 2 ** 60]);
    await expect(refused.result()).rejects.toMatchObject({ cause: { message: 'none left' } });
    const { failure } = (await refused.fetchHistory()).events!.at(-1)!.workflowExecutionFailedEventAttributes!;
    expect(failure!.message).toBe(isEnforced ? 'Encoded failure' : 'none left');
    const shown = await service.host.request(`/v1/runs/${encodeURIComponent(refused.workflowId)}`);
    expect(shown.body.failure.message).toBe('none left');
  });

  test('counts the arguments that do not fit, and refuses them only under enforce', IN_ORDER, async () => {
    const result = (await start('pack_order', 'misfit', { item: 5 })).result();
    const cause = { nonRetryable: true, message: expect.stringMatching(/arguments of pack_order do not fit.*item/) };
    if (isEnforced) await expect(result).rejects.toMatchObject({ cause });
    else expect(await result).toBe('item');
    await service.host.logged((line) => line.activity === 'pack_order' && line.path === '/0/item');
    await service.host.logged((line) => line.activity === 'pack_order' && line.path === '/0/note');
  });

  test('takes the arguments of an operator by position, and shows them', IN_ORDER, async () => {
    const given = [undefined, 'one', [[1, 2], null]];
    expect(await Promise.all(given.map((input) => service.run('echo', input)))).toEqual([[], ['one'], [[1, 2], null]]);
    expect(await service.run('bytes')).toBe('AP8=');

    const { workflows, runs } = service.client;
    const id = service.id('operated');
    await workflows.start('fulfil', [{ item: 'pears' }, 3], { id });
    expect(await workflows.start('fulfil', [{ item: 'pears' }, 3], { id })).toMatchObject({ started: false });
    await eventually(async () => expect(await runs.query(id, 'steps', [1, 3])).toEqual(['3 pears', 'stamped here']));
    await runs.signal(id, 'release', ['a', 'b']);
    expect(await runs.result(id)).toEqual(resultOf('item', 'item', ['a', 'b']));
    const { input, history } = await runs.get(id);
    expect(input).toEqual([{ item: 'pears' }, 3]);
    expect(history.find(({ type }) => type === 'ActivityTaskScheduled')?.payload).toEqual(['pears', 3]);
  });

  test('schedules with a list of arguments', IN_ORDER, async () => {
    const { schedules, runs } = service.client;
    const [target, result] = isEnforced ? [{ activity: 'reserve' }, '2 figs'] : [{ workflow: 'echo' }, ['figs', 2]];
    const [name] = Object.values(target);
    const created = await schedules.create(name, { ...target, input: ['figs', 2], every: '1h', paused: true });
    expect(created.input).toEqual(['figs', 2]);
    await schedules.trigger(name);
    const [{ id }] = await vi.waitUntil(async () => {
      const { recent } = await schedules.get(name);
      return recent.length > 0 && recent;
    }, 60_000);
    expect(await runs.result(id)).toEqual(result);
  });

  test('replays its open runs on a reload, and hands them back to a plain worker', IN_ORDER, async () => {
    const run = await start('fulfil', 'moves-out', ORDER, 3);
    await waiting(run);
    await eventually(async () =>
      expect((await service.client.runs.list({ prefix: run.workflowId })).runs).toHaveLength(1),
    );
    const reloadWith = async (code: string) => {
      const workflowsPath = service.project.path('next.ts');
      const all = `export * from ${JSON.stringify(existing('workflows/orders.ts'))};`;
      service.project.write({
        'next.ts': `import { sleep } from '@temporalio/workflow'; ${all} ${code}`,
        'plugins/shop/plugin.yaml': { ...ADOPTED, ...descriptor, workflowsPath },
      });
      return (await service.host.reload())[0].problems;
    };
    const changed =
      'export async function fulfil(order: { item: string }, count: number): Promise<unknown[]> { await sleep(9); return []; }';
    expect(await reloadWith(changed)).toMatchObject([{ message: expect.stringMatching(/would strand.*moves-out/) }]);
    expect(await reloadWith('export default async function other(): Promise<string> { return "any"; }')).toEqual([]);
    expect(await (await start('unheardOf', 'unheard-of')).result()).toBe('any');
    expect((await run.query<string[]>('steps', 3, 4))[0]).toBe(isEnforced ? 'item' : 'item,note');
    expect((await eventsOf(run)).includes('core_patch')).toBe(isEnforced);

    expect(JSON.stringify(await run.fetchHistory())).not.toContain('.lane.');

    await service.host.stop();
    const result = await onPlainWorker(() => run.signal('release').then(() => run.result()));
    expect(result).toEqual(resultOf(isEnforced ? 'item' : 'item,note', 'item,note', []));
  });
});

test.concurrent(
  'a host takes only the kinds of task that it has code for, and none if open runs need types that it lacks',
  async ({ onTestFinished }) => {
    const workflows = `import { proxyActivities } from '@temporalio/workflow';
    export const ship = () => proxyActivities({ startToCloseTimeout: '1m' }).weigh();`;
    const service = new Service({
      'plugins/shop/plugin.yaml': { calling: 'temporal' },
      'plugins/shop/workflows.ts': workflows,
    });
    onTestFinished(() => service.close());
    const { workflow, workflowService } = service.temporal;
    const start = (type: string) => workflow.start(type, { taskQueue: service.name, workflowId: service.id(type) });
    const host = await service.start();
    const run = await start('ship');
    await eventually(async () => expect((await run.describe()).raw.pendingActivities).toMatchObject([{ attempt: 1 }]));
    const ofActivities = { namespace: 'default', taskQueue: { name: service.name }, taskQueueType: 2 };
    expect((await workflowService.describeTaskQueue(ofActivities)).pollers).toEqual([]);

    service.project.write({ 'plugins/shop/index.ts': 'export async function label(): Promise<void> {}' });
    const lacksActivity = `No plugin has the activity weigh, which is pending in the run ${service.id('ship')}`;
    await eventually(async () => expect((await service.client.runs.list()).runs).toHaveLength(1));
    expect((await host.reload())[0]).toMatchObject({ status: 'stale', problems: [{ message: lacksActivity }] });
    await host.stop();

    const other = await start('invoice');
    const query = `TaskQueue = "${service.name}" AND ExecutionStatus = "Running"`;
    await eventually(async () => expect((await workflow.count(query)).count).toBe(2));
    const refused = new HostProcess(service.project.dir, { temporal: temporalAddress(), service: service.name });
    onTestFinished(() => void refused.stop());
    expect(await refused.exited).toBe(1);
    expect(refused.stderr).toContain(
      `No plugin has the workflow invoice, which is open as the run ${other.workflowId}`,
    );
    expect(refused.stderr).toContain(lacksActivity);
    expect((await other.fetchHistory()).events).toHaveLength(2);
  },
);

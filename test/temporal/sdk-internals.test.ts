// A failure here after an upgrade of Temporal's SDK says which part of src/temporal/sdk-*.ts must follow it.
// test/workflows/adopted.test.ts does so for the converters, codecs and patches of single runs.
import { readdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { Client, Connection, WithStartWorkflowOperation } from '@temporalio/client';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { sandboxBundle } from '../../dist/temporal/bundle.js';
import { sandboxImportOf, sandboxModuleOf, sandboxShimOf, SWC_OPTIONS } from '../../dist/temporal/sdk-bundle.js';
import { LargeRuns } from '../../dist/temporal/large-runs.js';
import {
  NO_TIME_LIMIT,
  replayFailureReason,
  TIME_LIMIT_MS,
  workerClassWith,
  wrapCachedRuns,
} from '../../dist/temporal/sdk-internals.js';
import { WorkflowProcess } from '../../dist/temporal/workflow-process.js';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';

const inCheckout = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

const workflowsWith = (firstStep: string) => `
  import * as wf from '@temporalio/workflow';
  import { beforeStart, onClose, updatesAfterFirstActivity } from ${JSON.stringify(inCheckout('dist/temporal/sdk-internals.js'))};
  export { defaultPayloadConverter as payloadConverter } from '@temporalio/common';
  const { seen } = wf.proxySinks().test;
  export const interceptors = () => ({
    internals: [beforeStart((_, args) => seen(args.splice(0).length)), updatesAfterFirstActivity(), onClose(seen)],
  });
  export async function Probe(...args) {
    await ${firstStep};
    await new Promise((resolve) => wf.setHandler(wf.defineUpdate('go'), () => (resolve(), 'taken')));
    await wf.sleep(1);
    return { args, now: typeof wf.workflowInfo().unsafe.now() };
  }`;

async function bundleWith(firstStep = `wf.scheduleLocalActivity('step', [], { startToCloseTimeout: '1m' })`) {
  return { code: await sandboxBundle({ workflows: 'probe', modules: { probe: workflowsWith(firstStep) } }) };
}

let connection: NativeConnection;

beforeAll(async () => {
  Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions: { logging: { filter: 'off' } } });
  connection = await NativeConnection.connect({ address: temporalAddress() });
});
afterAll(() => connection.close());

test("a worker runs Riser's bundle in a child process, with the interceptors, and a replay says why it fails", async () => {
  const child = new WorkflowProcess();
  const client = new Client({ connection: Connection.lazy({ address: temporalAddress() }) });
  onTestFinished(() => child.close());
  onTestFinished(() => client.connection.close());
  const taskQueue = uniqueQueue();
  const seen: unknown[] = [];
  const sinks = { test: { seen: { fn: (_info: unknown, value: unknown) => void seen.push(value) } } };
  const worker = await child.Worker.create({
    connection,
    taskQueue,
    workflowBundle: await bundleWith(),
    activities: { step: async () => {} },
    sinks,
  });
  const startWorkflowOperation = new WithStartWorkflowOperation('Probe', {
    taskQueue,
    workflowId: taskQueue,
    args: [1, 2],
    workflowIdConflictPolicy: 'FAIL',
  });
  const handle = client.workflow.getHandle(taskQueue);
  await worker.runUntil(async () => {
    expect(await client.workflow.executeUpdateWithStart('go', { startWorkflowOperation })).toBe('taken');
    expect(await handle.result()).toEqual({ args: [], now: 'number' });
  });
  expect(seen).toEqual([2, 'ok']);

  const workflowBundle = await bundleWith('wf.sleep(1)');
  const error = await Worker.runReplayHistory(
    { workflowBundle, sinks, debugMode: false },
    await handle.fetchHistory(),
  ).catch((thrown) => thrown);
  expect(replayFailureReason(error)).toMatch(/^Nondeterminism error: [^"]+$/);
});

test.each([
  [{}, TIME_LIMIT_MS],
  [NO_TIME_LIMIT, 2 ** 32 - 1],
])('a worker asks its class for a sandbox, whose time limit with the options %j is %i ms', async (options, limit) => {
  const Refusing = workerClassWith((setup) => Promise.reject(new Error(`limit ${setup.isolateExecutionTimeoutMs}.`)));
  const all = { connection, taskQueue: uniqueQueue(), workflowBundle: await bundleWith(), ...options };
  await expect(Refusing.create(all)).rejects.toThrow(`limit ${limit}.`);
});

test("the sandbox has shims for the same modules of Node as the SDK's bundler allows", () => {
  const { allowedBuiltinModules } = createRequire(import.meta.url)('@temporalio/worker/lib/workflow/bundler');
  expect(allowedBuiltinModules).toEqual(['assert', 'url', 'util']);
  for (const name of allowedBuiltinModules) expect(sandboxShimOf(`node:${name}`)).toMatch(/\.js$/);
});

test("an adopted worker's workflows are compiled as the SDK's bundler would, and share the sandbox's modules", () => {
  const bundler = readFileSync(
    createRequire(import.meta.url).resolve('@temporalio/worker/lib/workflow/bundler'),
    'utf8',
  );
  const bare = (text: string) => text.replace(/[\s'",]/g, '');
  expect(bare(bundler)).toContain(bare(JSON.stringify(SWC_OPTIONS)).slice(1, -1));
  const sharedAs = (name: string) => sandboxModuleOf(sandboxImportOf(name, '')!);
  expect(sharedAs('@temporalio/common/internal/errors')).toBe('@temporalio/common/lib/errors');
  expect(sharedAs('@temporalio/common/lib/protobufs')).toBeUndefined();
});

test("no other file uses the SDK's internals", () => {
  const internal =
    /@temporalio\/[a-z-]+\/(?:lib|src|internal)\b|__TEMPORAL|isolateExecutionTimeout\b|\.activation\.jobs/;
  const users = readdirSync(inCheckout('src'), { recursive: true, encoding: 'utf8' }).filter(
    (file) => file.endsWith('.ts') && internal.test(readFileSync(inCheckout(`src/${file}`), 'utf8')),
  );
  expect(users.filter((file) => !file.startsWith('temporal/sdk-'))).toEqual([]);
});

test('a run with a large payload is evicted for another, with no trace in its history, and goes on', async () => {
  const client = new Client({ connection: Connection.lazy({ address: temporalAddress() }) });
  onTestFinished(() => client.connection.close());
  const parked = `
    import * as wf from '@temporalio/workflow';
    export { defaultPayloadConverter as payloadConverter } from '@temporalio/common';
    export const Parked = (text) => new Promise((end) => wf.setHandler(wf.defineSignal('go'), () => end(text.length)));`;
  const workflowBundle = { code: await sandboxBundle({ workflows: 'parked', modules: { parked } }) };
  const taskQueue = uniqueQueue();
  const worker = await Worker.create({ connection, taskQueue, workflowBundle });
  const largeRuns = new LargeRuns({ client, ask: (request) => request() }, 1);
  const evicted: string[] = [];
  wrapCachedRuns(worker, (info, run) => {
    const watched = largeRuns.watch(info, run);
    return { ...watched, dispose: () => watched.dispose().then(() => void evicted.push(info.workflowId)) };
  });
  const start = (name: string) =>
    client.workflow.start('Parked', { taskQueue, workflowId: `${taskQueue}/${name}`, args: ['a'.repeat(70_000)] });
  await worker.runUntil(async () => {
    const runs = await Promise.all(['first', 'second'].map(start));
    await expect.poll(() => evicted.length).toBeGreaterThan(0);
    for (const run of runs) {
      await run.signal('go');
      expect(await run.result()).toBe(70_000);
      expect((await run.fetchHistory()).events!.filter((event) => event.workflowTaskFailedEventAttributes)).toEqual([]);
    }
  });
});

import type { WorkflowInfo } from '@temporalio/workflow';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Command, Job } from '../../src/temporal/payloads/commands.ts';
import { LargePayloads, type PayloadParts } from '../../src/temporal/payloads/large-payloads.ts';
import { Outbox } from '../../src/temporal/payloads/outbox.ts';
import { peersAmong, READS_STORE } from '../../src/temporal/payloads/peers.ts';
import { bytesIn } from '../../src/temporal/payloads/sizes.ts';
import { project } from '../support/project.ts';
import { filesIn, idsIn } from '../support/store.ts';

const BYTES = new Uint8Array(3_000_000);
const RUN = { workflowId: 'run', workflowType: 'Run', taskQueue: 'shop', namespace: 'default' } as WorkflowInfo;

interface Call {
  readonly size: number;
  readonly isCancelled: boolean;
}

/** A run that makes its calls to another queue at once, and one more for each that fails. */
function outboxOf(calls: readonly Call[], limit: number, failed: number[]) {
  let seq = 0;
  const commandsOf = ({ size, isCancelled }: Call): Command[] => [
    { scheduleActivity: { seq: ++seq, taskQueue: 'other', arguments: [{ data: BYTES.subarray(0, size) }] } },
    ...(isCancelled ? [{ requestCancelActivity: { seq } }] : []),
  ];
  const react = ({ initializeWorkflow, resolveActivity }: Job): Command[] => {
    if (resolveActivity) failed.push(resolveActivity.seq!);
    return (initializeWorkflow ? calls : [{ size: 900_000 % limit, isCancelled: false }]).flatMap(commandsOf);
  };
  const parts = { service: 'shop', limit: () => limit, askPeers: () => Promise.resolve('hosts') };
  const large = new LargePayloads(parts as unknown as PayloadParts);
  return new Outbox(RUN, async ({ jobs }) => ({ successful: { commands: jobs!.flatMap(react) } }), large);
}

/** The commands of each task. With a history, it replays that. */
async function tasksOf(outbox: Outbox, history?: Command[][]) {
  const tasks: Command[][] = [];
  for (let job: Job | undefined = { initializeWorkflow: {} }; job;) {
    const patches = history?.[tasks.length]?.flatMap(({ setPatchMarker }) => setPatchMarker ?? []) ?? [];
    const jobs: Job[] = [job, ...patches.map(({ patchId }) => ({ notifyHasPatch: { patchId } }))];
    const { successful } = await outbox.activate({ jobs, historyLength: tasks.length, isReplaying: Boolean(history) });
    tasks.push(successful!.commands!);
    const timer = successful!.commands!.find((each) => each.startTimer)?.startTimer;
    job = timer ? { fireTimer: { seq: timer.seq } } : undefined;
  }
  return tasks;
}

const outline = (tasks: Command[][]) =>
  JSON.stringify(tasks, (key, value: unknown) => (key === 'arguments' ? undefined : value));

test('each call is sent in order or fails, no task is over a message, and a replay under another limit agrees', async () => {
  const size = fc.oneof(fc.nat(60_000), fc.nat(BYTES.length));
  const limits = fc.constantFrom(512 * 1024, 2 * 1024 * 1024);
  const script = fc.array(fc.record({ size, isCancelled: fc.boolean() }), { maxLength: 40, size: 'max' });
  const property = fc.asyncProperty(script, limits, async (calls, limit) => {
    const failed: number[] = [];
    const tasks = await tasksOf(outboxOf(calls, limit, failed));
    for (const task of tasks) expect(bytesIn(task)).toBeLessThan(4 * 1024 * 1024);

    const sent: number[] = [];
    for (const { scheduleActivity, requestCancelActivity } of tasks.flat()) {
      if (scheduleActivity) expect(bytesIn(scheduleActivity.arguments)).toBeLessThanOrEqual(limit);
      if (scheduleActivity) sent.push(scheduleActivity.seq!);
      if (requestCancelActivity) expect(sent).toContain(requestCancelActivity.seq);
    }
    const all = Array.from({ length: calls.length + failed.length }, (_, index) => index + 1);
    expect(sent).toEqual(all.filter((seq) => !failed.includes(seq)));
    for (const seq of failed) expect(calls[seq - 1]!.size).toBeGreaterThan(limit - 100);

    const failedAgain: number[] = [];
    expect(outline(await tasksOf(outboxOf(calls, 1_000_000, failedAgain), tasks))).toBe(outline(tasks));
    expect(failedAgain).toEqual(failed);
  });
  await fc.assert(property, { seed: 23, numRuns: 150 });
});

test('a task that has used its time on writes leaves the rest to the next', async () => {
  const { dir } = project();
  const parts = { service: 'shop', name: dir, files: filesIn(dir), limit: () => 10_000, laneOf: () => 'shop.lane.1' };
  const large = new LargePayloads(parts as unknown as PayloadParts);
  const commands = Array.from({ length: 20 }, (_, index) => ({
    scheduleActivity: { seq: index + 1, taskQueue: 'shop', arguments: [{ data: BYTES.subarray(0, 20_000) }] },
  }));
  const outbox = new Outbox({ ...RUN, taskTimeoutMs: -1 }, async () => ({ successful: { commands } }), large);
  const tasks = await tasksOf(outbox);
  expect(tasks.map((task) => task.filter((each) => each.scheduleActivity).length)).toEqual([8, 8, 4]);
  expect(idsIn(dir)).toHaveLength(20);
});

const poller = (identity: string, seconds = 1000, buildId = 'any') =>
  ({ identity, lastAccessTime: { seconds }, workerVersionCapabilities: { buildId } }) as never;
const HOST = poller('shop-a-1', 1000, READS_STORE);

test.each([
  ['hosts', [HOST], [poller('shop-a-1')]],
  ['hosts', [HOST, poller('7@plain', 900)], []],
  ['mixed', [HOST, poller('7@plain')], []],
  ['mixed', [HOST, poller('shop-b-2')], [poller('shop-b-2')]],
  ['others', [HOST, poller('shop-b-2')], [poller('7@plain')]],
])('the peers are %s', (peers, ofActivities, ofWorkflows) => {
  expect(peersAmong('shop', ofActivities, ofWorkflows)).toBe(peers);
});

import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, type WorkflowHandle } from '@temporalio/client';
import { ignoringMissing } from '../../src/temporal/requests.ts';
import { startWorkflowRoute } from '../baselines/launch.ts';
import type { LoadResult } from '../load/load.ts';
import { startActiveFlow } from '../support/active-flow.ts';
import { post } from '../support/server.ts';
import { percentile } from '../support/statistics.ts';
import { realTemporal } from '../support/temporal.ts';
import { smallEcho } from '../workloads/synthetic.ts';
import { projectFor } from '../workloads/workload.ts';
import { LATENCY, samplesOf } from './metrics.ts';
import { type Row, warmThenInterleave } from './row.ts';

/** Parks a run, and gives the function that wakes it and waits for its end. */
type Park = () => Promise<() => Promise<void>>;

/** From the send to the end of the run. A signal names its run, where an event must find it by its key. */
export const wakeUpRow: Row = {
  id: 'flow-wake-up',
  async measure(settings) {
    const workload = smallEcho();
    using project = projectFor(workload);
    await using temporal = await realTemporal(settings.temporal);
    const { workflow } = new Client({ connection: temporal.client.connection });
    const flow = {
      triggers: { post: { route: { method: 'POST', path: 'park', timeout: '10ms', outlivesCaller: true } } },
      steps: {
        woken: { wait: { event: 'woken', key: 'post.body.key', schema: workload.inputSchema } },
      },
      result: 'woken.body',
    };
    await using riser = await startActiveFlow(project, temporal, flow, { nodeFlags: settings.nodeFlags });
    const queue = temporal.newQueue();
    await using _worker = await startWorkflowRoute(project, workload, queue);

    const byEvent: Park = async () => {
      const key = randomUUID();
      const { runId } = JSON.parse((await post(riser.address, JSON.stringify({ key }))).text);
      const run = await parked(workflow.getHandle(runId), 2);
      return async () => {
        const { text } = await post(`${riser.url}/v1/events/woken`, JSON.stringify({ key, body: workload.input }));
        assert.equal(JSON.parse(text).runId, runId);
        assert.deepEqual((await run.result()).result.value, workload.input);
      };
    };
    const bySignal: Park = async () => {
      const run = await parked(await workflow.start('Parked', { taskQueue: queue.name, workflowId: randomUUID() }), 1);
      return async () => {
        await run.signal('wake', workload.input);
        assert.deepEqual(await run.result(), workload.input);
      };
    };
    const [ofEvent, ofSignal] = await warmThenInterleave([byEvent, bySignal], settings, timeWakeUps);
    for await (const { workflowId } of workflow.list({ query: `WorkflowId STARTS_WITH "event/${riser.service}/"` }))
      await workflow.getHandle(workflowId).terminate();
    const work = 'Wake-up of a run by an event, until its end: median latency';
    return [{ work, against: 'a signal', goal: { kind: 'at most' }, ...samplesOf(LATENCY, ofEvent, ofSignal) }];
  },
};

/** Waits until a run has done this many tasks. */
async function parked(run: WorkflowHandle, tasks: number): Promise<WorkflowHandle> {
  for (; ; await sleep(10)) {
    // A route may give a run's id before Temporal has the run.
    const history = await run.fetchHistory().catch(ignoringMissing);
    if ((history?.events ?? []).filter((event) => event.workflowTaskCompletedEventAttributes).length >= tasks)
      return run;
  }
}

async function timeWakeUps(park: Park, seconds: number): Promise<LoadResult> {
  const latencies: number[] = [];
  for (const start = performance.now(); performance.now() < start + seconds * 1000;) {
    const wake = await park();
    const sent = performance.now();
    await wake();
    latencies.push(performance.now() - sent);
  }
  const [p50Ms, p99Ms] = [percentile(latencies, 50), percentile(latencies, 99)];
  return { calls: latencies.length, perSecond: latencies.length / seconds, p50Ms, p99Ms };
}

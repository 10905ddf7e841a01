import assert from 'node:assert/strict';
import { stringify } from 'yaml';
import { HostClient } from '../../src/client/client.ts';
import { Connection } from '../../src/client/connection.ts';
import type { FiredRun } from '../../src/resources/flows.ts';
import { startNodeRed, startWorkflowRoute } from '../baselines/launch.ts';
import { runCallers } from '../load/callers.ts';
import type { LoadResult } from '../load/load.ts';
import { loadOverHttp } from '../load/wrk.ts';
import { type FlowServer, startActiveFlow } from '../support/active-flow.ts';
import type { Project } from '../support/project.ts';
import { callUrl, post } from '../support/server.ts';
import { type RealTemporal, realTemporal } from '../support/temporal.ts';
import { smallEcho } from '../workloads/synthetic.ts';
import { checkAnswer, projectFor, type Workload } from '../workloads/workload.ts';
import { LATENCY, samplesOf, THROUGHPUT, TIME } from './metrics.ts';
import { type Comparison, type Row, type Settings, warmThenInterleave } from './row.ts';

const ITEMS = 1000;
const ECHO = { echo: { activity: 'Echo', input: 'post.body' }, out: { reply: { body: 'echo' } } };

function startFlow(
  project: Project,
  temporal: RealTemporal,
  { route, steps }: { route: object; steps: object },
  { nodeFlags }: Settings,
): Promise<FlowServer> {
  const triggers = { post: { route: { method: 'POST', path: 'echo', ...route } } };
  return startActiveFlow(project, temporal, { triggers, steps }, { nodeFlags });
}

export interface RouteShape {
  name: string;
  workload: () => Workload;
  /** The route then decodes the body too, before the activity does. */
  hasSchema?: boolean;
  /** The least ratios to a direct call and to Node-RED. */
  must?: { direct: number; nodeRed: number };
}

export function unrecordedRouteRow(id: string, { name, hasSchema, must, ...shape }: RouteShape): Row {
  return {
    id,
    async measure(settings) {
      const workload = shape.workload();
      const route = { recorded: false, ...(hasSchema && { body: workload.inputSchema }) };
      using project = projectFor(workload);
      await using temporal = await realTemporal(settings.temporal);
      await using riser = await startFlow(project, temporal, { route, steps: ECHO }, settings);
      await using nodeRed = await startNodeRed(project, workload);

      const urls = [riser.address, callUrl(riser, workload.activity), callUrl(nodeRed, workload.activity)];
      const [ofRoute, ofDirect, ofNodeRed] = await warmThenInterleave(urls, settings, (url, seconds) =>
        loadOverHttp(url, workload, { callers: 64, seconds }),
      );
      const line = (against: string, ofBaseline: LoadResult[], least?: number): Comparison => ({
        work: `Unrecorded route of one step, ${name}${hasSchema ? ', with a body schema' : ''}`,
        against,
        goal: { kind: 'at least', must: least },
        ...samplesOf(THROUGHPUT, ofRoute, ofBaseline),
      });
      return [line('a direct call', ofDirect!, must?.direct), line('Node-RED', ofNodeRed!, must?.nodeRed)];
    },
  };
}

export const recordedRouteRow: Row = {
  id: 'flow-recorded',
  async measure(settings) {
    const workload = smallEcho();
    using project = projectFor(workload);
    await using temporal = await realTemporal(settings.temporal);
    await using riser = await startFlow(project, temporal, { route: {}, steps: ECHO }, settings);
    await using byHand = await startWorkflowRoute(project, workload, temporal.newQueue());

    const body = JSON.stringify(workload.input);
    const [ofRiser, ofByHand] = await warmThenInterleave(
      [riser.address, callUrl(byHand, workload.activity)],
      settings,
      (url, seconds) =>
        runCallers({ callers: 1, seconds }, async () => checkAnswer(workload, (await post(url, body)).text)),
    );
    const work = 'Recorded route of one step, one caller: median latency';
    return [
      { work, against: 'workflow', goal: { kind: 'at most', must: 1.15 }, ...samplesOf(LATENCY, ofRiser, ofByHand) },
    ];
  },
};

/** One run, whose history is set against what Temporal allows. It completes only if no message was too large. */
export const forEachRow: Row = {
  id: 'flow-for-each',
  async measure(settings) {
    const workload = smallEcho();
    using project = projectFor(workload);
    await using temporal = await realTemporal(settings.temporal);
    const steps = { ...ECHO, echo: { forEach: 'post.body', activity: 'Echo', input: 'item' } };
    await using riser = await startFlow(project, temporal, { route: {}, steps }, settings);

    const event = JSON.stringify({ body: Array.from({ length: ITEMS }, () => workload.input) });
    const { id, replies } = JSON.parse(
      await new Connection({ url: riser.url }).text('POST', '/v1/flows/main/triggers/post/fire', { body: event }),
    );
    assert.equal(replies[0]?.body.length, ITEMS);
    for (const item of replies[0].body) checkAnswer(workload, JSON.stringify(item));

    const request = { namespace: 'default', execution: { workflowId: id } };
    const { workflowExecutionInfo: run } = await temporal.client.workflowService.describeWorkflowExecution(request);
    const line = (unit: string, value: number, limit: number): Comparison => ({
      work: 'Recorded forEach of 1,000 items: its history',
      unit,
      against: "Temporal's limit",
      riser: [{ value }],
      baseline: [{ value: limit }],
      goal: { kind: 'at most', must: 1 },
    });
    return [
      line('events', Number(run?.historyLength), 51_200),
      line('MB', Number(run?.historySizeBytes) / 2 ** 20, 50),
    ];
  },
};

/** The same step, in a flow that the route calls and in the route's own. */
export const subFlowRow: Row = {
  id: 'flow-sub-flow',
  async measure(settings) {
    const workload = smallEcho();
    await using temporal = await realTemporal(settings.temporal);
    const comparisons: Comparison[] = [];
    for (const recorded of [false, true]) {
      using own = projectFor(workload);
      using calling = projectFor(workload);
      const triggers = { post: { call: { input: workload.inputSchema } } };
      const echo = { activity: 'Echo', input: 'post' };
      calling.write('flows/sub.yaml', stringify({ triggers, steps: { echo }, result: 'echo' }));
      const steps = { ...ECHO, echo: { flow: 'sub', input: 'post.body' } };
      await using sub = await startFlow(calling, temporal, { route: { recorded }, steps }, settings);
      await using plain = await startFlow(own, temporal, { route: { recorded }, steps: ECHO }, settings);

      const body = JSON.stringify(workload.input);
      const [ofSub, ofPlain] = await warmThenInterleave([sub.address, plain.address], settings, (url, seconds) =>
        recorded
          ? runCallers({ callers: 1, seconds }, async () => checkAnswer(workload, (await post(url, body)).text))
          : loadOverHttp(url, workload, { callers: 64, seconds }),
      );
      comparisons.push({
        work: recorded ? 'Recorded sub-flow of one step: median latency' : 'Unrecorded sub-flow of one step, 150 B',
        against: 'the step itself',
        goal: { kind: recorded ? 'at most' : 'at least' },
        ...samplesOf(recorded ? LATENCY : THROUGHPUT, ofSub, ofPlain),
      });
    }
    return comparisons;
  },
};

const KEPT_STEPS = 10;

/** Its step fails the first time that it sees a key, if it is asked to. */
const GATE = `
  import { existsSync, writeFileSync } from 'node:fs';
  import { nonRetryable } from 'riser-host/plugin';
  export function Gate({ fails }, { plugin, info }) {
    const seen = plugin.folder + '/../../' + encodeURIComponent(info.key);
    if (!fails || existsSync(seen)) return {};
    writeFileSync(seen, '');
    throw nonRetryable(new Error('not yet'));
  }`;

/** From the request to the result of a run whose last step had failed, against running the whole flow again. */
export const retryRow: Row = {
  id: 'flow-retry',
  async measure(settings) {
    const workload = smallEcho();
    using project = projectFor(workload);
    project.writePlugin('gate', { descriptor: { activities: { Gate: {} } }, code: GATE });
    await using temporal = await realTemporal(settings.temporal);
    const steps = {
      kept: { forEach: `lists.range(${KEPT_STEPS})`, concurrency: 1, activity: 'Echo', input: 'post.body.order' },
      gate: { activity: 'Gate', input: { fails: 'post.body.fails' }, after: ['kept'] },
    };
    const flow = { triggers: { post: { route: { path: 'retried' } } }, steps, result: `kept[${KEPT_STEPS - 1}]` };
    await using riser = await startActiveFlow(project, temporal, flow, { nodeFlags: settings.nodeFlags });

    const client = new HostClient({ url: riser.url });
    const fire = async (fails: boolean): Promise<FiredRun> =>
      JSON.parse(await client.flows.fire('main', 'post', JSON.stringify({ body: { order: workload.input, fails } })));
    const timeOnce = async (isRetry: boolean): Promise<number> => {
      const failed = isRetry ? await fire(true) : undefined;
      const startedAt = performance.now();
      if (failed) assert.equal((await client.runs.retry(failed.id)).state, 'started');
      const { result } = failed
        ? await client.runs.result<{ result: { value: unknown } }>(failed.id)
        : await fire(false);
      const ms = performance.now() - startedAt;
      checkAnswer(workload, JSON.stringify(failed ? (result as { value: unknown }).value : result));
      return ms;
    };
    const [ofRetry, ofRun] = await warmThenInterleave([true, false], settings, timeOnce);
    const work = `Retry of a run's last step, with ${KEPT_STEPS} kept: until its result`;
    return [{ work, against: 'a new run', goal: { kind: 'at most', must: 1 }, ...samplesOf(TIME, ofRetry, ofRun) }];
  },
};

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { laneQueueOf } from '../../../src/temporal/names.ts';
import { Project } from '../../support/project.ts';
import { figure } from '../../support/report.ts';
import { post, type Server, startRiser } from '../../support/server.ts';
import { median } from '../../support/statistics.ts';
import { outputOf } from '../calls.ts';
import { codeOf, steadyPlugin } from '../plugin-sources.ts';
import type { Scenario } from '../scenario.ts';
import { Tally } from '../tally.ts';
import { until } from '../until.ts';

const BACKLOG = { full: 500, short: 40 };
const TIMED_CALLS = { full: 30, short: 10 };
const SPARE_CALLS = 40;
const SENT_AT_ONCE = 10;
const PAUSE_MS = 200;
const MOST_TIMES_IDLE = 2;

/** In Temporal's `TaskQueueType`. */
const ACTIVITY_TASKS = 2;

/** Times one plugin's durable calls on two hosts: first alone, and then while another plugin works off a backlog. */
export const isolation: Scenario = {
  id: 'isolation',
  async run({ short, temporal }) {
    const size = short ? 'short' : 'full';
    const queue = temporal.newQueue();
    const slow = { descriptor: { concurrency: 2, activities: { Slow: {} } }, code: codeOf('slow') };
    using project = new Project({ slow, steady: steadyPlugin() });
    await using first = await startRiser(project, { queue });
    await using second = await startRiser(project, { queue });
    const hosts = [first, second];

    const waiting = async (): Promise<number> => {
      const counts = [0, 1].map(async (position) => {
        const taskQueue = { name: laneQueueOf(queue.name, position) };
        const request = { namespace: 'default', taskQueue, taskQueueType: ACTIVITY_TASKS, reportStats: true };
        return Number(
          (await temporal.client.workflowService.describeTaskQueue(request)).stats?.approximateBacklogCount,
        );
      });
      return (await Promise.all(counts)).reduce((sum, count) => sum + count);
    };

    // The first calls start threads.
    await timeCalls(hosts, TIMED_CALLS.short);
    const idleMs = await timeCalls(hosts, TIMED_CALLS[size]);

    const tally = new Tally();
    const sent: Promise<void>[] = [];
    const hurry = join(project.dir, 'hurry');
    // Some of the backlog is worked off while the calls are timed, and Temporal's count of it is some seconds old.
    while (sent.length - tally.calls < BACKLOG[size] + SPARE_CALLS) {
      for (let each = 0; each < SENT_AT_ONCE; each++) {
        const id = sent.length;
        sent.push(tally.count(() => callDurably(hosts[id % hosts.length]!, 'Slow', { id, hurry })));
      }
      // A dev server refuses a flood of new calls, so these go at the pace at which it answers.
      await timeCalls(hosts, 1);
    }
    await until('Temporal has the backlog', async () => (await waiting()) >= BACKLOG[size], undefined, PAUSE_MS);
    const behindMs = await timeCalls(hosts, TIMED_CALLS[size]);
    const backlog = await waiting();
    project.write('hurry', '');
    await Promise.all(sent);

    return [
      {
        what: `A neighbour's durable call behind a backlog of ${backlog}, on two hosts`,
        figure: `${figure(behindMs)} ms, and ${figure(idleMs)} ms when idle (medians)`,
        required: `at most ${MOST_TIMES_IDLE} times idle, behind at least ${BACKLOG[size]}`,
        holds: behindMs <= MOST_TIMES_IDLE * idleMs && backlog >= BACKLOG[size],
        measured: true,
      },
      tally.finding('The calls of that backlog'),
    ];
  },
};

async function callDurably(
  host: Server,
  activity: string,
  input: { id: number } & Record<string, unknown>,
): Promise<void> {
  const answer = await post(`${host.url}/v1/activities/${activity}/run`, JSON.stringify(input));
  assert.equal(outputOf<{ id: number }>(answer).id, input.id);
}

/** The median time of the neighbour's calls, made one at a time and on each host in turn. */
async function timeCalls(hosts: readonly Server[], count: number): Promise<number> {
  const times: number[] = [];
  for (let id = 0; id < count; id++) {
    await sleep(PAUSE_MS);
    const start = performance.now();
    await callDurably(hosts[id % hosts.length]!, 'Steady', { id, ms: 0 });
    times.push(performance.now() - start);
  }
  return median(times);
}

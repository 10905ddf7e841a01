import assert from 'node:assert/strict';
import { runCallers } from '../load/callers.ts';
import { inLanes } from '../soak/in-lanes.ts';
import { until } from '../soak/until.ts';
import { Project } from '../support/project.ts';
import { figure } from '../support/report.ts';
import { post, type Server, startRiser } from '../support/server.ts';
import { realTemporal } from '../support/temporal.ts';
import { processTree } from '../support/usage.ts';
import { LATENCY, samplesOf, THROUGHPUT } from './metrics.ts';
import { type Comparison, type Row, warmThenInterleave } from './row.ts';

const KEYS = 10_000;
const KEY_CALLERS = 200;

/** No call of these rows has to wait. */
const THROTTLE = { calls: 5000, per: '1s' };
const MAX_RUNNING = { calls: 1000 };

const LIMITED = { Throttled: { throttle: THROTTLE }, Bounded: { maxRunning: MAX_RUNNING } };
const KEYED = { throttle: { calls: 1, per: '1s', key: '/key' }, maxRunning: { calls: 1, key: '/key' } };

const LOADS = [
  { work: 'direct call, one caller: median latency', path: 'call', callers: 1, metric: LATENCY },
  { work: 'direct calls, 64 callers', path: 'call', callers: 64, metric: THROUGHPUT },
  { work: 'durable call, one caller: median latency', path: 'run', callers: 1, metric: LATENCY },
  { work: 'durable calls, 16 callers', path: 'run', callers: 16, metric: THROUGHPUT },
];

function projectOf(activities: Record<string, object>): Project {
  const code = Object.keys(activities).map((name) => `export const ${name} = (input) => input;`);
  return new Project({ echoes: { descriptor: { activities }, code: code.join('\n') } });
}

async function echo(host: Server, activity: string, path: string, key = ''): Promise<void> {
  const input = JSON.stringify({ key });
  assert.deepEqual(await post(`${host.url}/v1/activities/${activity}/${path}`, input), { status: 200, text: input });
}

/** A Temporal that is slow to answer makes a limit refuse a direct call, which a caller then repeats. */
async function useKey(host: Server, key: string): Promise<void> {
  for (;;) {
    const { status, text } = await post(`${host.url}/v1/activities/Keyed/call`, JSON.stringify({ key }));
    if (status !== 429) return assert.equal(status, 200, text);
  }
}

/** What a limit adds to a call that need not wait. */
export const limitsRow: Row = {
  id: 'limits-call',
  async measure(settings) {
    using project = projectOf({ Free: {}, ...LIMITED });
    await using temporal = await realTemporal(settings.temporal);
    await using host = await startRiser(project, { queue: temporal.newQueue(), nodeFlags: settings.nodeFlags });
    const lines: Comparison[] = [];
    for (const { work, path, callers, metric } of LOADS) {
      const [free, ...limited] = await warmThenInterleave(
        ['Free', ...Object.keys(LIMITED)],
        settings,
        (name, seconds) => runCallers({ callers, seconds }, () => echo(host, name, path)),
      );
      const goal = { kind: metric === LATENCY ? 'at most' : 'at least' } as const;
      for (const [index, limit] of Object.values(LIMITED).flatMap(Object.keys).entries())
        lines.push({
          work: `\`${limit}\`, ${work}`,
          against: 'no limit',
          goal,
          ...samplesOf(metric, limited[index], free),
        });
    }
    return lines;
  },
};

/** A first batch of keys compiles the code and fills the host's caches, so the second shows what keys leave behind. */
export const idleKeysRow: Row = {
  id: 'limits-keys',
  async measure(settings) {
    using project = projectOf({ Keyed: KEYED });
    await using temporal = await realTemporal(settings.temporal);
    const queue = temporal.newQueue();
    const probe = new URL('../support/heap-probe.js', import.meta.url).href;
    const nodeFlags = [...settings.nodeFlags, '--expose-gc', `--import=${probe}`];
    await using host = await startRiser(project, { queue, nodeFlags });

    const query = `TaskQueue = "${queue.name}.limits" AND ExecutionStatus = "Running"`;
    const open = async (): Promise<number> => (await temporal.client.workflow.count(query)).count;
    const useKeys = async (batch: string): Promise<{ open: number; heapMb: number }> => {
      const keys = Array.from({ length: KEYS }, (_, index) => `${batch}-${index}`);
      await inLanes(KEY_CALLERS, keys, (key) => useKey(host, key));
      assert.ok((await open()) > 0, 'The limits have no workflow to count.');
      // What is still open after that is the row's figure.
      await until('the limits to end', async () => (await open()) === 0, 120_000, 1000).catch(() => {});
      const logged = host.program.next('heap');
      process.kill(processTree(host.program.pid)[1]!, 'SIGUSR2');
      return { open: await open(), heapMb: Number((await logged).bytes) / 2 ** 20 };
    };
    const [first, second] = [await useKeys('first'), await useKeys('second')];

    const line = (what: string, unit: string, value: number, must: number): Comparison => {
      const work = `${figure(KEYS)} keys of a \`throttle\` and a \`maxRunning\`, each used once: ${what}`;
      return { work, unit, against: '', riser: [{ value }], baseline: [], goal: { kind: 'under', must } };
    };
    return [
      line('left open in Temporal', 'workflows', second.open, 0),
      line("growth of the main thread's heap", 'MB', second.heapMb - first.heapMb, 0.5),
    ];
  },
};

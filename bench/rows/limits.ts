import assert from 'node:assert/strict';
import { runCallers } from '../load/callers.ts';
import { Project } from '../support/project.ts';
import { post, type Server, startRiser } from '../support/server.ts';
import { realTemporal } from '../support/temporal.ts';
import { LATENCY, samplesOf, THROUGHPUT } from './metrics.ts';
import { type Comparison, type Row, warmThenInterleave } from './row.ts';

/** No call of these rows has to wait. */
const THROTTLE = { calls: 5000, per: '1s' };
const MAX_RUNNING = { calls: 1000 };

const LIMITED = { Throttled: { throttle: THROTTLE }, Bounded: { maxRunning: MAX_RUNNING } };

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

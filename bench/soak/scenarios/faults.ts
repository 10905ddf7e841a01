import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { Project } from '../../support/project.ts';
import { figure } from '../../support/report.ts';
import { callUrl, post, startRiser, type Server } from '../../support/server.ts';
import { reload } from '../calls.ts';
import { codeOf, steadyPlugin } from '../plugin-sources.ts';
import type { Finding, Scenario } from '../scenario.ts';
import { SingleAttempts } from '../single-attempts.ts';
import { Traffic } from '../traffic.ts';
import { until } from '../until.ts';

const ROUNDS = { full: 5, short: 1 };

/** For each faulty activity, the code of the error that its caller must get. */
const CALL_FAULTS = {
  Loop: 'deadline',
  NeverSettles: 'deadline',
  Exit: 'plugin-crashed',
  StrayException: 'plugin-crashed',
  StrayRejection: 'plugin-crashed',
  HeapOverrun: 'plugin-crashed',
  Unserialisable: 'bad-output',
};

const LOAD_FAULTS = {
  import: 'for (;;);',
  describe: 'export const describe = () => new Promise(() => {});',
  setup: 'export function setup() { for (;;); }',
};

interface Outcome {
  fault: string;
  /** What was wrong with the host's answer, if anything. */
  wrong?: string;
  errorMs: number;
  recoveryMs?: number;
}

/** One plugin commits every fault that a thread can contain, while its neighbour is under load. */
export const faults: Scenario = {
  id: 'faults',
  async run({ short, random, temporal }) {
    const activities = Object.fromEntries(['Ping', ...Object.keys(CALL_FAULTS)].map((name) => [name, {}]));
    const faulty = { descriptor: { memory: '64MB', activities }, code: codeOf('faulty') };
    using project = new Project({ steady: steadyPlugin(), faulty });
    using durable = await SingleAttempts.on(temporal);
    await using host = await startRiser(project, { queue: durable.queue, lenient: true });
    await using traffic = new Traffic(host, durable, random);
    await traffic.flowing();

    const commits = [
      ...Object.entries(CALL_FAULTS).map(
        ([activity, code]) =>
          () =>
            commitInCall(host, activity, code),
      ),
      ...Object.entries(LOAD_FAULTS).map(
        ([stage, code]) =>
          () =>
            commitInLoad(host, project, stage, code),
      ),
    ];
    const outcomes: Outcome[] = [];
    for (let round = 0; round < (short ? ROUNDS.short : ROUNDS.full); round++) {
      for (const commit of random.shuffled(commits)) outcomes.push(await commit());
    }
    const names = [...new Set(outcomes.map(({ fault }) => fault))].sort();
    return [
      ...(await traffic.finish(`The neighbour of ${outcomes.length} faults`)),
      ...names.map((name) =>
        findingFor(
          name,
          outcomes.filter(({ fault }) => fault === name),
        ),
      ),
    ];
  },
};

async function commitInCall(host: Server, activity: string, expectedCode: string): Promise<Outcome> {
  const timeout = expectedCode === 'deadline' ? '1s' : '30s';
  const start = performance.now();
  const { status, text } = await post(`${callUrl(host, activity)}?timeout=${timeout}`, '{}');
  const errorMs = performance.now() - start;
  const answers = async (): Promise<boolean> => (await post(callUrl(host, 'Ping'), '{}')).status === 200;
  return {
    fault: `${activity} gives \`${expectedCode}\``,
    wrong: JSON.parse(text).code === expectedCode ? undefined : `${status} ${text}`,
    errorMs,
    recoveryMs: await until(`the plugin's return after ${activity}`, answers),
  };
}

async function commitInLoad(host: Server, project: Project, stage: string, code: string): Promise<Outcome> {
  const descriptor = { startTimeout: '2s', activities: { Stuck: {} } };
  project.writePlugin('stuck', { descriptor, code: `export const Stuck = () => ({});\n${code}` });
  const start = performance.now();
  await reload(host);
  const errorMs = performance.now() - start;
  const listing = await (await fetch(`${host.url}/v1/plugins`)).text();
  rmSync(join(project.dir, 'plugins/stuck'), { recursive: true });
  await reload(host);
  const isNamed = listing.includes('"refused"') && listing.includes(`${stage} did not finish`);
  return { fault: `A hang in ${stage} is refused`, wrong: isNamed ? undefined : listing, errorMs };
}

function findingFor(fault: string, outcomes: Outcome[]): Finding {
  const wrong = outcomes.find((outcome) => outcome.wrong !== undefined)?.wrong;
  const recoveries = outcomes.flatMap(({ recoveryMs }) => recoveryMs ?? []);
  const error = `within ${figure(Math.max(...outcomes.map(({ errorMs }) => errorMs)))} ms`;
  const recovery = recoveries.length > 0 ? `; serving again ${figure(Math.max(...recoveries))} ms later` : '';
  return { what: fault, figure: wrong ?? error + recovery, required: 'a named error', holds: wrong === undefined };
}

import { setTimeout as sleep } from 'node:timers/promises';
import { startPlainWorker } from '../baselines/launch.ts';
import { StandIn } from '../load/stand-in.ts';
import { Project, type PluginSource } from '../support/project.ts';
import { startRiser, type Queue, type Server } from '../support/server.ts';
import { residentMb } from '../support/usage.ts';
import { ORDER_SCHEMA, record } from '../workloads/synthetic.ts';
import { samplesOf, type Metric } from './metrics.ts';
import { interleave, type Row, type Settings } from './row.ts';

const MANY_PLUGINS = 200;
const ACTIVITIES = ['Create', 'Read', 'Update', 'Delete', 'List'];
const SETTLE_MS = 2000;

interface Start {
  readyMs: number;
  idleMb: number;
}

type Launch = (queue: Queue) => Promise<Server>;

const READY: Metric<Start> = { unit: 'ms', sample: ({ readyMs }) => ({ value: readyMs }) };
const IDLE_MEMORY: Metric<Start> = { unit: 'MB', sample: ({ idleMb }) => ({ value: idleMb }) };

export const manyPluginsRow: Row = {
  id: 'start-many',
  async measure(settings) {
    using many = projectOf(MANY_PLUGINS);
    using one = projectOf(1);
    const [ofMany, ofOne] = await warmStarts([riserOn(many, settings), riserOn(one, settings)], settings, SETTLE_MS);
    const work = `Warm start, ${MANY_PLUGINS} plugins of ${ACTIVITIES.length} activities`;
    const against = 'one plugin';
    return [
      {
        work: `${work}: time`,
        against,
        goal: { kind: 'at most', must: 3, aim: 1.5 },
        ...samplesOf(READY, ofMany, ofOne),
      },
      {
        work: `${work}: idle memory`,
        against,
        goal: { kind: 'at most', must: 2, aim: 1.5 },
        ...samplesOf(IDLE_MEMORY, ofMany, ofOne),
      },
    ];
  },
};

export const onePluginRow: Row = {
  id: 'start-one',
  async measure(settings) {
    using one = projectOf(1);
    const [ofRiser, ofPlain] = await warmStarts([riserOn(one, settings), startPlainWorker], settings, 0);
    const work = 'Warm start, one plugin: time';
    return [{ work, against: 'plain', goal: { kind: 'at most', must: 1.3 }, ...samplesOf(READY, ofRiser, ofPlain) }];
  },
};

function riserOn(project: Project, { nodeFlags }: Settings): Launch {
  return (queue) => startRiser(project, { queue, nodeFlags });
}

/** The first start of each, which records contracts and fills caches, is not counted. */
async function warmStarts(launches: Launch[], settings: Settings, settleMs: number): Promise<Start[][]> {
  await interleave(launches, 1, (launch) => measureStart(launch, 0));
  return interleave(launches, settings.rounds, (launch) => measureStart(launch, settleMs));
}

/** A server counts as ready when it has said so and its first poll has arrived. */
async function measureStart(launch: Launch, settleMs: number): Promise<Start> {
  using temporal = await StandIn.start();
  await using server = await launch(temporal.queue);
  await temporal.polled();
  const readyMs = performance.now() - server.program.startedAt;
  await sleep(settleMs);
  return { readyMs, idleMb: residentMb(server.program.pid) };
}

export function projectOf(plugins: number): Project {
  return new Project(Object.fromEntries(Array.from({ length: plugins }, (_, n) => [`shop${n}`, shopPlugin(n)])));
}

/** No two activities share their code or a schema, so a cache by content gets no unfair help. */
function shopPlugin(number: number): PluginSource {
  const names = ACTIVITIES.map((verb) => `${verb}Order${number}`);
  const contractOf = (name: string): object => ({
    input: record({ order: ORDER_SCHEMA, [`reasonFor${name}`]: { type: 'string' } }),
    output: record({ [`idFrom${name}`]: { type: 'integer' } }),
  });
  const handlerOf = (name: string): string =>
    `export const ${name} = (input: { order: { id: number } }) => ({ idFrom${name}: input.order.id });`;
  return {
    descriptor: { activities: Object.fromEntries(names.map((name) => [name, contractOf(name)])) },
    code: names.map(handlerOf).join('\n'),
  };
}

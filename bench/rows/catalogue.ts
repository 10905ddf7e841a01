import { availableParallelism } from 'node:os';
import { CONSTRUCTS, drawnEcho, drawnWait } from '../workloads/constructs.ts';
import {
  computeFor,
  numbersEcho,
  ORDER_TYPE,
  recordsEcho,
  smallEcho,
  strayingOrders,
  textEcho,
  waitFor,
} from '../workloads/synthetic.ts';
import { webhookEcho, WEBHOOKS } from '../workloads/webhooks.ts';
import type { Workload } from '../workloads/workload.ts';
import { actionsRow } from './actions.ts';
import { limitActionsRow } from './actions-limits.ts';
import { decodingRows } from './decoding.ts';
import { directRow } from './direct.ts';
import { endToEndRow } from './end-to-end.ts';
import { wakeUpRow } from './events.ts';
import { forEachRow, recordedRouteRow, retryRow, subFlowRow, unrecordedRouteRow } from './flows.ts';
import { grpcRow } from './grpc.ts';
import { idleKeysRow, limitsRow } from './limits.ts';
import { LATENCY, THROUGHPUT } from './metrics.ts';
import { largeDocumentRow, relayRow } from './relay.ts';
import type { Goal, Row } from './row.ts';
import { saveRow } from './save.ts';
import { HOST_CPU, standInRow } from './stand-in.ts';
import { manyPluginsRow, onePluginRow } from './start.ts';
import { largeFileRow, largeValueRow } from './store.ts';
import { tracingRow } from './tracing.ts';
import { idleSocketsRow, socketRow, webhookRow } from './triggers.ts';
import { WAIT_ROWS } from './waits.ts';

const LARGE_BYTES = 90_000;
const CORES = availableParallelism();

interface Shape {
  id: string;
  name: string;
  workload: () => Workload;
  /** The least ratio to the inline baseline. */
  must: number;
}

const SMALL = { name: '150 B echo', workload: smallEcho };
const RECORDS = { name: '90 kB echo of records', workload: () => recordsEcho(LARGE_BYTES) };

const SHAPES: Shape[] = [
  { id: 'small', ...SMALL, must: 1.25 },
  { id: 'large-records', ...RECORDS, must: 1.7 },
  { id: 'large-text', name: '90 kB echo of text', workload: () => textEcho(LARGE_BYTES), must: 1.7 },
  { id: 'large-numbers', name: '90 kB echo of numbers', workload: () => numbersEcho(LARGE_BYTES), must: 1.5 },
];

/** The constructs that are also called over HTTP, each with its least ratio to the inline baseline. */
const DRAWN_SHAPES: [keyof typeof CONSTRUCTS, number][] = [
  ['unknown-small', 1.8],
  ['unknown-fields', 1.7],
  ['sparse', 2.5],
  ['patterns', 1.5],
  ['root-condition', 1.5],
  ['unions', 1.5],
  // The slowest to decode. The baseline rounds these integers, and so does less.
  ['bigint', 1],
];

const ECHOES = 'Direct echoes';

const atLeast = (must: number, aim?: number): Goal => ({ kind: 'at least', must, aim });

/** Every row with its goal. The rows on webhooks and OpenAPI documents need the data folder. */
export function allRows(dataDir?: string): Row[] {
  const shapes = [...SHAPES, ...(dataDir ? webhookShapes(dataDir) : [])];
  return [
    ...decodingRows(dataDir),
    ...shapes.map(directEchoRow),
    ...DRAWN_SHAPES.map(([id, must]) =>
      directRow(`direct-${id}`, {
        work: `Direct, ${CONSTRUCTS[id].name}`,
        group: ECHOES,
        workload: (seed) => drawnEcho(CONSTRUCTS[id], seed),
        callers: 64,
        inline: atLeast(must),
      }),
    ),
    directRow('direct-cpu', {
      work: 'Direct, 5 ms of CPU',
      workload: () => computeFor(5),
      callers: 64,
      inline: atLeast(1.7, CORES),
    }),
    directRow('direct-io', {
      work: 'Direct, 20 ms of I/O, 256 callers',
      workload: () => waitFor(20),
      callers: 256,
      inline: atLeast(0.95, 1),
    }),
    directRow('direct-io-nested', {
      work: 'Direct, 20 ms of I/O, 256 callers, small nested records',
      workload: (seed) => drawnWait(20, seed),
      callers: 256,
      inline: atLeast(0.95, 1),
    }),
    directRow('direct-latency', {
      work: 'Direct, 150 B echo, one caller: median latency',
      workload: smallEcho,
      callers: 1,
      metric: LATENCY,
      inline: { kind: 'at most over', must: 0.15 },
    }),
    ...shapes.map(hostCpuRow),
    adoptedRow('adopted-small', SMALL, ORDER_TYPE),
    adoptedRow('adopted-large', RECORDS, `{ orders: ${ORDER_TYPE}[] }`),
    standInRow('temporal-cpu', {
      work: 'Temporal stand-in, 5 ms of CPU',
      workload: () => computeFor(5),
      metric: THROUGHPUT,
      goal: atLeast(1.7, CORES),
    }),
    endToEndRow,
    unrecordedRouteRow('flow-unrecorded', { ...SMALL, must: { direct: 0.7, nodeRed: 3 } }),
    unrecordedRouteRow('flow-schema', { ...SMALL, hasSchema: true }),
    unrecordedRouteRow('flow-large', RECORDS),
    unrecordedRouteRow('flow-large-schema', { ...RECORDS, hasSchema: true, must: { direct: 0.7, nodeRed: 2 } }),
    recordedRouteRow,
    forEachRow,
    subFlowRow,
    wakeUpRow,
    retryRow,
    largeValueRow(1),
    largeValueRow(10),
    largeFileRow,
    webhookRow,
    socketRow,
    idleSocketsRow,
    limitsRow,
    idleKeysRow,
    actionsRow,
    limitActionsRow,
    grpcRow,
    relayRow('relay-small', '150 B body', smallEcho),
    relayRow('relay-large', '90 kB body of records', () => recordsEcho(LARGE_BYTES)),
    relayRow('relay-strays', '90 kB answer that strays', RECORDS.workload, () => strayingOrders(LARGE_BYTES)),
    tracingRow('tracing-small', '150 B echo', smallEcho),
    tracingRow('tracing-large', '90 kB echo of records', () => recordsEcho(LARGE_BYTES)),
    manyPluginsRow,
    onePluginRow,
    saveRow,
    ...WAIT_ROWS,
    ...(dataDir ? [largeDocumentRow(dataDir)] : []),
  ];
}

function directEchoRow({ id, name, workload, must }: Shape): Row {
  const goals = { inline: atLeast(must, 2), piscina: atLeast(3) };
  return directRow(`direct-${id}`, { work: `Direct, ${name}`, group: ECHOES, workload, callers: 64, ...goals });
}

function hostCpuRow({ id, name, workload }: Shape): Row {
  const work = `Temporal stand-in, ${name}: host CPU a call`;
  return standInRow(`temporal-${id}`, {
    work,
    workload,
    metric: HOST_CPU,
    goal: { kind: 'at most', must: id === 'small' ? 1 : 1.1, aim: 1 },
  });
}

function adoptedRow(id: string, { name, workload }: Pick<Shape, 'name' | 'workload'>, adoptedType: string): Row {
  const work = `Temporal stand-in, adopted ${name}: host CPU a call`;
  return standInRow(id, {
    work,
    workload,
    adoptedType,
    metric: HOST_CPU,
    goal: { kind: 'at most', must: 1.15, aim: 1 },
  });
}

/** Their sizes lie between the small and the large echo, so they are held to the small one's goal. */
function webhookShapes(dataDir: string): Shape[] {
  return Object.entries(WEBHOOKS).map(([event, files]) => {
    const workload = webhookEcho(dataDir, files);
    const kilobytes = Math.round(Buffer.byteLength(JSON.stringify(workload.input)) / 1000);
    const name = `${kilobytes} kB echo of a GitHub ${event} webhook`;
    return { id: `webhook-${event}`, name, workload: () => workload, must: 1.25 };
  });
}

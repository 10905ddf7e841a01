// The program of the process that a supervisor runs its host in.
import { getHeapStatistics } from 'node:v8';
import { Refusal } from '../../common/problem.ts';
import { flushOutput } from '../../telemetry/log.ts';
import { keepObjectsYoung } from '../engine.ts';
import { Host } from '../host.ts';
import type { Assignment, FromHost, ToHost } from './protocol.ts';

const HEAP = { fullAt: 0.7, lookMs: 100 };

const { options, suspects, afterCrash } = JSON.parse(process.argv[2] ?? '') as Assignment;

function tell(message: FromHost): void {
  if (process.connected) process.send?.(message);
}

async function fail(error: unknown): Promise<never> {
  const lead = error instanceof Refusal ? 'Not starting, because --strict is set and something is refused:\n' : '';
  process.stderr.write(`riser: ${lead}${(error as Error).message}\n`);
  await flushOutput();
  process.exit(1);
}

/** A heap that runs out aborts the process as a plugin's native fault does, so the supervisor is told beforehand. */
function watchHeap(): void {
  let wasFull = false;
  setInterval(() => {
    const { used_heap_size: used, heap_size_limit: limit } = getHeapStatistics();
    const isFull = used > limit * HEAP.fullAt;
    if (isFull !== wasFull) tell({ type: 'heap', isFull });
    wasFull = isFull;
  }, HEAP.lookMs).unref();
}

watchHeap();
const starting = Host.start(options, {
  afterCrash,
  isSuspect: (plugin) => suspects === 'all' || suspects.includes(plugin),
  reportBusy: (plugin, isBusy) => tell({ type: 'busy', plugin, isBusy }),
}).catch(fail);

async function obey(order: ToHost): Promise<void> {
  if (order === 'stop') tell({ type: 'stopping' });
  const host = await starting;
  if (order === 'reload') await host.reload();
  else
    await host
      .stop()
      .then(flushOutput)
      .then(() => process.exit(0));
}

function receive(order: ToHost): void {
  obey(order).catch((error: unknown) =>
    process.stderr.write(`riser: the ${order} failed: ${(error as Error).message}\n`),
  );
}

process.on('message', receive);
process.on('SIGHUP', () => receive('reload'));
process.on('SIGTERM', () => receive('stop'));
process.on('SIGINT', () => receive('stop'));
// Only a kill ends a supervisor before its host, and whoever sent it meant all of Riser.
process.on('disconnect', () => process.kill(process.platform === 'win32' ? process.pid : -process.pid, 'SIGKILL'));

const host = await starting;
tell({ type: 'started', url: host.url });
await host.ready;
tell({ type: 'ready' });
await keepObjectsYoung();

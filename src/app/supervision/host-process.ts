// The program of the process that a supervisor runs its host in.
import { getHeapStatistics } from 'node:v8';
import { Refusal } from '../../common/problem.ts';
import { flushOutput } from '../../telemetry/output.ts';
import { useCompileCache } from '../compile-cache.ts';
import { stopPretenuring } from '../engine.ts';
import type { HostArguments, FromHost, ToHost } from './supervisor.ts';

const HEAP = { fullAt: 0.7, checkMs: 100 };

const { options, suspects, afterCrash, agentUrl } = JSON.parse(process.argv[2] ?? '') as HostArguments;

function send(message: FromHost): void {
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
    if (isFull !== wasFull) send({ type: 'heap', isFull });
    wasFull = isFull;
  }, HEAP.checkMs).unref();
}

useCompileCache(options);
const { Host } = await import('../host.ts');
watchHeap();
if (agentUrl !== undefined) await (await import('../../plugins/threads/debug-agent.ts')).joinDebugger(agentUrl);
const starting = Host.start(options, {
  afterCrash,
  isSuspect: (plugin) => suspects === 'all' || suspects.includes(plugin),
  reportBusy: (plugin, isBusy) => send({ type: 'busy', plugin, isBusy }),
}).catch(fail);

async function execute(command: ToHost): Promise<void> {
  if (command === 'stop') send({ type: 'stopping' });
  const host = await starting;
  if (command === 'reload') {
    await host.reload();
    return;
  }
  await host.stop();
  await flushOutput();
  process.exit(0);
}

function receive(command: ToHost): void {
  execute(command).catch((error: unknown) =>
    process.stderr.write(`riser: the ${command} failed: ${(error as Error).message}\n`),
  );
}

process.on('message', receive);
process.on('SIGHUP', () => receive('reload'));
process.on('SIGTERM', () => receive('stop'));
process.on('SIGINT', () => receive('stop'));
// Only a kill ends a supervisor before its host, and whoever sent it meant all of Riser.
process.on('disconnect', () => process.kill(process.platform === 'win32' ? process.pid : -process.pid, 'SIGKILL'));

const host = await starting;
// Each save starts a thread, which matters more to an author than the speed after a burst.
if (!options.watch) stopPretenuring();
send({ type: 'started', url: host.url });
await host.ready.catch((refusal: unknown) => {
  // Another start would be refused too.
  send({ type: 'stopping' });
  return fail(refusal);
});
send({ type: 'ready' });

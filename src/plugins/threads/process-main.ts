// The program of a plugin's own process: an ordinary thread pool, driven by messages from the host.
import type { Outcome } from '../../common/failure.ts';
import { InFlight } from '../../common/in-flight.ts';
import { FileRequests } from './file-requests.ts';
import type { CallHandle, Pool, StartError } from './pool.ts';
import { batching, type FromProcess, type ToProcess } from './process-pool.ts';
import type { HookRequest } from './protocol.ts';
import { ThreadPool } from './thread-pool.ts';

const STATS_REPORT_MS = 250;

const handles = new InFlight<CallHandle>();
const hookCalls = new Map<number, (outcome: Outcome) => void>();
let nextSerial = 0;
let pool: Pool;

const send = batching<FromProcess>((messages) => {
  if (process.connected) process.send?.([{ type: 'stats', stats: pool.stats }, ...messages]);
});

const files = new FileRequests((request) => send({ type: 'file', request }));

function receive(message: ToProcess): void {
  switch (message.type) {
    case 'options':
      pool = new ThreadPool(
        { ...message.options, program: { ...message.options.program, hasOwnProcess: true } },
        (event) => send({ type: 'event', event }),
        files.ask,
      );
      setInterval(() => send({ type: 'stats', stats: pool.stats }), STATS_REPORT_MS);
      return;
    case 'serve':
      return pool.serve(message.operations);
    case 'inspect':
      pool.inspect(message.question).then(
        (inspection) => send({ type: 'inspected', inspection }),
        ({ fault }: StartError) => send({ type: 'failed', fault }),
      );
      return;
    case 'submit':
      return submit(message);
    case 'cancel':
      return handles.get(message.id)?.cancel(message.reason);
    case 'hook-answer':
      return hookCalls.get(message.serial)?.(message.outcome);
    case 'file-answer':
      return files.answer(message.transfer, message.outcome);
    case 'cancelAll':
      return pool.cancelAll(message.reason);
    case 'withhold':
      return pool.withhold(message.names);
    case 'close':
      void pool.close().then(() => setImmediate(() => process.send?.([], () => process.disconnect())));
      return;
    default:
      return pool[message.type]();
  }
}

function submit({ id, call }: Extract<ToProcess, { type: 'submit' }>): void {
  let isSettled = false;
  const handle = pool.submit({
    ...call,
    heartbeat: (details) => send({ type: 'heartbeat', id, details }),
    callHook: (request, signal) => callHook(id, request, signal),
    settle(outcome, sentAt) {
      isSettled = true;
      handles.take(id);
      send({ type: 'settle', id, outcome, sentAt });
    },
  });
  if (!isSettled) handles.add(id, handle);
}

function callHook(id: number, request: HookRequest, signal: AbortSignal): Promise<Outcome> {
  const serial = nextSerial++;
  const cancel = (): void => send({ type: 'hook-cancelled', serial });
  signal.addEventListener('abort', cancel);
  send({ type: 'hook', id, serial, request });
  return new Promise<Outcome>((resolve) => hookCalls.set(serial, resolve)).finally(() => {
    hookCalls.delete(serial);
    signal.removeEventListener('abort', cancel);
  });
}

// Messages wait until there is a listener.
const [, agentUrl] = process.argv.slice(2);
if (agentUrl !== undefined) await (await import('./debug-agent.ts')).joinDebugger(agentUrl);

process.on('message', (messages: ToProcess[]) => messages.forEach(receive));
// A normal exit would wait for a thread that is stuck in native code.
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
// A terminal signals the whole process group, and it is the host that decides when this process ends.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => {});

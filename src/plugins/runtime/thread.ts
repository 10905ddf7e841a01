import { setMaxListeners } from 'node:events';
import { getHeapStatistics } from 'node:v8';
import type { MessagePort } from 'node:worker_threads';
import type { PluginContext } from '../author/context.ts';
import { Board } from './board.ts';
import { sendHeldBeats, type Surroundings } from './call.ts';
import { CallSecrets } from './call-secrets.ts';
import { HookCaller } from './hook-caller.ts';
import { Inbox } from './inbox.ts';
import { inspect } from './inspection.ts';
import { Invoker } from './invoker.ts';
import { capturePrinting, createLog } from './log.ts';
import { Outbox } from './outbox.ts';
import { PluginModule } from './plugin-module.ts';
import type { Program, Question, ToThread } from './protocol.ts';
import { faultOf } from './thrown.ts';

const WEIGH_EVERY_MS = 2000;

export interface ThreadTask {
  readonly port: MessagePort;
  readonly memory: SharedArrayBuffer;
  readonly program: Program;
}

/** The whole life of a plugin's thread, as one Piscina task: start the plugin, serve its calls, tear it down. */
export default async function live({ port, memory, program }: ThreadTask): Promise<void> {
  const board = new Board(memory);
  const outbox = new Outbox(port, board);
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  const { values, secrets } = program.config;
  const callSecrets = new CallSecrets();
  const everySecret = (): string[] => [...secrets, ...callSecrets.all];
  const ctx: PluginContext = {
    config: values,
    plugin: { name: program.plugin, folder: program.folder },
    log: createLog({ program, outbox }, {}, everySecret),
    stopping: stop.signal,
    relearn: () => outbox.send({ type: 'relearn' }),
  };
  const hooks = new HookCaller(outbox, program.hookInputs);
  const calls = program.isTraced ? (await import('./traced-calls.ts')).traceOnDemand(program, outbox) : undefined;
  const surroundings: Surroundings = { program, outbox, hooks, shared: ctx, callSecrets, calls };

  const die = (what: string, thrown: unknown): never => {
    const { message, stack } = faultOf(thrown, everySecret());
    outbox.send({ type: 'fault', fault: { message: `${what}: ${message}`, stack } });
    process.exit(1);
  };
  const step = async <T>(name: string, run: () => Promise<T>): Promise<T> =>
    run().catch((thrown: unknown) => die(`${name} failed`, thrown));

  capturePrinting(ctx.log);
  process.on('exit', sendHeldBeats);
  process.on('uncaughtException', (thrown) => die('uncaught exception', thrown));
  process.on('unhandledRejection', (thrown) => die('unhandled rejection', thrown));

  const module = await step('import', () => PluginModule.import(program));
  outbox.send({ type: 'phase', phase: 'setup' });
  await step('setup', () => module.setup(ctx));
  const answer = async (question: Question | undefined): Promise<void> => {
    outbox.send({ type: 'inspected', inspection: await inspect(module, question, ctx, secrets) });
    outbox.restartClock();
  };

  weigh(board);
  setInterval(weigh, WEIGH_EVERY_MS, board).unref();

  const invoker = new Invoker(module, surroundings);
  const inbox = new Inbox(board, outbox, invoker);
  await new Promise<void>((leave) => {
    port.on('message', (message: ToThread) => {
      if (message.type === 'calls') {
        outbox.notePayload(message.inputs.byteLength);
        inbox.receive(message);
      } else if (message.type === 'operations') invoker.operations = message.operations;
      else if (message.type === 'inspect') void answer(message.question);
      else if (message.type === 'abort') invoker.abort(message.id, message.reason);
      else if (message.type === 'hook-answer') hooks.answer(message.serial, message.outcome);
      else if (message.type === 'withhold') for (const name of message.names) delete process.env[name];
      else if (message.type === 'ping') outbox.send({ type: 'pong' });
      else if (message.type === 'stopping') stop.abort(new DOMException('the host is stopping', 'AbortError'));
      else leave();
    });
    outbox.send({ type: 'ready' });
  });

  await step('teardown', () => module.teardown());
}

function weigh(board: Board): void {
  const { used_heap_size: heap, external_memory: buffers } = getHeapStatistics();
  board.memoryBytes = heap + buffers;
}

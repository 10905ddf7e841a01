// The program of a plugin's thread.
import { AsyncLocalStorage } from 'node:async_hooks';
import { setMaxListeners } from 'node:events';
import { createRequire } from 'node:module';
import { performance } from 'node:perf_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { MessagePort } from 'node:worker_threads';
import { bytesInUse } from '../../../common/garbage.ts';
import type { PluginContext } from '../../author/context.ts';
import {
  type Batch,
  type CallOrigin,
  type DescribeRequest,
  HEAD,
  HEAD_SIZE,
  type Program,
  type ToThread,
} from '../protocol.ts';
import { idAfter, SharedChannel } from '../shared-channel.ts';
import { flushHeartbeats, HookCaller, type RunningCall, type ThreadScope } from './call.ts';
import { Invoker } from './invoker.ts';
import { CallSecrets, capturePrinting, createLog } from './log.ts';
import { Outbox } from './outbox.ts';
import { inspect, PluginModule } from './plugin-module.ts';
import { faultOf } from './thrown.ts';

const MEASURE_MEMORY_MS = 2000;

/** After this long, finished outputs go out and timers, sockets and messages get a turn. */
const SLICE_MS = 1;

/** The global in which every copy of @opentelemetry/api, a plugin's own included, looks for its providers. */
const OTEL_GLOBAL = Symbol.for('opentelemetry.js.api.1');

export interface ThreadData {
  readonly port: MessagePort;
  readonly memory: SharedArrayBuffer;
  readonly program: Program;
}

/** The whole life of a plugin's thread, as one Piscina task: start the plugin, serve its calls, tear it down. */
export default async function runThread({ port, memory, program }: ThreadData): Promise<void> {
  const channel = new SharedChannel(memory);
  const outbox = new Outbox(port, channel);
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
  const currentCall = program.isTraced ? traceOnDemand(program, outbox) : undefined;
  const scope: ThreadScope = { program, outbox, hooks, shared: ctx, callSecrets, currentCall };

  const die = (what: string, thrown: unknown): never => {
    const { message, stack } = faultOf(thrown, everySecret());
    outbox.send({ type: 'fault', fault: { message: `${what}: ${message}`, stack } });
    process.exit(1);
  };
  const step = async <T>(name: string, run: () => Promise<T>): Promise<T> =>
    run().catch((thrown: unknown) => die(`${name} failed`, thrown));

  capturePrinting(ctx.log);
  process.on('exit', flushHeartbeats);
  process.on('uncaughtException', (thrown) => die('uncaught exception', thrown));
  process.on('unhandledRejection', (thrown) => die('unhandled rejection', thrown));

  const module = await step('import', () => PluginModule.import(program));
  outbox.send({ type: 'phase', phase: 'setup' });
  await step('setup', () => module.setup(ctx));
  const answer = async (question: DescribeRequest | undefined): Promise<void> => {
    outbox.send({ type: 'inspected', inspection: await inspect(module, question, ctx, secrets) });
    outbox.restartClock();
  };

  channel.memoryBytes = bytesInUse();
  setInterval(() => (channel.memoryBytes = bytesInUse()), MEASURE_MEMORY_MS).unref();

  const invoker = new Invoker(module, scope);
  const inbox = new Inbox(channel, outbox, invoker);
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

/**
 * Begins the calls that reach a thread, in order. A call gets as far as it can without I/O before the next one begins,
 * so a quick call is never stuck behind a later one that computes.
 */
class Inbox {
  readonly #channel: SharedChannel;
  readonly #outbox: Outbox;
  readonly #invoker: Invoker;
  readonly #batches: Batch[] = [];
  #isWorking = false;

  constructor(channel: SharedChannel, outbox: Outbox, invoker: Invoker) {
    this.#channel = channel;
    this.#outbox = outbox;
    this.#invoker = invoker;
  }

  receive(batch: Batch): void {
    this.#batches.push(batch);
    if (!this.#isWorking) void this.#work();
  }

  async #work(): Promise<void> {
    this.#isWorking = true;
    let sliceEnd = performance.now() + SLICE_MS;
    for (let batch = this.#batches.shift(); batch; batch = this.#batches.shift()) {
      const { heads, inputs } = batch;
      let offset = 0;
      for (let head = 0, id = batch.firstId; head < heads.length; head += HEAD_SIZE, id = idAfter(id)) {
        const input = new Uint8Array(inputs, offset, heads[head + HEAD.inputLength] as number);
        offset += input.length;
        if (!this.#channel.claim(id)) continue;

        this.#channel.running = id;
        const operation = heads[head + HEAD.operation] as number;
        const origin = heads[head + HEAD.origin] as CallOrigin | undefined;
        const call = this.#invoker.begin(id, operation, input, heads[head + HEAD.deadline] as number, origin);
        // One microtask ends an async handler that awaits nothing; a tick comes only after all the others have run.
        if (!call.hasEnded) await Promise.resolve();
        if (!call.hasEnded) await new Promise((resolve) => process.nextTick(resolve));
        this.#channel.running = undefined;

        if (performance.now() < sliceEnd) continue;
        this.#outbox.flush();
        await nextTurn();
        sliceEnd = performance.now() + SLICE_MS;
      }
    }
    this.#isWorking = false;
    this.#outbox.flush();
  }
}

/**
 * Loads the tracing SDK when the plugin first uses the API: most plugins never do, and the SDK would double the cost of a
 * thread's start. That may be in the middle of a call, so every handler runs in the returned storage from the start.
 */
function traceOnDemand(program: Program, outbox: Outbox): AsyncLocalStorage<RunningCall> {
  const currentCall = new AsyncLocalStorage<RunningCall>();
  Object.defineProperty(globalThis, OTEL_GLOBAL, {
    configurable: true,
    get(): unknown {
      Reflect.deleteProperty(globalThis, OTEL_GLOBAL);
      const { startTracing } = createRequire(import.meta.url)('./tracing.js') as typeof import('./tracing.ts');
      startTracing(program, outbox, currentCall);
      return Reflect.get(globalThis, OTEL_GLOBAL);
    },
  });
  return currentCall;
}

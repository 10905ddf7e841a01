import { fileURLToPath } from 'node:url';
import { MessageChannel, type MessagePort, receiveMessageOnPort } from 'node:worker_threads';
import { Piscina } from 'piscina';
import { heapLimits } from '../../common/limits.ts';
import type { ThreadData } from './inside/main.ts';
import type { PoolOptions } from './pool.ts';
import { type Fault, type FromThread, OUTPUTS_READY, type ToThread } from './protocol.ts';
import { SharedChannel } from './shared-channel.ts';

const ENTRY = fileURLToPath(new URL('./inside/main.js', import.meta.url));
const MiB = 1024 * 1024;

/** V8 does not count shared memory when it plans a collection, so the channels of many reloads would pile up. */
const spareChannels: SharedChannel[] = [];
const MAX_SPARE_CHANNELS = 16;

interface WorkerListener {
  onMessage(message: Exclude<FromThread, { type: 'fault' }>): void;
  onOutputs(): void;
  /** Called once, after every message. There is no fault when the thread left as it was asked to. */
  onExit(fault: Fault | undefined): void;
}

/**
 * The worker behind a `PoolThread`, and its port. It is a Piscina pool of one, running one task that lasts
 * as long as the thread, because only so can a single thread be ended and calls be sent to it in batches.
 */
export class WorkerThread {
  readonly channel = spareChannels.pop() ?? new SharedChannel();
  /** Resolves once `onExit` has been called. */
  readonly exited: Promise<void>;
  readonly #port: MessagePort;
  readonly #listener: WorkerListener;
  readonly #killer = new AbortController();
  #fault: Fault | undefined;

  constructor({ program, bounds, env }: PoolOptions, listener: WorkerListener) {
    const { port1, port2 } = new MessageChannel();
    this.#port = port1.on('message', (message: FromThread | typeof OUTPUTS_READY) => this.#receive(message));
    this.#listener = listener;

    const heapMb = Math.ceil(bounds.memoryBytes / MiB);
    const piscina = new Piscina<ThreadData, void>({
      filename: ENTRY,
      minThreads: 0,
      maxThreads: 1,
      // With atomics, an idle thread's timers and sockets would freeze.
      atomics: 'disabled',
      recordTiming: false,
      env,
      execArgv: [],
      resourceLimits: heapLimits(heapMb),
    });
    piscina.on('error', (error: unknown) => this.kill(faultOf(error, heapMb)));

    const data: ThreadData = { port: port2, memory: this.channel.memory, program };
    this.exited = piscina
      .run(data, { transferList: [port2] as never, signal: this.#killer.signal })
      .then(
        () => undefined,
        (error: unknown) => faultOf(error, heapMb),
      )
      .then((fault) => {
        // Only a thread that left as it was asked to is known to have ended once its pool has.
        void piscina.destroy().then(() => !fault && recycle(this.channel));
        this.readMessages();
        this.#port.close();
        listener.onExit(this.#fault ?? fault);
      });
  }

  send(message: ToThread, transfer?: ArrayBuffer[]): void {
    this.#port.postMessage(message, transfer);
  }

  kill(fault: Fault): void {
    this.#fault ??= fault;
    this.#killer.abort();
  }

  #receive(message: FromThread | typeof OUTPUTS_READY): void {
    if (message === OUTPUTS_READY) return this.#listener.onOutputs();
    this.channel.messageRead();
    if (message.type === 'fault') this.#fault ??= message.fault;
    else this.#listener.onMessage(message);
  }

  /** Reads now what the thread has sent, and not at the next turn. */
  readMessages(): void {
    for (let entry = receiveMessageOnPort(this.#port); entry; entry = receiveMessageOnPort(this.#port)) {
      this.#receive(entry.message as FromThread);
    }
  }
}

function recycle(channel: SharedChannel): void {
  channel.reset();
  if (spareChannels.length < MAX_SPARE_CHANNELS) spareChannels.push(channel);
}

function faultOf(error: unknown, heapMb: number): Fault {
  const { code, message = 'unknown error' } = Object(error) as Partial<NodeJS.ErrnoException>;
  if (code === 'ERR_WORKER_OUT_OF_MEMORY') return { message: `out of memory: its heap is limited to ${heapMb}MB` };
  const [, exitCode] = /^worker exited with code: (-?\d+)/.exec(message) ?? [];
  return { message: exitCode === undefined ? message : `it called process.exit(${exitCode})` };
}

import { fileURLToPath } from 'node:url';
import { MessageChannel, type MessagePort, receiveMessageOnPort } from 'node:worker_threads';
import { Piscina } from 'piscina';
import { DEBUG_TIMEOUT_MS, debugging } from '../../common/debugging.ts';
import type { Failure, Outcome } from '../../common/failure.ts';
import { InFlight } from '../../common/in-flight.ts';
import { heapLimits } from '../../common/limits.ts';
import { formatDuration } from '../../common/quantities.ts';
import { MODULE_FLAGS } from '../modules.ts';
import { type FileAccess, FileLink } from './file-transfers.ts';
import type { ThreadData } from './inside/main.ts';
import { CALL_ENDED, crashFailure, type PoolOptions, StartError } from './pool.ts';
import type { PooledCall } from './pooled-call.ts';
import {
  type CallOrigin,
  type DescribeRequest,
  type Fault,
  type FromThread,
  type HookRequest,
  type Inspection,
  OUTPUTS_READY,
  type Report,
  type ToThread,
} from './protocol.ts';
import { idAfter, idsBetween, SharedChannel } from './shared-channel.ts';
import { GRACE_MS, Watchdog } from './watchdog.ts';

const ENTRY = fileURLToPath(new URL('./inside/main.js', import.meta.url));
const TEARDOWN_MS = 5000;

/** V8 does not count shared memory when it plans a collection, so the channels of many reloads would pile up. */
const spareChannels: SharedChannel[] = [];
const MAX_SPARE_CHANNELS = 16;

export interface PoolThreadListener {
  onReady(): void;
  /** The call has ended or been abandoned, and no longer counts against `concurrency`. */
  onCallEnd(call: PooledCall): void;
  onReport(report: Report): void;
  onHook(call: PooledCall, request: HookRequest): Promise<Outcome>;
  /** The thread is gone. The calls that it had not begun may go to another. */
  onExit(thread: PoolThread, fault: Fault | undefined, unbegun: PooledCall[]): void;
}

/** One thread of a pool, with the calls that were sent to it. */
export class PoolThread {
  state: 'starting' | 'ready' | 'leaving' = 'starting';
  /** When it last had a call. */
  usedAt = Date.now();
  readonly calls = new InFlight<PooledCall>();
  /** Set while `inspect` waits for its answer. */
  inspecting: { resolve(inspection: Inspection): void; reject(error: Error): void } | undefined;
  /** Resolves when it has imported the plugin, or has ended. */
  readonly loaded: Promise<void>;
  /** Resolves once `onExit` has been called. */
  readonly exited: Promise<void>;
  readonly channel = spareChannels.pop() ?? new SharedChannel();
  readonly #port: MessagePort;
  readonly #killer = new AbortController();
  readonly #listener: PoolThreadListener;
  readonly #files: FileLink;
  readonly #watchdog = new Watchdog();
  readonly #started: Promise<void>;
  #onStarted = (): void => {};
  #onLoaded = (): void => {};
  #outgoing: PooledCall[] = [];
  #phase: 'import' | 'setup' = 'import';
  /** Why it ends, unless it leaves as it was asked to. The first reason counts. */
  #fault: Fault | undefined;
  #timer: NodeJS.Timeout;
  /** The id of the next call to be sent. */
  #end = 0;
  #endAtLastCheck = 0;
  #endAtRecall: number | undefined;

  constructor(options: PoolOptions, listener: PoolThreadListener, files: FileAccess) {
    const { port1, port2 } = new MessageChannel();
    this.#port = port1.on('message', this.#receive);
    this.#listener = listener;
    this.#files = new FileLink(files, (transfer, outcome) => this.post({ type: 'file-answer', transfer, outcome }));
    this.exited = this.#run(options, port2);
    const { startTimeoutMs } = options.bounds;
    this.#started = new Promise((resolve) => (this.#onStarted = resolve));
    this.loaded = new Promise((resolve) => (this.#onLoaded = resolve));
    this.#timer = setTimeout(() => {
      // It may have finished while the host was busy.
      this.#readMessages();
      if (this.state !== 'starting') return;
      this.#timeOut(this.#timer, { message: `${this.#phase} did not finish within ${formatDuration(startTimeoutMs)}` });
    }, startTimeoutMs);
  }

  /** How many of its calls have not begun. */
  get backlog(): number {
    return idsBetween(this.channel.next, this.#end) + this.#outgoing.length;
  }

  /** Whether it may be given calls. After `recall` it may not, until it has skipped the recalled ones, and so is not blocked. */
  get isOpen(): boolean {
    if (this.#endAtRecall === this.channel.seen) this.#endAtRecall = undefined;
    return this.state === 'ready' && this.#endAtRecall === undefined;
  }

  post(message: ToThread, transfer?: ArrayBuffer[]): void {
    this.#port.postMessage(message, transfer);
  }

  /** The thread enforces `timeoutMs` itself. The timer here is for a `describe` that blocks the thread. */
  async inspect(question: DescribeRequest | undefined): Promise<Inspection> {
    const answered = new Promise<Inspection>((resolve, reject) => (this.inspecting = { resolve, reject }));
    await Promise.race([this.#started, answered]);
    const isHeld = question && debugging.isAttached;
    this.post({ type: 'inspect', question: isHeld ? { ...question, timeoutMs: DEBUG_TIMEOUT_MS } : question });
    if (!question) return answered;
    const fault = { message: `describe did not finish within ${formatDuration(question.timeoutMs)}` };
    const timer: NodeJS.Timeout = setTimeout(() => this.#timeOut(timer, fault), question.timeoutMs + GRACE_MS);
    return answered.finally(() => clearTimeout(timer));
  }

  /** Adds a call to the batch that `send` sends. */
  add(call: PooledCall): void {
    call.id = idAfter(this.#end, this.#outgoing.length);
    this.calls.add(call.id, call);
    this.#outgoing.push(call);
  }

  /** The inputs are copied into one buffer that is handed over; the host keeps its own in case it takes them back. */
  send(now: number): void {
    const batch = this.#outgoing;
    if (batch.length === 0) return;
    this.#outgoing = [];
    const inputs = Buffer.allocUnsafeSlow(batch.reduce((total, { submitted }) => total + submitted.input.length, 0));
    const heads: (number | CallOrigin | undefined)[] = [];
    let offset = 0;
    for (const call of batch) {
      const { operation, deadline, input, origin } = call.submitted;
      call.sentAt = now;
      heads.push(operation, deadline, input.length, origin);
      inputs.set(input, offset);
      offset += input.length;
    }
    this.post({ type: 'calls', firstId: this.#end, heads, inputs: inputs.buffer }, [inputs.buffer]);
    this.#end = idAfter(this.#end, batch.length);
    this.usedAt = now;
  }

  /** Whether a call that was sent before the last check has still not begun. */
  checkIfBehind(): boolean {
    const isBehind = this.backlog > idsBetween(this.#endAtLastCheck, this.#end);
    this.#endAtLastCheck = this.#end;
    return isBehind;
  }

  hasBegun(call: PooledCall): boolean {
    return idsBetween(call.id, this.#end) > this.backlog;
  }

  /** Takes back every call that has not begun. */
  recall(): PooledCall[] {
    const recalled: PooledCall[] = [];
    for (let id = this.channel.recall(this.#end); id !== this.#end; id = idAfter(id)) {
      recalled.push(this.calls.take(id) as PooledCall);
      this.#endAtRecall = this.#end;
    }
    return recalled;
  }

  /** Settles the calls whose outputs are in the shared channel. */
  collect(): void {
    this.channel.take(this.#finish);
  }

  /** Tells the handler of a call that has begun to stop. */
  abort(call: PooledCall, reason: Failure, now: number): void {
    call.abort = { reason, at: now };
    this.#watchdog.suspect(call.id, now);
    this.post({ type: 'abort', id: call.id, reason });
  }

  /** Gives up on a handler that was told to stop and has not. Its thread goes on, unless the handler blocks it. */
  abandon(call: PooledCall, reason: Failure): void {
    call.settle(reason);
    this.calls.take(call.id);
    this.#listener.onCallEnd(call);
  }

  /** Ends the thread if it is frozen. */
  watch(now: number): void {
    if (this.state !== 'ready') return;
    if (debugging.isAttached) return this.#watchdog.pong();
    const { running } = this.channel;
    const isWanted = (call: PooledCall | undefined): boolean => call !== undefined && !call.abort;
    const fault = this.#watchdog.examine(now, () => ({
      wantedCallHoldsThread: running !== undefined && isWanted(this.calls.get(running)),
      hasWantedCalls: [...this.calls].some((call) => isWanted(call) && this.hasBegun(call)),
    }));
    if (fault) this.#kill(fault);
    else if (this.#watchdog.takePing(now)) this.post({ type: 'ping' });
  }

  /** Whether a handler that was told to stop may still be running. */
  get hasSuspects(): boolean {
    return this.#watchdog.hasSuspects;
  }

  /** Has the thread run `teardown` and end. */
  leave(): void {
    if (this.state === 'leaving') return;
    this.state = 'leaving';
    this.post({ type: 'leave' });
    clearTimeout(this.#timer);
    const fault = { message: `teardown did not finish within ${formatDuration(TEARDOWN_MS)}` };
    this.#timer = setTimeout(() => this.#timeOut(this.#timer, fault), TEARDOWN_MS);
  }

  /**
   * The thread is a Piscina pool of one, running one task that lasts as long as the thread, because only so can a single
   * thread be ended and calls be sent to it in batches.
   */
  #run({ program, bounds, env }: PoolOptions, port: MessagePort): Promise<void> {
    const heapMb = Math.ceil(bounds.memoryBytes / 2 ** 20);
    const piscina = new Piscina<ThreadData, void>({
      filename: ENTRY,
      minThreads: 0,
      maxThreads: 1,
      // With atomics, an idle thread's timers and sockets would freeze.
      atomics: 'disabled',
      recordTiming: false,
      env,
      execArgv: MODULE_FLAGS,
      resourceLimits: heapLimits(heapMb),
    });
    piscina.on('error', (error: unknown) => this.#kill(faultOf(error, heapMb)));

    const data: ThreadData = { port, memory: this.channel.memory, program };
    const task = piscina.run(data, { transferList: [port] as never, signal: this.#killer.signal });
    if (program.isInspected) for (const { threadId } of piscina.threads) debugging.threads.add(threadId);
    return task
      .then(
        () => undefined,
        (error: unknown) => faultOf(error, heapMb),
      )
      .then((fault) => {
        // Only a thread that left as it was asked to is known to have ended once its pool has.
        void piscina.destroy().then(() => !fault && recycle(this.channel));
        this.#readMessages();
        this.#port.close();
        this.#exit(this.#fault ?? fault);
      });
  }

  #timeOut(timer: NodeJS.Timeout, fault: Fault): void {
    if (debugging.isAttached) timer.refresh();
    else this.#kill(fault);
  }

  #kill(fault: Fault): void {
    this.#fault ??= fault;
    this.#killer.abort();
  }

  /** Reads now what the thread has sent, and not at the next turn. */
  #readMessages(): void {
    for (let entry = receiveMessageOnPort(this.#port); entry; entry = receiveMessageOnPort(this.#port)) {
      this.#receive(entry.message as FromThread);
    }
  }

  readonly #receive = (message: FromThread | typeof OUTPUTS_READY): void => {
    if (message === OUTPUTS_READY) return this.collect();
    this.channel.messageRead();
    if (message.type === 'outcome') this.#finish(message.id, message.outcome);
    else if (message.type === 'heartbeat') this.calls.get(message.id)?.submitted.heartbeat(message.details);
    else if (message.type === 'hook') void this.#answerHook(message.id, message.serial, message.request);
    else if (message.type === 'file') this.#files.receive(message.request);
    else if (message.type === 'pong') this.#watchdog.pong();
    else if (message.type === 'storing') this.#timer.refresh();
    else if (message.type === 'imported') this.#imported();
    else if (message.type === 'ready') this.#ready();
    else if (message.type === 'inspected') this.#inspected(message.inspection);
    else if (message.type === 'fault') this.#fault ??= message.fault;
    else this.#listener.onReport(message);
  };

  async #answerHook(id: number, serial: number, request: HookRequest): Promise<void> {
    const call = this.calls.get(id);
    const outcome = call && !call.abort ? await this.#listener.onHook(call, request) : CALL_ENDED;
    this.post({ type: 'hook-answer', serial, outcome });
  }

  #imported(): void {
    this.#phase = 'setup';
    this.#onLoaded();
  }

  #ready(): void {
    if (this.state !== 'starting') return;
    clearTimeout(this.#timer);
    this.state = 'ready';
    this.usedAt = Date.now();
    this.#onStarted();
    this.#listener.onReady();
  }

  #inspected(inspection: Inspection): void {
    this.inspecting?.resolve(inspection);
    this.inspecting = undefined;
  }

  readonly #finish = (id: number, outcome: Outcome): void => {
    if (this.#watchdog.hasSuspects) this.#watchdog.clear(id);
    const call = this.calls.take(id);
    if (!call) return;
    this.#listener.onCallEnd(call);
    call.settle(outcome);
  };

  #exit(fault: Fault | undefined): void {
    clearTimeout(this.#timer);
    this.#onLoaded();
    this.#files.close();
    const unbegun = this.recall();
    this.collect();
    const cause = fault ?? { message: 'its thread was closed' };
    this.inspecting?.reject(new StartError(cause));
    const failure = crashFailure(cause);
    for (const { id } of this.calls) this.#finish(id, failure);
    this.#listener.onExit(this, fault, unbegun);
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

import type { Failure, Outcome } from '../../common/failure.ts';
import { InFlight } from '../../common/in-flight.ts';
import { formatDuration } from '../../common/quantities.ts';
import { CALL_ENDED, crashFailure, type PoolOptions, StartError } from './pool.ts';
import type { PooledCall } from './pooled-call.ts';
import type {
  CallOrigin,
  DescribeRequest,
  Fault,
  FromThread,
  HookRequest,
  Inspection,
  Report,
  StartPhase,
  ToThread,
} from './protocol.ts';
import { idAfter, idsBetween } from './shared-channel.ts';
import { GRACE_MS, Watchdog } from './watchdog.ts';
import { WorkerThread } from './worker-thread.ts';

const TEARDOWN_MS = 5000;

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
  readonly #worker: WorkerThread;
  readonly #listener: PoolThreadListener;
  readonly #watchdog = new Watchdog();
  readonly #started: Promise<void>;
  #onStarted = (): void => {};
  #onLoaded = (): void => {};
  #outgoing: PooledCall[] = [];
  #phase: StartPhase = 'import';
  #timer: NodeJS.Timeout;
  /** The id of the next call to be sent. */
  #end = 0;
  #endAtLastCheck = 0;
  #endAtRecall: number | undefined;

  constructor(options: PoolOptions, listener: PoolThreadListener) {
    this.#listener = listener;
    this.#worker = new WorkerThread(options, {
      onMessage: (message) => this.#receive(message),
      onOutputs: () => this.collect(),
      onExit: (fault) => this.#exit(fault),
    });
    const { startTimeoutMs } = options.bounds;
    this.#started = new Promise((resolve) => (this.#onStarted = resolve));
    this.loaded = new Promise((resolve) => (this.#onLoaded = resolve));
    this.#timer = setTimeout(() => {
      // It may have finished while the host was busy.
      this.#worker.readMessages();
      if (this.state !== 'starting') return;
      this.#worker.kill({ message: `${this.#phase} did not finish within ${formatDuration(startTimeoutMs)}` });
    }, startTimeoutMs);
  }

  get exited(): Promise<void> {
    return this.#worker.exited;
  }

  get costMs(): number {
    return this.#worker.channel.costMs;
  }

  get memoryBytes(): number {
    return this.#worker.channel.memoryBytes;
  }

  /** How many of its calls have not begun. */
  get backlog(): number {
    return idsBetween(this.#worker.channel.next, this.#end) + this.#outgoing.length;
  }

  /** Whether it may be given calls. After `recall` it may not, until it has skipped the recalled ones, and so is not blocked. */
  get isOpen(): boolean {
    if (this.#endAtRecall === this.#worker.channel.seen) this.#endAtRecall = undefined;
    return this.state === 'ready' && this.#endAtRecall === undefined;
  }

  post(message: ToThread): void {
    this.#worker.send(message);
  }

  /** The thread enforces `timeoutMs` itself. The timer here is for a `describe` that blocks the thread. */
  async inspect(question: DescribeRequest | undefined): Promise<Inspection> {
    const answered = new Promise<Inspection>((resolve, reject) => (this.inspecting = { resolve, reject }));
    await Promise.race([this.#started, answered]);
    this.post({ type: 'inspect', question });
    if (!question) return answered;
    const fault = { message: `describe did not finish within ${formatDuration(question.timeoutMs)}` };
    const timer = setTimeout(() => this.#worker.kill(fault), question.timeoutMs + GRACE_MS);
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
    this.#worker.send({ type: 'calls', firstId: this.#end, heads, inputs: inputs.buffer }, [inputs.buffer]);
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
    for (let id = this.#worker.channel.recall(this.#end); id !== this.#end; id = idAfter(id)) {
      recalled.push(this.calls.take(id) as PooledCall);
      this.#endAtRecall = this.#end;
    }
    return recalled;
  }

  /** Settles the calls whose outputs are in the shared channel. */
  collect(): void {
    this.#worker.channel.take(this.#finish);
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
    const { running } = this.#worker.channel;
    const isWanted = (call: PooledCall | undefined): boolean => call !== undefined && !call.abort;
    const fault = this.#watchdog.examine(now, () => ({
      wantedCallHoldsThread: running !== undefined && isWanted(this.calls.get(running)),
      hasWantedCalls: [...this.calls].some((call) => isWanted(call) && this.hasBegun(call)),
    }));
    if (fault) this.#worker.kill(fault);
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
    this.#timer = setTimeout(() => this.#worker.kill(fault), TEARDOWN_MS);
  }

  #receive(message: Exclude<FromThread, { type: 'fault' }>): void {
    if (message.type === 'output') this.#finish(message.id, message.output);
    else if (message.type === 'failure') this.#finish(message.id, message.failure);
    else if (message.type === 'heartbeat') this.calls.get(message.id)?.submitted.heartbeat(message.details);
    else if (message.type === 'hook') void this.#answerHook(message.id, message.serial, message.request);
    else if (message.type === 'pong') this.#watchdog.pong();
    else if (message.type === 'phase') this.#enter(message.phase);
    else if (message.type === 'ready') this.#ready();
    else if (message.type === 'inspected') this.#inspected(message.inspection);
    else this.#listener.onReport(message);
  }

  async #answerHook(id: number, serial: number, request: HookRequest): Promise<void> {
    const call = this.calls.get(id);
    const outcome = call && !call.abort ? await this.#listener.onHook(call, request) : CALL_ENDED;
    this.post({ type: 'hook-answer', serial, outcome });
  }

  #enter(phase: StartPhase): void {
    this.#phase = phase;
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
    const unbegun = this.recall();
    this.collect();
    const cause = fault ?? { message: 'its thread was closed' };
    this.inspecting?.reject(new StartError(cause));
    const failure = crashFailure(cause);
    for (const { id } of this.calls) this.#finish(id, failure);
    this.#listener.onExit(this, fault, unbegun);
  }
}

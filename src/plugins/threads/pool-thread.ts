import { InFlight } from '../../common/in-flight.ts';
import { formatDuration } from '../../common/quantities.ts';
import type { Failure, Outcome } from '../../envelope/failure.ts';
import { CALL_ENDED, crashFailure, type PoolOptions, StartError } from './pool.ts';
import type { PooledCall } from './pooled-call.ts';
import type {
  Fault,
  FromThread,
  HookRequest,
  Inspection,
  Origin,
  Question,
  Report,
  StartPhase,
  ToThread,
} from './protocol.ts';
import { idAfter, idsBetween } from './shared-channel.ts';
import { GRACE_MS, Watchdog } from './watchdog.ts';
import { WorkerThread } from './worker-thread.ts';

const TEARDOWN_MS = 5000;

export interface LaneListener {
  onReady(): void;
  /** A task no longer holds a place on the lane. */
  onTaskEnd(task: PooledCall): void;
  onReport(report: Report): void;
  onHook(task: PooledCall, request: HookRequest): Promise<Outcome>;
  /** The thread is gone. The tasks that it had not begun may go to another. */
  onExit(lane: Lane, fault: Fault | undefined, unbegun: PooledCall[]): void;
}

/** One thread of a pool, with the tasks that were sent to it. */
export class Lane {
  state: 'starting' | 'ready' | 'leaving' = 'starting';
  /** When it last had a task. */
  usedAt = Date.now();
  readonly tasks = new InFlight<PooledCall>();
  /** Set while the thread owes an inspection. */
  inspecting: { resolve(inspection: Inspection): void; reject(error: Error): void } | undefined;
  /** Resolves when it has imported the plugin, or has ended. */
  readonly loaded: Promise<void>;
  readonly #thread: WorkerThread;
  readonly #listener: LaneListener;
  readonly #watchdog = new Watchdog();
  readonly #started: Promise<void>;
  #onStarted = (): void => {};
  #onLoaded = (): void => {};
  #outgoing: PooledCall[] = [];
  #phase: StartPhase = 'import';
  #timer: NodeJS.Timeout;
  /** The id of the next task to be sent. */
  #end = 0;
  #endAtLastLook = 0;
  #endAtRecall: number | undefined;

  constructor(plan: PoolOptions, listener: LaneListener) {
    this.#listener = listener;
    this.#thread = new WorkerThread(plan, {
      onMessage: (message) => this.#receive(message),
      onDoorbell: () => this.collect(),
      onExit: (fault) => this.#exit(fault),
    });
    const { startTimeoutMs } = plan.bounds;
    this.#started = new Promise((resolve) => (this.#onStarted = resolve));
    this.loaded = new Promise((resolve) => (this.#onLoaded = resolve));
    this.#timer = setTimeout(() => {
      // It may have finished while the host was busy.
      this.#thread.readMessages();
      if (this.state !== 'starting') return;
      this.#thread.kill({ message: `${this.#phase} did not finish within ${formatDuration(startTimeoutMs)}` });
    }, startTimeoutMs);
  }

  get exited(): Promise<void> {
    return this.#thread.exited;
  }

  get costMs(): number {
    return this.#thread.board.costMs;
  }

  get memoryBytes(): number {
    return this.#thread.board.memoryBytes;
  }

  /** How many of its tasks have not begun. */
  get backlog(): number {
    return idsBetween(this.#thread.board.next, this.#end) + this.#outgoing.length;
  }

  /** Whether it may be given tasks. After a recall it may not, until its thread shows that it is running again. */
  get isOpen(): boolean {
    if (this.#endAtRecall === this.#thread.board.seen) this.#endAtRecall = undefined;
    return this.state === 'ready' && this.#endAtRecall === undefined;
  }

  tell(message: ToThread): void {
    this.#thread.send(message);
  }

  /** The thread keeps to the question's time by itself, unless `describe` blocks it. */
  async inspect(question: Question | undefined): Promise<Inspection> {
    const answered = new Promise<Inspection>((resolve, reject) => (this.inspecting = { resolve, reject }));
    await Promise.race([this.#started, answered]);
    this.tell({ type: 'inspect', question });
    if (!question) return answered;
    const fault = { message: `describe did not finish within ${formatDuration(question.timeoutMs)}` };
    const timer = setTimeout(() => this.#thread.kill(fault), question.timeoutMs + GRACE_MS);
    return answered.finally(() => clearTimeout(timer));
  }

  /** Adds a task to the batch that `send` sends. */
  add(task: PooledCall): void {
    task.id = idAfter(this.#end, this.#outgoing.length);
    this.tasks.add(task.id, task);
    this.#outgoing.push(task);
  }

  /** The inputs are copied into one buffer that is handed over; the host keeps its own in case it takes them back. */
  send(now: number): void {
    const batch = this.#outgoing;
    if (batch.length === 0) return;
    this.#outgoing = [];
    const inputs = Buffer.allocUnsafeSlow(batch.reduce((total, { job }) => total + job.input.length, 0));
    const heads: (number | Origin | undefined)[] = [];
    let offset = 0;
    for (const task of batch) {
      const { operation, deadline, input, origin } = task.job;
      task.sentAt = now;
      heads.push(operation, deadline, input.length, origin);
      inputs.set(input, offset);
      offset += input.length;
    }
    this.#thread.send({ type: 'calls', firstId: this.#end, heads, inputs: inputs.buffer }, [inputs.buffer]);
    this.#end = idAfter(this.#end, batch.length);
    this.usedAt = now;
  }

  /** Whether a task that was sent before the last look has still not begun. */
  lookIfBehind(): boolean {
    const isBehind = this.backlog > idsBetween(this.#endAtLastLook, this.#end);
    this.#endAtLastLook = this.#end;
    return isBehind;
  }

  hasBegun(task: PooledCall): boolean {
    return idsBetween(task.id, this.#end) > this.backlog;
  }

  /** Takes back every task that has not begun. */
  recall(): PooledCall[] {
    const recalled: PooledCall[] = [];
    for (let id = this.#thread.board.recall(this.#end); id !== this.#end; id = idAfter(id)) {
      recalled.push(this.tasks.take(id) as PooledCall);
      this.#endAtRecall = this.#end;
    }
    return recalled;
  }

  /** Settles the tasks whose outputs are on the board. */
  collect(): void {
    this.#thread.board.take(this.#finish);
  }

  /** Tells the handler of a task that has begun to stop. */
  abort(task: PooledCall, reason: Failure, now: number): void {
    task.abort = { reason, at: now };
    this.#watchdog.suspect(task.id, now);
    this.tell({ type: 'abort', id: task.id, reason });
  }

  /** Gives up on a handler that was told to stop and has not. Its thread goes on, unless the handler blocks it. */
  abandon(task: PooledCall, reason: Failure): void {
    task.settle(reason);
    this.tasks.take(task.id);
    this.#listener.onTaskEnd(task);
  }

  /** Ends the thread if it is frozen. */
  watch(now: number): void {
    if (this.state !== 'ready') return;
    const { running } = this.#thread.board;
    const isWanted = (task: PooledCall | undefined): boolean => task !== undefined && !task.abort;
    const fault = this.#watchdog.examine(now, () => ({
      wantedCallHoldsThread: running !== undefined && isWanted(this.tasks.get(running)),
      hasWantedCalls: [...this.tasks].some((task) => isWanted(task) && this.hasBegun(task)),
    }));
    if (fault) this.#thread.kill(fault);
    else if (this.#watchdog.takePing(now)) this.tell({ type: 'ping' });
  }

  /** Whether a handler that was told to stop may still be running. */
  get hasSuspects(): boolean {
    return this.#watchdog.hasSuspects;
  }

  /** Has the thread run `teardown` and end. */
  leave(): void {
    if (this.state === 'leaving') return;
    this.state = 'leaving';
    this.tell({ type: 'leave' });
    clearTimeout(this.#timer);
    const fault = { message: `teardown did not finish within ${formatDuration(TEARDOWN_MS)}` };
    this.#timer = setTimeout(() => this.#thread.kill(fault), TEARDOWN_MS);
  }

  #receive(message: Exclude<FromThread, { type: 'fault' }>): void {
    if (message.type === 'output') this.#finish(message.id, message.output);
    else if (message.type === 'failure') this.#finish(message.id, message.failure);
    else if (message.type === 'heartbeat') this.tasks.get(message.id)?.job.heartbeat(message.details);
    else if (message.type === 'hook') void this.#answerHook(message.id, message.serial, message.request);
    else if (message.type === 'pong') this.#watchdog.pong();
    else if (message.type === 'phase') this.#enter(message.phase);
    else if (message.type === 'ready') this.#ready();
    else if (message.type === 'inspected') this.#inspected(message.inspection);
    else this.#listener.onReport(message);
  }

  async #answerHook(id: number, serial: number, request: HookRequest): Promise<void> {
    const task = this.tasks.get(id);
    const outcome = task && !task.abort ? await this.#listener.onHook(task, request) : CALL_ENDED;
    this.tell({ type: 'hook-answer', serial, outcome });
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
    const task = this.tasks.take(id);
    if (!task) return;
    this.#listener.onTaskEnd(task);
    task.settle(outcome);
  };

  #exit(fault: Fault | undefined): void {
    clearTimeout(this.#timer);
    this.#onLoaded();
    const unbegun = this.recall();
    this.collect();
    const cause = fault ?? { message: 'its thread was closed' };
    this.inspecting?.reject(new StartError(cause));
    const failure = crashFailure(cause);
    for (const { id } of this.tasks) this.#finish(id, failure);
    this.#listener.onExit(this, fault, unbegun);
  }
}

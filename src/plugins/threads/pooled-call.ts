import { setMaxListeners } from 'node:events';
import { type Failure, isFailure, type Outcome } from '../../envelope/failure.ts';
import type { Call, CallHandle } from './pool.ts';
import type { HookRequest } from './protocol.ts';
import { GRACE_MS } from './watchdog.ts';

/** A job inside a thread pool: waiting in its queue, or sent to one of its threads. */
export class PooledCall implements CallHandle {
  readonly job: Call;
  readonly #onCancel: (task: PooledCall, reason: Failure) => void;
  /** Its number on the thread that it was last sent to. */
  id = 0;
  sentAt = 0;
  isSettled = false;
  /** How long its handler has to end after it is told to stop. */
  graceMs: number;
  /** When to say next that it is still waiting. */
  beatAt: number;
  hasWaited = false;
  /** Why its handler was told to stop, and when. */
  abort: { readonly reason: Failure; readonly at: number } | undefined;

  constructor(job: Call, onCancel: (task: PooledCall, reason: Failure) => void) {
    this.job = job;
    this.#onCancel = onCancel;
    this.graceMs = job.graceMs ?? GRACE_MS;
    this.beatAt = job.beatEveryMs === undefined ? Infinity : Date.now() + job.beatEveryMs;
  }

  /** One that has waited gets a last beat once it has begun, so that its handler has the whole of its time. */
  beatIfDue(now: number, hasBegun: boolean): void {
    if (now < this.beatAt) return;
    this.hasWaited ||= !hasBegun;
    this.beatAt = hasBegun ? Infinity : now + this.job.beatEveryMs!;
    if (this.hasWaited && !this.isSettled) this.job.heartbeat();
  }

  cancel(reason: Failure): void {
    if (!this.isSettled && !this.abort) this.#onCancel(this, reason);
  }

  /** Only the first outcome counts. A handler that was told to stop fails for that reason, unless its error is final. */
  settle(outcome: Outcome): void {
    if (this.isSettled) return;
    this.isSettled = true;
    if (this.abort && this.job.graceMs !== undefined)
      return this.job.settle(lateOutcome(outcome, this.abort.reason), this.sentAt);
    const wasStopped = this.abort && isFailure(outcome) && ['handler-error', 'plugin-crashed'].includes(outcome.code);
    this.job.settle(wasStopped ? (this.abort?.reason ?? outcome) : outcome, this.sentAt);
  }
}

/** Its thread has told an error that came of the stop from one that is the handler's own. */
function lateOutcome(outcome: Outcome, reason: Failure): Outcome {
  if (!isFailure(outcome)) return outcome;
  if (outcome === reason) return { ...reason, handler: 'abandoned' };
  const wasStopped = outcome.code === 'plugin-crashed' || (outcome.code === 'handler-error' && outcome.handler);
  return wasStopped ? { ...reason, handler: 'interrupted' } : outcome;
}

/** Tasks that wait for a thread, oldest first. Taking one from the front moves none of the others. */
export class TaskQueue {
  #tasks: PooledCall[] = [];
  #front = 0;
  /** The size of their inputs together. */
  bytes = 0;

  get length(): number {
    return this.#tasks.length - this.#front;
  }

  get first(): PooledCall | undefined {
    return this.#tasks[this.#front];
  }

  get tasks(): PooledCall[] {
    return this.#tasks.slice(this.#front);
  }

  push(task: PooledCall): void {
    this.#tasks.push(task);
    this.bytes += task.job.input.length;
  }

  shift(): void {
    this.bytes -= this.first?.job.input.length ?? 0;
    this.#front += 1;
    if (this.#front * 2 < this.#tasks.length) return;
    this.#tasks = this.#tasks.slice(this.#front);
    this.#front = 0;
  }

  /** Puts tasks that came back from a thread at the front, since they are the oldest. */
  restore(tasks: readonly PooledCall[]): void {
    if (tasks.length > 0) this.#replace([...tasks, ...this.#tasks.slice(this.#front)]);
  }

  /** Takes out, and gives, the tasks that match. */
  remove(matches: (task: PooledCall) => boolean): PooledCall[] {
    const waiting = this.#tasks.slice(this.#front);
    const removed = waiting.filter(matches);
    if (removed.length > 0) this.#replace(waiting.filter((task) => !matches(task)));
    return removed;
  }

  #replace(tasks: PooledCall[]): void {
    this.#tasks = tasks;
    this.#front = 0;
    this.bytes = tasks.reduce((total, { job }) => total + job.input.length, 0);
  }
}

/**
 * The tasks of a pool whose handlers are waiting for a hook. They take none of the plugin's `concurrency`, since the
 * hook's binding may call the same plugin, and would otherwise wait for the very call that waits for it.
 */
export class HookWaits {
  readonly #waits = new Map<PooledCall, { count: number; left: AbortController }>();

  /** The task has been told to stop, or has ended. */
  giveUp(task: PooledCall): void {
    if (this.#waits.size === 0) return;
    this.#waits.get(task)?.left.abort();
    this.#waits.delete(task);
  }

  get size(): number {
    return this.#waits.size;
  }

  async wait(task: PooledCall, request: HookRequest): Promise<Outcome> {
    const waits = this.#waits.get(task) ?? { count: 0, left: new AbortController() };
    setMaxListeners(0, waits.left.signal);
    this.#waits.set(task, waits);
    waits.count += 1;
    const outcome = await task.job.callHook(request, waits.left.signal);
    waits.count -= 1;
    if (waits.count === 0 && this.#waits.get(task) === waits) this.#waits.delete(task);
    return outcome;
  }
}

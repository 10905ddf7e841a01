import { setMaxListeners } from 'node:events';
import { type Failure, isFailure, type Outcome } from '../../common/failure.ts';
import type { Call, CallHandle } from './pool.ts';
import type { HookRequest } from './protocol.ts';
import { GRACE_MS } from './watchdog.ts';

/** A submitted call inside a `ThreadPool`: waiting in its queue, or sent to one of its threads. */
export class PooledCall implements CallHandle {
  readonly submitted: Call;
  readonly #onCancel: (call: PooledCall, reason: Failure) => void;
  /** Its number on the thread that it was last sent to. */
  id = 0;
  sentAt = 0;
  isSettled = false;
  /** How long its handler has to end after it is told to stop. */
  graceMs: number;
  /** When to send the next heartbeat on behalf of a call that has not begun. */
  beatAt: number;
  hasWaited = false;
  /** Set once another pool has taken it over. */
  moved: CallHandle | undefined;
  /** Why its handler was told to stop, and when. */
  abort: { readonly reason: Failure; readonly at: number } | undefined;

  constructor(submitted: Call, onCancel: (call: PooledCall, reason: Failure) => void) {
    this.submitted = submitted;
    this.#onCancel = onCancel;
    this.graceMs = submitted.graceMs ?? GRACE_MS;
    this.beatAt = submitted.beatEveryMs === undefined ? Infinity : Date.now() + submitted.beatEveryMs;
  }

  /** A call that has waited gets a last heartbeat when it begins, so that its handler has the whole heartbeat time-out. */
  beatIfDue(now: number, hasBegun: boolean): void {
    if (now < this.beatAt) return;
    this.hasWaited ||= !hasBegun;
    this.beatAt = hasBegun ? Infinity : now + this.submitted.beatEveryMs!;
    if (this.hasWaited && !this.isSettled) this.submitted.heartbeat();
  }

  cancel(reason: Failure): void {
    if (this.moved) this.moved.cancel(reason);
    else if (!this.isSettled && !this.abort) this.#onCancel(this, reason);
  }

  /** Only the first outcome counts. A handler that was told to stop fails for that reason, unless its error is final. */
  settle(outcome: Outcome): void {
    if (this.isSettled) return;
    this.isSettled = true;
    if (this.abort && this.submitted.graceMs !== undefined)
      return this.submitted.settle(lateOutcome(outcome, this.abort.reason), this.sentAt);
    const wasStopped = this.abort && isFailure(outcome) && ['handler-error', 'plugin-crashed'].includes(outcome.code);
    this.submitted.settle(wasStopped ? (this.abort?.reason ?? outcome) : outcome, this.sentAt);
  }
}

/** The outcome of a call that was told to stop. Its thread sets `handler` on an error that the abort caused. */
function lateOutcome(outcome: Outcome, reason: Failure): Outcome {
  if (!isFailure(outcome)) return outcome;
  if (outcome === reason) return { ...reason, handler: 'abandoned' };
  const wasStopped = outcome.code === 'plugin-crashed' || (outcome.code === 'handler-error' && outcome.handler);
  return wasStopped ? { ...reason, handler: 'interrupted' } : outcome;
}

/** Calls that wait for a thread, oldest first. Taking one from the front moves none of the others. */
export class CallQueue {
  #calls: PooledCall[] = [];
  #front = 0;
  /** The size of their inputs together. */
  bytes = 0;

  get length(): number {
    return this.#calls.length - this.#front;
  }

  get first(): PooledCall | undefined {
    return this.#calls[this.#front];
  }

  get calls(): PooledCall[] {
    return this.#calls.slice(this.#front);
  }

  push(call: PooledCall): void {
    this.#calls.push(call);
    this.bytes += call.submitted.input.length;
  }

  shift(): void {
    this.bytes -= this.first?.submitted.input.length ?? 0;
    this.#front += 1;
    if (this.#front * 2 < this.#calls.length) return;
    this.#calls = this.#calls.slice(this.#front);
    this.#front = 0;
  }

  /** Puts calls that came back from a thread at the front, since they are the oldest. */
  restore(calls: readonly PooledCall[]): void {
    if (calls.length > 0) this.#replace([...calls, ...this.calls]);
  }

  /** Takes out, and gives, the calls that match. */
  remove(matches: (call: PooledCall) => boolean): PooledCall[] {
    const waiting = this.calls;
    const removed = waiting.filter(matches);
    if (removed.length > 0) this.#replace(waiting.filter((call) => !matches(call)));
    return removed;
  }

  #replace(calls: PooledCall[]): void {
    this.#calls = calls;
    this.#front = 0;
    this.bytes = calls.reduce((total, { submitted }) => total + submitted.input.length, 0);
  }
}

/**
 * The calls of a pool whose handlers are waiting for a hook. They take none of the plugin's `concurrency`, since the
 * hook's binding may call the same plugin, and would otherwise wait for the very call that waits for it.
 */
export class HookWaits {
  readonly #waits = new Map<PooledCall, { count: number; cancel: AbortController }>();

  /** The call has been told to stop, or has ended. */
  giveUp(call: PooledCall): void {
    if (this.#waits.size === 0) return;
    this.#waits.get(call)?.cancel.abort();
    this.#waits.delete(call);
  }

  get size(): number {
    return this.#waits.size;
  }

  async wait(call: PooledCall, request: HookRequest): Promise<Outcome> {
    const waits = this.#waits.get(call) ?? { count: 0, cancel: new AbortController() };
    setMaxListeners(0, waits.cancel.signal);
    this.#waits.set(call, waits);
    waits.count += 1;
    const outcome = await call.submitted.callHook(request, waits.cancel.signal);
    waits.count -= 1;
    if (waits.count === 0 && this.#waits.get(call) === waits) this.#waits.delete(call);
    return outcome;
  }
}

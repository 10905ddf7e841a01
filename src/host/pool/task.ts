import { type Failure, isFailure, type Outcome } from '../../envelope/failure.ts';
import type { Job, Ticket } from './pool.ts';
import { GRACE_MS } from './watchdog.ts';

/** A job inside a thread pool: waiting in its queue, or sent to one of its threads. */
export class Task implements Ticket {
  readonly job: Job;
  readonly #onCancel: (task: Task, reason: Failure) => void;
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

  constructor(job: Job, onCancel: (task: Task, reason: Failure) => void) {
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

import { type Failure, isFailure, type Outcome } from '../../envelope/failure.ts';
import type { Job, Ticket } from './pool.ts';

/** A job inside a thread pool: waiting in its queue, or sent to one of its threads. */
export class Task implements Ticket {
  readonly job: Job;
  readonly #onCancel: (task: Task, reason: Failure) => void;
  /** Its number on the thread that it was last sent to. */
  id = 0;
  sentAt = 0;
  isSettled = false;
  /** Why its handler was told to stop, and when. */
  abort: { readonly reason: Failure; readonly at: number } | undefined;

  constructor(job: Job, onCancel: (task: Task, reason: Failure) => void) {
    this.job = job;
    this.#onCancel = onCancel;
  }

  cancel(reason: Failure): void {
    if (!this.isSettled && !this.abort) this.#onCancel(this, reason);
  }

  /** Only the first outcome counts. A handler that was told to stop fails for that reason, unless its error is final. */
  settle(outcome: Outcome): void {
    if (this.isSettled) return;
    this.isSettled = true;
    const wasStopped = this.abort && isFailure(outcome) && ['handler-error', 'plugin-crashed'].includes(outcome.code);
    this.job.settle(wasStopped ? (this.abort?.reason ?? outcome) : outcome, this.sentAt);
  }
}

import { type Failure, isFailure, type Outcome } from '../../common/failure.ts';
import { MAX_TIMER_MS, REAL_TIMERS, type Timers } from '../../common/timers.ts';
import type { CallHandle } from '../../plugins/threads/pool.ts';
import { GRACE_MS } from '../../plugins/threads/watchdog.ts';
import type { CallRequest, Dispatcher } from '../dispatcher.ts';
import type { Served } from '../registry.ts';
import { type AttemptEnd, LATE_MS, stateOf } from './attempt-end.ts';

export const LATE: Failure = { code: 'deadline', message: 'the handler did not finish before the deadline' };

export interface EndListener {
  /** Called once, when `Dispatcher.dispatch` would. */
  onOutcome(outcome: Outcome, end: AttemptEnd<Uint8Array>): void;
  /** Called once, if the end was `running` then. */
  onLateEnd(end: AttemptEnd<Uint8Array>): void;
}

/** An attempt that fails at its deadline like any other, and whose handler is still followed to its end. */
export class UndoableAttempt implements CallHandle {
  readonly #listener: EndListener;
  readonly #deadline: number;
  readonly #handle: CallHandle;
  readonly #timers: Timers;
  readonly #cancels: (() => void)[] = [];
  #hasOutcome = false;

  constructor(
    dispatcher: Pick<Dispatcher, 'dispatch'>,
    served: Served,
    request: CallRequest,
    listener: EndListener,
    timers = REAL_TIMERS,
  ) {
    const timeoutMs = request.timeoutMs ?? served.activity.startToCloseMs;
    this.#listener = listener;
    this.#timers = timers;
    this.#deadline = timers.now() + timeoutMs;
    this.#giveUpAfter(timeoutMs, LATE);
    // The next attempt has the heartbeats to itself.
    const onHeartbeat = (details?: string): void => {
      if (!this.#hasOutcome) request.onHeartbeat?.(details);
    };
    this.#handle = dispatcher.dispatch(served, { ...request, onHeartbeat, graceMs: LATE_MS }, (outcome) =>
      this.#end(outcome),
    );
  }

  cancel(reason: Failure): void {
    if (!this.#hasOutcome) this.#giveUpAfter(GRACE_MS, reason);
    this.#handle.cancel(reason);
  }

  #giveUpAfter(ms: number, reason: Failure): void {
    if (ms <= MAX_TIMER_MS) this.#cancels.push(this.#timers.after(ms, () => this.#tell(reason, { state: 'running' })));
  }

  #end(outcome: Outcome): void {
    const end: AttemptEnd<Uint8Array> = isFailure(outcome)
      ? { state: outcome.handler ?? stateOf(outcome.code) }
      : { state: 'done', output: outcome };
    if (this.#hasOutcome) this.#listener.onLateEnd(end);
    else this.#tell(!isFailure(outcome) && this.#timers.now() >= this.#deadline ? LATE : outcome, end);
  }

  #tell(outcome: Outcome, end: AttemptEnd<Uint8Array>): void {
    this.#hasOutcome = true;
    for (const cancel of this.#cancels) cancel();
    this.#listener.onOutcome(outcome, end);
  }
}

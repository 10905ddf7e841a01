// Decides when a thread is frozen. The host pings it, and an unanswered ping means that some code holds it. That alone
// is no fault: a handler may compute until its deadline. The thread is ended only when nobody wants what it is doing:
//
// - A handler was told to stop a grace ago, has not ended, and the thread has been silent for as long. The exception is
//   a thread known to be held by another call that is still wanted, which has its own deadline.
// - No wanted call has begun on it at all, and it has been silent for much longer: a timer of the plugin's has run away.
import { formatDuration } from '../../common/quantities.ts';
import type { Fault } from './protocol.ts';

/** How long a handler has to end after its signal aborts. */
export const GRACE_MS = 1000;

const STRAY_WORK_MS = 10_000;
const PING_INTERVAL_MS = 1000;

/** A handler that neither ends nor blocks in this time is waiting for something that will never come. */
const SUSPICION_MS = 30_000;

export interface Work {
  readonly wantedCallHoldsThread: boolean;
  readonly hasWantedCalls: boolean;
}

export class Watchdog {
  /** When each handler that has not ended was told to stop, oldest first. */
  readonly #suspects = new Map<number, number>();
  #nextPingAt = 0;
  #silentSince: number | undefined;

  get hasSuspects(): boolean {
    return this.#suspects.size > 0;
  }

  suspect(id: number, now: number): void {
    this.#suspects.set(id, now);
    this.#nextPingAt = now;
  }

  clear(id: number): void {
    this.#suspects.delete(id);
  }

  /** Whether to send a ping now. */
  takePing(now: number): boolean {
    if (this.#silentSince !== undefined || now < this.#nextPingAt) return false;
    this.#silentSince = now;
    this.#nextPingAt = now + PING_INTERVAL_MS;
    return true;
  }

  pong(): void {
    const pingedAt = this.#silentSince ?? 0;
    this.#silentSince = undefined;
    for (const [id, since] of this.#suspects) {
      if (pingedAt - since > SUSPICION_MS) this.#suspects.delete(id);
    }
  }

  /** The reason to end the thread, if there is one. */
  examine(now: number, work: () => Work): Fault | undefined {
    const silentMs = now - (this.#silentSince ?? now);
    if (silentMs < GRACE_MS) return undefined;
    const { wantedCallHoldsThread, hasWantedCalls } = work();
    if (wantedCallHoldsThread) {
      // The suspects get their grace once the thread is free to hear the abort.
      this.#silentSince = now;
      return undefined;
    }
    const [suspectedAt = now] = this.#suspects.values();
    if (now - suspectedAt >= GRACE_MS) {
      return { message: `a handler still blocked its thread ${formatDuration(GRACE_MS)} after it was told to stop` };
    }
    if (hasWantedCalls || silentMs < STRAY_WORK_MS) return undefined;
    return { message: `code outside any call blocked its thread for ${formatDuration(STRAY_WORK_MS)}` };
  }
}

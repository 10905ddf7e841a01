import type { Failure } from '../../common/failure.ts';
import { formatDuration } from '../../common/quantities.ts';
import { Clock } from '../../plugins/threads/watchdog.ts';

/** The longest that an attempt waits for its turn without the host saying so. */
const MAX_BEAT_EVERY_MS = 1000;

export function beatInterval(limitMs: number): number {
  return Math.min(limitMs / 3, MAX_BEAT_EVERY_MS);
}

/** Holds one attempt to its heartbeat time-out, so that a silent one gives up its place. */
export class HeartbeatLimit {
  /** While the call waits for a thread, the pool beats for it this often. */
  readonly beatEveryMs: number;
  readonly #limitMs: number;
  readonly #clock: Clock;
  #beatAt = Date.now();

  constructor(limitMs: number, onSilence: (failure: Failure) => void) {
    const message = `no heartbeat came for ${formatDuration(limitMs)}; call ctx.heartbeat() more often`;
    this.beatEveryMs = beatInterval(limitMs);
    this.#limitMs = limitMs;
    this.#clock = new Clock(() => (this.#leftMs > 0 ? this.#watch() : onSilence({ code: 'deadline', message })));
    this.#watch();
  }

  beat(): void {
    this.#beatAt = Date.now();
  }

  stop(): void {
    this.#clock.stop();
  }

  get #leftMs(): number {
    return this.#beatAt + this.#limitMs - Date.now();
  }

  /** A timer of Node's cannot be set for much more than 24 days. */
  #watch(): void {
    this.#clock.tickWithin(Math.min(this.#leftMs, 86_400_000));
  }
}

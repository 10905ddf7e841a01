import { setTimeout as sleep } from 'node:timers/promises';

/** Node fires a longer timer at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** The time as attempts see it. The test kit has a virtual one. */
export interface Timers {
  now(): number;
  /** Gives the function that cancels the timer. */
  after(ms: number, ring: () => void): () => void;
}

export const REAL_TIMERS: Timers = {
  now: () => Date.now(),
  after(ms, ring) {
    const timer = setTimeout(ring, ms);
    return () => clearTimeout(timer);
  },
};

/** Waits for some work, but no longer than this. */
export async function within(ms: number, work: Promise<unknown> | undefined): Promise<void> {
  const done = new AbortController();
  await Promise.race([work, sleep(ms, undefined, { signal: done.signal }).catch(() => {})]);
  done.abort();
}

/** A timer that rings once, by the earliest time that anyone has asked for, and after `MAX_TIMER_MS` at the latest. */
export class Clock {
  readonly #onTick: () => void;
  #timer: NodeJS.Timeout | undefined;
  #immediate: NodeJS.Immediate | undefined;
  #dueAt = Infinity;

  constructor(onTick: () => void) {
    this.#onTick = onTick;
  }

  tickWithin(ms: number): void {
    const delayMs = Math.min(Math.max(ms, 0), MAX_TIMER_MS);
    const dueAt = performance.now() + delayMs;
    if (dueAt >= this.#dueAt) return;
    this.stop();
    this.#dueAt = dueAt;
    // Messages that came in while the host was busy are read first, so that its own delay is not blamed on others.
    this.#timer = setTimeout(() => (this.#immediate = setImmediate(this.#ring)), delayMs);
  }

  stop(): void {
    clearTimeout(this.#timer);
    clearImmediate(this.#immediate);
    this.#dueAt = Infinity;
  }

  readonly #ring = (): void => {
    this.stop();
    this.#onTick();
  };
}

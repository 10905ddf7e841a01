import type { Failure } from './failure.ts';

/** A body up to this size is not counted. The number of connections bounds those. */
export const FREE_BYTES = 16 * 1024;

export const NO_ROOM: Failure = {
  code: 'overloaded',
  message: 'the host is holding as many large bodies as it can',
  retryAfterMs: 2000,
};

/** Bodies over this size may take only `LARGE_SHARE` of the budget together. */
const ORDINARY_BYTES = 1024 * 1024;
const LARGE_SHARE = 3 / 4;
const MAX_WAITING = 1000;
const MAX_WAIT_MS = 30_000;

/** Gives bytes back to their budget. Only the first call counts. */
export type Release = () => void;

export const NOTHING_HELD: Release = () => {};

interface Waiter {
  readonly bytes: number;
  readonly end: (release: Release | undefined) => void;
}

/** Bounds the bytes that are in memory for one source of work. Waiters are admitted smallest first. */
export class ByteBudget {
  readonly limit: number;
  readonly #onRefusal: () => void;
  readonly #waiting: Waiter[] = [];
  #taken = 0;
  #unsent = 0;

  constructor(limit: number, onRefusal: () => void = () => {}) {
    this.limit = limit;
    this.#onRefusal = onRefusal;
  }

  get isExceeded(): boolean {
    return this.#taken + this.#unsent > this.limit;
  }

  get hasWaiters(): boolean {
    return this.#waiting.length > 0;
  }

  /** The bytes of the answers that their callers have yet to read. */
  setUnsent(bytes: number): void {
    this.#unsent = bytes;
    this.#admit();
  }

  /** For bytes that are in memory already. */
  take(bytes: number): Release {
    let held = bytes;
    this.#taken += held;
    return () => {
      this.#taken -= held;
      held = 0;
      this.#admit();
    };
  }

  /** For a caller that cannot be made to wait. */
  takeOrRefuse(bytes: number): Release | undefined {
    if (this.#fits(bytes)) return this.take(bytes);
    this.#onRefusal();
    return undefined;
  }

  /**
   * Calls `onTurn` once, perhaps before it returns: with nothing if there is no room in time. The function that it gives
   * ends the waiting, and `onTurn` is then not called.
   */
  wait(bytes: number, onTurn: (release: Release | undefined) => void): () => void {
    if (this.#fits(bytes) || this.#waiting.length >= MAX_WAITING) {
      onTurn(this.takeOrRefuse(bytes));
      return () => {};
    }
    const leave = (): void => {
      clearTimeout(timer);
      if (this.#waiting.includes(waiter)) this.#waiting.splice(this.#waiting.indexOf(waiter), 1);
    };
    const end = (release: Release | undefined): void => {
      leave();
      onTurn(release);
    };
    const waiter = { bytes, end };
    const timer = setTimeout(() => end(this.takeOrRefuse(bytes)), MAX_WAIT_MS);
    this.#waiting.splice(this.#waiting.findLastIndex((each) => each.bytes <= bytes) + 1, 0, waiter);
    return leave;
  }

  #admit(): void {
    for (let next = this.#waiting[0]; next && this.#fits(next.bytes); next = this.#waiting[0])
      next.end(this.take(next.bytes));
  }

  /** A body larger than its share fits when the budget is nearly unused, or it would never fit. */
  #fits(bytes: number): boolean {
    const used = this.#taken + this.#unsent;
    if (bytes <= ORDINARY_BYTES) return used + bytes <= this.limit || used === 0;
    return used + bytes <= this.limit * LARGE_SHARE || used <= this.limit * (1 - LARGE_SHARE);
  }
}

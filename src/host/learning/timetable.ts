const RETRY_MS = { first: 500, longest: 30_000 };

/** However often a plugin asks, lessons are at least this far apart. */
const LEAST_GAP_MS = 500;

/** The longest that a timer can wait. */
const MAX_DELAY_MS = 2 ** 31 - 1;

/** When a plugin is described next: at its interval, soon after it asks, and ever later while something is down. */
export class Timetable {
  readonly #intervalMs: number;
  readonly #onDue: () => void;
  #timer: NodeJS.Timeout | undefined;
  #dueAt = Infinity;
  #retries = 0;
  #isStopped = false;

  constructor(intervalMs: number | undefined, onDue: () => void) {
    this.#intervalMs = intervalMs ?? Infinity;
    this.#onDue = onDue;
  }

  asked(): void {
    this.#within(LEAST_GAP_MS);
  }

  succeeded(): void {
    this.#retries = 0;
    this.#within(this.#intervalMs);
  }

  /** Replaces whatever was planned, so that a plugin which asks as it fails does not hurry the retries. */
  failed(): void {
    this.#dueAt = Infinity;
    this.#within(Math.min(RETRY_MS.first * 2 ** this.#retries, RETRY_MS.longest, this.#intervalMs));
    this.#retries += 1;
  }

  stop(): void {
    this.#isStopped = true;
    clearTimeout(this.#timer);
  }

  #within(delayMs: number): void {
    const dueAt = performance.now() + delayMs;
    if (this.#isStopped || dueAt >= this.#dueAt) return;
    this.#dueAt = dueAt;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(
      () => {
        this.#dueAt = Infinity;
        this.#onDue();
      },
      Math.min(delayMs, MAX_DELAY_MS),
    );
  }
}

export interface BackoffPolicy {
  readonly initialMs: number;
  readonly maxMs: number;
  /** Default: 2. */
  readonly backoff?: number;
}

/** The delay after `failures` failures in a row: none before the first, then `initialMs`, growing up to `maxMs`. */
export function backoffMs({ initialMs, maxMs, backoff = 2 }: BackoffPolicy, failures: number): number {
  return failures === 0 ? 0 : Math.min(initialMs * backoff ** (failures - 1), maxMs);
}

const RESTARTS: BackoffPolicy = { initialMs: 50, maxMs: 2000 };
const FORGET_AFTER_MS = 10_000;

/** When a plugin may be started again: at once after a lone crash, and ever later, up to 2 s, while it keeps crashing. */
export class Backoff {
  #crashes = 0;
  #notBefore = 0;

  get remainingMs(): number {
    return Math.max(0, this.#notBefore - performance.now());
  }

  crashed(): void {
    const now = performance.now();
    if (now - this.#notBefore > FORGET_AFTER_MS) this.#crashes = 0;
    this.#notBefore = now + backoffMs(RESTARTS, this.#crashes++);
  }
}

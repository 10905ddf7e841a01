const FIRST_DELAY_MS = 50;
const LONGEST_DELAY_MS = 2000;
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
    const delay = this.#crashes === 0 ? 0 : FIRST_DELAY_MS * 2 ** (this.#crashes - 1);
    this.#notBefore = now + Math.min(delay, LONGEST_DELAY_MS);
    this.#crashes += 1;
  }
}

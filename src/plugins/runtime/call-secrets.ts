import { MAX_TEXT_LENGTH } from '../limits.ts';

const ENDED_CALLS_KEPT = 100;

/**
 * The secrets that calls have brought into a thread. What a plugin prints, or crashes with, cannot be traced to one
 * call, so it is masked with those of all that run, and of the last few, whose timers and promises may outlive them.
 */
export class CallSecrets {
  readonly #running = new Set<readonly string[]>();
  readonly #ended: (readonly string[])[] = [];

  get all(): string[] {
    return [...new Set([...this.#running, ...this.#ended].flat())];
  }

  hold(secrets: readonly string[]): void {
    if (secrets.length > 0) this.#running.add(secrets);
  }

  release(secrets: readonly string[]): void {
    if (!this.#running.delete(secrets)) return;
    // Large ones are let go, so that the memory which ended calls hold is bounded.
    const size = secrets.reduce((sum, { length }) => sum + length, 0);
    if (size <= MAX_TEXT_LENGTH) this.#ended.push(secrets);
    if (this.#ended.length > ENDED_CALLS_KEPT) this.#ended.shift();
  }
}

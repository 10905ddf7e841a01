/** Most callers are answered well within this. */
const ARM_AFTER_MS = 100;

/** `setTimeout`, for a wait that seldom lasts: it gets a timer of its own only if it outlives the next few moments. */
export class TimeLimit {
  static #unarmed: TimeLimit[] = [];
  readonly #endsAt: number;
  #onExpiry: (() => void) | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(ms: number, onExpiry: () => void) {
    this.#endsAt = performance.now() + ms;
    this.#onExpiry = onExpiry;
    if (ms <= ARM_AFTER_MS) this.#arm();
    else if (TimeLimit.#unarmed.push(this) === 1) setTimeout(TimeLimit.#armAll, ARM_AFTER_MS);
  }

  static #armAll(this: void): void {
    for (const limit of TimeLimit.#unarmed.splice(0)) limit.#arm();
  }

  lift(): void {
    clearTimeout(this.#timer);
    this.#onExpiry = this.#timer = undefined;
  }

  #arm(): void {
    if (this.#onExpiry) this.#timer = setTimeout(this.#onExpiry, this.#endsAt - performance.now());
  }
}

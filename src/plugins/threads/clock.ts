/** A timer that rings once, by the earliest time that anyone has asked for. */
export class Clock {
  readonly #onTick: () => void;
  #timer: NodeJS.Timeout | undefined;
  #immediate: NodeJS.Immediate | undefined;
  #dueAt = Infinity;

  constructor(onTick: () => void) {
    this.#onTick = onTick;
  }

  tickWithin(ms: number): void {
    const dueAt = performance.now() + ms;
    if (dueAt >= this.#dueAt) return;
    this.stop();
    this.#dueAt = dueAt;
    // Messages that came in while the host was busy are read first, so that its own delay is not blamed on a thread.
    this.#timer = setTimeout(() => (this.#immediate = setImmediate(this.#ring)), Math.max(ms, 0));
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

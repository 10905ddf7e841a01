/** Temporal takes 4 MB in a message and 2,000 pending activities in a run. */
const MAX_BYTES = 2 * 1024 * 1024;
const MAX_CALLS = 1000;

/**
 * Bounds the calls in flight by their size and their number, and lets them through in the order of their coming. The
 * calls that one workflow task starts travel in one message, and all of them are in flight when it is sent.
 */
export class Gate {
  readonly #waiting: { bytes: number; admit: () => void }[] = [];
  #bytes = 0;
  #calls = 0;

  async pass<T>(bytes: number, call: () => Promise<T>): Promise<T> {
    await new Promise<void>((admit) => {
      this.#waiting.push({ bytes, admit });
      this.#admit();
    });
    try {
      return await call();
    } finally {
      this.#bytes -= bytes;
      this.#calls -= 1;
      this.#admit();
    }
  }

  #admit(): void {
    for (let next = this.#waiting[0]; next; next = this.#waiting[0]) {
      if (this.#calls > 0 && (this.#calls >= MAX_CALLS || this.#bytes + next.bytes > MAX_BYTES)) return;
      this.#bytes += next.bytes;
      this.#calls += 1;
      this.#waiting.shift()?.admit();
    }
  }
}

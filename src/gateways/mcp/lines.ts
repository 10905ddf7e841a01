const NEWLINE = 0x0a;
const KEPT_BYTES = 64;

/** What is left of a line that was over the limit. */
export interface Overlong {
  readonly start: string;
  readonly end: string;
}

/** Cuts a stream of bytes into lines. It never holds more than the limit and one chunk. */
export class Lines {
  readonly #maxBytes: number;
  #held: Uint8Array[] = [];
  #length = 0;
  #start: string | undefined;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  /** The lines that this chunk completes, each with its line end. */
  push(chunk: Uint8Array): (string | Overlong)[] {
    const lines: (string | Overlong)[] = [];
    for (let from = 0; from < chunk.length;) {
      const to = chunk.indexOf(NEWLINE, from) + 1 || chunk.length;
      this.#hold(chunk.subarray(from, to));
      if (chunk[to - 1] === NEWLINE) lines.push(this.flush());
      from = to;
    }
    return lines;
  }

  /** What has come since the last line end. */
  flush(): string | Overlong {
    const text = Buffer.concat(this.#held).toString();
    const line = this.#start === undefined ? text : { start: this.#start, end: text };
    this.#held = [];
    this.#length = 0;
    this.#start = undefined;
    return line;
  }

  #hold(piece: Uint8Array): void {
    this.#held.push(piece);
    this.#length += piece.length;
    if (this.#length <= this.#maxBytes) return;
    const bytes = Buffer.concat(this.#held);
    this.#start ??= bytes.toString('utf8', 0, KEPT_BYTES);
    this.#held = [bytes.subarray(-KEPT_BYTES)];
  }
}

// What the two MCP transports share: reading messages of limited size, and keeping long numbers exact.
import { randomUUID } from 'node:crypto';
import { mayLoseSpelling, quoteLongNumbers } from '../../common/exact-json.ts';

const NEWLINE = 0x0a;
const KEPT_BYTES = 64;

const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}([\\d.eE+-]+)"`, 'g');

/**
 * The library's client leaves a request waiting when its HTTP stream ends for good without an answer, and hands a
 * transport none of a call's options but its headers. So the callback for that event travels among them, under this key.
 */
export const ON_STREAM_END = Symbol('onStreamEnd');

export interface CallHeaders {
  readonly [name: string]: string;
  readonly [ON_STREAM_END]?: () => void;
}

/** The first and last bytes of a line that was over the limit. */
export interface OverlongLine {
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
  push(chunk: Uint8Array): (string | OverlongLine)[] {
    const lines: (string | OverlongLine)[] = [];
    for (let from = 0; from < chunk.length;) {
      const to = chunk.indexOf(NEWLINE, from) + 1 || chunk.length;
      this.#hold(chunk.subarray(from, to));
      if (chunk[to - 1] === NEWLINE) lines.push(this.flush());
      from = to;
    }
    return lines;
  }

  /** What has come since the last line end. */
  flush(): string | OverlongLine {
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

/** A JSON-RPC answer has three keys, so its `id` comes either before the result or after it. */
export function idOf({ start, end }: OverlongLine): number | undefined {
  const [, id] =
    /^\{\s*(?:"jsonrpc":\s*"2\.0",\s*)?"id":\s*(\d+)/.exec(start) ??
    /"id":\s*(\d+)(?:,\s*"jsonrpc":\s*"2\.0")?\s*\}\s*$/.exec(end) ??
    [];
  return id === undefined ? undefined : Number(id);
}

/** Turns each long number into a marked string, since the MCP library's own JSON parser would round it. */
export function markDigits(json: string): string {
  return quoteLongNumbers(json, MARK);
}

/** Also marks a number that would lose its spelling, which counts where it is converted: the version 1.10 is not 1.1. */
export function markSpelling(json: string): string {
  return quoteLongNumbers(json, MARK, mayLoseSpelling(json));
}

/** Turns the marked strings back into numbers. */
export function unmarkDigits(json: string): string {
  return json.replace(MARKED, '$1');
}

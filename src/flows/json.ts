// A run's values are JSON values, with a bigint for each integer that a number cannot hold, and `Raw` at any depth.
import { mayLoseDigits, parseExactly, parseJson, writeExactly } from '../common/exact-json.ts';

/** Parsing this much takes a few milliseconds. */
export const LARGE_BYTES = 256 * 1024;

const utf8 = new TextDecoder();

/** Set while `textAround` writes. */
let standIn: ((raw: Raw) => string | undefined) | undefined;

/** JSON that is parsed only if something looks into it. Passed on whole, it is never parsed or written again. */
export class Raw {
  /** The length of the JSON that it was made from. */
  readonly size: number;
  readonly #json: Uint8Array | string;
  readonly #onParse: (() => void) | undefined;
  #value: unknown;

  constructor(json: Uint8Array | string, value?: unknown, onParse?: () => void) {
    this.size = json.length;
    this.#json = json;
    this.#value = value;
    this.#onParse = onParse;
  }

  get json(): Uint8Array | string {
    return this.#json;
  }

  get value(): unknown {
    if (this.#value !== undefined) return this.#value;
    this.#onParse?.();
    return (this.#value = parseValue(asText(this.json)));
  }

  toJSON(): unknown {
    return standIn?.(this) ?? this.value;
  }
}

export function unwrap(value: unknown): unknown {
  return value instanceof Raw ? value.value : value;
}

/** The value if it is a string. No other is parsed to find that out. */
export function asString(value: unknown): string | undefined {
  if (value instanceof Raw && /^\s*[{[]/.test(asText(value.json.slice(0, 16)))) return undefined;
  const plain = unwrap(value);
  return typeof plain === 'string' ? plain : undefined;
}

export function parseValue(text: string): unknown {
  return mayLoseDigits(text) ? parseExactly(text, false) : parseJson(text);
}

/** A value's JSON, in whichever form is at hand. */
export function jsonOf(value: unknown): Uint8Array | string {
  if (value instanceof Raw) return value.json;
  try {
    return JSON.stringify(value);
  } catch {
    // It holds a bigint.
    return writeExactly(value);
  }
}

export function textOf(value: unknown): string {
  return asText(jsonOf(value));
}

/** `textOf`, with the string `mark` in the place of each `Raw` of more than `overBytes`. */
export function textAround(value: unknown, overBytes: number, mark: string): { text: string; raws: Raw[] } {
  const raws: Raw[] = [];
  const outer = standIn;
  standIn = (raw) => (raw.size > overBytes && raws.push(raw) ? mark : undefined);
  try {
    return { text: JSON.stringify(value) ?? '', raws };
  } catch {
    raws.length = 0;
    return { text: writeExactly(value), raws };
  } finally {
    standIn = outer;
  }
}

/** A copy as plain JSON, with no `Raw` in it. */
export function plainCopy(value: unknown): unknown {
  return parseValue(textOf(value));
}

/** Not for Temporal's sandbox, which has no `Buffer`. */
export function bytesOf(json: Uint8Array | string): Uint8Array {
  return typeof json === 'string' ? Buffer.from(json) : json;
}

export function asText(json: Uint8Array | string): string {
  return typeof json === 'string' ? json : utf8.decode(json);
}

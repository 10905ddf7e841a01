// Writes and reads JSON around its `Raw` parts, which are only copied. It runs in Temporal's sandbox too.
import { isObject, setOwn } from '../common/json.ts';
import { asText, LARGE_BYTES, parseValue, Raw, textAround } from './json.ts';

/** Where a `Raw` stands in some JSON. `end` is past its last byte. */
export type Span = readonly [start: number, end: number];

export interface JsonParts {
  /** One more than `raws`, which stand between them. */
  readonly texts: readonly string[];
  readonly raws: readonly Raw[];
}

/** JSON has only one way to write it. */
const NUL = String.raw`\u0000`;

const utf8 = new TextEncoder();

/** A value's JSON, in which each `Raw` of more than `overBytes` is left as it is. */
export function partsOf(value: unknown, overBytes = LARGE_BYTES): JsonParts {
  if (value instanceof Raw) return { texts: ['', ''], raws: [value] };
  for (let mark = NUL; ;) {
    const { text, raws } = textAround(value, overBytes, JSON.parse(`"${mark}"`) as string);
    const texts = raws.length === 0 ? [text] : text.split(`"${mark}"`);
    if (texts.length === raws.length + 1) return { texts, raws };
    mark = markFor([text]);
  }
}

export function joinParts({ texts, raws }: JsonParts): { json: Uint8Array; spans: Span[] } {
  const chunks = texts
    .flatMap((text, index) => (index === 0 ? [text] : [raws[index - 1]!.json, text]))
    .map((chunk) => (typeof chunk === 'string' ? utf8.encode(chunk) : chunk));
  if (chunks.length === 1) return { json: chunks[0]!, spans: [] };
  const json = new Uint8Array(chunks.reduce((total, { length }) => total + length, 0));
  const spans: Span[] = [];
  let at = 0;
  for (const [index, chunk] of chunks.entries()) {
    json.set(chunk, at);
    if (index % 2 === 1) spans.push([at, at + chunk.length]);
    at += chunk.length;
  }
  return { json, spans };
}

/** `jsonOf`, which parses no `Raw` of more than `overBytes`. */
export function jsonAround(value: unknown, overBytes = LARGE_BYTES): Uint8Array | string {
  if (value instanceof Raw) return value.json;
  const parts = partsOf(value, overBytes);
  return parts.raws.length === 0 ? parts.texts[0]! : joinParts(parts).json;
}

/** The reverse of `joinParts`. */
export function parseAround(json: Uint8Array, spans: readonly Span[]): unknown {
  const texts = [...spans, [json.length]].map(([start], index) => asText(json.subarray(spans[index - 1]?.[1], start)));
  const mark = markFor(texts);
  const prefix = JSON.parse(`"${mark}"`) as string;
  const restore = (value: unknown): unknown => {
    if (typeof value === 'string' && value.startsWith(prefix))
      return new Raw(json.subarray(...spans[Number(value.slice(prefix.length))]!));
    if (Array.isArray(value)) return value.map(restore);
    if (isObject(value)) for (const [key, member] of Object.entries(value)) setOwn(value, key, restore(member));
    return value;
  };
  return restore(parseValue(texts.reduce((all, text, index) => `${all}"${mark}${index - 1}"${text}`)));
}

/** The same value, in a form that is quick to read again: all that is large in it is `Raw`. */
export function packed(value: unknown): unknown {
  if (value instanceof Raw) return value;
  const parts = partsOf(value, 0);
  const sizes = [
    ...parts.texts.map(({ length }) => length),
    ...parts.raws.map(({ size }) => (size > LARGE_BYTES ? 0 : size)),
  ];
  return sizes.reduce((total, size) => total + size) > LARGE_BYTES ? new Raw(joinParts(parts).json) : value;
}

/** The JSON of a string that none of the texts has, without its quotes. */
function markFor(texts: readonly string[]): string {
  let mark = NUL;
  while (texts.some((text) => text.includes(mark))) mark += mark;
  return mark;
}

/*
 * Cuts the unknown fields of records out of a payload's bytes, so that `JSON.parse` never builds them.
 *
 * It knows no rule but which keys a record drops: what is left is parsed and decoded like any payload. It looks only
 * into records and lists, and keeps all else whole. It checks the syntax of every byte, since nothing else sees what it
 * cuts. At a fault, or at anything unusual (a repeated key, an escape in a key, deep nesting), it gives up, and the
 * payload is parsed as it came. So it words no error, and its result never differs from that of parsing the whole.
 */
import { isUtf8 } from 'node:buffer';
import { childPointer } from '../../common/pointer.ts';
import type { SchemaNode } from '../model/node.ts';
import { ITEMS_SAMPLED, type Mismatch } from './mismatches.ts';

/** Below either of these, scanning costs more than it saves. */
const MIN_BYTES = 512;
const MIN_SHARE_CUT = 0.4;
/** The most payloads that go unscanned after a scan that did not pay. */
const LONGEST_PAUSE = 255;

const MAX_DEPTH = 64;
/** Callers choose the keys, so what is remembered of them is bounded. */
const MAX_KEYS = 2000;
const MAX_KEY_BYTES = 200;
/** A number of this length is whole exactly when its fraction is all zeros. */
const SHORT_NUMBER = 15;
const SHORT_COPY = 64;

const [TAB, LINE_FEED, RETURN, SPACE, QUOTE, PLUS, COMMA, MINUS, DOT, ZERO, NINE, COLON] = [
  9, 10, 13, 32, 34, 43, 44, 45, 46, 48, 57, 58,
];
const [OPEN_LIST, BACKSLASH, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = [91, 92, 93, 123, 125];
const [UPPER_E, LOWER_E, LOWER_F, LOWER_N, LOWER_T, LOWER_U] = [69, 101, 102, 110, 116, 117];
const ESCAPES = new Set(Buffer.from('"\\/bfnrt'));
const HEX_DIGITS = new Set(Buffer.from('0123456789abcdefABCDEF'));
/** The last four bytes of `true`, `false` and `null`. */
const [TRUE, ALSE, NULL_WORD] = [0x74_72_75_65, 0x61_6c_73_65, 0x6e_75_6c_6c];

/** A type is the bit of its stand-in. A list's also has the bits of its first items, moved up past these. */
const STAND_INS = ['', 0, 0.5, false, null, {}, []];
const [STRING, INTEGER, NUMBER, BOOLEAN, NULL, OBJECT, LIST] = [1, 2, 4, 8, 16, 32, 64];

const UNSURE = new Error('The payload must be parsed whole');

export interface Scanned {
  /** The payload without the fields that were cut. */
  readonly text: string;
  /** One for each schema path and type. Its `path` is the schema path, and its `value` only has the right type. */
  readonly dropped: Mismatch[];
}

/** A schema path at which a record or a list may stand. */
interface Place {
  readonly node: SchemaNode;
  readonly path: string;
  readonly isRecord: boolean;
  readonly isList: boolean;
  /** The keys met here, by their hash. */
  readonly keys: Map<number, Key>;
  firstKey: Key | undefined;
  /** Null until a list is met here. */
  items: Place | undefined | null;
}

interface Key {
  /** With both quotes. */
  readonly bytes: Uint8Array;
  readonly path: string;
  readonly isDropped: boolean;
  /** Undefined if its value is dropped or kept whole. */
  readonly place: Place | undefined;
  readonly tallies: Tally[];
  /** The key that last followed it. Payloads tend to repeat their order, so that one is tried first. */
  next: Key | undefined;
  /** The number of the last record that had it. */
  record: number;
}

interface Tally {
  readonly path: string;
  readonly type: number;
  count: number;
}

/** Scans the payloads of one schema, whose decoder must drop unknown fields and must not be tolerant. */
export class Scanner {
  readonly #node: SchemaNode;
  #root: Place | undefined;
  #keys = 0;
  #records = 0;
  #pause = 0;
  #pauseLeft = 0;
  /** The start and end of each stretch that is kept. The last has no end yet. */
  #kept: number[] = [];
  #tallies: Tally[] = [];

  constructor(node: SchemaNode) {
    this.#node = node;
    this.#root = placeOf(node, '');
  }

  /** `scan`, for as long as much of each payload is cut. Otherwise it tries ever more rarely. */
  scanIfWorthwhile(bytes: Uint8Array): Scanned | undefined {
    if (bytes.length < MIN_BYTES || !this.#root) return undefined;
    if (this.#pauseLeft-- > 0) return undefined;
    const scanned = this.scan(bytes, MIN_SHARE_CUT);
    this.#pauseLeft = this.#pause = scanned ? 0 : Math.min(4 * this.#pause + 3, LONGEST_PAUSE);
    return scanned;
  }

  /** Undefined if it gives up, or would cut less than the given share of the bytes. */
  scan(payload: Uint8Array, minShareCut = 0): Scanned | undefined {
    const bytes = Buffer.from(payload.buffer, payload.byteOffset, payload.length);
    const kept = (this.#kept = [0]);
    try {
      kept.push(this.#value(bytes, skipSpace(bytes, 0), this.#root, 0));
      if (!bytes.subarray(kept.at(-1)).every(isSpace)) return undefined;
      const length = kept.reduce((sum, at, index) => (index % 2 === 0 ? sum - at : sum + at), 0);
      if (length > bytes.length * (1 - minShareCut) || !isUtf8(bytes)) return undefined;
      return { text: joined(bytes, kept, length), dropped: this.#tallies.map(mismatchOf) };
    } catch (error) {
      if (error !== UNSURE) throw error;
      return undefined;
    } finally {
      for (const tally of this.#tallies.splice(0)) tally.count = 0;
      this.#kept = [];
      if (this.#keys > MAX_KEYS) [this.#root, this.#keys] = [placeOf(this.#node, ''), 0];
    }
  }

  /** Like each function that reads or skips, it takes the index of the first byte and gives the one after the last. */
  #value(bytes: Buffer, at: number, place: Place | undefined, depth: number): number {
    if (depth > MAX_DEPTH) throw UNSURE;
    if (place?.isRecord && bytes[at] === OPEN_OBJECT) return this.#record(bytes, at, place, depth + 1);
    if (place?.isList && bytes[at] === OPEN_LIST) return this.#list(bytes, at, place, depth + 1);
    return skipValue(bytes, at, depth);
  }

  #list(bytes: Buffer, start: number, place: Place, depth: number): number {
    if (place.items === null) place.items = placeOf(place.node.array.rest, `${place.path}/*`);
    let at = skipSpace(bytes, start + 1);
    if (bytes[at] === CLOSE_LIST) return at + 1;
    for (; ; at = skipSpace(bytes, at + 1)) {
      at = skipSpace(bytes, this.#value(bytes, at, place.items, depth));
      if (bytes[at] !== COMMA) return skipByte(bytes, at, CLOSE_LIST);
    }
  }

  #record(bytes: Buffer, start: number, place: Place, depth: number): number {
    const record = ++this.#records;
    let at = skipSpace(bytes, start + 1);
    if (bytes[at] === CLOSE_OBJECT) return at + 1;
    let previous: Key | undefined;
    let hasKept = false;
    for (let separator = start; ; separator = at, at = skipSpace(bytes, at + 1)) {
      let key = previous ? previous.next : place.firstKey;
      if (!key || !hasAt(bytes, at, key.bytes)) {
        key = this.#keyAt(bytes, at, place);
        if (previous) previous.next = key;
        else place.firstKey = key;
      }
      // Only the last of a repeated key counts.
      if (key.record === record) throw UNSURE;
      key.record = record;
      previous = key;
      at = skipColon(bytes, at + key.bytes.length);
      at = skipSpace(bytes, key.place ? this.#value(bytes, at, key.place, depth) : skipValue(bytes, at, depth));
      const isLast = bytes[at] !== COMMA;
      if (key.isDropped) {
        this.#count(key, skippedType);
        // A field goes with the comma before it or, if nothing is kept before it, with the one after.
        if (hasKept) this.#cut(separator, at);
        else this.#cut(separator + 1, isLast ? at : at + 1);
      } else hasKept = true;
      if (isLast) return skipByte(bytes, at, CLOSE_OBJECT);
    }
  }

  #keyAt(bytes: Buffer, start: number, { node, path: holder, keys }: Place): Key {
    if (bytes[start] !== QUOTE) throw UNSURE;
    const end = skipString(bytes, start);
    let hash = 0;
    for (let at = start; at < end; at++) hash = Math.imul(hash ^ bytes[at]!, 0x01_00_01_93) >> 1;
    const known = keys.get(hash);
    if (known && hasAt(bytes, start, known.bytes)) return known;
    if (known || end - start > MAX_KEY_BYTES || ++this.#keys > MAX_KEYS) throw UNSURE;
    const name = bytes.toString('utf8', start + 1, end - 1);
    if (name.includes('\\')) throw UNSURE;
    const path = childPointer(holder, name);
    const field = node.object.fields.get(name);
    const key: Key = {
      bytes: new Uint8Array(bytes.subarray(start, end)),
      path,
      isDropped: !node.object.child(name),
      place: field && placeOf(field.node, path),
      tallies: [],
      next: undefined,
      record: 0,
    };
    keys.set(hash, key);
    return key;
  }

  #count({ path, tallies }: Key, type: number): void {
    let index = 0;
    while (index < tallies.length && tallies[index]!.type !== type) index++;
    if (index === tallies.length) tallies.push({ path, type, count: 0 });
    if (tallies[index]!.count++ === 0) this.#tallies.push(tallies[index]!);
  }

  #cut(start: number, end: number): void {
    const kept = this.#kept;
    if (kept[kept.length - 1] === start) kept[kept.length - 1] = end;
    else kept.push(start, end);
  }
}

/** Undefined where the value itself decides which keys are dropped, or where their names are secret. */
function placeOf(node: SchemaNode, path: string): Place | undefined {
  if (node.anything || node.tagged || node.unions.length > 0 || node.traits.secret) return undefined;
  const isRecord = node.types.has('object') && node.object.kind === 'record' && node.object.renames.length === 0;
  const isList = node.types.has('array') && node.array.prefix.length === 0;
  if (!isRecord && !isList) return undefined;
  return { node, path, isRecord, isList, keys: new Map(), firstKey: undefined, items: null };
}

function mismatchOf({ path, type, count }: Tally): Mismatch {
  const standIns = (types: number): unknown[] => STAND_INS.filter((_, bit) => types & (1 << bit));
  const value = type & LIST ? standIns(type >> STAND_INS.length) : STAND_INS[Math.log2(type)];
  return { kind: 'unknown', path, schemaPath: path, value, count };
}

function joined(bytes: Buffer, stretches: readonly number[], length: number): string {
  const result = Buffer.allocUnsafe(length);
  for (let index = 0, to = 0; index < stretches.length; index += 2) {
    const end = stretches[index + 1]!;
    let from = stretches[index]!;
    if (end - from > SHORT_COPY) to += bytes.copy(result, to, from, end);
    else while (from < end) result[to++] = bytes[from++]!;
  }
  return result.toString();
}

/** The type of the value that `skipValue` last passed. */
let skippedType = 0;

function skipValue(bytes: Buffer, at: number, depth: number): number {
  const first = bytes[at];
  if (first === QUOTE) return ((skippedType = STRING), skipString(bytes, at));
  if (first === OPEN_OBJECT) return skipObject(bytes, at, depth + 1);
  if (first === OPEN_LIST) return skipList(bytes, at, depth + 1);
  if (first !== LOWER_T && first !== LOWER_F && first !== LOWER_N) return skipNumber(bytes, at);
  const start = first === LOWER_F ? at + 1 : at;
  const word = (bytes[start]! << 24) | (bytes[start + 1]! << 16) | (bytes[start + 2]! << 8) | bytes[start + 3]!;
  if (word !== (first === LOWER_T ? TRUE : first === LOWER_F ? ALSE : NULL_WORD)) throw UNSURE;
  skippedType = first === LOWER_N ? NULL : BOOLEAN;
  return start + 4;
}

function skipObject(bytes: Buffer, start: number, depth: number): number {
  if (depth > MAX_DEPTH) throw UNSURE;
  let at = skipSpace(bytes, start + 1);
  for (let hasMore = bytes[at] !== CLOSE_OBJECT; hasMore;) {
    if (bytes[at] !== QUOTE) throw UNSURE;
    at = skipSpace(bytes, skipValue(bytes, skipColon(bytes, skipString(bytes, at)), depth));
    hasMore = bytes[at] === COMMA;
    if (hasMore) at = skipSpace(bytes, at + 1);
  }
  skippedType = OBJECT;
  return skipByte(bytes, at, CLOSE_OBJECT);
}

function skipList(bytes: Buffer, start: number, depth: number): number {
  if (depth > MAX_DEPTH) throw UNSURE;
  let at = skipSpace(bytes, start + 1);
  let itemTypes = 0;
  for (let hasMore = bytes[at] !== CLOSE_LIST, items = 0; hasMore; items++) {
    at = skipSpace(bytes, skipValue(bytes, at, depth));
    if (items < ITEMS_SAMPLED) itemTypes |= skippedType & LIST || skippedType;
    hasMore = bytes[at] === COMMA;
    if (hasMore) at = skipSpace(bytes, at + 1);
  }
  skippedType = LIST | (itemTypes << STAND_INS.length);
  return skipByte(bytes, at, CLOSE_LIST);
}

function skipString(bytes: Buffer, start: number): number {
  for (let at = start + 1; at < bytes.length;) {
    const byte = bytes[at++]!;
    if (byte === QUOTE) return at;
    if (byte === BACKSLASH) at = skipEscape(bytes, at);
    else if (byte < SPACE) break;
  }
  throw UNSURE;
}

function skipEscape(bytes: Buffer, start: number): number {
  if (ESCAPES.has(bytes[start]!)) return start + 1;
  let at = skipByte(bytes, start, LOWER_U);
  while (at <= start + 4) if (!HEX_DIGITS.has(bytes[at++]!)) throw UNSURE;
  return at;
}

function skipNumber(bytes: Buffer, start: number): number {
  let at = bytes[start] === MINUS ? start + 1 : start;
  at = bytes[at] === ZERO ? at + 1 : skipDigits(bytes, at);
  let isWhole = true;
  if (bytes[at] === DOT) {
    const end = skipDigits(bytes, ++at);
    while (at < end && bytes[at] === ZERO) at++;
    isWhole = at === end;
    at = end;
  }
  const hasExponent = bytes[at] === LOWER_E || bytes[at] === UPPER_E;
  if (hasExponent) at = skipDigits(bytes, bytes[at + 1] === PLUS || bytes[at + 1] === MINUS ? at + 2 : at + 1);
  if (hasExponent || at - start > SHORT_NUMBER) isWhole = Number.isInteger(Number(bytes.toString('latin1', start, at)));
  skippedType = isWhole ? INTEGER : NUMBER;
  return at;
}

function skipDigits(bytes: Buffer, start: number): number {
  let at = start;
  for (let byte = bytes[at]!; byte >= ZERO && byte <= NINE;) byte = bytes[++at]!;
  if (at === start) throw UNSURE;
  return at;
}

function skipColon(bytes: Buffer, at: number): number {
  return skipSpace(bytes, bytes[at] === COLON ? at + 1 : skipByte(bytes, skipSpace(bytes, at), COLON));
}

function skipByte(bytes: Buffer, at: number, expected: number): number {
  if (bytes[at] !== expected) throw UNSURE;
  return at + 1;
}

function skipSpace(bytes: Buffer, start: number): number {
  let at = start;
  while (isSpace(bytes[at]!)) at++;
  return at;
}

function isSpace(byte: number): boolean {
  return byte <= SPACE && (byte === SPACE || byte === LINE_FEED || byte === RETURN || byte === TAB);
}

function hasAt(bytes: Buffer, at: number, expected: Uint8Array): boolean {
  if (at + expected.length > bytes.length) return false;
  for (let index = 0; index < expected.length; index++) if (bytes[at + index] !== expected[index]) return false;
  return true;
}

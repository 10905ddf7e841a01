// Checks the syntax of JSON as bytes. Each function that skips takes the index of the first byte, and gives the one after
// the last. It throws `UNSURE` at a fault, an infinite number or deep nesting. It does not check that the bytes are UTF-8.

export const UNSURE = new Error('The payload must be parsed whole');

export const MAX_DEPTH = 64;
const FINITE_DIGITS = 308;

const [TAB, LINE_FEED, RETURN, SPACE, QUOTE, PLUS, COMMA, MINUS, DOT, ZERO, NINE, COLON] = [
  9, 10, 13, 32, 34, 43, 44, 45, 46, 48, 57, 58,
];
const [OPEN_LIST, BACKSLASH, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = [91, 92, 93, 123, 125];
const [UPPER_E, LOWER_E, LOWER_F, LOWER_N, LOWER_T, LOWER_U] = [69, 101, 102, 110, 116, 117];
const ESCAPES = new Set(Buffer.from('"\\/bfnrt'));
const HEX_DIGITS = new Set(Buffer.from('0123456789abcdefABCDEF'));
/** The last four bytes of `true`, `false` and `null`. */
const [TRUE, ALSE, NULL_WORD] = [0x74_72_75_65, 0x61_6c_73_65, 0x6e_75_6c_6c];

export function skipValue(bytes: Buffer, at: number, depth: number): number {
  const first = bytes[at];
  if (first === QUOTE) return skipString(bytes, at);
  if (first === OPEN_OBJECT) return skipObject(bytes, at, depth + 1);
  if (first === OPEN_LIST) return skipList(bytes, at, depth + 1);
  if (first !== LOWER_T && first !== LOWER_F && first !== LOWER_N) return skipNumber(bytes, at);
  const start = first === LOWER_F ? at + 1 : at;
  const word = (bytes[start]! << 24) | (bytes[start + 1]! << 16) | (bytes[start + 2]! << 8) | bytes[start + 3]!;
  if (word !== (first === LOWER_T ? TRUE : first === LOWER_F ? ALSE : NULL_WORD)) throw UNSURE;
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
  return skipByte(bytes, at, CLOSE_OBJECT);
}

function skipList(bytes: Buffer, start: number, depth: number): number {
  if (depth > MAX_DEPTH) throw UNSURE;
  let at = skipSpace(bytes, start + 1);
  for (let hasMore = bytes[at] !== CLOSE_LIST; hasMore;) {
    at = skipSpace(bytes, skipValue(bytes, at, depth));
    hasMore = bytes[at] === COMMA;
    if (hasMore) at = skipSpace(bytes, at + 1);
  }
  return skipByte(bytes, at, CLOSE_LIST);
}

export function skipString(bytes: Buffer, start: number): number {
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
  if (bytes[at] === DOT) at = skipDigits(bytes, at + 1);
  const hasExponent = bytes[at] === LOWER_E || bytes[at] === UPPER_E;
  if (hasExponent) at = skipDigits(bytes, bytes[at + 1] === PLUS || bytes[at + 1] === MINUS ? at + 2 : at + 1);
  const mayBeInfinite = hasExponent || at - start > FINITE_DIGITS;
  if (mayBeInfinite && !Number.isFinite(Number(bytes.toString('latin1', start, at)))) throw UNSURE;
  return at;
}

function skipDigits(bytes: Buffer, start: number): number {
  let at = start;
  for (let byte = bytes[at]!; byte >= ZERO && byte <= NINE;) byte = bytes[++at]!;
  if (at === start) throw UNSURE;
  return at;
}

export function skipColon(bytes: Buffer, at: number): number {
  return skipSpace(bytes, bytes[at] === COLON ? at + 1 : skipByte(bytes, skipSpace(bytes, at), COLON));
}

export function skipByte(bytes: Buffer, at: number, expected: number): number {
  if (bytes[at] !== expected) throw UNSURE;
  return at + 1;
}

export function skipSpace(bytes: Buffer, start: number): number {
  let at = start;
  while (isSpace(bytes[at]!)) at++;
  return at;
}

function isSpace(byte: number): boolean {
  return byte <= SPACE && (byte === SPACE || byte === LINE_FEED || byte === RETURN || byte === TAB);
}

export function hasAt(bytes: Buffer, at: number, expected: Uint8Array): boolean {
  if (at + expected.length > bytes.length) return false;
  for (let index = 0; index < expected.length; index++) if (bytes[at + index] !== expected[index]) return false;
  return true;
}

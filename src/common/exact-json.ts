// Reads and writes JSON without rounding its numbers. The readers differ only in what they make of a number that
// `JSON.parse` would change. This runs in Temporal's sandbox and in the console, so it uses nothing of Node's. Nor may
// it call `Math.random`, which would change the ids that a workflow draws in replay.
import { DecodeError, type JsonObject, LongDecimal, setOwn } from './json.ts';

/** A quick first test. V8 searches a class that is written out 16 times much faster than one with `{16}`. */
const LONG_DIGITS = new RegExp('[\\d.]'.repeat(16));
/** The look-ahead rules out most hexadecimal ids. */
const LONG_EXPONENT = /\d[eE]\+?\d\d\d+(?![\w"-])/;
const LONG_DIGITS_OR_EXPONENT = new RegExp(`${LONG_DIGITS.source}|${LONG_EXPONENT.source}`);
/** With an exponent of two digits, it takes more than these to pass the largest double. */
const HUNDREDS_OF_DIGITS = /(?<!\d)\d{200}/;
const ESCAPE_QUOTE_OR_LONG_NUMBER = /\\.|"|(?<![\w.+-])-?\d[\d.]{15}[\d.eE+-]*/g;
const ESCAPE_QUOTE_OR_NUMBER = /\\.|"|(?<![\w.+-])-?\d[\d.eE+-]*/g;
const UNUSUAL_SPELLING = /(?:^|[:,[])\s*-?\d+(?:\.\d*0(?!\d)|\.0{6}|(?:\.\d+)?[eE])/;
const INTEGER = /^-?\d+$/;
const LONG_RUN = new RegExp(`${LONG_DIGITS.source}[\\d.]*`, 'g');
/** This and the next two are tried at the start of such a run. */
const LONG_NUMBER = /(?<=(?:^|[:,[])\s*-?)[\d.eE+-]+/y;
/** These match only JSON's own spelling of a number, and only where no key can stand. */
const LONG_INTEGER_VALUE = /(?<=[:,[]\s*-?)[1-9]\d*(?=\s*[,\]}])/y;
const LONG_NUMBER_VALUE = /(?<=[:,[]\s*-?)(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?(?=\s*[,\]}])/y;
/** Starts a string that stands for a number. Texts seldom have it, and it needs no escape, which would be slow. */
const MARK = '\x7F';
const MARK_CODE = MARK.charCodeAt(0);
const ESCAPED_MARK = /\\u007f/i;
/** An integer of this length is less than the largest double. */
const FINITE_DIGITS = 308;

export const PARSED = Symbol.for('riser.parsed');

/** What `parseKeepingDigits` gave. A gateway that had to parse an answer returns this, so that it is parsed only once. */
export interface Parsed {
  readonly [PARSED]: unknown;
  /** The same by `readVerbatim`. Undefined unless that may spell a number otherwise. */
  verbatim(): unknown;
}

/** Gives the value to write in the place of a member. */
type Replacer = (value: unknown, key: string | number) => unknown;

/** `JSON.parse` for a payload: an empty one is `{}`, and an invalid one is a DecodeError. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    if (text.trim() === '') return {};
    // The engine's own message quotes the text around the fault, which may be a secret.
    const position = / at position (\d+)(?: \(line.*\))?$/.exec((error as Error).message)?.[1];
    throw new DecodeError([{ path: '', message: `is not valid JSON${position ? ` (at position ${position})` : ''}` }]);
  }
}

/** `parseJson` with each unsafe integer as a bigint and, if asked, each over-long decimal as a LongDecimal. */
export function parseExactly(text: string, keepDecimals: boolean): unknown {
  if (!LONG_DIGITS.test(text)) return parseJson(text);
  const read = (digits: string): unknown => {
    const isInteger = INTEGER.test(digits);
    if (digits.length > FINITE_DIGITS || !isInteger) {
      const number = Number(digits);
      if (!Number.isFinite(number) || !(isInteger || keepDecimals)) return number;
    }
    return isInteger ? BigInt(digits) : new LongDecimal(digits);
  };
  const readInteger = (digits: string): unknown => (digits.length > FINITE_DIGITS ? read(digits) : BigInt(digits));
  return (
    (keepDecimals ? parseMarked(text, LONG_NUMBER_VALUE, read) : parseMarked(text, LONG_INTEGER_VALUE, readInteger)) ??
    restoreNumbers(parseJson(text), text, ESCAPE_QUOTE_OR_LONG_NUMBER, read)
  );
}

/** `JSON.parse` for a value that `writeExactly` is to write again with the same digits. */
export function parseKeepingDigits(text: string): unknown {
  return mayLoseDigits(text) ? parseExactly(text, true) : JSON.parse(text);
}

/** `JSON.parse` with each unsafe integer, of any size, as a bigint. */
export function readJson(text: string): unknown {
  const rounded: unknown = JSON.parse(text);
  if (!mayLoseDigits(text)) return rounded;
  return restoreNumbers(rounded, text, ESCAPE_QUOTE_OR_LONG_NUMBER, (digits) =>
    INTEGER.test(digits) ? BigInt(digits) : Number(digits),
  );
}

/** `JSON.parse` for JSON to show or edit. A number that would not be written back the same, as `1.0`, is a LongDecimal. */
export function readVerbatim(text: string): unknown {
  return restoreNumbers(JSON.parse(text), text, ESCAPE_QUOTE_OR_NUMBER, (digits) => new LongDecimal(digits));
}

/** `JSON.stringify` that writes a bigint or a LongDecimal as its digits. Undefined gives an empty text. */
export function writeExactly(value: unknown, indent = 0, replace?: Replacer): string {
  return write(replace ? replace(value, '') : value, ' '.repeat(indent), indent > 0 ? '\n' : '', replace) ?? '';
}

/** `writeExactly` for plain data, with no `toJSON` and no cycle. The engine does the writing, which is faster. */
export function writePlain(value: unknown): string {
  let marks = 0;
  const mark = (given: unknown): unknown => {
    if (typeof given === 'bigint') return (marks++, `${MARK}${given}`);
    if (typeof given !== 'object' || given === null) return given;
    if (given instanceof LongDecimal) return (marks++, `${MARK}${given.text}`);
    if (Array.isArray(given)) {
      for (const item of given) if (isUnusual(item)) return given.map(mark);
      return given;
    }
    let copy: JsonObject | undefined;
    for (const key in given) {
      const value = (given as JsonObject)[key];
      if (!isUnusual(value)) continue;
      const member = mark(value);
      if (typeof value === 'bigint' || member !== value) (copy ??= { ...given })[key] = member;
    }
    return copy ?? given;
  };
  const marked = JSON.stringify(mark(value));
  let text = '';
  let done = 0;
  for (let at = marked.indexOf(MARK); at >= 0; at = marked.indexOf(MARK, done)) {
    // A string of the value has a mark of its own.
    if (marks-- === 0) return writeExactly(value);
    const end = marked.indexOf('"', at);
    text += marked.slice(done, at - 1) + marked.slice(at + 1, end);
    done = end + 1;
  }
  return text + marked.slice(done);
}

function isUnusual(value: unknown): boolean {
  return typeof value === 'object' || typeof value === 'bigint';
}

/** `writeExactly` for a value from a user's code. It refuses what `JSON.stringify` would silently lose. */
export function writeJson(value: unknown, indent?: number): string {
  return writeExactly(value, indent, refuseLoss) || 'null';
}

/** Whether `JSON.parse` might change a number of this text. */
export function mayLoseDigits(text: string): boolean {
  return longNumbersIn(text, LONG_NUMBER).some(([start, end]) => !survivesParsing(text.slice(start, end)));
}

/** Whether a number of this text might be written otherwise once it is parsed, as `1.10` and `1e3` are. */
export function mayLoseSpelling(text: string): boolean {
  return UNUSUAL_SPELLING.test(text);
}

/** Whether `JSON.parse` might read a number of this text as infinite. */
export function mayOverflow(text: string): boolean {
  return LONG_EXPONENT.test(text) || HUNDREDS_OF_DIGITS.test(text);
}

/** When true, as for most texts, `mayLoseDigits` and `mayOverflow` are both false. It takes one search. */
export function hasOnlyShortNumbers(text: string): boolean {
  return !LONG_DIGITS_OR_EXPONENT.test(text);
}

/** Writes each long number that `JSON.parse` would change, or if asked any such number, as a string that starts with `mark`. */
export function quoteLongNumbers(text: string, mark: string, alsoShort = false): string {
  return quoteNumbers(text, alsoShort ? ESCAPE_QUOTE_OR_NUMBER : ESCAPE_QUOTE_OR_LONG_NUMBER, mark);
}

function quoteNumbers(text: string, tokens: RegExp, mark: string): string {
  let inString = false;
  return text.replace(tokens, (token) => {
    if (token === '"') inString = !inString;
    return inString || token === '"' || survivesParsing(token) ? token : `"${mark}${token}"`;
  });
}

function survivesParsing(digits: string): boolean {
  // With a sign, the largest safe integer has 17 characters.
  if (INTEGER.test(digits) && (digits.length > 17 || !Number.isSafeInteger(Number(digits)))) return false;
  return String(Number(digits)) === digits;
}

/**
 * Parses a list or an object once, with each number that `values` finds as a string that starts with a mark. It need not
 * know where strings are: a match inside one ends that string before the mark, which is never valid. Undefined for such a
 * text, for an invalid one, and for one that has a mark of its own.
 */
function parseMarked(text: string, values: RegExp, read: (digits: string) => unknown): unknown {
  if (text.includes(MARK) || (text.includes('\\u007') && ESCAPED_MARK.test(text))) return undefined;
  const marked = withMarks(text, values);
  let root: unknown;
  try {
    root = JSON.parse(marked);
  } catch {
    return undefined;
  }
  if (typeof root !== 'object' || root === null) return undefined;
  const containers = marked.length === text.length ? [] : [root];
  const restore = (container: JsonObject, key: string | number, value: object | string): void => {
    if (typeof value === 'object') return void containers.push(value);
    // The key is the container's own, so even `__proto__` is safe to assign.
    container[key] = read(value.slice(1));
  };
  for (const container of containers as JsonObject[]) {
    if (Array.isArray(container)) {
      for (let at = 0; at < container.length; at++)
        if (mayHoldMark(container[at])) restore(container, at, container[at] as object);
    } else {
      for (const key in container) {
        const value = container[key];
        if (mayHoldMark(value)) restore(container, key, value);
      }
    }
  }
  return root;
}

function mayHoldMark(value: unknown): value is object | string {
  return typeof value === 'string' ? value.charCodeAt(0) === MARK_CODE : typeof value === 'object' && value !== null;
}

function withMarks(text: string, values: RegExp): string {
  let marked = '';
  let done = 0;
  for (const [start, end] of longNumbersIn(text, values)) {
    const digits = text.slice(start, end);
    if (survivesParsing(digits)) continue;
    marked += `${text.slice(done, start)}"${MARK}${digits}"`;
    done = end;
  }
  return marked + text.slice(done);
}

/** Where each long number of the given form starts and ends, with its sign. */
function longNumbersIn(text: string, form: RegExp): [start: number, end: number][] {
  const found: [number, number][] = [];
  LONG_RUN.lastIndex = 0;
  for (let run = LONG_RUN.exec(text); run; run = LONG_RUN.exec(text)) {
    form.lastIndex = run.index;
    if (!form.test(text)) continue;
    found.push([text[run.index - 1] === '-' ? run.index - 1 : run.index, form.lastIndex]);
    LONG_RUN.lastIndex = Math.max(LONG_RUN.lastIndex, form.lastIndex);
  }
  return found;
}

/**
 * Corrects, in place, the numbers of `rounded`, which was parsed from `text`. The text is parsed again with those
 * numbers in quotes, so wherever the first result has a number and the second a string, that string has its digits.
 */
function restoreNumbers(rounded: unknown, text: string, tokens: RegExp, read: (digits: string) => unknown): unknown {
  const quoted = quoteNumbers(text, tokens, '');
  if (quoted.length === text.length) return rounded;
  const root: JsonObject = { value: rounded };
  const pairs: [JsonObject, JsonObject][] = [[root, { value: JSON.parse(quoted) }]];
  for (const [container, withDigits] of pairs) {
    for (const key of Object.keys(container)) {
      const value = container[key];
      const digits = withDigits[key];
      if (typeof value === 'object' && value !== null) pairs.push([value as JsonObject, digits as JsonObject]);
      else if (typeof value === 'number' && typeof digits === 'string') setOwn(container, key, read(digits));
    }
  }
  return root.value;
}

/** `lineStart` is the line break and indent of the value's own line. Without indents, it and `step` are empty. */
function write(value: unknown, step: string, lineStart: string, replace: Replacer | undefined): string | undefined {
  if (typeof value === 'bigint') return String(value);
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  if (value instanceof LongDecimal) return value.text;
  const inner = lineStart + step;
  const members: string[] = [];
  const isList = Array.isArray(value);
  if (isList) {
    for (let index = 0; index < value.length; index++) {
      members.push(write(replace ? replace(value[index], index) : value[index], step, inner, replace) ?? 'null');
    }
  } else {
    const object = value as JsonObject;
    if (typeof object.toJSON === 'function') return write(object.toJSON(), step, lineStart, replace);
    if (value instanceof Number || value instanceof String || value instanceof Boolean) return JSON.stringify(value);
    for (const key of Object.keys(object)) {
      const text = write(replace ? replace(object[key], key) : object[key], step, inner, replace);
      if (text !== undefined) members.push(`${JSON.stringify(key)}:${step && ' '}${text}`);
    }
  }
  const body = members.length === 0 ? '' : inner + members.join(`,${inner}`) + lineStart;
  return isList ? `[${body}]` : `{${body}}`;
}

function refuseLoss(value: unknown, key: string | number): unknown {
  const isLost = (typeof value === 'number' && !Number.isFinite(value)) || value instanceof Map || value instanceof Set;
  if (!isLost) return value;
  const what = typeof value === 'number' ? value : `a ${value.constructor.name}`;
  throw new TypeError(`${key === '' ? 'the value' : `"${key}"`} is ${what}, which JSON cannot hold`);
}

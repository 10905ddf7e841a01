import { parse, stringify } from 'lossless-json';
import { DecodeError } from '../schema/contract.ts';
import { isObject, type JsonObject, LongDecimal, setOwn } from './json.ts';

/** Far quicker than the exact test, for the many texts that have no such run. Written out, V8 can search it in strides. */
const LONG_DIGITS = new RegExp('[\\d.]'.repeat(16));
/** What follows tells most hexadecimal ids from a number. */
const LONG_EXPONENT = /\d[eE]\+?\d\d\d+(?![\w"-])/;
const LONG_DIGITS_OR_EXPONENT = new RegExp(`${LONG_DIGITS.source}|${LONG_EXPONENT.source}`);
/** With an exponent of two digits, it takes more than these to pass the largest double. */
const HUNDREDS_OF_DIGITS = /(?<!\d)\d{200}/;
const LONG_NUMBER = /(?:^|[:,[])\s*(-?[\d.]{16}[\d.eE+-]*)/g;
const ESCAPE_QUOTE_OR_LONG_NUMBER = /\\.|"|(?<![\w.+-])-?\d[\d.]{15}[\d.eE+-]*/g;

/** An empty payload is `{}`. */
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

/** Whether `JSON.parse` might change a number of this text. */
export function mayLoseDigits(text: string): boolean {
  if (!LONG_DIGITS.test(text)) return false;
  for (const [, digits] of text.matchAll(LONG_NUMBER)) if (!survives(digits!)) return true;
  return false;
}

/** One search that clears most texts of both `mayLoseDigits` and `mayOverflow`. */
export function hasOnlyShortNumbers(text: string): boolean {
  return !LONG_DIGITS_OR_EXPONENT.test(text);
}

/** Whether `JSON.parse` might read a number of this text as infinite. */
export function mayOverflow(text: string): boolean {
  return LONG_EXPONENT.test(text) || HUNDREDS_OF_DIGITS.test(text);
}

/**
 * Parses with each unsafe integer as a bigint and, if asked, each over-long decimal as a LongDecimal. Such numbers
 * pass through `JSON.parse` as marked strings, so all else (`__proto__`, repeated keys) reads as it does there.
 */
export function parseExactly(text: string, keepDecimals: boolean): unknown {
  const rounded = parseJson(text);
  // Temporal's sandbox has no `crypto`.
  const mark = `${Math.random()}:${Math.random()}:`;
  const marked = quoteLongNumbers(text, mark);
  if (marked.length === text.length) return rounded;

  const revive = (digits: string): unknown => {
    if (!Number.isFinite(Number(digits))) return Number(digits);
    if (/^-?\d+$/.test(digits)) return BigInt(digits);
    return keepDecimals ? new LongDecimal(digits) : Number(digits);
  };
  const root: JsonObject = { value: JSON.parse(marked) };
  const containers = [root];
  for (const container of containers) {
    for (const [key, value] of Object.entries(container)) {
      if (typeof value === 'object' && value !== null) containers.push(value as JsonObject);
      else if (typeof value === 'string' && value.startsWith(mark))
        setOwn(container, key, revive(value.slice(mark.length)));
    }
  }
  return root.value;
}

/** Writes each number that `JSON.parse` would change as a string that starts with `mark`. */
export function quoteLongNumbers(text: string, mark: string): string {
  let inString = false;
  return text.replace(ESCAPE_QUOTE_OR_LONG_NUMBER, (token) => {
    if (token === '"') inString = !inString;
    return inString || token === '"' || survives(token) ? token : `"${mark}${token}"`;
  });
}

function survives(digits: string): boolean {
  const number = Number(digits);
  return String(number) === digits && (Number.isSafeInteger(number) || !/^-?\d+$/.test(digits));
}

/** `JSON.stringify` for decoded values that hold a bigint or a LongDecimal. */
export function writeExactly(value: unknown): string {
  if (typeof value === 'bigint') return String(value);
  if (value instanceof LongDecimal) return value.text;
  if (Array.isArray(value)) return `[${value.map(writeExactly).join()}]`;
  if (!isObject(value)) return JSON.stringify(value);
  const entries = Object.entries(value).filter(([, member]) => member !== undefined);
  return `{${entries.map(([key, member]) => `${JSON.stringify(key)}:${writeExactly(member)}`).join()}}`;
}

// JSON for code that has no schema at hand. It runs in Temporal's sandbox too, so it uses nothing of Node's.

/** An integer that a number cannot hold reads as a bigint. */
export function readJson(text: string): unknown {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  return parse(text, null, {
    parseNumber: (digits) => (/^-?\d+$/.test(digits) && !Number.isSafeInteger(+digits) ? BigInt(digits) : +digits),
    onDuplicateKey: ({ newValue }) => newValue,
  });
}

/** Writes a bigint as its digits, and refuses what `JSON.stringify` would silently lose. */
export function writeJson(value: unknown, indent?: number): string {
  return stringify(value, refuseLoss, indent) ?? 'null';
}

function refuseLoss(key: string, value: unknown): unknown {
  const isLost = (typeof value === 'number' && !Number.isFinite(value)) || value instanceof Map || value instanceof Set;
  if (!isLost) return value;
  const what = typeof value === 'number' ? value : `a ${value.constructor.name}`;
  throw new TypeError(`${key === '' ? 'the value' : `"${key}"`} is ${what}, which JSON cannot hold`);
}

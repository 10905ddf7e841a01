// CEL's strings are made of code points, and JavaScript's of UTF-16 units. Every position here is a code point's.
import { RE2JS } from 're2js';
import { cached } from '../../common/memo.ts';
import { charge } from './meter.ts';

const SPACE = /\p{White_Space}/u;
const ESCAPES: Readonly<Record<string, string>> = {
  '\x07': '\\a',
  '\b': '\\b',
  '\f': '\\f',
  '\n': '\\n',
  '\r': '\\r',
  '\t': '\\t',
  '\v': '\\v',
  '\\': '\\\\',
  '"': '\\"',
};

const MAX_PATTERNS = 200;
const compilePattern = cached(MAX_PATTERNS, (pattern: string) => RE2JS.compile(pattern));

export function sizeOf(text: string): bigint {
  return positionAt(text, text.length);
}

/** By code point. In UTF-16, the units of a pair come before those from U+E000 up, though their character is later. */
export function compareText(one: string, other: string): number {
  const shared = Math.min(one.length, other.length);
  let at = 0;
  while (at < shared && one.charCodeAt(at) === other.charCodeAt(at)) at++;
  return at === shared ? one.length - other.length : rankOf(one.charCodeAt(at)) - rankOf(other.charCodeAt(at));
}

export function charAt(text: string, position: bigint): string {
  const [character = ''] = text.slice(unitAt(text, position));
  return character;
}

export function substring(text: string, start: bigint, end?: bigint): string {
  if (end !== undefined && end < start) throw new Error(`the end ${end} is before the start ${start}`);
  return text.slice(unitAt(text, start), end === undefined ? undefined : unitAt(text, end));
}

export function indexOf(text: string, sought: string, from = 0n): bigint {
  return positionAt(text, text.indexOf(sought, unitAt(text, from)));
}

export function lastIndexOf(text: string, sought: string, from?: bigint): bigint {
  return positionAt(text, text.lastIndexOf(sought, from === undefined ? undefined : unitAt(text, from)));
}

/** The last of `limit` parts holds the rest. A negative limit is none. */
export function split(text: string, separator: string, limit = -1n): string[] {
  if (limit === 0n) return [];
  const parts = separator === '' ? Array.from(text) : text.split(separator);
  if (limit < 0 || parts.length <= limit) return parts;
  const rest = parts.splice(Number(limit) - 1);
  return [...parts, rest.join(separator)];
}

export function replace(text: string, from: string, to: string, limit = -1n): string {
  let found = 0;
  return text.replaceAll(from === '' ? /(?:)/gu : from, () => {
    charge(to.length / 16);
    found += 1;
    return limit < 0 || found <= limit ? to : from;
  });
}

export function reverse(text: string): string {
  return Array.from(text).reverse().join('');
}

export function matches(text: string, pattern: string): boolean {
  const compiled = compilePattern(pattern);
  charge((text.length * pattern.length) / 1000);
  return compiled.test(text);
}

export function lowerAscii(text: string): string {
  return text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
}

export function upperAscii(text: string): string {
  return text.replace(/[a-z]+/g, (letters) => letters.toUpperCase());
}

/** Unicode's white space, unlike JavaScript's, has U+0085 and lacks U+FEFF. */
export function trim(text: string): string {
  let [start, end] = [0, text.length];
  while (start < end && SPACE.test(text[start]!)) start++;
  while (start < end && SPACE.test(text[end - 1]!)) end--;
  return text.slice(start, end);
}

export function quote(text: string): string {
  return `"${Array.from(text, (character) => ESCAPES[character] ?? character).join('')}"`;
}

/** The end of the text is a position too. */
function unitAt(text: string, position: bigint): number {
  let [unit, left] = [0, Number(position)];
  for (; left > 0 && unit < text.length; left--) unit += widthAt(text, unit);
  if (left !== 0) throw new Error(`the position ${position} is out of range`);
  return unit;
}

function positionAt(text: string, unit: number): bigint {
  if (unit < 0) return -1n;
  let position = 0;
  for (let at = 0; at < unit; at += widthAt(text, at)) position++;
  return BigInt(position);
}

function rankOf(unit: number): number {
  return unit >= 0xd800 && unit <= 0xdfff ? unit + 0x10000 : unit;
}

function widthAt(text: string, unit: number): number {
  return text.codePointAt(unit)! > 0xffff ? 2 : 1;
}

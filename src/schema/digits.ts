// Large integers in a schema.
//
// A schema is plain JSON, so that it passes through caches, plans and threads as it is. A keyword whose value has an
// integer that a double would round holds the rounded value, and `x-riser-digits` beside it has the exact one as JSON
// text. The model reads the exact value, and whatever writes a schema out for others puts it back in its place.
// A schema that comes back from a flow's state or plan has the rounded value as a bigint, which means the same.
import { mayLoseDigits, parseExactly, writeExactly } from '../common/exact-json.ts';
import { canonical, isObject, type JsonObject, LongDecimal, mapLeaves, mapMembers, someLeaf } from '../common/json.ts';
import type { Contract, Schema } from './contract.ts';
import { allSchemasIn, holdsSchemas } from './keywords.ts';

export const DIGITS = 'x-riser-digits';

export type ExactNumber = number | bigint;

/** From here on, JavaScript writes a number with an exponent. */
const WITH_EXPONENT = 1e21;

export interface Decimal {
  readonly digits: bigint;
  readonly exponent: number;
}

export function asDecimal(value: ExactNumber | string): Decimal {
  const [mantissa = '', exponent = '0'] = String(value).split(/e/i);
  const [whole = '', fraction = ''] = mantissa.split('.');
  return { digits: BigInt(whole + fraction), exponent: Number(exponent) - fraction.length };
}

/** The integer that a decimal spells, if it spells one. */
function wholeOf(value: number | string): bigint | undefined {
  const { digits, exponent } = asDecimal(value);
  const scale = 10n ** BigInt(Math.abs(exponent));
  if (exponent >= 0) return digits * scale;
  return digits % scale === 0n ? digits / scale : undefined;
}

export function isLarge(value: unknown): value is ExactNumber {
  return typeof value === 'bigint' || (Number.isInteger(value) && !Number.isSafeInteger(value));
}

/** The value of a number in a document: `parsed`, unless that has rounded an integer. */
export function numberWrittenAs(text: string, parsed = Number(text)): ExactNumber {
  if (!isLarge(parsed)) return parsed;
  if (/^(?:[-+]?\d+$|0[xo])/.test(text)) return narrowed(BigInt(text));
  const whole = /^[-+]?[\d.]+(?:e[-+]?\d+)?$/i.test(text) ? wholeOf(text) : undefined;
  return whole !== undefined && whole !== wholeOf(parsed) ? whole : parsed;
}

/** Orders numbers by the decimals that they are written as, which for a large double is not its binary value. */
export function compareNumbers(a: ExactNumber, b: ExactNumber): number {
  const asWritten = (value: ExactNumber): ExactNumber =>
    typeof value === 'number' && isLarge(value) ? wholeOf(value)! : value;
  const [left, right] = typeof a === typeof b ? [a, b] : [asWritten(a), asWritten(b)];
  return left < right ? -1 : left > right ? 1 : 0;
}

/** A number if one is written with the same digits, so that equal values are `===`. */
export function narrowed<Value>(value: Value): Value | number {
  return typeof value === 'bigint' && String(Number(value)) === String(value) ? Number(value) : value;
}

/** A keyword's value, with a bigint for each large integer that is written in full. */
export function exactValue(schema: Readonly<JsonObject>, keyword: string): unknown {
  const held = schema[keyword];
  if (!someLeaf(held, isLarge)) return held;
  const widened = (leaf: unknown): unknown =>
    typeof leaf === 'number' && isLarge(leaf) && Math.abs(leaf) < WITH_EXPONENT ? wholeOf(leaf) : leaf;
  return mapLeaves(storedValue(schema, keyword), widened);
}

/** Digits that no longer belong to their keyword's value, since that has been changed or removed, do not count. */
function storedValue(schema: Readonly<JsonObject>, keyword: string): unknown {
  const [held, texts] = [schema[keyword], schema[DIGITS]];
  const text = isObject(texts) ? texts[keyword] : undefined;
  if (typeof text !== 'string') return held;
  try {
    const exact = parseExactly(text, false);
    return canonical(rounded(exact)) === canonical(held) ? exact : held;
  } catch {
    return held;
  }
}

function rounded(value: unknown): unknown {
  return mapLeaves(value, (leaf) => (typeof leaf === 'bigint' ? Number(leaf) : leaf));
}

/** One schema object with the exact values in their places. */
export function withOwnDigits(schema: Readonly<JsonObject>): JsonObject {
  if (!(DIGITS in schema)) return schema;
  const keywords = Object.keys(schema).filter((keyword) => keyword !== DIGITS);
  return Object.fromEntries(keywords.map((keyword) => [keyword, storedValue(schema, keyword)]));
}

/** A copy of any JSON data in which each schema has the exact values in their places, as bigints. */
export function withDigits<Value>(value: Value): Value {
  return mapMembers(isObject(value) ? withOwnDigits(value) : value, withDigits) as Value;
}

/** The reverse of `withDigits`, done in place. */
export function storeDigits(root: Schema): Schema {
  for (const schema of allSchemasIn(root)) {
    const texts: [string, string][] = [];
    for (const keyword of Object.keys(schema).sort()) {
      const value = schema[keyword];
      if (holdsSchemas(keyword) || !someLeaf(value, isLarge)) continue;
      schema[keyword] = rounded(value);
      if (canonical(schema[keyword]) !== canonical(value)) texts.push([keyword, writeExactly(value)]);
    }
    if (texts.length > 0) schema[DIGITS] = Object.fromEntries(texts);
  }
  return root;
}

/** A contract as `JSON.parse` reads it. */
export function withoutDigits(contract: Contract): Contract {
  return rounded(withDigits(contract)) as Contract;
}

/** `JSON.parse` for a document with schemas in it. An integer that it would round is a bigint. */
export function parseWithDigits(text: string): unknown {
  const parsed: unknown = JSON.parse(text);
  if (!mayLoseDigits(text)) return parsed;
  const settled = (leaf: unknown): unknown =>
    leaf instanceof LongDecimal ? numberWrittenAs(leaf.text) : narrowed(leaf);
  return mapLeaves(parseExactly(text, true), settled);
}

/** `JSON.stringify` for data with schemas or bigints in it, which come out digit for digit. */
export function writeWithDigits(value: unknown, indent?: number): string {
  try {
    const json = JSON.stringify(value, undefined, indent);
    if (!json.includes(`"${DIGITS}"`)) return json;
  } catch {
    // It holds a bigint.
  }
  return writeExactly(value, indent, (member) => (isObject(member) ? withOwnDigits(member) : member));
}

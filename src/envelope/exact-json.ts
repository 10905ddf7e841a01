// JSON for code that has no schema at hand. It runs in Temporal's sandbox too, so it uses nothing of Node's.
import { parse, stringify } from 'lossless-json';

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

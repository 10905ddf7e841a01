import { base64Encode } from '@bufbuild/protobuf/wire';
import { Optional } from '@marcbachmann/cel-js';
import { Duration, UnsignedInt } from '@marcbachmann/cel-js/evaluator';
import { type JsonObject, setOwn } from '../../schema/json.ts';
import { unwrap } from '../json.ts';
import { formatTimestamp } from './time.ts';

/** Values never change, so one that a loop reads for every item is converted once. */
const converted = new WeakMap<object, unknown>();

/** Whole numbers become ints. Objects become Maps, because the library takes a key `constructor` for a class. */
export function toCel(wrapped: unknown): unknown {
  const value = unwrap(wrapped);
  if (typeof value !== 'object' || value === null) return convert(value);
  if (!converted.has(value)) converted.set(value, convert(value));
  return converted.get(value);
}

function convert(wrapped: unknown): unknown {
  const value = unwrap(wrapped);
  if (typeof value === 'number') return Number.isSafeInteger(value) ? BigInt(value) : value;
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(convert);
  const map = new Map<string, unknown>();
  for (const [key, member] of Object.entries(value)) if (member !== undefined) map.set(key, convert(member));
  return map;
}

/** What CEL has and JSON lacks is written as the platform's bindings write it. */
export function fromCel(value: unknown): unknown {
  if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  if (typeof value === 'number' && !Number.isFinite(value)) throw new Error(`JSON cannot hold the number ${value}`);
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(fromCel);
  if (value instanceof Optional) return value.hasValue() ? fromCel(value.value()) : null;
  if (value instanceof UnsignedInt) return fromCel(value.value);
  if (value instanceof Date) return formatTimestamp(value);
  if (value instanceof Duration) return value.toString();
  if (ArrayBuffer.isView(value)) return base64Encode(value as Uint8Array);
  const object: JsonObject = {};
  for (const [key, member] of value instanceof Map ? value : Object.entries(value)) {
    setOwn(object, String(key), fromCel(member));
  }
  return object;
}

// The JSON forms and the text of the library's values.
import { base64Encode } from '@bufbuild/protobuf/wire';
import { Optional } from '@marcbachmann/cel-js';
import { Duration, UnsignedInt } from '@marcbachmann/cel-js/evaluator';
import { type JsonObject, setOwn } from '../../../schema/json.ts';

export function formatTimestamp(date: Date): string {
  return date.toISOString().replace('.000Z', 'Z');
}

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

export function asText(value: unknown): string {
  if (value instanceof Optional) return asText(value.hasValue() ? value.value() : null);
  if (value instanceof Date) return formatTimestamp(value);
  if (ArrayBuffer.isView(value)) return new TextDecoder().decode(value as Uint8Array);
  if (Array.isArray(value)) return `[${value.map(asText).join(', ')}]`;
  const isLiteralMap = typeof value === 'object' && value?.constructor === Object;
  if (!isLiteralMap && !(value instanceof Map)) return String(value);
  const entries = value instanceof Map ? [...(value as Map<unknown, unknown>)] : Object.entries(value);
  const members = new Map(entries.map(([key, member]) => [asText(key), asText(member)]));
  const keys = [...members.keys()].sort();
  return `{${keys.map((key) => `${key}: ${members.get(key)}`).join(', ')}}`;
}

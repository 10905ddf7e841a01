import { Optional } from '@marcbachmann/cel-js';
import { UnsignedInt } from '@marcbachmann/cel-js/evaluator';
import { formatTimestamp } from './time.ts';

const RADIXES: Readonly<Record<string, number>> = { b: 2, o: 8, x: 16, X: 16 };

/** CEL's `format`. */
export function format(template: string, values: unknown[]): string {
  let next = 0;
  return template.replace(/%(?:\.(\d\d?))?(.?)/gs, (_clause, digits: string | undefined, verb: string) => {
    if (verb === '%') return '%';
    if (next >= values.length) throw new Error('format() has more clauses than values');
    const text = clauseOf(verb, Number(digits ?? 6), values[next++]);
    return verb === 'X' ? text.toUpperCase() : text;
  });
}

function clauseOf(verb: string, digits: number, given: unknown): string {
  const value = given instanceof UnsignedInt ? given.value : given;
  if (Object.hasOwn(RADIXES, verb)) return inRadix(RADIXES[verb]!, value);
  if (verb === 's') return asText(value);
  if (verb !== 'd' && verb !== 'f' && verb !== 'e') {
    throw new Error(`format() knows %s, %d, %f, %e, %b, %o, %x, %X and %%, not %${verb}`);
  }
  if (typeof value !== 'number' && typeof value !== 'bigint') throw new Error(`%${verb} in format() needs a number`);
  if (verb === 'd' || !Number.isFinite(Number(value))) return String(value);
  if (verb === 'f') return fixed(value, digits);
  return Number(value)
    .toExponential(digits)
    .replace(/e([+-])(\d)$/, 'e$10$2');
}

/** Lists and maps are not JSON here: their text has no quotes. */
function asText(value: unknown): string {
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

/** CEL rounds an exact half to the even digit, and `toFixed` rounds it away from zero. */
function fixed(value: number | bigint, digits: number): string {
  if (typeof value === 'bigint' || Number.isInteger(value)) return `${BigInt(value)}${(0).toFixed(digits).slice(1)}`;
  const rounded = value.toFixed(digits);
  const isHalf = Math.abs(value * 2 ** (digits + 1)) % 2 === 1;
  return isHalf && /[13579]$/.test(rounded) ? value.toFixed(digits + 1).replace(/\.?5$/, '') : rounded;
}

function inRadix(radix: number, value: unknown): string {
  const bytes = typeof value === 'string' ? new TextEncoder().encode(value) : value;
  if (radix === 16 && ArrayBuffer.isView(bytes)) {
    return Array.from(bytes as Uint8Array, (byte) => byte.toString(16).padStart(2, '0')).join('');
  }
  if (typeof value === 'bigint' || typeof value === 'boolean' || Number.isInteger(value)) {
    return BigInt(value as number).toString(radix);
  }
  throw new Error('%b, %o and %x in format() need a whole number');
}

import { compareText } from './strings.ts';
import { type CelValue, isBytes, Optional } from './values.ts';

const RADIXES: Readonly<Record<string, number>> = { b: 2, o: 8, x: 16, X: 16 };

/** CEL's `format`. A uint is given as a bigint. */
export function format<T>(template: string, values: readonly T[], textOf: (value: T) => string): string {
  let next = 0;
  return template.replace(/%(?:\.(\d\d?))?(.?)/gs, (_clause, digits: string | undefined, verb: string) => {
    if (verb === '%') return '%';
    if (next >= values.length) throw new Error('format() has more clauses than values');
    const value = values[next++]!;
    const text = verb === 's' ? textOf(value) : clauseOf(verb, Number(digits ?? 6), value);
    return verb === 'X' ? text.toUpperCase() : text;
  });
}

function clauseOf(verb: string, digits: number, value: unknown): string {
  if (Object.hasOwn(RADIXES, verb)) return inRadix(RADIXES[verb]!, value);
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

/** What `%s` gives. Lists and maps are not JSON here: their text has no quotes. */
export function asText(value: CelValue): string {
  if (value instanceof Optional) return asText(value.value ?? null);
  if (isBytes(value)) return new TextDecoder().decode(value);
  if (Array.isArray(value)) return `[${value.map(asText).join(', ')}]`;
  if (!(value instanceof Map)) return String(value);
  const entries = [...value].sort(([a], [b]) => compareText(String(a), String(b)));
  return `{${entries.map(([key, member]) => `${key}: ${asText(member)}`).join(', ')}}`;
}

export function hexOf(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('');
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
  if (radix === 16 && isBytes(bytes)) return hexOf(bytes);
  if (typeof value === 'bigint' || typeof value === 'boolean' || Number.isInteger(value)) {
    return BigInt(value as number).toString(radix);
  }
  throw new Error('%b, %o and %x in format() need a whole number');
}

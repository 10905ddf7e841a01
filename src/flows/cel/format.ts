import { canonical } from '../../schema/json.ts';
import { fromCel } from './values.ts';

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
  if (Object.hasOwn(RADIXES, verb)) return inRadix(RADIXES[verb]!, given);
  const value = fromCel(given);
  if (verb === 's' || verb === 'd') return typeof value === 'string' ? value : canonical(value);
  if (verb === 'f') return Number(value).toFixed(digits);
  if (verb === 'e')
    return Number(value)
      .toExponential(digits)
      .replace(/e([+-])(\d)$/, 'e$10$2');
  throw new Error(`format() knows %s, %d, %f, %e, %b, %o, %x, %X and %%, not %${verb}`);
}

function inRadix(radix: number, given: unknown): string {
  const bytes = typeof given === 'string' ? new TextEncoder().encode(given) : given;
  if (radix === 16 && ArrayBuffer.isView(bytes)) {
    return Array.from(bytes as Uint8Array, (byte) => byte.toString(16).padStart(2, '0')).join('');
  }
  const value = fromCel(given);
  if (typeof value === 'bigint' || typeof value === 'boolean' || Number.isInteger(value)) {
    return BigInt(value as number).toString(radix);
  }
  throw new Error('%b, %o and %x in format() need a whole number');
}

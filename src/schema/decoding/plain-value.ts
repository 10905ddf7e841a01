import { LongDecimal } from '../json.ts';

/** Stands for a value that `JSON.stringify` would drop, empty or refuse. */
export class Unwritable {
  readonly message: string;

  constructor(what: string, remedy: string) {
    this.message = `is ${what}, which JSON cannot hold; ${remedy}`;
  }
}

const REMEDIES: Readonly<Record<string, string>> = {
  Map: 'convert it with Object.fromEntries',
  Set: 'convert it to an array',
  Promise: 'await it',
};

/** One level of a handler's value as `JSON.stringify` sees it: `toJSON` applied, boxes opened, own fields only. */
export function plainValue(original: unknown): unknown {
  if (original instanceof Unwritable || original instanceof LongDecimal) return original;
  if (original instanceof Date && Number.isNaN(original.getTime()))
    return new Unwritable('an invalid Date', 'check it');
  const value = hasToJson(original) ? original.toJSON() : original;
  if (typeof value === 'function' || typeof value === 'symbol') {
    return new Unwritable(`a ${typeof value}`, 'give plain data');
  }
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  if (Object.getPrototypeOf(value) === Object.prototype) return value;
  const kind = Object.prototype.toString.call(value).slice('[object '.length, -1);
  if (kind === 'String' || kind === 'Number' || kind === 'Boolean' || kind === 'BigInt') return value.valueOf();
  if (kind === 'Object' || kind === 'Module') return { ...value };
  return new Unwritable(`${/^[AEIO]/.test(kind) ? 'an' : 'a'} ${kind}`, REMEDIES[kind] ?? 'convert it to plain data');
}

function hasToJson(value: unknown): value is { toJSON(): unknown } {
  return typeof value === 'object' && value !== null && typeof (value as { toJSON?: unknown }).toJSON === 'function';
}

// CEL's strings, encoders, math, lists and optional extensions, and the functions that the compiler adds.
import { base64Decode, base64Encode } from '@bufbuild/protobuf/wire';
import { remember } from '../../common/memo.ts';
import { parseValue } from '../json.ts';
import { charge, metered } from './meter.ts';
import { decodeText, forEachOf, type Functions, onWholeNumbers } from './standard.ts';
import * as strings from './strings.ts';
import { Duration, parseDuration, parseTimestamp } from './time.ts';
import {
  type CelValue,
  checkedInt,
  compare,
  contentOf,
  equals,
  isBytes,
  numberIn,
  Optional,
  toCel,
  Uint,
} from './values.ts';

const STRINGS: Functions = {
  '.charAt(string, int): string': strings.charAt,
  ...forEachOf(['', ', int'], '.indexOf(string, string$): int', strings.indexOf),
  ...forEachOf(['', ', int'], '.lastIndexOf(string, string$): int', strings.lastIndexOf),
  ...forEachOf(['', ', int'], '.replace(string, string, string$): string', strings.replace),
  ...forEachOf(['', ', int'], '.split(string, string$): list<string>', strings.split),
  ...forEachOf(['', ', int'], '.substring(string, int$): string', strings.substring),
  ...forEachOf(['', ', string'], '.join(list<string>$): string', join),
  '.lowerAscii(string): string': strings.lowerAscii,
  '.upperAscii(string): string': strings.upperAscii,
  '.trim(string): string': strings.trim,
  '.reverse(string): string': strings.reverse,
  '.format(string, list): string': (template: string, values: CelValue[]) => {
    const plain = values.map((value) => numberIn(value) ?? value);
    return format(template, plain, asText);
  },
};

const BYTES: Functions = {
  '.at(bytes, int): int': (bytes: Uint8Array, position: bigint) => {
    if (position < 0 || position >= bytes.length) throw new Error(`the position ${position} is out of range`);
    return BigInt(bytes[Number(position)]!);
  },
  '.base64(bytes): string': (bytes: Uint8Array) => base64Encode(bytes),
  '.hex(bytes): string': hexOf,
  '.string(bytes): string': decodeText,
  '.json(bytes): dyn': (bytes: Uint8Array) => toCel(parseValue(decodeText(bytes))),
};

/** By name, the type of the result and the function. */
export const ON_DOUBLE: Readonly<Record<string, readonly [string, (value: number) => number | boolean]>> = {
  ceil: ['double', Math.ceil],
  floor: ['double', Math.floor],
  trunc: ['double', Math.trunc],
  round: ['double', (value) => Math.sign(value) * Math.round(Math.abs(value))],
  isNaN: ['bool', Number.isNaN],
  isFinite: ['bool', Number.isFinite],
  isInf: ['bool', (value) => Math.abs(value) === Infinity],
};

const MATH: Functions = {
  ...Object.fromEntries(Object.entries(ON_DOUBLE).map(([name, [type, apply]]) => [`${name}(double): ${type}`, apply])),
  'greatest(dyn...): dyn': extreme('greatest', 1),
  'least(dyn...): dyn': extreme('least', -1),
  'abs(int): dyn': (value: bigint) => checkedInt(value < 0 ? -value : value),
  'abs(uint): dyn': (value: Uint) => value,
  'abs(double): dyn': Math.abs,
  'sign(int): dyn': (value: bigint) => BigInt(Math.sign(Number(value))),
  'sign(uint): dyn': ({ value }: Uint) => new Uint(value > 0 ? 1n : 0n),
  'sign(double): dyn': Math.sign,
  ...forEachOf(['int', 'uint', 'double'], 'sqrt($): double', (value: CelValue) => Math.sqrt(Number(numberIn(value)))),
  ...onWholeNumbers('bitAnd', (a, b) => a & b),
  ...onWholeNumbers('bitOr', (a, b) => a | b),
  ...onWholeNumbers('bitXor', (a, b) => a ^ b),
  'bitNot(int): int': (value: bigint) => ~value,
  'bitNot(uint): uint': ({ value }: Uint) => asUint(~value),
  'bitShiftLeft(int, int): int': (value: bigint, by: bigint) => shift(value, by, 'left'),
  'bitShiftLeft(uint, int): uint': ({ value }: Uint, by: bigint) => asUint(shift(value, by, 'left')),
  'bitShiftRight(int, int): int': (value: bigint, by: bigint) => shift(value, by, 'right'),
  'bitShiftRight(uint, int): uint': ({ value }: Uint, by: bigint) => asUint(shift(value, by, 'right')),
};

const LISTS: Functions = {
  '.slice(list, int, int): list': slice<CelValue>,
  ...forEachOf(['', ', int'], '.flatten(list$): list', flatten<CelValue>),
  '.reverse(list): list': (list: CelValue[]) => metered(list).toReversed(),
  '.sort(list): list': (list: CelValue[]) => metered(list).toSorted(compareStrictly),
  '.distinct(list): list': distinct,
  '.first(list): optional<dyn>': (list: CelValue[]) => new Optional(list[0]),
  '.last(list): optional<dyn>': (list: CelValue[]) => new Optional(list.at(-1)),
};

const OPTIONALS: Functions = {
  '.hasValue(optional): bool': ({ value }: Optional) => value !== undefined,
  '.value(optional): dyn': ({ value }: Optional) => {
    if (value === undefined) throw new Error('the optional has no value');
    return value;
  },
  '.unwrapOpt(list): list': valuesIn,
};

export const EXTENSIONS: Functions = { ...STRINGS, ...BYTES, ...LISTS, ...OPTIONALS };

/** The functions that have a name and a dot before them. */
export const NAMESPACES: Readonly<Record<string, Functions>> = {
  math: MATH,
  strings: { 'quote(string): string': strings.quote },
  base64: {
    'encode(bytes): string': (bytes: Uint8Array) => base64Encode(bytes),
    'decode(string): bytes': base64Decode,
  },
  lists: { 'range(int): list<int>': range },
  optional: {
    'none(): optional<dyn>': () => Optional.NONE,
    'of(dyn): optional<dyn>': (value: CelValue) => new Optional(value),
    'ofNonZeroValue(dyn): optional<dyn>': (value: CelValue) => (isZero(value) ? Optional.NONE : new Optional(value)),
    'unwrap(list): list': valuesIn,
  },
};

type Restore = (value: CelValue) => CelValue;

/**
 * JSON does not say whether 3 is an int, or whether `9s` is text. A contract does, and so does the step that made the
 * value. Each of these is called as a method with `_` after its name, and gives such a value its type back.
 */
export const RESTORED: Readonly<Record<string, Restore>> = {
  double: (value) => (typeof value === 'bigint' ? Number(value) : value),
  uint: (value) => (typeof value === 'bigint' ? new Uint(value) : value),
  bytes: (value) => (typeof value === 'string' ? base64Decode(value) : value),
  timestamp: (value) => (typeof value === 'string' ? parseTimestamp(value) : value),
  duration: (value) => (typeof value === 'string' ? parseDuration(value) : value),
};

/** With `_` after its name, each of these takes an int too, since data without a contract may give one. */
export const TAKE_DOUBLE: ReadonlySet<string> = new Set(Object.keys(ON_DOUBLE).map((name) => `math.${name}`));

/** The functions whose calls the compiler adds to an expression's text. Stored plans hold their names. */
export const ADDED: Functions = {
  ...Object.fromEntries(Object.entries(RESTORED).map(([type, restore]) => [`.${type}_(dyn): dyn`, deeply(restore)])),
  ...Object.fromEntries(
    Object.entries(ON_DOUBLE).flatMap(([name, [result, apply]]) =>
      ['int', 'double'].map((type) => [`math.${name}_(${type}): ${result}`, (value: number) => apply(Number(value))]),
    ),
  ),
};

const RADIXES: Readonly<Record<string, number>> = { b: 2, o: 8, x: 16, X: 16 };

/** Takes out what the compiler added, for a plan of either format. */
export function asWritten(code: string): string {
  return code
    .replace(/\.(?:double|uint|bytes|timestamp|duration|range|metered|present)_\((?:\[[\d,]*\])?\)/g, '')
    .replaceAll('_(', '(')
    .replaceAll('_steps_', 'steps.')
    .replaceAll('dyn(null)', 'null');
}

/** For sorting, where NaN would leave the order to chance. */
export function compareStrictly(one: CelValue, other: CelValue): number {
  const order = compare(one, other);
  if (Number.isNaN(order)) throw new Error('NaN cannot be put in order');
  return order;
}

export function range(count: bigint): bigint[] {
  charge(Number(count));
  return Array.from({ length: Number(count) }, (_item, index) => BigInt(index));
}

export function slice<T>(list: T[], start: bigint, end: bigint): T[] {
  if (start < 0 || start > end || end > list.length) throw new Error(`the position ${start} or ${end} is out of range`);
  return metered(list.slice(Number(start), Number(end)));
}

export function flatten<T>(list: T[], depth = 1n): T[] {
  if (depth < 0) throw new Error('flatten() needs a depth of 0 or more');
  const inner = (item: T): T[] => (depth > 0 && Array.isArray(item) ? flatten<T>(item, depth - 1n) : [item]);
  return metered(list).flatMap(inner);
}

/** All 64 bits move, and zeros come in from either side. */
export function shift(value: bigint, by: bigint, direction: 'left' | 'right'): bigint {
  if (by < 0) throw new Error('a shift needs a distance of 0 or more');
  return by >= 64 ? 0n : BigInt.asIntN(64, BigInt.asUintN(64, value) << (direction === 'left' ? by : -by));
}

function asUint(bits: bigint): Uint {
  return new Uint(BigInt.asUintN(64, bits));
}

function join(list: CelValue[], separator = ''): string {
  if (!list.every((item) => typeof item === 'string')) throw new Error('join() needs a list of strings');
  return list.join(separator);
}

/** Takes one list, or the values themselves. Of equal ones it gives the first. */
function extreme(name: string, direction: 1 | -1): (...given: CelValue[]) => CelValue {
  return (...given) => {
    const values = metered(given.flatMap((value) => value));
    if (values.length === 0) throw new Error(`an empty list has no ${name} value`);
    return values.reduce((best, value) => (compareStrictly(value, best) * direction > 0 ? value : best));
  };
}

/** Equal values have the same text, so only those that share one are compared. */
function distinct(list: CelValue[]): CelValue[] {
  const seen = new Map<string, CelValue[]>();
  return metered(list).filter((item) => {
    const text = asText(item);
    const alike = seen.get(text) ?? [];
    charge(Math.max(alike.length - 1, 0));
    if (alike.some((other) => equals(item, other))) return false;
    seen.set(text, [...alike, item]);
    return true;
  });
}

function isZero(value: CelValue): boolean {
  if (value instanceof Duration) return value.nanos === 0n;
  if (value instanceof Optional) return value.value === undefined;
  if (value instanceof Map) return value.size === 0;
  if (Array.isArray(value) || isBytes(value)) return value.length === 0;
  return value === null || value === false || value === '' || equals(value, 0n);
}

function valuesIn(optionals: CelValue[]): CelValue[] {
  return metered(optionals)
    .map(contentOf)
    .filter((value) => value !== undefined);
}

/** Applies to the items of lists and to what optionals hold. A list that a loop reads for every item is converted once. */
function deeply(restore: Restore): Restore {
  const lists = new WeakMap<CelValue[], CelValue[]>();
  // A list may only be passed on, so an int in it is never rounded.
  const restoreItem: Restore = (item) => {
    const restored = apply(item);
    const isRounded = typeof item === 'bigint' && typeof restored === 'number' && !Number.isSafeInteger(restored);
    return isRounded ? item : restored;
  };
  const apply: Restore = (value) => {
    if (value instanceof Optional) return value.value === undefined ? value : new Optional(apply(value.value));
    return Array.isArray(value) ? remember(lists, value, () => value.map(restoreItem)) : restore(value);
  };
  return apply;
}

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
  const entries = [...value].sort(([a], [b]) => strings.compareText(String(a), String(b)));
  return `{${entries.map(([key, member]) => `${key}: ${asText(member)}`).join(', ')}}`;
}

function hexOf(bytes: Uint8Array): string {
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

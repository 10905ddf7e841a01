// CEL's strings, encoders, math and lists extensions, as far as the library lacks them.
import { base64Decode, base64Encode } from '@bufbuild/protobuf/wire';
import { Optional } from '@marcbachmann/cel-js';
import { canonical } from '../../schema/json.ts';
import { charge } from './meter.ts';
import { formatTimestamp } from './time.ts';
import { fromCel } from './values.ts';

export type Functions = Readonly<Record<string, (...args: never[]) => unknown>>;

/** The names that stand before a dot, and the types that the signatures below know them by. */
export const NAMESPACES = {
  math: 'MathFunctions',
  strings: 'StringFunctions',
  base64: 'Base64',
  lists: 'ListFunctions',
};

export const TIMESTAMP = 'google.protobuf.Timestamp';
export const DURATION = 'google.protobuf.Duration';

type Ordered = number | bigint | string;

const STRINGS: Functions = {
  'string.charAt(int): string': (text: string, at: bigint) => slice([...Array.from(text), ''], at, at + 1n).join(''),
  'string.replace(string, string): string': (text: string, from: string, to: string) => replace(text, from, to, -1n),
  'string.replace(string, string, int): string': replace,
  'string.reverse(): string': (text: string) => Array.from(text).reverse().join(''),
  'string.format(list): string': format,
  'StringFunctions.quote(string): string': (_: unknown, text: string) => JSON.stringify(text),
  'Base64.encode(bytes): string': (_: unknown, bytes: Uint8Array) => base64Encode(bytes),
  'Base64.decode(string): bytes': (_: unknown, text: string) => base64Decode(text),
  [`string(${TIMESTAMP}): string`]: formatTimestamp,
  [`string(${DURATION}): string`]: String,
  [`int(${TIMESTAMP}): int`]: (date: Date) => BigInt(Math.floor(date.getTime() / 1000)),
  'int(uint): int': (value: { value: bigint }) => value.value,
};

const MATH: Functions = {
  'MathFunctions.greatest(list): dyn': (_: unknown, values: Ordered[]) => extreme(values, -1),
  'MathFunctions.greatest(dyn, dyn): dyn': (_: unknown, ...values: Ordered[]) => extreme(values, -1),
  'MathFunctions.greatest(dyn, dyn, dyn): dyn': (_: unknown, ...values: Ordered[]) => extreme(values, -1),
  'MathFunctions.least(list): dyn': (_: unknown, values: Ordered[]) => extreme(values, 0),
  'MathFunctions.least(dyn, dyn): dyn': (_: unknown, ...values: Ordered[]) => extreme(values, 0),
  'MathFunctions.least(dyn, dyn, dyn): dyn': (_: unknown, ...values: Ordered[]) => extreme(values, 0),
  'MathFunctions.abs(dyn): dyn': (_: unknown, value: number) => (value < 0 ? -value : value),
  'MathFunctions.sign(dyn): dyn': (_: unknown, value: number | bigint) =>
    typeof value === 'bigint' ? BigInt(Math.sign(Number(value))) : Math.sign(value),
  'MathFunctions.ceil(dyn): double': onDouble(Math.ceil),
  'MathFunctions.floor(dyn): double': onDouble(Math.floor),
  'MathFunctions.trunc(dyn): double': onDouble(Math.trunc),
  'MathFunctions.round(dyn): double': onDouble((value) => Math.sign(value) * Math.round(Math.abs(value))),
  'MathFunctions.sqrt(dyn): double': onDouble(Math.sqrt),
  'MathFunctions.isNaN(dyn): bool': onDouble(Number.isNaN),
  'MathFunctions.isFinite(dyn): bool': onDouble(Number.isFinite),
  'MathFunctions.isInf(dyn): bool': onDouble((value) => Math.abs(value) === Infinity),
  'MathFunctions.bitAnd(int, int): int': (_: unknown, a: bigint, b: bigint) => a & b,
  'MathFunctions.bitOr(int, int): int': (_: unknown, a: bigint, b: bigint) => a | b,
  'MathFunctions.bitXor(int, int): int': (_: unknown, a: bigint, b: bigint) => a ^ b,
  'MathFunctions.bitNot(int): int': (_: unknown, a: bigint) => ~a,
};

const LISTS: Functions = {
  'list.slice(int, int): list': slice,
  'list.flatten(): list': (list: unknown[]) => metered(list.flat()),
  'list.reverse(): list': (list: unknown[]) => metered(list).toReversed(),
  'list.sort(): list': sorted,
  'list.distinct(): list': (list: unknown[]) => [
    ...new Map(metered(list).map((item) => [canonical(fromCel(item)), item])).values(),
  ],
  'list.first(): optional<dyn>': (list: unknown[]) => Optional.of(list[0]),
  'list.last(): optional<dyn>': (list: unknown[]) => Optional.of(list.at(-1)),
  'ListFunctions.range(int): list<int>': (_: unknown, count: bigint) => {
    charge(Number(count));
    return Array.from({ length: Number(count) }, (_item, index) => BigInt(index));
  },
};

export const EXTENSIONS: Functions = { ...STRINGS, ...MATH, ...LISTS };

function metered<T>(list: T[]): T[] {
  charge(list.length);
  return list;
}

function slice<T>(list: T[], start: bigint, end: bigint): T[] {
  if (start < 0 || start > end || end > list.length) throw new Error(`the position ${start} or ${end} is out of range`);
  return metered(list.slice(Number(start), Number(end)));
}

function replace(text: string, from: string, to: string, limit: bigint): string {
  let found = 0;
  return text.replaceAll(from, () => {
    charge(to.length / 16);
    found += 1;
    return limit < 0 || found <= limit ? to : from;
  });
}

function format(template: string, values: unknown[]): string {
  let next = 0;
  return template.replace(/%(?:\.(\d\d?))?(.?)/gs, (_clause, digits: string | undefined, verb: string) => {
    if (verb === '%') return '%';
    if (next >= values.length) throw new Error('format() has more clauses than values');
    const value = fromCel(values[next++]);
    if (verb === 'f') return Number(value).toFixed(Number(digits ?? 6));
    if (verb === 's' || verb === 'd') return typeof value === 'string' ? value : canonical(value);
    throw new Error(`format() knows %s, %d, %f and %%, not %${verb}`);
  });
}

function sorted(values: Ordered[]): Ordered[] {
  return metered(values).toSorted((a, b) => (a < b ? -1 : Number(a > b)));
}

function extreme(values: Ordered[], end: 0 | -1): Ordered {
  const value = sorted(values).at(end);
  if (value === undefined) throw new Error('an empty list has no greatest or least value');
  return value;
}

function onDouble<T>(apply: (value: number) => T): (_: unknown, value: unknown) => T {
  return (_, value) => {
    if (typeof value !== 'number' && typeof value !== 'bigint') throw new Error('math needs a number');
    return apply(Number(value));
  };
}

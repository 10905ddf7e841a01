// CEL's values: what they are in JavaScript, when two are equal, their order, and their JSON forms.
import { base64Encode } from '@bufbuild/protobuf/wire';
import { type JsonObject, setOwn } from '../../common/json.ts';
import { unwrap } from '../json.ts';
import { compareText } from './strings.ts';
import { Duration, Timestamp } from './time.ts';

/** An int is a bigint, and a double is a number. */
export type CelValue =
  | (null | boolean | bigint | number | string | Uint8Array | CelValue[] | CelMap)
  | (Uint | Timestamp | Duration | Optional | CelType);

/** A uint key is held as the int that it equals. */
export type CelMap = Map<Key, CelValue>;
type Key = string | boolean | bigint;

/** Gives a variable's value, or undefined if there is none of that name. */
export type Lookup = (name: string) => CelValue | undefined;

export type Kind = keyof typeof TYPES;

export class Uint {
  readonly kind = 'uint';
  readonly value: bigint;

  constructor(value: bigint) {
    if (value !== BigInt.asUintN(64, value)) throw new Error('the number is out of the range of a uint');
    this.value = value;
  }

  toString(): string {
    return String(this.value);
  }
}

export class Optional {
  static readonly NONE = new Optional(undefined);
  readonly kind = 'optional';
  readonly value: CelValue | undefined;

  constructor(value: CelValue | undefined) {
    this.value = value;
  }
}

export class CelType {
  readonly kind = 'type';
  readonly name: string;

  constructor(name: string) {
    this.name = name;
  }

  toString(): string {
    return this.name;
  }
}

export const TYPES = {
  null: new CelType('null_type'),
  bool: new CelType('bool'),
  int: new CelType('int'),
  uint: new CelType('uint'),
  double: new CelType('double'),
  string: new CelType('string'),
  bytes: new CelType('bytes'),
  list: new CelType('list'),
  map: new CelType('map'),
  timestamp: new CelType('google.protobuf.Timestamp'),
  duration: new CelType('google.protobuf.Duration'),
  optional: new CelType('optional_type'),
  type: new CelType('type'),
};

/** Values never change, so one that a loop reads for every item is converted once. */
const converted = new WeakMap<object, CelValue>();

export function kindOf(value: CelValue): Kind {
  if (typeof value === 'string') return 'string';
  if (typeof value === 'bigint') return 'int';
  if (typeof value === 'number') return 'double';
  if (typeof value === 'boolean') return 'bool';
  if (value === null) return 'null';
  if (Array.isArray(value)) return 'list';
  if (value instanceof Map) return 'map';
  return isBytes(value) ? 'bytes' : value.kind;
}

/** In Temporal's sandbox, `TextEncoder` gives a `Uint8Array` of another realm. */
export function isBytes(value: unknown): value is Uint8Array {
  return ArrayBuffer.isView(value);
}

export function checkedInt(value: bigint): bigint {
  if (value !== BigInt.asIntN(64, value)) throw new Error('the number is out of the range of an int');
  return value;
}

/** What an optional holds. */
export function contentOf(value: CelValue): CelValue | undefined {
  if (value instanceof Optional) return value.value;
  throw new Error('an optional is needed here, such as card.?owner');
}

/** A map that is written out in an expression, where a key need not be text. */
export class WrittenMap extends Map<Key, CelValue> {
  #uints: Map<Key, Uint> | undefined;

  add(given: CelValue, value: CelValue, mayReplace: boolean): void {
    const key = typeof given === 'number' ? undefined : keyFor(given);
    if (key === undefined) throw new Error(`a key must be a string, an int, a uint or a bool, not ${kindOf(given)}`);
    if (!mayReplace && this.has(key)) throw new Error(`the map has the key ${key} twice`);
    if (given instanceof Uint) (this.#uints ??= new Map()).set(key, given);
    this.set(key, value);
  }

  asWritten(key: Key): Key | Uint {
    return this.#uints?.get(key) ?? key;
  }
}

/** The key, or the position in a list, that a value equals. */
export function keyFor(value: CelValue): Key | undefined {
  if (typeof value === 'string' || typeof value === 'bigint' || typeof value === 'boolean') return value;
  if (value instanceof Uint) return value.value;
  return Number.isInteger(value) ? BigInt(value as number) : undefined;
}

/** Bools, then numbers, then text. */
export function keysInOrder(map: CelMap): CelValue[] {
  const rankOf = (key: Key): number => (typeof key === 'string' ? 2 : Number(typeof key === 'bigint'));
  const keys = [...map.keys()].sort((a, b) => rankOf(a) - rankOf(b) || compare(a, b));
  return map instanceof WrittenMap ? keys.map((key) => map.asWritten(key)) : keys;
}

export function numberIn(value: CelValue): number | bigint | undefined {
  if (typeof value === 'bigint' || typeof value === 'number') return value;
  return value instanceof Uint ? value.value : undefined;
}

/** Numbers are equal across their types. Other values of two types differ. */
export function equals(one: CelValue, other: CelValue): boolean {
  if (one === other) return true;
  if (typeof one === 'string' || one === null) return false;
  if (numberIn(one) !== undefined) return numberIn(other) !== undefined && compare(one, other) === 0;
  if (kindOf(one) !== kindOf(other)) return false;
  if (Array.isArray(one)) {
    const list = other as CelValue[];
    return one.length === list.length && one.every((item, index) => equals(item, list[index]!));
  }
  if (one instanceof Map) {
    const map = other as CelMap;
    return one.size === map.size && [...one].every(([key, member]) => equalIfPresent(member, map.get(key)));
  }
  if (one instanceof Optional) return equalIfPresent(one.value, contentOf(other));
  return !(one instanceof CelType) && compare(one, other) === 0;
}

function equalIfPresent(one: CelValue | undefined, other: CelValue | undefined): boolean {
  return one === undefined || other === undefined ? one === other : equals(one, other);
}

/** Below 0 if `one` comes first, and NaN if either is NaN. Beside a double, an int counts as the nearest double. */
export function compare(one: CelValue, other: CelValue): number {
  if (typeof one === 'string' && typeof other === 'string') return compareText(one, other);
  const a = numberIn(one);
  const b = numberIn(other);
  if (a !== undefined && b !== undefined) return typeof a === typeof b ? order(a, b) : order(Number(a), Number(b));
  if (kindOf(one) !== kindOf(other)) throw new Error('only values of one kind can be put in order');
  if (typeof one === 'boolean') return Number(one) - Number(other);
  if (one instanceof Timestamp || one instanceof Duration) return order(one.nanos, (other as typeof one).nanos);
  if (!isBytes(one)) throw new Error('only numbers, text, bytes, booleans, timestamps and durations have an order');
  const bytes = other as Uint8Array;
  const at = one.findIndex((byte, index) => byte !== bytes[index]);
  return at < 0 ? one.length - bytes.length : one[at]! - (bytes[at] ?? -1);
}

function order(a: number | bigint, b: number | bigint): number {
  if (a === b) return 0;
  return a < b ? -1 : a > b ? 1 : NaN;
}

/** Whole numbers become ints, and objects become maps. */
export function toCel(wrapped: unknown): CelValue {
  const value = unwrap(wrapped);
  if (typeof value !== 'object' || value === null) return convert(value);
  let known = converted.get(value);
  if (known === undefined) converted.set(value, (known = convert(value)));
  return known;
}

function convert(wrapped: unknown): CelValue {
  const value = unwrap(wrapped);
  if (typeof value === 'number') return Number.isSafeInteger(value) ? BigInt(value) : value;
  if (typeof value !== 'object' || value === null) return value as CelValue;
  if (Array.isArray(value)) return value.map(convert);
  const map: CelMap = new Map();
  for (const [key, member] of Object.entries(value)) if (member !== undefined) map.set(key, convert(member));
  return map;
}

/** What CEL has and JSON lacks is written as the platform's bindings write it. */
export function fromCel(value: CelValue): unknown {
  if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  if (typeof value === 'number' && !Number.isFinite(value)) throw new Error(`JSON cannot hold the number ${value}`);
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(fromCel);
  if (value instanceof Map) return objectOf(value);
  if (value instanceof Optional) return fromCel(value.value ?? null);
  if (value instanceof Uint) return fromCel(value.value);
  return isBytes(value) ? base64Encode(value) : value.toString();
}

function objectOf(map: CelMap): JsonObject {
  const object: JsonObject = {};
  for (const [key, member] of map) {
    const name = String(key);
    if (name !== key && map.has(name)) throw new Error(`JSON cannot hold both the keys ${name} and '${name}'`);
    setOwn(object, name, fromCel(member));
  }
  return object;
}

// JSON values: tests, safe access and canonical text, and the error that a bad payload gives.
import { MAX_PAYLOAD_DEPTH } from './limits.ts';

const VIOLATIONS_IN_MESSAGE = 10;

export type JsonObject = Record<string, unknown>;

/** A JSON number that is held as its text, because a JavaScript number would change it. */
export class LongDecimal {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof LongDecimal);
}

/** A copy of a list or an object in which `change` has replaced each member. Any other value is given back. */
export function mapMembers(value: unknown, change: (member: unknown, key: string | number) => unknown): unknown {
  if (Array.isArray(value)) return value.map((item, index) => change(item, index));
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, change(member, key)]));
}

/** A copy of JSON data in which `change` has replaced all but lists and objects. */
export function mapLeaves(value: unknown, change: (leaf: unknown) => unknown): unknown {
  if (!Array.isArray(value) && !isObject(value)) return change(value);
  return mapMembers(value, (member) => mapLeaves(member, change));
}

export function someLeaf(value: unknown, test: (leaf: unknown) => boolean): boolean {
  if (!Array.isArray(value) && !isObject(value)) return test(value);
  return Object.values(value).some((member) => someLeaf(member, test));
}

/**
 * Whether a value, `depth` levels inside its payload, is plain JSON within the limit of nesting and of size of numbers.
 * It may hold bigints only if `largest` is one.
 */
export function isJson(value: unknown, depth = 0, largest: number | bigint = Number.MAX_VALUE): boolean {
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return true;
  if (typeof value === 'number') return Math.abs(value) <= largest;
  if (typeof value === 'bigint') return typeof largest === 'bigint' && value <= largest && value >= -largest;
  if (typeof value !== 'object' || depth >= MAX_PAYLOAD_DEPTH) return false;
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) if (!isJson(value[index], depth + 1, largest)) return false;
    return !('toJSON' in value);
  }
  if (Object.getPrototypeOf(value) !== Object.prototype) return false;
  for (const key in value) if (!isJson((value as JsonObject)[key], depth + 1, largest)) return false;
  return true;
}

/** The value under a key, never an inherited one such as `toString`. */
export function getOwn(object: Readonly<JsonObject>, key: string): unknown {
  return Object.hasOwn(object, key) ? object[key] : undefined;
}

/** `getOwn` of a value that may be no object. */
export function fieldOf(value: unknown, key: string): unknown {
  return isObject(value) ? getOwn(value, key) : undefined;
}

/** Sets a key that came from data: assigning `__proto__` would replace the prototype instead. */
export function setOwn(object: JsonObject, key: string, value: unknown): void {
  if (key !== '__proto__') object[key] = value;
  else Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
}

/**
 * A text that two JSON values share exactly when they are equal, whatever the order of their keys. The checksums in
 * contracts/ are taken of it, so it must never change.
 */
export function canonical(value: unknown): string {
  if (typeof value === 'bigint') return String(value);
  if (value instanceof LongDecimal) return value.text;
  if (Array.isArray(value)) return `[${value.map(canonical).join()}]`;
  if (!isObject(value)) return JSON.stringify(value);
  let members = '';
  for (const key of Object.keys(value).sort()) {
    if (value[key] !== undefined) members += `${members && ','}${JSON.stringify(key)}:${canonical(value[key])}`;
  }
  return `{${members}}`;
}

/** Code for a fresh copy of a JSON value. In an object literal, the key `__proto__` would set the prototype. */
export function literal(value: unknown): string {
  if (typeof value === 'bigint') return `${value}n`;
  if (someLeaf(value, (leaf) => typeof leaf === 'bigint')) {
    if (Array.isArray(value)) return `[${value.map(literal).join()}]`;
    const members = Object.entries(value as JsonObject).map(([key, each]) => `[${literal(key)}]:${literal(each)}`);
    return `{${members.join()}}`;
  }
  const text = JSON.stringify(value);
  return text.includes('"__proto__"') ? `JSON.parse(${JSON.stringify(text)})` : text;
}

export interface Violation {
  /** A JSON Pointer into the payload. */
  readonly path: string;
  /** Completes a sentence that starts with the path. It never quotes the payload, which may hold secrets. */
  readonly message: string;
}

/** A payload that is not JSON, or breaks its contract. */
export class DecodeError extends Error {
  override readonly name = 'DecodeError';
  readonly violations: readonly Violation[];

  constructor(violations: readonly Violation[]) {
    super(summarize(violations));
    this.violations = violations;
  }
}

function summarize(violations: readonly Violation[]): string {
  const shown = violations.slice(0, VIOLATIONS_IN_MESSAGE);
  const sentences = shown.map(({ path, message }) => `${path || 'the payload'} ${message}`);
  if (violations.length > shown.length) sentences.push(`and ${violations.length - shown.length} more`);
  return sentences.join('; ');
}

// What the exports that a descriptor names as converters and codecs stand for. Imports only types: it runs wherever they do.
import type { FailureConverter, PayloadCodec, PayloadConverter } from '@temporalio/common';

interface Converters {
  readonly payloadConverter: PayloadConverter;
  readonly failureConverter: FailureConverter;
}

const METHODS = { payloadConverter: 'toPayload', failureConverter: 'errorToFailure' };
const USUAL_NAMES = ['payloadCodecs', 'payloadCodec', 'default'];

/** What a CommonJS module exports may be seen only as the members of its default export. */
function exportOf(namespace: object, name: string): unknown {
  return Reflect.get(namespace, name) ?? Reflect.get(Object(Reflect.get(namespace, 'default')), name);
}

/** Undefined if the descriptor names no module for `key`. */
export function converterIn<Key extends keyof Converters>(
  modules: Partial<Record<keyof Converters, object>>,
  key: Key,
  name: string = key,
): Converters[Key] | undefined {
  const namespace = modules[key];
  const found = namespace && exportOf(namespace, name);
  if (!namespace || typeof Reflect.get(Object(found), METHODS[key]) === 'function')
    return found as Converters[Key] | undefined;
  throw new Error(`the module that ${key} names has no export "${name}" with the method ${METHODS[key]}`);
}

function isCodec(value: unknown): value is PayloadCodec {
  const { encode, decode } = Object(value) as Partial<PayloadCodec>;
  return typeof encode === 'function' && typeof decode === 'function';
}

/** A class whose methods are fields has nothing on its prototype, so its source tells. */
function isClass(value: object): value is new () => unknown {
  return isCodec(Reflect.get(value, 'prototype')) || /^class\b/.test(Function.prototype.toString.call(value));
}

/** Undefined if `given`, or a part of it, is no codec. */
async function resolve(given: unknown): Promise<PayloadCodec[] | undefined> {
  const value: unknown = await given;
  if (isCodec(value)) return [value];
  if (typeof value === 'function') return resolve(isClass(value) ? new value() : value());
  if (!Array.isArray(value)) {
    const { payloadCodecs } = Object(value) as { payloadCodecs?: unknown };
    return payloadCodecs === undefined ? undefined : resolve(payloadCodecs);
  }
  const lists = await Promise.all(value.map(resolve));
  return lists.every((list) => list !== undefined) ? lists.flat() : undefined;
}

/**
 * The codecs of a module's export, in the order in which they encode. The export is a codec, a list of them, a class,
 * a DataConverter, or a function that gives any of those, at once or later.
 */
export async function codecsOf(namespace: object, name: string | undefined): Promise<PayloadCodec[]> {
  const names = name === undefined ? USUAL_NAMES : [name];
  const found = names.find((key) => exportOf(namespace, key) !== undefined);
  if (found === undefined) {
    throw new Error(
      `The module that payloadCodec names has no export ${names.map((key) => `"${key}"`).join(' or ')}. ` +
        `Write payloadCodec: FILE#export, with one of its exports: ${Object.keys(namespace).join(', ') || 'it has none'}.`,
    );
  }
  const codecs = await resolve(exportOf(namespace, found));
  if (codecs !== undefined) return codecs;
  throw new Error(
    `The export "${found}" that payloadCodec names gives no codec. It must be an object with encode and decode, a list ` +
      'of them, their class, a DataConverter with payloadCodecs, or a function without parameters that gives one of those.',
  );
}

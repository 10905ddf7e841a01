// What the export that a descriptor's `payloadCodec` names stands for. Imports only types: it runs wherever codecs do.
import type { PayloadCodec } from '@temporalio/common';

const USUAL_NAMES = ['payloadCodecs', 'payloadCodec', 'default'];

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
  // What a CommonJS module exports may be seen only as the members of its default export.
  const holders: object[] = [namespace, Object(Reflect.get(namespace, 'default'))];
  const exported = (key: string): unknown =>
    holders.map((holder): unknown => Reflect.get(holder, key)).find((value) => value !== undefined);
  const names = name === undefined ? USUAL_NAMES : [name];
  const found = names.find((key) => exported(key) !== undefined);
  if (found === undefined) {
    throw new Error(
      `The module that payloadCodec names has no export ${names.map((key) => `"${key}"`).join(' or ')}. ` +
        `Write payloadCodec: FILE#export, with one of its exports: ${Object.keys(namespace).join(', ') || 'it has none'}.`,
    );
  }
  const codecs = await resolve(exported(found));
  if (codecs !== undefined) return codecs;
  throw new Error(
    `The export "${found}" that payloadCodec names gives no codec. It must be an object with encode and decode, a list ` +
      'of them, their class, a DataConverter with payloadCodecs, or a function without parameters that gives one of those.',
  );
}

/*
 * A `DeferredValue` is an expression that a helper thread is to evaluate, when a step is called with it or when the run
 * must know it. An unrecorded run makes one of what is too much for the main thread, and a recorded run only of what reads
 * a `ReleasedRef`. It is only ever a whole variable, never a member of a value, so no caller can forge one in its data.
 */
import { isObject } from '../../common/json.ts';
import { prepareInput } from '../../schema/prepare-input.ts';
import { SECRET_FIELDS } from '../../schema/secret-fields.ts';
import { jsonAround, packed } from '../json-parts.ts';
import { jsonOf, plainCopy, unwrap } from '../json.ts';
import type { Target, Tree } from '../plan.ts';

/** Nothing makes these any more. See runs/released/references.ts. */
export type ReleasedRef =
  /** `items` counts what a loop would go through, and `item` picks one of those. */
  | { readonly stored: string; readonly items?: number; readonly item?: number }
  /** The JSON of a `ValueRef`, stored in pieces. */
  | { readonly pieces: readonly string[] };

export type ValueRef<InMemory = { readonly value: unknown }> =
  | InMemory
  | ReleasedRef
  | { readonly list: readonly ValueRef<InMemory>[] }
  | { readonly tree: Tree; readonly variables: readonly (readonly [string, ValueRef<InMemory>])[] };

export type Metadata = Readonly<Record<string, string>>;

export interface WrittenInput<Json = Uint8Array | string> {
  readonly json: Json;
  readonly metadata: Metadata | undefined;
}

export class DeferredValue {
  readonly ref: ValueRef;

  constructor(ref: ValueRef) {
    this.ref = ref;
  }
}

export function refOf(value: unknown): ValueRef {
  return value instanceof DeferredValue ? value.ref : { value };
}

/** `refOf`, for a payload whose reader must parse nothing large. */
export function packedRefOf(value: unknown): ValueRef {
  return value instanceof DeferredValue ? value.ref : { value: packed(value) };
}

export function valueIn(ref: ValueRef): unknown {
  return 'value' in ref ? ref.value : new DeferredValue(ref);
}

/** What a loop goes through: a list's items, or a map's entries in key order. Undefined for any other value. */
export function itemsOf(wrapped: unknown): readonly unknown[] | undefined {
  if (wrapped instanceof DeferredValue) return deferredItems(wrapped.ref);
  const value = unwrap(wrapped);
  if (Array.isArray(value)) return value;
  if (!isObject(value)) return undefined;
  const keys = Object.keys(value).sort();
  return keys.map((key) => ({ key, value: value[key] }));
}

function deferredItems(ref: ValueRef): DeferredValue[] | undefined {
  if (!('stored' in ref) || ref.items === undefined) return undefined;
  return Array.from({ length: ref.items }, (_, item) => new DeferredValue({ stored: ref.stored, item }));
}

/** A step's input as it is sent: with both names of a renamed field, and its critical and secret fields in the metadata. */
export function writeInput({ writeBy, secretFields }: Target, input: unknown, given?: Metadata): WrittenInput {
  const metadata = secretFields === undefined ? given : { ...given, [SECRET_FIELDS]: secretFields };
  if (writeBy === undefined) return { json: jsonAround(input), metadata };
  const copy = plainCopy(input);
  const critical = prepareInput(writeBy, copy).join();
  return { json: jsonOf(copy), metadata: critical === '' ? metadata : { ...metadata, 'must-understand': critical } };
}

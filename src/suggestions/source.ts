// What contracts are made from, as a suggestion sees it: documents that it can point into, and edit on trial.
import { getOwn, isObject, type JsonObject, setOwn } from '../common/json.ts';
import { valueAt } from '../common/pointer.ts';
import type { Location } from '../common/problem.ts';
import type { ActivityStats } from '../resources/listings.ts';
import type { OverlayAction, PatchOperation } from '../resources/suggestions.ts';
import type { Contract } from '../schema/contract.ts';
import type { Located, References } from '../schema/reading/references.ts';

export type Count = ActivityStats['mismatches'][number] & { readonly activity: string };

/** An object in one of the documents. */
export type Place = Pick<Located, 'value' | 'uri' | 'pointer'>;

/** It is merged as an overlay's `update` is. */
export interface Update {
  readonly place: Place;
  readonly update: JsonObject;
}

/** The schema that describes a part of a payload, and the rest of a count's path from there. */
export interface SchemaStart {
  readonly schema: Located;
  readonly keys: readonly string[];
  readonly references: References;
  /** Set when the schema is made from code: where each of its parts is written. */
  readonly locate?: (pointer: string) => Location;
}

/** A field that is declared by something other than a schema's `properties`, such as a parameter. */
export interface Declarer {
  readonly place: Place;
  declare(types: readonly string[]): JsonObject;
}

/** Where a count's path leads: into schemas, to a declarer, or to nothing that can be edited, with the reason. */
export type Lead = readonly SchemaStart[] | Declarer | string;

export interface ContractSource {
  leadOf(count: Count): Lead;
  /** The contracts by activity, as they would be after these updates. It may leave out those not in `only`. */
  contractsAfter(updates: readonly Update[], only?: readonly string[]): Promise<Map<string, Contract>>;
  /** A gateway has this, and any other plugin has `patchOf`. */
  targetOf?(place: Place): Pick<OverlayAction, 'target' | 'x-riser-file'>;
  patchOf?(update: Update): PatchOperation[];
}

/** The documents by URI, with a copy in the place of each one that is updated. */
export function updated<Uri>(documents: ReadonlyMap<Uri, unknown>, updates: readonly Update[]): Map<Uri, unknown> {
  const result = new Map(documents);
  for (const { place, update } of updates) {
    const uri = place.uri as Uri;
    if (result.get(uri) === documents.get(uri)) result.set(uri, structuredClone(documents.get(uri)));
    merge(valueAt(result.get(uri), place.pointer) as JsonObject, structuredClone(update));
  }
  return result;
}

export function merge(target: JsonObject, update: JsonObject): JsonObject {
  for (const [key, value] of Object.entries(update)) {
    const old = getOwn(target, key);
    if (isObject(old) && isObject(value)) merge(old, value);
    else setOwn(target, key, Array.isArray(old) && Array.isArray(value) ? old.concat(value) : value);
  }
  return target;
}

import { canonical, isJson, type JsonObject } from '../../json.ts';
import type { Field, ObjectShape } from '../../model/node.ts';
import { childPointer } from '../../pointer.ts';
import { namesSet, shareRenamed } from '../renames.ts';
import type { Run } from '../run.ts';

/** Ends a generated pass. The general path then decodes the payload from the start and says what is wrong. */
export const GIVE_UP = new Error('The payload needs the general path');

export function codePoints(text: string): number {
  return text.length - (text.match(/[\ud800-\udbff][\udc00-\udfff]/g)?.length ?? 0);
}

export function noteDropped(shape: ObjectShape, object: JsonObject, run: Run): void {
  for (const key of Object.keys(object)) {
    if (object[key] !== undefined && !shape.fields.has(key)) run.dropped.push(childPointer('', key));
  }
}

/** Paths are put together on the way out, and only for what was dropped, so that other payloads pay nothing. */
export function prefixDropped({ dropped }: Run, from: number, key: string | number): void {
  const prefix = childPointer('', key);
  for (let index = from; index < dropped.length; index++) dropped[index] = prefix + dropped[index];
}

/** A copy of an object with each renamed field under all its names. Gives up if two names may disagree. */
export function withRenames(shape: ObjectShape, original: JsonObject, newestWins: boolean): JsonObject {
  const object = { ...original };
  for (const history of shape.renames) {
    if (!newestWins && !agree(namesSet(history, object), object)) throw GIVE_UP;
    shareRenamed(history, object, newestWins);
  }
  return object;
}

function agree(fields: readonly Field[], object: JsonObject): boolean {
  const values = [...new Set(fields.map(({ name }) => object[name]))];
  return values.length < 2 || (isJson(values) && new Set(values.map(canonical)).size === 1);
}

// To a step, a file is `{ id, name, type, size }`. A caller who could write that would have a handler read any file of
// the store whose id they know, or believe a size of their choosing. So no part of a request may hold such an object,
// whatever its schema allows.
import pLimit from 'p-limit';
import { CallError } from '../../common/failure.ts';
import { getOwn, isObject } from '../../common/json.ts';
import { childPointer } from '../../common/pointer.ts';
import { DecodeError, type Schema, type Violation } from '../../schema/contract.ts';
import { isStoredId, type Upload, UPLOAD_SCHEMA } from '../../schema/upload.ts';
import { ID_MIDDLE } from '../../store/file-ids.ts';
import { FILES, fileKeyOf } from '../../store/paths.ts';
import type { Store } from '../../store/store.ts';

export type InputName = 'input' | 'body' | 'query' | 'message' | 'event';

/** Where a body's schema declares a file, or a list of them. */
export interface FilePlace {
  /** Unset for the body itself. */
  readonly field?: string;
  readonly path: string;
  readonly isList: boolean;
}

/** The ids in a value that may be those of files, each with the path of an object that has it. */
export type PossibleFiles = Map<string, string>;

/** For more ids than this the store is listed, so that a caller cannot choose how many requests it gets. */
const MAX_LOOKUPS = 1000;
const LOOKUPS_AT_ONCE = 16;

const IN_A_FORM = 'must be a file, sent as one part of a multipart/form-data request';
const AS_THE_BODY = 'must be a file, and the request has no body';
const WRITTEN_REFERENCE = 'is a reference to a file, which only the host may write; send the file itself';

/** An escape that could hide one of an id's characters. */
const ESCAPE = /\\u00(?:2[dD]|3\d|6[1-6])/;

/** Whether this is how OpenAPI declares a file. */
export function isFile(schema: unknown): boolean {
  return isObject(schema) && schema.format === 'binary';
}

/** A body's schema as steps see it: a file, be it the body, a property or an item of one, is a reference to an upload. */
export function withUploads(schema: Schema): Schema {
  if (isFile(schema)) return UPLOAD_SCHEMA;
  if (!isObject(schema) || !isObject(schema.properties)) return schema;
  const properties = Object.entries(schema.properties).map(([name, field]) => {
    if (isObject(field) && isFile(field.items)) return [name, { ...field, items: UPLOAD_SCHEMA }];
    return [name, isFile(field) ? UPLOAD_SCHEMA : field];
  });
  return { ...schema, properties: Object.fromEntries(properties) as unknown };
}

export function filePlacesOf(body: unknown): FilePlace[] {
  if (isFile(body)) return [{ path: '', isList: false }];
  const properties = isObject(body) && isObject(body.properties) ? body.properties : {};
  return Object.entries(properties).flatMap(([field, schema]) => {
    const isList = isObject(schema) && isFile(schema.items);
    return isList || isFile(schema) ? { field, path: childPointer('', field), isList } : [];
  });
}

/**
 * Gives what `decode` gives, if only this request's uploads stand in the places of files. To the decoder a file is a
 * reference, which a caller could write out, with the id of another upload and a size and a type of their choosing.
 */
export function withOwnUploads(
  places: readonly FilePlace[],
  uploads: readonly Upload[],
  decode: () => unknown,
): unknown {
  const body = decodeWithFileErrors(places, decode);
  const ids = new Set<unknown>(uploads.map(({ id }) => id));
  const violations = places.flatMap((place) =>
    filesAt(place, body)
      .filter(([, file]) => isObject(file) && !ids.has(file.id))
      .map(([path]) => notAFile(path)),
  );
  if (violations.length > 0) throw unfit('body', violations);
  return body;
}

function filesAt({ field, path, isList }: FilePlace, body: unknown): [path: string, file: unknown][] {
  const value = field === undefined ? body : isObject(body) && getOwn(body, field);
  return isList && Array.isArray(value)
    ? value.map((item, index) => [childPointer(path, index), item])
    : [[path, value]];
}

/** A caller knows nothing of references, so all that is wrong with one becomes a single violation. */
function decodeWithFileErrors(places: readonly FilePlace[], decode: () => unknown): unknown {
  try {
    return decode();
  } catch (error) {
    if (!(error instanceof CallError) || error.violations.length === 0) throw error;
    const reworded = error.violations.map((violation) => reword(violation, places));
    throw unfit('body', [...new Map(reworded.map((each) => [`${each.path} ${each.message}`, each])).values()]);
  }
}

function reword(violation: Violation, places: readonly FilePlace[]): Violation {
  const { path, message } = violation;
  const place = places.find((each) => `${path}/`.startsWith(`${each.path}/`));
  if (!place) return violation;
  if (path !== place.path) return notAFile(place.isList ? path.split('/', 3).join('/') : place.path);
  // That it is missing, or that a list is too long, is as true of files.
  return message === WRITTEN_REFERENCE || /^must be an (?:object|array)/.test(message) ? notAFile(path) : violation;
}

function notAFile(path: string): Violation {
  return { path, message: path === '' ? AS_THE_BODY : IN_A_FORM };
}

/** A quick test that spares nearly every JSON text the walk of `possibleFilesIn`. */
export function mayHoldReference(text: string): boolean {
  return ID_MIDDLE.test(text) || (text.includes('\\u00') && ESCAPE.test(text));
}

/**
 * Throws for an object that has all the fields of a reference, and is not one of the request's own `uploads`. A time and
 * a UUID make a common id, so any other object counts only if the store has the file, which `refuseStored` asks.
 */
export function possibleFilesIn(
  part: InputName,
  value: unknown,
  uploads: readonly string[],
): PossibleFiles | undefined {
  let found: PossibleFiles | undefined;
  const members: [unknown, string][] = [[value, '']];
  for (const [member, path] of members) {
    if (typeof member !== 'object' || member === null) continue;
    if (isObject(member) && typeof member.id === 'string' && isStoredId(member.id) && !uploads.includes(member.id)) {
      if ('name' in member && 'type' in member && 'size' in member) throw writtenReference(part, path);
      (found ??= new Map()).set(member.id, path);
    }
    for (const [key, inner] of Object.entries(member)) {
      if (typeof inner === 'object') members.push([inner, childPointer(path, key)]);
    }
  }
  return found;
}

export async function refuseStored(part: InputName, possible: PossibleFiles, store: Store): Promise<void> {
  if (possible.size > MAX_LOOKUPS) {
    for await (const { key } of store.list(FILES)) {
      const path = possible.get(key.slice(FILES.length + 1));
      if (path !== undefined) throw writtenReference(part, path);
    }
    return;
  }
  const limit = pLimit(LOOKUPS_AT_ONCE);
  const lookups = [...possible].map(([id, path]) =>
    limit(async () => {
      if (await store.stat(fileKeyOf(id))) throw writtenReference(part, path);
    }),
  );
  await Promise.all(lookups).finally(() => limit.clearQueue());
}

function writtenReference(part: InputName, path: string): CallError {
  return unfit(part, [{ path, message: WRITTEN_REFERENCE }]);
}

export function unfit(part: InputName, violations: readonly Violation[]): CallError {
  const { message } = new DecodeError(violations);
  return new CallError({ code: 'bad-input', message: `the ${part} does not fit: ${message}`, violations });
}

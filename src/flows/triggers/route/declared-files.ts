import { CallError } from '../../../envelope/call-error.ts';
import type { Upload } from '../../../plugins/author/uploads.ts';
import { getOwn, isObject } from '../../../schema/json.ts';
import { childPointer } from '../../../schema/pointer.ts';
import type { Violation } from '../../../schema/violation.ts';
import { isFile } from './event.ts';
import { unfit } from './unfit.ts';
import { WRITTEN_REFERENCE } from './written-references.ts';

/** Where a body's schema declares a file, or a list of them. */
export interface FilePlace {
  /** Unset for the body itself. */
  readonly field?: string;
  readonly path: string;
  readonly isList: boolean;
}

const IN_A_FORM = 'must be a file, sent as one part of a multipart/form-data request';
const AS_THE_BODY = 'must be a file, and the request has no body';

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
export function withTrueFiles(
  places: readonly FilePlace[],
  uploads: readonly Upload[],
  decode: () => unknown,
): unknown {
  const body = decodeInWordsOfFiles(places, decode);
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
function decodeInWordsOfFiles(places: readonly FilePlace[], decode: () => unknown): unknown {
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

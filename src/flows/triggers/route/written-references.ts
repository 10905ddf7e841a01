// To a step, a file is `{ id, name, type, size }`. A caller who could write that would have a handler read any file of
// the store whose id they know, or believe a size of their choosing. So no part of a request may hold such an object,
// whatever its schema allows.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { isStoredId } from '../../../plugins/stored-files.ts';
import { isObject } from '../../../schema/json.ts';
import { childPointer } from '../../../schema/pointer.ts';
import type { Violation } from '../../../schema/violation.ts';

export const WRITTEN_REFERENCE = 'is a reference to a file, which only the host may write; send the file itself';

/** The middle of a stored id, or an escape that could hide one of its characters. */
const ID_OR_ESCAPE = /\d-[\da-f]{8}-[\da-f]{4}-[\da-f]{4}-[\da-f]{4}-|\\u00(?:2[dD]|3\d|6[1-6])/;

/** Clears nearly every JSON text without a walk of its value. */
export function mayHoldReference(text: string): boolean {
  return ID_OR_ESCAPE.test(text);
}

/**
 * The first object in a value that stands for a file, other than the request's own `uploads`. A time and a UUID make a
 * common id, so one counts only if the store has the file or the object has all the fields of a reference.
 */
export function writtenReferenceIn(value: unknown, store: string, uploads: readonly string[]): Violation | undefined {
  const members: [unknown, string][] = [[value, '']];
  for (const [member, path] of members) {
    if (typeof member !== 'object' || member === null) continue;
    if (isObject(member) && typeof member.id === 'string' && isStoredId(member.id) && !uploads.includes(member.id)) {
      const isWhole = 'name' in member && 'type' in member && 'size' in member;
      if (isWhole || existsSync(join(store, member.id))) return { path, message: WRITTEN_REFERENCE };
    }
    for (const [key, inner] of Object.entries(member)) {
      if (typeof inner === 'object') members.push([inner, childPointer(path, key)]);
    }
  }
  return undefined;
}

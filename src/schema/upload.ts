// A reference to a stored file, as values hold it and schemas declare it.
import { isObject } from '../common/json.ts';

/** A file: one that a caller sent, or that a handler saved. */
export interface Upload {
  readonly id: string;
  /** The name and the type are the sender's word, so trust neither. */
  readonly name: string;
  readonly type: string;
  /**
   * In bytes.
   * @integer
   */
  readonly size: number;
}

/** What a schema writes as its `$ref` to declare a file. */
export const UPLOAD_URI = 'riser:upload';

export const UPLOAD_SCHEMA = {
  type: 'object',
  required: ['id', 'name', 'type', 'size'],
  properties: { id: { type: 'string' }, name: { type: 'string' }, type: { type: 'string' }, size: { type: 'integer' } },
};

export const UNKNOWN_TYPE = 'application/octet-stream';

/** The time at which a file expires, in milliseconds, and a UUID. */
const STORED_ID = /^\d{1,16}-[\da-f-]{36}$/;

export function isStoredId(id: string): boolean {
  return STORED_ID.test(id);
}

export function isUpload(value: unknown): value is Upload {
  if (!isObject(value) || typeof value.id !== 'string' || !isStoredId(value.id)) return false;
  return typeof value.name === 'string' && typeof value.type === 'string' && typeof value.size === 'number';
}

/** The files that a value refers to, each once. */
export function uploadsIn(value: unknown): Upload[] {
  const found = new Map<string, Upload>();
  const members = [value];
  for (const member of members) {
    if (isUpload(member)) found.set(member.id, member);
    else if (typeof member === 'object' && member !== null)
      for (const inner of Object.values(member)) members.push(inner);
  }
  return [...found.values()];
}

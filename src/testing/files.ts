// The files that a test gives and reads.
import { isObject, mapMembers } from '../common/json.ts';
import type { Upload } from '../schema/upload.ts';
import type { FileStore } from '../store/files.ts';
import { storeUpload } from '../store/uploads.ts';

/** Stores each `File` or `Blob` in a value, and puts its upload in its place. */
export async function withUploads(value: unknown, files: FileStore): Promise<unknown> {
  const members = new Set([value]);
  for (const member of members) if (isPlain(member)) for (const inner of Object.values(member)) members.add(inner);
  const uploads = new Map<unknown, Upload>();
  for (const member of members)
    if (member instanceof Blob) uploads.set(member, await storeUpload(files, member.stream(), member));
  const replaced = (member: unknown): unknown =>
    uploads.get(member) ?? (isPlain(member) ? mapMembers(member, replaced) : member);
  return uploads.size > 0 ? replaced(value) : value;
}

export async function readUpload(upload: Pick<Upload, 'id'>, files: FileStore): Promise<Buffer> {
  const file = await files.open(String(upload?.id));
  if (!file) throw new Error('that is no file of this test; give readUpload a reference, { id, name, type, size }');
  return Buffer.concat((await file.content.toArray()) as Buffer[]);
}

function isPlain(value: unknown): value is object {
  return Array.isArray(value) || (isObject(value) && Object.getPrototypeOf(value) === Object.prototype);
}

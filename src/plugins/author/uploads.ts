import { createReadStream, type ReadStream } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { STORE_VARIABLE, storedPath } from '../../store/paths.ts';
import { nonRetryable } from './errors.ts';

/** A file that a caller sent to a route. Its bytes stay in the state folder, which the hosts of a queue share. */
export interface Upload {
  readonly id: string;
  /** The name and the type are the caller's word, so trust neither. */
  readonly name: string;
  readonly type: string;
  /** In bytes. */
  readonly size: number;
}

export async function readUpload(upload: Pick<Upload, 'id'>): Promise<Buffer> {
  return readFile(pathOf(upload)).catch((error: NodeJS.ErrnoException) => {
    throw error.code === 'ENOENT'
      ? nonRetryable(new Error('the upload has expired, or is in another state folder'))
      : error;
  });
}

/** For a file that should not be in memory whole. */
export function openUpload(upload: Pick<Upload, 'id'>): ReadStream {
  return createReadStream(pathOf(upload));
}

function pathOf({ id }: Pick<Upload, 'id'>): string {
  const path = storedPath(process.env[STORE_VARIABLE] ?? '', id);
  if (path === undefined) throw nonRetryable(new Error('that is not the id of an upload'));
  return path;
}

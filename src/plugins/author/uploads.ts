import type { Readable } from 'node:stream';
import type { Upload } from '../../schema/upload.ts';
import { nonRetryable } from './errors.ts';

export type { Upload };

/** Text is saved as UTF-8. Node's streams and the web's are async iterables. */
export type UploadContent =
  | string
  | Uint8Array
  | ArrayBuffer
  | Blob
  | ReadableStream<Uint8Array>
  | AsyncIterable<Uint8Array | string>
  | Iterable<Uint8Array | string>;

export interface SaveOptions {
  /** Default: that of a `File`, or `""`. */
  readonly name?: string;
  /** Default: that of a `Blob`, or `application/octet-stream`. */
  readonly type?: string;
}

/** As in HTTP and `fs`, `end` is the last byte. What lies past the end of the file is left out. */
export interface UploadRange {
  readonly start?: number;
  readonly end?: number;
}

/** What a plugin's thread offers in the global `UPLOADS`. */
export interface Uploads {
  save(content: UploadContent, options: SaveOptions): Promise<Upload>;
  read(id: string, range: UploadRange): Promise<Buffer>;
  open(id: string, range: UploadRange): Readable;
}

/** A registered symbol, so that a plugin's own copy of this package finds it too. */
export const UPLOADS = Symbol.for('riser.uploads');

/** Saves a file as it comes, and gives its reference. Nothing is left of it if the content fails or the call is aborted. */
export function saveUpload(content: UploadContent, options: SaveOptions = {}): Promise<Upload> {
  return uploads().save(content, options);
}

export async function readUpload({ id }: Pick<Upload, 'id'>, range: UploadRange = {}): Promise<Buffer> {
  return uploads().read(id, range);
}

/** For a file that should not be in memory whole. The stream fails if the call is aborted. */
export function openUpload({ id }: Pick<Upload, 'id'>, range: UploadRange = {}): Readable {
  return uploads().open(id, range);
}

function uploads(): Uploads {
  const found = Reflect.get(globalThis, UPLOADS) as Uploads | undefined;
  if (found) return found;
  throw nonRetryable(new Error("files can be used only in a plugin's own thread, on a host or in the test kit"));
}

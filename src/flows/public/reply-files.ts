// The file of a reply: an upload, or bytes that the run holds.
import { Readable } from 'node:stream';
import { CallError, type Failure } from '../../common/failure.ts';
import { type FileSource, NO_FILE, storedFile } from '../../host/http/files.ts';
import { isUpload } from '../../schema/upload.ts';
import type { FileStore } from '../../store/files.ts';
import { asReplyFile } from '../interpreter/reply-file.ts';
import { unwrap } from '../json.ts';
import { fileIn, isLarge } from '../runs/large-values.ts';
import type { Services } from '../triggers/trigger.ts';
import { forStrangers } from './requests.ts';

export type FileParts = Pick<Services, 'files' | 'log'>;

const UNSENT: Failure = { code: 'run-failed', message: "the reply's file cannot be sent" };

/** Whether a body is a whole reference to an upload. Neither a path's captures nor headers can make one: they are all text. */
export function isUploadBody(body: unknown): boolean {
  return !isLarge(body) && isUpload(unwrap(body));
}

export async function replyFileOf(body: unknown, files: FileStore): Promise<FileSource> {
  const file = isLarge(body) ? await fileIn(body) : { ...asReplyFile(body), bytes: undefined };
  const { id, name, type } = file;
  if (id !== undefined) return storedFile(files, { id, name, type });
  const bytes = file.bytes ?? Buffer.from(file.base64!, 'base64');
  const size = bytes.length;
  return {
    name,
    type,
    size: async () => size,
    open: async ({ start, end = size } = { start: 0 }) => ({
      size,
      content: Readable.from([bytes.subarray(start, end + 1)]),
    }),
  };
}

/** Logs why a file was not sent, and gives what its caller may be told. */
export function fileFailure(error: unknown, { log }: FileParts, run: string | undefined): Failure {
  const code = error instanceof CallError ? error.code : undefined;
  const cause = code === NO_FILE.code ? "it has expired, or is not in this host's store" : (error as Error).message;
  log.warn({ run }, "a reply's file was not sent: %s", cause);
  return code === NO_FILE.code ? NO_FILE : code === 'storage-unavailable' ? forStrangers(error as CallError) : UNSENT;
}

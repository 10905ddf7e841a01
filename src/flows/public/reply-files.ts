// Opens the file of a reply, and sends it over HTTP. Its bytes, name and type may all be a stranger's.
import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { pipeline, Readable } from 'node:stream';
import { CallError, type Failure } from '../../common/failure.ts';
import { isObject } from '../../common/json.ts';
import type { FileStore } from '../../store/files.ts';
import { isStoredId } from '../../store/paths.ts';
import type { ReplyHead } from '../interpreter/environment.ts';
import { asReplyFile } from '../interpreter/reply-file.ts';
import { unwrap } from '../json.ts';
import { fileIn, isLarge } from '../runs/large-values.ts';
import type { Services } from '../triggers/trigger.ts';

export type FileParts = Pick<Services, 'files' | 'log'>;

export interface OpenFile {
  readonly name: string | undefined;
  readonly type: string | undefined;
  readonly size: number;
  /** Must be read to its end, or destroyed. */
  readonly content: Readable;
}

const NO_FILE: Failure = { code: 'not-found', message: 'the file does not exist, or has expired' };
const UNSENT: Failure = { code: 'run-failed', message: "the reply's file cannot be sent" };

/** A comma would make it a list, of which a browser takes the last. */
const MEDIA_TYPE = /^[\w.+-]+\/[\w.+-]+(?: *;[\x20-\x2b\x2d-\x7e]*)?$/;

/** A browser shows these without running anything in the page's origin. */
const PASSIVE_TYPE =
  /^(?:image\/(?:png|jpeg|gif|webp|avif)|(?:audio|video)\/[\w.-]+|application\/pdf|text\/plain)(?: *;[^,]*)?$/i;

const MAX_NAME_LENGTH = 255;

/** Whether a body is a whole reference to an upload. Neither a path's captures nor headers can make one: they are all text. */
export function isUpload(body: unknown): boolean {
  const value = isLarge(body) ? undefined : unwrap(body);
  if (!isObject(value) || typeof value.id !== 'string' || !isStoredId(value.id)) return false;
  return typeof value.name === 'string' && typeof value.type === 'string' && typeof value.size === 'number';
}

export async function openReplyFile(body: unknown, files: FileStore): Promise<OpenFile> {
  const file = isLarge(body) ? await fileIn(body) : { ...asReplyFile(body), bytes: undefined };
  const { id, name, type } = file;
  if (id === undefined) {
    const bytes = file.bytes ?? Buffer.from(file.base64!, 'base64');
    return { name, type, size: bytes.length, content: Readable.from([bytes]) };
  }
  const stored = await files.open(id);
  if (!stored) throw new CallError(NO_FILE);
  return { name, type, ...stored };
}

/** Logs why a file was not sent, and gives what its caller may be told. */
export function fileFailure(error: unknown, { log }: FileParts, run: string | undefined): Failure {
  const isMissing = error instanceof CallError && error.code === NO_FILE.code;
  const cause = isMissing ? "it has expired, or is not in this host's state folder" : (error as Error).message;
  log.warn({ run }, "a reply's file was not sent: %s", cause);
  return isMissing ? NO_FILE : UNSENT;
}

/** The reply's own headers win over those that the file implies. */
export function sendFile(response: ServerResponse, { status = 200, headers }: ReplyHead, file: OpenFile): void {
  const type =
    headers?.['content-type'] ?? (MEDIA_TYPE.test(file.type ?? '') ? file.type! : 'application/octet-stream');
  const isPassive = PASSIVE_TYPE.test(type);
  const own: OutgoingHttpHeaders = {
    'content-type': type,
    'content-disposition': (isPassive ? 'inline' : 'attachment') + nameParameters(file.name),
    'x-content-type-options': 'nosniff',
    // Browsers' own viewers of PDF and video do not work in a sandbox.
    ...(!isPassive && { 'content-security-policy': 'sandbox' }),
  };
  response.writeHead(status, { ...own, ...headers, 'content-length': file.size });
  // A failure of either side destroys both, and the caller sees a body that is shorter than its length.
  if (response.req.method !== 'HEAD') return void pipeline(file.content, response, () => {});
  file.content.destroy();
  response.end();
}

/** As in RFC 6266: the name in ASCII, and exactly as well if that differs. Folders and control characters are left out. */
function nameParameters(given = ''): string {
  const base = given.slice(-MAX_NAME_LENGTH).split(/[/\\]/).at(-1)!;
  const name = base.replace(/[\p{Cc}\p{Cs}\p{Bidi_Control}]/gu, '');
  if (name === '') return '';
  const ascii = name.replace(/[^ -~]|["%]/gu, '_');
  const exact = encodeURIComponent(name).replace(
    /['()*]/g,
    (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`,
  );
  return `; filename="${ascii}"${ascii === name ? '' : `; filename*=UTF-8''${exact}`}`;
}

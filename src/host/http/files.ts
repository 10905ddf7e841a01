// Sends a file over HTTP, whole or a range of it. Its bytes, name and type may all be a stranger's.
import { hash } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { pipeline } from 'node:stream';
import { CallError, type Failure } from '../../common/failure.ts';
import { UNKNOWN_TYPE } from '../../schema/upload.ts';
import type { FileStore } from '../../store/files.ts';
import type { ByteRange, OpenObject } from '../../store/store.ts';

/** Its functions reject with `NO_FILE` if there is no such file. */
export interface FileSource {
  readonly name?: string;
  readonly type?: string;
  readonly etag?: string;
  size(): Promise<number>;
  open(range?: ByteRange): Promise<OpenObject>;
}

interface Head {
  readonly status?: number;
  /** By lower-case name. They win over those that the file implies. */
  readonly headers?: Readonly<Record<string, string>>;
}

export const NO_FILE: Failure = { code: 'not-found', message: 'the file does not exist, or has expired' };

/** A comma would make it a list, of which a browser takes the last. */
const MEDIA_TYPE = /^[\w.+-]+\/[\w.+-]+(?: *;[\x20-\x2b\x2d-\x7e]*)?$/;

/** A browser shows these without running anything in the page's origin. */
const PASSIVE_TYPE =
  /^(?:image\/(?:png|jpeg|gif|webp|avif)|(?:audio|video)\/[\w.-]+|application\/pdf|text\/plain)(?: *;[^,]*)?$/i;

const MAX_NAME_LENGTH = 255;

/** A stored file never changes, so its tag follows from its id. The id itself would let its reader ask for the file. */
export function storedFile(
  files: FileStore,
  { id, name, type }: { id: string; name?: string; type?: string },
): FileSource {
  const etag = `"${hash('sha256', id, 'base64url').slice(0, 22)}"`;
  return {
    name,
    type,
    etag,
    size: () => files.sizeOf(id).then(found),
    open: (range) => files.open(id, range).then(found),
  };
}

/**
 * Resolves when the file is open, not when the caller has read it. If it rejects, nothing has been sent. With
 * `isDownload`, a browser shows no type.
 */
export async function sendFile(
  response: ServerResponse,
  { status = 200, headers: given }: Head,
  file: FileSource,
  isDownload = false,
): Promise<void> {
  const request = response.req;
  const isWhole = status === 200 && given?.['content-range'] === undefined;
  const validators = isWhole && { 'accept-ranges': 'bytes', ...(file.etag && { etag: file.etag }) };
  const headers = { ...contentHeaders(file, given?.['content-type'], isDownload), ...validators, ...given };
  const isFresh = isWhole && isCached(request, headers);
  const asked = isWhole && mayBePartial(request, headers) ? request.headers.range : undefined;
  const hasContent = request.method !== 'HEAD' && !isFresh;

  const size = asked !== undefined || !hasContent ? await file.size() : undefined;
  if (isFresh) return void response.writeHead(304, headers).end();
  const range = asked === undefined ? undefined : rangeIn(asked, size!);
  if (range === 'unsatisfiable')
    return void response.writeHead(416, { 'content-range': `bytes */${size}`, 'content-length': 0 }).end();

  const object = hasContent ? await file.open(range) : undefined;
  const length = range ? range.end - range.start + 1 : (object?.size ?? size!);
  const part = range && { 'content-range': `bytes ${range.start}-${range.end}/${size}` };
  try {
    // A sealed file whose key is missing fails only when it is read.
    if (object) await once(object.content, 'readable');
    response.writeHead(range ? 206 : status, { ...headers, ...part, 'content-length': length });
    // A failure of either side destroys both, and the caller sees a body that is shorter than its length.
    if (object && !response.destroyed) return void pipeline(object.content, response, () => {});
  } catch (error) {
    object?.content.destroy();
    throw error;
  }
  object?.content.destroy();
  response.end();
}

/** What a `Range` header asks of a file. Undefined for one that is malformed or has several ranges, and is ignored. */
export function rangeIn(header: string, size: number): Required<ByteRange> | 'unsatisfiable' | undefined {
  const [, first, last] = /^bytes=\s*(\d*)-(\d*)\s*$/i.exec(header) ?? [];
  if (!first && !last) return undefined;
  if (!first && Number(last) === 0) return 'unsatisfiable';
  if (!first) return size === 0 ? undefined : { start: Math.max(size - Number(last), 0), end: size - 1 };
  const [start, end] = [Number(first), last ? Number(last) : Infinity];
  if (end < start) return undefined;
  return start < size ? { start, end: Math.min(end, size - 1) } : 'unsatisfiable';
}

function found<Value>(value: Value | undefined): Value {
  if (value === undefined) throw new CallError(NO_FILE);
  return value;
}

function isCached({ method, headers }: IncomingMessage, { etag }: OutgoingHttpHeaders): boolean {
  if (etag === undefined || (method !== 'GET' && method !== 'HEAD')) return false;
  const strong = (tag: string): string => tag.trim().replace(/^W\//, '');
  return headers['if-none-match']?.split(',').map(strong).includes(strong(etag)) === true;
}

/** A caller that has a part of another file, as `If-Range` shows, is sent the whole of this one. */
function mayBePartial({ headers }: IncomingMessage, sent: OutgoingHttpHeaders): boolean {
  const known = headers['if-range'];
  if (sent['accept-ranges'] !== 'bytes') return false;
  return known === undefined || (known === sent.etag && !known.startsWith('W/')) || known === sent['last-modified'];
}

function contentHeaders(file: FileSource, chosenType: string | undefined, isDownload: boolean): OutgoingHttpHeaders {
  const type = chosenType ?? (MEDIA_TYPE.test(file.type ?? '') ? file.type! : UNKNOWN_TYPE);
  const isShown = !isDownload && PASSIVE_TYPE.test(type);
  return {
    'content-type': type,
    'content-disposition': (isShown ? 'inline' : 'attachment') + nameParameters(file.name),
    'x-content-type-options': 'nosniff',
    // Browsers' own viewers of PDF and video do not work in a sandbox.
    ...(!isShown && { 'content-security-policy': 'sandbox' }),
  };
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

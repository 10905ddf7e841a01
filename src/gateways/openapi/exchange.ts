// The OpenAPI gateway's HTTP client: whole answers of limited size, files as streams, and redirects that leak no credential.
import { setMaxListeners } from 'node:events';
import { createRequire } from 'node:module';
import { Readable } from 'node:stream';
import type { Agent, Dispatcher } from 'undici';
import { answerTooLarge, finalError } from '../relay/calls.ts';
import { CONNECT_TIMEOUT_MS, mayHaveActed, unsent } from '../relay/refusals.ts';
import { openBody, type Pieces } from './files.ts';

const MAX_REDIRECTS = 5;
const REDIRECTS: ReadonlySet<number> = new Set([301, 302, 303, 307, 308]);

export interface Request {
  readonly origin: string;
  readonly method: string;
  /** Sent as it is, with its query. */
  readonly path: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: string | Buffer | Pieces;
}

export interface Response {
  readonly status: number;
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  readonly body: Buffer;
  /** In place of the body, for a file that is not empty. It must be read to its end, or destroyed. */
  readonly content?: Readable;
  /** It came after the redirect of a request such as a POST, which may have taken effect whatever this answer says. */
  readonly followsWrite?: boolean;
}

export interface Limits {
  readonly onAbort: (listener: (reason: Error) => void) => void;
  readonly maxBytes: number;
  /** `maxBytes` as the user wrote it. */
  readonly maxAnswer: string;
  /** Whether an answer's body is a file, to which `maxBytes` does not apply. */
  readonly isFile?: (head: Pick<Response, 'status' | 'headers'>) => boolean;
}

let agent: Agent | undefined;

/**
 * One request and its whole answer, on a connection that is kept for the next. Once it has left, only an abort limits
 * its time. Of an answer with an error's status, the start of the body will do.
 */
export function exchange(request: Request, limits: Limits): Promise<Response> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    let head: Omit<Response, 'body'> | undefined;
    let running: Dispatcher.DispatchController | undefined;
    let failure: Error | undefined;
    let content: Readable | undefined;
    const files = Array.isArray(request.body) ? openBody(request.body) : undefined;
    const fail = (error: Error): void => {
      reject((failure ??= error));
      files?.close();
      content?.destroy(failure);
      running?.abort(failure);
    };
    const finish = (): void => {
      files?.close();
      const { status, headers } = head!;
      resolve({ status, headers, body: chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks) });
    };
    const cutShort = (error: Error): void => {
      if (head && head.status >= 400) finish();
      fail(error);
    };
    const asStream = (): Readable => {
      const stream = new Readable({ read: () => running?.resume() });
      // It may fail before anything reads it.
      stream.on('error', () => {}).on('close', () => running && fail(new Error('the answer was not read to its end')));
      resolve({ ...head!, body: Buffer.alloc(0), content: stream });
      return stream;
    };
    limits.onAbort(fail);

    const sent = files
      ? { ...request, body: files.chunks, headers: { ...request.headers, 'content-length': String(files.length) } }
      : request;
    (agent ??= createAgent()).dispatch(sent as Dispatcher.DispatchOptions, {
      onRequestStart(controller) {
        running = controller;
        if (failure) controller.abort(failure);
      },
      onResponseStart(_controller, status, headers) {
        head = { status, headers };
      },
      onResponseData(controller, chunk) {
        if (size === 0 && chunk.length > 0 && !content && limits.isFile?.(head!)) content = asStream();
        if (content) return content.push(chunk) ? undefined : controller.pause();
        size += chunk.length;
        if (size > limits.maxBytes) cutShort(answerTooLarge(limits));
        else chunks.push(chunk);
      },
      onResponseEnd() {
        running = undefined;
        content?.push(null);
        finish();
      },
      onResponseError(_controller, cause) {
        const error = new Error(`the request to ${request.origin} failed`, { cause });
        // undici starts a request when its connection is open, just before it writes. It refuses a malformed one sooner.
        const isUnconnected = !running && (cause as NodeJS.ErrnoException).code !== 'UND_ERR_INVALID_ARG';
        running = undefined;
        cutShort(isUnconnected ? unsent(error) : error);
      },
    });
  });
}

export function onAbortOf(signal: AbortSignal): Limits['onAbort'] {
  // A document may be many requests, each of which listens.
  setMaxListeners(0, signal);
  return (listener) => {
    if (signal.aborted) listener(signal.reason as Error);
    else signal.addEventListener('abort', () => listener(signal.reason as Error));
  };
}

export function headerOf({ headers }: Pick<Response, 'headers'>, name: string): string | undefined {
  const value = headers[name];
  return Array.isArray(value) ? value[0] : value;
}

export async function closeConnections(): Promise<void> {
  await agent?.destroy();
}

/** undici is loaded by the first request, so a gateway whose document is a file starts without it. */
function createAgent(): Agent {
  const undici = createRequire(import.meta.url)('undici') as { Agent: typeof Agent };
  return new undici.Agent({ headersTimeout: 0, bodyTimeout: 0, connectTimeout: CONNECT_TIMEOUT_MS });
}

/**
 * Sends a request and follows its redirects. Another origin is only ever read from, and is told nothing but the types
 * that are accepted: no credential, no configured or caller's header, no body. `secrets` are the encoded `name=value`
 * pairs that must not stay in its query either.
 */
export async function send(first: Request, limits: Limits, secrets: readonly string[] = []): Promise<Response> {
  let request = first;
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const followsWrite = redirects > 0 && !isRead(first);
    const answered = exchange(request, limits);
    const response = await (followsWrite ? answered.catch((error) => Promise.reject(mayHaveActed(error))) : answered);
    const location = REDIRECTS.has(response.status) ? headerOf(response, 'location') : undefined;
    if (location === undefined) return followsWrite ? { ...response, followsWrite } : response;
    const target = URL.parse(location, request.origin + request.path);
    if (!target || !/^https?:$/.test(target.protocol))
      throw finalError(`${request.origin} redirects to no HTTP address`);
    if (target.origin !== first.origin) removeFromQuery(target, secrets);
    request = redirected(request, response.status, target);
  }
  throw finalError(`${first.origin} redirects more than ${MAX_REDIRECTS} times`);
}

function redirected(request: Request, status: number, { origin, pathname, search }: URL): Request {
  const becomesGet = status === 303 ? request.method !== 'HEAD' : status < 303 && request.method === 'POST';
  const { 'content-type': _, ...headers } = request.headers;
  const moved = { ...request, origin, path: pathname + search };
  const next = becomesGet ? { ...moved, method: 'GET', headers, body: undefined } : moved;
  if (origin === request.origin) return next;
  if (isRead(next)) return { ...next, headers: { accept: headers.accept ?? '*/*' }, body: undefined };
  throw finalError(
    `${request.origin} redirects a ${next.method} to ${origin}; if the service has moved, change "baseUrl"`,
  );
}

function isRead({ method }: Request): boolean {
  return method === 'GET' || method === 'HEAD';
}

function removeFromQuery(url: URL, pairs: readonly string[]): void {
  for (const [name, value] of new URLSearchParams(pairs.join('&'))) {
    // Deleting writes the whole query anew, which could spoil a signed address.
    if (url.searchParams.has(name, value)) url.searchParams.delete(name, value);
  }
}

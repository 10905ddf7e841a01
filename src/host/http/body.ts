// Reads and writes bodies on Node's own HTTP server, for the operator's port and the public one. These functions take
// callbacks: on Node 20 Temporal's SDK turns on async hooks, which make every promise costly.
import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { PassThrough, type Readable } from 'node:stream';
import { FREE_BYTES, NO_ROOM, NOTHING_HELD, type Release } from '../../common/byte-budget.ts';
import { CallError, type Failure, type ProblemDetails, toProblemDetails } from '../../common/failure.ts';
import { soon } from '../../common/soon.ts';
import { inputTooLarge } from '../dispatcher.ts';
import { bytesFor } from './connections.ts';

export const CALLER_LEFT: Failure = { code: 'cancelled', message: 'the caller closed the connection' };

export const NO_BODY: Buffer = Buffer.alloc(0);

const SMALL_BYTES = 4096;

export function hasBody({ headers }: IncomingMessage): boolean {
  return Number(headers['content-length']) > 0 || headers['transfer-encoding'] !== undefined;
}

/** Some clients put a character set in `Content-Encoding`, and mean no coding by it. */
export function namesNoCoding(coding: string): boolean {
  return /^(?:identity|utf-?8|)$/i.test(coding);
}

/** The refusal of a compressed body. */
export function encodingRefusal(request: IncomingMessage): Failure | undefined {
  const coding = request.headers['content-encoding'];
  if (!coding || namesNoCoding(coding) || !hasBody(request)) return undefined;
  return { code: 'unsupported-encoding', message: `the body has the Content-Encoding ${coding}; send it uncompressed` };
}

/** Windows tools start a file of JSON with one. */
export function withoutByteOrderMark(body: Uint8Array): Uint8Array {
  return body[0] === 0xef && body[1] === 0xbb && body[2] === 0xbf ? body.subarray(3) : body;
}

/**
 * Calls either `onBody` or `onFailure`, once, perhaps before it returns. A body over `FREE_BYTES` waits, unread, for room
 * in its port's budget, and `onBody` must call `release` when it is done with the body.
 */
export function readBody(
  request: IncomingMessage,
  limit: number,
  onBody: (body: Buffer, release: Release) => void,
  onFailure: (failure: Failure) => void,
): void {
  const refusal = encodingRefusal(request);
  if (!refusal) return readSentBody(request, limit, onBody, onFailure);
  request.resume();
  onFailure(refusal);
}

/** `readBody`, for a caller that expands a compressed body itself. */
export function readSentBody(
  request: IncomingMessage,
  limit: number,
  onBody: (body: Buffer, release: Release) => void,
  onFailure: (failure: Failure) => void,
): void {
  if (request.complete && !request.destroyed && request.readableLength <= limit)
    return onBody((request.read() as Buffer | null) ?? NO_BODY, NOTHING_HELD);

  const budget = bytesFor(request);
  const announced = Number(request.headers['content-length']);
  let chunks: Buffer[] = [];
  let size = 0;
  let release: Release | undefined;
  let stopWaiting: (() => void) | undefined;
  let isOver = false;
  const fail = (failure: Failure): void => {
    if (isOver) return;
    isOver = true;
    chunks = [];
    stopWaiting?.();
    release?.();
    request.resume();
    onFailure(failure);
  };
  const onChunk = (chunk: Buffer): void => {
    if (isOver) return;
    chunks.push(chunk);
    size += chunk.length;
    if (size <= FREE_BYTES || stopWaiting) return;
    request.pause();
    stopWaiting = budget.wait(announced || limit, (granted) => {
      release = granted;
      if (granted) request.resume();
      else fail(NO_ROOM);
    });
  };
  watchBody(request, limit, fail, onChunk, () => {
    if (isOver) return;
    isOver = true;
    const body = chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks);
    chunks = [];
    // A body of unknown length has reserved `limit` bytes, and now keeps only its real size.
    const kept = release && !announced ? budget.take(size) : release;
    if (kept !== release) release?.();
    stopWaiting?.();
    onBody(body, kept ?? NOTHING_HELD);
  });
}

/** Sets a body flowing. It fails as soon as it is known to pass the limit, or its caller leaves; the rest is thrown away. */
export function watchBody(
  request: IncomingMessage,
  limit: number,
  onFailure: (failure: Failure) => void,
  onChunk?: (chunk: Buffer) => void,
  onEnd?: () => void,
): void {
  const announced = Number(request.headers['content-length']);
  if (announced > limit) return onFailure(inputTooLarge(announced, limit));
  if (request.destroyed) return onFailure(CALLER_LEFT);
  let size = 0;
  request.on('data', (chunk: Buffer) => {
    size += chunk.length;
    if (size <= limit) onChunk?.(chunk);
    else if (size - chunk.length <= limit) onFailure(inputTooLarge(undefined, limit));
  });
  request.on('end', () => size <= limit && onEnd?.());
  request.on('error', () => size <= limit && !request.readableEnded && onFailure(CALLER_LEFT));
}

/** A request's body as a stream that fails at the limit, without closing the connection that the refusal needs. */
export function limited(request: IncomingMessage, limit: number): Readable {
  // It may fail before anything reads it.
  const body = new PassThrough().on('error', () => {});
  const fail = (failure: Failure): void => void body.destroy(new CallError(failure));
  const refusal = encodingRefusal(request);
  if (refusal) fail(refusal);
  else watchBody(request, limit, fail);
  // Reading it would invite a caller who waits for 100 Continue to send it.
  if (body.destroyed) return body;
  body.on('close', () => request.unpipe(body).resume());
  return request.pipe(body);
}

/** Answers with JSON, unless `headers` name another type. */
export function sendBody(
  response: ServerResponse,
  status: number,
  body: Uint8Array,
  headers?: OutgoingHttpHeaders,
): void {
  const length = String(body.length);
  if (headers) response.writeHead(status, { 'content-type': 'application/json', ...headers, 'content-length': length });
  else response.writeHead(status, ['content-type', 'application/json', 'content-length', length]);
  // Node joins a string to the head and writes once, which is quicker than two buffers. Latin-1 keeps every byte.
  const content = body.length < SMALL_BYTES && Buffer.isBuffer(body) ? body.toString('latin1') : body;
  // Writes that follow one another are cheaper than those with work between them.
  soon(() => response.end(content, 'latin1'));
}

/** Answers with an RFC 9457 problem. `write` is for one with members of its own, or with a bigint in it. */
export function sendProblem(
  response: ServerResponse,
  failure: Failure,
  more?: OutgoingHttpHeaders,
  write: (problem: ProblemDetails) => string = JSON.stringify,
): void {
  const problem = toProblemDetails(failure);
  const body = write(problem);
  const headers: OutgoingHttpHeaders = {
    ...more,
    'content-type': 'application/problem+json',
    'content-length': Buffer.byteLength(body),
  };
  if (failure.retryAfterMs !== undefined) headers['retry-after'] = String(Math.ceil(failure.retryAfterMs / 1000));
  if (failure.code === 'stopping') headers.connection = 'close';
  response.writeHead(problem.status, headers).end(body);
}

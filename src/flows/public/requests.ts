import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Release } from '../../common/byte-budget.ts';
import type { JsonObject } from '../../common/json.ts';
import { CallError, type Failure, toProblemDetails } from '../../envelope/failure.ts';
import { readBody } from '../../host/http/body.ts';
import { STORAGE_FULL } from '../../store/state-disk.ts';
import { patternOf } from './pattern.ts';

/** No run sees these, whether or not its trigger asks for them. */
const CREDENTIALS = ['authorization', 'proxy-authorization', 'cookie', 'set-cookie', 'x-api-key'];

/** Gives the function that leaves credentials, and the headers in `also`, out. */
export function headerFilter(also: readonly string[]): (headers: IncomingHttpHeaders) => JsonObject {
  const hidden = new Set([...CREDENTIALS, ...also]);
  return (headers) => {
    for (const name in headers) if (hidden.has(name)) return without(headers, hidden);
    return headers;
  };
}

function without(headers: IncomingHttpHeaders, hidden: ReadonlySet<string>): JsonObject {
  const visible: JsonObject = {};
  for (const name in headers) if (!hidden.has(name)) visible[name] = headers[name];
  return visible;
}

/** Gives the function that reads the captures of a path from a request's segments. */
export function paramsReader(path: string): (segments: readonly string[]) => JsonObject {
  const captures = patternOf(path).flatMap((segment, at) =>
    'capture' in segment ? { name: segment.capture, at } : [],
  );
  return (segments) => {
    const params: JsonObject = {};
    for (const { name, at } of captures) params[name] = segments[at];
    return params;
  };
}

/** A body that has been read, and its room in the port's budget. */
export interface HeldBody {
  readonly bytes: Buffer;
  readonly release: Release;
}

/** Rejects with a `CallError` as soon as the limit is passed, or the caller leaves. */
export function rawBody(request: IncomingMessage, limit: number): Promise<HeldBody> {
  return new Promise((resolve, reject) =>
    readBody(
      request,
      limit,
      (bytes, release) => resolve({ bytes, release }),
      (failure) => reject(new CallError(failure)),
    ),
  );
}

export const UNAVAILABLE: Failure = {
  code: 'temporal-unavailable',
  message: 'the service is unavailable',
  retryAfterMs: 1000,
};

const FAULT: Failure = { code: 'internal', message: 'the host failed to answer' };

/** What a stranger is told of a run that could not be started. Only what may pass is retryable. */
export function notStarted({ code, retryable, retryAfterMs = 1000 }: Partial<CallError>): Failure {
  if (!code || !retryable) return FAULT;
  if (code === STORAGE_FULL.code) return { ...STORAGE_FULL, message: 'the state folder cannot take the request' };
  return { ...UNAVAILABLE, code: code === 'outcome-unknown' ? UNAVAILABLE.code : code, retryAfterMs };
}

/** Answers a stranger with an RFC 9457 problem, whose message must hold nothing internal. */
export function refuse(response: ServerResponse, failure: Failure, runId?: string, more?: OutgoingHttpHeaders): void {
  const problem = toProblemDetails(failure);
  const body = JSON.stringify({ ...problem, runId });
  const headers: OutgoingHttpHeaders = { ...more, 'content-type': 'application/problem+json' };
  if (failure.retryAfterMs !== undefined) headers['retry-after'] = String(Math.ceil(failure.retryAfterMs / 1000));
  if (failure.code === 'stopping') headers.connection = 'close';
  response.writeHead(problem.status, { ...headers, 'content-length': Buffer.byteLength(body) }).end(body);
}

import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import * as z from 'zod';
import type { Release } from '../../common/byte-budget.ts';
import type { JsonObject } from '../../common/json.ts';
import { CallError, type Failure } from '../../envelope/failure.ts';
import { readBody, sendProblem } from '../../host/http/body.ts';
import { count, duration, flag, text } from '../../plugins/descriptor/format.ts';
import { STORAGE_FULL } from '../../store/state-disk.ts';
import { keyed } from '../compiler/problems.ts';
import { type Arrival, patternOf } from './router.ts';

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
  sendProblem(response, failure, more, (problem) => JSON.stringify({ ...problem, runId }));
}

export const rateLimitFormat = keyed({
  requests: count(1).describe('How many one caller may make of one host in the time.'),
  per: duration.prefault('1m'),
  by: text
    .regex(/^(?:address|route|header:[\w-]+)$/, 'must be address, route or header:NAME')
    .default('address')
    .describe('What tells callers apart. Behind a proxy, use header:x-forwarded-for.'),
});

/** Past this many in one window, new callers share one count. */
const MAX_CALLERS = 100_000;
const MAX_KEY_LENGTH = 200;

/** Counts requests in fixed windows, and gives the refusal for one too many. */
export function rateLimiter({
  requests,
  per,
  by,
}: z.output<typeof rateLimitFormat>): (request: IncomingMessage) => Failure | undefined {
  const header = by.startsWith('header:') ? by.slice('header:'.length).toLowerCase() : undefined;
  const callerOf = ({ headers, socket }: IncomingMessage): string => {
    if (header === undefined) return by === 'route' ? '' : (socket.remoteAddress ?? '');
    // A caller can write the start of a forwarding header, and the proxy adds the end.
    return String(headers[header] ?? '')
      .split(',')
      .at(-1)!
      .trim()
      .slice(0, MAX_KEY_LENGTH);
  };
  const counts = new Map<string, number>();
  let endsAt = 0;
  return (request) => {
    const now = performance.now();
    if (now >= endsAt) {
      counts.clear();
      endsAt = now + per;
    }
    const caller = callerOf(request);
    const key = counts.has(caller) || counts.size < MAX_CALLERS ? caller : '';
    const made = (counts.get(key) ?? 0) + 1;
    counts.set(key, made);
    if (made <= requests) return undefined;
    return { code: 'rate-limited', message: 'too many requests', retryAfterMs: Math.ceil(endsAt - now) };
  };
}

const HINT = 'must be "*", or a list of origins such as https://app.example.com, with no path';

export const corsFormat = keyed({
  origins: z.union([z.literal('*'), z.array(z.string().regex(/^[a-z][\w+.-]*:\/\/[^/\s]+$/, HINT))], HINT),
  credentials: flag.default(false).describe('Lets a page send cookies.'),
  maxAge: duration.prefault('10m').describe('How long a browser may remember that it may call.'),
}).refine(({ origins, credentials }) => !(credentials && origins === '*'), {
  error: 'cannot allow credentials from every origin',
  params: { remedy: 'List the origins, or remove credentials.' },
});

export type Cors = z.output<typeof corsFormat>;

/** Lets the caller's page read the answer, if its origin may. */
export function allowOrigin({ origins, credentials }: Cors, { request, response }: Arrival): boolean {
  const { origin = '' } = request.headers;
  if (origins !== '*') response.setHeader('vary', 'origin');
  if (origins !== '*' && !origins.includes(origin)) return false;
  response.setHeader('access-control-allow-origin', origins === '*' ? '*' : origin);
  response.setHeader('access-control-expose-headers', credentials ? 'location, retry-after' : '*');
  if (credentials) response.setHeader('access-control-allow-credentials', 'true');
  return true;
}

export function answerPreflight(cors: Cors, arrival: Arrival): void {
  const { request, response } = arrival;
  if (allowOrigin(cors, arrival)) {
    response.setHeader('access-control-allow-methods', request.headers['access-control-request-method']!);
    response.setHeader('access-control-allow-headers', request.headers['access-control-request-headers'] ?? '');
    response.setHeader('access-control-max-age', Math.ceil(cors.maxAge / 1000));
  }
  response.writeHead(204).end();
}

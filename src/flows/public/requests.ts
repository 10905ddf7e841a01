// What the triggers of the public port share: common settings, reading a request, refusals, rate limits and CORS.
import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import * as z from 'zod';
import type { Release } from '../../common/byte-budget.ts';
import { CallError, type Failure } from '../../common/failure.ts';
import type { JsonObject } from '../../common/json.ts';
import { parseSize, SIZE } from '../../common/quantities.ts';
import { readBody, sendProblem } from '../../host/http/body.ts';
import { count, duration, flag, text } from '../../plugins/descriptor/format.ts';
import { STORAGE_FULL } from '../../store/space.ts';
import { keyed } from '../problems.ts';
import { isValidPath, pathRemedy, patternOf, type RoutedRequest } from './router.ts';

/** No run sees these, whether or not its trigger asks for them. */
const CREDENTIALS = ['authorization', 'proxy-authorization', 'cookie', 'set-cookie', 'x-api-key'];

/** Past this many in one window, new callers share one count. */
const MAX_CALLERS = 100_000;
const MAX_KEY_LENGTH = 200;

export const UNAVAILABLE: Failure = {
  code: 'temporal-unavailable',
  message: 'the service is unavailable',
  retryAfterMs: 1000,
};

export const HOST_FAULT: Failure = { code: 'internal', message: 'the host failed to answer' };

const PATH_HINT = 'must be segments such as cards/{id}: each a literal or one whole capture, with a name of its own';
const SIZE_HINT = 'must be a size with its unit, such as 100KB or 20MB';
const ORIGINS_HINT = 'must be "*", or a list of origins such as https://app.example.com, with no path';

export const pathFormat = text
  .superRefine((path, context) => {
    if (!isValidPath(path))
      context.addIssue({ code: 'custom', message: PATH_HINT, params: { remedy: pathRemedy(path) } });
  })
  .describe('Below /connect/<tenant>/. A segment such as {id} captures.');

export const sizeFormat = z
  .string(SIZE_HINT)
  .regex(SIZE, SIZE_HINT)
  .transform((size) => parseSize(size) ?? 0);

export const rateLimitFormat = keyed({
  requests: count(1).describe('How many one caller may make of one host in the time.'),
  per: duration.prefault('1m'),
  by: text
    .regex(/^(?:address|route|header:[\w-]+)$/, 'must be address, route or header:NAME')
    .default('address')
    .describe('What tells callers apart. Behind a proxy, use header:x-forwarded-for.'),
});

export const corsFormat = keyed({
  origins: z.union(
    [z.literal('*'), z.array(z.string().regex(/^[a-z][\w+.-]*:\/\/[^/\s]+$/, ORIGINS_HINT))],
    ORIGINS_HINT,
  ),
  credentials: flag.default(false).describe('Lets a page send cookies.'),
  maxAge: duration.prefault('10m').describe('How long a browser may remember that it may call.'),
}).refine(({ origins, credentials }) => !(credentials && origins === '*'), {
  error: 'cannot allow credentials from every origin',
  params: { remedy: 'List the origins, or remove credentials.' },
});

type RateLimit = z.output<typeof rateLimitFormat>;
type Cors = z.output<typeof corsFormat>;

/** A body in memory. `release` returns its bytes to the port's budget. */
export interface BufferedBody {
  readonly bytes: Buffer;
  readonly release: Release;
}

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

/** A proxy may copy a request's address into a header, and with it a query parameter that is a credential. */
export function withoutParameter(headers: IncomingHttpHeaders, name: string): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([, value]) => !String(value).includes(`${name}=`)));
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

/** Rejects with a `CallError` as soon as the limit is passed, or the caller leaves. */
export function rawBody(request: IncomingMessage, limit: number, read = readBody): Promise<BufferedBody> {
  return new Promise((resolve, reject) =>
    read(
      request,
      limit,
      (bytes, release) => resolve({ bytes, release }),
      (failure) => reject(new CallError(failure)),
    ),
  );
}

/** What a public caller is told of a run that could not be started. Only a passing failure is retryable. */
export function notStarted({ code, retryable, retryAfterMs = 1000 }: Partial<CallError>): Failure {
  if (!code || !retryable) return HOST_FAULT;
  if (code === STORAGE_FULL.code) return forStrangers({ ...STORAGE_FULL, retryAfterMs });
  return { ...UNAVAILABLE, code: code === 'outcome-unknown' ? UNAVAILABLE.code : code, retryAfterMs };
}

/** A fault of the store names it, which is for the log. */
export function forStrangers({ code, message, retryAfterMs, violations }: Failure): Failure {
  if (code === STORAGE_FULL.code) return { code, message: 'the store cannot take the request', retryAfterMs };
  return { code, message, retryAfterMs, violations: violations?.length ? violations : undefined };
}

/** Answers with an RFC 9457 problem. Anyone may call, so the message must hold nothing internal. */
export function refuse(response: ServerResponse, failure: Failure, runId?: string, more?: OutgoingHttpHeaders): void {
  sendProblem(response, failure, more, (problem) => JSON.stringify({ ...problem, runId }));
}

export function refuseUnauthorized(response: ServerResponse): void {
  response.writeHead(401, { 'content-length': 0 }).end();
}

/** Counts requests in fixed windows, and gives the refusal for one too many. */
export function rateLimiter({ requests, per, by }: RateLimit): (request: IncomingMessage) => Failure | undefined {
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

/** Lets the caller's page read the answer, if its origin may. */
export function allowOrigin({ origins, credentials }: Cors, { request, response }: RoutedRequest): boolean {
  const { origin = '' } = request.headers;
  if (origins !== '*') response.setHeader('vary', 'origin');
  if (origins !== '*' && !origins.includes(origin)) return false;
  response.setHeader('access-control-allow-origin', origins === '*' ? '*' : origin);
  response.setHeader('access-control-expose-headers', credentials ? 'location, retry-after' : '*');
  if (credentials) response.setHeader('access-control-allow-credentials', 'true');
  return true;
}

export function answerPreflight(cors: Cors, routed: RoutedRequest): void {
  const { request, response } = routed;
  if (allowOrigin(cors, routed)) {
    response.setHeader('access-control-allow-methods', request.headers['access-control-request-method']!);
    response.setHeader('access-control-allow-headers', request.headers['access-control-request-headers'] ?? '');
    response.setHeader('access-control-max-age', Math.ceil(cors.maxAge / 1000));
  }
  response.writeHead(204).end();
}

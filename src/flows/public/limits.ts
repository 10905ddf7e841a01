import type { IncomingMessage } from 'node:http';
import * as z from 'zod';
import type { Failure } from '../../envelope/failure.ts';
import { count, duration, flag, text } from '../../plugins/descriptor/format.ts';
import { keyed } from '../compiler/problems.ts';
import type { Arrival } from './router.ts';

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

import * as z from 'zod';
import { duration, flag } from '../../plugins/descriptor/format.ts';
import { keyed } from '../compiler/keyed.ts';
import type { Arrival } from './router.ts';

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

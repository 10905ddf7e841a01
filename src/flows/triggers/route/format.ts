import * as z from 'zod';
import { duration, flag, schema, text } from '../../../plugins/descriptor/format.ts';
import { parseSize, SIZE } from '../../../plugins/quantities.ts';
import { keyed } from '../../compiler/keyed.ts';
import { authFormat } from '../../public/auth.ts';
import { corsFormat } from '../../public/cors.ts';
import { pathRemedy } from '../../public/path-remedy.ts';
import { isValidPath } from '../../public/pattern.ts';
import { rateLimitFormat } from '../../public/rate-limit.ts';

const METHODS = ['GET', 'POST', 'PUT', 'PATCH', 'DELETE', 'HEAD', 'OPTIONS', 'ANY'] as const;
const METHOD_HINT = `must be one of ${METHODS.join(', ')}, or a list of them`;
const PATH_HINT = 'must be segments such as cards/{id}: each a literal or one whole capture, with a name of its own';
const SIZE_HINT = 'must be a size with its unit, such as 100KB or 20MB';

/** The longest that a timer of Node's can be set for is a little more. */
const MAX_TIMEOUT_MS = 24 * 86_400_000;

const method = z.enum([...METHODS, ...METHODS.map((name) => name.toLowerCase())], METHOD_HINT);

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

export const routeFormat = keyed({
  method: z
    .union([method, z.array(method).min(1)], METHOD_HINT)
    .prefault('ANY')
    .transform((given) => [given].flat().map((name) => name.toUpperCase()))
    .transform((methods) => (methods.includes('ANY') ? undefined : methods)),
  path: pathFormat,
  body: schema.optional().describe('A JSON Schema, or the path of one. A property with format: binary is a file.'),
  query: schema.optional().describe('A JSON Schema for the query, or the path of one.'),
  recorded: flag
    .default(true)
    .describe("With false, a run is in the host's memory, and only a failure is written down."),
  outlivesCaller: flag.default(false).describe('The run goes on when its caller leaves, or is told 504.'),
  timeout: duration
    .refine((ms) => ms <= MAX_TIMEOUT_MS, 'must be at most 24d')
    .prefault('30s')
    .describe('How long a caller is held for the first reply.'),
  maxBody: sizeFormat.prefault('16MB'),
  auth: authFormat.optional().describe('Who may call: apiKey, hmac or jwt.'),
  cors: corsFormat.optional().describe('The web pages that may call.'),
  rateLimit: rateLimitFormat.optional(),
}).describe('Fires on an HTTP request to the public port. A reply step answers it.');

export type RouteSettings = z.output<typeof routeFormat>;

import * as z from 'zod';
import { isObject } from '../../../common/json.ts';
import { parseSize, SIZE } from '../../../common/quantities.ts';
import { duration, flag, schema, text } from '../../../plugins/descriptor/format.ts';
import type { Schema } from '../../../schema/contract.ts';
import { keyed } from '../../compiler/problems.ts';
import { authFormat } from '../../public/auth.ts';
import { corsFormat, rateLimitFormat } from '../../public/requests.ts';
import { capturesOf, isValidPath, pathRemedy } from '../../public/router.ts';
import { eventOf, placed, TEXT, TEXT_MAP } from '../event-schema.ts';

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

const UPLOAD = {
  type: 'object',
  required: ['id', 'name', 'type', 'size'],
  properties: { id: TEXT, name: TEXT, type: TEXT, size: { type: 'integer' } },
};

/** Whether this is how OpenAPI declares a file. */
export function isFile(schema: unknown): boolean {
  return isObject(schema) && schema.format === 'binary';
}

/** A body's schema as steps see it: a file, be it the body, a property or an item of one, is a reference to an upload. */
export function withUploads(schema: Schema): Schema {
  if (isFile(schema)) return UPLOAD;
  if (!isObject(schema) || !isObject(schema.properties)) return schema;
  const properties = Object.entries(schema.properties).map(([name, field]) => {
    if (isObject(field) && isFile(field.items)) return [name, { ...field, items: UPLOAD }];
    return [name, isFile(field) ? UPLOAD : field];
  });
  return { ...schema, properties: Object.fromEntries(properties) as unknown };
}

/** What a route fires with. */
export function eventSchema({ method, path, body, query, auth }: Partial<RouteSettings>): Schema {
  const captures = path === undefined ? undefined : capturesOf(path);
  const params = {
    type: 'object',
    required: captures,
    properties: Object.fromEntries((captures ?? []).map((name) => [name, TEXT])),
  };
  const given = (name: string, schema: unknown): object => placed(withUploads(schema as Schema), `properties/${name}`);
  const hasRequiredQuery = isObject(query) && Array.isArray(query.required) && query.required.length > 0;
  const required = [captures?.length && 'params', body !== undefined && 'body', hasRequiredQuery && 'query'];
  const properties = {
    method: { ...TEXT, default: method?.[0] ?? 'GET' },
    path: TEXT,
    params: { ...(captures ? params : TEXT_MAP), default: {} },
    query: { ...(query === undefined ? TEXT_MAP : given('query', query)), default: {} },
    headers: TEXT_MAP,
    body: body === undefined ? { default: {} } : given('body', body),
    ...(auth?.jwt && { claims: { type: 'object' } }),
  };
  return eventOf(
    properties,
    required.filter((name) => typeof name === 'string'),
  );
}

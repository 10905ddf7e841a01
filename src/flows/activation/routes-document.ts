import { isObject, type JsonObject } from '../../common/json.ts';
import { VERSION } from '../../common/version.ts';
import type { Schema } from '../../schema/contract.ts';
import { rebased } from '../../schema/keywords.ts';
import { maskSchema } from '../../schema/secrets.ts';
import type { ScalarKind, Shape } from '../compiler/shapes.ts';
import { fieldIn, stepsIn } from '../plan.ts';
import type { Auth } from '../public/auth.ts';
import { filePlacesOf, isFile } from '../public/file-references.ts';
import { capturesOf, segmentsOf } from '../public/router.ts';
import { routeFormat, type RouteSettings } from '../triggers/route/route.ts';
import type { FlowsSnapshot } from './listings.ts';
import { type FlowTrigger, triggersOf } from './state.ts';

interface DocumentedReply {
  readonly name: string;
  readonly status: string;
  readonly content?: { readonly mediaType: string; readonly schema: JsonObject };
}

const USUAL_METHODS = ['GET', 'POST', 'PUT', 'PATCH', 'DELETE'];
const MEDIA_TYPES = {
  sse: 'text/event-stream',
  ndjson: 'application/x-ndjson',
  whole: 'application/json',
  file: '*/*',
};
const FILE = { type: 'string', format: 'binary' };

const SCALARS: Partial<Record<ScalarKind, JsonObject>> = {
  null: { type: 'null' },
  bool: { type: 'boolean' },
  int: { type: 'integer' },
  uint: { type: 'integer' },
  double: { type: 'number' },
  string: { type: 'string' },
  bytes: { type: 'string', contentEncoding: 'base64' },
  timestamp: { type: 'string', format: 'date-time' },
  duration: { type: 'string' },
};

/** The shapes of recursive schemas have no end. Past either limit, and where one meets itself, any value is allowed. */
const MAX_DEPTH = 12;
const MAX_PARTS = 2000;

/** An OpenAPI 3.1 document of the active routes. */
export function routesDocument({ settings: { service }, base, state, files }: FlowsSnapshot): object {
  const routes = triggersOf(state?.activations ?? []).filter(({ kind }) => kind === 'route');
  const paths: Record<string, JsonObject> = {};
  const components = { schemas: {} as JsonObject, securitySchemes: {} as JsonObject };
  for (const route of routes) {
    const settings = routeFormat.parse(route.settings);
    const { method: methods = USUAL_METHODS, path, auth, body, query } = settings;
    const id = `${route.flow}.${route.name}`;
    for (const [part, schema] of Object.entries({ body, query })) {
      if (schema !== undefined)
        components.schemas[`${id}.${part}`] = rebased(maskSchema(schema as Schema), referenceTo(id, part));
    }
    if (auth) components.securitySchemes[id] = schemeOf(auth);
    const item = (paths[`/${segmentsOf(path).join('/')}`] ??= {});
    const operation = operationOf(id, route, settings, repliesOf(route, files));
    for (const method of methods) {
      item[method.toLowerCase()] = { operationId: methods.length > 1 ? `${id}.${method}` : id, ...operation };
    }
  }
  const info = { title: service, version: VERSION, description: `The active routes of ${service}.` };
  return { openapi: '3.1.0', info, servers: [{ url: base }], paths, components };
}

function operationOf(
  id: string,
  route: FlowTrigger,
  settings: RouteSettings,
  replies: readonly DocumentedReply[],
): object {
  const { path, query, body, auth, rateLimit } = settings;
  const queried = isObject(query) && isObject(query.properties) ? Object.keys(query.properties) : [];
  const required = isObject(query) && Array.isArray(query.required) ? query.required : [];
  const problem = (text: string): object => ({ description: text, content: { 'application/problem+json': {} } });
  return {
    tags: [route.flow],
    summary: route.description,
    security: auth ? [{ [id]: [] }] : [],
    parameters: [
      ...capturesOf(path).map((name) => ({ in: 'path', name, required: true, schema: { type: 'string' } })),
      ...queried.map((name) => ({
        in: 'query',
        name,
        required: required.includes(name),
        schema: { $ref: `${referenceTo(id, 'query')}/properties/${name}` },
      })),
    ],
    requestBody:
      body === undefined
        ? undefined
        : { required: true, content: { [mediaTypeOf(body)]: { schema: { $ref: referenceTo(id, 'body') } } } },
    responses: {
      ...Object.fromEntries(
        replies.map(({ status }) => [status, responseOf(replies.filter((each) => each.status === status))]),
      ),
      ...(auth && { 401: { description: 'The credentials are missing or wrong.' } }),
      ...(rateLimit && { 429: problem('Too many requests.') }),
      default: problem('The request was refused, or its run failed.'),
    },
  };
}

/** Only a compiled file has the shapes of replies, so a flow that was edited since its activation goes without. */
function repliesOf(route: FlowTrigger, files: FlowsSnapshot['files']): DocumentedReply[] {
  const { flow, version } = route.activation;
  const program = files.find((file) => file.name === flow && file.program?.version === version)?.program;
  const { steps } = program?.triggers.find(({ name }) => name === route.name)?.plan ?? route.plan;
  return stepsIn(steps).flatMap(({ name, action }): DocumentedReply[] => {
    if (action.kind !== 'reply') return [];
    const { head, body, stream, isFile: sendsFile } = action;
    const status = fieldIn(head.tree, 'status') ?? { literal: 200 };
    const given = fieldIn(fieldIn(head.tree, 'headers'), 'content-type');
    const named = given ?? (sendsFile && fieldIn(body?.tree, 'type'));
    const usual = MEDIA_TYPES[sendsFile ? 'file' : (stream ?? 'whole')];
    const mediaType = named && 'literal' in named ? String(named.literal) : usual;
    const shape = body && !stream ? program?.replies.get(body) : undefined;
    const content = body && { mediaType, schema: sendsFile ? FILE : shape ? schemaOfShape(shape) : {} };
    return [{ name, status: 'literal' in status ? String(status.literal) : '2XX', content }];
  });
}

/** Any of the replies that share a status may be the one that answers. */
function responseOf(replies: readonly DocumentedReply[]): object {
  const contents = replies.flatMap(({ content }) => content ?? []);
  const byType = contents.map(({ mediaType }): [string, object] => {
    const schemas = contents.filter((each) => each.mediaType === mediaType).map(({ schema }) => schema);
    return [mediaType, { schema: schemas.length > 1 ? { anyOf: schemas } : schemas[0] }];
  });
  return {
    description: `The reply ${replies.map(({ name }) => name).join(' or ')}.`,
    content: contents.length > 0 ? Object.fromEntries(byType) : undefined,
  };
}

function mediaTypeOf(body: unknown): string {
  if (isFile(body)) return 'application/octet-stream';
  if (filePlacesOf(body).length > 0) return 'multipart/form-data';
  return isObject(body) && body.type === 'string' ? 'text/plain' : 'application/json';
}

function schemeOf({ apiKey, hmac }: Auth): object {
  if (hmac)
    return { type: 'apiKey', in: 'header', name: hmac.header, description: `The body's ${hmac.algorithm} HMAC.` };
  if (apiKey && apiKey.header !== 'authorization') return { type: 'apiKey', in: 'header', name: apiKey.header };
  return { type: 'http', scheme: 'bearer', bearerFormat: apiKey ? undefined : 'JWT' };
}

function referenceTo(id: string, part: string): string {
  return `#/components/schemas/${id}.${part}`;
}

/** The JSON Schema of a value of this shape. */
function schemaOfShape(root: Shape): JsonObject {
  let parts = 0;

  const schemaOf = (shape: Shape, outer: readonly Shape[]): JsonObject => {
    if (++parts > MAX_PARTS || outer.length > MAX_DEPTH || outer.includes(shape)) return {};
    const inner = (member: Shape): JsonObject => schemaOf(member, [...outer, shape]);
    if (shape.kind === 'optional') return { anyOf: [inner(shape.value), SCALARS.null] };
    if (shape.kind === 'list') return { type: 'array', items: inner(shape.item()) };
    if (shape.kind !== 'object') return SCALARS[shape.kind] ?? {};
    const { fields, others, isWritten, required } = shape;
    return {
      type: 'object',
      required: isWritten ? [...fields.keys()] : required,
      properties: Object.fromEntries([...fields].map(([name, member]) => [name, inner(member())])),
      additionalProperties: others && inner(others()),
    };
  };

  return schemaOf(root, []);
}

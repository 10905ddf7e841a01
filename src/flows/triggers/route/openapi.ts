import { VERSION } from '../../../host/version.ts';
import type { Schema } from '../../../schema/contract.ts';
import { isObject, type JsonObject } from '../../../schema/json.ts';
import { rebased } from '../../../schema/rebase.ts';
import { maskSchema } from '../../../schema/secrets.ts';
import type { Standing } from '../../listings.ts';
import type { Block } from '../../plan.ts';
import type { Auth } from '../../public/auth.ts';
import { capturesOf, segmentsOf } from '../../public/pattern.ts';
import { isFile } from './event.ts';
import { routeFormat, type RouteSettings } from './format.ts';

interface DocumentedRoute {
  readonly flow: string;
  readonly name: string;
  readonly description?: string;
  readonly settings: RouteSettings;
  readonly plan: Block;
}

const USUAL_METHODS = ['GET', 'POST', 'PUT', 'PATCH', 'DELETE'];
const MEDIA_TYPES = { sse: 'text/event-stream', ndjson: 'application/x-ndjson', whole: 'application/json' };

/** An OpenAPI 3.1 document of the active routes. */
export function routesDocument({ service, base, state }: Standing): object {
  const routes = (state?.activations ?? []).flatMap(({ flow, triggers }) =>
    triggers
      .filter(({ kind }) => kind === 'route')
      .map((trigger): DocumentedRoute => ({ ...trigger, flow, settings: routeFormat.parse(trigger.settings) })),
  );
  const paths: Record<string, JsonObject> = {};
  const components = { schemas: {} as JsonObject, securitySchemes: {} as JsonObject };
  for (const route of routes) {
    const { method: methods = USUAL_METHODS, path, auth, body, query } = route.settings;
    const id = `${route.flow}.${route.name}`;
    for (const [part, schema] of Object.entries({ body, query })) {
      if (schema !== undefined)
        components.schemas[`${id}.${part}`] = rebased(maskSchema(schema as Schema), referenceTo(id, part));
    }
    if (auth) components.securitySchemes[id] = schemeOf(auth);
    const item = (paths[`/${segmentsOf(path).join('/')}`] ??= {});
    for (const method of methods) {
      item[method.toLowerCase()] = {
        operationId: methods.length > 1 ? `${id}.${method}` : id,
        ...operationOf(id, route),
      };
    }
  }
  const info = { title: service, version: VERSION, description: `The active routes of ${service}.` };
  return { openapi: '3.1.0', info, servers: [{ url: base }], paths, components };
}

function operationOf(id: string, { flow, description, settings, plan }: DocumentedRoute): object {
  const { path, query, body, auth, rateLimit } = settings;
  const queried = isObject(query) && isObject(query.properties) ? Object.keys(query.properties) : [];
  const required = isObject(query) && Array.isArray(query.required) ? query.required : [];
  const problem = (text: string): object => ({ description: text, content: { 'application/problem+json': {} } });
  return {
    tags: [flow],
    summary: description,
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
      ...Object.fromEntries(responsesOf(plan)),
      ...(auth && { 401: { description: 'The credentials are missing or wrong.' } }),
      ...(rateLimit && { 429: problem('Too many requests.') }),
      default: problem('The request was refused, or its run failed.'),
    },
  };
}

function responsesOf({ steps }: Block): [string, object][] {
  return steps.flatMap(({ name, action }): [string, object][] => {
    if (action.kind === 'steps') return responsesOf(action.block);
    if (action.kind !== 'reply' || !('fields' in action.head.tree)) return [];
    const status = new Map(action.head.tree.fields).get('status') ?? { literal: 200 };
    const content = action.body && { [MEDIA_TYPES[action.stream ?? 'whole']]: {} };
    return [['literal' in status ? String(status.literal) : '2XX', { description: `The reply ${name}.`, content }]];
  });
}

function mediaTypeOf(body: unknown): string {
  if (isFile(body)) return 'application/octet-stream';
  const fields = isObject(body) && isObject(body.properties) ? Object.values(body.properties) : [];
  if (fields.some((field) => isFile(field) || (isObject(field) && isFile(field.items)))) return 'multipart/form-data';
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

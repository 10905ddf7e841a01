import { isObject, type JsonObject } from '../../common/json.ts';
import { valueAt } from '../../common/pointer.ts';
import type { DescribeContext, Description } from '../../plugins/author/index.ts';
import { finalError } from '../relay/calls.ts';
import { catalogue, type Offer, type Relayed } from '../relay/catalogue.ts';
import { baseUrlOf, type Credential, type OpenApiConfig } from './config.ts';
import { inputOf, outputOf } from './contracts.ts';
import { Document } from './document.ts';
import type { Memo, OperationMapping, Requirement, Scheme } from './plan.ts';
import type { Source } from './source.ts';
import {
  type Operation,
  type ParameterObject,
  type SchemeObject,
  type ServerObject,
  upgradeOperation,
  upgradeScheme,
} from './spec.ts';

export async function learn(source: Source, ctx: DescribeContext<OpenApiConfig, Memo>): Promise<Description<Memo>> {
  const document = await Document.load(source);
  const schemes = schemesOf(document, ctx.config);
  const { activities, skipped, plans } = catalogue(offersOf(document), ctx);
  // A missing address is better found now than by the first call.
  for (const { server } of Object.values(plans)) baseUrlOf(server, ctx.config);
  const { files } = document;
  return { activities, skipped, memo: { plans, schemes, files }, etag: await source.etag(files) };
}

const METHODS = ['get', 'put', 'post', 'delete', 'options', 'head', 'patch', 'trace'];

/** Every operation of a document. A path that cannot be read stands for all of its own. */
export function offersOf(document: Document): Offer<OperationMapping>[] {
  const paths = Object.entries(document.follow(document.root.paths)).filter(([path]) => !path.startsWith('x-'));
  return paths.flatMap(([path, written]): Offer<OperationMapping>[] => {
    try {
      const item = document.follow(written);
      return METHODS.filter((method) => item[method]).map((method) => offerOf(document, path, item, method));
    } catch (error) {
      const relay = (): never => {
        throw error;
      };
      return [{ id: path, titles: [path], aliases: [], relay }];
    }
  });
}

function offerOf(document: Document, path: string, item: JsonObject, method: string): Offer<OperationMapping> {
  const written = document.follow(item[method]);
  const { operationId, tags } = written;
  const byPath = `${method} ${path.replaceAll('{', 'by ')}`;
  return {
    id: `${method.toUpperCase()} ${path}`,
    titles: typeof operationId === 'string' ? [operationId, byPath] : [byPath],
    aliases: Array.isArray(tags) ? tags.map((tag) => `tag:${String(tag)}`) : [],
    relay: () => relayed(operationOf(document, path, item, method), written, document),
  };
}

function operationOf(document: Document, path: string, item: JsonObject, method: string): Operation {
  const { root } = document;
  const written = document.follow(item[method]);
  const listed = [item.parameters ?? [], written.parameters ?? []].flat();
  const parameters = listed.map((parameter) => document.follow<ParameterObject>(parameter));
  const successes = Object.entries(document.follow(written.responses)).filter(([status]) =>
    /^(?:2..|304)$/.test(status),
  );
  const operation: Operation = {
    method: method.toUpperCase(),
    path,
    parameters: [...new Map(parameters.map((parameter) => [`${parameter.in} ${parameter.name}`, parameter])).values()],
    requestBody: document.follow(written.requestBody),
    responses: Object.fromEntries(successes.map(([status, response]) => [status, document.follow(response)])),
    servers: [written.servers ?? [], item.servers ?? [], root.servers ?? []].flat() as ServerObject[],
    security: (written.security ?? root.security ?? []) as Requirement[],
  };
  return document.dialect === 'openapi-2.0' ? upgradeOperation(operation, written, root) : operation;
}

function relayed(operation: Operation, written: JsonObject, document: Document): Relayed<OperationMapping> {
  const { method, path, security, servers } = operation;
  if (!path.startsWith('/')) throw new Error('its path does not start with "/"');
  const { input, parameters, body } = inputOf(operation, document);
  const { output, answer } = outputOf(operation, document);
  const key = operation.parameters.find(({ name, in: place }) => place === 'header' && /^idempotency-key$/i.test(name));
  const { maxLength: maxKeyLength } = document.follow<{ maxLength?: number }>(key?.schema);
  const texts = [written.summary, written.description].filter((text) => typeof text === 'string');
  return {
    description: [...new Set(texts.map((text) => text.trim()))].join('\n\n') || undefined,
    input,
    output,
    isIdempotent: !['POST', 'PATCH'].includes(method) || written['x-idempotent'] === true,
    plan: { method, path, server: addressOf(servers[0]), parameters, body, answer, security, maxKeyLength },
  };
}

function addressOf(server: ServerObject | undefined): string | undefined {
  return server?.url.replace(/\{([^}]*)\}/g, (_, name: string) => server.variables?.[name]?.default ?? '');
}

/** The security schemes that the gateway can use. Throws if the config has a credential that fits none. */
export function schemesOf(document: Document, { security }: OpenApiConfig): Record<string, Scheme> {
  const isSwagger = document.dialect === 'openapi-2.0';
  const written = valueAt(document.root, isSwagger ? '/securityDefinitions' : '/components/securitySchemes');
  const schemes = new Map<string, Scheme>();
  for (const [name, value] of Object.entries(document.follow(written))) {
    const object = document.follow<SchemeObject>(value);
    const scheme = schemeOf(isSwagger ? upgradeScheme(object) : object);
    if (scheme) schemes.set(name, scheme);
  }
  for (const [name, credential] of Object.entries(security)) {
    const scheme = schemes.get(name);
    const known = [...schemes.keys()].join(', ') || 'none';
    if (!scheme) throw finalError(`security.${name} is not a scheme that can be used; the document has ${known}`);
    const needed = mismatch(scheme, credential);
    if (needed !== undefined) throw finalError(`security.${name} must be ${needed}`);
  }
  return Object.fromEntries(schemes);
}

function schemeOf({ type, scheme = '', in: place, name, flows }: SchemeObject): Scheme | undefined {
  if (type === 'oauth2' || type === 'openIdConnect')
    return { kind: 'bearer', tokenUrl: flows?.clientCredentials?.tokenUrl };
  const kind = type === 'apiKey' ? place : scheme.toLowerCase();
  if (kind === 'basic' || kind === 'bearer') return { kind };
  return kind === 'header' || kind === 'query' || kind === 'cookie' ? { kind, name } : undefined;
}

function mismatch({ kind }: Scheme, credential: Credential): string | undefined {
  const isPassword = isObject(credential) && 'username' in credential;
  if (kind === 'basic') return isPassword ? undefined : '{ username, password }';
  if (kind === 'bearer') return isPassword ? 'a token, or { clientId, clientSecret }' : undefined;
  return typeof credential === 'string' ? undefined : 'the API key, as text';
}

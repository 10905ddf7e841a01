// Reads the operations and security schemes of an OpenAPI document, as activities and a memo.
import { isObject, type JsonObject } from '../../common/json.ts';
import { valueAt } from '../../common/pointer.ts';
import type { DescribeContext, Description } from '../../plugins/author/index.ts';
import { checkClient } from '../oauth/access-token.ts';
import { finalError } from '../relay/calls.ts';
import { type Candidate, catalogue, type Relayed } from '../relay/catalogue.ts';
import { baseUrlOf, type Credential, type OpenApiConfig } from './config.ts';
import { inputOf, outputOf } from './contracts.ts';
import { tokenAddressesOf } from './credentials.ts';
import {
  type BodyObject,
  type Content,
  Document,
  type Operation,
  type ParameterObject,
  type SchemeObject,
  type ServerObject,
  type Styled,
} from './document.ts';
import { secretErrorFields } from './error-secrets.ts';
import type { Memo, OperationMapping, Requirement, Scheme } from './plan.ts';
import type { Source } from './source.ts';

const METHODS = ['get', 'put', 'post', 'delete', 'options', 'head', 'patch', 'trace', 'query'];
const METHOD_NAME = /^[\w!#$%&'*+.^`|~-]+$/;

/** Those of RFC 9110, and the others that only read. */
const IDEMPOTENT = ['GET', 'HEAD', 'OPTIONS', 'TRACE', 'PUT', 'DELETE', 'QUERY', 'SEARCH', 'PROPFIND', 'REPORT'];

/** The style of OpenAPI 3 for each `collectionFormat` of 2.0. */
const DELIMITED: Readonly<Record<string, string>> = {
  ssv: 'spaceDelimited',
  tsv: 'tabDelimited',
  pipes: 'pipeDelimited',
};
const FORM = 'application/x-www-form-urlencoded';
const MULTIPART = 'multipart/form-data';

type SwaggerParameter = ParameterObject & { readonly type?: string; readonly collectionFormat?: string };

export async function learn(source: Source, ctx: DescribeContext<OpenApiConfig, Memo>): Promise<Description<Memo>> {
  const document = await Document.load(source);
  const schemes = schemesOf(document, ctx.config);
  const { activities, skipped, plans } = catalogue(candidatesOf(document), ctx);
  // A missing address is better found now than by the first call.
  for (const { server } of Object.values(plans)) baseUrlOf(server, ctx.config);
  skipped.push(...source.skipped);
  const { files } = document;
  return { activities, skipped, memo: { plans, schemes, files }, etag: await source.etag(files) };
}

/** Every operation of a document. A path that cannot be read is reported as one operation. */
function candidatesOf(document: Document): Candidate<OperationMapping>[] {
  const paths = Object.entries(document.follow(document.root.paths)).filter(([path]) => !path.startsWith('x-'));
  return paths.flatMap(([path, written]): Candidate<OperationMapping>[] => {
    try {
      const item = document.follow(written);
      const usual = METHODS.filter((key) => item[key]).map((key) => [key.toUpperCase(), item[key]] as const);
      const methods = new Map([...Object.entries(document.follow(item.additionalOperations)), ...usual]);
      return [...methods].map(([method, operation]) =>
        candidateOf(document, path, item, method, document.follow(operation)),
      );
    } catch (error) {
      const relay = (): never => {
        throw error;
      };
      return [{ id: path, titles: [path], aliases: [], relay }];
    }
  });
}

function candidateOf(
  document: Document,
  path: string,
  item: JsonObject,
  method: string,
  written: JsonObject,
): Candidate<OperationMapping> {
  const { operationId, tags } = written;
  const byPath = `${method.toLowerCase()} ${path.replaceAll('{', 'by ')}`;
  return {
    id: `${method} ${path}`,
    titles: typeof operationId === 'string' ? [operationId, byPath] : [byPath],
    aliases: Array.isArray(tags) ? tags.map((tag) => `tag:${String(tag)}`) : [],
    relay: (hasUploads = false) =>
      relayed({ ...operationOf(document, path, item, method, written), hasUploads }, written, document),
  };
}

function operationOf(
  document: Document,
  path: string,
  item: JsonObject,
  method: string,
  written: JsonObject,
): Operation {
  const { root } = document;
  const listed = [item.parameters ?? [], written.parameters ?? []].flat();
  const parameters = listed.map((parameter) => document.follow<ParameterObject>(parameter));
  const responses = document.follow(written.responses);
  const successes = Object.entries(responses).filter(([status]) => /^(?:2..|304)$/.test(status));
  const operation: Operation = {
    method,
    path,
    parameters: [...new Map(parameters.map((parameter) => [`${parameter.in} ${parameter.name}`, parameter])).values()],
    requestBody: document.follow(written.requestBody),
    responses: Object.fromEntries(successes.map(([status, response]) => [status, document.follow(response)])),
    servers: [written.servers ?? [], item.servers ?? [], root.servers ?? []].flat() as ServerObject[],
    security: ([written.security ?? root.security ?? []].flat() as Requirement[]).map(bySchemeName),
  };
  return document.dialect === 'openapi-2.0' ? upgradeOperation(operation, written, root) : operation;
}

function relayed(operation: Operation, written: JsonObject, document: Document): Relayed<OperationMapping> {
  const { method, path, security, servers } = operation;
  if (!path.startsWith('/')) throw new Error('its path does not start with "/"');
  if (!METHOD_NAME.test(method) || method === 'CONNECT')
    throw new Error(`${method} is not a method that can be relayed`);
  const { input, parameters, queryString, body } = inputOf(operation, document);
  const { output, answer } = outputOf(operation, document);
  const key = operation.parameters.find(({ name, in: place }) => place === 'header' && /^idempotency-key$/i.test(name));
  const { maxLength: maxKeyLength } = document.follow<{ maxLength?: number }>(key?.schema);
  const secretFields = secretErrorFields(written.responses, document);
  const texts = [written.summary, written.description].filter((text) => typeof text === 'string');
  return {
    description: [...new Set(texts.map((text) => text.trim()))].join('\n\n') || undefined,
    input,
    output,
    isIdempotent: IDEMPOTENT.includes(method) || written['x-idempotent'] === true,
    plan: {
      method,
      path,
      server: addressOf(servers[0]),
      parameters,
      queryString,
      body,
      answer,
      security,
      maxKeyLength,
      secretFields,
    },
  };
}

/** Since 3.2, a requirement may refer to a scheme by its URI. */
function bySchemeName(requirement: Requirement): Requirement {
  const nameOf = (key: string): string => key.replace(/^.*#\/components\/securitySchemes\//, '');
  return Object.fromEntries(Object.entries(requirement ?? {}).map(([key, scopes]) => [nameOf(key), scopes]));
}

function addressOf(server: ServerObject | undefined): string | undefined {
  return server?.url.replace(/\{([^}]*)\}/g, (_, name: string) => server.variables?.[name]?.default ?? '');
}

/** The security schemes that the gateway can use. Throws if the config has a credential that fits none. */
function schemesOf(document: Document, { security }: OpenApiConfig): Record<string, Scheme> {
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
    const needed = expectedCredential(scheme, credential);
    if (needed !== undefined) throw finalError(`security.${name} must be ${needed}`);
    if (typeof credential === 'object' && 'clientId' in credential) checkClient(`security.${name}`, credential);
  }
  return Object.fromEntries(schemes);
}

function schemeOf(written: SchemeObject): Scheme | undefined {
  const { type, scheme = '', in: place, name } = written;
  if (type === 'oauth2' || type === 'openIdConnect') return { kind: 'bearer', ...tokenAddressesOf(written) };
  const kind = type === 'apiKey' ? place : scheme.toLowerCase();
  if (kind === 'basic' || kind === 'bearer') return { kind };
  return kind === 'header' || kind === 'query' || kind === 'cookie' ? { kind, name } : undefined;
}

/** What the scheme needs, in words. Undefined if the credential fits. */
function expectedCredential({ kind }: Scheme, credential: Credential): string | undefined {
  const isPassword = isObject(credential) && 'username' in credential;
  if (kind === 'basic') return isPassword ? undefined : '{ username, password }';
  if (kind === 'bearer') return isPassword ? 'a token, or { clientId, clientSecret }' : undefined;
  return typeof credential === 'string' ? undefined : 'the API key, as text';
}

/** Rewrites an operation of OpenAPI 2.0 in the form of 3.0. Its schemas stay, since `readSchema` knows their dialect. */
function upgradeOperation(operation: Operation, written: JsonObject, root: JsonObject): Operation {
  const mediaTypes = (key: string): string[] => {
    const listed = (written[key] ?? root[key] ?? []) as string[];
    return listed.length > 0 ? listed : ['application/json'];
  };
  const parameters: readonly SwaggerParameter[] = operation.parameters;
  const body = parameters.find((parameter) => parameter.in === 'body');
  const fields = parameters.filter((parameter) => parameter.in === 'formData');
  const responses = Object.entries(operation.responses).map(([status, response]) => {
    const { schema } = response as { schema?: unknown };
    return [status, { ...response, content: schema ? contentOf(mediaTypes('produces'), schema) : undefined }] as const;
  });
  return {
    ...operation,
    parameters: parameters
      .filter((parameter) => parameter !== body && !fields.includes(parameter))
      .map((parameter) => ({ ...parameter, ...styleOf(parameter), schema: parameter })),
    requestBody: body
      ? { ...body, content: contentOf(mediaTypes('consumes'), body.schema) }
      : formOf(fields, mediaTypes('consumes')),
    responses: Object.fromEntries(responses),
    servers: [serverOf((written.schemes ?? root.schemes) as string[] | undefined, root)],
  };
}

function upgradeScheme(scheme: SchemeObject & { flow?: string; tokenUrl?: string }): SchemeObject {
  if (scheme.type === 'basic') return { type: 'http', scheme: 'basic' };
  return { ...scheme, flows: { [scheme.flow === 'application' ? 'clientCredentials' : 'authorizationCode']: scheme } };
}

function contentOf(mediaTypes: readonly string[], schema: unknown): Content {
  return Object.fromEntries(mediaTypes.map((mediaType) => [mediaType, { schema }]));
}

function styleOf({ collectionFormat = 'csv' }: SwaggerParameter): Styled {
  return { style: DELIMITED[collectionFormat], explode: collectionFormat === 'multi' };
}

function formOf(fields: readonly SwaggerParameter[], consumes: readonly string[]): BodyObject | undefined {
  if (fields.length === 0) return undefined;
  const isMultipart =
    fields.some(({ type }) => type === 'file') || (consumes.includes(MULTIPART) && !consumes.includes(FORM));
  const required = fields.filter((field) => field.required).map(({ name }) => name);
  const properties = Object.fromEntries(fields.map((field) => [field.name, field]));
  const schema = { type: 'object', required, properties };
  const encoding = Object.fromEntries(fields.map((field) => [field.name, styleOf(field)]));
  return { required: required.length > 0, content: { [isMultipart ? MULTIPART : FORM]: { schema, encoding } } };
}

function serverOf(schemes: readonly string[] = [], { host, basePath = '/' }: JsonObject): ServerObject {
  if (typeof host !== 'string') return { url: String(basePath) };
  const scheme = schemes.includes('https') ? 'https' : schemes[0];
  return { url: `${scheme === undefined ? '' : `${scheme}:`}//${host}${String(basePath)}` };
}

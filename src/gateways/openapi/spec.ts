// The parts of OpenAPI 3 that the gateway reads. A document may be wrong anywhere: what throws costs one operation.
import type { JsonObject } from '../../common/json.ts';
import type { Requirement } from './plan.ts';

export interface Styled {
  readonly style?: string;
  readonly explode?: boolean;
  readonly allowReserved?: boolean;
}

export interface MediaObject {
  readonly schema?: unknown;
  readonly encoding?: Readonly<Record<string, Styled & { readonly contentType?: string }>>;
}

export type Content = Readonly<Record<string, MediaObject | null>>;

export interface ParameterObject extends Styled {
  readonly name: string;
  readonly in: string;
  readonly description?: string;
  readonly required?: boolean;
  readonly schema?: unknown;
  readonly content?: Content;
}

export interface BodyObject {
  readonly description?: string;
  readonly required?: boolean;
  readonly content?: Content;
}

export interface ResponseObject {
  readonly content?: Content;
  readonly headers?: JsonObject;
}

export interface ServerObject {
  readonly url: string;
  readonly variables?: Readonly<Record<string, { readonly default?: string }>>;
}

export interface SchemeObject {
  readonly type?: string;
  readonly scheme?: string;
  readonly in?: string;
  readonly name?: string;
  readonly flows?: { readonly clientCredentials?: { readonly tokenUrl?: string } };
}

/** An operation with its references followed, and with what it inherits from its path and the document. */
export interface Operation {
  readonly method: string;
  readonly path: string;
  readonly parameters: readonly ParameterObject[];
  readonly requestBody: BodyObject | undefined;
  readonly responses: Readonly<Record<string, ResponseObject>>;
  readonly servers: readonly ServerObject[];
  readonly security: readonly Requirement[];
}

// OpenAPI 2.0 in the words of 3.0. Schemas stay as they are: the schema reader knows their dialect.

const DELIMITED: Readonly<Record<string, string>> = {
  ssv: 'spaceDelimited',
  tsv: 'tabDelimited',
  pipes: 'pipeDelimited',
};
const FORM = 'application/x-www-form-urlencoded';
const MULTIPART = 'multipart/form-data';

type SwaggerParameter = ParameterObject & { readonly type?: string; readonly collectionFormat?: string };

/** Upgrades an operation whose parameters and responses are still as 2.0 writes them. */
export function upgradeOperation(operation: Operation, written: JsonObject, root: JsonObject): Operation {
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

export function upgradeScheme(scheme: SchemeObject & { flow?: string; tokenUrl?: string }): SchemeObject {
  if (scheme.type === 'basic') return { type: 'http', scheme: 'basic' };
  return scheme.flow === 'application' ? { ...scheme, flows: { clientCredentials: scheme } } : scheme;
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
  const schema = {
    type: 'object',
    required,
    properties: Object.fromEntries(fields.map((field) => [field.name, field])),
  };
  const encoding = Object.fromEntries(fields.map((field) => [field.name, styleOf(field)]));
  return { required: required.length > 0, content: { [isMultipart ? MULTIPART : FORM]: { schema, encoding } } };
}

function serverOf(schemes: readonly string[] = [], { host, basePath = '/' }: JsonObject): ServerObject {
  if (typeof host !== 'string') return { url: String(basePath) };
  const scheme = schemes.includes('https') ? 'https' : schemes[0];
  return { url: `${scheme === undefined ? '' : `${scheme}:`}//${host}${String(basePath)}` };
}

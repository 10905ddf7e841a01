import { isObject, type JsonObject } from '../../common/json.ts';
import type { Document } from './document.ts';
import { isJsonType, isTextType, type MediaKind, type Parameter, type ParameterLocation, type Style } from './plan.ts';
import type { Content, MediaObject, Operation, ParameterObject, Styled } from './spec.ts';

const PLACES: Readonly<Record<string, ParameterLocation>> = {
  path: 'path',
  query: 'query',
  header: 'headers',
  cookie: 'cookies',
};
const DELIMITERS: Readonly<Record<string, string>> = { spaceDelimited: ' ', pipeDelimited: '|', tabDelimited: '\t' };
const STYLES: Readonly<Record<ParameterLocation, readonly Style['style'][]>> = {
  path: ['simple', 'label', 'matrix'],
  query: ['form', 'deepObject'],
  headers: ['simple'],
  cookies: ['form'],
};

/** OpenAPI says to ignore the first three as parameters. The rest would let a caller steer or split the request. */
const GATEWAY_HEADERS =
  /^(?:accept|content-type|authorization|host|content-length|transfer-encoding|connection|keep-alive|upgrade|te|trailer|expect|proxy-.*)$/i;
const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;

export interface DeclaredParameter {
  readonly plan: Parameter;
  readonly schema: unknown;
  readonly required: boolean;
}

/** The parameters that a caller may give. A placeholder that the document forgot to declare takes text. */
export function parametersOf({ path, parameters }: Operation): DeclaredParameter[] {
  const placeholders = new Set(Array.from(path.matchAll(/\{([^}]+)\}/g), ([, name]) => name as string));
  const inPath = [...placeholders].map((name) => {
    const declared = parameters.find((parameter) => parameter.in === 'path' && parameter.name === name);
    return { ...(declared ?? { name, in: 'path', schema: { type: 'string' } }), required: true };
  });
  const others = parameters.filter(
    ({ in: place, name }) => place !== 'path' && !(place === 'header' && GATEWAY_HEADERS.test(name)),
  );
  return [...inPath, ...others].map(declare);
}

/** An object schema with a field for each of the parameters. */
export function recordOf(fields: readonly { name: string; schema: unknown; required: boolean }[]): JsonObject {
  const required = fields.filter((field) => field.required).map(({ name }) => name);
  const properties = Object.fromEntries(fields.map(({ name, schema }) => [name, schema]));
  return { type: 'object', ...(required.length > 0 && { required }), properties };
}

export function styleOf(name: string, place: ParameterLocation, written: Styled): Style {
  const delimiter = DELIMITERS[written.style ?? ''];
  const allowed = STYLES[place];
  const style = written.style === undefined || delimiter ? allowed[0] : allowed.find((each) => each === written.style);
  if (style === undefined) throw new Error(`"${name}" has the style ${written.style}, which is not one for ${place}`);
  const explode = written.explode ?? (style === 'form' && !delimiter);
  return { name, style, explode, delimiter, allowReserved: (place === 'query' && written.allowReserved) || undefined };
}

export function described(schema: unknown, description: string | undefined): unknown {
  return isObject(schema) && description ? { ...schema, description } : schema;
}

function declare(parameter: ParameterObject): DeclaredParameter {
  const { name, description, content = {} } = parameter;
  const place = PLACES[parameter.in];
  if (place === undefined || typeof name !== 'string')
    throw new Error('one of its parameters lacks a valid "name" or "in"');
  if (place === 'headers' && !HEADER_NAME.test(name)) throw new Error(`"${name}" cannot be the name of a header`);
  const [mediaType = '', media] = Object.entries(content)[0] ?? [];
  const style = isJsonType(mediaType)
    ? ({ name, style: 'json', explode: false } as const)
    : styleOf(name, place, parameter);
  const isSupplied = place === 'headers' && /^(?:idempotency-key|traceparent)$/i.test(name);
  return {
    plan: { ...style, place },
    schema: described(parameter.schema ?? media?.schema ?? true, description),
    required: parameter.required === true && !isSupplied,
  };
}

/** One media type of a body or an answer. */
export interface Media extends MediaObject {
  readonly mediaType: string;
  readonly kind: MediaKind;
}

export const BASE64 = { type: 'string', format: 'byte', contentEncoding: 'base64' } as const;

const BY_PREFERENCE: readonly MediaKind[] = ['json', 'form', 'multipart', 'text', 'binary'];

/** Best first. */
export function mediaOf(content: Content | undefined, document: Document): Media[] {
  const media = Object.entries(content ?? {}).map(([mediaType, written]) => {
    return { ...written, mediaType, kind: kindOf(mediaType, document.follow(written?.schema)) };
  });
  return media.sort((a, b) => BY_PREFERENCE.indexOf(a.kind) - BY_PREFERENCE.indexOf(b.kind));
}

/** How each version of OpenAPI says that a value is raw bytes. */
export function isBytes({ type, format, contentMediaType, contentEncoding }: JsonObject): boolean {
  const isUnencoded = typeof contentMediaType === 'string' && contentEncoding === undefined;
  return type === 'file' || format === 'binary' || (isUnencoded && !/^text\/|json/.test(contentMediaType));
}

function kindOf(mediaType: string, schema: JsonObject): MediaKind {
  if (isBytes(schema)) return 'binary';
  if (/^application\/x-www-form-urlencoded/i.test(mediaType)) return 'form';
  if (/^multipart\/form-data/i.test(mediaType)) return 'multipart';
  // Some generators write */* for JSON.
  if (isJsonType(mediaType) || (mediaType === '*/*' && Object.keys(schema).length > 0)) return 'json';
  return isTextType(mediaType) ? 'text' : 'binary';
}

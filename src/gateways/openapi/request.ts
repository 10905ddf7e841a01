// A caller's values go into a request only where the document has a parameter, and only encoded. The origin never comes
// from them, and what the operator has set takes precedence over them.
import { randomUUID } from 'node:crypto';
import { unescape } from 'node:querystring';
import { charsetOf, encodeText, isCharset } from '../../common/charsets.ts';
import { writeExactly } from '../../common/exact-json.ts';
import { getOwn, isObject, type JsonObject } from '../../common/json.ts';
import { isUpload, type Upload } from '../../schema/upload.ts';
import { finalError, percentEncode } from '../relay/calls.ts';
import type { Request } from './exchange.ts';
import { type Pieces, typeAmong } from './files.ts';
import type { BodyPlan, Field, OperationMapping, Parameter, ParameterLocation, Style } from './plan.ts';

/** Some servers decode a slash, or drop what follows a semicolon, before they resolve dots. */
const ESCAPES_SEGMENT = /^$|(?:^|%2F|%5C)\.\.?(?:$|%2F|%5C|%3B|;)/;

/** The same for a decoded value of several segments. A server may also trim a segment, or end the path early. */
const HAS_DOT_SEGMENT = /(?:^|[/\\])\.\.?\s*(?:$|[/\\;?#\0])/;

/** A proxy, a server and a framework may each decode a path. */
const DECODINGS = 3;

type Encode = (text: string) => string;

export const encodeStrictly: Encode = (text) => percentEncode(text, /[^\w.~-]+/g);

/** For `allowReserved`, which keeps percent-encoded bytes too. It still encodes what would end the value or the query. */
const encodeLeavingReserved: Encode = (text) => percentEncode(text, /[^\w.~:/?@!$'()*,%-]+|%(?![\da-f]{2})/gi);

const encodePathLeavingReserved: Encode = (text) => percentEncode(text, /[^\w.~:/@!$&'()*+,;=%-]+|%(?![\da-f]{2})/gi);

const encodeLeavingSlashes: Encode = (text) => percentEncode(text, /[^\w.~/-]+/g);

export type Input = { readonly [place in ParameterLocation]?: JsonObject } & { readonly body?: unknown };

/** What the operator's config adds to a request. `query` and `cookies` are encoded `name=value` pairs. */
export interface Additions {
  readonly headers: Readonly<Record<string, string>>;
  readonly query: readonly string[];
  readonly cookies: readonly string[];
}

/** What a request holds before its parameters: the gateway's own headers, which are added to, and the body. */
interface Content {
  readonly headers: Record<string, string>;
  readonly body: Request['body'];
}

interface Segment {
  readonly written: string;
  /** Encoded text, and for each placeholder between it the parameters that may fill it. */
  readonly pieces: readonly (string | readonly Parameter[])[];
  readonly hasSlashes: boolean;
}

interface Body {
  readonly contentType: string;
  readonly content: string | Buffer | Pieces;
}

interface Part {
  readonly name: string;
  readonly content: string | Buffer | Upload;
  readonly filename?: string;
  readonly contentType?: string;
}

export function requestOf(
  plan: OperationMapping,
  template: PathTemplate,
  input: Input,
  { headers, body }: Content,
  additions: Additions,
): Request {
  const given = { query: [] as string[], cookies: [] as string[] };
  for (const parameter of plan.parameters) {
    const { place, name } = parameter;
    if (place === 'path') continue;
    const value = getOwn(input[place] ?? {}, name);
    if (value === undefined || (value === null && parameter.style !== 'json')) continue;
    if (place === 'headers') headers[name.toLowerCase()] = headerValue(parameter, value);
    else if (parameter.style === 'cookie') given[place] = given[place].concat(cookiePairs(parameter, value));
    else given[place] = given[place].concat(pairsOf(parameter, value));
  }
  if (plan.queryString && input.query !== undefined) given.query = queryStringOf(plan.queryString, input.query);
  Object.assign(headers, additions.headers);
  const cookies = overriding(additions.cookies, given.cookies);
  if (cookies.length > 0) headers.cookie = cookies.join('; ');

  const query = overriding(additions.query, overriding(template.fixedQuery, given.query));
  const path = template.fill(input.path ?? {}) + (query.length > 0 ? `?${query.join('&')}` : '');
  return { origin: template.origin, method: plan.method, path, headers, body };
}

function overriding(fixed: readonly string[], given: string[]): string[] {
  if (fixed.length === 0) return given;
  const nameOf = (pair: string): string => unescape(pair.split('=', 1)[0] as string);
  const names = new Set(fixed.map(nameOf));
  return [...fixed, ...given.filter((pair) => !names.has(nameOf(pair)))];
}

function headerValue(parameter: Parameter, value: unknown): string {
  const text = expand(parameter, value, (piece) => piece);
  if (/^[\t -~\xA0-\xFF]*$/.test(text)) return text;
  throw finalError(`/headers/${parameter.name} holds a line break or another character that a header cannot carry`);
}

/** `style: cookie` encodes nothing, so what would start another cookie is refused. */
function cookiePairs(parameter: Parameter, value: unknown): string[] {
  const pairs = pairsOf(parameter, value, (text) => text, parameter.name);
  const names = isObject(value) && parameter.explode ? Object.keys(value) : [];
  if (pairs.every((pair) => /^[ -:<-~]*$/.test(pair)) && names.every((name) => /^[^\s=,]+$/.test(name))) return pairs;
  throw finalError(`/cookies/${parameter.name} holds a semicolon or another character that a cookie cannot carry`);
}

/** The parts of a query string that is one value. */
function queryStringOf(plan: BodyPlan, value: unknown): string[] {
  const text = plan.kind === 'form' ? formOf(plan, value) : encodeStrictly(textOfBody(plan, value, true));
  return text === '' ? [] : inCharset(text, plan.mediaType, '/query').split('&');
}

/** The address of one operation. A caller's value is encoded, and stays in its own place in the path. */
export class PathTemplate {
  readonly origin: string;
  /** The `name=value` pairs that the document writes after the path. */
  readonly fixedQuery: readonly string[];
  readonly #prefix: string;
  readonly #segments: readonly Segment[];

  constructor({ path, parameters }: OperationMapping, base: URL) {
    const [template = '', query] = path.replace(/#.*/, '').split('?');
    const pieceOf = (text: string): string | Parameter[] => {
      const named = parameters.filter((each) => each.place === 'path' && `{${each.placeholder ?? each.name}}` === text);
      return named.length > 0 ? named : percentEncode(text, /[^!-~]+/g);
    };
    this.origin = base.origin;
    this.fixedQuery = query ? query.split('&') : [];
    this.#prefix = base.pathname.replace(/\/$/, '');
    this.#segments = template
      .split(/\/(?![^{]*\})/)
      .slice(1)
      .map((written) => {
        const pieces = written.split(/(\{[^}]+\})/).map(pieceOf);
        return {
          written,
          pieces,
          hasSlashes: pieces.flat().some((piece) => typeof piece === 'object' && piece.slashes),
        };
      });
  }

  fill(values: JsonObject): string {
    let path = this.#prefix;
    for (const { written, pieces, hasSlashes } of this.#segments) {
      let text = '';
      for (const piece of pieces) text += typeof piece === 'string' ? piece : pathValue(piece, values, written);
      if (pieces.length > 1 && (ESCAPES_SEGMENT.test(text) || (hasSlashes && hasDotSegment(text))))
        throw leavesPath(written);
      path += `/${text}`;
    }
    return path;
  }
}

/** The text for one placeholder, from the first of its parameters that is given. */
function pathValue(parameters: readonly Parameter[], values: JsonObject, segment: string): string {
  const parameter = parameters.find(({ name }) => getOwn(values, name) !== undefined) ?? (parameters[0] as Parameter);
  const { name, slashes, allowReserved, hasVerbs } = parameter;
  const value = getOwn(values, name) ?? '';
  if (!slashes) return expand(parameter, value, encodeStrictly);
  const expanded = expand(parameter, value, allowReserved ? encodePathLeavingReserved : encodeLeavingSlashes);
  const text = slashes === 'rooted' ? expanded.replace(/^\//, '') : expanded;
  if (text.split('/').includes('') || hasDotSegment(text)) throw leavesPath(segment);
  const last = text.lastIndexOf('/') + 1;
  return hasVerbs ? text.slice(0, last) + text.slice(last).replaceAll(':', '%3A') : text;
}

function hasDotSegment(encoded: string): boolean {
  let text = encoded;
  for (let round = 0; round < DECODINGS; round++) text = unescape(text);
  return HAS_DOT_SEGMENT.test(text);
}

function leavesPath(segment: string): Error {
  return finalError(
    `/path: ${segment} cannot be empty, "." or "..", nor have such a part, since the call would go to another path`,
  );
}

/** `hasLongNumbers` says that the value may hold numbers which `JSON.stringify` cannot write. */
export function bodyOf(plan: BodyPlan, value: unknown, hasLongNumbers: boolean): Body {
  const { kind, mediaType: contentType, uploadTypes } = plan;
  if (kind === 'binary' && uploadTypes && typeof value !== 'string')
    return { contentType: typeAmong(uploadTypes, value as Upload) ?? contentType, content: [value as Upload] };
  if (kind === 'binary') return { contentType, content: Buffer.from(value as string, 'base64') };
  if (kind === 'multipart')
    return multipart(fieldsOf(plan, value).flatMap((field) => partsOf(...field, uploadTypes !== undefined)));
  if (kind === 'form') return { contentType, content: inCharset(formOf(plan, value), contentType, '/body') };
  const text = textOfBody(plan, value, hasLongNumbers);
  return { contentType, content: bytesOf(text, contentType, '/body', kind !== 'text') };
}

function textOfBody({ kind, mediaType }: BodyPlan, value: unknown, hasLongNumbers: boolean): string {
  if (kind === 'json') return hasLongNumbers ? writeExactly(value) : JSON.stringify(value);
  if (kind !== 'sequence') return value as string;
  const separator = /json-seq/i.test(mediaType) ? '\x1E' : '';
  return (value as unknown[]).map((item) => `${separator}${writeExactly(item)}\n`).join('');
}

/** Text in the charset of its media type. JSON has escapes for the characters that the charset lacks. */
function bytesOf(text: string, mediaType: string, subject: string, isJson = false): string | Buffer {
  const charset = charsetOf(mediaType);
  if (charset === undefined || !isCharset(charset)) return text;
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  const bytes = encodeText(text, charset) ?? (isJson && encodeText(text.replace(/[\x7F-\uFFFF]/g, escape), charset));
  if (bytes) return bytes;
  throw finalError(`${subject} holds a character that its charset ${charset} lacks`);
}

/** Turns percent-encoded UTF-8 into the percent-encoded bytes of the media type's charset. */
function inCharset(encoded: string, mediaType: string, subject: string): string {
  if (charsetOf(mediaType) === undefined) return encoded;
  return encoded.replace(/(?:%[89A-F][\dA-F])+/g, (run) =>
    bytesOf(unescape(run), mediaType, subject).toString('hex').toUpperCase().replace(/../g, '%$&'),
  );
}

function fieldsOf({ fields }: BodyPlan, value: unknown): (readonly [string, unknown, Field])[] {
  return membersOf(value ?? {}).map(([name, member]) => [name, member, (getOwn(fields, name) ?? {}) as Field]);
}

function formOf(plan: BodyPlan, value: unknown): string {
  return fieldsOf(plan, value)
    .flatMap((field) => formPairs(...field))
    .join('&');
}

/** Unless the document gives a style, an object is written as JSON, and a list as its items. */
function formPairs(name: string, value: unknown, { style }: Field): string[] {
  return pairsOf(style ?? { name, style: isObject(value) ? 'json' : 'form', explode: !isObject(value) }, value);
}

function partsOf(name: string, value: unknown, { style, contentType, file }: Field, takesUploads: boolean): Part[] {
  if (style && !style.explode && !file) return [{ name, content: joined(style, value, (text) => text) }];
  const declaredType = contentType && !/[*,]/.test(contentType) ? contentType : undefined;
  const items = Array.isArray(value) && (file || !declaredType?.includes('json')) ? (value as unknown[]) : [value];
  return items.map((item) => {
    if (takesUploads && file && (isUpload(item) || (file === 'always' && isObject(item) && !('data' in item)))) {
      const stored = item as Upload;
      const type = typeAmong(contentType?.split(',') ?? ['*/*'], stored) ?? declaredType ?? 'application/octet-stream';
      return { name, content: stored, filename: stored.name || name, contentType: type };
    }
    const upload = file === 'always' && typeof item === 'string' ? { data: item } : item;
    if (!file || !isObject(upload) || typeof upload.data !== 'string') {
      const ownType = isObject(item) || Array.isArray(item) ? 'application/json' : undefined;
      const content = bytesOf(textOfValue(item), declaredType ?? '', `/body/${name}`, typeof item !== 'string');
      return { name, content, contentType: declaredType ?? ownType };
    }
    return {
      name,
      content: Buffer.from(upload.data, 'base64'),
      filename: (upload.filename as string | undefined) ?? name,
      contentType: (upload.contentType as string | undefined) ?? declaredType ?? 'application/octet-stream',
    };
  });
}

/** `FormData` would change the line ends in text, and cannot give a type to a part that is no file. */
function multipart(parts: readonly Part[]): Body {
  const boundary = `riser-${randomUUID()}`;
  const quoted = (text: string): string => `"${percentEncode(text, /["\\\p{Cc}]+/gu)}"`;
  const chunks = parts.flatMap(({ name, content, filename, contentType }) => [
    `--${boundary}\r\nContent-Disposition: form-data; name=${quoted(name)}`,
    filename === undefined ? '' : `; filename=${quoted(filename)}`,
    contentType === undefined ? '' : `\r\nContent-Type: ${percentEncode(contentType, /[^ -~]+/g)}`,
    '\r\n\r\n',
    content,
    '\r\n',
  ]);
  const pieces = [...chunks, `--${boundary}--\r\n`].map((chunk) =>
    typeof chunk === 'string' ? Buffer.from(chunk) : chunk,
  );
  return {
    contentType: `multipart/form-data; boundary=${boundary}`,
    content: pieces.every((piece) => Buffer.isBuffer(piece)) ? Buffer.concat(pieces) : pieces,
  };
}

function textOfValue(value: unknown): string {
  return typeof value === 'string' ? value : writeExactly(value);
}

/** A value in the path or in a header. OpenAPI's styles are RFC 6570's expansions and a few more. */
function expand(style: Style, value: unknown, encode: Encode): string {
  if (style.style === 'matrix')
    return pairsOf(style, value, encode)
      .map((pair) => `;${pair.replace(/=$/, '')}`)
      .join('');
  const prefix = style.style === 'label' ? '.' : '';
  if (!style.explode) return prefix + joined(style, value, encode);
  const pieces = isObject(value) ? memberPairs(value, encode) : itemsOf(value).map(encode);
  return prefix + pieces.join(prefix || ',');
}

/** A value in a query, a cookie or a form: its `name=value` pairs. */
function pairsOf(
  style: Style,
  value: unknown,
  encode = style.allowReserved ? encodeLeavingReserved : encodeStrictly,
  name = encodeStrictly(style.name),
): string[] {
  if (style.style === 'deepObject') return nestedPairs(name, value, encode);
  if (!style.explode) return [`${name}=${joined(style, value, encode)}`];
  return isObject(value) ? memberPairs(value, encode) : itemsOf(value).map((item) => `${name}=${encode(item)}`);
}

/** A value as one piece of text, without its name. */
function joined({ style, delimiter }: Style, value: unknown, encode: Encode): string {
  if (style === 'json') return encode(writeExactly(value));
  if (typeof value === 'string') return encode(value);
  const items = itemsOf(isObject(value) ? membersOf(value).flat() : value);
  return items.map(encode).join(delimiter === undefined ? ',' : encode(delimiter));
}

function itemsOf(value: unknown): string[] {
  return (Array.isArray(value) ? value : [value]).filter((item) => item !== null).map(textOfValue);
}

function membersOf(object: object): [string, unknown][] {
  return Object.entries(object).filter(([, member]) => member !== null);
}

function memberPairs(object: object, encode: Encode): string[] {
  return membersOf(object).map(([key, member]) => `${encode(key)}=${encode(textOfValue(member))}`);
}

function nestedPairs(name: string, value: unknown, encode: Encode): string[] {
  if (!isObject(value) && !Array.isArray(value)) return [`${name}=${encode(textOfValue(value))}`];
  return membersOf(value).flatMap(([key, member]) =>
    nestedPairs(`${name}%5B${encodeStrictly(key)}%5D`, member, encode),
  );
}

// What the gateway keeps of a document to make its calls. All of it is plain JSON.
import { writeExactly } from '../../common/exact-json.ts';
import { isObject } from '../../common/json.ts';
import { percentEncode } from '../relay/calls.ts';
import type { RelayMemo } from '../relay/catalogue.ts';

export type ParameterLocation = 'path' | 'query' | 'headers' | 'cookies';

/** How a value is written under a name. `json` stands for a parameter that has `content`. */
export interface Style {
  readonly name: string;
  readonly style: 'simple' | 'label' | 'matrix' | 'form' | 'deepObject' | 'json';
  readonly explode: boolean;
  /** Between the items of a list that is not exploded. Default: a comma. */
  readonly delimiter?: string;
  readonly allowReserved?: boolean;
}

export interface Parameter extends Style {
  readonly place: ParameterLocation;
}

export type MediaKind = 'json' | 'form' | 'multipart' | 'text' | 'binary';

/** What the document says of one field of a form. */
export interface Field {
  readonly style?: Style;
  readonly contentType?: string;
  /** Whether it is always a file, or may be one. */
  readonly file?: 'always' | 'maybe';
}

export interface BodyPlan {
  readonly mediaType: string;
  readonly kind: MediaKind;
  readonly fields: Readonly<Record<string, Field>>;
}

export interface AnswerPlan {
  readonly accept: string;
  readonly json: boolean;
  /** How an answer that is not JSON is given. With neither, the document is silent, and the content type decides. */
  readonly other?: 'text' | 'binary';
  readonly keepsCookies: boolean;
}

/** Schemes that are needed together, each with its scopes. */
export type Requirement = Readonly<Record<string, readonly string[]>>;

export interface OperationMapping {
  readonly method: string;
  /** With its `{placeholders}`. Some documents put a fixed query after it. */
  readonly path: string;
  readonly server?: string;
  readonly parameters: readonly Parameter[];
  readonly body?: BodyPlan;
  readonly answer: AnswerPlan;
  /** Any one of them will do. */
  readonly security: readonly Requirement[];
  /** The longest `Idempotency-Key` that the operation takes. */
  readonly maxKeyLength?: number;
}

export interface Scheme {
  readonly kind: 'header' | 'query' | 'cookie' | 'basic' | 'bearer';
  /** Of the header, parameter or cookie that carries an API key. */
  readonly name?: string;
  readonly tokenUrl?: string;
}

export interface Memo extends RelayMemo<OperationMapping> {
  readonly schemes: Readonly<Record<string, Scheme>>;
  /** The other files that the document refers to, relative to it. */
  readonly files: readonly string[];
}

export function isJsonType(mediaType: string): boolean {
  return /^[^;]*[/+]json\s*(?:;|$)/i.test(mediaType);
}

export function isTextType(mediaType: string): boolean {
  return /^text\/|^[^;]*[/+](?:xml|yaml|x-yaml|sdp|jsonl|x-ndjson|graphql|x-www-form-urlencoded)\s*(?:;|$)/i.test(
    mediaType,
  );
}

// OpenAPI's parameter styles, which are RFC 6570's expansions and a few more.

type Encode = (text: string) => string;

export const encodeStrictly: Encode = (text) => percentEncode(text, /[^\w.~-]+/g);

/** Even so, nothing is left that would end the value or the query. */
const encodeLeavingReserved: Encode = (text) => percentEncode(text, /[^\w.~:/?@!$'()*,-]+/g);

export function textOfValue(value: unknown): string {
  return typeof value === 'string' ? value : writeExactly(value);
}

/** A value in the path or in a header. */
export function expand(style: Style, value: unknown, encode: Encode): string {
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
export function pairsOf(
  style: Style,
  value: unknown,
  encode = style.allowReserved ? encodeLeavingReserved : encodeStrictly,
): string[] {
  const name = encodeStrictly(style.name);
  if (style.style === 'deepObject') return nestedPairs(name, value, encode);
  if (!style.explode) return [`${name}=${joined(style, value, encode)}`];
  return isObject(value) ? memberPairs(value, encode) : itemsOf(value).map((item) => `${name}=${encode(item)}`);
}

/** A value as one piece of text, without its name. */
export function joined({ style, delimiter }: Style, value: unknown, encode: Encode): string {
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

// OpenAPI's parameter styles, which are RFC 6570's expansions and a few more.
import { writeExactly } from '../../common/exact-json.ts';
import { isObject } from '../../common/json.ts';
import { percentEncode } from '../relay/calls.ts';
import type { Style } from './plan.ts';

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

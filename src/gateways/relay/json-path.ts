// JSONPath (RFC 9535), as overlays use it.
import { JSONPathEnvironment, type JSONValue } from 'json-p3';
import { mapLeaves } from '../../common/json.ts';

export type Keys = readonly (string | number)[];

const PLAIN_NAME = /^[A-Za-z_]\w*$/;
const QUOTED = String.raw`'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"`;
const OUTSIDE_BRACKETS = new RegExp(
  String.raw`(\.\.?)(${QUOTED}|[^.[]*)|\[([^\]'"?*,:]*[^\]'"?*,:\d\s-][^\]'"?*,:]*)\]`,
  'y',
);
const INSIDE_BRACKETS = new RegExp(String.raw`${QUOTED}|-?\d[\d.]*|[=!]==|(\.\.?)([^\s.[\]()=!<>&|,]*)`, 'y');
const COMPARES_NUMBERS = /[<>]|=\s*-?\d|\d\s*[=!]=/;

/** Its default of 50 levels is too few for real documents. */
const environment = new JSONPathEnvironment({ maxRecursionDepth: 1000 });

/** A name as a string literal of JSONPath. */
export function quoted(name: string): string {
  const escaped = JSON.stringify(name).slice(1, -1);
  return `'${escaped.replace(/\\.|'/g, (found) => (found === '\\"' ? '"' : found === "'" ? "\\'" : found))}'`;
}

/** The query for exactly this place, below what `start` selects. */
export function jsonPathOf(keys: Keys, start = '$'): string {
  const segmentOf = (key: string | number): string =>
    typeof key === 'number' ? `[${key}]` : PLAIN_NAME.test(key) ? `.${key}` : `[${quoted(key)}]`;
  return start + keys.map(segmentOf).join('');
}

/** A valid query as it is, or else the standard's form of an older spelling, such as `$.paths./items.get`. Throws. */
export function standardForm(query: string): string {
  const fault = faultIn(query);
  if (fault === undefined) return query;
  const respelt = respell(query.trim());
  if (faultIn(respelt) === undefined) return respelt;
  throw new Error(fault);
}

function faultIn(query: string): string | undefined {
  try {
    environment.compile(query);
    return undefined;
  } catch (error) {
    return (error as Error).message;
  }
}

function respell(query: string): string {
  let result = '';
  for (let at = 0, depth = 0; at < query.length;) {
    const pattern = depth === 0 ? OUTSIDE_BRACKETS : INSIDE_BRACKETS;
    pattern.lastIndex = at;
    const [token, dots, name = '', bare] = pattern.exec(query) ?? [query[at]!];
    at += token.length;
    if (token === '[') depth++;
    else if (token === ']') depth--;
    if (bare !== undefined) result += `[${quoted(bare.trim())}]`;
    else if (dots === undefined) result += /^[=!]==$/.test(token) ? token.slice(0, 2) : token;
    // `~` and `^` select a key and a parent in JSONPath Plus. As part of a name they would only match nothing.
    else if (name === '*' || PLAIN_NAME.test(name) || /[~^]$/.test(name)) result += token;
    else if (name === '') result += dots === '.' && query[at] === '[' ? '' : dots;
    else result += `${dots === '..' ? dots : ''}[${/^['"]/.test(name) ? name : quoted(name)}]`;
  }
  return result;
}

/** The places that a valid query selects, each once. */
export function select(document: unknown, query: string): Keys[] {
  // The library does not take a bigint for a number.
  const rounded = (leaf: unknown): unknown => (typeof leaf === 'bigint' ? Number(leaf) : leaf);
  const value = COMPARES_NUMBERS.test(query) ? mapLeaves(document, rounded) : document;
  const { nodes } = environment.query(query, value as JSONValue);
  return [...new Map(nodes.map(({ location }) => [JSON.stringify(location), location])).values()];
}

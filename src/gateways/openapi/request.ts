// A caller's values go into a request only where the document has a parameter, and only encoded. The origin never comes
// from them, and what the operator has set takes precedence over them.
import { getOwn, type JsonObject } from '../../schema/json.ts';
import { finalError } from '../relay/failures.ts';
import type { Request } from './exchange.ts';
import type { PathTemplate } from './path-template.ts';
import type { Parameter, Place, Plan } from './plan.ts';
import { expand, pairsOf } from './styles.ts';

export type Input = { readonly [place in Place]?: JsonObject } & { readonly body?: unknown };

/** What the operator's config adds to a request. `query` and `cookies` are encoded `name=value` pairs. */
export interface Additions {
  readonly headers: Readonly<Record<string, string>>;
  readonly query: readonly string[];
  readonly cookies: readonly string[];
}

/** What a request holds before its parameters: the gateway's own headers, which are added to, and the body. */
export interface Content {
  readonly headers: Record<string, string>;
  readonly body: string | Buffer | undefined;
}

export function requestOf(
  plan: Plan,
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
    else given[place] = given[place].concat(pairsOf(parameter, value));
  }
  Object.assign(headers, additions.headers);
  const cookies = overriding(additions.cookies, given.cookies);
  if (cookies.length > 0) headers.cookie = cookies.join('; ');

  const query = overriding(additions.query, overriding(template.fixedQuery, given.query));
  const path = template.fill(input.path ?? {}) + (query.length > 0 ? `?${query.join('&')}` : '');
  return { origin: template.origin, method: plan.method, path, headers, body };
}

function overriding(fixed: readonly string[], given: string[]): string[] {
  if (fixed.length === 0) return given;
  const nameOf = (pair: string): string | undefined => pair.split('=', 1)[0];
  const names = new Set(fixed.map(nameOf));
  return [...fixed, ...given.filter((pair) => !names.has(nameOf(pair)))];
}

function headerValue(parameter: Parameter, value: unknown): string {
  const text = expand(parameter, value, (piece) => piece);
  if (/^[\t -~\xA0-\xFF]*$/.test(text)) return text;
  throw finalError(`/headers/${parameter.name} holds a line break or another character that a header cannot carry`);
}

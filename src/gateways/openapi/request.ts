// A caller's values go into a request only where the document has a parameter, and only encoded. The origin never comes
// from them, they stay inside their segment of the path, and what the operator has set takes precedence over them.
import { getOwn, type JsonObject } from '../../schema/json.ts';
import { finalError } from '../relay/failures.ts';
import { percentEncode } from '../relay/wire-text.ts';
import type { Body } from './bodies.ts';
import type { Request } from './exchange.ts';
import type { Parameter, Place, Plan } from './plan.ts';
import { encodeStrictly, expand, pairsOf } from './styles.ts';

export type Input = { readonly [place in Place]?: JsonObject } & { readonly body?: unknown };

/** What the operator's config adds to a request. `query` and `cookies` are encoded `name=value` pairs. */
export interface Additions {
  readonly headers: Readonly<Record<string, string>>;
  readonly query: readonly string[];
  readonly cookies: readonly string[];
}

/** `headers` holds what the gateway sends by default. */
export function requestOf(
  plan: Plan,
  base: URL,
  input: Input,
  headers: Record<string, string>,
  body: Body | undefined,
): Draft {
  const [template = '', fixedQuery] = plan.path.replace(/#.*/, '').split('?');
  const draft: Draft = {
    origin: base.origin,
    method: plan.method,
    path: '',
    query: [],
    cookies: [],
    headers,
    body: body?.content,
  };
  if (body) headers['content-type'] = body.contentType;
  for (const parameter of plan.parameters) {
    const { place, name } = parameter;
    const value = getOwn(input[place] ?? {}, name);
    if (place === 'path' || value === undefined || (value === null && parameter.style !== 'json')) continue;
    if (place === 'headers') headers[name.toLowerCase()] = headerValue(parameter, value);
    else draft[place] = draft[place].concat(pairsOf(parameter, value));
  }
  draft.path = base.pathname.replace(/\/$/, '') + filled(template, plan, input.path ?? {});
  if (fixedQuery) draft.query = overriding(fixedQuery.split('&'), draft.query);
  return draft;
}

/** A request that still lacks the operator's additions. */
export interface Draft extends Request {
  path: string;
  query: string[];
  cookies: string[];
}

export function completed(draft: Draft, additions: Additions): Request {
  const { origin, method, body } = draft;
  const query = overriding(additions.query, draft.query);
  const cookies = overriding(additions.cookies, draft.cookies);
  const headers = { ...draft.headers, ...additions.headers };
  if (cookies.length > 0) headers.cookie = cookies.join('; ');
  return { origin, method, path: query.length > 0 ? `${draft.path}?${query.join('&')}` : draft.path, headers, body };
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

function filled(template: string, { parameters }: Plan, values: JsonObject): string {
  const segments = template.split('/').map((segment) => {
    if (!segment.includes('{')) return encodeLiteral(segment);
    const text = segment.replace(/\{([^}]+)\}|[^{]+/g, (literal, name: string | undefined) => {
      const parameter = parameters.find((each) => each.place === 'path' && each.name === name);
      return parameter
        ? expand(parameter, getOwn(values, parameter.name) ?? '', encodeStrictly)
        : encodeLiteral(literal);
    });
    // Some servers decode a slash, or drop what follows a semicolon, before they resolve dots.
    if (text !== '' && !/(?:^|%2F|%5C)\.\.?(?:$|%2F|%5C|%3B|;)/.test(text)) return text;
    throw finalError(`/path: ${segment} cannot be empty, "." or "..", since the call would go to another path`);
  });
  return segments.join('/');
}

function encodeLiteral(text: string): string {
  return percentEncode(text, /[^!-~]+/g);
}

import type { IncomingHttpHeaders } from 'node:http';
import type { JsonObject } from '../../schema/json.ts';
import { patternOf } from './pattern.ts';

/** No run sees these, whether or not its trigger asks for them. */
const CREDENTIALS = ['authorization', 'proxy-authorization', 'cookie', 'set-cookie', 'x-api-key'];

/** Gives the function that leaves credentials, and the headers in `also`, out. */
export function headerFilter(also: readonly string[]): (headers: IncomingHttpHeaders) => JsonObject {
  const hidden = new Set([...CREDENTIALS, ...also]);
  return (headers) => {
    for (const name in headers) if (hidden.has(name)) return without(headers, hidden);
    return headers;
  };
}

function without(headers: IncomingHttpHeaders, hidden: ReadonlySet<string>): JsonObject {
  const visible: JsonObject = {};
  for (const name in headers) if (!hidden.has(name)) visible[name] = headers[name];
  return visible;
}

/** Gives the function that reads the captures of a path from a request's segments. */
export function paramsReader(path: string): (segments: readonly string[]) => JsonObject {
  const captures = patternOf(path).flatMap((segment, at) =>
    'capture' in segment ? { name: segment.capture, at } : [],
  );
  return (segments) => {
    const params: JsonObject = {};
    for (const { name, at } of captures) params[name] = segments[at];
    return params;
  };
}

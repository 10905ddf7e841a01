// What another service answered to a call that failed. This runs in Temporal's sandbox too.
import { isObject } from './json.ts';

/** Plain JSON, of bounded size and with its secrets masked. */
export interface Upstream {
  /** HTTP's status, gRPC's status code, or JSON-RPC's error code. It is 0 for an MCP tool's own error. */
  readonly status: number;
  /** The name of gRPC's status code, such as `NOT_FOUND`, or `TOOL_ERROR`. */
  readonly code?: string;
  /** By their names in lower case. gRPC's trailers are among them. */
  readonly headers: Readonly<Record<string, string>>;
  /** Parsed if it is JSON, and otherwise its text. */
  readonly body: unknown;
  /** Long texts and lists were shortened. */
  readonly truncated?: true;
}

/**
 * What the upstream answered, from a `CallError` or from the error of an activity or a child workflow. It is undefined
 * if the last attempt got no answer.
 */
export function upstreamOf(error: unknown): Upstream | undefined {
  return findUpstream(error, (detail) => detail);
}

/** `upstreamOf` for a caller whose failures' details are payloads, which `read` makes values of. */
export function findUpstream(error: unknown, read: (detail: unknown) => unknown): Upstream | undefined {
  const seen = new Set<unknown>();
  // The cause of a time-out is the failure of an earlier attempt.
  for (let link = error; isObject(link) && link.name !== 'TimeoutFailure' && !seen.has(link); link = link.cause) {
    const holder = Array.isArray(link.details) && link.details.length > 1 ? read(link.details[1]) : link;
    if (isObject(holder) && isUpstream(holder.upstream)) return holder.upstream;
    seen.add(link);
  }
  return undefined;
}

function isUpstream(value: unknown): value is Upstream {
  return isObject(value) && Number.isInteger(value.status) && isObject(value.headers) && 'body' in value;
}

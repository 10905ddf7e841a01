import type { Upstream } from '../../common/upstream.ts';

// Registered symbols, so that a mark made by a plugin's own copy of this package is recognised too.
const NON_RETRYABLE = Symbol.for('riser.nonRetryable');
const RETRY_AFTER = Symbol.for('riser.retryAfter');
const UPSTREAM = Symbol.for('riser.upstream');

/** Marks an error as final: no further attempt is made. This wins over `retryAfter`. */
export function nonRetryable<E extends Error>(error: E): E;
export function nonRetryable(error: unknown): Error;
export function nonRetryable(error: unknown): Error {
  return mark(error, NON_RETRYABLE, true, nonRetryable);
}

/** Asks for a wait of at least `ms` before the next attempt. With no positive `ms` the error is a plain one. */
export function retryAfter<E extends Error>(error: E, ms: number): E;
export function retryAfter(error: unknown, ms: number): Error;
export function retryAfter(error: unknown, ms: number): Error {
  return mark(error, RETRY_AFTER, Number.isFinite(ms) && ms > 0 ? ms : undefined, retryAfter);
}

/**
 * Attaches what another service answered, for callers to branch on. The host bounds its size, and masks the secrets of
 * the config and the input in it, and `secrets` too.
 */
export function withUpstream<E extends Error>(error: E, upstream: Upstream, secrets: readonly string[] = []): E {
  return mark(error, UPSTREAM, { upstream, secrets }, withUpstream) as E;
}

/** What `withUpstream` was given for the error, or for the nearest of its causes. */
export function attachedUpstream(error: unknown): { upstream: Upstream; secrets: readonly string[] } | undefined {
  return findMark(error, UPSTREAM) as ReturnType<typeof attachedUpstream>;
}

/** Whether the error, or any error in its chain of causes, is marked as final. */
export function isNonRetryable(error: unknown): boolean {
  return findMark(error, NON_RETRYABLE) === true;
}

/** The wait that the error, or the nearest of its causes, asks for, in milliseconds. */
export function retryAfterOf(error: unknown): number | undefined {
  return findMark(error, RETRY_AFTER) as number | undefined;
}

function mark(error: unknown, key: symbol, value: unknown, caller: (...args: never[]) => unknown): Error {
  const marked = error instanceof Error && Object.isExtensible(error) ? error : wrap(error, caller);
  return Object.defineProperty(marked, key, { value, configurable: true });
}

function wrap(reason: unknown, caller: (...args: never[]) => unknown): Error {
  const message = (reason as { message?: unknown } | null | undefined)?.message;
  const error = typeof message === 'string' ? new Error(message, { cause: reason }) : new Error(String(reason));
  Error.captureStackTrace(error, caller);
  return error;
}

function findMark(error: unknown, key: symbol): unknown {
  const seen = new Set<unknown>();
  for (let link = error; typeof link === 'object' && link !== null && !seen.has(link); link = (link as Error).cause) {
    const value: unknown = Reflect.get(link, key);
    if (value !== undefined) return value;
    seen.add(link);
  }
  return undefined;
}

import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { CallError } from '../../envelope/call-error.ts';
import type { Failure } from '../../envelope/failure.ts';
import { toProblemDetails } from '../../envelope/problem-details.ts';
import { STORAGE_FULL } from '../../host/state-disk.ts';

export const UNAVAILABLE: Failure = {
  code: 'temporal-unavailable',
  message: 'the service is unavailable',
  retryAfterMs: 1000,
};

const FAULT: Failure = { code: 'internal', message: 'the host failed to answer' };

/** What a stranger is told of a run that could not be started. Only what may pass is retryable. */
export function notStarted({ code, retryable, retryAfterMs = 1000 }: Partial<CallError>): Failure {
  if (!code || !retryable) return FAULT;
  if (code === STORAGE_FULL.code) return { ...STORAGE_FULL, message: 'the state folder cannot take the request' };
  return { ...UNAVAILABLE, code: code === 'outcome-unknown' ? UNAVAILABLE.code : code, retryAfterMs };
}

/** Answers a stranger with an RFC 9457 problem, whose message must hold nothing internal. */
export function refuse(response: ServerResponse, failure: Failure, runId?: string, more?: OutgoingHttpHeaders): void {
  const problem = toProblemDetails(failure);
  const body = JSON.stringify({ ...problem, runId });
  const headers: OutgoingHttpHeaders = { ...more, 'content-type': 'application/problem+json' };
  if (failure.retryAfterMs !== undefined) headers['retry-after'] = String(Math.ceil(failure.retryAfterMs / 1000));
  if (failure.code === 'stopping') headers.connection = 'close';
  response.writeHead(problem.status, { ...headers, 'content-length': Buffer.byteLength(body) }).end(body);
}

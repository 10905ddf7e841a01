import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Failure } from '../../envelope/failure.ts';
import { toProblemDetails } from '../../envelope/problem-details.ts';

export const UNAVAILABLE: Failure = {
  code: 'temporal-unavailable',
  message: 'the service is unavailable',
  retryAfterMs: 1000,
};

/** Answers a stranger with an RFC 9457 problem, whose message must hold nothing internal. */
export function refuse(response: ServerResponse, failure: Failure, runId?: string, more?: OutgoingHttpHeaders): void {
  const problem = toProblemDetails(failure);
  const body = JSON.stringify({ ...problem, runId });
  const headers: OutgoingHttpHeaders = { ...more, 'content-type': 'application/problem+json' };
  if (failure.retryAfterMs !== undefined) headers['retry-after'] = String(Math.ceil(failure.retryAfterMs / 1000));
  if (failure.code === 'stopping') headers.connection = 'close';
  response.writeHead(problem.status, { ...headers, 'content-length': Buffer.byteLength(body) }).end(body);
}

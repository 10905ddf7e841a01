import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { FastifyReply } from 'fastify';
import { type Failure, isFailure, type Outcome, toProblemDetails } from '../../envelope/failure.ts';
import { sendBody } from '../../host/http/body.ts';

/** Writes an output as it came from its thread, or a failure as an RFC 9457 problem. */
export function answer(response: ServerResponse, outcome: Outcome): void {
  if (isFailure(outcome)) answerProblem(response, outcome);
  else sendBody(response, 200, outcome);
}

/** `write` is for a failure that holds a user's value, in which there may be a bigint. */
export function refuse(reply: FastifyReply, failure: Failure, write?: (problem: unknown) => string): void {
  reply.hijack();
  answerProblem(reply.raw, failure, write);
}

function answerProblem(
  response: ServerResponse,
  failure: Failure,
  write: (problem: unknown) => string = JSON.stringify,
): void {
  const problem = toProblemDetails(failure);
  const body = write(problem);
  const headers: OutgoingHttpHeaders = {
    'content-type': 'application/problem+json',
    'content-length': Buffer.byteLength(body),
    'x-content-type-options': 'nosniff',
  };
  if (failure.retryAfterMs !== undefined) headers['retry-after'] = String(Math.ceil(failure.retryAfterMs / 1000));
  if (failure.code === 'unauthorized') headers['www-authenticate'] = 'Bearer';
  if (failure.code === 'stopping') headers.connection = 'close';
  response.writeHead(problem.status, headers).end(body);
}

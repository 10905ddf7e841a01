// Calls and probes. They have Node's own request and response, and a call takes callbacks, not promises, for speed.
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import type { Release } from '../../common/byte-budget.ts';
import { type Failure, isFailure, type Outcome } from '../../common/failure.ts';
import { MAX_KEY_LENGTH, MAX_PAYLOAD_BYTES } from '../../common/limits.ts';
import { parseDuration, parsePriority } from '../../common/quantities.ts';
import { traceOf } from '../../envelope/trace.ts';
import type { CallRequest } from '../../host/dispatcher.ts';
import { CALLER_LEFT, readBody, sendBody, withoutByteOrderMark } from '../../host/http/body.ts';
import type { Served } from '../../host/registry.ts';
import type { CallOrigin } from '../../plugins/threads/protocol.ts';
import type { ROUTES } from '../../resources/routes.ts';
import type { ApiParts } from '../handler.ts';
import { sendFailure } from '../http/guard.ts';

/** `address` is the match of the request's URL, whose groups are the path's parameters and then the query string. */
type DirectHandler = (
  parts: ApiParts,
  address: RegExpExecArray,
  request: IncomingMessage,
  response: ServerResponse,
) => void;

type End = (outcome: Outcome) => void;

export const handlers: Record<keyof typeof ROUTES.direct, DirectHandler> = {
  call: callHandler(callDirectly),
  run: callHandler(runDurably),

  liveness: (_parts, _address, _request, response) => answerProbe(response, 200, { alive: true }),

  readiness(parts, _address, _request, response) {
    const readiness = parts.readiness();
    answerProbe(response, readiness.ready ? 200 : 503, readiness);
  },
};

function callHandler(start: typeof callDirectly): DirectHandler {
  return (parts, address, request, response) => {
    // A body is bytes, whatever it claims to be: only the plugin's thread parses it.
    const onBody = (input: Uint8Array, release: Release): void => {
      const end = (outcome: Outcome): void => {
        release();
        if (isFailure(outcome)) sendFailure(response, outcome);
        else sendBody(response, 200, outcome);
      };
      // Resolved only now, since a reload may have happened while the body arrived.
      const name = unescaped(address[1] ?? '');
      const served = typeof name === 'string' ? parts.dispatcher.resolve(name) : name;
      if ('code' in served) return end(served);
      const call = callOf(input, address[2], request.headers);
      if ('code' in call) return end(call);
      start(parts, served, call, response, end);
    };
    readBody(request, MAX_PAYLOAD_BYTES, onBody, (failure) => sendFailure(response, failure));
  };
}

function unescaped(segment: string): string | Failure {
  try {
    return segment.includes('%') ? decodeURIComponent(segment) : segment;
  } catch {
    return { code: 'bad-request', message: "the activity's name in the path is not percent-encoded UTF-8" };
  }
}

function callDirectly(
  { dispatcher }: ApiParts,
  served: Served,
  call: CallRequest,
  response: ServerResponse,
  end: End,
): void {
  const handle = dispatcher.dispatch(served, call, end);
  response.on('close', () => {
    if (!response.writableEnded) handle.cancel(CALLER_LEFT);
  });
}

function runDurably(
  parts: ApiParts,
  { activity }: Served,
  { input, timeoutMs, priority, origin }: CallRequest,
  response: ServerResponse,
  end: End,
): void {
  const left = new AbortController();
  response.on('close', () => left.abort());
  // A history is read by other SDKs too, which may not skip a byte order mark as a plugin's thread does.
  const request = {
    input: withoutByteOrderMark(input),
    timeoutMs,
    priority,
    key: origin?.key,
    metadata: origin?.metadata,
    trace: origin?.trace,
  };
  void parts.temporal.run(activity, request, left.signal).then(end);
}

function callOf(input: Uint8Array, query: string | undefined, headers: IncomingHttpHeaders): CallRequest | Failure {
  const options = query === undefined ? undefined : new URLSearchParams(query);
  const timeout = options?.get('timeout') ?? null;
  const timeoutMs = timeout === null ? undefined : parseDuration(timeout) || NaN;
  if (Number.isNaN(timeoutMs)) {
    return { code: 'bad-request', message: 'timeout must be a time with its unit, such as 5s or 500ms' };
  }
  const urgency = options?.get('priority') ?? null;
  const priority = urgency === null ? undefined : (parsePriority(urgency) ?? NaN);
  if (Number.isNaN(priority)) {
    return { code: 'bad-request', message: 'priority must be a whole number from 1 to 5, of which 1 goes first' };
  }
  const origin = originOf(headers);
  if ((origin?.key?.length ?? 0) > MAX_KEY_LENGTH) {
    return { code: 'bad-request', message: `Idempotency-Key may have ${MAX_KEY_LENGTH} characters at most` };
  }
  return { input, timeoutMs, priority, origin };
}

function originOf(headers: IncomingHttpHeaders): CallOrigin | undefined {
  const key = (headers['idempotency-key'] as string | undefined) || undefined;
  const critical = headers['must-understand'] as string | undefined;
  const trace = traceOf(headers);
  if (!key && !critical && !trace) return undefined;
  return { key, trace, metadata: critical ? { 'must-understand': critical } : undefined };
}

function answerProbe(response: ServerResponse, status: number, state: object): void {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(state));
}

import type { IncomingHttpHeaders } from 'node:http';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import type { Failure } from '../../envelope/failure.ts';
import { traceOf } from '../../envelope/trace.ts';
import type { Core } from '../../host/core.ts';
import type { Served } from '../../host/registry.ts';
import { parseDuration } from '../../plugins/quantities.ts';
import type { Origin } from '../../plugins/runtime/protocol.ts';
import { answer, refuse } from './answers.ts';

interface CallRoute {
  Params: { name: string };
  Querystring: { timeout?: string | string[] };
  Body: Buffer | undefined;
}

interface Call {
  readonly input: Uint8Array;
  readonly timeoutMs: number | undefined;
  readonly origin: Origin | undefined;
}

const NO_BODY = new Uint8Array();
const MAX_KEY_LENGTH = 255;
const CALLER_LEFT: Failure = { code: 'cancelled', message: 'the caller closed the connection' };

/** `call` is one attempt in this host, and `run` goes through Temporal. */
export function callRoutes(server: FastifyInstance, core: Core): void {
  const route = (mode: string, handle: (served: Served, call: Call, reply: FastifyReply) => void): void => {
    server.post<CallRoute>(`/v1/activities/:name/${mode}`, { config: { access: 'call' } }, (request, reply) => {
      const served = core.dispatcher.resolve(request.params.name);
      if ('code' in served) return refuse(reply, served);
      const call = callOf(request);
      if ('code' in call) return refuse(reply, call);
      reply.hijack();
      handle(served, call, reply);
    });
  };

  route('call', (served, call, { raw: response }) => {
    const ticket = core.dispatcher.dispatch(served, call, (outcome) => answer(response, outcome));
    response.on('close', () => {
      if (!response.writableEnded) ticket.cancel(CALLER_LEFT);
    });
  });

  route('run', ({ activity }, { input, timeoutMs, origin }, { raw: response }) => {
    const left = new AbortController();
    response.on('close', () => left.abort());
    const request = { input, timeoutMs, key: origin?.key, metadata: origin?.metadata, trace: origin?.trace };
    void core.run(activity, request, left.signal).then((outcome) => answer(response, outcome));
  });
}

function callOf({ body, query, headers }: FastifyRequest<CallRoute>): Call | Failure {
  const timeoutMs = query.timeout === undefined ? undefined : parseDuration(String(query.timeout)) || NaN;
  if (Number.isNaN(timeoutMs)) {
    return { code: 'bad-request', message: 'timeout must be a time with its unit, such as 5s or 500ms' };
  }
  const origin = originOf(headers);
  if ((origin?.key?.length ?? 0) > MAX_KEY_LENGTH) {
    return { code: 'bad-request', message: `Idempotency-Key may have ${MAX_KEY_LENGTH} characters at most` };
  }
  return { input: body ?? NO_BODY, timeoutMs, origin };
}

function originOf(headers: IncomingHttpHeaders): Origin | undefined {
  const key = (headers['idempotency-key'] as string | undefined) || undefined;
  const critical = headers['must-understand'] as string | undefined;
  const trace = traceOf(headers);
  if (!key && !critical && !trace) return undefined;
  return { key, trace, metadata: critical ? { 'must-understand': critical } : undefined };
}

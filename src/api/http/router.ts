import type { IncomingMessage, RequestListener } from 'node:http';
import { fastify, type FastifyError } from 'fastify';
import type { Release } from '../../common/byte-budget.ts';
import { writeJson } from '../../common/exact-json.ts';
import { CallError, type Failure } from '../../envelope/failure.ts';
import { encodingRefusal, readBody, withoutByteOrderMark } from '../../host/http/body.ts';
import { writeWithDigits } from '../../schema/digits.ts';
import type { ApiParts } from '../parts.ts';
import { refuse } from './answers.ts';
import { consoleRoutes } from './console-routes.ts';
import { flowRoutes } from './flow-routes.ts';
import type { Guard } from './guard.ts';
import { listingRoutes } from './listing-routes.ts';
import { manifestRoute } from './manifest-route.ts';
import { mcpRoute } from './mcp-route.ts';
import { observationRoutes } from './observation-routes.ts';
import { operatorRoutes } from './operator-routes.ts';

/** What these routes take goes on to Temporal, in whose messages no more fits. */
const MAX_COMMAND_BYTES = 4 * 1024 * 1024;

/** Every route of the operator's port but calls and probes. */
export async function createRouter(parts: ApiParts, guard: Guard): Promise<RequestListener> {
  const { log } = parts;
  const held = new WeakMap<IncomingMessage, Release>();
  const server = fastify({
    bodyLimit: MAX_COMMAND_BYTES,
    routerOptions: { maxParamLength: 1000 },
    frameworkErrors: (error, _request, reply) => refuse(reply, { code: 'bad-request', message: error.message }),
  });

  // A body is bytes, whatever it claims to be, so that an input in it keeps every digit.
  server.removeAllContentTypeParsers();
  server.addContentTypeParser('*', ({ raw, routeOptions }, _payload, done) => {
    const onBody = (body: Buffer, release: Release): void => {
      held.set(raw, release);
      done(null, withoutByteOrderMark(body));
    };
    readBody(raw, routeOptions.bodyLimit, onBody, (failure) => done(new CallError(failure)));
  });

  server.setReplySerializer((answer) => writeWithDigits(answer));

  server.addHook('onRequest', (request, reply, done) => {
    const refusal =
      guard.check(request.headers, request.routeOptions.config.access ?? 'operator') ?? encodingRefusal(request.raw);
    if (refusal) refuse(reply, refusal);
    else done();
  });
  server.setNotFoundHandler(({ method, url }, reply) => {
    refuse(reply, { code: 'not-found', message: `there is no ${method} ${url}` });
  });
  server.setErrorHandler((error: FastifyError, _request, reply) => {
    if (error instanceof CallError) return refuse(reply, failureIn(error), writeJson);
    const failure = failureOf(error);
    if (failure.code === 'internal') log.error({ err: error }, 'a request failed');
    refuse(reply, failure);
  });

  listingRoutes(server, parts);
  operatorRoutes(server, parts);
  observationRoutes(server, parts);
  manifestRoute(server, parts);
  mcpRoute(server, parts);
  flowRoutes(server, parts);
  consoleRoutes(server);
  await server.ready();
  return (request, response) => {
    response.on('close', () => held.get(request)?.());
    server.routing(request, response);
  };
}

function failureOf({ statusCode = 500, message }: FastifyError): Failure {
  if (statusCode < 500) return { code: 'bad-request', message };
  return { code: 'internal', message: "the host failed to answer; the host's log has the reason" };
}

function failureIn({ code, message, retryAfterMs, violations, latest }: CallError): Failure {
  return { code, message, retryAfterMs, violations: violations.length > 0 ? violations : undefined, latest };
}

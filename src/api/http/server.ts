import type { AddressInfo } from 'node:net';
import { fastify, type FastifyError, type FastifyInstance } from 'fastify';
import { CallError } from '../../envelope/call-error.ts';
import type { Failure } from '../../envelope/failure.ts';
import type { Core } from '../../host/core.ts';
import { inputTooLarge } from '../../host/dispatcher.ts';
import { MAX_PAYLOAD_BYTES } from '../../plugins/limits.ts';
import { refuse } from './answers.ts';
import { callRoutes } from './call-routes.ts';
import { Guard } from './guard.ts';
import { listingRoutes } from './listing-routes.ts';
import { operatorRoutes } from './operator-routes.ts';
import { probeRoutes } from './probe-routes.ts';

/** How long a caller may take to send its request. Waiting for the answer has no such limit. */
const REQUEST_MS = 120_000;

/** How long the last answers may take to reach their callers when the port closes. */
const LINGER_MS = 2000;

export interface HttpServer {
  readonly url: string;
  close(): Promise<void>;
}

/** Opens the operator's port. */
export async function listen(core: Core, port: number): Promise<HttpServer> {
  const { host } = core.context.settings;
  const server = createServer(core);
  try {
    await server.listen({ host, port });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
    throw new Error(`Port ${port} on ${host} is in use. Stop what holds it, or choose another with --port.`);
  }
  const bound = server.server.address() as AddressInfo;
  return {
    url: `http://${host.includes(':') ? `[${host}]` : host}:${bound.port}`,
    async close() {
      const linger = setTimeout(() => server.server.closeAllConnections(), LINGER_MS);
      await server.close();
      clearTimeout(linger);
    },
  };
}

function createServer(core: Core): FastifyInstance {
  const { settings, log } = core.context;
  const server = fastify({
    bodyLimit: MAX_PAYLOAD_BYTES,
    requestTimeout: REQUEST_MS,
    routerOptions: { maxParamLength: 1000 },
    return503OnClosing: false,
    frameworkErrors: (error, _request, reply) => refuse(reply, { code: 'bad-request', message: error.message }),
  });

  // A body is bytes here, whatever it claims to be: only the plugin's thread reads it.
  server.removeAllContentTypeParsers();
  server.addContentTypeParser('*', { parseAs: 'buffer' }, (_request, body, done) => done(null, body));

  const guard = new Guard(settings);
  server.addHook('onRequest', (request, reply, done) => {
    const refusal = guard.check(request.headers, request.routeOptions.config.access ?? 'operator');
    if (refusal) refuse(reply, refusal);
    else done();
  });
  server.setNotFoundHandler(({ method, url }, reply) => {
    refuse(reply, { code: 'not-found', message: `there is no ${method} ${url}` });
  });
  server.setErrorHandler((error: FastifyError, { headers }, reply) => {
    if (error instanceof CallError) return refuse(reply, failureIn(error));
    const failure = failureOf(error, Number(headers['content-length']) || undefined);
    if (failure.code === 'internal') log.error({ err: error }, 'a request failed');
    refuse(reply, failure);
  });

  callRoutes(server, core);
  listingRoutes(server, core);
  operatorRoutes(server, core);
  probeRoutes(server, core);
  return server;
}

function failureOf({ statusCode = 500, message }: FastifyError, size: number | undefined): Failure {
  if (statusCode === 413) return inputTooLarge(size, MAX_PAYLOAD_BYTES);
  if (statusCode < 500) return { code: 'bad-request', message };
  return { code: 'internal', message: "the host failed to answer; the host's log has the reason" };
}

function failureIn({ code, message, retryAfterMs, violations, latest }: CallError): Failure {
  return { code, message, retryAfterMs, violations: violations.length > 0 ? violations : undefined, latest };
}

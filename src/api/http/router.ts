// Serves the routes of `resources/routes.ts` with Fastify, but for the direct ones, and the console's files.
import { hash } from 'node:crypto';
import type { IncomingMessage, RequestListener } from 'node:http';
import { fastify, type FastifyError, type FastifyInstance, type FastifyReply, type FastifyRequest } from 'fastify';
import type * as z from 'zod';
import type { Release } from '../../common/byte-budget.ts';
import { readJson, writeJson } from '../../common/exact-json.ts';
import { CallError, type Failure, refuse } from '../../common/failure.ts';
import { MAX_PAYLOAD_BYTES } from '../../common/limits.ts';
import { MAX_NAME_BYTES } from '../../common/temporal-names.ts';
import { encodingRefusal, NO_BODY, readBody, withoutByteOrderMark } from '../../host/http/body.ts';
import { type Access, type Group, PARAM, type Route, ROUTES, type Wait } from '../../resources/routes.ts';
import { DIGITS, writeWithDigits } from '../../schema/digits.ts';
import type { ApiParts, Exchange, Handler, Handlers } from '../handler.ts';
import * as flows from '../handlers/flows.ts';
import * as host from '../handlers/host.ts';
import { consoleRoutes } from './console-routes.ts';
import { type Guard, sendFailure } from './guard.ts';

declare module 'fastify' {
  interface FastifyContextConfig {
    /** Default: `operator`. */
    access?: Access;
    takesFile?: boolean;
  }
}

/** A command's body goes on to Temporal, in whose messages no more fits. */
const MAX_COMMAND_BYTES = 4 * 1024 * 1024;

/** The groups that need heavy packages are loaded at their first request. */
const HANDLERS: { [Name in Exclude<Group, 'direct'>]: () => Promise<{ handlers: Handlers<Name> }> } = {
  host: async () => host,
  flows: async () => flows,
  files: () => import('../handlers/files.ts'),
  pauses: () => import('../handlers/pauses.ts'),
  reports: () => import('../handlers/reports.ts'),
  runs: () => import('../handlers/runs.ts'),
  schedules: () => import('../handlers/schedules.ts'),
};

const WAITS: Record<Wait, (parts: ApiParts) => Promise<void> | undefined> = {
  firstLoad: ({ registry, loader }) => (registry.isLoaded ? undefined : loader.settled),
  currentLoad: ({ loader }) => loader.settled,
  temporal: ({ temporal }) => temporal.awaitFirstTry(),
};

export async function createRouter(parts: ApiParts, guard: Guard): Promise<RequestListener> {
  const releases = new WeakMap<IncomingMessage, Release>();
  const server = fastify({
    bodyLimit: MAX_COMMAND_BYTES,
    routerOptions: { maxParamLength: 3 * MAX_NAME_BYTES },
    frameworkErrors: ({ message }, _request, reply) => fail(reply, { code: 'bad-request', message }),
  });

  // A body is bytes, whatever it claims to be, so that an input in it keeps every digit.
  server.removeAllContentTypeParsers();
  server.addContentTypeParser('*', ({ raw, routeOptions }, _payload, done) => {
    if (routeOptions.config.takesFile) return done(null);
    const onBody = (body: Buffer, release: Release): void => {
      releases.set(raw, release);
      done(null, withoutByteOrderMark(body));
    };
    readBody(raw, routeOptions.bodyLimit, onBody, (failure) => done(new CallError(failure)));
  });

  server.addHook('onRequest', (request, reply, done) => {
    const refusal =
      guard.check(request.headers, request.routeOptions.config.access ?? 'operator') ?? encodingRefusal(request.raw);
    if (refusal) fail(reply, refusal);
    else done();
  });
  server.setNotFoundHandler(({ method, url }, reply) => {
    fail(reply, { code: 'not-found', message: `there is no ${method} ${url}` });
  });
  server.setErrorHandler((error: FastifyError, _request, reply) => {
    const failure = failureOf(error);
    if (failure.code === 'internal' && !(error instanceof CallError))
      parts.log.error({ err: error }, 'a request failed');
    fail(reply, failure);
  });

  addRoutes(server, parts);
  consoleRoutes(server);
  await server.ready();
  return (request, response) => {
    response.on('close', () => releases.get(request)?.());
    server.routing(request, response);
  };
}

function addRoutes(server: FastifyInstance, parts: ApiParts): void {
  for (const [group, load] of Object.entries(HANDLERS)) {
    for (const [name, route] of Object.entries<Route>(ROUTES[group as Group])) {
      server.route({
        method: route.method,
        url: route.path.replace(PARAM, ':$1'),
        config: { access: route.access, takesFile: route.takesFile },
        bodyLimit: route.takesPayload ? MAX_PAYLOAD_BYTES : MAX_COMMAND_BYTES,
        async handler(request, reply) {
          const handlers = (await load()).handlers as Record<string, Handler>;
          for (const wait of route.waitsFor) await WAITS[wait](parts);
          const answer = await handlers[name]!(exchangeOf(parts, request, reply));
          return reply.sent ? reply : send(reply, route, answer);
        },
      });
    }
  }
}

function exchangeOf(parts: ApiParts, request: FastifyRequest, reply: FastifyReply): Exchange {
  const body = (request.body as Buffer | undefined) ?? NO_BODY;
  return {
    parts,
    params: request.params as object,
    body,
    request,
    reply,
    queryAs: (format) => checked(format, { ...(request.query as object) }, 'the query'),
    bodyAs: (format) => checked(format, jsonOf(body), 'the body'),
    requestId: (...more) => requestIdOf(request, more),
    closeSignal() {
      const closed = new AbortController();
      reply.raw.on('close', () => closed.abort());
      return closed.signal;
    },
  };
}

function jsonOf(body: Buffer): unknown {
  try {
    return readJson(body.toString() || '{}');
  } catch {
    return refuse('bad-request', 'the body is not valid JSON');
  }
}

function checked<T>(format: z.ZodType<T>, value: unknown, where: string): T {
  const { data, error } = format.safeParse(value);
  const faults = error?.issues.map(({ path, message }) => `${path.join('.') || where}: ${message}`);
  return faults ? refuse('bad-request', faults.join('; ')) : (data as T);
}

/** It is written as a UUID, as Temporal's request ids are. */
function requestIdOf({ headers, url }: FastifyRequest, more: Buffer[]): string | undefined {
  const key = headers['idempotency-key'];
  if (!key) return undefined;
  const digest = hash('sha256', Buffer.concat([Buffer.from(JSON.stringify([key, url.split('?')[0]])), ...more]));
  return digest.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
}

function send(reply: FastifyReply, { cacheable }: Route, answer: unknown): FastifyReply {
  if (answer === undefined) return reply.code(204).send();
  reply.type('application/json');
  if (!cacheable) return reply.send(writeWithDigits(answer));

  const written = writeJson(answer);
  const json = written.includes(`"${DIGITS}"`) ? writeWithDigits(answer) : written;
  const { method, headers } = reply.request;
  reply.header('x-content-type-options', 'nosniff');
  if (method !== 'GET') return reply.send(json);
  // An ETag that the handler has set is a revision, which stays the same while times and counts change.
  if (reply.hasHeader('etag')) return reply.header('cache-control', 'no-store').send(json);
  const etag = `"${hash('sha256', json, 'base64url').slice(0, 22)}"`;
  reply.headers({ etag, 'cache-control': 'private, no-cache' });
  return headers['if-none-match'] === etag ? reply.code(304).send() : reply.send(json);
}

/** A failure's `latest` holds a user's value, in which there may be a bigint. */
function fail(reply: FastifyReply, failure: Failure): void {
  sendFailure(reply.hijack().raw, failure, writeJson);
}

function failureOf(error: FastifyError | CallError): Failure {
  if (error instanceof CallError) {
    const { code, message, retryAfterMs, violations, upstream, latest } = error;
    return {
      code,
      message,
      retryAfterMs,
      violations: violations.length > 0 ? violations : undefined,
      upstream,
      latest,
    };
  }
  if ((error.statusCode ?? 500) < 500) return { code: 'bad-request', message: error.message };
  return { code: 'internal', message: "the host failed to answer; the host's log has the reason" };
}

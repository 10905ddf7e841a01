// The gRPC port: `ActivityService`, which the platform's direct runtime calls, and gRPC's health service.
import { once } from 'node:events';
import { createServer, type Http2Session } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { ByteBudget } from '../../common/byte-budget.ts';
import { type Failure, isFailure } from '../../common/failure.ts';
import { GRPC_STATUS } from '../../common/grpc.ts';
import { tokenCheck } from '../../common/tokens.ts';
import { within } from '../../common/timers.ts';
import { type ActivityCall, readRunRequest, writeRunResponse } from '../../envelope/payloads.ts';
import { CANCELLED, type Dispatcher } from '../../host/dispatcher.ts';
import type { LifeCycle } from '../../host/life-cycle.ts';
import type { Served } from '../../host/registry.ts';
import type { HostContext } from '../../host/running-plugin.ts';
import type { CallOrigin } from '../../plugins/threads/protocol.ts';
import type { Readiness } from '../../resources/listings.ts';
import type { GrpcSettings } from '../../settings/platform.ts';
import { decode, encode, enumNumber } from '../wire.ts';
import { Exchange, statusOf } from './exchange.ts';

/** Node's own limits suit web pages, and would stall or refuse a few large calls on one connection. */
const WINDOW_BYTES = 4 * 2 ** 20;
const SESSION_MEGABYTES = 1024;

const MAX_STREAMS = 2000;
const HANDSHAKE_MS = 5000;
const IDLE_MS = 300_000;

/** How long the last answers may take to reach their callers when the port closes. */
const LINGER_MS = 2000;

const WATCH_EVERY_MS = 250;
const KNOWN_SERVICES = ['', 'backplane.v1.ActivityService'];

const WRONG_SECRET: Failure = {
  code: 'unauthorized',
  message: 'send the internal secret, once, as bp-internal-secret',
};
const UNREADABLE: Failure = { code: 'bad-request', message: 'the request is not a RunRequest that holds a call' };

export interface GrpcServer {
  readonly port: number;
  close(): Promise<void>;
}

export interface GrpcParts extends HostContext {
  readonly dispatcher: Dispatcher;
  readonly lifeCycle: LifeCycle;
  readonly readiness: () => Readiness;
}

/** Opens the port of the platform's direct runtime. */
export async function listenGrpc(parts: GrpcParts, { host, port, secrets }: GrpcSettings): Promise<GrpcServer> {
  const methods = new Map<string | undefined, (exchange: Exchange) => void>([
    ['/backplane.v1.ActivityService/Run', runHandler(parts, secrets)],
    ['/grpc.health.v1.Health/Check', (exchange) => checkHealth(parts, exchange)],
    ['/grpc.health.v1.Health/Watch', (exchange) => watchHealth(parts, exchange)],
  ]);
  const { metrics } = parts;
  const { budgets } = parts.settings;
  const bytes = new ByteBudget(budgets.bytesInFlight, () => metrics.exceeded.add('bytes'));
  const sessions = new Set<Http2Session>();
  const settings = { initialWindowSize: WINDOW_BYTES, maxConcurrentStreams: MAX_STREAMS };
  const server = createServer({ maxSessionMemory: SESSION_MEGABYTES, settings });
  server.maxConnections = budgets.connections.grpc;
  server.on('drop', () => metrics.exceeded.add('connections'));
  server.on('session', (session) => {
    // A connection that never sends its settings would count against `maxConnections` for ever.
    const handshake = setTimeout(() => session.destroy(), HANDSHAKE_MS).unref();
    session.once('remoteSettings', () => clearTimeout(handshake));
    sessions.add(session.on('close', () => sessions.delete(session)));
    session.setLocalWindowSize(WINDOW_BYTES);
    // Calls in progress go on, and the client connects again when it has another.
    session.setTimeout(IDLE_MS, () => session.close());
  });
  server.on('stream', (stream, headers) => {
    const exchange = new Exchange(stream, headers, bytes);
    const method = headers[':method'] === 'POST' ? methods.get(headers[':path']) : undefined;
    if (method) method(exchange);
    else exchange.fail({ code: GRPC_STATUS.UNIMPLEMENTED, message: 'this port has no such method' });
  });

  await once(server.listen({ host, port }), 'listening').catch((error: Error) => {
    throw new Error(`The gRPC port cannot be opened (${error.message}). Choose another with --grpc-port.`);
  });
  // With no file descriptor left, a connection cannot be accepted. The port stays open.
  server.on('error', () => metrics.exceeded.add('connections'));
  return {
    port: (server.address() as AddressInfo).port,
    async close() {
      const closed = once(server, 'close');
      server.close();
      for (const session of sessions) session.close();
      await within(LINGER_MS, closed);
      for (const session of sessions) session.destroy();
    },
  };
}

/** `backplane.v1.ActivityService/Run`: one attempt in this host. */
function runHandler(parts: GrpcParts, secrets: readonly string[]): (exchange: Exchange) => void {
  const { dispatcher } = parts;
  const prefix = `${parts.settings.service}.`;
  const isSecret = tokenCheck(secrets);
  const resolve = (activity: string): Served | Failure =>
    activity.startsWith(prefix)
      ? dispatcher.resolve(activity.slice(prefix.length))
      : { code: 'unknown-activity', message: `the names of this host's activities start with "${prefix}"` };

  const run = (exchange: Exchange, call: ActivityCall): void => {
    const served = resolve(call.activity);
    if ('code' in served) return exchange.fail(statusOf(served, call.activity));
    const request = { input: call.payload, timeoutMs: exchange.timeoutMs, origin: originOf(call) };
    const handle = dispatcher.dispatch(served, request, (outcome) => {
      if (isFailure(outcome)) exchange.fail(statusOf(outcome, call.activity));
      else exchange.send(writeRunResponse(outcome));
    });
    exchange.onCancel(() => handle.cancel(CANCELLED));
  };

  return (exchange) => {
    if (secrets.length > 0 && !hasSecret(exchange, isSecret)) return exchange.fail(statusOf(WRONG_SECRET, ''));
    exchange.read((request) => {
      const call = readRunRequest(request);
      if (call) run(exchange, call);
      else exchange.fail(statusOf(UNREADABLE, ''));
    });
  };
}

function originOf({ attempt = 1, key, binding, step, metadata, trace }: ActivityCall): CallOrigin {
  return { attempt: Math.max(attempt, 1), key: key || undefined, binding, step, metadata, trace, quotesIntegers: true };
}

/** Node joins the values of a repeated header, and so they match no secret. */
function hasSecret({ headers }: Exchange, isSecret: (given: string) => boolean): boolean {
  const given = headers['bp-internal-secret'];
  return typeof given === 'string' && isSecret(given);
}

/** `grpc.health.v1.Health/Check`, which reports the host's readiness. */
function checkHealth(parts: GrpcParts, exchange: Exchange): void {
  exchange.read((request) => {
    const health = healthOf(parts, request);
    if (health === 'SERVICE_UNKNOWN')
      exchange.fail({ code: GRPC_STATUS.NOT_FOUND, message: 'this host has no such service' });
    else exchange.send(responseOf(health));
  });
}

/** A watch ends when the host stops, so that it does not hold the port open. */
function watchHealth(parts: GrpcParts, exchange: Exchange): void {
  exchange.read((request) => {
    let lastSent: string | undefined;
    const report = (): void => {
      const isStopping = parts.lifeCycle.stopping.aborted;
      const health = healthOf(parts, request);
      if (health !== lastSent || isStopping) exchange.send(responseOf(health), isStopping);
      if (isStopping) clearInterval(timer);
      lastSent = health;
    };
    const timer = setInterval(report, WATCH_EVERY_MS);
    exchange.onCancel(() => clearInterval(timer));
    report();
  });
}

function healthOf(parts: GrpcParts, request: Buffer): string {
  if (!asksForKnownService(request)) return 'SERVICE_UNKNOWN';
  return parts.readiness().ready ? 'SERVING' : 'NOT_SERVING';
}

function asksForKnownService(request: Buffer): boolean {
  try {
    return KNOWN_SERVICES.includes(decode<{ service: string }>('grpc.HealthCheckRequest', request).service);
  } catch {
    return false;
  }
}

function responseOf(health: string): Buffer {
  return encode('grpc.HealthCheckResponse', { status: enumNumber('grpc.HealthCheckResponse.ServingStatus', health) });
}

import { once } from 'node:events';
import { createServer, type Http2Session } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { ByteBudget } from '../../common/byte-budget.ts';
import { tokenCheck } from '../../common/tokens.ts';
import { within } from '../../common/within.ts';
import { type Failure, isFailure } from '../../envelope/failure.ts';
import type { ActivityCall } from '../../envelope/payloads.ts';
import { traceOf } from '../../envelope/trace.ts';
import type { Dispatcher } from '../../host/dispatcher.ts';
import type { LifeCycle } from '../../host/life-cycle.ts';
import type { Served } from '../../host/registry.ts';
import type { HostContext } from '../../host/running-plugin.ts';
import type { Origin } from '../../plugins/threads/protocol.ts';
import type { Readiness } from '../../resources/listings.ts';
import type { GrpcSettings } from '../../settings/platform.ts';
import { encode, messageType } from '../wire.ts';
import { CODES, Exchange, statusOf } from './exchange.ts';

/** Node's own limits suit web pages, and would stall or refuse a few large calls on one connection. */
const WINDOW_BYTES = 4 * 2 ** 20;
const SESSION_MEGABYTES = 1024;

const MAX_STREAMS = 2000;
const GREETING_MS = 5000;
const IDLE_MS = 300_000;

/** How long the last answers may take to reach their callers when the port closes. */
const LINGER_MS = 2000;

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
  const {
    settings: { budgets },
    metrics,
  } = parts;
  const bytes = new ByteBudget(budgets.bytesInFlight, () => metrics.exceeded.add('bytes'));
  const sessions = new Set<Http2Session>();
  const settings = { initialWindowSize: WINDOW_BYTES, maxConcurrentStreams: MAX_STREAMS };
  const server = createServer({ maxSessionMemory: SESSION_MEGABYTES, settings });
  server.maxConnections = budgets.connections.grpc;
  server.on('drop', () => metrics.exceeded.add('connections'));
  server.on('session', (session) => {
    // One that says nothing would keep its place for ever.
    const silence = setTimeout(() => session.destroy(), GREETING_MS).unref();
    session.once('remoteSettings', () => clearTimeout(silence));
    sessions.add(session.on('close', () => sessions.delete(session)));
    session.setLocalWindowSize(WINDOW_BYTES);
    // Calls in progress go on, and the client connects again when it has another.
    session.setTimeout(IDLE_MS, () => session.close());
  });
  server.on('stream', (stream, headers) => {
    const exchange = new Exchange(stream, headers, bytes);
    const method = headers[':method'] === 'POST' ? methods.get(headers[':path']) : undefined;
    if (method) method(exchange);
    else exchange.fail({ code: CODES.unimplemented, message: 'this port has no such method' });
  });

  await once(server.listen({ host, port }), 'listening').catch((error: Error) => {
    throw new Error(`The gRPC port cannot be opened (${error.message}). Choose another with --grpc-port.`);
  });
  // With no descriptor left, a connection cannot be accepted. The port goes on.
  server.on('error', () => metrics.exceeded.add('connections'));
  return {
    port: (server.address() as AddressInfo).port,
    async close() {
      const closed = once(server.close(), 'close');
      for (const session of sessions) session.close();
      await within(LINGER_MS, closed);
      for (const session of sessions) session.destroy();
    },
  };
}

interface DirectCall extends Omit<ActivityCall, 'trace'> {
  attempt: number;
  key: string;
  trace: Record<string, string>;
}

const RunRequest = messageType('backplane.v1.RunRequest');
const RunResponse = messageType('backplane.v1.RunResponse');

const WRONG_SECRET: Failure = {
  code: 'unauthorized',
  message: 'send the internal secret, once, as bp-internal-secret',
};
const UNREADABLE: Failure = { code: 'bad-request', message: 'the request is not a RunRequest that holds a call' };
const CALLER_LEFT: Failure = { code: 'cancelled', message: 'the caller cancelled the call' };

/** `backplane.v1.ActivityService/Run`: one attempt in this host. */
export function runHandler(parts: GrpcParts, secrets: readonly string[]): (exchange: Exchange) => void {
  const { dispatcher } = parts;
  const prefix = `${parts.settings.service}.`;
  const isSecret = tokenCheck(secrets);
  const resolve = (activity: string): Served | Failure =>
    activity.startsWith(prefix)
      ? dispatcher.resolve(activity.slice(prefix.length))
      : { code: 'unknown-activity', message: `the names of this host's activities start with "${prefix}"` };

  const run = (exchange: Exchange, call: DirectCall): void => {
    const served = resolve(call.activity);
    if ('code' in served) return exchange.fail(statusOf(served, call.activity));
    // A payload that is absent is read as an empty list.
    const input = call.payload.length > 0 ? call.payload : Buffer.alloc(0);
    const request = { input, timeoutMs: exchange.timeoutMs, origin: originOf(call) };
    const ticket = dispatcher.dispatch(served, request, (outcome) => {
      if (isFailure(outcome)) exchange.fail(statusOf(outcome, call.activity));
      else exchange.send(RunResponse.encode({ result: { payload: outcome } }).finish());
    });
    exchange.onLeft(() => ticket.cancel(CALLER_LEFT));
  };

  return (exchange) => {
    if (secrets.length > 0 && !hasSecret(exchange, isSecret)) return exchange.fail(statusOf(WRONG_SECRET, ''));
    exchange.read((request) => {
      const call = callIn(request);
      if (call) run(exchange, call);
      else exchange.fail(statusOf(UNREADABLE, ''));
    });
  };
}

function callIn(request: Buffer): DirectCall | undefined {
  try {
    return (RunRequest.decode(request) as { call?: DirectCall }).call;
  } catch {
    return undefined;
  }
}

function originOf({ attempt, key, binding, step, metadata, trace }: DirectCall): Origin {
  return { attempt: Math.max(attempt, 1), key: key || undefined, binding, step, metadata, trace: traceOf(trace) };
}

/** Node joins the values of a repeated header, and so they match no secret. */
function hasSecret({ headers }: Exchange, isSecret: (given: string) => boolean): boolean {
  const given = headers['bp-internal-secret'];
  return typeof given === 'string' && isSecret(given);
}

const WATCH_EVERY_MS = 250;
const KNOWN_SERVICES = ['', 'backplane.v1.ActivityService'];

/** `grpc.health.v1.Health/Check`, which reports the host's readiness. */
export function checkHealth(parts: GrpcParts, exchange: Exchange): void {
  exchange.read((request) => {
    const health = healthOf(parts, request);
    if (health === 'SERVICE_UNKNOWN') exchange.fail({ code: CODES.notFound, message: 'this host has no such service' });
    else exchange.send(responseOf(health));
  });
}

/** A watch ends when it tells of a stop, so that it does not hold the port open. */
export function watchHealth(parts: GrpcParts, exchange: Exchange): void {
  exchange.read((request) => {
    let told: string | undefined;
    const tell = (): void => {
      const isStopping = parts.lifeCycle.stopping.aborted;
      const health = healthOf(parts, request);
      if (health !== told || isStopping) exchange.send(responseOf(health), isStopping);
      if (isStopping) clearInterval(timer);
      told = health;
    };
    const timer = setInterval(tell, WATCH_EVERY_MS);
    exchange.onLeft(() => clearInterval(timer));
    tell();
  });
}

function healthOf(parts: GrpcParts, request: Buffer): string {
  if (!KNOWN_SERVICES.includes(serviceIn(request) ?? '?')) return 'SERVICE_UNKNOWN';
  return parts.readiness().ready ? 'SERVING' : 'NOT_SERVING';
}

function serviceIn(request: Buffer): string | undefined {
  try {
    return (messageType('grpc.HealthCheckRequest').decode(request) as { service?: string }).service;
  } catch {
    return undefined;
  }
}

function responseOf(health: string): Buffer {
  return encode('grpc.HealthCheckResponse', { status: health });
}

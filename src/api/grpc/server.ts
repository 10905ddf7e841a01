import { once } from 'node:events';
import { createServer, type Http2Session } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { ByteBudget } from '../../host/byte-budget.ts';
import { type Core, within } from '../../host/core.ts';
import type { GrpcSettings } from '../../host/platform/settings.ts';
import { Exchange } from './exchange.ts';
import { checkHealth, watchHealth } from './health.ts';
import { runHandler } from './run.ts';
import { CODES } from './statuses.ts';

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

/** Opens the port of the platform's direct runtime. */
export async function listenGrpc(core: Core, { host, port, secrets }: GrpcSettings): Promise<GrpcServer> {
  const methods = new Map<string | undefined, (exchange: Exchange) => void>([
    ['/backplane.v1.ActivityService/Run', runHandler(core, secrets)],
    ['/grpc.health.v1.Health/Check', (exchange) => checkHealth(core, exchange)],
    ['/grpc.health.v1.Health/Watch', (exchange) => watchHealth(core, exchange)],
  ]);
  const {
    settings: { budgets },
    metrics,
  } = core.context;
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

import { once } from 'node:events';
import type { IncomingMessage, RequestListener, Server, ServerResponse } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import type { Failure } from '../../common/failure.ts';
import { http } from '../../common/node-http.ts';
import { BATCH_CALLS } from '../../plugins/threads/protocol.ts';
import { Connections, type PortBudget } from './connections.ts';

/** How long a caller may take to send the head of its request. `Connections` limits the time for a body, by its size. */
const HEAD_MS = 60_000;

/** Longer than the minute for which load balancers keep an idle connection. */
const KEEP_ALIVE_MS = 72_000;

/** How long the last answers may take to reach their callers when the port closes. */
const LINGER_MS = 2000;

const PORT_FULL: Failure = {
  code: 'overloaded',
  message: 'the host is serving as many connections as it can',
  retryAfterMs: 1000,
};

const IS_OFFERED = Symbol('upgrade offered');

/** `refusal` is set when the port has room only for a probe or an operator. */
export type PortListener = (request: IncomingMessage, response: ServerResponse, refusal?: Failure) => void;

export interface HttpServer {
  readonly url: string;
  close(): Promise<void>;
}

/** `flag` is what a user changes the port with. */
export async function openPort(
  host: string,
  port: number,
  flag: string,
  listener: PortListener,
  { webSockets = false, ...budget }: PortBudget & { webSockets?: boolean },
): Promise<HttpServer> {
  const limits = { headersTimeout: HEAD_MS, requestTimeout: 0, keepAliveTimeout: KEEP_ALIVE_MS };
  const options = { ...limits, IncomingMessage: webSockets ? UpgradableRequest : undefined };
  const answer: RequestListener = (request, response) => {
    const { isFull } = connections;
    if (isFull) response.shouldKeepAlive = false;
    listener(request, response, isFull ? PORT_FULL : undefined);
  };
  const serve = inBatches(answer);
  const server = http.createServer(options, serve);
  const connections = new Connections(server, budget);
  server.on('checkContinue', (request, response) => {
    continueWhenRead(request, response);
    serve(request, response);
  });
  if (webSockets) {
    server.on('upgrade', ({ socket }) => connections.markUpgraded(socket));
    passUpgrades(server, answer);
  }
  try {
    await once(server.listen({ host, port }), 'listening');
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
    throw new Error(`Port ${port} on ${host} is in use. Stop what holds it, or choose another with ${flag}.`);
  }
  // With no descriptor left, a connection cannot be accepted. The port goes on.
  server.on('error', () => budget.exceeded.add('connections'));
  return {
    url: `http://${host.includes(':') ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    async close() {
      const linger = setTimeout(() => server.closeAllConnections(), LINGER_MS);
      await once(server.close(), 'close');
      clearTimeout(linger);
    },
  };
}

/** Cuts a target that is a whole URL, as sent to a proxy, down to its path and query. Gives whether it was one. */
export function dropOrigin(request: IncomingMessage): boolean {
  const rest = /^https?:\/\/[^/?]*\/?(.*)$/i.exec(request.url ?? '')?.[1];
  if (rest !== undefined) request.url = `/${rest}`;
  return rest !== undefined;
}

/** Answers `Expect: 100-continue` only when the body is read, so a caller does not send one that is refused unread. */
function continueWhenRead(request: IncomingMessage, response: ServerResponse): void {
  request.once('resume', () => {
    if (!response.headersSent) response.writeContinue();
  });
}

/**
 * Serves the requests of one turn together. Code runs quicker with no system call between its runs, and by then a small
 * body has arrived whole, and needs no stream.
 */
function inBatches(listener: RequestListener): RequestListener {
  let waiting: Parameters<RequestListener>[] = [];
  const serve = (): void => {
    const batch = waiting;
    waiting = [];
    for (const [request, response] of batch) listener(request, response);
  };
  return (...exchange) => {
    if (waiting.length >= BATCH_CALLS) serve();
    if (waiting.push(exchange) === 1) setImmediate(serve);
  };
}

/**
 * Node takes every request that offers an upgrade out of HTTP, once a server listens for any. Some clients offer HTTP/2
 * on ordinary requests, so this class reports an upgrade only for a WebSocket.
 */
class UpgradableRequest extends http.IncomingMessage {
  declare [IS_OFFERED]: boolean | null;

  get upgrade(): boolean {
    return this[IS_OFFERED] === true && this.method === 'GET' && this.headers.upgrade?.toLowerCase() === 'websocket';
  }

  set upgrade(isOffered: boolean | null) {
    this[IS_OFFERED] = isOffered;
  }
}

export function isWebSocketRequest(request: IncomingMessage): boolean {
  return request instanceof UpgradableRequest && request.upgrade;
}

/** Gives WebSocket requests to the same listener as any other. To accept one, it detaches the response's socket. */
function passUpgrades(server: Server, listener: RequestListener): void {
  server.on('upgrade', (request: IncomingMessage, socket: Socket, head: Buffer) => {
    socket.on('error', () => socket.destroy());
    if (head.length > 0) socket.unshift(head);
    const response = new http.ServerResponse(request);
    response.shouldKeepAlive = false;
    response.assignSocket(socket);
    response.on('finish', () => socket.destroySoon());
    listener(request, response);
  });
}

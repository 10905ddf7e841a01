import { IncomingMessage, type RequestListener, type Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';

const IS_OFFERED = Symbol('upgrade offered');

/**
 * Node takes every request that offers an upgrade out of HTTP, once a server listens for any. Some clients offer HTTP/2
 * on ordinary requests, so this one owns up only to a WebSocket.
 */
export class UpgradableRequest extends IncomingMessage {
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
export function passUpgrades(server: Server, listener: RequestListener): void {
  server.on('upgrade', (request: IncomingMessage, socket: Socket, head: Buffer) => {
    socket.on('error', () => socket.destroy());
    if (head.length > 0) socket.unshift(head);
    const response = new ServerResponse(request);
    response.shouldKeepAlive = false;
    response.assignSocket(socket);
    response.on('finish', () => socket.destroySoon());
    listener(request, response);
  });
}

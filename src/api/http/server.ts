import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { dropOrigin, type HttpServer, openPort, type PortListener } from '../../host/http/port.ts';
import { PARAM, ROUTES } from '../../resources/routes.ts';
import type { ApiParts } from '../handler.ts';
import { handlers } from '../handlers/direct.ts';
import { Guard, sendFailure } from './guard.ts';

const DIRECT_ROUTES = Object.entries(ROUTES.direct).map(([name, { method, path, access }]) => ({
  method,
  access,
  pattern: new RegExp(`^${path.replace(PARAM, '([^/?]+)')}(?:\\?(.*))?$`),
  handler: handlers[name as keyof typeof handlers],
}));

/** Opens the operator's port. */
export function listen(parts: ApiParts, port: number): Promise<HttpServer> {
  const { settings, metrics } = parts;
  const { connections, bytesInFlight: bytes } = settings.budgets;
  const budget = { connections: connections.operator, bytes, exceeded: metrics.exceeded };
  return openPort(settings.host, port, '--port', listenerOf(parts), budget);
}

/**
 * Calls and probes are answered straight from Node's server: a call has nothing for a framework to do, and a host is
 * ready sooner without one. Every other request goes to the router, which is loaded when the first of them comes.
 */
function listenerOf(parts: ApiParts): PortListener {
  const guard = new Guard(parts.settings);
  let router: Promise<RequestListener> | undefined;

  const route = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    router ??= loadRouter(parts, guard);
    (await router)(request, response);
  };

  return function serve(request, response, portFull) {
    const { url = '', headers } = request;
    const method = request.method === 'HEAD' ? 'GET' : request.method;
    for (const direct of DIRECT_ROUTES) {
      const address = direct.method === method ? direct.pattern.exec(url) : null;
      if (!address) continue;
      const refusal = guard.check(headers, direct.access) ?? (direct.access === 'call' ? portFull : undefined);
      return refusal ? sendFailure(response, refusal) : direct.handler(parts, address, request, response);
    }
    if (portFull && /^\/(?:mcp|v1\/files)/.test(url)) sendFailure(response, portFull);
    else if (dropOrigin(request)) serve(request, response, portFull);
    else void route(request, response);
  };
}

/** Each step takes tens of milliseconds, so calls are served between them. */
async function loadRouter(parts: ApiParts, guard: Guard): Promise<RequestListener> {
  await import('fastify');
  await nextTurn();
  const { createRouter } = await import('./router.ts');
  await nextTurn();
  return createRouter(parts, guard);
}

import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { dropOrigin, type HttpServer, openPort, type PortListener } from '../../host/http/port.ts';
import type { ApiParts } from '../parts.ts';
import { answer } from './answers.ts';
import { CALL_ADDRESS, takeCall } from './calls.ts';
import { Guard } from './guard.ts';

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
    const { method, url = '', headers } = request;
    const call = method === 'POST' ? CALL_ADDRESS.exec(url) : null;
    const probe = method === 'GET' || method === 'HEAD' ? PROBE_ADDRESS.exec(url) : null;
    const refusal = call || probe ? guard.check(headers, call ? 'call' : 'open') : undefined;
    if (refusal) answer(response, refusal);
    else if (portFull && (call || url.startsWith('/mcp'))) answer(response, portFull);
    else if (call) takeCall(parts, call, request, response);
    else if (probe) answerProbe(parts, probe, response);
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

export const PROBE_ADDRESS = /^\/healthz\/(liveness|readiness)(?:\?|$)/;

export function answerProbe(parts: ApiParts, [, probe]: RegExpExecArray, response: ServerResponse): void {
  const state = probe === 'liveness' ? { alive: true } : parts.readiness();
  const status = 'ready' in state && !state.ready ? 503 : 200;
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(state));
}

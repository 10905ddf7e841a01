import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { FlowsSlot } from '../../flows/attach.ts';
import type { Core } from '../../host/core.ts';
import { dropOrigin, type HttpServer, openPort, type PortListener } from '../../host/http/port.ts';
import { answer } from './answers.ts';
import { CALL_ADDRESS, takeCall } from './calls.ts';
import { Guard } from './guard.ts';

/** Opens the operator's port. */
export function listen(core: Core, slot: FlowsSlot, port: number): Promise<HttpServer> {
  const { settings, metrics } = core.context;
  const { connections, bytesInFlight: bytes } = settings.budgets;
  const budget = { connections: connections.operator, bytes, exceeded: metrics.exceeded };
  return openPort(settings.host, port, '--port', listenerOf(core, slot), budget);
}

/**
 * Calls and probes are answered straight from Node's server: a call has nothing for a framework to do, and a host is
 * ready sooner without one. Every other request goes to the router, which is loaded when the first of them comes.
 */
function listenerOf(core: Core, slot: FlowsSlot): PortListener {
  const guard = new Guard(core.context.settings);
  let router: Promise<RequestListener> | undefined;

  const route = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    router ??= loadRouter(core, slot, guard);
    (await router)(request, response);
  };

  return function serve(request, response, portFull) {
    const { method, url = '', headers } = request;
    const call = method === 'POST' ? CALL_ADDRESS.exec(url) : null;
    const probe = method === 'GET' || method === 'HEAD' ? PROBE_ADDRESS.exec(url) : null;
    const refusal = call || probe ? guard.check(headers, call ? 'call' : 'open') : undefined;
    if (refusal) answer(response, refusal);
    else if (portFull && (call || url.startsWith('/mcp'))) answer(response, portFull);
    else if (call) takeCall(core, call, request, response);
    else if (probe) answerProbe(core, probe, response);
    else if (dropOrigin(request)) serve(request, response, portFull);
    else void route(request, response);
  };
}

/** Each step takes tens of milliseconds, so calls are served between them. */
async function loadRouter(core: Core, slot: FlowsSlot, guard: Guard): Promise<RequestListener> {
  await import('fastify');
  await nextTurn();
  const { createRouter } = await import('./router.ts');
  await nextTurn();
  return createRouter(core, slot, guard);
}

export const PROBE_ADDRESS = /^\/healthz\/(liveness|readiness)(?:\?|$)/;

export function answerProbe(core: Core, [, probe]: RegExpExecArray, response: ServerResponse): void {
  const state = probe === 'liveness' ? { alive: true } : core.readiness;
  const status = 'ready' in state && !state.ready ? 503 : 200;
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(state));
}

import { once } from 'node:events';
import { createServer, type IncomingMessage, type RequestListener, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Core } from '../../host/core.ts';
import { answer } from './answers.ts';
import { CALL_ADDRESS, takeCall } from './calls.ts';
import { Guard } from './guard.ts';
import { answerProbe, PROBE_ADDRESS } from './probes.ts';

/** How long a caller may take to send its request. Waiting for the answer has no such limit. */
const REQUEST_MS = 120_000;

/** Longer than the minute for which load balancers keep an idle connection. */
const KEEP_ALIVE_MS = 72_000;

/** How long the last answers may take to reach their callers when the port closes. */
const LINGER_MS = 2000;

export interface HttpServer {
  readonly url: string;
  close(): Promise<void>;
}

/** Opens the operator's port. */
export async function listen(core: Core, port: number): Promise<HttpServer> {
  const { host } = core.context.settings;
  const server = createServer({ requestTimeout: REQUEST_MS, keepAliveTimeout: KEEP_ALIVE_MS }, listenerOf(core));
  try {
    await once(server.listen({ host, port }), 'listening');
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
    throw new Error(`Port ${port} on ${host} is in use. Stop what holds it, or choose another with --port.`);
  }
  return {
    url: `http://${host.includes(':') ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    async close() {
      const linger = setTimeout(() => server.closeAllConnections(), LINGER_MS);
      await once(server.close(), 'close');
      clearTimeout(linger);
    },
  };
}

/**
 * Calls and probes are answered straight from Node's server: a call has nothing for a framework to do, and a host is
 * ready sooner without one. Every other request goes to the router, which is loaded when the first of them comes.
 */
function listenerOf(core: Core): RequestListener {
  const guard = new Guard(core.context.settings);
  let router: Promise<RequestListener> | undefined;

  const route = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    router ??= import('./router.ts').then(({ createRouter }) => createRouter(core, guard));
    (await router)(request, response);
  };

  return (request, response) => {
    const { method, url = '', headers } = request;
    const call = method === 'POST' ? CALL_ADDRESS.exec(url) : null;
    const probe = method === 'GET' || method === 'HEAD' ? PROBE_ADDRESS.exec(url) : null;
    const refusal = call || probe ? guard.check(headers, call ? 'call' : 'open') : undefined;
    if (refusal) answer(response, refusal);
    else if (call) takeCall(core, call, request, response);
    else if (probe) answerProbe(core, probe, response);
    else void route(request, response);
  };
}

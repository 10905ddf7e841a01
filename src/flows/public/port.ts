// The port that is open to anyone. It serves what triggers have added to its router, and nothing else.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Failure } from '../../common/failure.ts';
import { dropOrigin, type HttpServer, openPort } from '../../host/http/port.ts';
import type { HostContext } from '../../host/running-plugin.ts';
import type { Settings } from '../../settings/settings.ts';
import { refuse as refuseWithProblem } from './requests.ts';
import { type Router, segmentsOf } from './router.ts';

const NOT_FOUND: Failure = { code: 'not-found', message: 'there is no such path' };

/** People open the addresses below `path`, so what is refused there gets a page, and not JSON. */
export interface Pages {
  readonly path: string;
  readonly refuse: (response: ServerResponse, failure: Failure) => void;
}

/** What stands before the path of every route, as its callers see it. `url` is where the port listens. */
export function routesBase({ publicUrl, tenant }: Settings, url = ''): string {
  return (publicUrl?.replace(/\/+$/, '') ?? url) + prefixOf(tenant);
}

/** While `refusalNow` gives a failure, every request is answered with it. */
export function openPublicPort(
  { settings, metrics }: HostContext,
  router: Router,
  refusalNow: () => Failure | undefined,
  pages: Pages,
): Promise<HttpServer> {
  const { publicHost, publicPort, budgets } = settings;
  const prefix = prefixOf(settings.tenant);

  function refuse(response: ServerResponse, failure: Failure): void {
    const isPage = `${response.req.url}/`.startsWith(`${prefix}/${pages.path}/`);
    (isPage ? pages.refuse : refuseWithProblem)(response, failure);
  }

  function serve(request: IncomingMessage, response: ServerResponse, portFull?: Failure): void {
    const refusal = portFull ?? refusalNow();
    if (refusal) return refuse(response, refusal);
    const { method = '', url = '', headers } = request;
    const queryAt = url.indexOf('?');
    const path = queryAt < 0 ? url : url.slice(0, queryAt);
    if (!path.startsWith(prefix) || (path[prefix.length] ?? '/') !== '/')
      return dropOrigin(request) ? serve(request, response) : refuse(response, NOT_FOUND);
    const segments = decoded(path.slice(prefix.length));
    if (!segments) return refuse(response, { code: 'bad-request', message: 'the path is not valid percent-encoding' });
    const routed = { request, response, segments, search: queryAt < 0 ? '' : url.slice(queryAt + 1) };

    const asked = method === 'OPTIONS' ? headers['access-control-request-method'] : undefined;
    const preflight = asked && router.find(asked, segments)?.preflight;
    if (preflight) return preflight(routed);
    const endpoint = router.find(method, segments) ?? (method === 'HEAD' ? router.find('GET', segments) : undefined);
    if (endpoint) return endpoint.handle(routed);
    const allow = router.allowed(segments).join(', ');
    if (allow === '') return refuse(response, NOT_FOUND);
    refuse(response.setHeader('allow', allow), { code: 'method-not-allowed', message: `this path takes ${allow}` });
  }

  const budget = { connections: budgets.connections.public, bytes: budgets.bytesInFlight, exceeded: metrics.exceeded };
  return openPort(publicHost, publicPort, '--public-port', serve, { ...budget, webSockets: true });
}

function prefixOf(tenant: string): string {
  return `/connect/${tenant}`;
}

function decoded(path: string): string[] | undefined {
  const segments = segmentsOf(path);
  try {
    return path.includes('%') ? segments.map(decodeURIComponent) : segments;
  } catch {
    return undefined;
  }
}

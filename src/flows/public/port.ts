import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Failure } from '../../common/failure.ts';
import { dropOrigin, type HttpServer, openPort, type PortListener } from '../../host/http/port.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Exceeded } from '../../telemetry/metrics.ts';
import { refuse } from './requests.ts';
import { type Router, segmentsOf } from './router.ts';

const NOT_FOUND: Failure = { code: 'not-found', message: 'there is no such path' };

/** The port that is open to anyone. It serves what triggers have added to its router, and nothing else. */
export class PublicPort {
  readonly #refusal: () => Failure | undefined;
  readonly #settings: Settings;
  readonly #router: Router;
  readonly #exceeded: Exceeded;
  readonly #prefix: string;
  #server: HttpServer | undefined;

  /** While `refusal` gives one, every request is answered with it. */
  constructor(settings: Settings, router: Router, exceeded: Exceeded, refusal: () => Failure | undefined) {
    this.#refusal = refusal;
    this.#exceeded = exceeded;
    this.#settings = settings;
    this.#router = router;
    this.#prefix = `/connect/${settings.tenant}`;
  }

  /** Where it listens. */
  get url(): string | undefined {
    return this.#server?.url;
  }

  /** What stands before the path of every route, as its callers see it. */
  get base(): string {
    return (this.#settings.publicUrl?.replace(/\/+$/, '') ?? this.url ?? '') + this.#prefix;
  }

  async open(): Promise<void> {
    const { publicHost, publicPort, budgets } = this.#settings;
    const serve: PortListener = (request, response, portFull) =>
      portFull ? refuse(response, portFull) : this.#serve(request, response);
    const budget = { connections: budgets.connections.public, bytes: budgets.bytesInFlight, exceeded: this.#exceeded };
    this.#server = await openPort(publicHost, publicPort, '--public-port', serve, { ...budget, webSockets: true });
  }

  async close(): Promise<void> {
    await this.#server?.close();
  }

  #serve(request: IncomingMessage, response: ServerResponse): void {
    const refusal = this.#refusal();
    if (refusal) return refuse(response, refusal);
    const { method = '', url = '', headers } = request;
    const queryAt = url.indexOf('?');
    const path = queryAt < 0 ? url : url.slice(0, queryAt);
    if (!path.startsWith(this.#prefix) || (path[this.#prefix.length] ?? '/') !== '/')
      return dropOrigin(request) ? this.#serve(request, response) : refuse(response, NOT_FOUND);
    const segments = decoded(path.slice(this.#prefix.length));
    if (!segments) return refuse(response, { code: 'bad-request', message: 'the path is not valid percent-encoding' });
    const arrival = { request, response, segments, search: queryAt < 0 ? '' : url.slice(queryAt + 1) };

    const asked = method === 'OPTIONS' ? headers['access-control-request-method'] : undefined;
    const preflight = asked && this.#router.find(asked, segments)?.preflight;
    if (preflight) return preflight(arrival);
    const endpoint =
      this.#router.find(method, segments) ?? (method === 'HEAD' ? this.#router.find('GET', segments) : undefined);
    if (endpoint) return endpoint.handle(arrival);
    const allow = this.#router.allowed(segments).join(', ');
    if (allow === '') return refuse(response, NOT_FOUND);
    refuse(response, { code: 'method-not-allowed', message: `this path takes ${allow}` }, undefined, { allow });
  }
}

function decoded(path: string): string[] | undefined {
  const segments = segmentsOf(path);
  try {
    return path.includes('%') ? segments.map(decodeURIComponent) : segments;
  } catch {
    return undefined;
  }
}

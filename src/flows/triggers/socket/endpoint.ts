import type { IncomingMessage } from 'node:http';
import { WebSocketServer } from 'ws';
import { CallError } from '../../../envelope/failure.ts';
import { traceOf } from '../../../envelope/trace.ts';
import { NO_BODY } from '../../../host/http/body.ts';
import { isWebSocketRequest } from '../../../host/http/port.ts';
import type { Guard } from '../../public/auth.ts';
import { headerFilter, notStarted, paramsReader, rateLimiter, refuse, UNAVAILABLE } from '../../public/requests.ts';
import type { Arrival, Endpoint } from '../../public/router.ts';
import type { Part } from '../route/part.ts';
import type { LiveTrigger, Services } from '../trigger.ts';
import { Conversation } from './conversation.ts';
import type { SocketSettings } from './format.ts';

const PING_MS = 30_000;

/** A message of a recorded run must fit one of Temporal's payloads. */
const MAX_RECORDED_BYTES = 1024 * 1024;

/** A connection's way to its run. Those that are open go on when the endpoint is removed, until the host stops. */
export class SocketEndpoint implements Endpoint {
  readonly methods = ['GET'];
  readonly path: string;
  readonly #trigger: LiveTrigger<SocketSettings>;
  readonly #guard: Guard | undefined;
  readonly #stopping: AbortSignal;
  readonly #server: WebSocketServer;
  readonly #message: Part;
  readonly #query: Part;
  readonly #limit: ReturnType<typeof rateLimiter> | undefined;
  readonly #visible: ReturnType<typeof headerFilter>;
  readonly #paramsOf: ReturnType<typeof paramsReader>;
  readonly #open = new Set<Conversation>();
  #pinger: NodeJS.Timeout | undefined;

  constructor(trigger: LiveTrigger<SocketSettings>, guard: Guard | undefined, { stopping, partOf }: Services) {
    const { path, message, query, maxMessage, recorded, rateLimit } = trigger.settings;
    if (recorded && maxMessage > MAX_RECORDED_BYTES) throw new Error('a maxMessage over 1MB needs recorded: false');
    this.path = path;
    this.#trigger = trigger;
    this.#guard = guard;
    this.#stopping = stopping;
    this.#server = new WebSocketServer({ noServer: true, clientTracking: false, maxPayload: maxMessage });
    this.#message = partOf('message', message);
    this.#query = partOf('query', query);
    this.#limit = rateLimit && rateLimiter(rateLimit);
    this.#visible = headerFilter([guard?.header ?? '', 'sec-websocket-key']);
    this.#paramsOf = paramsReader(path);
  }

  handle(arrival: Arrival): void {
    const { request, response } = arrival;
    if (!isWebSocketRequest(request))
      return void response.writeHead(426, { upgrade: 'websocket', 'content-length': 0 }).end();
    if (!this.#allowsOrigin(request))
      return refuse(response, { code: 'forbidden', message: 'pages of this origin may not connect' });
    const refusal = this.#limit?.(request) ?? this.#trigger.launcher.refusal();
    if (refusal) return refuse(response, refusal);
    this.#accept(arrival).catch((error: unknown) =>
      refuse(response, error instanceof CallError ? { code: error.code, message: error.message } : notStarted({})),
    );
  }

  async #accept({ request, response, segments, search }: Arrival): Promise<void> {
    const { headers, socket } = request;
    const { settings, launcher } = this.#trigger;
    const pass = await this.#guard?.admit(headers, NO_BODY);
    if (this.#guard && !pass) return void response.writeHead(401, { 'content-length': 0 }).end();
    const query = await this.#query.read({ as: 'query', search, hasLists: true });
    if (this.#stopping.aborted) return refuse(response, { ...UNAVAILABLE, code: 'stopping' });
    const event = {
      path: segments.join('/'),
      params: this.#paramsOf(segments),
      query,
      headers: this.#visible(headers),
      messages: [],
      ...pass,
    };
    response.detachSocket(socket);
    this.#server.handleUpgrade(request, socket, NO_BODY, (client) => {
      const caller = new Conversation(client, socket, settings, this.#message, launcher.takesMessages);
      caller.hold(launcher.start(event, { caller, trace: traceOf(headers) }));
      this.#enter(caller);
      client.on('close', () => this.#leave(caller));
    });
  }

  /** Browsers do not ask before they connect, so a page of any site could otherwise reach a host on its reader's network. */
  #allowsOrigin({ headers: { origin, host } }: IncomingMessage): boolean {
    const { origins } = this.#trigger.settings;
    return origin === undefined || origins === '*' || origins.includes(origin) || origin.split('://')[1] === host;
  }

  #enter(conversation: Conversation): void {
    if (this.#open.add(conversation).size > 1) return;
    this.#pinger = setInterval(() => this.#open.forEach((each) => each.ping()), PING_MS);
    this.#stopping.addEventListener('abort', this.#onStopping);
  }

  #leave(conversation: Conversation): void {
    this.#open.delete(conversation);
    if (this.#open.size > 0) return;
    clearInterval(this.#pinger);
    this.#stopping.removeEventListener('abort', this.#onStopping);
  }

  readonly #onStopping = (): void => this.#open.forEach((each) => each.goAway());
}

import type { IncomingMessage } from 'node:http';
import type { WebSocketServer } from 'ws';
import * as z from 'zod';
import { CallError } from '../../../envelope/failure.ts';
import { traceOf } from '../../../envelope/trace.ts';
import { NO_BODY } from '../../../host/http/body.ts';
import { isWebSocketRequest } from '../../../host/http/port.ts';
import { schema, text } from '../../../plugins/descriptor/format.ts';
import { keyed } from '../../compiler/problems.ts';
import { checkAudience, type Guard, guardOf } from '../../public/auth.ts';
import {
  headerFilter,
  HOST_FAULT,
  paramsReader,
  pathFormat,
  rateLimiter,
  refuse,
  refuseUnauthorized,
  sizeFormat,
  UNAVAILABLE,
} from '../../public/requests.ts';
import type { Endpoint, RoutedRequest } from '../../public/router.ts';
import { eventOf, placed, TEXT, TEXT_MAP } from '../event-schema.ts';
import type { Part } from '../route/part.ts';
import { routeFormat } from '../route/route.ts';
import type { LiveTrigger, Services, TriggerKind } from '../trigger.ts';
import { SocketConnection } from './connection.ts';

const PING_MS = 30_000;

/** A message of a recorded run must fit one of Temporal's payloads. */
const MAX_RECORDED_BYTES = 1024 * 1024;

const { query, recorded, auth, rateLimit, outlivesCaller, timeout } = routeFormat.shape;

const socketFormat = keyed({
  path: pathFormat,
  message: schema
    .optional()
    .describe('A JSON Schema for what the client sends. With type: string, both sides send plain text.'),
  query,
  recorded,
  outlivesCaller: outlivesCaller.describe('The run goes on when the connection breaks.'),
  idleTimeout: timeout.unwrap().prefault('1h').describe('The messages end after this long without one.'),
  maxMessage: sizeFormat.refine((bytes) => bytes > 0, 'must be more than nothing').prefault('256KB'),
  origins: z
    .union([z.literal('*'), z.array(text)], 'must be "*", or a list of origins')
    .default([])
    .describe('The web pages of other sites that may connect.'),
  auth,
  rateLimit,
}).describe('One WebSocket connection is one run. A forEach over its messages hears it, and reply steps answer.');

type SocketSettings = z.output<typeof socketFormat>;

export const socketTrigger: TriggerKind<SocketSettings> = {
  format: socketFormat,
  schemas: ['message', 'query'],
  fixed: ['recorded', 'auth'],
  isWebSocket: true,
  declare({ message, query, auth }) {
    checkAudience(auth?.jwt);
    const properties = {
      path: TEXT,
      params: TEXT_MAP,
      query: { ...(query === undefined ? TEXT_MAP : placed(query, 'properties/query')), default: {} },
      headers: TEXT_MAP,
      messages: { type: 'array', items: message === undefined ? {} : placed(message, 'properties/messages/items') },
      ...(auth?.jwt && { claims: { type: 'object' } }),
    };
    return { event: eventOf(properties, []), hasMessages: true };
  },
  claim: ({ path }) => (path === undefined ? undefined : { methods: ['GET'], path }),
  isRecorded: ({ recorded }) => recorded !== false,
  async prepare(trigger, services) {
    const { auth, maxMessage, recorded } = trigger.settings;
    const { WebSocketServer } = await import('ws');
    const guard = auth && (await guardOf(auth, services.secret, services.log.child({ flow: trigger.flow })));
    if (recorded && maxMessage > MAX_RECORDED_BYTES) throw new Error('a maxMessage over 1MB needs recorded: false');
    const server = new WebSocketServer({ noServer: true, clientTracking: false, maxPayload: maxMessage });
    const endpoint = new SocketEndpoint(trigger, server, guard, services);
    return () => services.router.add(endpoint);
  },
};

/** Admits a connection and starts its run. Open connections outlive the endpoint, until the host stops. */
class SocketEndpoint implements Endpoint {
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
  readonly #open = new Set<SocketConnection>();
  #pinger: NodeJS.Timeout | undefined;

  constructor(
    trigger: LiveTrigger<SocketSettings>,
    server: WebSocketServer,
    guard: Guard | undefined,
    { stopping, partOf }: Services,
  ) {
    const { path, message, query, rateLimit } = trigger.settings;
    this.path = path;
    this.#trigger = trigger;
    this.#guard = guard;
    this.#stopping = stopping;
    this.#server = server;
    this.#message = partOf('message', message);
    this.#query = partOf('query', query);
    this.#limit = rateLimit && rateLimiter(rateLimit);
    this.#visible = headerFilter([guard?.header ?? '', 'sec-websocket-key']);
    this.#paramsOf = paramsReader(path);
  }

  handle(routed: RoutedRequest): void {
    const { request, response } = routed;
    if (!isWebSocketRequest(request))
      return void response.writeHead(426, { upgrade: 'websocket', 'content-length': 0 }).end();
    if (!this.#allowsOrigin(request))
      return refuse(response, { code: 'forbidden', message: 'pages of this origin may not connect' });
    const refusal = this.#limit?.(request) ?? this.#trigger.launcher.refusal();
    if (refusal) return refuse(response, refusal);
    this.#accept(routed).catch((error: unknown) =>
      refuse(response, error instanceof CallError ? { code: error.code, message: error.message } : HOST_FAULT),
    );
  }

  async #accept({ request, response, segments, search }: RoutedRequest): Promise<void> {
    const { headers, socket } = request;
    const { settings, launcher } = this.#trigger;
    const identity = await this.#guard?.admit(headers, NO_BODY);
    if (this.#guard && !identity) return refuseUnauthorized(response);
    const query = await this.#query.read({ as: 'query', search, hasLists: true });
    if (this.#stopping.aborted) return refuse(response, { ...UNAVAILABLE, code: 'stopping' });
    const event = {
      path: segments.join('/'),
      params: this.#paramsOf(segments),
      query,
      headers: this.#visible(headers),
      messages: [],
      ...identity,
    };
    response.detachSocket(socket);
    this.#server.handleUpgrade(request, socket, NO_BODY, (client) => {
      const caller = new SocketConnection(client, socket, settings, this.#message, launcher.takesMessages);
      caller.attach(launcher.start(event, { caller, trace: traceOf(headers) }));
      this.#add(caller);
      client.on('close', () => this.#remove(caller));
    });
  }

  /** WebSockets have no CORS preflight, so a page of any site could otherwise reach a host on its reader's network. */
  #allowsOrigin({ headers: { origin, host } }: IncomingMessage): boolean {
    const { origins } = this.#trigger.settings;
    return origin === undefined || origins === '*' || origins.includes(origin) || origin.split('://')[1] === host;
  }

  #add(connection: SocketConnection): void {
    if (this.#open.add(connection).size > 1) return;
    this.#pinger = setInterval(() => this.#open.forEach((each) => each.ping()), PING_MS);
    this.#stopping.addEventListener('abort', this.#onStopping);
  }

  #remove(connection: SocketConnection): void {
    this.#open.delete(connection);
    if (this.#open.size > 0) return;
    clearInterval(this.#pinger);
    this.#stopping.removeEventListener('abort', this.#onStopping);
  }

  readonly #onStopping = (): void => this.#open.forEach((each) => each.goAway());
}

import type { IncomingMessage } from 'node:http';
import * as z from 'zod';
import { CallError } from '../../../common/failure.ts';
import { traceOf } from '../../../envelope/trace.ts';
import { NO_BODY } from '../../../host/http/body.ts';
import { isWebSocketRequest } from '../../../host/http/port.ts';
import { flag, schema, text } from '../../../plugins/descriptor/format.ts';
import { keyed } from '../../problems.ts';
import { checkAudience, guardOf } from '../../public/auth.ts';
import { isFile } from '../../public/file-references.ts';
import {
  headerFilter,
  forStrangers,
  HOST_FAULT,
  paramsReader,
  pathFormat,
  rateLimiter,
  refuse,
  refuseUnauthorized,
  sizeFormat,
  UNAVAILABLE,
} from '../../public/requests.ts';
import type { RoutedRequest } from '../../public/router.ts';
import { embeddedAt, eventSchemaOf, TEXT, TEXT_MAP } from '../event-schema.ts';
import { routeFormat } from '../route/route.ts';
import type { LiveTrigger, Services, SwitchOn, TriggerKind } from '../trigger.ts';
import { SocketConnection } from './connection.ts';
import { admitClient, chooseProtocol } from './credential.ts';

const PING_MS = 30_000;

const BINARY_MESSAGE = {
  type: 'object',
  required: ['base64', 'size'],
  properties: { base64: { type: 'string', contentEncoding: 'base64' }, size: { type: 'integer' } },
};

const { query, recorded, auth, rateLimit, outlivesCaller, timeout } = routeFormat.shape;

const socketFormat = keyed({
  path: pathFormat,
  message: schema
    .optional()
    .describe('A JSON Schema for what the client sends. With type: string, both sides send plain text.'),
  binary: flag.default(false).describe('Takes binary messages too, each as { base64, size }.'),
  onError: z
    .enum(['close', 'continue'], 'must be close or continue')
    .default('close')
    .describe('With continue, a message that does not fit or whose steps fail is answered with an error.'),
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
  fixed: ['recorded', 'auth', 'binary', 'onError'],
  isWebSocket: true,
  declare({ message, binary, onError, query, auth }) {
    checkAudience(auth?.jwt);
    const properties = {
      path: TEXT,
      params: TEXT_MAP,
      query: { ...(query === undefined ? TEXT_MAP : embeddedAt(query, 'properties/query')), default: {} },
      headers: TEXT_MAP,
      messages: { type: 'array', items: itemSchemaOf(message, binary) },
      ...(auth?.jwt && { claims: { type: 'object' } }),
    };
    const refusedLimits = { debounce: 'a run is a whole connection, and no message' };
    return {
      event: eventSchemaOf(properties, []),
      hasMessages: true,
      refusesMessages: onError === 'continue',
      refusedLimits,
    };
  },
  claim: ({ path }) => (path === undefined ? undefined : { methods: ['GET'], path }),
  prepare,
};

/** A message as steps see it. */
function itemSchemaOf(message: unknown, takesBinary = false): object {
  if (message === undefined) return {};
  if (isFile(message)) return BINARY_MESSAGE;
  if (!takesBinary) return embeddedAt(message, 'properties/messages/items');
  return { anyOf: [embeddedAt(message, 'properties/messages/items/anyOf/0'), BINARY_MESSAGE] };
}

/** Admits a connection and starts its run. Open connections outlive the endpoint, until the host stops. */
async function prepare(
  { flow, settings, launcher }: LiveTrigger<SocketSettings>,
  services: Services,
): Promise<SwitchOn> {
  const { path, auth, maxMessage, rateLimit } = settings;
  const { WebSocketServer } = await import('ws');
  const guard = auth && (await guardOf(auth, services.secret, services.log.child({ flow })));
  const server = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    maxPayload: maxMessage,
    handleProtocols: auth && chooseProtocol,
  });
  const decoder = isFile(settings.message) ? undefined : services.decoderFor('message', settings.message);
  const queryDecoder = services.decoderFor('query', settings.query);
  const limit = rateLimit && rateLimiter(rateLimit);
  const visible = headerFilter([guard?.header ?? '', 'sec-websocket-key']);
  const paramsOf = paramsReader(path);
  const track = connectionTracker(services.stopping);

  const accept = async ({ request, response, segments, search }: RoutedRequest): Promise<void> => {
    const { headers, socket } = request;
    const admitted = guard ? await admitClient(auth, guard, headers, search) : { identity: {}, headers, search };
    if (!admitted) return refuseUnauthorized(response);
    const query = await queryDecoder.read({ as: 'query', search: admitted.search, hasLists: true });
    if (services.stopping.aborted) return refuse(response, { ...UNAVAILABLE, code: 'stopping' });
    const params = paramsOf(segments);
    const seen = visible(admitted.headers);
    const event = { path: segments.join('/'), params, query, headers: seen, messages: [], ...admitted.identity };
    response.detachSocket(socket);
    server.handleUpgrade(request, socket, NO_BODY, (client) => {
      const caller = new SocketConnection(client, socket, settings, services, decoder, launcher.takesMessages);
      caller.attach(launcher.start(event, { caller, trace: traceOf(headers) }));
      client.on('close', track(caller));
    });
  };

  const handle = (routed: RoutedRequest): void => {
    const { request, response } = routed;
    if (!isWebSocketRequest(request))
      return void response.writeHead(426, { upgrade: 'websocket', 'content-length': 0 }).end();
    if (!allowsOrigin(settings, request))
      return refuse(response, { code: 'forbidden', message: 'pages of this origin may not connect' });
    const refusal = limit?.(request) ?? launcher.refusal();
    if (refusal) return refuse(response, refusal);
    accept(routed).catch((error: unknown) =>
      refuse(response, error instanceof CallError ? forStrangers(error) : HOST_FAULT),
    );
  };
  return () => services.router.add({ methods: ['GET'], path, handle });
}

/** WebSockets have no CORS preflight, so a page of any site could otherwise reach a host on its reader's network. */
function allowsOrigin({ origins }: SocketSettings, { headers: { origin, host } }: IncomingMessage): boolean {
  return origin === undefined || origins === '*' || origins.includes(origin) || origin.split('://')[1] === host;
}

/** Pings the connections that it is given, and closes them when the host stops. Each gets a function that removes it. */
function connectionTracker(stopping: AbortSignal): (connection: SocketConnection) => () => void {
  const open = new Set<SocketConnection>();
  const onStopping = (): void => open.forEach((each) => each.goAway());
  let pinger: NodeJS.Timeout | undefined;
  return (connection) => {
    if (open.add(connection).size === 1) {
      pinger = setInterval(() => open.forEach((each) => each.ping()), PING_MS);
      stopping.addEventListener('abort', onStopping);
    }
    return () => {
      open.delete(connection);
      if (open.size > 0) return;
      clearInterval(pinger);
      stopping.removeEventListener('abort', onStopping);
    };
  };
}

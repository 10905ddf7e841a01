import * as z from 'zod';
import { NOTHING_HELD, type Release } from '../../../common/byte-budget.ts';
import { CallError } from '../../../common/failure.ts';
import { isObject, type JsonObject } from '../../../common/json.ts';
import { traceOf } from '../../../envelope/trace.ts';
import { duration, flag, schema } from '../../../plugins/descriptor/format.ts';
import type { Schema } from '../../../schema/contract.ts';
import { keyed } from '../../problems.ts';
import { authFormat, checkAudience, type Guard, guardOf, type Identity } from '../../public/auth.ts';
import { withUploads } from '../../public/file-references.ts';
import {
  allowOrigin,
  answerPreflight,
  type BufferedBody,
  corsFormat,
  forStrangers,
  headerFilter,
  HOST_FAULT,
  paramsReader,
  pathFormat,
  rateLimiter,
  rateLimitFormat,
  rawBody,
  refuse,
  refuseUnauthorized,
  sizeFormat,
} from '../../public/requests.ts';
import { capturesOf, type RoutedRequest } from '../../public/router.ts';
import { beginsWithBody, UncheckedBody } from '../../runs/unrecorded/unchecked-body.ts';
import { embeddedAt, eventSchemaOf, TEXT, TEXT_MAP } from '../event-schema.ts';
import type { LiveTrigger, Services, SwitchOn, TriggerKind } from '../trigger.ts';
import { BodyReader } from './body.ts';
import { Exchange, Reconnection } from './exchange.ts';

const METHODS = ['GET', 'POST', 'PUT', 'PATCH', 'DELETE', 'HEAD', 'OPTIONS', 'ANY'] as const;
const METHOD_HINT = `must be one of ${METHODS.join(', ')}, or a list of them`;

/** The longest that a timer of Node's can be set for is a little more. */
const MAX_TIMEOUT_MS = 24 * 86_400_000;

const method = z.enum([...METHODS, ...METHODS.map((name) => name.toLowerCase())], METHOD_HINT);

export const routeFormat = keyed({
  method: z
    .union([method, z.array(method).min(1)], METHOD_HINT)
    .prefault('ANY')
    .transform((given) => [given].flat().map((name) => name.toUpperCase()))
    .transform((methods) => (methods.includes('ANY') ? undefined : methods)),
  path: pathFormat,
  body: schema.optional().describe('A JSON Schema, or the path of one. A property with format: binary is a file.'),
  query: schema.optional().describe('A JSON Schema for the query, or the path of one.'),
  recorded: flag
    .default(true)
    .describe("With false, a run is in the host's memory, and only a failure is written down."),
  outlivesCaller: flag.default(false).describe('The run goes on when its caller leaves, or is told 504.'),
  timeout: duration
    .refine((ms) => ms <= MAX_TIMEOUT_MS, 'must be at most 24d')
    .prefault('30s')
    .describe('How long a caller is held for the first reply.'),
  maxBody: sizeFormat.prefault('16MB'),
  auth: authFormat.optional().describe('Who may call: apiKey, hmac or jwt.'),
  cors: corsFormat.optional().describe('The web pages that may call.'),
  rateLimit: rateLimitFormat.optional(),
}).describe('Fires on an HTTP request to the public port. A reply step answers it.');

export type RouteSettings = z.output<typeof routeFormat>;

export const routeTrigger: TriggerKind<RouteSettings> = {
  format: routeFormat,
  schemas: ['body', 'query'],
  fixed: ['method', 'recorded', 'auth'],
  declare(settings, _catalog, supplied) {
    checkAudience(settings.auth?.jwt);
    const mayOutlive = settings.outlivesCaller || supplied.includes('outlivesCaller');
    return { event: eventSchema(settings), needsReply: true, patienceMs: mayOutlive ? undefined : settings.timeout };
  },
  claim: ({ method, path }) => (path === undefined ? undefined : { methods: method, path }),
  prepare,
};

/** Checks the origin, the rate and the credentials, reads the body, and starts a run that answers through an `Exchange`. */
async function prepare(
  { flow, settings, launcher }: LiveTrigger<RouteSettings>,
  services: Services,
): Promise<SwitchOn> {
  const { method, path, auth, cors, rateLimit } = settings;
  const guard = auth && (await guardOf(auth, services.secret, services.log.child({ flow })));
  const limit = rateLimit && rateLimiter(rateLimit);
  const reconnection = Reconnection.of(launcher.plan);
  const bodyReader = new BodyReader(settings, services, !launcher.isRecorded && beginsWithBody(launcher.plan));
  const queryDecoder = services.decoderFor('query', settings.query);
  const hasLists = queryDecoder.node !== undefined;
  const paramsOf = paramsReader(path);
  const visible = headerFilter([guard?.header ?? '']);

  function handle(routed: RoutedRequest): void {
    if (cors) allowOrigin(cors, routed);
    const refusal = limit?.(routed.request) ?? launcher.refusal();
    if (refusal) refuse(routed.response, refusal);
    else if (guard) admit(routed, guard).catch((error: unknown) => refuseFor(routed, error));
    else serve(routed);
  }

  async function admit(routed: RoutedRequest, { needsBody, admit: identify }: Guard): Promise<void> {
    const buffered = needsBody ? await rawBody(routed.request, settings.maxBody) : undefined;
    const identity = await identify(routed.request.headers, buffered?.bytes);
    if (identity) return serve(routed, identity, buffered);
    buffered?.release();
    refuseUnauthorized(routed.response);
  }

  function serve(routed: RoutedRequest, identity?: Identity, buffered?: BufferedBody): void {
    const { request, response, segments, search } = routed;
    if (reconnection?.isRepeat(request)) {
      buffered?.release();
      return void response.writeHead(204, { 'cache-control': 'no-store' }).end();
    }
    const fail = (error: unknown): void => {
      buffered?.release();
      refuseFor(routed, error);
    };
    const read = (query: unknown): void => {
      const event: JsonObject = {
        method: request.method,
        path: segments.join('/'),
        params: paramsOf(segments),
        query,
        headers: visible(request.headers),
        body: undefined,
      };
      if (identity?.claims) event.claims = identity.claims;
      bodyReader.read(request, buffered, (body, release) => start(routed, event, body, release), fail);
    };
    try {
      const query = search === '' && !hasLists ? {} : queryDecoder.read({ as: 'query', search, hasLists });
      if (query instanceof Promise) query.then(read).catch(fail);
      else read(query);
    } catch (error) {
      fail(error);
    }
  }

  /** A run in memory holds its body to its end, and a recorded one only until it has started. */
  function start(routed: RoutedRequest, event: JsonObject, body: unknown, release: Release): void {
    const { request, response } = routed;
    if (response.destroyed && !settings.outlivesCaller) return release();
    event.body = body;
    const caller = new Exchange(response, settings, services, launcher.stream, reconnection?.frameFor(request));
    if (body instanceof UncheckedBody) caller.refuseIfBad(body, (error) => refuseFor(routed, error));
    const run = launcher.start(event, { caller, trace: traceOf(request.headers) });
    caller.attach(run);
    if (release === NOTHING_HELD) return;
    if (launcher.isRecorded) run.started.then(release, release);
    else run.watch({ onEnd: release, onLost: release });
  }

  function refuseFor({ response }: RoutedRequest, error: unknown): void {
    if (error instanceof CallError) {
      if (error.code === 'storage-unavailable') services.log.warn({ flow }, 'a request was refused: %s', error.message);
      return refuse(response, forStrangers(error));
    }
    services.log.error({ flow, err: error }, 'a request failed');
    refuse(response, HOST_FAULT);
  }

  const preflight = cors && ((routed: RoutedRequest) => answerPreflight(cors, routed));
  return () => services.router.add({ methods: method, path, handle, preflight });
}

/** What a route fires with. */
function eventSchema({ method, path, body, query, auth }: Partial<RouteSettings>): Schema {
  const captures = path === undefined ? undefined : capturesOf(path);
  const params = {
    type: 'object',
    required: captures,
    properties: Object.fromEntries((captures ?? []).map((name) => [name, TEXT])),
  };
  const given = (name: string, schema: unknown): object =>
    embeddedAt(withUploads(schema as Schema), `properties/${name}`);
  const hasRequiredQuery = isObject(query) && Array.isArray(query.required) && query.required.length > 0;
  const required = [
    captures?.length ? 'params' : [],
    body === undefined ? [] : 'body',
    hasRequiredQuery ? 'query' : [],
  ];
  const properties = {
    method: { ...TEXT, default: method?.[0] ?? 'GET' },
    path: TEXT,
    params: { ...(captures ? params : TEXT_MAP), default: {} },
    query: { ...(query === undefined ? TEXT_MAP : given('query', query)), default: {} },
    headers: TEXT_MAP,
    body: body === undefined ? { default: {} } : given('body', body),
    ...(auth?.jwt && { claims: { type: 'object' } }),
  };
  return eventSchemaOf(properties, required.flat());
}

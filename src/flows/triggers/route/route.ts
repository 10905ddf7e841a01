import * as z from 'zod';
import { NOTHING_HELD, type Release } from '../../../common/byte-budget.ts';
import { isObject, type JsonObject } from '../../../common/json.ts';
import { CallError } from '../../../envelope/failure.ts';
import { traceOf } from '../../../envelope/trace.ts';
import { duration, flag, schema } from '../../../plugins/descriptor/format.ts';
import type { Schema } from '../../../schema/contract.ts';
import { keyed } from '../../compiler/problems.ts';
import { authFormat, checkAudience, type Guard, guardOf, type Identity } from '../../public/auth.ts';
import { withUploads } from '../../public/file-references.ts';
import {
  allowOrigin,
  answerPreflight,
  type BufferedBody,
  corsFormat,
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
import { capturesOf, type Endpoint, type RoutedRequest } from '../../public/router.ts';
import { eventOf, placed, TEXT, TEXT_MAP } from '../event-schema.ts';
import type { LiveTrigger, Services, TriggerKind } from '../trigger.ts';
import { BodyReader } from './body.ts';
import { Exchange, Reconnection } from './exchange.ts';
import type { Part } from './part.ts';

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
  declare(settings) {
    checkAudience(settings.auth?.jwt);
    return { event: eventSchema(settings), needsReply: true };
  },
  claim: ({ method, path }) => (path === undefined ? undefined : { methods: method, path }),
  isRecorded: ({ recorded }) => recorded !== false,
  async prepare(trigger, services) {
    const { auth } = trigger.settings;
    const guard = auth && (await guardOf(auth, services.secret, services.log.child({ flow: trigger.flow })));
    const endpoint = new RouteEndpoint(trigger, guard, services);
    return () => services.router.add(endpoint);
  },
};

/**
 * Checks the origin, the rate and the credentials, reads the body, and starts a run that answers through an `Exchange`.
 */
class RouteEndpoint implements Endpoint {
  readonly methods: readonly string[] | undefined;
  readonly path: string;
  readonly preflight: Endpoint['preflight'];
  readonly #trigger: LiveTrigger<RouteSettings>;
  readonly #services: Services;
  readonly #guard: Guard | undefined;
  readonly #limit: ReturnType<typeof rateLimiter> | undefined;
  readonly #reconnection: Reconnection | undefined;
  readonly #body: BodyReader;
  readonly #query: Part;
  readonly #paramsOf: ReturnType<typeof paramsReader>;
  readonly #visible: ReturnType<typeof headerFilter>;

  constructor(trigger: LiveTrigger<RouteSettings>, guard: Guard | undefined, services: Services) {
    const { method, path, cors, rateLimit, query } = trigger.settings;
    this.methods = method;
    this.path = path;
    this.preflight = cors && ((routed) => answerPreflight(cors, routed));
    this.#trigger = trigger;
    this.#services = services;
    this.#guard = guard;
    this.#limit = rateLimit && rateLimiter(rateLimit);
    this.#reconnection = Reconnection.of(trigger.launcher.plan);
    this.#body = new BodyReader(trigger.settings, services);
    this.#query = services.partOf('query', query);
    this.#paramsOf = paramsReader(path);
    this.#visible = headerFilter([guard?.header ?? '']);
  }

  handle(routed: RoutedRequest): void {
    const { cors } = this.#trigger.settings;
    if (cors) allowOrigin(cors, routed);
    const refusal = this.#limit?.(routed.request) ?? this.#trigger.launcher.refusal();
    if (refusal) refuse(routed.response, refusal);
    else if (this.#guard) this.#admit(routed, this.#guard).catch((error: unknown) => this.#fail(routed, error));
    else this.#serve(routed);
  }

  async #admit(routed: RoutedRequest, guard: Guard): Promise<void> {
    const { request, response } = routed;
    const buffered = guard.needsBody ? await rawBody(request, this.#trigger.settings.maxBody) : undefined;
    const identity = await guard.admit(request.headers, buffered?.bytes);
    if (identity) return this.#serve(routed, identity, buffered);
    buffered?.release();
    refuseUnauthorized(response);
  }

  #serve(routed: RoutedRequest, identity?: Identity, buffered?: BufferedBody): void {
    if (this.#reconnection?.isRepeat(routed.request)) {
      buffered?.release();
      return void routed.response.writeHead(204, { 'cache-control': 'no-store' }).end();
    }
    const fail = (error: unknown): void => {
      buffered?.release();
      this.#fail(routed, error);
    };
    const read = (query: unknown): void => {
      const event = this.#eventOf(routed, query, identity);
      this.#body.read(routed.request, buffered, (body, release) => this.#start(routed, event, body, release), fail);
    };
    try {
      const query = this.#queryOf(routed.search);
      if (query instanceof Promise) query.then(read).catch(fail);
      else read(query);
    } catch (error) {
      fail(error);
    }
  }

  /** A run in memory holds its body to its end, and a recorded one only until it has started. */
  #start({ request, response }: RoutedRequest, event: JsonObject, body: unknown, release: Release): void {
    const { launcher, settings } = this.#trigger;
    if (response.destroyed && !settings.outlivesCaller) return release();
    event.body = body;
    const caller = new Exchange(response, settings, launcher.stream, this.#reconnection?.frameFor(request));
    const run = launcher.start(event, { caller, trace: traceOf(request.headers) });
    caller.attach(run);
    if (release === NOTHING_HELD) return;
    if (launcher.isRecorded) run.started.then(release, release);
    else run.watch({ onEnd: release, onLost: release });
  }

  #fail({ response }: RoutedRequest, error: unknown): void {
    if (error instanceof CallError) {
      const { code, message, retryAfterMs } = error;
      const violations = error.violations.length > 0 ? error.violations : undefined;
      return refuse(response, { code, message, retryAfterMs, violations });
    }
    this.#services.log.error({ flow: this.#trigger.flow, err: error }, 'a request failed');
    refuse(response, HOST_FAULT);
  }

  #eventOf({ request, segments }: RoutedRequest, query: unknown, identity: Identity | undefined): JsonObject {
    const event: JsonObject = {
      method: request.method,
      path: segments.join('/'),
      params: this.#paramsOf(segments),
      query,
      headers: this.#visible(request.headers),
      body: undefined,
    };
    if (identity?.claims) event.claims = identity.claims;
    return event;
  }

  #queryOf(search: string): unknown {
    const hasLists = this.#query.node !== undefined;
    return search === '' && !hasLists ? {} : this.#query.read({ as: 'query', search, hasLists });
  }
}

/** What a route fires with. */
function eventSchema({ method, path, body, query, auth }: Partial<RouteSettings>): Schema {
  const captures = path === undefined ? undefined : capturesOf(path);
  const params = {
    type: 'object',
    required: captures,
    properties: Object.fromEntries((captures ?? []).map((name) => [name, TEXT])),
  };
  const given = (name: string, schema: unknown): object => placed(withUploads(schema as Schema), `properties/${name}`);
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
  return eventOf(properties, required.flat());
}

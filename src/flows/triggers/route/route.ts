import { NOTHING_HELD, type Release } from '../../../common/byte-budget.ts';
import type { JsonObject } from '../../../common/json.ts';
import { CallError } from '../../../envelope/failure.ts';
import { traceOf } from '../../../envelope/trace.ts';
import { checkAudience, type Guard, guardOf, type Pass } from '../../public/auth.ts';
import {
  allowOrigin,
  answerPreflight,
  headerFilter,
  type HeldBody,
  paramsReader,
  rateLimiter,
  rawBody,
  refuse,
} from '../../public/requests.ts';
import type { Arrival, Endpoint } from '../../public/router.ts';
import type { LiveTrigger, Services, TriggerKind } from '../trigger.ts';
import { BodyReader } from './body.ts';
import { Exchange, Reconnection } from './exchange.ts';
import { eventSchema, routeFormat, type RouteSettings } from './format.ts';
import type { Part } from './part.ts';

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

/** A request's way to its run: origin, rate, credentials, body, and then the held caller. */
export class RouteEndpoint implements Endpoint {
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
    this.preflight = cors && ((arrival) => answerPreflight(cors, arrival));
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

  handle(arrival: Arrival): void {
    const { cors } = this.#trigger.settings;
    if (cors) allowOrigin(cors, arrival);
    const refusal = this.#limit?.(arrival.request) ?? this.#trigger.launcher.refusal();
    if (refusal) refuse(arrival.response, refusal);
    else if (this.#guard) this.#admit(arrival, this.#guard).catch((error: unknown) => this.#fail(arrival, error));
    else this.#serve(arrival);
  }

  async #admit(arrival: Arrival, guard: Guard): Promise<void> {
    const { request, response } = arrival;
    const held = guard.needsBody ? await rawBody(request, this.#trigger.settings.maxBody) : undefined;
    const pass = await guard.admit(request.headers, held?.bytes);
    if (pass) return this.#serve(arrival, pass, held);
    held?.release();
    response.writeHead(401, { 'content-length': 0 }).end();
  }

  #serve(arrival: Arrival, pass?: Pass, held?: HeldBody): void {
    if (this.#reconnection?.isRepeat(arrival.request)) {
      held?.release();
      return void arrival.response.writeHead(204, { 'cache-control': 'no-store' }).end();
    }
    const fail = (error: unknown): void => {
      held?.release();
      this.#fail(arrival, error);
    };
    const read = (query: unknown): void => {
      const event = this.#eventOf(arrival, query, pass);
      this.#body.read(arrival.request, held, (body, release) => this.#start(arrival, event, body, release), fail);
    };
    try {
      const query = this.#queryOf(arrival.search);
      if (query instanceof Promise) query.then(read).catch(fail);
      else read(query);
    } catch (error) {
      fail(error);
    }
  }

  /** A run in memory holds its body to its end, and a recorded one only until it has started. */
  #start({ request, response }: Arrival, event: JsonObject, body: unknown, release: Release): void {
    const { launcher, settings } = this.#trigger;
    if (response.destroyed && !settings.outlivesCaller) return release();
    event.body = body;
    const caller = new Exchange(response, settings, launcher.stream, this.#reconnection?.frameFor(request));
    const run = launcher.start(event, { caller, trace: traceOf(request.headers) });
    caller.hold(run);
    if (release === NOTHING_HELD) return;
    if (launcher.isRecorded) run.started.then(release, release);
    else run.watch({ onEnd: release, onLost: release });
  }

  #fail({ response }: Arrival, error: unknown): void {
    if (error instanceof CallError) {
      const { code, message, retryAfterMs, violations } = error;
      return refuse(response, {
        code,
        message,
        retryAfterMs,
        violations: violations.length > 0 ? violations : undefined,
      });
    }
    this.#services.log.error({ flow: this.#trigger.flow, err: error }, 'a request failed');
    refuse(response, { code: 'internal', message: 'the host failed to answer' });
  }

  #eventOf({ request, segments }: Arrival, query: unknown, pass: Pass | undefined): JsonObject {
    const event: JsonObject = {
      method: request.method,
      path: segments.join('/'),
      params: this.#paramsOf(segments),
      query,
      headers: this.#visible(request.headers),
      body: undefined,
    };
    if (pass?.claims) event.claims = pass.claims;
    return event;
  }

  #queryOf(search: string): unknown {
    const hasLists = this.#query.node !== undefined;
    return search === '' && !hasLists ? {} : this.#query.read({ as: 'query', search, hasLists });
  }
}

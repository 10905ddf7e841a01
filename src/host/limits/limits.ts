// Makes calls wait for their activity's limits and for an operator's pause. Waiting takes no thread.
//
// A call passes its limits one after another, each a line in a `Ledger`. With Temporal, that is in a workflow which all
// hosts share, and a limit with a key has several, so that neither a history nor a workflow's pace bounds the keys.
import pLimit from 'p-limit';
import type { Failure, Outcome } from '../../common/failure.ts';
import { lazy, remember } from '../../common/memo.ts';
import { MAX_TIMER_MS } from '../../common/timers.ts';
import { type Limit, phraseOf } from '../../plugins/limits.ts';
import type { CallHandle } from '../../plugins/threads/pool.ts';
import { idPart } from '../../temporal/names.ts';
import {
  type Arrival,
  type CallRequest,
  CANCELLED,
  type Delay,
  type Gate,
  type Permit,
  refusalOf,
} from '../dispatcher.ts';
import type { Served } from '../registry.ts';
import type { HostContext } from '../running-plugin.ts';
import type { Temporal } from '../temporal.ts';
import { LONG_HOLD_MS, type PermitParts, Places, type Stage } from './permit.ts';
import type { Rule, Summary } from './protocol.ts';
import { RekeyedLimits } from './rekeyed.ts';
import type { LimitServer } from './server.ts';
import { inMemory, Session } from './session.ts';
import { pausePhrase } from './terms.ts';

/** A part of the workflows' ids, so it can never change. With fewer, more calls share an update. A throttle remembers more keys. */
const SHARDS = { maxRunning: 4, throttle: 8, pause: 1 };
const DEFAULT_PRIORITY = 3;
const LINES_AT_ONCE = 4;

/** Past these, a call that cannot begin at once is not held by the host. */
const MAX_HELD = { calls: 2000, bytes: 64 * 1024 * 1024 };
/** How long a task stays away when nobody can tell how long its wait will be. */
const AWAY_MS = { least: 2000, most: 30_000 };

const STOPPING: Failure = { code: 'stopping', message: 'the host stopped while the call was waiting for its turn' };

export interface LimitParts extends HostContext, PermitParts {
  readonly temporal: Temporal;
}

/** The calls of one activity that this host holds for one reason. */
export interface Held {
  readonly activity: string;
  readonly limit: Barrier['kind'] | 'concurrency';
  readonly calls: number;
  readonly oldestAt: number;
}

/** One limit, over all hosts and keys. */
export interface LimitLine extends Summary, Pick<Limit, 'owner' | 'isOfPlugin'> {
  readonly limit: Barrier['kind'];
}

type Turn = Permit | Delay | Failure;

/** A pause is a limit that lets no call run, so the calls that it holds are counted over all hosts like any others. */
interface Barrier extends Omit<Limit, 'kind'> {
  readonly kind: Limit['kind'] | 'pause';
}

interface Waiter {
  readonly served: Served;
  readonly arrival: Arrival;
  limit: Held['limit'] | undefined;
  /** Ends its wait if what it waits for has changed. */
  readonly review: () => void;
}

export class Limits implements Gate {
  readonly #parts: LimitParts;
  readonly #sessions = new Map<string, Session>();
  readonly #rekeyed = new RekeyedLimits();
  readonly #waiters = new Set<Waiter>();
  /** What is held, by plugin for callers that wait in person, and under `''` for Temporal's tasks. */
  readonly #counts = new Map<string, { calls: number; bytes: number }>();
  /** The calls that wait, and those that have a place. */
  #open = 0;
  #onIdle: (() => void)[] = [];
  #state: 'serving' | 'draining' | 'closed' = 'serving';
  #server: Promise<LimitServer | undefined> | undefined;

  constructor(parts: LimitParts) {
    this.#parts = parts;
    void parts.temporal.linked.then((link) => link?.pauses.onChange(() => this.#review()));
  }

  isPaused(activity: string): boolean {
    return this.#parts.temporal.link?.pauses.has(activity) ?? false;
  }

  /** Call it after each load. */
  follow(): void {
    this.#rekeyed.follow(this.#parts.registry.served, Date.now());
    for (const limit of this.#declared()) {
      void this.#connect();
      for (const shard of shardsOf(limit)) {
        const session = this.#sessions.get(shard);
        if (session) session.rule = ruleOf(limit);
      }
    }
    this.#review();
  }

  dispatch(served: Served, request: CallRequest, onOutcome: (outcome: Outcome) => void): CallHandle {
    const { input, priority, timeoutMs } = request;
    const askedAt = Date.now();
    const left = new AbortController();
    let handle: CallHandle = { cancel: (reason) => left.abort(reason) };
    const maxWaitMs = timeoutMs === undefined ? served.activity.startToCloseMs : timeoutMs / 2;
    void this.wait(served, { input, at: askedAt, priority, maxWaitMs, signal: left.signal }).then((turn) => {
      if ('dispatch' in turn && !left.signal.aborted) {
        const rest = timeoutMs === undefined ? request : { ...request, timeoutMs: askedAt + timeoutMs - Date.now() };
        handle = turn.dispatch(served, rest, onOutcome);
        return;
      }
      if ('dispatch' in turn) turn.giveUp();
      const refusal = 'waitsFor' in turn ? refusalOf(turn) : (turn as Failure);
      const failure = left.signal.aborted ? (left.signal.reason as Failure) : refusal;
      this.#parts.metrics.ofActivity(served.activity.name).recordFailure(failure.code);
      onOutcome(failure);
    });
    return { cancel: (reason) => handle.cancel(reason) };
  }

  async wait(given: Served, arrival: Arrival): Promise<Turn> {
    const { name } = given.activity;
    const until = Date.now() + (arrival.maxWaitMs ?? Infinity);
    const count = remember(this.#counts, arrival.task ? '' : given.plugin.name, () => ({ calls: 0, bytes: 0 }));
    const most = arrival.task ? MAX_HELD.calls : given.plugin.bounds.queue;
    const isCrowded = count.calls >= most || count.bytes > MAX_HELD.bytes;
    count.calls += 1;
    count.bytes += arrival.input.length;
    this.#open += 1;
    try {
      for (;;) {
        const served = this.#parts.registry.find(name);
        if (!served) return this.#parts.dispatcher.unknown(name);
        const turn = await this.#try(served, arrival, until, isCrowded);
        if (turn) return turn;
      }
    } catch (error) {
      return { code: 'overloaded', message: `the call's key could not be read: ${(error as Error).message}` };
    } finally {
      count.calls -= 1;
      count.bytes -= arrival.input.length;
      this.#close();
    }
  }

  /** What this host holds. A call that is far back in line is in Temporal, and only `lines` counts it. */
  held(): Held[] {
    const groups = new Map<string, Held>();
    for (const { served, arrival, limit } of this.#waiters) {
      if (!limit) continue;
      const { name: activity } = served.activity;
      const { calls = 0, oldestAt = Infinity } = groups.get(`${limit} ${activity}`) ?? {};
      groups.set(`${limit} ${activity}`, {
        activity,
        limit,
        calls: calls + 1,
        oldestAt: Math.min(oldestAt, arrival.at),
      });
    }
    return [...groups.values()];
  }

  /** Each declared limit and each pause, over all hosts. It asks Temporal, and gives nothing on a host without one. */
  async lines(): Promise<LimitLine[]> {
    const paused = this.#parts.temporal.link?.pauses.all ?? [];
    const declared = [...this.#declared(), ...paused.map(({ activity }) => pauseOf(activity))];
    const server = declared.length > 0 && (await this.#connect());
    if (!server) return [];
    const lineOf = async (limit: Barrier): Promise<LimitLine> => {
      const shards = (await Promise.all(shardsOf(limit).map((shard) => server.summaryOf(shard)))).flatMap(
        (each) => each ?? [],
      );
      const sum = (field: 'waiting' | 'running'): number => shards.reduce((total, each) => total + each[field], 0);
      const ages = shards.flatMap(({ oldestAt }) => oldestAt ?? []);
      const oldestAt = ages.length > 0 ? Math.min(...ages) : undefined;
      const { owner, isOfPlugin, kind } = limit;
      return { owner, isOfPlugin, limit: kind, waiting: sum('waiting'), running: sum('running'), oldestAt };
    };
    return pLimit(LINES_AT_ONCE).map(declared, lineOf);
  }

  /** Hands the tasks that wait back to Temporal. Resolves when no call waits or has a place. */
  drain(): Promise<void> {
    this.#state = 'draining';
    this.#review();
    return this.#open === 0 ? Promise.resolve() : new Promise((resolve) => this.#onIdle.push(resolve));
  }

  /** Fails the calls that still wait, and tells the other hosts of the places that are free. */
  async close(): Promise<void> {
    this.#state = 'closed';
    this.#review();
    await new Promise(setImmediate);
    await Promise.all([...this.#sessions.values()].map((session) => session.flush()));
  }

  async stopWorker(): Promise<void> {
    await (await this.#server)?.stop();
  }

  /** Undefined when the call is to try again, since its limits have changed or it has lost a place. */
  async #try(served: Served, arrival: Arrival, until: number, isCrowded: boolean): Promise<Turn | undefined> {
    const { name } = served.activity;
    const { task, signal } = arrival;
    const isPaused = (): boolean => task !== undefined && this.isPaused(name);
    const isStopped = (): boolean => this.#state === 'closed' || (task !== undefined && this.#state === 'draining');
    const wasPaused = isPaused();
    const ending = new AbortController();
    const end = (): void => ending.abort();
    const review = (): void => {
      const isSame = signatureOf(this.#parts.registry.find(name)) === signatureOf(served);
      if (!isSame || isPaused() !== wasPaused || isStopped() || signal.aborted) end();
    };
    const waiter: Waiter = { served, arrival, limit: undefined, review };
    const timer = until - Date.now() < MAX_TIMER_MS ? setTimeout(end, until - Date.now()) : undefined;
    this.#waiters.add(waiter);
    signal.addEventListener('abort', end);
    review();
    try {
      const turn = await this.#pass(waiter, wasPaused, isCrowded ? 0 : until - Date.now(), ending.signal);
      if (!turn || !('waitsFor' in turn) || !ending.signal.aborted) return turn;
      if (signal.aborted) return CANCELLED;
      if (isStopped()) return task ? { ...turn, inMs: 1 } : STOPPING;
      return Date.now() >= until - 1 ? turn : undefined;
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', end);
      this.#waiters.delete(waiter);
    }
  }

  async #pass(waiter: Waiter, isPaused: boolean, maxWaitMs: number, signal: AbortSignal): Promise<Turn | undefined> {
    const { served, arrival } = waiter;
    const { name, contract } = served.activity;
    const { at, task, onWait } = arrival;
    const { fairness, priority: usual = DEFAULT_PRIORITY } = served.limits ?? {};
    const limits = isPaused
      ? [pauseOf(name)]
      : [...this.#rekeyed.of(name, Date.now()), ...(served.limits?.limits ?? [])];
    const { digestOf, keysOf } = await keyReader();
    const pointers = [...limits.map(({ key }) => key), fairness].filter((pointer) => pointer !== undefined);
    const keys = pointers.length > 0 ? await keysOf(arrival.input, contract, pointers) : [];
    const keyAt = (pointer: string | undefined): string | undefined =>
      pointer && digestOf(`${keys[pointers.indexOf(pointer)]}${pointer}`);
    const server = limits.length > 0 ? await this.#connect() : undefined;
    const refusal = server && !task ? await this.#outage() : undefined;
    if (refusal) return refusal;

    const stages = limits.map((limit) => [limit.kind, this.#stageOf(limit, keyAt(limit.key), server)] as const);
    const local = task?.isHeld ? [['concurrency', this.#concurrencyOf(served)] as const] : [];
    const holdMs = Math.floor(Math.min(Math.max(maxWaitMs, 0), task ? LONG_HOLD_MS : Number.MAX_SAFE_INTEGER));
    const priority = arrival.priority ?? usual;
    const claim = { at, priority, tenant: keyAt(fairness), call: task && digestOf(task.id), holdMs };
    this.#open += 1;
    const places = new Places(this.#parts, claim, () => this.#close());
    let waitsFor = 'its turn';
    let awayMs: number | undefined;
    for (const [kind, stage] of [...stages, ...local]) {
      waiter.limit = kind;
      waitsFor = stage.phrase;
      onWait?.(waitsFor);
      awayMs = await places.pass(stage, signal);
      if (signal.aborted || awayMs !== undefined) break;
    }
    if (awayMs === undefined) await places.settle(signal);
    if (awayMs === undefined && !signal.aborted && !places.isLost) return places;

    const guessMs = awayMs ?? Math.max((Date.now() - at) / 4, AWAY_MS.least);
    const inMs = isPaused || awayMs === undefined ? Math.min(guessMs, AWAY_MS.most) : awayMs;
    const isComingBack = !arrival.signal.aborted && isPaused === this.isPaused(name);
    places.giveUp(isComingBack ? Math.ceil(inMs) : undefined);
    return awayMs === undefined && !signal.aborted ? undefined : { waitsFor, inMs };
  }

  /** A task shows that Temporal is there. Any other call is refused at once if it is not. */
  async #outage(): Promise<Failure | undefined> {
    const { temporal } = this.#parts;
    if (temporal.state !== 'connected') await temporal.awaitFirstTry();
    if (temporal.state === 'connected') return undefined;
    const { failure } = temporal.link!;
    return { ...failure, message: `the activity's limits are kept in Temporal, and ${failure.message}` };
  }

  #stageOf(limit: Barrier, key: string | undefined, server: LimitServer | undefined): Stage {
    const shard = shardsOf(limit)[key === undefined ? 0 : Buffer.from(key, 'base64url')[0]! % SHARDS[limit.kind]]!;
    const start = (): Session =>
      new Session(ruleOf(limit), server?.transportTo(shard) ?? inMemory(), (error) => server?.noteError(error));
    const phrase = limit.kind === 'pause' ? pausePhrase(limit.owner) : phraseOf(limit as Limit);
    return { phrase, session: remember(this.#sessions, shard, start), key: key ?? '' };
  }

  /** In its pool's queue a call's time would run, and no call could overtake another. */
  #concurrencyOf({ plugin }: Served): Stage {
    const { name } = plugin;
    const start = (): Session => {
      const send = inMemory();
      const rule = (): Rule => {
        const { bounds, stats } = this.#parts.registry.entries.find((each) => each.name === name)?.running ?? plugin;
        return { calls: bounds.concurrency + stats.waitingForHooks };
      };
      return new Session(
        rule(),
        (sync) => send({ ...sync, rule: rule() }),
        () => {},
      );
    };
    const session = remember(this.#sessions, `concurrency/${name}`, start);
    return { phrase: `the concurrency of the plugin ${name}`, session, key: '', isLocal: true };
  }

  #declared(): Limit[] {
    const all = this.#parts.registry.served.flatMap(({ limits }) => limits?.limits ?? []);
    return [...new Map(all.map((limit) => [nameOf(limit), limit])).values()];
  }

  #connect(): Promise<LimitServer | undefined> {
    const { temporal, settings, log } = this.#parts;
    const connect = async (): Promise<LimitServer | undefined> => {
      const link = await temporal.linked;
      return link && new (await import('./server.ts')).LimitServer(link, settings.service, log);
    };
    return (this.#server ??= connect());
  }

  #review(): void {
    for (const { review } of this.#waiters) review();
  }

  #close(): void {
    this.#open -= 1;
    if (this.#open === 0) for (const resolve of this.#onIdle.splice(0)) resolve();
  }
}

const keyReader = lazy(() => import('./keys.ts'));

function pauseOf(activity: string): Barrier {
  return { kind: 'pause', owner: activity, isOfPlugin: false, calls: 0 };
}

function nameOf({ kind, isOfPlugin, owner }: Barrier): string {
  return `${kind}/${isOfPlugin ? 'plugin' : 'activity'}/${idPart(owner)}`;
}

function shardsOf(limit: Barrier): string[] {
  const name = nameOf(limit);
  return limit.key === undefined
    ? [name]
    : Array.from({ length: SHARDS[limit.kind] }, (_, shard) => `${name}/${shard}`);
}

function ruleOf({ calls, perMs }: Barrier): Rule {
  return { calls, perMs };
}

/** What a call that waits has settled on. A limit's numbers may change under it. */
function signatureOf(served: Served | undefined): string | undefined {
  return served && JSON.stringify(served.limits?.limits.map((limit) => [nameOf(limit), limit.key]) ?? []);
}

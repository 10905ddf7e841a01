import { setTimeout as sleep } from 'node:timers/promises';
import type { WorkflowStartOptions } from '@temporalio/client';
import { type Failure, isFailure, type Outcome } from '../envelope/failure.ts';
import type { Activity } from '../plugins/plugin.ts';
import { StateDisk, type Storage } from '../store/state-disk.ts';
import { Dispatcher } from './dispatcher.ts';
import type { DurableCalls, DurableRequest } from './durable/calls.ts';
import type { HookBinder } from './hooks.ts';
import { Loader } from './loading/loader.ts';
import { Registry } from './registry.ts';
import type { HostContext } from './running-plugin.ts';
import type { TemporalLink } from './temporal-link.ts';

export interface Readiness {
  readonly ready: boolean;
  readonly state: 'loading' | 'serving' | 'stopping';
  readonly temporal: 'connected' | 'disconnected' | 'off';
  /** The plugins that are refused. They do not make the host unready. */
  readonly refused: readonly string[];
  /** Nor do these, since a roll-out resyncs flows only once its hosts are ready. */
  readonly staleFlows: readonly StaleFlow[];
  /** Set while the state folder lacks room. Strangers can fill the quota of uploads, so only `full` makes it unready. */
  readonly storage?: Storage;
}

/** An active flow that does not run what this host's file says. */
export interface StaleFlow {
  readonly flow: string;
  readonly file: 'changed' | 'refused' | 'removed';
}

/** What the flows of a host add to its readiness. */
export interface FlowsHealth {
  /** They have yet to read their state from Temporal. */
  readonly isCatchingUp: boolean;
  readonly stale: readonly StaleFlow[];
}

/** How long a stopping host tries to tell Temporal of the attempts that it gave up. */
const LAST_WORDS_MS = 5000;

const NO_TEMPORAL: Failure = {
  code: 'temporal-unavailable',
  message: 'this host has no Temporal, so it takes only direct calls',
};

/** A host without its faces: plugins, the way to their handlers, and the link to Temporal. */
export class Core {
  readonly context: HostContext;
  readonly registry = new Registry();
  readonly dispatcher: Dispatcher;
  readonly loader: Loader;
  readonly disk: StateDisk;
  /** Asked in order for what is bound to a hook. */
  readonly hookBinders: HookBinder[] = [];
  link: TemporalLink | undefined;
  /** Resolves with `link` once `connect` has made it, which may be after the first load has begun. */
  readonly linked: Promise<TemporalLink | undefined>;
  #onLinked: (link: TemporalLink | undefined) => void = () => {};
  #durable: DurableCalls | undefined;
  readonly #flowsHealth: () => FlowsHealth | undefined;

  constructor(context: HostContext, flowsHealth: () => FlowsHealth | undefined = () => undefined) {
    this.context = context;
    this.#flowsHealth = flowsHealth;
    this.dispatcher = new Dispatcher(this.registry, context.metrics, context.tracer);
    this.loader = new Loader(context, this.registry);
    this.disk = new StateDisk(context.settings, context.metrics.exceeded);
    this.linked = new Promise((resolve) => (this.#onLinked = resolve));
  }

  get readiness(): Readiness {
    const state = this.dispatcher.isStopping ? 'stopping' : this.registry.isLoaded ? 'serving' : 'loading';
    const reach = this.link?.capabilities ? 'connected' : 'disconnected';
    const temporal = this.context.settings.temporal === false ? 'off' : reach;
    const refused = this.registry.entries.filter(({ problems }) => problems.length > 0).map(({ name }) => name);
    const flows = this.#flowsHealth();
    const storage = this.disk.shortage;
    return {
      ready: state === 'serving' && temporal !== 'disconnected' && !flows?.isCatchingUp && storage !== 'full',
      state,
      temporal,
      refused,
      staleFlows: flows?.stale ?? [],
      storage,
    };
  }

  /** Starts the link to Temporal, if the host has one. No task is taken until `loaded` resolves. */
  connect(loaded: Promise<void>): Promise<void> {
    return this.#connect(loaded).finally(() => this.#onLinked(this.link));
  }

  async #connect(loaded: Promise<void>): Promise<void> {
    const { temporal, service } = this.context.settings;
    if (temporal === false) return;
    const { TemporalLink } = await import('./temporal-link.ts');
    const { DurableCalls } = await import('./durable/calls.ts');
    this.link = new TemporalLink(this.context, this.registry, this.dispatcher);
    this.#durable = new DurableCalls(this.link, service);
    this.link.start(loaded);
  }

  /** For a request that needs Temporal, and may have come before the host's first connection. */
  async awaitFirstTry(): Promise<void> {
    const link = await this.linked;
    await link?.tried;
  }

  /** A durable call. Without Temporal it fails: it is never run as a direct call instead. */
  async run(activity: Activity, request: DurableRequest, signal?: AbortSignal): Promise<Outcome> {
    const attributes = { 'riser.activity': activity.name, 'riser.key': request.key };
    const span = this.context.tracer?.serve(`StartActivity:${activity.name}`, request.trace, attributes);
    const traced = span ? { ...request, trace: span.trace } : request;
    const outcome = (await this.#durable?.run(activity, traced, signal)) ?? NO_TEMPORAL;
    span?.end(isFailure(outcome) ? outcome : undefined);
    return outcome;
  }

  async runWorkflow(type: string, options: WorkflowStartOptions, signal?: AbortSignal): Promise<Outcome> {
    return this.#durable?.runWorkflow(type, options, signal) ?? NO_TEMPORAL;
  }

  async awaitWorkflow(id: string, signal?: AbortSignal): Promise<Outcome> {
    return this.#durable?.awaitWorkflow(id, signal) ?? NO_TEMPORAL;
  }

  /** Ends intake, tells handlers, lets calls finish for the drain time, fails the rest, and tears every plugin down. */
  async stop(drainMs = this.context.settings.drainMs): Promise<void> {
    this.dispatcher.isStopping = true;
    const answered = this.link?.stopPolling();
    await this.loader.close();
    const plugins = this.registry.running;
    for (const plugin of plugins) plugin.announceStop();

    const drained = Promise.all([answered, this.#durable?.idle(), ...plugins.map((plugin) => plugin.idle())]);
    await within(drainMs, drained);
    const stopping = { code: 'stopping', message: 'the host stopped before the handler finished' } as const;
    for (const plugin of plugins) plugin.cancelAll(stopping);

    await Promise.all([within(LAST_WORDS_MS, this.link?.close()), ...plugins.map((plugin) => plugin.close())]);
    await this.#durable?.idle();
  }
}

/** Waits for some work, but no longer than this. */
export async function within(ms: number, work: Promise<unknown> | undefined): Promise<void> {
  const done = new AbortController();
  await Promise.race([work, sleep(ms, undefined, { signal: done.signal }).catch(() => {})]);
  done.abort();
}

import { CallError } from '../common/failure.ts';
import { Refusal } from '../common/problem.ts';
import { within } from '../common/timers.ts';
import type { Flows } from '../flows/flows.ts';
import type { HttpServer } from '../host/http/port.ts';
import type { Served } from '../host/registry.ts';
import type { Supervision } from '../host/running-plugin.ts';
import { BacklogReader } from '../operations/backlogs.ts';
import { activityListing, pluginListing, withPause } from '../operations/listings.ts';
import { QueueGuard } from '../operations/queue-guard.ts';
import { reloadOnCommand } from '../operations/reload.ts';
import { RemovalGuard } from '../operations/removals.ts';
import { StoreGuard } from '../operations/store-guard.ts';
import { StoreHealth } from '../operations/store-health.ts';
import { ThreadBudget } from '../plugins/threads/thread-budget.ts';
import type { ActivityListing, PluginListing, Readiness, StoreStatus } from '../resources/listings.ts';
import { type HostOptions, resolveSettings } from '../settings/settings.ts';
import { Telemetry } from '../telemetry/telemetry.ts';
import { keepTicksQuick } from './engine.ts';
import { BackplaneOnDemand, FlowsOnDemand, WorkflowsOnDemand } from './features.ts';
import { keepSweeping } from './sweeping.ts';
import { type Parts, stopPlugins, type Surroundings, wire } from './wiring.ts';

const READY_WITHIN_MS = 2000;

export interface StartOptions extends HostOptions {
  /** Reload a plugin whenever one of its files is saved. */
  watch?: boolean;
  /** While watching, keep the files of `riser types` up to date. */
  types?: boolean;
}

export interface HostCallOptions {
  /** For each attempt. Default: the activity's `startToClose`. */
  timeoutMs?: number;
  idempotencyKey?: string;
  /** Cancels a direct call. A durable one goes on, and only the waiting ends. */
  signal?: AbortSignal;
}

/** A running host: the features that it adds to the parts of `wire`, its start and its stop. */
export class Host {
  /**
   * Resolves when loading has ended and Temporal, if the host has one, is connected. If the host finds only then that it
   * must not take its queue, it stops, and this rejects.
   */
  readonly ready: Promise<void>;
  readonly #parts: Parts;
  readonly #telemetry: Telemetry;
  readonly #queue: QueueGuard;
  readonly #storeHealth: StoreHealth;
  readonly #storeGuard: StoreGuard;
  readonly #flows: FlowsOnDemand;
  readonly #backplane: BackplaneOnDemand;
  readonly #backlogs: BacklogReader;
  readonly #started: Promise<void>;
  #http: HttpServer | undefined;
  #watcher: { close(): Promise<void> } | undefined;
  #stopped: Promise<void> | undefined;
  /** Only a host that its own program calls needs decoders on the main thread. */
  #values: Promise<typeof import('./values.ts')> | undefined;

  private constructor(context: Surroundings, telemetry: Telemetry, options: StartOptions) {
    const parts = wire(context, {
      hookBinders: () => [this.#flows.started?.hookBinder, this.#backplane.hookBinder].flatMap((each) => each ?? []),
      queueGate: () => ({
        admit: async (server) => (await this.#queue.admit(server)) && this.#storeGuard.admit(server),
        takesActivities: this.#queue.takesActivities,
      }),
      checks: [(...given) => workflows.check(...given)],
      jointChecks: [(...given) => removals.check(...given), (claimants) => this.#queue.check(claimants)],
    });
    const workflows: WorkflowsOnDemand = new WorkflowsOnDemand(parts);
    const removals: RemovalGuard = new RemovalGuard(parts);
    this.#parts = parts;
    this.#queue = new QueueGuard(parts);
    this.#storeHealth = new StoreHealth(parts);
    this.#storeGuard = new StoreGuard(parts, this.#storeHealth);
    this.#telemetry = telemetry;
    this.#backplane = new BackplaneOnDemand({ ...parts, readiness: this.#readiness });
    this.#flows = new FlowsOnDemand(parts);
    for (const part of [workflows, removals, this.#backplane, this.#flows]) parts.loader.onLoaded(() => part.follow());
    this.#backlogs = new BacklogReader({ ...parts, hasFlows: () => this.#flows.started !== undefined });
    telemetry.watch({ ...parts, readiness: this.#readiness, backlogs: this.#backlogs });
    keepSweeping(parts, () => this.#flows.started);
    this.#started = this.#start(options);
    this.ready = this.#started.then(
      async () => {
        await this.#unlessRefused(parts.temporal.link?.connected).catch(async (refusal: unknown) => {
          await this.stop();
          throw refusal;
        });
        await this.#flows.settled;
        await this.#flows.started?.ready;
        this.#backplane.markServing();
        const { listed, entries } = parts.registry;
        parts.log.info({ activities: listed.length, plugins: entries.length }, 'ready');
      },
      // `start` reports the failure, and gives nobody a host to wait on.
      () => {},
    );
    void this.#watchStore();
  }

  /** Resolves once the plugins are loaded and the port is open. Temporal may still be unreachable: see `ready`. */
  static async start(options: StartOptions = {}, supervision?: Supervision): Promise<Host> {
    keepTicksQuick();
    const settings = resolveSettings(options);
    const telemetry = await Telemetry.open(settings, supervision !== undefined);
    if (supervision?.afterCrash) telemetry.context.log.error('%s', supervision.afterCrash);
    const threads = new ThreadBudget(settings.budgets, () => noteShortage(settings.budgets.threads, telemetry.context));
    const host = new Host({ settings, ...telemetry.context, supervision, threads }, telemetry, options);
    try {
      await host.#started;
    } catch (error) {
      await host.#shutDown();
      throw error;
    }
    return host;
  }

  /** The operator's port, unless the host has none. */
  get url(): string | undefined {
    return this.#http?.url;
  }

  /** The port of the platform's direct runtime, if it is open. */
  get grpcPort(): number | undefined {
    return this.#backplane.grpcPort;
  }

  /** A direct call: one attempt in this host. Rejects with a `CallError`. */
  async call<Output = unknown>(name: string, input?: unknown, options: HostCallOptions = {}): Promise<Output> {
    const { timeoutMs, idempotencyKey: key, signal } = options;
    const { bytesOf, valueOf } = await (this.#values ??= import('./values.ts'));
    const served = this.#resolve(name);
    const request = {
      input: bytesOf(input, served.activity),
      timeoutMs,
      origin: key === undefined ? undefined : { key },
    };
    return valueOf(await this.#parts.dispatcher.call(served, request, signal), served.activity);
  }

  /** A durable call: through Temporal, with retries. Rejects with a `CallError`. */
  async run<Output = unknown>(name: string, input?: unknown, options: HostCallOptions = {}): Promise<Output> {
    const { timeoutMs, idempotencyKey: key, signal } = options;
    const { valueOf, writtenFor } = await (this.#values ??= import('./values.ts'));
    const { activity } = this.#resolve(name);
    const outcome = await this.#parts.temporal.run(
      activity,
      { ...writtenFor(activity, input), timeoutMs, key },
      signal,
    );
    signal?.throwIfAborted();
    return valueOf(outcome, activity);
  }

  async activities(): Promise<ActivityListing[]> {
    return this.#parts.registry.listed.map((served) => withPause(this.#parts, activityListing(served)));
  }

  async plugins(): Promise<PluginListing[]> {
    const { registry, metrics } = this.#parts;
    return registry.entries.map((entry) => pluginListing(entry, metrics));
  }

  /** Loads the project again without losing a call, and gives the plugins as they then stand. */
  async reload(): Promise<PluginListing[]> {
    if (!this.#stopped) await reloadOnCommand(this.#parts);
    return this.plugins();
  }

  /** Drains and stops the host. Calling it again gives the same promise. */
  stop(): Promise<void> {
    const { log } = this.#parts;
    if (!this.#stopped) log.info('stopping');
    return (this.#stopped ??= this.#shutDown().then(() => log.info('stopped')));
  }

  readonly #readiness = (): Readiness => {
    const { lifeCycle, registry, temporal } = this.#parts;
    const flows = this.#flows.started;
    const state = lifeCycle.state === 'loading' || lifeCycle.state === 'serving' ? lifeCycle.state : 'stopping';
    return {
      ready: state === 'serving' && temporal.state !== 'disconnected' && !flows?.isCatchingUp,
      state,
      temporal: temporal.state,
      refused: registry.entries.filter(({ problems }) => problems.length > 0).map(({ name }) => name),
      staleFlows: flows?.stale ?? [],
      storage: this.#storeStatus().problems[0]?.kind,
    };
  };

  readonly #storeStatus = (): StoreStatus => ({
    name: this.#parts.store.name,
    problems: [...this.#storeHealth.problems, ...this.#storeGuard.problems],
  });

  #unlessRefused(work: Promise<void> | undefined): Promise<void> {
    return Promise.race([this.#queue.refused, this.#storeGuard.refused, work]);
  }

  /** The parts start side by side, and all have ended before a failure of one is reported. */
  async #start(options: StartOptions): Promise<void> {
    const loaded = this.#load(options);
    const parts = [loaded, this.#listen(), this.#backplane.listen(), this.#parts.temporal.connect(loaded)];
    await Promise.allSettled(parts);
    await Promise.all(parts);
    const { settings, temporal } = this.#parts;
    // A host that will be refused must not join the platform first.
    if (this.#queue.isNeeded || (settings.strict && settings.platform.consul))
      await this.#unlessRefused(temporal.link?.tried);
    await this.#backplane.join();
  }

  /** A bucket's client takes a while to load, so the store is first tried once the host is ready, or is late. */
  async #watchStore(): Promise<void> {
    await this.#started.catch(() => {});
    await within(
      READY_WITHIN_MS,
      this.ready.catch(() => {}),
    );
    setImmediate(() => void this.#storeHealth.watch(this.#parts.lifeCycle.stopping));
  }

  async #load({ watch, types = false }: StartOptions): Promise<void> {
    const { loader, registry, settings } = this.#parts;
    const loaded = loader.load(true);
    if (watch) {
      const { watchProject } = await import('./watch.ts');
      this.#watcher = await watchProject(this.#parts, types);
    }
    await loaded;
    // A save may have come between the load's reading of a file and the watcher's first look at it.
    if (watch) await loader.load(false);
    const problems = registry.entries.flatMap(({ problems, running }) =>
      // A source that is down is not the roll-out's fault, as long as its last learned contract serves.
      problems.filter(({ outage }) => !(outage && running)),
    );
    problems.push(...(this.#flows.started?.files.flatMap((file) => file.problems) ?? []));
    if (settings.strict && problems.length > 0) throw new Refusal(problems);
  }

  async #listen(): Promise<void> {
    const { settings, log } = this.#parts;
    if (settings.port === false) return;
    const { listen } = await import('../api/http/server.ts');
    const flows = async (): Promise<Flows | undefined> => {
      if (this.#parts.temporal.state === 'connected') await this.#flows.settled;
      return this.#flows.started;
    };
    const { manifests } = this.#backplane;
    const added = {
      readiness: this.#readiness,
      storeStatus: this.#storeStatus,
      flows,
      manifests,
      backlogs: this.#backlogs,
    };
    this.#http = await listen({ ...this.#parts, ...added }, settings.port);
    log.info({ url: this.#http.url }, 'listening');
  }

  /** The port stays open to the end, so that callers and probes are told that the host is stopping. */
  async #shutDown(): Promise<void> {
    // The platform stops sending calls before the host stops taking them.
    if (this.#backplane.hasJoined) await this.#backplane.leave();
    this.#parts.lifeCycle.advanceTo('draining');
    // A run's next step needs the plugins, so flows drain first.
    const flows = this.#flows.started;
    const stopped = flows ? flows.drain().then((leftMs) => stopPlugins(this.#parts, leftMs)) : stopPlugins(this.#parts);
    await Promise.all([this.#watcher?.close(), stopped]);
    await Promise.all([this.#backplane.close(), this.#http?.close(), this.#flows.close()]);
    await this.#telemetry.close();
  }

  #resolve(name: string): Served {
    const served = this.#parts.dispatcher.resolve(name);
    if ('code' in served) throw new CallError(served);
    return served;
  }
}

function noteShortage(threads: number, { log, metrics }: Telemetry['context']): void {
  metrics.exceeded.add('threads');
  log.warn('a plugin is waiting for a thread, since all %d are busy; give the host more memory, or add hosts', threads);
}

export function startHost(options?: StartOptions): Promise<Host> {
  return Host.start(options);
}

import { setTimeout as sleep } from 'node:timers/promises';
import { CallError, type Failure, type FailureCode } from '../common/failure.ts';
import { excessOf } from '../temporal/id-limit.ts';
import { idPart, serviceBehind } from '../temporal/names.ts';
import { describeQueue } from '../temporal/requests.ts';
import { type Capabilities, reasonOf, TemporalServer } from '../temporal/server.ts';
import { installRuntime, type RunningWorker, SideWorkers } from '../temporal/workers.ts';
import { startActivityWorker, type WorkerParts } from './attempts/activity.ts';
import { Admission } from './attempts/admission.ts';
import { CallWorker } from './durable/call-worker.ts';
import { moveCall } from './durable/moves.ts';
import { routeCommands } from './lanes/commands.ts';
import { Lanes } from './lanes/lanes.ts';
import { Pauses } from './pauses.ts';
import type { HostContext } from './running-plugin.ts';

const CHECK_MS = { connected: 2000, disconnected: 500 };
const REMIND_MS = 30_000;

/** A server that is started together with the host gets this long to come up. */
const GRACE_MS = 3000;

/** How much longer the names of side queues and the fixed ids are, and the names of a worker's sticky queues. */
const ADDED_TO = { service: 50, identity: 33 };

/** Decides whether the host takes tasks from its queue, and of which kinds. */
export interface QueueGate {
  /** Asked before any worker starts. After false, none ever does. */
  admit(server: TemporalServer): Promise<boolean>;
  readonly takesActivities: boolean;
}

export interface LinkParts extends HostContext, Pick<WorkerParts, 'registry' | 'dispatcher'> {
  /** Gives the code of Riser's own workflows. */
  readonly ownBundle: () => Promise<string>;
  readonly queueGate?: () => QueueGate;
}

/** Keeps the host's workers running on Temporal for as long as it lives, and knows whether the server can be reached. */
export class TemporalLink {
  readonly server: TemporalServer;
  readonly admission: Admission;
  readonly sideWorkers: SideWorkers;
  readonly pauses: Pauses;
  readonly lanes: Lanes;
  readonly ownBundle: LinkParts['ownBundle'];
  readonly #callWorker: CallWorker;
  /** Set while the server answers and the workers run. */
  capabilities: Capabilities | undefined;
  /** Why it is not connected. */
  error: string | undefined = 'not connected yet';
  /** The last reason that it was not, which stays once it is. */
  lastError: { readonly message: string; readonly at: string } | undefined;
  /** Resolves at the first connection. */
  readonly connected: Promise<void>;
  /** Resolves at the first connection, or once it is fair to say that there is none. */
  readonly tried: Promise<void>;
  readonly #madeAt = performance.now();
  readonly #context: LinkParts;
  readonly #stopping = new AbortController();
  #failure: Failure | undefined;
  #onConnected = (): void => {};
  #onTried = (): void => {};
  #worker: RunningWorker | undefined;
  #watching: Promise<void> | undefined;
  #warnedAt = 0;
  readonly #move: WorkerParts['move'] = (info) => moveCall(this.server, this.lanes, info);

  constructor(context: LinkParts) {
    installRuntime(context.log, context.settings.service);
    this.server = new TemporalServer(context.settings, {
      files: context.files,
      name: context.store.name,
      laneOf: (activity) => this.lanes.laneOf(activity),
    });
    this.admission = new Admission(context.registry, context);
    this.pauses = new Pauses(this.server, context.settings.service, context.log);
    this.sideWorkers = new SideWorkers(this.server, context.log);
    const { service } = context.settings;
    const laneParts = { ...context, service, server: this.server, admission: this.admission, move: this.#move };
    this.lanes = new Lanes(laneParts, (activity) => this.pauses.has(activity));
    this.pauses.onChange(() => this.lanes.regroup());
    const onSchedule = routeCommands(this.lanes);
    this.#callWorker = new CallWorker(this.server, this.sideWorkers, service, context.ownBundle, onSchedule);
    this.connected = new Promise((resolve) => (this.#onConnected = resolve));
    this.tried = new Promise((resolve) => (this.#onTried = resolve));
    this.ownBundle = context.ownBundle;
    this.#context = context;
  }

  /** The answer to a request that needs Temporal while it is not connected. The host keeps trying, so it is retryable. */
  get failure(): Failure {
    const message = `Temporal at ${this.server.address} cannot be reached: ${this.error}`;
    return this.#failure ?? { code: 'temporal-unavailable', message, retryAfterMs: 1000 };
  }

  /** Connects now, and polls for tasks once `loaded` resolves. */
  start(loaded: Promise<void>): void {
    this.#watching = this.#watch(loaded).finally(this.#onTried);
  }

  /** Ends polling, and resolves when every task that was taken has been answered. */
  async stopPolling(): Promise<void> {
    this.#stopping.abort();
    this.#worker?.stop();
    await Promise.all([this.#worker?.stopped.catch(() => {}), this.lanes.stop(), this.sideWorkers.stop()]);
  }

  async close(): Promise<void> {
    await this.server.close();
    await this.#watching;
    await this.stopPolling();
  }

  async #watch(loaded: Promise<void>): Promise<void> {
    const { signal } = this.#stopping;
    // The host reports a load that fails, and then stops.
    const hasLoaded = loaded.then(
      () => true,
      () => false,
    );
    while (!signal.aborted) {
      try {
        const capabilities = await this.server.describe();
        if (!(await hasLoaded) || signal.aborted) return;
        this.#refuseLongNames();
        await this.pauses.follow();
        const gate = this.#context.queueGate?.();
        if ((gate && !(await gate.admit(this.server))) || signal.aborted) return;
        if (gate?.takesActivities === false) this.#worker?.stop();
        else this.#worker ??= await this.#startWorker();
        this.lanes.allow(gate?.takesActivities !== false);
        await this.#callWorker.startIfNeeded(capabilities);
        await this.sideWorkers.keepUp();
        this.#up(capabilities);
        this.lanes.keepUp();
      } catch (error) {
        if (!signal.aborted)
          this.#down(reasonOf(error), (error instanceof CallError ? error : this.server.failureOf(error)).code);
      }
      await sleep(this.capabilities ? CHECK_MS.connected : CHECK_MS.disconnected, undefined, { signal }).catch(
        () => {},
      );
    }
  }

  async #startWorker(): Promise<RunningWorker> {
    const { server, admission } = this;
    const { service } = this.#context.settings;
    await this.#refuseSideQueue(service);
    const worker = await startActivityWorker({ ...this.#context, service, server, admission, move: this.#move });
    void worker.stopped
      .catch((error: unknown) => this.#down(`the worker failed: ${reasonOf(error)}`, 'temporal-error'))
      .then(() => (this.#worker = undefined));
    return worker;
  }

  #refuseLongNames(): void {
    const { idLimit, identity } = this.server;
    const { service } = this.#context.settings;
    const message =
      excessOf('--service', idPart(service), idLimit, ADDED_TO.service) ??
      (idLimit.unit === 'bytes' && excessOf(`the host's name ${identity}`, identity, idLimit, ADDED_TO.identity));
    if (message) throw new CallError({ code: 'temporal-error', message });
  }

  /** `orders.flows` is a queue like any other, unless hosts of `orders` are there, whose tasks this one would take. */
  async #refuseSideQueue(queue: string): Promise<void> {
    const owner = serviceBehind(queue);
    if (owner === undefined) return;
    const { pollers } = await describeQueue(this.server, owner, 'activity', false);
    if (!pollers.some(({ identity }) => identity?.startsWith(`${owner}-`))) return;
    const message = `the hosts of the service "${owner}" use the queue "${queue}"; give one of the two another --service`;
    throw new CallError({ code: 'temporal-error', message });
  }

  #up(capabilities: Capabilities): void {
    const { address, namespace } = this.server;
    if (!this.capabilities) this.#context.log.info({ address, namespace }, 'connected to Temporal');
    this.capabilities = capabilities;
    this.error = undefined;
    this.#warnedAt = 0;
    this.#onConnected();
    this.#onTried();
  }

  #down(reason: string, cause: FailureCode): void {
    // The SDK's native connection does not give gRPC's statuses.
    const hasAnswered = cause !== 'temporal-unavailable' && cause !== 'internal';
    const lead = `Temporal at ${this.server.address} ${hasAnswered ? 'answers, but cannot be used' : 'cannot be reached'}`;
    const code = hasAnswered ? 'temporal-error' : 'temporal-unavailable';
    this.capabilities = undefined;
    this.error = reason;
    this.#failure = { code, message: `${lead}: ${reason}`, retryAfterMs: 1000 };
    this.lastError = { message: reason, at: new Date().toISOString() };
    if (performance.now() - this.#madeAt >= GRACE_MS) this.#onTried();
    if (Date.now() - this.#warnedAt < REMIND_MS) return;
    this.#warnedAt = Date.now();
    this.#context.log.warn('%s, so the host keeps trying: %s', lead, reason);
  }
}

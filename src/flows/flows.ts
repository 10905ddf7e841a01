import { setMaxListeners } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { formatProblem } from '../common/problem.ts';
import { type Core, type FlowsHealth, type StaleFlow, within } from '../host/core.ts';
import type { HookBinder } from '../host/hooks.ts';
import type { FiredRun } from '../resources/flows.ts';
import type { Schema } from '../schema/contract.ts';
import { auditOf } from '../store/audit.ts';
import { FileStore } from '../store/files.ts';
import { flowQueueOf } from '../temporal/queues.ts';
import { refuse, serverOf } from '../temporal/requests.ts';
import { LifeCycle, type Order, type Performed, programOf } from './activation/commands.ts';
import { fire, type Firing } from './activation/fire.ts';
import { Listeners } from './activation/listeners.ts';
import { staleFlows, type Standing } from './activation/listings.ts';
import { isHeld, Reconciler } from './activation/reconciler.ts';
import { FlowSchedules } from './activation/schedules.ts';
import { type State, StateStore } from './activation/state.ts';
import { compileProject, type FlowFile } from './compiler/project.ts';
import { textOf } from './json.ts';
import { Holders } from './leases/holders.ts';
import { readSecret } from './public/auth.ts';
import { PublicPort } from './public/port.ts';
import { Router } from './public/router.ts';
import { cachedFlowBundle, flowActivities, outputKeeper } from './runs/recorded/activities.ts';
import { flowEnds } from './runs/run-ends.ts';
import { Runs } from './runs/runs.ts';
import { keepSweeping } from './runs/sweeper.ts';
import { ValueStore } from './runs/value-store.ts';
import { parkedFormsEndpoint } from './triggers/form/parked.ts';
import { Part } from './triggers/route/part.ts';
import type { TriggerName, Services } from './triggers/trigger.ts';

/** How long a stopping host waits for the undos of the runs that it has given up. */
const UNDO_MS = 2000;

/** The SDK's own default. */
const WORKFLOW_TASKS_AT_ONCE = 40;

const STALE_WARNINGS: Readonly<Record<StaleFlow['file'], string>> = {
  changed: 'the flow %s is stale: its file has changed, and its triggers run the version before',
  refused: 'the flow %s is stale: its file is refused, and its triggers run the version before',
  removed: 'the flow %s is stale: this host has no file for it, and its triggers still listen',
};

/** The parts that only a host with Temporal has. */
interface Linked {
  readonly states: StateStore;
  readonly lifeCycle: LifeCycle;
  readonly reconciler: Reconciler;
}

/** The flows of one host: its files, its listeners and its worker, kept in line with the state in Temporal. */
export class Flows {
  /** Resolves once the host listens for all that is active. */
  readonly ready: Promise<void>;
  files: readonly FlowFile[] = [];
  readonly #core: Core;
  readonly #port: PublicPort;
  readonly #store: FileStore;
  readonly #valueStore: ValueStore;
  readonly #runs: Runs;
  readonly #listeners: Listeners;
  readonly #hooks = new Map<string, HookBinder>();
  readonly #stopping = new AbortController();
  readonly #inTurn = pLimit(1);
  #state: State | undefined;
  #stale: readonly StaleFlow[] = [];
  #hasFiles = false;
  #temporal: Linked | undefined;
  #onReady = (): void => {};

  private constructor(core: Core) {
    const { settings, log } = core.context;
    const router = new Router();
    const secret = (reference: string): string => readSecret(reference, settings);
    this.ready = new Promise((resolve) => (this.#onReady = resolve));
    this.#core = core;
    this.#port = new PublicPort(settings, router, core.context.metrics.exceeded);
    this.#store = new FileStore(settings, () => core.link?.server.namespace ?? '', core.disk);
    this.#valueStore = new ValueStore(this.#store);
    this.#runs = new Runs(core, this.#valueStore);
    const stopping = this.#stopping.signal;
    setMaxListeners(0, stopping);
    const holders = new Holders(core, stopping, (place) => this.#isHeld(place));
    const limits = { store: this.#store.dir, maxContainers: settings.budgets.containers };
    const partOf: Services['partOf'] = (part, schema, more) =>
      new Part({ part, schema: schema as Schema, ...limits, ...more });
    const services = { core, log, router, files: this.#store, partOf, hooks: this.#hooks, secret, stopping, holders };
    this.#listeners = new Listeners(this.#runs, services);
    router.add(parkedFormsEndpoint(core));
  }

  static async start(core: Core): Promise<Flows> {
    const flows = new Flows(core);
    await flows.#start();
    return flows;
  }

  get standing(): Standing {
    const { service } = this.#core.context.settings;
    const schedules = this.#temporal?.reconciler.schedules;
    return {
      service,
      base: this.#port.base,
      files: this.files,
      state: this.#state,
      listeners: this.#listeners,
      schedules,
    };
  }

  get health(): FlowsHealth {
    return { isCatchingUp: this.#temporal !== undefined && !this.#state, stale: this.#stale };
  }

  /** Compiles the files against the contracts as they now are. What listens does not change. */
  async load(): Promise<void> {
    const { settings, log } = this.#core.context;
    const before = new Map(this.files.map((file) => [file.name, file]));
    this.files = compileProject(settings, this.#core.registry);
    this.#hasFiles = true;
    for (const { name: flow, program, problems } of this.files) {
      const old = before.get(flow);
      if (old && old.program?.version === program?.version && isDeepStrictEqual(old.problems, problems)) continue;
      for (const problem of problems) log.error({ flow, problem }, 'refused: %s', formatProblem(problem));
      for (const note of program?.notes ?? []) log.warn({ flow }, '%s', note);
      if (program) log.info({ flow, version: program.version }, 'flow compiled');
    }
    // A listener that lacked its secret may have it now.
    await this.#follow();
  }

  command(order: Order): Promise<Performed> {
    const perform = (): Promise<Performed> => this.#connected().lifeCycle.perform(order, this.files);
    return this.#audited(order.command, order.flows.join() || '*', perform, order.prune ? '--prune' : undefined);
  }

  fire(flow: string, firing: Firing): Promise<FiredRun> {
    return this.#audited('run', `${flow}/${firing.trigger}`, async () => {
      const program = programOf(flow, this.files);
      return fire(program, await this.#connected().states.current(), this.#runs, firing);
    });
  }

  /** Takes no more calls, lets the runs that this host holds end, and gives up the rest. Gives the drain time that is left. */
  async drain(): Promise<number> {
    const { drainMs } = this.#core.context.settings;
    const endsAt = Date.now() + drainMs;
    this.#core.dispatcher.isStopping = true;
    this.#port.refusal = { code: 'stopping', message: 'the host is stopping', retryAfterMs: 1000 };
    this.#stopping.abort();
    await within(drainMs, this.#runs.idle());
    this.#runs.abandon();
    await within(UNDO_MS, this.#runs.idle());
    return Math.max(endsAt - Date.now(), 0);
  }

  async close(): Promise<void> {
    this.#stopping.abort();
    await this.#inTurn(() => this.#listeners.follow([]));
    await this.#port.close();
  }

  async #start(): Promise<void> {
    const { settings, log } = this.#core.context;
    const link = await this.#core.linked;
    // Without Temporal nothing can be active, and the flows are only checked.
    if (!link) return this.#onReady();
    // What can fail comes first, so that a failed start leaves nothing behind and the next load can try again.
    const code = await cachedFlowBundle(settings.cacheDir);
    await this.#port.open();
    this.#core.dispatcher.keeperFor = outputKeeper(settings.service, this.#valueStore);
    log.info({ url: this.#port.url, routes: this.#port.base }, 'public port open');
    const slots = link.admission.slotsFor(flowQueueOf(settings.service));
    void link.sideWorkers.set('flows', {
      taskQueue: flowQueueOf(settings.service),
      workflowBundle: { code },
      activities: flowActivities(this.#core, this.#valueStore, this.#port.base, slots),
      sinks: flowEnds(this.#core, link).sinks,
      // A run whose host has died moves on after this.
      stickyQueueScheduleToStartTimeout: '2s',
      ...slots.workerOptions(WORKFLOW_TASKS_AT_ONCE),
    });
    this.#core.hookBinders.unshift(this.#hookBinder());

    const states = new StateStore(link.server, settings.service, (state) => this.#follow(state));
    const schedules = new FlowSchedules(link.server, settings.service, states, this.#listeners);
    const reconciler = new Reconciler(states, schedules, this.#listeners.services);
    this.#temporal = { states, reconciler, lifeCycle: new LifeCycle(states, this.#runs, this.#listeners, reconciler) };
    let lastError: string | undefined;
    void states.follow(this.#stopping.signal, ({ message }) => {
      if (link.capabilities && message !== lastError) log.warn('the state of the flows cannot be read: %s', message);
      lastError = message;
    });
    keepSweeping(this.#core.context, link, this.#store, this.#runs, this.#stopping.signal);
  }

  #follow(next?: State): Promise<void> {
    return this.#inTurn(async () => {
      const state = next ?? this.#state;
      if (!state || this.#stopping.signal.aborted || (next && next.change === this.#state?.change)) return;
      this.#core.loader.environment.withholdNamedIn(textOf(state));
      await this.#listeners.follow(state.activations);
      this.#state = state;
      this.#noteStale();
      if (next) this.#temporal?.reconciler.soon();
      if (!this.#stopping.signal.aborted) this.#port.refusal = undefined;
      this.#onReady();
    });
  }

  /** Warns once of each flow that has become stale. */
  #noteStale(): void {
    const before = this.#stale;
    this.#stale = this.#hasFiles ? staleFlows(this.files, this.#state) : [];
    for (const stale of this.#stale) {
      if (before.some((each) => isDeepStrictEqual(each, stale))) continue;
      const { flow, file } = stale;
      this.#core.context.log.warn({ flow, next: `riser resync ${flow}` }, STALE_WARNINGS[file], flow);
    }
  }

  /** Until the state is known, a hook is neither bound nor unbound. */
  #hookBinder(): HookBinder {
    const binderOf = async (hook: string): Promise<HookBinder | undefined> => {
      if (!this.#state) await this.#connected().states.current();
      return this.#hooks.get(hook);
    };
    return {
      route: async (call) => (await binderOf(call.hook))?.route(call),
      answer: async (call, signal) => (await binderOf(call.hook).catch(() => undefined))?.answer?.(call, signal),
    };
  }

  async #isHeld(place: TriggerName): Promise<boolean> {
    return isHeld(await this.#connected().states.current(), place);
  }

  #connected(): Linked {
    if (!this.#temporal)
      return refuse('temporal-unavailable', 'this host has no Temporal, which holds the state of flows');
    serverOf(this.#core);
    return this.#temporal;
  }

  #audited<T>(action: string, target: string, work: () => Promise<T>, note?: string): Promise<T> {
    if (this.#stopping.signal.aborted) refuse('stopping', 'the host is stopping');
    return auditOf(this.#core.context.settings).record({ action: `flow.${action}`, target, note }, work);
  }
}

import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { CallError, type Failure, refuse } from '../common/failure.ts';
import { formatProblem } from '../common/problem.ts';
import { within } from '../common/timers.ts';
import { inTurns } from '../common/turns.ts';
import type { HookBinder } from '../host/hooks.ts';
import type { HttpServer } from '../host/http/port.ts';
import { routeCommands } from '../host/lanes/commands.ts';
import type { LifeCycle } from '../host/life-cycle.ts';
import type { Registry } from '../host/registry.ts';
import type { PluginEnvironment } from '../plugins/config.ts';
import type { EventOutcome, FiredRun } from '../resources/flows.ts';
import type { StaleFlow } from '../resources/listings.ts';
import type { Schema } from '../schema/contract.ts';
import { search } from '../store/file-ids.ts';
import { flowQueueOf } from '../temporal/names.ts';
import type { PreparedRetry } from '../temporal/retries.ts';
import { type Firing, FlowCommands, type Order, type Performed, programOf } from './activation/commands.ts';
import { Listeners } from './activation/listeners.ts';
import { type FlowsSnapshot, staleFlows } from './activation/listings.ts';
import { isLeased, Reconciler } from './activation/reconciler.ts';
import { FlowSchedules } from './activation/schedules.ts';
import { activeTrigger, type State, StateStore, triggersOf } from './activation/state.ts';
import { type Waits, waitsOf } from './compiler/events.ts';
import { compileProject, type FlowFile, plansOf } from './compiler/project.ts';
import { eventActivities } from './events/activities.ts';
import { Events } from './events/events.ts';
import { readRequest } from './events/request.ts';
import { textOf } from './json.ts';
import { Leases } from './leases/leases.ts';
import { Lines } from './lines/lines.ts';
import { hasLimits, type Plan } from './plan.ts';
import { readSecret } from './public/auth.ts';
import { InputDecoder } from './public/decoder.ts';
import { openPublicPort, routesBase } from './public/port.ts';
import { Router } from './public/router.ts';
import { joinedJson } from './runs/large-values.ts';
import { flowActivities, flowEnds } from './runs/recorded/activities.ts';
import { ACTIVITIES } from './runs/recorded/protocol.ts';
import { relayHandler, releasedActivities } from './runs/released/activities.ts';
import { prepareRetry, type RetryParts, type RetryRequest } from './runs/retry/prepare.ts';
import { type RunParts, Runs } from './runs/runs.ts';
import { FORM_PAGES, formEndpoints } from './triggers/form/form.ts';
import type { Services } from './triggers/trigger.ts';

/** How long a stopping host waits for the undos of the runs that it has given up. */
const UNDO_MS = 2000;

/** The SDK's own default. */
const WORKFLOW_TASKS_AT_ONCE = 40;

const STARTING: Failure = { code: 'starting', message: 'the host is starting', retryAfterMs: 1000 };
const STOPPING: Failure = { code: 'stopping', message: 'the host is stopping', retryAfterMs: 1000 };

const STALE_WARNINGS: Readonly<Record<StaleFlow['file'], string>> = {
  changed: 'the flow %s is stale: its file has changed, and its triggers run the version before',
  unchanged: 'the flow %s is stale: set-up that it reads has changed, and its triggers run with the values before',
  refused: 'the flow %s is stale: its file is refused, and its triggers run the version before',
  removed: 'the flow %s is stale: this host has no file for it, and its triggers still listen',
};

export interface FlowParts extends RunParts {
  readonly registry: Registry;
  readonly lifeCycle: LifeCycle;
  /** Told which variables the active flows name as their secrets. */
  readonly environment: PluginEnvironment;
}

/** The parts that only a host with Temporal has. */
interface Linked {
  readonly states: StateStore;
  readonly commands: FlowCommands;
  readonly reconciler: Reconciler;
}

/** The flows of one host: its files, its listeners and its worker, kept in line with the state in Temporal. */
export class Flows {
  /** Resolves once the host listens for all that is active. */
  readonly ready: Promise<void>;
  files: readonly FlowFile[] = [];
  readonly #parts: FlowParts;
  readonly #runs: Runs;
  readonly #lines: Lines;
  readonly #listeners: Listeners;
  readonly #services: Services;
  readonly #inTurn = pLimit(1);
  #port: HttpServer | undefined;
  #state: State | undefined;
  #stale: readonly StaleFlow[] = [];
  /** Those of the files, and of the active flows. */
  #waits: Waits = new Map();
  #hasFiles = false;
  #temporal: Linked | undefined;
  #onReady = (): void => {};

  private constructor(parts: FlowParts) {
    const { settings, files } = parts;
    const { stopping } = parts.lifeCycle;
    const limits = { refusesReferences: true, maxContainers: settings.budgets.containers };
    this.ready = new Promise((resolve) => (this.#onReady = resolve));
    this.#parts = parts;
    this.#lines = new Lines(parts);
    this.#runs = new Runs(parts, new Events(parts, () => this.#knownWaits()), this.#lines);
    this.#services = {
      ...parts,
      stopping,
      files,
      router: new Router(),
      hooks: new Map(),
      leases: new Leases(parts, stopping, async (id) => isLeased(await this.#connected().states.current(), id)),
      decoderFor: (part, schema, more) =>
        new InputDecoder({ part, schema: schema as Schema, ...limits, ...more }, parts.store),
      secret: (reference) => readSecret(reference, settings),
    };
    this.#listeners = new Listeners(this.#runs, this.#services);
    for (const endpoint of formEndpoints(parts, files)) this.#services.router.add(endpoint);
  }

  static async start(parts: FlowParts): Promise<Flows> {
    const flows = new Flows(parts);
    await flows.#start();
    return flows;
  }

  /** No history names the files of unrecorded runs, so their claims are renewed before each sweep. */
  async claimForMemory(): Promise<void> {
    for (const value of this.#runs.valuesInMemory())
      for (const id of await inTurns(search(joinedJson(value)))) await this.#parts.files.claim(id);
  }

  get snapshot(): FlowsSnapshot {
    const { settings } = this.#parts;
    const base = routesBase(settings, this.#port?.url);
    const schedules = this.#temporal?.reconciler.schedules;
    return {
      settings,
      base,
      files: this.files,
      state: this.#state,
      listeners: this.#listeners,
      schedules,
      lines: this.#lines,
    };
  }

  /** The state has yet to be read from Temporal. */
  get isCatchingUp(): boolean {
    return this.#temporal !== undefined && !this.#state;
  }

  /** The names of the events that flows wait for. */
  get events(): string[] {
    return [...waitsOf(plansOf(this.files)).keys()].sort();
  }

  get stale(): readonly StaleFlow[] {
    return this.#stale;
  }

  /** Until the state is known, a hook is neither bound nor unbound. Undefined on a host without Temporal. */
  get hookBinder(): HookBinder | undefined {
    const binderOf = async (hook: string): Promise<HookBinder | undefined> => {
      if (!this.#state) await this.#connected().states.current();
      return this.#services.hooks.get(hook);
    };
    return (
      this.#temporal && {
        route: async (call) => (await binderOf(call.hook))?.route(call),
        answer: async (call, signal) => (await binderOf(call.hook).catch(() => undefined))?.answer?.(call, signal),
      }
    );
  }

  /** Why the public port takes no request now. */
  get #refusal(): Failure | undefined {
    if (this.#parts.lifeCycle.state !== 'serving') return STOPPING;
    return this.#state ? undefined : STARTING;
  }

  /** Compiles the files against the contracts as they now are. What listens does not change. */
  async load(): Promise<void> {
    const { settings, log } = this.#parts;
    const before = new Map(this.files.map((file) => [file.name, file]));
    this.files = compileProject(settings, this.#parts.registry);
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
    const perform = (): Promise<Performed> => this.#connected().commands.perform(order, this.files);
    const note = order.prune
      ? '--prune'
      : order.rotateLinks
        ? '--rotate-links'
        : order.teardown
          ? '--teardown'
          : undefined;
    return this.#audited(order.command, order.flows.join() || '*', perform, note);
  }

  fire(flow: string, firing: Firing): Promise<FiredRun> {
    return this.#audited('run', `${flow}/${firing.trigger}`, async () => {
      const program = programOf(flow, this.files);
      return this.#connected().commands.fire(program, firing, this.files);
    });
  }

  prepareRetry(request: RetryRequest): Promise<PreparedRetry> {
    const { commands } = this.#connected();
    const kindOf = ({ flow, trigger }: Plan): string | undefined =>
      this.files.find(({ name }) => name === flow)?.program?.triggers.find(({ name }) => name === trigger)?.kind;
    const latestOf: RetryParts['latestOf'] = ({ flow, trigger }) => {
      const program = programOf(flow, this.files);
      const needsBake =
        program.bake.steps.length + program.reads.length > 0 ||
        program.triggers.some(({ writtenInput }) => writtenInput);
      return commands.launchOf(program, trigger!, this.files, needsBake);
    };
    const isBaked = ({ flow }: Plan): boolean => this.#state?.bakes.some((each) => each.flow === flow) ?? true;
    const activeOf = ({ flow, trigger = '' }: Plan): Plan | undefined =>
      this.#state && activeTrigger(this.#state, { flow, name: trigger })?.plan;
    const { registry } = this.#parts;
    return prepareRetry(
      { runs: this.#runs, files: this.#services.files, registry, kindOf, isBaked, latestOf, activeOf },
      request,
    );
  }

  /** `json` is that of `{ key, body }`. */
  async send(event: string, json: Uint8Array, id: string | undefined): Promise<EventOutcome> {
    const request = await readRequest(json, this.#parts.settings.budgets.containers);
    const isKeyPublic = this.#waits.get(event)?.every(({ isKeySecret }) => !isKeySecret);
    const send = (): Promise<EventOutcome> => this.#runs.events.send({ ...request, event, id });
    return this.#audited('send', event, send, isKeyPublic ? request.key : undefined);
  }

  /** For a host that drains: lets the runs that this host holds end, and gives up the rest. Gives the drain time that is left. */
  async drain(): Promise<number> {
    const { drainMs } = this.#parts.settings;
    const endsAt = Date.now() + drainMs;
    await within(drainMs, this.#runs.idle());
    this.#runs.abandon();
    await within(UNDO_MS, this.#runs.idle());
    return Math.max(endsAt - Date.now(), 0);
  }

  async close(): Promise<void> {
    await this.#inTurn(() => this.#listeners.follow([]));
    await this.#port?.close();
  }

  async #start(): Promise<void> {
    const { settings, log, router, stopping } = this.#services;
    const { service } = settings;
    const link = await this.#parts.temporal.linked;
    // Without Temporal nothing can be active, and the flows are only checked.
    if (!link) return this.#onReady();
    // What can fail comes first, so that a failed start leaves nothing behind and the next load can try again.
    const code = await link.ownBundle();
    this.#port = await openPublicPort(this.#parts, router, () => this.#refusal, FORM_PAGES);
    const base = routesBase(settings, this.#port.url);
    log.info({ url: this.#port.url, routes: base }, 'public port open');
    const slots = link.admission.slotsFor(flowQueueOf(service));
    const taskParts = { ...this.#parts, service, server: link.server, slots };
    link.lanes.serveRelays((ofLane) => relayHandler({ ...taskParts, slots: ofLane }));
    void link.sideWorkers.set('flows', {
      taskQueue: flowQueueOf(service),
      workflowBundle: { code },
      activities: {
        ...flowActivities(taskParts, settings, base),
        ...releasedActivities(taskParts),
        ...eventActivities(this.#runs.events, settings, slots),
        ...this.#lines.activities(slots),
      },
      onSchedule: routeCommands(link.lanes, ACTIVITIES.call),
      cachedBytes: settings.budgets.cachedRunBytes,
      sinks: flowEnds(this.#parts, link, (run, argument) => this.#lines.leaveFor(run, argument)).sinks,
      // A run whose host has died moves on after this.
      stickyQueueScheduleToStartTimeout: '2s',
      ...slots.workerOptions(WORKFLOW_TASKS_AT_ONCE),
    });

    const states = new StateStore(link.server, service, (state) => this.#follow(state));
    const schedules = new FlowSchedules(link.server, service, states, this.#listeners);
    const reconciler = new Reconciler(states, schedules, this.#services);
    const commands = new FlowCommands(states, this.#runs, this.#listeners, reconciler);
    this.#temporal = { states, reconciler, commands };
    let lastError: string | undefined;
    void states.follow(stopping, ({ message }) => {
      if (link.capabilities && message !== lastError) log.warn('the state of the flows cannot be read: %s', message);
      lastError = message;
    });
    void link.connected.then(() => this.#lines.serveIfAnyIsOpen(link.server));
  }

  #follow(next?: State): Promise<void> {
    return this.#inTurn(async () => {
      const state = next ?? this.#state;
      if (!state || this.#services.stopping.aborted || (next && next.change === this.#state?.change)) return;
      this.#parts.environment.withholdNamedIn(textOf(state));
      await this.#listeners.follow(state.activations);
      this.#state = state;
      const plans = [...plansOf(this.files), ...triggersOf(state.activations).map(({ plan }) => plan)];
      this.#waits = waitsOf(plans);
      if (plans.some(hasLimits)) this.#lines.serve();
      this.#noteStale();
      if (next) this.#temporal?.reconciler.soon();
      this.#onReady();
    });
  }

  /** A host that has just started must not refuse an event for a flow that it has yet to learn of. */
  async #knownWaits(): Promise<Waits> {
    const { states } = this.#connected();
    if (!this.#state) await states.current();
    if (!this.#state || !this.#hasFiles || !this.#parts.registry.isLoaded) throw new CallError(STARTING);
    return this.#waits;
  }

  /** Warns once of each flow that has become stale. */
  #noteStale(): void {
    const before = this.#stale;
    this.#stale = this.#hasFiles ? staleFlows(this.files, this.#state) : [];
    for (const stale of this.#stale) {
      if (before.some((each) => isDeepStrictEqual(each, stale))) continue;
      const { flow, file } = stale;
      this.#parts.log.warn({ flow, next: `riser resync ${flow}` }, STALE_WARNINGS[file], flow);
    }
  }

  #connected(): Linked {
    if (!this.#temporal)
      return refuse('temporal-unavailable', 'this host has no Temporal, which holds the state of flows');
    this.#parts.temporal.server();
    return this.#temporal;
  }

  #audited<T>(action: string, target: string, work: () => Promise<T>, note?: string): Promise<T> {
    if (this.#services.stopping.aborted) refuse('stopping', 'the host is stopping');
    return this.#parts.audit.record({ action: `flow.${action}`, target, note }, work);
  }
}

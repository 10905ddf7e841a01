import { availableParallelism } from 'node:os';
import { dirname } from 'node:path';
import { debugging } from '../common/debugging.ts';
import { type Failure, isFailure, type Outcome } from '../common/failure.ts';
import { mapInTurns } from '../common/turns.ts';
import type { Config, PluginEnvironment } from '../plugins/config.ts';
import { type Activity, type Build, type Descriptor, hookInputsOf, type Learned } from '../plugins/plugin.ts';
import { fileAccessTo } from '../plugins/threads/file-transfers.ts';
import { hasOldAddon, MovingPool } from '../plugins/threads/moving-pool.ts';
import {
  type Call,
  CALL_ENDED,
  type CallHandle,
  type Pool,
  type PoolEvent,
  type PoolOptions,
  type PoolStats,
  SharedPool,
} from '../plugins/threads/pool.ts';
import {
  CHECK,
  type DescribeRequest,
  type Inspection,
  type MismatchReport,
  type Operation,
  type StateAccess,
} from '../plugins/threads/protocol.ts';
import { ThreadBudget } from '../plugins/threads/thread-budget.ts';
import { isOnPlatform } from '../settings/platform.ts';
import type { Role } from '../schema/contract.ts';
import { type Settings, temporalAccessOf } from '../settings/settings.ts';
import type { Audit } from '../store/audit.ts';
import type { FileStore } from '../store/files.ts';
import { valuesIn } from '../store/paths.ts';
import type { SealedStore } from '../store/sealed.ts';
import { enabledLevels, type Logger, writePluginLog } from '../telemetry/log.ts';
import type { Metrics, PluginMetrics } from '../telemetry/metrics.ts';
import type { Tracer } from '../telemetry/tracer.ts';

/** Whoever restarts this process after a crash. It must know, beforehand, which plugins could have caused one. */
export interface Supervision {
  /** What happened, if this host replaces one that crashed. */
  readonly afterCrash?: string;
  /** Whether a plugin was running when an earlier host process crashed. */
  isSuspect(plugin: string): boolean;
  /** Called before a plugin's code runs in a thread of this process, and again a moment after the last call. */
  reportBusy(plugin: string, isBusy: boolean): void;
}

/** What every part of a host is given. */
export interface HostContext {
  readonly settings: Settings;
  readonly log: Logger;
  readonly metrics: Metrics;
  readonly store: SealedStore;
  readonly files: FileStore;
  readonly audit: Audit;
  /** Set only when spans are exported. */
  readonly tracer?: Tracer;
  readonly supervision?: Supervision;
  /** Unset where plugins are only checked or tested, and threads have no bound. */
  readonly threads?: ThreadBudget;
  /** Plugins are only checked, so neither `setup` nor `teardown` runs, except in one that learns its contracts. */
  readonly skipsSetup?: boolean;
  /** Set where this is no host of the service, and so does not keep `ctx.state` as one does. */
  readonly purpose?: 'check' | 'test';
}

const BUSY_CHECK_MS = 100;
const REFINE_MS = 30_000;

/** One version of one plugin, with the pool that runs it. A reload puts a new one beside it. */
export class RunningPlugin {
  readonly build: Build;
  readonly config: Config;
  /** The variables that its code may see. */
  readonly env: PoolOptions['env'];
  readonly log: Logger;
  readonly metrics: PluginMetrics;
  readonly loadedAt = new Date();
  activities: readonly Activity[] = [];
  /** The place of its first activity among the operations of its pool. */
  firstOperation = 0;
  /** What `describe` gave, if the plugin has one. */
  learned: Learned | undefined;
  /** The calls that are waiting or running. */
  held = 0;
  readonly #bounds: PoolOptions['bounds'];
  readonly #folder: string;
  readonly #context: HostContext;
  readonly #environment: PluginEnvironment;
  readonly #leaveEnvironment: () => void;
  readonly #shared: SharedPool;
  readonly #pool: Pool;
  /** They follow `handled` among the operations of its pool. */
  #checks: ReadonlyMap<string, Operation> = new Map();
  #onRelearn: (() => void) | undefined;
  #whenIdle: (() => void)[] = [];
  #busyCheck: NodeJS.Timeout | undefined;
  #closed: Promise<void> | undefined;

  constructor(build: Build, config: Config, context: HostContext, environment: PluginEnvironment, shared?: SharedPool) {
    const { name, version, bounds } = build.descriptor;
    const isolation = context.supervision?.isSuspect(name) ? 'process' : bounds.isolation;
    this.build = build;
    this.config = config;
    // A debugger sets its breakpoints in the scripts of a thread that is running.
    const inspected = debugging.agentUrl !== undefined && { threads: 1, resident: true };
    this.#bounds = { ...bounds, isolation, threads: bounds.threads ?? availableParallelism(), ...inspected };
    this.#folder = dirname(build.descriptor.file);
    this.log = context.log.child({ plugin: name, version });
    this.metrics = context.metrics.ofPlugin(name);
    this.#context = context;
    const { env, leave } = environment.join(build.descriptor, (names) => this.#pool.withhold(names));
    this.env = {
      ...env,
      ...(build.descriptor.temporal && workerVariables(context.settings)),
    };
    this.#environment = environment;
    this.#leaveEnvironment = leave;
    this.#shared = shared ?? new SharedPool(this.#createPool());
    this.#shared.join();
    this.#pool = this.#shared.pool;
  }

  get bounds(): PoolOptions['bounds'] {
    return hasOldAddon(this.#folder) ? { ...this.#bounds, isolation: 'process', threads: 1 } : this.#bounds;
  }

  get descriptor(): Descriptor {
    return this.build.descriptor;
  }

  get isOnPlatform(): boolean {
    return isOnPlatform(this.#context.settings.platform);
  }

  get name(): string {
    return this.descriptor.name;
  }

  /** All that has a contract: its activities, workflows, hooks and triggers. */
  get declared(): Activity[] {
    const { workflows, hooks, triggers } = this.descriptor;
    return [...this.activities, ...workflows, ...hooks, ...triggers];
  }

  /** What its threads run, in the order of the pool's operations. */
  get handled(): Activity[] {
    return [...this.activities, ...this.descriptor.triggers];
  }

  /** Another version of the same code, in the same threads. */
  sibling(): RunningPlugin {
    return new RunningPlugin(this.build, this.config, this.#context, this.#environment, this.#shared);
  }

  /** The listener hears `ctx.relearn()`, of this version and its siblings. */
  onRelearn(listener: () => void): void {
    this.#onRelearn = listener;
  }

  get stats(): PoolStats {
    return this.#pool.stats;
  }

  async inspect(question?: DescribeRequest): Promise<Inspection> {
    this.#hold();
    try {
      return await this.#shared.inspect(question);
    } finally {
      this.release();
    }
  }

  async serve(activities: readonly Activity[], learned?: Learned): Promise<void> {
    this.activities = activities;
    this.learned = learned;
    const operations = await mapInTurns(this.handled, ({ name, handler, contract, schemaExports }): Operation => ({
      name,
      handler,
      schemaExports,
      contract: JSON.stringify(contract),
      memo: learned?.memo,
    }));
    this.#checks = checksOf(this.descriptor);
    this.firstOperation = this.#shared.add([...operations, ...this.#checks.values()]);
  }

  /** Runs the library's schema of a workflow's or a hook's payload in a thread. With none, it gives the payload back. */
  async refine(name: string, part: Role, payload: Uint8Array): Promise<Outcome> {
    const index = [...this.#checks.keys()].indexOf(`${name} ${part}`);
    if (index < 0) return payload;
    const outcome = await new Promise<Outcome>((settle) =>
      this.submit({
        operation: this.firstOperation + this.handled.length + index,
        input: payload,
        deadline: Date.now() + REFINE_MS,
        origin: { durable: true },
        settle,
        heartbeat: () => {},
        callHook: async () => CALL_ENDED,
      }),
    );
    this.release();
    return isFailure(outcome) && outcome.code === 'bad-input' ? { ...outcome, code: `bad-${part}` } : outcome;
  }

  /** `release` must follow when the call settles. */
  submit(call: Call): CallHandle {
    this.#hold();
    return this.#pool.submit(call);
  }

  release(): void {
    this.held -= 1;
    if (this.held > 0 || this.#whenIdle.length === 0) return;
    for (const resolve of this.#whenIdle.splice(0)) resolve();
  }

  idle(): Promise<void> {
    return this.held === 0 ? Promise.resolve() : new Promise((resolve) => this.#whenIdle.push(resolve));
  }

  /** Ends the threads that have no calls. */
  rest(): void {
    this.#pool.rest();
  }

  announceStop(): void {
    this.#pool.announceStop();
  }

  cancelAll(reason: Failure): void {
    this.#pool.cancelAll(reason);
  }

  /** Lets the calls that it holds finish, then runs `teardown` and ends its threads, unless a sibling uses them. */
  close(): Promise<void> {
    return (this.#closed ??= this.idle().then(() => {
      this.#leaveEnvironment();
      return this.#shared.leave(this.firstOperation, this.handled.length + this.#checks.size);
    }));
  }

  /** Counts them, and logs each place once. An unknown field is news only where the contract is not the host's to keep. */
  recordMismatches({ activity, role, found, isDropping }: MismatchReport): void {
    const { temporal, uses } = this.descriptor;
    const logsUnknown = temporal ?? (uses && role === 'output' && isDropping);
    for (const { kind, path } of this.#context.metrics.ofActivity(activity).recordMismatches(role, found, isDropping)) {
      if (kind === 'converted' || (kind === 'unknown' && !logsUnknown)) continue;
      const unknown = temporal
        ? 'is not in its types'
        : 'is not declared, and is dropped; see "riser contracts suggest"';
      const what = kind === 'unknown' ? unknown : 'does not fit its type';
      this.log.warn(
        { activity, role, kind, path },
        'in the %s of %s, %s %s',
        role,
        activity,
        path || 'the value',
        what,
      );
    }
  }

  #createPool(): Pool {
    const { log, settings, tracer, files, store, threads = new ThreadBudget() } = this.#context;
    const { build, config, bounds, name } = this;
    const isTraced = tracer !== undefined;
    const temporal = settings.temporal === false ? undefined : temporalAccessOf(settings);
    const adopted = build.descriptor.temporal;
    const options: PoolOptions = {
      program: {
        plugin: name,
        folder: this.#folder,
        bundle: build.bundle,
        config,
        hookInputs: hookInputsOf(build.descriptor),
        logLevels: enabledLevels(log),
        isTraced,
        isInspected: debugging.agentUrl !== undefined,
        skipsSetup: this.#context.skipsSetup,
        service: settings.service,
        temporal,
        adopted,
        state: stateAccessOf(this.#context),
      },
      bounds,
      env: this.env,
      idleMs: bounds.resident ? Infinity : settings.idleMs,
      isPinned: bounds.resident || build.descriptor.triggers.length > 0,
    };
    return new MovingPool(options, (event) => this.#record(event), fileAccessTo(files, store), threads);
  }

  #hold(): void {
    this.held += 1;
    const { supervision } = this.#context;
    if (this.#busyCheck || !supervision || this.#bounds.isolation === 'process') return;
    supervision.reportBusy(this.name, true);
    this.#busyCheck = setInterval(() => {
      if (this.held > 0) return;
      clearInterval(this.#busyCheck);
      this.#busyCheck = undefined;
      supervision.reportBusy(this.name, false);
    }, BUSY_CHECK_MS).unref();
  }

  #record(event: PoolEvent): void {
    const { tracer } = this.#context;
    if (event.type === 'log') return writePluginLog(this.log, event.record);
    if (event.type === 'span') return tracer?.relay(event.span);
    if (event.type === 'relearn') return this.#onRelearn?.();
    if (event.type === 'mismatches') return this.recordMismatches(event);
    if (event.type === 'old-addon')
      return this.log.info(
        { addon: event.file },
        'its native addon loads only once in a process, so it moves to one of its own',
      );
    if (event.type !== 'crash') return;
    this.metrics.restarts += 1;
    this.metrics.lastCrash = { message: event.fault.message, at: new Date().toISOString() };
    this.log.error({ stack: event.fault.stack }, 'the plugin crashed: %s', event.fault.message);
  }
}

/** A check has no Temporal of its own, and uses the hosts' if the environment names it. */
function stateAccessOf({ settings, purpose }: HostContext): StateAccess {
  const isVisitor = purpose === 'check';
  const isShared = isVisitor ? Boolean(settings.env.TEMPORAL_ADDRESS) : !purpose && settings.temporal !== false;
  return {
    folder: valuesIn(settings.stateDir),
    temporal: isShared ? temporalAccessOf(settings) : undefined,
    isVisitor,
  };
}

/** The code of an existing worker finds its server in Temporal's own variables, which other plugins do not see. */
function workerVariables(settings: Settings): Record<string, string> {
  const { env, address, namespace } = temporalAccessOf(settings);
  const own = { TEMPORAL_ADDRESS: address, TEMPORAL_NAMESPACE: namespace, TEMPORAL_TASK_QUEUE: settings.service };
  return Object.fromEntries(
    [...Object.entries(env), ...Object.entries(own)].flatMap(([name, value]) => (value ? [[name, value]] : [])),
  );
}

/** By a workflow's or a hook's name and the part of its contract. */
function checksOf({ workflows, hooks }: Descriptor): Map<string, Operation> {
  const checks = new Map<string, Operation>();
  for (const { name, schemaExports = {} } of [...workflows, ...hooks]) {
    for (const [part, { takes, ...input }] of Object.entries(schemaExports)) {
      const contract = JSON.stringify({ input: takes, relay: true, raw: false, private: true });
      checks.set(`${name} ${part}`, { name, handler: CHECK, contract, schemaExports: { input } });
    }
  }
  return checks;
}

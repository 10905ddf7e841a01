import { randomUUID } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { pino } from 'pino';
import { bytesOf, valueOf } from '../app/values.ts';
import { type Parts, stopPlugins, wire } from '../app/wiring.ts';
import { readJson, writeJson } from '../common/exact-json.ts';
import { CallError, isFailure, type Outcome } from '../common/failure.ts';
import { Refusal } from '../common/problem.ts';
import { askToDescribe } from '../contracts/description.ts';
import { reviewExportedZeros } from '../contracts/exported.ts';
import { History } from '../contracts/history.ts';
import type { Dispatcher } from '../host/dispatcher.ts';
import type { HookBinder } from '../host/hooks.ts';
import { serveActivities, startPlugin } from '../host/loading/candidate.ts';
import type { PluginEntry, Served } from '../host/registry.ts';
import { RunningPlugin } from '../host/running-plugin.ts';
import type { Emitted } from '../plugins/author/context.ts';
import type { Skipped, TraceContext } from '../plugins/author/index.ts';
import { buildPlugin } from '../plugins/build/build.ts';
import { resolveConfig } from '../plugins/config.ts';
import { messageOf } from '../plugins/threads/inside/thrown.ts';
import type { HookRequest } from '../plugins/threads/protocol.ts';
import { resolveSettings } from '../settings/settings.ts';
import { Metrics } from '../telemetry/metrics.ts';
import type { LogLevel } from '../telemetry/records.ts';
import type { TestRun, TestWorkflows } from './test-workflows.ts';

// oxlint-disable-next-line typescript/no-explicit-any -- a stub names the type of its own input
export type HookStubs = Record<string, ((input: any) => unknown) | undefined>;

export interface TestOptions {
  /** Replaces keys of the descriptor's `config`. */
  config?: Record<string, unknown>;
  /** Added to the variables that `${env:…}` and the plugin read. */
  env?: Record<string, string | undefined>;
  /** What is bound to its hooks, by name. Any other hook is unbound. */
  hooks?: HookStubs;
  /** The folders of other plugins, whose activities its workflows call. */
  alongside?: readonly (string | URL)[];
  /** A Temporal for its workflows. Default: `RISER_TEST_TEMPORAL`, else one that starts with the first run. */
  temporal?: string;
}

export interface TestCallOptions {
  attempt?: number;
  binding?: string;
  step?: string;
  key?: string;
  metadata?: Record<string, string>;
  trace?: TraceContext;
  /** What an earlier attempt last gave to `heartbeat`. */
  heartbeatDetails?: unknown[];
  onHeartbeat?: (...details: unknown[]) => void;
  timeoutMs?: number;
  /** Cancels the call. */
  signal?: AbortSignal;
}

export interface LogLine {
  readonly level: LogLevel;
  readonly msg: string;
  readonly [field: string]: unknown;
}

/** Longer than any test. */
const NO_DEADLINE_MS = 86_400_000;

/** An event that would have started a run. */
export interface TestEvent<Event = unknown> {
  readonly event: Event;
  readonly key: string | undefined;
}

/** One plugin, run as a host runs it: compiled, in a worker thread, behind its decoders. Only workflows need a server. */
export class TestPlugin {
  /** All that has been logged about the plugin so far. */
  readonly logs: readonly LogLine[];
  readonly #plugin: RunningPlugin;
  readonly #parts: Parts;
  readonly #temporal: string | undefined;
  #workflows: TestWorkflows | undefined;
  #connected: Promise<TestWorkflows> | undefined;

  constructor(plugin: RunningPlugin, parts: Parts, logs: readonly LogLine[], temporal: string | undefined) {
    this.logs = logs;
    this.#plugin = plugin;
    this.#parts = parts;
    this.#temporal = temporal;
  }

  /** The names of its activities, private ones included. */
  get activities(): string[] {
    return this.#plugin.activities.map(({ name }) => name);
  }

  /** The operations that its `describe` leaves out. */
  get skipped(): readonly Skipped[] {
    return this.#plugin.learned?.skipped ?? [];
  }

  /** One attempt. Rejects with a `CallError`. */
  async call<Output = unknown>(name: string, input?: unknown, options: TestCallOptions = {}): Promise<Output> {
    const { heartbeatDetails, onHeartbeat, timeoutMs, signal, ...info } = options;
    const operation = this.activities.indexOf(name);
    const activity = this.#plugin.activities[operation];
    if (!activity) {
      const message = `the plugin has no activity named ${name}; it has ${this.activities.join(', ')}`;
      return valueOf({ code: 'unknown-activity', message });
    }
    const request = {
      input: bytesOf(input, activity),
      timeoutMs,
      origin: { ...info, durable: true, heartbeatDetails: heartbeatDetails && JSON.stringify(heartbeatDetails) },
      onHeartbeat: (details = '[]') => onHeartbeat?.(...(JSON.parse(details) as unknown[])),
    };
    const served = { activity, operation, plugin: this.#plugin, revision: undefined };
    return valueOf(await this.#parts.dispatcher.call(served, request, signal), activity);
  }

  /** Calls the listener of a trigger, with what a flow would give as `with`. */
  listen<Event = unknown>(trigger: string, given?: unknown): TestListener<Event> {
    const { registry, dispatcher } = this.#parts;
    const served = registry.triggers.get(trigger);
    if (served) return new TestListener(dispatcher, served, given);
    const declared = this.#plugin.descriptor.triggers.map(({ name }) => name).join(', ');
    throw new Error(`the plugin has no trigger named ${trigger}; it has ${declared || 'none'}`);
  }

  /** Starts a run of a declared workflow on a real Temporal. Any error that its code throws fails the run. */
  async start(workflow: string, input?: unknown, { id }: { id?: string } = {}): Promise<TestRun> {
    return (await (this.#connected ??= this.#connect())).start(workflow, input, id);
  }

  /** Runs a workflow to its end. Rejects with a `CallError`. */
  async run<Output = unknown>(workflow: string, input?: unknown): Promise<Output> {
    return (await this.start(workflow, input)).result();
  }

  /** Ends the runs, calls and listeners in progress, runs `teardown`, and ends the plugin's threads. */
  async close(): Promise<void> {
    await this.#connected?.catch(() => {});
    await this.#workflows?.endRuns();
    this.#plugin.cancelAll({ code: 'stopping', message: 'the test closed the plugin' });
    await stopPlugins(this.#parts);
    await this.#workflows?.stopServer();
    await rm(this.#parts.settings.stateDir, { recursive: true, force: true });
  }

  async #connect(): Promise<TestWorkflows> {
    const { TestWorkflows } = await import('./test-workflows.ts');
    this.#workflows = new TestWorkflows(this.#parts);
    await this.#workflows.connect(this.#temporal);
    return this.#workflows;
  }
}

/** Loads the plugin in a folder, or rejects with the reasons why a host would refuse it. */
export async function loadPlugin(folder: string | URL, options: TestOptions = {}): Promise<TestPlugin> {
  const logs: LogLine[] = [];
  const format = {
    level: 'debug',
    base: null,
    timestamp: false,
    formatters: { level: (level: string) => ({ level }) },
  };
  const service = `test-${randomUUID()}`;
  const stateDir = join(tmpdir(), `riser-${service}`);
  const env = { ...process.env, ...options.env };
  const context = {
    settings: resolveSettings({ stateDir, service, port: false, drainMs: 0, env }),
    log: pino(format, { write: (line) => logs.push(JSON.parse(line) as LogLine) }),
    metrics: new Metrics(),
  };
  const parts = wire({ ...context, purpose: 'test' }, { hookBinders: () => [stubBinder(options.hooks ?? {})] });

  const entries: PluginEntry[] = [];
  try {
    entries.push(await started(folder, parts, options.config));
    for (const other of options.alongside ?? []) entries.push(await started(other, parts));
  } catch (error) {
    await Promise.all(entries.map(async ({ running }) => running?.close()));
    throw error;
  }
  parts.registry.replace(entries, History.read(stateDir));
  const temporal = options.temporal ?? (env.RISER_TEST_TEMPORAL || undefined);
  return new TestPlugin(entries[0]?.running as RunningPlugin, parts, logs, temporal);
}

async function started(where: string | URL, parts: Parts, config?: TestOptions['config']): Promise<PluginEntry> {
  const folder = where instanceof URL ? fileURLToPath(where) : resolve(where);
  const pluginsDir = dirname(folder);
  if (basename(pluginsDir) === 'plugins')
    parts.environment.readProject({ pluginsDir, flowsDir: join(pluginsDir, '../flows') });
  const built = await buildPlugin(folder, parts.environment.ofBuild(folder));
  const build = { ...built, descriptor: { ...built.descriptor, config: { ...built.descriptor.config, ...config } } };
  const resolved = await resolveConfig(build.descriptor, parts.settings.env);
  const running = new RunningPlugin(build, resolved, parts, parts.environment);
  try {
    const exports = await startPlugin(running, folder);
    if (exports.includes('describe')) await serveActivities(running, exports, (await askToDescribe(running)).learned);
    await refuseAmbiguousInputs(running, join(pluginsDir, '../contracts'));
  } catch (error) {
    await running.close();
    throw error;
  }
  const nothingAmiss = { problems: [], refusedActivities: [], notes: [], unrecorded: [] };
  return { folder, name: running.name, running, revisions: new Map(), ...nothingAmiss };
}

/** The one refusal of the gate that decides what a handler is given. */
async function refuseAmbiguousInputs({ declared }: RunningPlugin, contractsDir: string): Promise<void> {
  for (const activity of declared.filter(({ exported }) => exported === 'ambiguous')) {
    if (History.read(contractsDir).revisionsOf(activity.name).length > 0) continue;
    const { problem } = await reviewExportedZeros(activity.name, activity.contract, activity);
    if (problem) throw new Refusal([problem]);
  }
}

/** Binds each hook to the function that the object holds for it at the time of the call. */
function stubBinder(stubs: HookStubs): HookBinder {
  return {
    async route({ hook, input }) {
      const stub = Object.hasOwn(stubs, hook) ? stubs[hook] : undefined;
      if (!stub) return undefined;
      try {
        const output = await stub(readJson(new TextDecoder().decode(input)));
        return { outcome: Buffer.from(writeJson(output ?? {})) };
      } catch (error) {
        return { outcome: { code: 'hook-failed', message: messageOf(error) } };
      }
    },
  };
}

/** One call of a trigger's listener. Where a host would start a run, the event is kept for the test. */
export class TestListener<Event = unknown> {
  /** All that it has emitted so far, but for repeats of a key. */
  readonly events: TestEvent<Event>[] = [];
  readonly #served: Served;
  readonly #stopping = new AbortController();
  readonly #runIds = new Map<string, string>();
  readonly #ended: Promise<Outcome>;
  readonly #waiting: (() => void)[] = [];
  #taken = 0;

  constructor(dispatcher: Dispatcher, served: Served, given: unknown) {
    this.#served = served;
    const request = {
      input: bytesOf(given, served.activity),
      timeoutMs: NO_DEADLINE_MS,
      origin: { durable: true },
      onEmit: async (emitted: HookRequest) => bytesOf(this.#take(emitted)),
    };
    this.#ended = dispatcher.call(served, request, this.#stopping.signal);
  }

  /** The next event in order. Rejects if the listener ends first: with a `CallError` if it failed. */
  async next(): Promise<TestEvent<Event>> {
    const index = this.#taken++;
    while (index >= this.events.length) {
      const outcome = await Promise.race([new Promise<void>((resolve) => this.#waiting.push(resolve)), this.#ended]);
      if (!outcome || index < this.events.length) continue;
      if (isFailure(outcome)) throw new CallError(outcome);
      throw new Error(`the listener ${this.#served.activity.name} returned without another event`);
    }
    return this.events[index]!;
  }

  /** Aborts the listener's `ctx.signal`, as deactivating its flow does. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#ended;
  }

  #take({ input, key: given }: HookRequest): Emitted {
    const key = given === undefined ? undefined : String(given);
    const first = key === undefined ? undefined : this.#runIds.get(key);
    if (first) return { runId: first, isRepeat: true };
    const event = valueOf<Event>(Buffer.from(input), this.#served.activity);
    const runId = `run-${this.events.push({ event, key })}`;
    if (key !== undefined) this.#runIds.set(key, runId);
    for (const wake of this.#waiting.splice(0)) wake();
    return { runId, isRepeat: false };
  }
}

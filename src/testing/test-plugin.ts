import { randomUUID } from 'node:crypto';
import { basename, dirname, join } from 'node:path';
import { bytesOf, valueOf } from '../app/values.ts';
import { CallError, isFailure, type Outcome } from '../common/failure.ts';
import { Refusal } from '../common/problem.ts';
import { askToDescribe } from '../contracts/description.ts';
import { reviewExportedZeros } from '../contracts/exported.ts';
import { History } from '../contracts/history.ts';
import type { Dispatcher } from '../host/dispatcher.ts';
import { serveActivities, startPlugin } from '../host/loading/candidate.ts';
import type { PluginEntry, Served } from '../host/registry.ts';
import type { RunningPlugin } from '../host/running-plugin.ts';
import type { Emitted } from '../plugins/author/context.ts';
import type { Skipped, TraceContext } from '../plugins/author/index.ts';
import { buildPlugin } from '../plugins/build/build.ts';
import { resolveConfig } from '../plugins/config.ts';
import type { HookRequest } from '../plugins/threads/protocol.ts';
import type { Upload } from '../schema/upload.ts';
import { readUpload, withUploads } from './files.ts';
import { checkStubs, stubOf, type Stubs } from './stubs.ts';
import { checkOptions, type LogLine, pathOf, TestHost, type TestHostOptions, withConfig } from './test-host.ts';
import type { TestRun, TestWorkflows } from './test-workflows.ts';

export interface TestOptions extends TestHostOptions {
  /** Replaces keys of the descriptor's `config`. */
  config?: Record<string, unknown>;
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
  readonly #host: TestHost;
  readonly #temporal: string | undefined;
  #workflows: TestWorkflows | undefined;
  #connected: Promise<TestWorkflows> | undefined;

  constructor(plugin: RunningPlugin, host: TestHost, temporal: string | undefined) {
    this.logs = host.logs;
    this.#plugin = plugin;
    this.#host = host;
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
      input: bytesOf(await withUploads(input, this.#host.parts.files), activity),
      timeoutMs,
      origin: { ...info, durable: true, heartbeatDetails: heartbeatDetails && JSON.stringify(heartbeatDetails) },
      onHeartbeat: (details = '[]') => onHeartbeat?.(...(JSON.parse(details) as unknown[])),
    };
    const served = { activity, operation, plugin: this.#plugin, revision: undefined };
    return valueOf(await this.#host.parts.dispatcher.call(served, request, signal), activity);
  }

  /** Adds or replaces stubs, from the next attempt on. `undefined` brings the real activity back. */
  stub(stubs: Stubs): void {
    const { running } = this.#host.parts.registry;
    checkStubs(
      stubs,
      running.flatMap(({ activities }) => activities.map(({ name }) => name)),
    );
    Object.assign(this.#host.stubs, stubs);
  }

  /** Calls the listener of a trigger, with what a flow would give as `with`. */
  listen<Event = unknown>(trigger: string, given?: unknown): TestListener<Event> {
    const { registry, dispatcher } = this.#host.parts;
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

  /** The bytes of a file that a call or a run has given. */
  readUpload(upload: Pick<Upload, 'id'>): Promise<Buffer> {
    return readUpload(upload, this.#host.parts.files);
  }

  /** Ends the runs, calls and listeners in progress, runs `teardown`, and ends the plugin's threads. */
  async close(): Promise<void> {
    await this.#connected?.catch(() => {});
    await this.#workflows?.endRuns();
    await this.#host.close();
    await this.#workflows?.stopServer();
    await this.#host.removeState();
  }

  async #connect(): Promise<TestWorkflows> {
    const { TestWorkflows } = await import('./test-workflows.ts');
    this.#workflows = new TestWorkflows(this.#host.parts);
    await this.#workflows.connect(this.#temporal);
    return this.#workflows;
  }
}

/** Loads the plugin in a folder, or rejects with the reasons why a host would refuse it. */
export async function loadPlugin(where: string | URL, options: TestOptions = {}): Promise<TestPlugin> {
  checkOptions(options, ['config', 'alongside', 'temporal']);
  const folder = pathOf(where);
  const host = new TestHost(join(folder, '../..'), `test-${randomUUID()}`, options);
  const { stubs = {}, alongside = [], config } = options;
  const entries: PluginEntry[] = [];
  try {
    entries.push(await started(folder, host, config));
    for (const other of alongside) entries.push(await started(pathOf(other), host));
    const names = (): string[] => entries.flatMap(({ running }) => running!.activities.map(({ name }) => name));
    const others = Object.keys(stubs).filter((name) => !names().includes(name));
    const project = others.length > 0 && isInProject(folder) ? await host.readProject() : [];
    for (const { entry, read } of project) {
      if (!read?.activities.some(({ name }) => others.includes(name))) continue;
      entries.push({ ...entry, running: await host.unstarted(entry.folder, read) });
    }
    const inProject = project.flatMap(({ read }) => read?.activities.map(({ name }) => name) ?? []);
    checkStubs(stubs, [...new Set([...names(), ...inProject])]);
  } catch (error) {
    await Promise.all(entries.map(async ({ running }) => running?.close()));
    await host.removeState();
    throw error;
  }
  host.serve(entries);
  const temporal = options.temporal ?? (host.parts.settings.env.RISER_TEST_TEMPORAL || undefined);
  return new TestPlugin(entries[0]?.running as RunningPlugin, host, temporal);
}

function isInProject(folder: string): boolean {
  return basename(dirname(folder)) === 'plugins';
}

async function started(folder: string, host: TestHost, config?: TestOptions['config']): Promise<PluginEntry> {
  const { environment, settings } = host.parts;
  const pluginsDir = dirname(folder);
  if (isInProject(folder)) environment.readProject({ pluginsDir, flowsDir: join(pluginsDir, '../flows') });
  const build = withConfig(await buildPlugin(folder, environment.ofBuild(folder)), config);
  const { name, activities, uses } = build.descriptor;
  const entry = { folder, name, revisions: new Map(), problems: [], refusedActivities: [], notes: [], unrecorded: [] };
  if (uses === undefined && activities.length > 0 && activities.every((each) => stubOf(host.stubs, each.name)))
    return { ...entry, running: await host.unstarted(folder, { build, activities }) };

  const running = host.pluginOf(build, await resolveConfig(build.descriptor, settings.env));
  try {
    const exports = await startPlugin(running, folder);
    if (exports.includes('describe')) await serveActivities(running, exports, (await askToDescribe(running)).learned);
    await refuseAmbiguousInputs(running, join(pluginsDir, '../contracts'));
  } catch (error) {
    await running.close();
    throw error;
  }
  return { ...entry, running };
}

/** The one refusal of the gate that decides what a handler is given. */
async function refuseAmbiguousInputs({ declared }: RunningPlugin, contractsDir: string): Promise<void> {
  for (const activity of declared.filter(({ exported }) => exported === 'ambiguous')) {
    if (History.read(contractsDir).revisionsOf(activity.name).length > 0) continue;
    const { problem } = await reviewExportedZeros(activity.name, activity.contract, activity);
    if (problem) throw new Refusal([problem]);
  }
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

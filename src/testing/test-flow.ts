import { basename, dirname } from 'node:path';
import { writeJson } from '../common/exact-json.ts';
import { CallError, isFailure, refuse } from '../common/failure.ts';
import { remember } from '../common/memo.ts';
import { formatProblem, shortPath } from '../common/problem.ts';
import { bake, bakedTrigger } from '../flows/activation/bake.ts';
import { programOf } from '../flows/activation/commands.ts';
import { settingsOf } from '../flows/activation/listeners.ts';
import type { RunPlan } from '../flows/activation/set-up.ts';
import type { Bake } from '../flows/activation/state.ts';
import type { CompiledFlow, CompiledTrigger } from '../flows/compiler/compile.ts';
import { waitsOf } from '../flows/compiler/events.ts';
import { compileProject, type FlowFile, plansOf } from '../flows/compiler/project.ts';
import type { Received } from '../flows/interpreter/environment.ts';
import type { Ending } from '../flows/interpreter/run.ts';
import type { RunFailure } from '../flows/interpreter/scope.ts';
import { bytesOf, jsonOf, Raw, unwrap } from '../flows/json.ts';
import { callsOf, FORMAT, type Plan, stepsIn } from '../flows/plan.ts';
import { suggest } from '../flows/problems.ts';
import { variablesOf } from '../flows/runs/launcher.ts';
import { runIdPrefix } from '../flows/runs/runs.ts';
import { asId } from '../flows/triggers/event-schema.ts';
import type { FailedRun } from '../flows/triggers/failure/failed-runs.ts';
import { keyStartFor } from '../flows/triggers/failure/failure.ts';
import type { RouteSettings } from '../flows/triggers/route/route.ts';
import { withoutService } from '../plugins/names.ts';
import type { Upload } from '../schema/upload.ts';
import { checkOutcome } from '../workflows/hooks.ts';
import { readUpload, withUploads } from './files.ts';
import { stubNameOf } from './flow-calls.ts';
import { TestEvents } from './flow-events.ts';
import { eventOf } from './flow-inputs.ts';
import { type RunParts, type RunStart, TestFlowRun } from './flow-run.ts';
import { checkStubs, type Stubs } from './stubs.ts';
import { checkOptions, type LogLine, pathOf, TestHost, type TestHostOptions, withConfig } from './test-host.ts';
import { type Duration, millisecondsOf, VirtualClock } from './virtual-clock.ts';

export interface FlowTestOptions extends TestHostOptions {
  /** By a plugin's name: replaces keys of its descriptor's `config`. */
  config?: Record<string, Record<string, unknown>>;
  /** Where the virtual clock starts. Default: the present. */
  now?: Date | string;
  /** As the host's `--service`. */
  service?: string;
}

/** One flow, run as a host runs it, with no server and on a virtual clock. */
export class TestFlow {
  readonly name: string;
  readonly #project: TestProject;

  constructor(name: string, project: TestProject) {
    this.name = name;
    this.#project = project;
  }

  /** The virtual time. */
  get now(): Date {
    return new Date(this.#project.clock.now());
  }

  /** Its runs, oldest first. */
  get runs(): TestFlowRun[] {
    return this.#project.runs.filter(({ flow }) => flow === this.name);
  }

  /** All that the real plugins have logged. */
  get logs(): readonly LogLine[] {
    return this.#project.host.logs;
  }

  /** Starts a run, and resolves when it has ended or waits. Rejects with a `CallError` if the event does not fit. */
  async fire(trigger: string, event: unknown = {}): Promise<TestFlowRun> {
    const run = await this.#project.fire(this.name, trigger, event);
    await this.#project.clock.settle();
    return run;
  }

  /** As `riser send`. Rejects with a `CallError` if a host would refuse the event. */
  async send(event: string, key: string | number | bigint, body: unknown = {}): Promise<void> {
    const id = asId(key) ?? refuse('bad-request', 'the key must be a number, or text that is not empty');
    const json = writeJson(await withUploads(body, this.#project.host.parts.files));
    await this.#project.events.send({ event, key: id, body: new Raw(json) });
    await this.#project.clock.settle();
  }

  /** Moves the clock on. Time-outs, sleeps and retries come due in their order. */
  async advance(duration: Duration): Promise<void> {
    await this.#project.clock.advance(millisecondsOf(duration));
  }

  /** Adds or replaces stubs, from the next attempt on. `undefined` brings the real activity back. */
  stub(stubs: Stubs): void {
    this.#project.stub(stubs);
  }

  /** Activates another flow of the project, which shares this one's clock, stubs and events, and hears its failures. */
  async alongside(flow: string): Promise<TestFlow> {
    await this.#project.activate(flow);
    return new TestFlow(flow, this.#project);
  }

  /** The bytes of a file that a step, a reply or a result holds. */
  readUpload(upload: Pick<Upload, 'id'>): Promise<Buffer> {
    return readUpload(upload, this.#project.host.parts.files);
  }

  /** Ends the plugins' threads, for the flows alongside too. Open runs are dropped, with no undo. */
  close(): Promise<void> {
    return this.#project.close();
  }
}

export async function openFlow(where: string | URL, options: FlowTestOptions = {}): Promise<TestFlow> {
  checkOptions(options, ['config', 'now', 'service']);
  const file = pathOf(where);
  if (basename(dirname(file)) !== 'flows')
    throw new Error(`${shortPath(file)} is not in a flows folder; name a flow by its file, such as flows/orders.yaml`);
  const name = basename(file).replace(/\.ya?ml$/i, '');
  const project = new TestProject(dirname(dirname(file)), options);
  try {
    await project.load(options);
    await project.activate(name);
  } catch (error) {
    await project.close();
    throw error;
  }
  return new TestFlow(name, project);
}

/** What the flows of one test share, in the place of a host and its Temporal. */
class TestProject implements RunParts {
  readonly host: TestHost;
  readonly clock: VirtualClock;
  readonly events = new TestEvents(this, () => waitsOf(plansOf(this.#files)));
  readonly runs: TestFlowRun[] = [];
  readonly #bakes = new Map<string, Promise<Bake>>();
  readonly #stored: Bake[] = [];
  /** The flows whose bakes have ended. */
  readonly #active = new Map<CompiledFlow, Bake>();
  #files: readonly FlowFile[] = [];
  #started = 0;
  #isClosed = false;

  constructor(dir: string, options: FlowTestOptions) {
    const now = new Date(options.now ?? Date.now()).getTime();
    if (Number.isNaN(now)) throw new Error('now must be a date, such as 2030-01-31T09:30:00Z');
    this.host = new TestHost(dir, options.service, options);
    this.clock = new VirtualClock(now);
  }

  async load({ config = {} }: FlowTestOptions): Promise<void> {
    const { host } = this;
    const project = await host.readProject();
    const plugins = project.map(({ entry }) => entry.name);
    const stray = Object.keys(config).find((name) => !plugins.includes(name));
    if (stray !== undefined)
      throw new Error(`config is by plugin, and there is none named ${stray}. ${suggest(stray, plugins, 'plugins')}`);
    const entries = project.map(async ({ entry, read }) => {
      if (!read) return entry;
      const { activities, learned, refusal } = read;
      const build = withConfig(read.build, config[entry.name]);
      const running = await host.unstarted(entry.folder, { build, activities, learned, refusal });
      return { ...entry, running, problems: [], refusedActivities: [] };
    });
    host.serve(await Promise.all(entries));
    this.#files = compileProject(host.parts.settings, host.parts.registry);
  }

  stub(stubs: Stubs): void {
    const own = this.host.parts.registry.listed.map(({ activity }) => activity.name);
    const steps = this.#files.flatMap(({ program }) => stepsIn(program?.steps ?? []));
    const called = steps.flatMap(({ action }) => callsOf(action)).map(({ target }) => stubNameOf(target));
    checkStubs(stubs, [...new Set([...own, ...called])]);
    Object.assign(this.host.stubs, stubs);
  }

  async activate(flow: string): Promise<void> {
    const program = this.#programOf(flow);
    this.stub(this.host.stubs);
    const baking = remember(this.#bakes, flow, () => this.#bake(program));
    this.#active.set(program, await baking);
  }

  async fire(flow: string, name: string, given: unknown): Promise<TestFlowRun> {
    if (this.#isClosed) throw new Error(`the flow ${flow} has been closed`);
    const { triggers } = this.#programOf(flow);
    const trigger = triggers.find((each) => each.name === name);
    if (!trigger) {
      const names = triggers.map((each) => each.name);
      throw new Error(`the flow ${flow} has no trigger named ${name}. ${suggest(name, names, 'triggers')}`);
    }
    const baked = await this.#bakes.get(flow)!;
    return this.#start(trigger, baked, await eventOf(trigger, given, this));
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.host.close();
    await this.host.removeState();
  }

  /** A refused plugin is the cause of the flow's problems that name it. */
  #programOf(flow: string): CompiledFlow {
    const blamed = this.#files.find(({ name }) => name === flow)?.problems.map(({ refusedPlugin }) => refusedPlugin);
    const problems = this.host.parts.registry.entries.flatMap((each) =>
      blamed?.includes(each.name) ? each.problems : [],
    );
    if (problems.length === 0) return programOf(flow, this.#files);
    const lines = [`the flow ${flow} needs a plugin that is refused:`, ...problems.map(formatProblem)];
    throw new CallError({ code: 'flow-refused', message: lines.join('\n') });
  }

  #idFor({ flow, trigger = '-bake' }: Plan, keyStart = ''): string {
    return `${runIdPrefix(this.host.parts.settings.service, flow)}${trigger}/${keyStart}${++this.#started}`;
  }

  /** A flow that an earlier one has read, or that it reads, keeps its bake. */
  async #bake(program: CompiledFlow): Promise<Bake> {
    const runPlan: RunPlan = (plan, variables, makeRun) =>
      new Promise((resolve) => {
        const id = this.#idFor(plan);
        const onEnd = async (ending: Ending): Promise<Ending> => {
          resolve({ ...ending, id });
          return ending;
        };
        // oxlint-disable-next-line no-new -- it starts at once
        new TestFlowRun(this, { id, plan, variables, makeRun, isRecorded: false, onEnd });
      });
    const state = { format: FORMAT, change: '', bakes: this.#stored, activations: [] };
    const baking = bake({ programs: [program], files: this.#files, state, keepsCurrent: true }, runPlan);
    let hasEnded = false;
    void Promise.allSettled([baking]).then(() => (hasEnded = true));
    if (!(await this.clock.advanceUntil(() => hasEnded))) throw new Error(`the bake of ${program.name} never ends`);
    const { bakes, made } = await baking;
    this.#stored.push(...made);
    return bakes[0]!;
  }

  #start(trigger: CompiledTrigger, baked: Bake, event: unknown, keyStart?: string): TestFlowRun {
    const { kind, isRecorded } = trigger;
    const active = bakedTrigger(trigger, baked);
    const { plan, input } = active;
    const { settings } = settingsOf(active);
    // A socket's messages come one at a time, and not with its event.
    const { messages, ...rest } = (kind === 'socket' ? unwrap(event) : {}) as { messages?: Received[] };
    const opening = kind === 'socket' ? { ...rest, messages: [] } : event;
    const variables = variablesOf({ plan, input, frozen: baked.frozen, isRecorded }, opening);
    const start = { id: this.#idFor(plan, keyStart), plan, variables, isRecorded, messages };
    const caller =
      kind === 'route'
        ? routeCaller(settings as RouteSettings)
        : kind === 'hook'
          ? this.#hookCaller(settings)
          : undefined;
    const onEnd = async (ending: Ending): Promise<Ending> => {
      const { stop } = ending;
      // The run that fails at once comes before its alerts in `runs`.
      await Promise.resolve();
      if (stop && stop.kind !== 'cancelled') this.#reportFailure(start.id, plan.flow, stop);
      return caller?.onEnd?.(ending) ?? ending;
    };
    const run = new TestFlowRun(this, { ...start, ...caller, onEnd });
    this.runs.push(run);
    return run;
  }

  /** Fires the `failure` triggers of the active flows. */
  #reportFailure(id: string, flow: string, { step = '', message }: RunFailure): void {
    const fields = { flow, workflow: '', schedule: '', step, message, status: 'failed' } as const;
    const failed: FailedRun = { ...fields, id, ancestors: [] };
    for (const [{ name, triggers }, baked] of this.#active) {
      for (const trigger of triggers.filter(({ kind }) => kind === 'failure')) {
        const keyStart = keyStartFor(failed, name, settingsOf(bakedTrigger(trigger, baked)).settings);
        if (keyStart !== undefined) this.#start(trigger, baked, { ...fields, runId: id }, keyStart);
      }
    }
  }

  /** A hook's caller has a time-out, and takes only a result that fits the hook's contract. */
  #hookCaller({ name }: { name?: string }): Pick<RunStart, 'waiter' | 'onEnd'> {
    const { parts } = this.host;
    const hook = parts.registry.hooks.get(withoutService(name!))!.activity;
    const onEnd = async (ending: Ending): Promise<Ending> => {
      if (ending.stop) return ending;
      const outcome = await checkOutcome(parts, hook, bytesOf(jsonOf(ending.result)));
      if (!isFailure(outcome)) return { result: new Raw(outcome) };
      return { stop: { kind: 'expression', step: 'result', message: `hook ${hook.name}: ${outcome.message}` } };
    };
    return { waiter: { awaits: 'result', timeoutMs: hook.startToCloseMs, isOutlived: false }, onEnd };
  }
}

function routeCaller({ timeout, outlivesCaller }: RouteSettings): Pick<RunStart, 'waiter' | 'onEnd'> {
  return { waiter: { awaits: 'reply', timeoutMs: timeout, isOutlived: outlivesCaller } };
}

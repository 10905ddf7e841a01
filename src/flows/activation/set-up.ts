/*
 * Runs the bakes of one command as one program. Each flow has a run of its own, so that a handler sees its flow and its
 * step, and a failure is listed under its flow. The runs share:
 *
 * - Calls. The nth call of an activity with some input in one flow is the nth such call in every other, and is made once.
 * - Values. A flow runs the steps for which the other flows have given all that they read, and then looks again.
 * - The ending. A failure stops them all, and none ends before the command has stored its change or has been undone.
 *
 * The undos are evaluated once the steps have ended, and put in one order. That list is then called or stored.
 */
import { hash } from 'node:crypto';
import { canonical } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import type { CompiledFlow } from '../compiler/compile.ts';
import { downstreamOf } from '../compiler/graph.ts';
import { callAsync, forwardTo, type RunEnvironment, type StepCall } from '../interpreter/environment.ts';
import { type Ending, type MakeRun, Run } from '../interpreter/run.ts';
import { Scope, type StepRecord } from '../interpreter/scope.ts';
import { parseValue, textOf } from '../json.ts';
import { type Block, type Plan, statusVariable, type Step, type Target } from '../plan.ts';
import { sharedReadsOf } from '../shared-variables.ts';

/** Runs a plan in memory to its end, with `makeRun(environment)` in place of `new Run(environment)`. */
export type RunPlan = (
  plan: Plan,
  variables: Map<string, unknown>,
  makeRun: MakeRun,
) => Promise<Ending & { id: string }>;

/** What a `SetUp` asks of the command. */
export interface SetUpParts {
  /** The values that flows read of each other, by variable. */
  readonly shared: ReadonlyMap<string, unknown>;
  /** Adds to `shared` what these steps of a flow have given. */
  onSteps(flow: FlowSetUp, steps: readonly Step[]): void;
  /** Throws if the call with this key must not be made. */
  checkCall(key: string): void;
  /** Whether an earlier command has made the same, which a failure of this one must then leave. */
  stands(undo: ListedUndo): boolean;
}

/** An undo with its input evaluated. */
export interface ListedUndo {
  readonly flow: FlowSetUp;
  readonly call: StepCall;
  readonly record: StepRecord;
  /** The key and the activity of the call that it undoes. A group has none. */
  readonly key: string | undefined;
  readonly undoes: string | undefined;
  readonly order: number;
}

interface SharedCall {
  readonly key: string;
  readonly activity: string;
  readonly output: Promise<unknown>;
  readonly flows: Set<FlowSetUp>;
  /** Its place among the finished calls of all the flows. */
  order?: number;
}

export function digestOf(value: unknown): string {
  return hash('sha256', canonical(parseValue(textOf(value)))).slice(0, 20);
}

/** Gives the same key to the same call, and numbers its repeats. */
export function keyOf(target: Target, input: unknown, counts: Map<string, number>): string {
  const digest = digestOf([target.queue, target.activity, input]);
  const count = counts.get(digest) ?? 0;
  counts.set(digest, count + 1);
  return count === 0 ? digest : `${digest}-${count}`;
}

export class SetUp {
  readonly flows: readonly FlowSetUp[];
  readonly parts: SetUpParts;
  readonly calls = new Map<string, SharedCall>();
  #clock = 0;

  constructor(programs: readonly CompiledFlow[], parts: SetUpParts) {
    this.parts = parts;
    this.flows = programs.map((program) => new FlowSetUp(program, this));
  }

  get hasFailed(): boolean {
    return this.flows.some(({ run }) => run.failureScope.isStopped);
  }

  /** Runs the steps, and gives their undos, oldest first. A call that flows share has the undo of each. */
  async run(runPlan: RunPlan): Promise<ListedUndo[]> {
    await Promise.all(this.flows.map((flow) => flow.open(runPlan)));
    for (const { run } of this.flows) void run.failureScope.stopped.then(() => this.#stop());
    await Promise.all(this.flows.map((flow) => flow.runSteps()));
    const undos = await Promise.all(this.flows.map((flow) => flow.listUndos()));
    return undos.flat().sort((a, b) => a.order - b.order);
  }

  /** Calls these undos, newest first. Each record in `same` ends as the undo's own. */
  async undo(undos: readonly (ListedUndo & { same: readonly StepRecord[] })[]): Promise<void> {
    this.#stop();
    for (const { flow, call, record, same } of undos.toReversed()) {
      await flow.undo(call, record);
      for (const other of same) other.status = record.status;
    }
  }

  end(): Promise<(Ending & { id: string; flow: FlowSetUp })[]> {
    return Promise.all(this.flows.map(async (flow) => ({ ...(await flow.end()), flow })));
  }

  /** A number after the `order` of every undo so far. */
  tick(): number {
    return (this.#clock = Math.max(this.#clock, ...this.flows.map(({ run }) => run.finishedCalls)) + 1);
  }

  #stop(): void {
    for (const { run } of this.flows) run.failureScope.fail({ kind: 'cancelled', message: 'the command failed' });
  }
}

/** A run that is driven from outside: `start` only says that it is ready. */
class HeldRun extends Run {
  readonly #onStart: (end: () => void) => void;

  constructor(environment: RunEnvironment, onStart: (end: () => void) => void) {
    super(environment);
    this.#onStart = onStart;
  }

  override start(_block: Block, variables: Map<string, unknown>, onEnd: (ending: Ending) => void): void {
    this.#onStart(() => super.start({ steps: [] }, variables, onEnd));
  }
}

/** One flow's part of a `SetUp`. */
export class FlowSetUp {
  readonly program: CompiledFlow;
  readonly variables = new Map<string, unknown>();
  run!: Run;
  /** Its triggers' inputs, once all its steps have run. */
  result: unknown;
  readonly #setUp: SetUp;
  /** By label. */
  readonly #calls = new Map<string, SharedCall>();
  readonly #counts = new Map<string, number>();
  /** The interpreter takes these for undone, and they are not. */
  readonly #spared = new Set<StepRecord>();
  #environment!: RunEnvironment;
  #scope!: Scope;
  #ending!: ReturnType<RunPlan>;
  #end = (): void => {};
  #wake = (): void => {};
  /** Set while undos are only evaluated. */
  #listed: StepCall[] | undefined;

  constructor(program: CompiledFlow, setUp: SetUp) {
    this.program = program;
    this.#setUp = setUp;
  }

  /** Those of the calls that it has made and not undone. */
  get keys(): string[] {
    return [...this.#calls.values()].filter(({ order }) => order !== undefined).map(({ key }) => key);
  }

  async open(runPlan: RunPlan): Promise<void> {
    this.#end = await new Promise((onStart, onError) => {
      this.#ending = runPlan(this.program.bake, this.variables, (environment) => {
        this.#environment = environment;
        const call: RunEnvironment['call'] = (each, listener) =>
          forwardTo(each.isUndo ? this.#onUndo(each) : this.#onCall(each), listener);
        return (this.run = new HeldRun(withCall(environment, call), onStart));
      });
      this.#ending.catch(onError);
    });
    this.#scope = new Scope(this.run, this.variables, '', this.run.failureScope, []);
    void this.run.failureScope.stopped.then(() => this.#wake());
  }

  async runSteps(): Promise<void> {
    const { parts, flows } = this.#setUp;
    const { bake } = this.program;
    const reads = sharedReadsOf(bake);
    for (let left = bake.steps; this.result === undefined && !this.run.failureScope.isStopped;) {
      const missing = reads.filter((name) => !parts.shared.has(name));
      for (const name of [...reads, ...reads.map(statusVariable)]) this.variables.set(name, parts.shared.get(name));
      const waiting = downstreamOf(missing, left);
      const steps = left.filter(({ name }) => !waiting.has(name));
      left = left.filter(({ name }) => waiting.has(name));
      const isLast = missing.length === 0;
      if (steps.length === 0 && !isLast) {
        await new Promise<void>((wake) => (this.#wake = wake));
        continue;
      }
      const block = { steps, result: isLast ? bake.result : undefined };
      const result = await new Promise((onResult) => this.run.runBlock(block, this.#scope, onResult));
      if (this.run.failureScope.isStopped) return;
      if (isLast) this.result = result;
      parts.onSteps(this, steps);
      for (const other of flows) other.#wake();
    }
  }

  /** An undo that cannot be evaluated fails the bake, since nothing could tear its step down. */
  async listUndos(): Promise<ListedUndo[]> {
    const undos: ListedUndo[] = [];
    for (const { order, record, perform } of this.#scope.undos) {
      const calls: StepCall[] = (this.#listed = []);
      try {
        await perform();
      } catch (error) {
        const message = `the undo of ${record.label} cannot be evaluated`;
        this.run.failureScope.fail({ kind: 'expression', step: record.label, message });
        this.#scope.end(record, 'undo-failed', (error as Error).message);
        this.run.failedUndos.push(record);
      }
      for (const call of calls) undos.push(this.#listing(call, record, order));
    }
    return undos;
  }

  undo(call: StepCall, record: StepRecord): Promise<void> {
    this.#spared.delete(record);
    const perform = (): Promise<unknown> => callAsync(this.#environment, call);
    return this.#scope.with([], undefined, [{ order: 0, record, perform }]).undo();
  }

  end(): ReturnType<RunPlan> {
    for (const record of this.#spared) if (record.status === 'undone') record.status = 'done';
    this.#end();
    return this.#ending;
  }

  #listing(call: StepCall, record: StepRecord, order: number): ListedUndo {
    const shared = this.#calls.get(call.label);
    return { flow: this, call, record, key: shared?.key, undoes: shared?.activity, order: shared?.order ?? order };
  }

  async #onCall(call: StepCall): Promise<unknown> {
    const key = keyOf(call.target, call.input, this.#counts);
    this.#setUp.parts.checkCall(key);
    const shared = remember(this.#setUp.calls, key, (): SharedCall => ({
      key,
      activity: call.target.activity,
      output: callAsync(this.#environment, call),
      flows: new Set<FlowSetUp>(),
    }));
    shared.flows.add(this);
    this.#calls.set(call.label, shared);
    const output = await shared.output;
    this.run.finishedCalls = this.#setUp.tick();
    shared.order ??= this.run.finishedCalls;
    return output;
  }

  /** A body that fails undoes its steps at once. One that another flow has a share in is put off to the ending. */
  async #onUndo(call: StepCall): Promise<unknown> {
    if (this.#listed) return this.#listed.push(call);
    const record = this.run.records.findLast(({ label }) => label === call.label)!;
    const undo = this.#listing(call, record, this.run.finishedCalls);
    const shared = this.#calls.get(call.label);
    const isNeeded = shared?.order !== undefined && shared.flows.size > 1;
    if (isNeeded || this.#setUp.parts.stands(undo)) {
      this.#spared.add(record);
      return this.#scope.undos.push({ order: undo.order, record, perform: () => this.#onUndo(call) });
    }
    this.#calls.delete(call.label);
    if (shared) this.#setUp.calls.delete(shared.key);
    return callAsync(this.#environment, call);
  }
}

/** The members of an environment may use its private fields, so they are called on the environment itself. */
function withCall(environment: RunEnvironment, call: RunEnvironment['call']): RunEnvironment {
  return new Proxy(environment, {
    get(target, name) {
      const member: unknown = name === 'call' ? call : Reflect.get(target, name);
      return typeof member === 'function' ? (member.bind(target) as unknown) : member;
    },
  });
}

/*
 * Runs the bakes of one command as one program. Each flow has a run of its own, so that a handler sees its flow and its
 * step, and a failure is listed under its flow. The runs share:
 *
 * - Turns. One flow at a time calls an activity, since two calls that create the same thing may race.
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
import { callAsync, type CallListener, type RunEnvironment, type StepCall } from '../interpreter/environment.ts';
import { type Ending, type MakeRun, Run } from '../interpreter/run.ts';
import { Scope, type StepRecord } from '../interpreter/scope.ts';
import { plainCopy } from '../json.ts';
import { type Block, type Plan, statusVariable, type Step } from '../plan.ts';
import { sharedReadsOf } from '../shared-variables.ts';
import type { CallKeys } from './state.ts';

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
  checkCall(callKey: string): void;
  /** Whether an earlier command has made the same, which a failure of this one must then leave. */
  stands(undo: ListedUndo): boolean;
}

/** An undo with its input evaluated. */
export interface ListedUndo {
  readonly flow: FlowSetUp;
  readonly call: StepCall;
  readonly record: StepRecord;
  /** Those of the call that it undoes. A group has none. */
  readonly keys: CallKeys | undefined;
  readonly order: number;
}

interface MadeCall {
  readonly keys: CallKeys;
  /** The digest of its output, and its place among the calls of all the flows. Unset unless it has succeeded. */
  readonly output?: string;
  readonly order?: number;
}

/** The time in which a flow has calls of one activity under way. */
interface Turn {
  readonly flow: FlowSetUp;
  readonly waiting: (() => void)[];
  calls: number;
}

export function digestOf(value: unknown): string {
  return hash('sha256', canonical(plainCopy(value))).slice(0, 20);
}

/** Gives the same key to the same value, and numbers its repeats. */
export function keyOf(value: unknown, counts: Map<string, number>): string {
  const digest = digestOf(value);
  const count = counts.get(digest) ?? 0;
  counts.set(digest, count + 1);
  return count === 0 ? digest : `${digest}-${count}`;
}

export class SetUp {
  readonly flows: readonly FlowSetUp[];
  readonly parts: SetUpParts;
  /** By activity. */
  readonly #turns = new Map<string, Turn>();
  #clock = 0;

  constructor(programs: readonly CompiledFlow[], parts: SetUpParts) {
    this.parts = parts;
    this.flows = programs.map((program) => new FlowSetUp(program, this));
  }

  get hasFailed(): boolean {
    return this.flows.some(({ run }) => run.failureScope.isStopped);
  }

  /** Runs the steps, and gives their undos, oldest first. */
  async run(runPlan: RunPlan): Promise<ListedUndo[]> {
    await Promise.all(this.flows.map((flow) => flow.open(runPlan)));
    for (const { run } of this.flows) void run.failureScope.stopped.then(() => this.stop());
    await Promise.all(this.flows.map((flow) => flow.runSteps()));
    const undos = await Promise.all(this.flows.map((flow) => flow.listUndos()));
    return undos.flat().sort((a, b) => a.order - b.order);
  }

  /** Undoes each piece of set-up, newest first, by the last of the undos that flows have for it. */
  async undo(pieces: readonly (readonly ListedUndo[])[]): Promise<void> {
    this.stop();
    for (const undos of pieces.toReversed()) {
      const { flow, call, record } = undos.at(-1)!;
      await flow.undo(call, record);
      for (const other of undos) other.record.status = record.status;
    }
  }

  /** Starts `work` once no other flow has a call of the activity under way. */
  async inTurn(flow: FlowSetUp, activity: string, work: () => Promise<void>): Promise<void> {
    const current = (): Turn => remember(this.#turns, activity, () => ({ flow, waiting: [], calls: 0 }));
    while (current().flow !== flow) await new Promise<void>((wake) => current().waiting.push(wake));
    const turn = current();
    turn.calls += 1;
    await work();
    if (--turn.calls > 0) return;
    this.#turns.delete(activity);
    for (const wake of turn.waiting) wake();
  }

  end(): Promise<(Ending & { id: string; flow: FlowSetUp })[]> {
    return Promise.all(this.flows.map(async (flow) => ({ ...(await flow.end()), flow })));
  }

  /** A number after the `order` of every undo so far. */
  tick(): number {
    return (this.#clock = Math.max(this.#clock, ...this.flows.map(({ run }) => run.finishedCalls)) + 1);
  }

  stop(): void {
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
  readonly #calls = new Map<string, MadeCall>();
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
    return [...this.#calls.values()].flatMap(({ keys: { ownKey, outputKey } }) =>
      outputKey ? [ownKey, outputKey] : [],
    );
  }

  async open(runPlan: RunPlan): Promise<void> {
    this.#end = await new Promise((onStart, onError) => {
      this.#ending = runPlan(this.program.bake, this.variables, (environment) => {
        this.#environment = environment;
        return (this.run = new HeldRun(withCall(environment, this.#call.bind(this)), onStart));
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
    const made = this.#calls.get(call.label);
    return { flow: this, call, record, keys: made?.keys, order: made?.order ?? order };
  }

  /** The turn lasts until the run has the outcome, so that the next flow sees a failure. An undo takes that of its call. */
  #call(call: StepCall, listener: CallListener): void {
    const { activity } = this.#calls.get(call.label)?.keys ?? call.target;
    void this.#setUp.inTurn(this, activity, () =>
      (call.isUndo ? this.#onUndo(call) : this.#onCall(call)).then(
        (output) => listener.onOutput(output),
        (error: unknown) => listener.onError(error),
      ),
    );
  }

  async #onCall(call: StepCall): Promise<unknown> {
    if (this.#setUp.hasFailed) {
      this.#setUp.stop();
      throw new Error('it was not started, since the command has failed');
    }
    const { queue, activity } = call.target;
    const callKey = digestOf([queue, activity, call.input]);
    this.#setUp.parts.checkCall(callKey);
    const keys = { activity, callKey, ownKey: keyOf(['own', callKey, this.program.name], this.#counts) };
    this.#calls.set(call.label, { keys });
    const value = await callAsync(this.#environment, call);
    const output = digestOf(value ?? null);
    const order = (this.run.finishedCalls = this.#setUp.tick());
    this.#calls.set(call.label, {
      keys: { ...keys, outputKey: keyOf([callKey, output], this.#counts) },
      output,
      order,
    });
    return value;
  }

  /** A body that fails undoes its steps at once. One that another flow may have too is put off to the ending. */
  async #onUndo(call: StepCall): Promise<unknown> {
    if (this.#listed) return this.#listed.push(call);
    const record = this.run.records.findLast(({ label }) => label === call.label)!;
    const undo = this.#listing(call, record, this.run.finishedCalls);
    if (this.#mayBeShared(call) || this.#setUp.parts.stands(undo)) {
      this.#spared.add(record);
      return this.#scope.undos.push({ order: undo.order, record, perform: () => this.#onUndo(call) });
    }
    this.#calls.delete(call.label);
    return callAsync(this.#environment, call);
  }

  /** The other flows' undos are not evaluated yet. Only one whose input is the output is known to differ as that does. */
  #mayBeShared({ label, input }: StepCall): boolean {
    const own = this.#calls.get(label);
    const takesOutput = digestOf(input ?? null) === own?.output;
    const isAlike = ({ keys, output }: MadeCall): boolean =>
      output !== undefined &&
      keys.activity === own?.keys.activity &&
      (takesOutput ? output === own.output : keys.callKey === own.keys.callKey);
    return this.#setUp.flows.some((flow) => flow !== this && [...flow.#calls.values()].some(isAlike));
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

/*
 * The interpreter. It is deterministic and does nothing but through its `RunEnvironment`, so the same code is a Temporal
 * workflow and a run in the host's memory.
 *
 * A failure never travels as an exception past its step: it stops the step's failure scope, in which nothing new starts.
 * Calls in flight finish, so that each took no effect, can be undone, or is named as of unknown outcome.
 * Then the undos run, newest first.
 *
 * Calls, replies and loops make no promise: Temporal's SDK makes each one costly, in the host and more so in its sandbox.
 */
import { type Block, needsOf, statusVariable, type Step, type Value } from '../plan.ts';
import type { RunEnvironment } from './environment.ts';
import { FailureScope, type RunFailure } from './failure-scope.ts';
import { converse, LoopRun, loopRuns, skipLoop, type StartItem } from './loop-run.ts';
import { Budget, type Doubt, doubtsText, type RunState, Scope } from './scope.ts';
import type { StepRecord } from './step-records.ts';
import { NOTHING, RAN, SKIPPED, StepRun } from './step-run.ts';
import { readsUnanswered, withBlanksFor } from './unanswered.ts';

export type Ending = { readonly result: unknown; readonly stop?: undefined } | { readonly stop: RunFailure };

const MAX_UNDOS_NAMED = 10;

export class Run implements RunState {
  readonly environment: RunEnvironment;
  readonly failureScope = new FailureScope();
  readonly budget = new Budget();
  readonly trail: StepRecord[] = [];
  readonly failedUndos: StepRecord[] = [];
  readonly doubts: Doubt[] = [];
  finishedCalls = 0;
  blanks: RunState['blanks'];

  constructor(environment: RunEnvironment) {
    this.environment = environment;
  }

  /** `variables` holds the trigger and what is frozen, and gains each step's value. It may end before it returns. */
  start(block: Block, variables: Map<string, unknown>, onEnd: (ending: Ending) => void): void {
    const scope = new Scope(this, variables, '', this.failureScope, []);
    runBlock(block, scope, (result) => {
      const stop = this.failureScope.failure;
      if (stop) void this.#unwind(stop, scope).then(onEnd);
      else onEnd({ result });
    });
  }

  /** Starts nothing more. Ending the calls in flight is the environment's part. */
  cancel(): void {
    this.failureScope.fail({ kind: 'cancelled', message: 'the run was cancelled' });
  }

  async #unwind(stop: RunFailure, scope: Scope): Promise<Ending> {
    await scope.undo();
    const undos = this.failedUndos.slice(0, MAX_UNDOS_NAMED).map(({ label, error }) => ` [undo ${label}: ${error}]`);
    return { stop: { ...stop, message: stop.message + doubtsText(this.doubts) + undos.join('') } };
  }
}

// Blocks and their steps, which hold one another.

/** A step among its siblings. */
export interface Node {
  readonly step: Step;
  readonly position: number;
  readonly statusVariable: string;
  /** The siblings that wait for it. */
  readonly dependents: Node[];
}

interface Graph {
  /** The steps that wait for no sibling. */
  readonly first: readonly Node[];
  /** How many siblings each waits for, by its position. */
  readonly waits: readonly number[];
}

const graphs = new WeakMap<readonly Step[], Graph>();

/** Starts each step as soon as the siblings that it needs have ended, and none once the failure scope has stopped. */
export abstract class Schedule {
  readonly #failureScope: FailureScope;
  readonly #waits: number[];
  readonly #ready: Node[];
  #started = 0;
  #ended = 0;
  #isStarting = false;

  constructor(steps: readonly Step[], failureScope: FailureScope) {
    const { first, waits } = graphs.get(steps) ?? graphOf(steps);
    this.#failureScope = failureScope;
    this.#waits = waits.slice();
    this.#ready = first.slice();
  }

  /** Leads to one call of `end`, perhaps before it returns. */
  protected abstract start(node: Node): void;

  /** No step is running, and none will. */
  protected abstract onIdle(): void;

  /** A step that ends at once only adds to those that are ready, so a long chain of them takes no deep recursion. */
  startReady(): void {
    this.#isStarting = true;
    while (this.#started < this.#ready.length && !this.#failureScope.isStopped)
      this.start(this.#ready[this.#started++]!);
    this.#isStarting = false;
    if (this.#ended === this.#started) this.onIdle();
  }

  end({ dependents }: Node): void {
    this.#ended += 1;
    for (const next of dependents) if (--this.#waits[next.position]! === 0) this.#ready.push(next);
    if (!this.#isStarting) this.startReady();
  }
}

function graphOf(steps: readonly Step[]): Graph {
  const nodes = steps.map((step, position): Node => {
    return { step, position, statusVariable: statusVariable(step.name), dependents: [] };
  });
  const named = new Map(nodes.map((node) => [node.step.name, node]));
  const waits = nodes.map((node) => {
    const needed = needsOf(node.step).flatMap((name) => named.get(name) ?? []);
    for (const { dependents } of needed) dependents.push(node);
    return needed.length;
  });
  const graph = { first: nodes.filter(({ position }) => waits[position] === 0), waits };
  graphs.set(steps, graph);
  return graph;
}

/** Calls `onResult` once no step is running, perhaps before it returns. A result that is left out is null. */
export function runBlock(block: Block, scope: Scope, onResult: (result: unknown) => void): void {
  new BlockRun(block, scope, onResult).startReady();
}

class BlockRun extends Schedule {
  readonly #block: Block;
  readonly #scope: Scope;
  readonly #onResult: (result: unknown) => void;

  constructor(block: Block, scope: Scope, onResult: (result: unknown) => void) {
    super(block.steps, scope.failureScope);
    this.#block = block;
    this.#scope = scope;
    this.#onResult = onResult;
  }

  protected start(node: Node): void {
    const { step } = node;
    const scope = this.#scope;
    const label = scope.prefix + step.name;
    if (!step.loop) return new Single(node, label, scope, this).start();
    const mark = scope.mark(label);
    let runs: boolean | Promise<boolean>;
    try {
      runs = loopRuns(step, scope);
    } catch (error) {
      return this.#failLoop(node, mark, error);
    }
    if (runs instanceof Promise) runs.then(this.#loop.bind(this, node, mark), this.#failLoop.bind(this, node, mark));
    else this.#loop(node, mark, runs);
  }

  protected onIdle(): void {
    const { result: value, isResultOptional } = this.#block;
    let result: unknown = NOTHING;
    try {
      if (value && !this.#scope.failureScope.isStopped) result = this.#resultOf(value, isResultOptional);
    } catch (error) {
      return this.#failResult(error);
    }
    if (result instanceof Promise) result.then(this.#onResult, this.#failResult.bind(this));
    else this.#onResult(result);
  }

  #loop(node: Node, mark: StepRecord, runs: boolean): void {
    const { step } = node;
    const scope = this.#scope;
    const onEnd = this.end.bind(this, node);
    if (!runs) {
      skipLoop(step, mark, scope);
      onEnd();
    } else if (step.loop!.isConversation && scope.run.environment.receive)
      void converse(step, mark, scope, startItem).then(onEnd);
    else new LoopRun(step, mark, scope, startItem, onEnd).start();
  }

  #failLoop(node: Node, mark: StepRecord, error: unknown): void {
    this.#scope.fail(mark, error);
    this.end(node);
  }

  #resultOf(value: Value, isOptional = false): unknown {
    const scope = this.#scope;
    const lacksAnswer = readsUnanswered(value, scope);
    const isIncomplete = lacksAnswer || (isOptional && value.reads.some((name) => scope.wasSkipped(name)));
    if (!isIncomplete) return scope.known(value);
    const result = withBlanksFor([value], scope, false).then((blank) => blank.known(value));
    return isOptional ? result.catch(() => null) : result;
  }

  #failResult(error: unknown): void {
    const scope = this.#scope;
    scope.fail(scope.mark(`${scope.prefix}result`), error);
    this.#onResult(NOTHING);
  }
}

abstract class Nesting extends StepRun {
  /** A body that fails undoes its own work at once. Any other hands its undos to the scope around it. */
  protected body(block: Block, onResult: (result: unknown) => void): void {
    const { run, variables, failureScope, undos } = this.scope;
    const inner = new Scope(run, variables, `${this.mark.label}.`, failureScope, []);
    runBlock(block, inner, (result) => {
      if (failureScope.failure?.step?.startsWith(inner.prefix)) return void inner.undo().then(() => onResult(result));
      for (const undo of inner.undos) undos.push(undo);
      onResult(result);
    });
  }
}

/** A step with no loop. Its siblings can read its value. */
class Single extends Nesting {
  readonly #node: Node;
  readonly #schedule: Schedule;

  constructor(node: Node, label: string, scope: Scope, schedule: Schedule) {
    super(node.step, label, scope);
    this.#node = node;
    this.#schedule = schedule;
  }

  protected end(value: unknown): void {
    const status = this.mark.status === 'skipped' ? SKIPPED : RAN;
    this.scope.variables.set(this.step.name, value).set(this.#node.statusVariable, status);
    this.#schedule.end(this.#node);
  }
}

/** One item of a loop. */
class Item extends Nesting {
  readonly #onEnd: (mark: StepRecord, value: unknown) => void;

  constructor(step: Step, label: string, scope: Scope, onEnd: (mark: StepRecord, value: unknown) => void) {
    super(step, label, scope);
    this.#onEnd = onEnd;
  }

  protected end(value: unknown): void {
    this.#onEnd(this.mark, value);
  }
}

const startItem: StartItem = (step, label, scope, onEnd) => new Item(step, label, scope, onEnd).start();

/*
 * The interpreter. It is deterministic and acts only through its `RunEnvironment`, so the same code runs as a Temporal
 * workflow and in the host's memory. Open runs replay it: the order of its awaits and commands must not change.
 *
 * A failure is never thrown past its step: it stops the step's `FailureScope`, in which nothing new starts. Calls in
 * flight finish, so that each took no effect, can be undone, or is reported as of unknown outcome. Then the undos run,
 * newest first.
 *
 * Calls, replies and loops use callbacks, because Temporal's SDK makes every promise costly, above all in its sandbox.
 */
import { type Block, needsOf, statusVariable, type Step, type Value } from '../plan.ts';
import { readsUnanswered, withBlanksFor } from './forms.ts';
import { LoopRun } from './loop-run.ts';
import { type RunFailure, RunState, Scope, unknownOutcomesText } from './scope.ts';
import { NOTHING, RAN, SKIPPED, StepRun } from './step-run.ts';

export type Ending = { readonly result: unknown; readonly stop?: undefined } | { readonly stop: RunFailure };

/** A step among the others of its block. */
interface StepNode {
  readonly step: Step;
  readonly position: number;
  readonly statusVariable: string;
  /** The steps that wait for it. */
  readonly dependents: StepNode[];
}

interface StepGraph {
  /** The steps that wait for no other. */
  readonly first: readonly StepNode[];
  /** How many steps each waits for, by its position. */
  readonly waits: readonly number[];
}

const MAX_UNDOS_NAMED = 10;

const graphs = new WeakMap<readonly Step[], StepGraph>();

export class Run extends RunState {
  /** `variables` holds the trigger's event and the frozen values, and gains each step's value. `onEnd` may be called at once. */
  start(block: Block, variables: Map<string, unknown>, onEnd: (ending: Ending) => void): void {
    const scope = new Scope(this, variables, '', this.failureScope, []);
    this.runBlock(block, scope, (result) => {
      const stop = this.failureScope.failure;
      if (stop) void this.#unwind(stop, scope).then(onEnd);
      else onEnd({ result });
    });
  }

  /** Starts nothing more. The environment must end the calls in flight. */
  cancel(): void {
    this.failureScope.fail({ kind: 'cancelled', message: 'the run was cancelled' });
  }

  runBlock(block: Block, scope: Scope, onResult: (result: unknown) => void): void {
    new BlockRun(block, scope, onResult).startReady();
  }

  async #unwind(stop: RunFailure, scope: Scope): Promise<Ending> {
    await scope.undo();
    const undos = this.failedUndos.slice(0, MAX_UNDOS_NAMED).map(({ label, error }) => ` [undo ${label}: ${error}]`);
    return { stop: { ...stop, message: stop.message + unknownOutcomesText(this.unknownOutcomes) + undos.join('') } };
  }
}

/** Starts each step of a block as soon as those that it needs have ended, and none once the failure scope has stopped. */
class BlockRun {
  readonly #block: Block;
  readonly #scope: Scope;
  readonly #onResult: (result: unknown) => void;
  readonly #waits: number[];
  readonly #ready: StepNode[];
  #started = 0;
  #ended = 0;
  #isStarting = false;

  constructor(block: Block, scope: Scope, onResult: (result: unknown) => void) {
    const { first, waits } = graphs.get(block.steps) ?? graphOf(block.steps);
    this.#block = block;
    this.#scope = scope;
    this.#onResult = onResult;
    this.#waits = waits.slice();
    this.#ready = first.slice();
  }

  /** A step that ends at once only adds to `#ready`, so a long chain of them takes no deep recursion. */
  startReady(): void {
    this.#isStarting = true;
    while (this.#started < this.#ready.length && !this.#scope.failureScope.isStopped)
      this.#start(this.#ready[this.#started++]!);
    this.#isStarting = false;
    if (this.#ended === this.#started) this.#finish();
  }

  #start(node: StepNode): void {
    const { step } = node;
    const scope = this.#scope;
    const label = scope.prefix + step.name;
    if (step.loop) return new LoopRun(step, label, scope, () => this.#end(node)).start();
    new StepRun(step, label, scope, ({ status }, value) => {
      scope.variables.set(step.name, value).set(node.statusVariable, status === 'skipped' ? SKIPPED : RAN);
      this.#end(node);
    }).start();
  }

  #end({ dependents }: StepNode): void {
    this.#ended += 1;
    for (const next of dependents) if (--this.#waits[next.position]! === 0) this.#ready.push(next);
    if (!this.#isStarting) this.startReady();
  }

  #finish(): void {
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

  #resultOf(value: Value, isOptional = false): unknown {
    const scope = this.#scope;
    const lacksAnswer = readsUnanswered(value, scope);
    const isIncomplete = lacksAnswer || (isOptional && value.reads.some((name) => scope.wasSkipped(name)));
    if (!isIncomplete) return scope.resolve(value);
    const result = withBlanksFor([value], scope, false).then((blank) => blank.resolve(value));
    return isOptional ? result.catch(() => null) : result;
  }

  #failResult(error: unknown): void {
    const scope = this.#scope;
    scope.fail(scope.begin(`${scope.prefix}result`), error);
    this.#onResult(NOTHING);
  }
}

function graphOf(steps: readonly Step[]): StepGraph {
  const nodes = steps.map((step, position): StepNode => {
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

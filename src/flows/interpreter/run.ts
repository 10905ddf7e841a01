/*
 * The interpreter. It is deterministic and acts only through its `RunEnvironment`, so the same code runs as a Temporal
 * workflow and in the host's memory. Open runs replay it: the order of its awaits and commands must not change.
 *
 * A failure is never thrown past its step: it stops the step's `FailureScope`, in which nothing new starts. Calls in
 * flight finish, so that each took no effect, can be undone, or is reported as of unknown outcome. Then the undos run,
 * newest first, and then `onFailure`.
 *
 * Calls, replies and loops use callbacks, because Temporal's SDK makes every promise costly, above all in its sandbox.
 */
import { type Block, FAILURE, failureOf, needsOf, statusVariable, type Step, type Value } from '../plan.ts';
import { callAsync, type RunEnvironment } from './environment.ts';
import { readsUnanswered, withBlanksFor } from './forms.ts';
import { LoopRun, SKIPPED_LOOP } from './loop-run.ts';
import { labelOfUndo, type Progress, Resumption } from './resumption.ts';
import {
  failedUndosText,
  FailureScope,
  type OnResult,
  type RunFailure,
  RunState,
  Scope,
  type StepRecord,
  unknownOutcomesText,
} from './scope.ts';
import { NOTHING, RAN, SKIPPED, StepRun } from './step-run.ts';
import { valueIn } from './value-refs.ts';

export type Ending = { readonly result: unknown; readonly stop?: undefined } | { readonly stop: RunFailure };

/** Gives a run that is driven in another way, as the bakes of one command are. */
export type MakeRun = (environment: RunEnvironment) => Run;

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

const CANCELLED: RunFailure = { kind: 'cancelled', message: 'the run was cancelled' };

const UNFINISHED: readonly unknown[] = ['failed', 'stopped', 'unknown'];

const graphs = new WeakMap<readonly Step[], StepGraph>();

export class Run extends RunState {
  /** Around the steps of `onFailure`, which only a cancellation stops. Unset until either comes. */
  #cancellation: FailureScope | undefined;

  /** `variables` holds the trigger's event and the frozen values, and gains each step's value. `onEnd` may be called at once. */
  start(block: Block, variables: Map<string, unknown>, onEnd: (ending: Ending) => void): void {
    const scope = new Scope(this, variables, '', this.failureScope, []);
    this.runBlock(block, scope, (result) => {
      const stop = this.failureScope.failure;
      if (stop) void this.#fail(stop, block, scope).then(onEnd);
      else onEnd({ result });
    });
  }

  /** Starts a retry. The undos that are owed come first, and if one fails again, no step runs. */
  async resume(block: Block, variables: Map<string, unknown>, progress: Progress): Promise<Ending> {
    this.resumption = new Resumption(progress);
    const scope = new Scope(this, variables, '', this.failureScope, []);
    for (const owed of progress.undos) {
      const { label, id, calls } = owed;
      const record = scope.begin(labelOfUndo(owed));
      try {
        for (const call of calls)
          await callAsync(this.environment, { ...call, input: valueIn(call.input), label, id, isUndo: true });
        scope.end(record, 'done');
      } catch (error) {
        scope.fail(record, error);
      }
    }
    return new Promise((onEnd) => this.start(block, variables, onEnd));
  }

  /** Starts nothing more. The environment must end the calls in flight. */
  cancel(): void {
    this.failureScope.fail(CANCELLED);
    (this.#cancellation ??= new FailureScope()).fail(CANCELLED);
  }

  runBlock(block: Block, scope: Scope, onResult: OnResult): void {
    new BlockRun(block, scope, onResult).startReady();
  }

  unwind({ steps }: Block, scope: Scope): Promise<void> {
    const handler = steps.find(({ isFailureHandler }) => isFailureHandler);
    return handler ? scope.undo().then(() => this.#handleFailure(handler, steps, scope)) : scope.undo();
  }

  async #fail(stop: RunFailure, block: Block, scope: Scope): Promise<Ending> {
    await this.unwind(block, scope);
    return { stop: { ...stop, message: this.#messageOf(stop) } };
  }

  #messageOf({ message }: RunFailure): string {
    const handlers = this.failedHandlers.slice(0, 1).map((each) => ` [${each}]`);
    return message + unknownOutcomesText(this.unknownOutcomes) + failedUndosText(this.failedUndos) + handlers.join('');
  }

  /** The handler sees a step that has not finished as one that was skipped. */
  async #handleFailure(handler: Step, steps: readonly Step[], failed: Scope): Promise<void> {
    const { failure: stop, reason } = failed.failureScope;
    const failureScope = new FailureScope((this.#cancellation ??= new FailureScope()));
    if (failureScope.isStopped) return;
    const failure = { ...reason, step: stop!.step, message: this.#messageOf(stop!), runId: this.environment.id };
    const scope = failed.with([[FAILURE, failure]], failureScope, []);
    for (const name of needsOf(handler)) {
      const record = this.records.findLast(({ label }) => label === scope.prefix + name);
      const isTolerated = scope.wasSkipped(failureOf(name));
      if (isTolerated || (scope.variables.has(name) && !UNFINISHED.includes(record?.status))) continue;
      const isLoop = steps.some((step) => step.name === name && step.loop);
      scope.variables
        .set(name, isLoop ? [] : NOTHING)
        .set(statusVariable(name), isLoop ? SKIPPED_LOOP : { skipped: true, failed: false });
    }
    await new Promise((onEnd) => new StepRun(handler, scope.prefix + handler.name, scope, onEnd).start());
    if (failureScope.failure) this.failedHandlers.push(failureScope.failure.message);
  }
}

/** Starts each step of a block as soon as those that it needs have ended, and none once the failure scope has stopped. */
class BlockRun {
  readonly #block: Block;
  readonly #scope: Scope;
  readonly #onResult: OnResult;
  readonly #waits: number[];
  readonly #ready: StepNode[];
  #started = 0;
  #ended = 0;
  /** How many steps a failure has not kept from their end. */
  #finished = 0;
  #isStarting = false;

  constructor(block: Block, scope: Scope, onResult: OnResult) {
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
    if (step.loop) return new LoopRun(step, label, scope, ({ status }) => this.#end(node, status)).start();
    if (step.tolerant) return this.#startTolerant(node, label);
    new StepRun(step, label, scope, ({ status }, value) => {
      scope.variables.set(step.name, value).set(node.statusVariable, status === 'skipped' ? SKIPPED : RAN);
      this.#end(node, status);
    }).start();
  }

  #startTolerant(node: StepNode, label: string): void {
    const { step } = node;
    const { run, variables, prefix, failureScope, undos } = this.#scope;
    const scope = new Scope(run, variables, prefix, new FailureScope(failureScope), undos);
    new StepRun(step, label, scope, (record, value) => {
      const { status } = record;
      const error = scope.errorOf(label);
      if (error) this.#scope.noteTolerated(record, scope.failureScope.failure!.message, error);
      variables.set(step.name, error ? NOTHING : value);
      scope.setStatus(step, { skipped: status === 'skipped', failed: error !== undefined }, error);
      this.#end(node, error ? 'done' : status);
    }).start();
  }

  #end({ dependents }: StepNode, status: StepRecord['status']): void {
    if (status === 'done' || status === 'skipped') this.#finished += 1;
    this.#ended += 1;
    for (const next of dependents) if (--this.#waits[next.position]! === 0) this.#ready.push(next);
    if (!this.#isStarting) this.startReady();
  }

  #finish(): void {
    const { result: value, isResultOptional, isResultForUndo } = this.#block;
    const { isStopped } = this.#scope.failureScope;
    const isWhole = !isStopped || (isResultForUndo === true && this.#finished === this.#waits.length);
    let result: unknown = NOTHING;
    try {
      if (value && isWhole) result = this.#resultOf(value, isResultOptional);
    } catch (error) {
      return this.#failResult(error);
    }
    if (result instanceof Promise) result.then((known) => this.#onResult(known, true), this.#failResult.bind(this));
    else this.#onResult(result, isWhole);
  }

  #resultOf(value: Value, isOptional = false): unknown {
    const scope = this.#scope;
    const { isGroup } = this.#block;
    const isMissing = (name: string): boolean => scope.wasSkipped(name) || scope.wasSkipped(failureOf(name));
    for (const name of isGroup ? value.reads.filter(isMissing) : [])
      if (scope.variables.get(name) === NOTHING) scope.variables.set(name, this.#missingValue());
    const lacksAnswer = readsUnanswered(value, scope);
    const isIncomplete = lacksAnswer || (isOptional && value.reads.some(isMissing));
    if (!isIncomplete) return scope.resolve(value);
    const result = withBlanksFor([value], scope, false).then((blank) => blank.resolve(value));
    return isOptional ? result.catch(() => (isGroup ? this.#missingValue() : null)) : result;
  }

  #missingValue(): object {
    const value = {};
    this.#scope.run.setBlank(value, {});
    return value;
  }

  #failResult(error: unknown): void {
    const scope = this.#scope;
    scope.fail(scope.begin(`${scope.prefix}result`), error);
    this.#onResult(NOTHING, false);
  }
}

function graphOf(steps: readonly Step[]): StepGraph {
  const nodes = steps
    .filter(({ isFailureHandler }) => !isFailureHandler)
    .map((step, position): StepNode => {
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

import type { JsonObject } from '../../common/json.ts';
import { evaluate } from '../cel/evaluate.ts';
import { spentSoFar } from '../cel/meter.ts';
import { statusVariable, type Value } from '../plan.ts';
import { ExpressionError } from './checks.ts';
import { DEFERRED, type RunEnvironment } from './environment.ts';
import type { FailureScope } from './failure-scope.ts';
import { isInside, type StepRecord, type StepStatus } from './step-records.ts';
import { refOf, Remote, valueIn } from './value-refs.ts';

/** What all the scopes of a run share. */
export interface RunState {
  readonly environment: RunEnvironment;
  readonly failureScope: FailureScope;
  readonly budget: Budget;
  /** Every step and item that has started, in that order. */
  readonly trail: StepRecord[];
  readonly failedUndos: StepRecord[];
  /** The steps of unknown outcome, each with the reason. */
  readonly doubts: Doubt[];
  finishedCalls: number;
  /** By the empty `values` that a form has after its time-out, those of the form left blank. Unset until one opens. */
  blanks: WeakMap<object, JsonObject> | undefined;
}

export interface Doubt {
  readonly label: string;
  readonly reason: string;
}

export interface Undo {
  /** Counts the calls that have finished. */
  readonly order: number;
  readonly mark: StepRecord;
  readonly perform: () => Promise<unknown>;
}

const MAX_ERROR_LENGTH = 2000;
const MAX_DOUBTS_NAMED = 10;

/** Where steps run: the flow, or one item of a loop. */
export class Scope {
  readonly run: RunState;
  readonly variables: Map<string, unknown>;
  /** Stands before the labels of its steps. */
  readonly prefix: string;
  readonly failureScope: FailureScope;
  readonly undos: Undo[];

  constructor(
    run: RunState,
    variables: Map<string, unknown>,
    prefix: string,
    failureScope: FailureScope,
    undos: Undo[],
  ) {
    this.run = run;
    this.variables = variables;
    this.prefix = prefix;
    this.failureScope = failureScope;
    this.undos = undos;
  }

  /** A scope that sees more variables, and keeps those that it gains to itself. */
  with(more: readonly (readonly [string, unknown])[], failureScope = this.failureScope, undos = this.undos): Scope {
    const variables = new Map(this.variables);
    for (const [name, value] of more) variables.set(name, value);
    return new Scope(this.run, variables, this.prefix, failureScope, undos);
  }

  /** A value, or the recipe for it if it reads a stored one or the environment defers it. */
  value(value: Value): unknown {
    const { tree, reads } = value;
    const { variables } = this;
    const { environment } = this.run;
    for (const name of reads) if (variables.get(name) instanceof Remote) return this.#recipe(value);
    const spent = spentSoFar();
    try {
      const made = environment.evaluate ? environment.evaluate(value, variables) : evaluate(tree, variables);
      return made === DEFERRED ? this.#recipe(value) : made;
    } catch (error) {
      throw new ExpressionError((error as Error).message + this.#hintAtSkipped(reads));
    } finally {
      this.run.budget.spend(spentSoFar() - spent);
    }
  }

  /** A value that has been worked out, or a promise of it. */
  known(value: Value): unknown {
    const made = this.value(value);
    return made instanceof Remote ? this.run.environment.resolve(made.ref).then(valueIn) : made;
  }

  wasSkipped(step: string): boolean {
    return (this.variables.get(statusVariable(step)) as { skipped: boolean } | undefined)?.skipped === true;
  }

  mark(label: string): StepRecord {
    const mark: StepRecord = {
      label,
      status: 'running',
      startedAt: this.run.environment.now(),
      endedAt: undefined,
      error: undefined,
      input: undefined,
      output: undefined,
    };
    this.run.trail.push(mark);
    this.run.budget.spend();
    return mark;
  }

  end(mark: StepRecord, status: StepStatus, error?: string): void {
    mark.status = status;
    mark.endedAt = this.run.environment.now();
    mark.error = error?.slice(0, MAX_ERROR_LENGTH);
  }

  /** Ends a step whose failure scope has stopped. It has failed if the failure was its own, or that of a step inside it. */
  cutShort(mark: StepRecord): void {
    const { step, message } = this.failureScope.failure ?? {};
    const isOwn = step !== undefined && (step === mark.label || isInside(step, mark.label));
    if (isOwn && this.run.failureScope.failure?.kind !== 'cancelled') this.end(mark, 'failed', mark.error ?? message);
    else this.end(mark, 'stopped');
  }

  fail(mark: StepRecord, error: unknown): void {
    if (this.run.failureScope.failure?.kind === 'cancelled') this.end(mark, 'stopped');
    else this.end(mark, 'failed', (error as Error).message);
    const kind = error instanceof ExpressionError ? 'expression' : 'step';
    this.failureScope.fail({ kind, step: mark.label, message: `step ${mark.label}: ${mark.error ?? 'cancelled'}` });
  }

  /** Notes that a step may have taken an effect that is not undone. */
  doubt(mark: StepRecord, reason: string): void {
    this.run.doubts.push({ label: mark.label, reason });
    this.end(mark, 'unknown', `unknown outcome: ${reason}${mark.error === undefined ? '' : ` (${mark.error})`}`);
  }

  async undo(): Promise<void> {
    for (const { mark, perform } of this.undos.toSorted((a, b) => b.order - a.order)) {
      try {
        await perform();
        if (mark.status !== 'unknown') this.end(mark, 'undone', mark.error);
      } catch (error) {
        this.end(mark, 'undo-failed', (error as Error).message);
        this.run.failedUndos.push(mark);
      }
    }
  }

  #hintAtSkipped(reads: readonly string[]): string {
    const step = reads.find((name) => this.wasSkipped(name));
    return step === undefined ? '' : ` (${step} was skipped, so it is {}; test steps.${step}.skipped first)`;
  }

  #recipe({ tree, reads }: Value): Remote {
    return new Remote({ tree, variables: reads.map((name) => [name, refOf(this.variables.get(name))]) });
  }
}

/** What follows the message of a failure. */
export function doubtsText(doubts: readonly Doubt[]): string {
  const named = doubts
    .slice(0, MAX_DOUBTS_NAMED)
    .map(({ label, reason }) => ` [unknown outcome of ${label}: ${reason}]`);
  const more = doubts.length - named.length;
  return named.join('') + (more > 0 ? ` [and ${more} more of unknown outcome]` : '');
}

/** For all the loops of a run together, since nested ones multiply. */
const MAX_LOOP_STEPS = 100_000;

/** In the units of an expression's cost. A slice is some milliseconds of work. */
const SLICE_COST = 200_000;
const STEP_COST = 100;

/**
 * Bounds a run's work, and has its loops give way to other runs now and then. It counts work and never reads a clock, so
 * a replay pauses at the same places.
 */
export class Budget {
  /** The steps that loops have set out to run. */
  loopSteps = 0;
  #spent = 0;
  #pause: Promise<void> | undefined;

  spend(cost = STEP_COST): void {
    this.#spent += cost;
  }

  reserve(steps: number): void {
    if (this.loopSteps + steps > MAX_LOOP_STEPS) {
      throw new ExpressionError(
        `the run's loops come to more than ${MAX_LOOP_STEPS} steps; move the inner work into an activity`,
      );
    }
    this.loopSteps += steps;
  }

  /** What every loop must wait for before its next item, once a slice is used up. */
  pause(environment: RunEnvironment): Promise<void> | undefined {
    if (this.#spent < SLICE_COST) return undefined;
    return (this.#pause ??= environment.pause().finally(() => {
      this.#spent = 0;
      this.#pause = undefined;
    }));
  }
}

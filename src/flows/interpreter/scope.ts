// The state of a run: its variables, the records of its steps, its failure, its undos and its budget.
import type { JsonObject } from '../../common/json.ts';
import { evaluate } from '../cel/evaluate.ts';
import { spentSoFar } from '../cel/meter.ts';
import { type Block, failedStepIn, statusVariable, type Step, type Value } from '../plan.ts';
import { ExpressionError } from './checks.ts';
import { DEFERRED, type Reason, type RunEnvironment, StepError } from './environment.ts';
import type { ForRetry, Resumption } from './resumption.ts';
import { DeferredValue, refOf, valueIn } from './value-refs.ts';

type StepStatus = 'running' | 'done' | 'skipped' | 'failed' | 'stopped' | 'undone' | 'undo-failed' | 'unknown';

/** What became of one step, or of one item of a loop. */
export interface StepRecord {
  readonly label: string;
  status: StepStatus;
  readonly startedAt: number;
  endedAt?: number;
  error?: string;
  input?: unknown;
  output?: unknown;
  /** The socket's message that this item was handling when the run stopped. */
  heard?: unknown;
  /** In a retry: an earlier run has ended it, and it has not run again. */
  isKept?: true;
  forRetry?: ForRetry;
  /** In an outline, how many records inside this step are left out. */
  leftOut?: number;
}

/** Why a run, or one item of a loop, did not finish. */
export interface RunFailure {
  readonly kind: 'step' | 'expression' | 'cancelled';
  /** The label of the step that failed. */
  readonly step?: string;
  readonly message: string;
  /** For the caller of a run that its trigger's `maxRunning` or `debounce` has cancelled. */
  readonly dropped?: 'skipped' | 'replaced';
}

/** The steps that one failure stops: a whole run, or a step or an item that has `onError: continue`. */
export class FailureScope {
  /** Its own first failure. */
  failure: RunFailure | undefined;
  /** The same for expressions. It stays out of a run's report, which outsiders get. */
  reason: Reason | undefined;
  readonly #parent: FailureScope | undefined;
  #stopped: Promise<void> | undefined;
  #onStop: (() => void) | undefined;

  constructor(parent?: FailureScope) {
    this.#parent = parent;
  }

  get isStopped(): boolean {
    return this.failure !== undefined || this.#parent?.isStopped === true;
  }

  /** Ends the wait of a sleep or a form, which must not delay a failure. */
  get stopped(): Promise<void> {
    return (this.#stopped ??= new Promise((resolve) => {
      this.#onStop = resolve;
      if (this.failure) resolve();
      void this.#parent?.stopped.then(resolve);
    }));
  }

  fail(failure: RunFailure, reason?: Reason): void {
    if (!this.failure) this.reason = reason;
    this.failure ??= failure;
    this.#onStop?.();
  }
}

interface UnknownOutcome {
  readonly label: string;
  readonly reason: string;
}

export interface Undo {
  /** Its call's place among the finished calls of the run. Undos run in the reverse order. */
  readonly order: number;
  readonly record: StepRecord;
  readonly perform: () => Promise<unknown>;
}

const MAX_ERROR_LENGTH = 2000;
const MAX_NAMED = 10;

/** How many records an outline keeps of loops' items: of the first, and of the running or failed in each status. */
const MAX_SHOWN = 2000;
const MAX_SHOWN_OF_A_STATUS = 100;

/** For all the loops of a run together, since nested ones multiply. */
const MAX_LOOP_STEPS = 100_000;

/** In the units of an expression's cost. A slice is some milliseconds of work. */
const SLICE_COST = 200_000;
const STEP_COST = 100;

/** `isWhole` is false if a failure kept any step of the block from its end. */
export type OnResult = (result: unknown, isWhole: boolean) => void;

/** What all the scopes of a run share. `Run` extends it. */
export abstract class RunState {
  readonly environment: RunEnvironment;
  readonly failureScope = new FailureScope();
  readonly budget = new Budget();
  /** Every step and item that has started, in that order. */
  readonly records: StepRecord[] = [];
  readonly failedUndos: StepRecord[] = [];
  /** The messages of the `onFailure` blocks that failed themselves. */
  readonly failedHandlers: string[] = [];
  readonly unknownOutcomes: UnknownOutcome[] = [];
  finishedCalls = 0;
  /** Set in a retry. */
  resumption: Resumption | undefined;
  /** Maps each value that lacks its fields, as those of a form that timed out do, to a blank one. See forms.ts. */
  blanks: WeakMap<object, JsonObject> | undefined;

  constructor(environment: RunEnvironment) {
    this.environment = environment;
  }

  /** Calls `onResult` once no step of the block is running, perhaps at once. A result that is left out is null. */
  abstract runBlock(block: Block, scope: Scope, onResult: OnResult): void;

  /** Undoes a block that has failed, and then runs its `onFailure`. */
  abstract unwind(block: Block, scope: Scope): Promise<void>;

  setBlank(value: object, blank: JsonObject): void {
    (this.blanks ??= new WeakMap()).set(value, blank);
  }
}

/** Where steps run: the flow, a group, or one item of a loop. */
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

  /** Gives a `DeferredValue` if the expression reads one, or the environment defers it. */
  evaluate(value: Value): unknown {
    const { tree, reads } = value;
    const { variables } = this;
    const { environment } = this.run;
    for (const name of reads) if (variables.get(name) instanceof DeferredValue) return this.#defer(value);
    const spent = spentSoFar();
    try {
      const made = environment.evaluate ? environment.evaluate(value, variables) : evaluate(tree, variables);
      return made === DEFERRED ? this.#defer(value) : made;
    } catch (error) {
      throw new ExpressionError((error as Error).message + this.#hintAtSkipped(reads));
    } finally {
      this.run.budget.spend(spentSoFar() - spent);
    }
  }

  /** Like `evaluate`, but gives a promise of the value in place of a `DeferredValue`. */
  resolve(value: Value): unknown {
    const made = this.evaluate(value);
    return made instanceof DeferredValue ? this.run.environment.resolve(made.ref).then(valueIn) : made;
  }

  /** Takes an entry of `skipsWith` too. */
  wasSkipped(step: string): boolean {
    const failed = failedStepIn(step);
    const status = this.variables.get(statusVariable(failed ?? step)) as JsonObject | undefined;
    return (failed === undefined ? status?.skipped : status?.failed) === true;
  }

  /** For a scope that tolerates failures: why the step with this label failed, with what may be left of its work. */
  errorOf(label: string): Reason | undefined {
    const { reason } = this.failureScope;
    const isOwn = (each: { label: string }): boolean => each.label === label || isInside(each.label, label);
    const left =
      unknownOutcomesText(this.run.unknownOutcomes.filter(isOwn)) + failedUndosText(this.run.failedUndos.filter(isOwn));
    return reason && { ...reason, message: reason.message + left };
  }

  /** Sets `steps.<name>` of a step that has `onError: continue`. */
  setStatus({ name, isErrorRead }: Step, status: JsonObject, error: Reason | undefined): void {
    this.variables.set(statusVariable(name), error && isErrorRead ? { ...status, error } : status);
    if (!error && isErrorRead) this.run.setBlank(status, { ...status, error: null });
  }

  begin(label: string): StepRecord {
    const record: StepRecord = {
      label,
      status: 'running',
      startedAt: this.run.environment.now(),
      endedAt: undefined,
      error: undefined,
      input: undefined,
      output: undefined,
    };
    this.run.records.push(record);
    this.run.budget.spend();
    return record;
  }

  end(record: StepRecord, status: StepStatus, error?: string): void {
    record.status = status;
    record.endedAt = this.run.environment.now();
    record.error = error?.slice(0, MAX_ERROR_LENGTH);
  }

  /** Ends a step whose failure scope has stopped. It has failed if the failure was its own, or that of a step inside it. */
  endStopped(record: StepRecord): void {
    const { step, message } = this.failureScope.failure ?? {};
    const isOwn = step !== undefined && (step === record.label || isInside(step, record.label));
    if (isOwn && this.run.failureScope.failure?.kind !== 'cancelled')
      this.end(record, 'failed', record.error ?? message);
    else this.end(record, 'stopped');
  }

  fail(record: StepRecord, error: unknown): void {
    if (this.run.failureScope.failure?.kind === 'cancelled') this.end(record, 'stopped');
    else this.end(record, 'failed', (error as Error).message);
    const kind = error instanceof ExpressionError ? 'expression' : 'step';
    const message = `step ${record.label}: ${record.error ?? 'cancelled'}`;
    const reason = error instanceof StepError ? error.reason : undefined;
    this.failureScope.fail(
      { kind, step: record.label, message },
      reason ?? { message: record.error ?? 'cancelled', type: kind, details: [] },
    );
  }

  /** For the scope around a step or an item whose failure is tolerated. The run goes on from that, unless it has stopped. */
  noteTolerated(record: StepRecord, message: string, reason: Reason | undefined): void {
    if (!this.failureScope.isStopped) (record.forRetry ??= {}).failure = { message, reason };
  }

  /** Ends a step that may have taken an effect that is not undone. */
  endUnknown(record: StepRecord, reason: string): void {
    this.run.unknownOutcomes.push({ label: record.label, reason });
    this.end(record, 'unknown', `unknown outcome: ${reason}${record.error === undefined ? '' : ` (${record.error})`}`);
  }

  async undo(): Promise<void> {
    for (const { record, perform } of this.undos.toSorted((a, b) => b.order - a.order)) {
      const forRetry = (record.forRetry ??= {});
      try {
        forRetry.undos = [];
        await perform();
        forRetry.undos = undefined;
        if (record.status !== 'unknown') this.end(record, 'undone', record.error);
      } catch (error) {
        this.end(record, 'undo-failed', (error as Error).message);
        this.run.failedUndos.push(record);
      }
    }
  }

  #hintAtSkipped(reads: readonly string[]): string {
    const step = reads.find((name) => this.wasSkipped(name));
    return step === undefined ? '' : ` (${step} was skipped, so it is {}; test steps.${step}.skipped first)`;
  }

  #defer({ tree, reads }: Value): DeferredValue {
    return new DeferredValue({ tree, variables: reads.map((name) => [name, refOf(this.variables.get(name))]) });
  }
}

/** Whether a label is that of an item of a step, or of a step in its body. */
export function isInside(label: string, outer: string): boolean {
  return label.startsWith(`${outer}[`) || label.startsWith(`${outer}.`);
}

/**
 * The records without their values, few enough to fit a payload. Of long loops it keeps the first items, and the first
 * that are running or have an error. A loop's own record counts the rest.
 */
export function outline(records: readonly StepRecord[]): StepRecord[] {
  const shown = new Map<StepStatus, number>();
  const kept = new Map<string, StepRecord>();
  for (const [index, { label, status, startedAt, endedAt, error, isKept, leftOut }] of records.entries()) {
    const [step = label] = label.split('[', 1);
    const isNotable = error !== undefined || status === 'running';
    if (isNotable && step !== label) shown.set(status, (shown.get(status) ?? 0) + 1);
    const isEarly = error === undefined && index < MAX_SHOWN;
    const loop = kept.get(step);
    if (!loop || step === label || isEarly || (isNotable && shown.get(status)! <= MAX_SHOWN_OF_A_STATUS)) {
      kept.set(label, { label, status, startedAt, endedAt, error, isKept, leftOut });
    } else loop.leftOut = (loop.leftOut ?? 0) + 1;
  }
  return [...kept.values()];
}

/** A suffix for the message of a failure. */
export function unknownOutcomesText(outcomes: readonly UnknownOutcome[]): string {
  const named = outcomes.slice(0, MAX_NAMED).map(({ label, reason }) => ` [unknown outcome of ${label}: ${reason}]`);
  const more = outcomes.length - named.length;
  return named.join('') + (more > 0 ? ` [and ${more} more of unknown outcome]` : '');
}

export function failedUndosText(records: readonly StepRecord[]): string {
  return records
    .slice(0, MAX_NAMED)
    .map(({ label, error }) => ` [undo ${label}: ${error}]`)
    .join('');
}

/**
 * Bounds a run's work, and has its loops give way to other runs now and then. It counts work and never reads a clock, so
 * a replay pauses at the same places.
 */
class Budget {
  /** How many steps the loops have reserved. */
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

  /** Once a slice is used up, gives the promise that every loop must wait for before its next item. */
  pause(environment: RunEnvironment): Promise<void> | undefined {
    if (this.#spent < SLICE_COST) return undefined;
    return (this.#pause ??= environment.pause().finally(() => {
      this.#spent = 0;
      this.#pause = undefined;
    }));
  }
}

import { followsSkipped, type Loop, statusVariable, type Step } from '../plan.ts';
import { asCondition, asItems } from './checks.ts';
import type { Received } from './environment.ts';
import { FailureScope } from './failure-scope.ts';
import { doubtsText, type Scope, type Undo } from './scope.ts';
import { isInside, type StepRecord } from './step-records.ts';
import { canEvaluate, conditionOf, readsUnanswered } from './unanswered.ts';
import { refOf, Remote } from './value-refs.ts';

/** Runs the step for one item. It calls `onEnd` once, perhaps before it returns. */
export type StartItem = (
  step: Step,
  label: string,
  scope: Scope,
  onEnd: (mark: StepRecord, value: unknown) => void,
) => void;

/** A step with `forEach`: it works through the items in order, so many at a time, until the failure scope stops. */
export class LoopRun {
  readonly #step: Step;
  readonly #loop: Loop;
  readonly #mark: StepRecord;
  readonly #scope: Scope;
  readonly #startItem: StartItem;
  readonly #onEnd: () => void;
  readonly #errors: { index: number; message: string }[] = [];
  #items: readonly unknown[] = [];
  #values: unknown[] = [];
  #started = 0;
  #running = 0;
  #skipped = 0;
  /** While it is starting items or pausing, the end of one starts no other. */
  #isBusy = false;

  constructor(step: Step, mark: StepRecord, scope: Scope, startItem: StartItem, onEnd: () => void) {
    this.#step = step;
    this.#loop = step.loop!;
    this.#mark = mark;
    this.#scope = scope;
    this.#startItem = startItem;
    this.#onEnd = onEnd;
  }

  start(): void {
    let items: unknown;
    try {
      items = this.#scope.known(this.#loop.items);
    } catch (error) {
      return this.#refuse(error);
    }
    if (items instanceof Promise) items.then(this.#split.bind(this), this.#refuse.bind(this));
    else this.#split(items);
  }

  #split(value: unknown): void {
    const items = this.#scope.run.environment.split?.(value, this.#loop.maxItems);
    if (items) items.then(this.#begin.bind(this), this.#refuse.bind(this));
    else this.#begin(value);
  }

  #begin(items: unknown): void {
    const { action } = this.#step;
    try {
      this.#items = asItems(items, this.#loop);
      this.#scope.run.budget.reserve(
        this.#items.length * (action.kind === 'steps' ? action.block.steps.length || 1 : 1),
      );
    } catch (error) {
      return this.#refuse(error);
    }
    this.#values = this.#items.map(() => null);
    this.#advance();
  }

  #refuse(error: unknown): void {
    this.#scope.fail(this.#mark, error);
    this.#onEnd();
  }

  #advance(): void {
    const { run, failureScope } = this.#scope;
    this.#isBusy = true;
    while (this.#running < this.#loop.concurrency && this.#started < this.#items.length && !failureScope.isStopped) {
      const pause = run.budget.pause(run.environment);
      if (pause) return void this.#resumeAfter(pause);
      this.#startAt(this.#started++);
    }
    this.#isBusy = false;
    if (this.#running > 0) return;
    this.#errors.sort((a, b) => a.index - b.index);
    // Without a `when` of its own, an item is skipped only for what it needs.
    const hasOwnCondition = this.#step.when !== undefined && !this.#loop.isConditional;
    const isSkipped = this.#skipped > 0 && this.#skipped === this.#items.length && !hasOwnCondition;
    if (isSkipped) skipLoop(this.#step, this.#mark, this.#scope);
    else endLoop(this.#step, this.#mark, this.#scope, this.#values, this.#errors);
    this.#onEnd();
  }

  async #resumeAfter(pause: Promise<void>): Promise<void> {
    await pause.catch((error: unknown) => this.#scope.fail(this.#mark, error));
    this.#advance();
  }

  #startAt(index: number): void {
    const scope = itemScope(this.#scope, this.#loop, this.#items[index], index);
    this.#running += 1;
    this.#startItem(this.#step, `${this.#mark.label}[${index}]`, scope, (mark, value) => {
      const { failure } = scope.failureScope;
      if (this.#loop.tolerant && failure)
        this.#errors.push({ index, message: failure.message + doubtsAt(mark, scope) });
      else if (mark.status === 'skipped') this.#skipped += 1;
      else this.#values[index] = value;
      this.#running -= 1;
      if (!this.#isBusy) this.#advance();
    });
  }
}

function doubtsAt(item: StepRecord, { run }: Scope): string {
  return doubtsText(run.doubts.filter(({ label }) => label === item.label || isInside(label, item.label)));
}

export function itemScope(outer: Scope, { as, tolerant }: Loop, item: unknown, index: number, undos?: Undo[]): Scope {
  const variables = [
    [as, item],
    [`${as}Index`, index],
  ] as const;
  return outer.with(variables, tolerant ? new FailureScope(outer.failureScope) : undefined, undos);
}

export function endLoop(
  step: Step,
  mark: StepRecord,
  scope: Scope,
  values: unknown[],
  errors: readonly object[],
): void {
  const isRemote = values.some((value) => value instanceof Remote);
  scope.variables.set(step.name, isRemote ? new Remote({ list: values.map(refOf) }) : values);
  scope.variables.set(statusVariable(step.name), { skipped: false, failed: errors.length, errors });
  if (scope.failureScope.isStopped) scope.cutShort(mark);
  else scope.end(mark, 'done');
}

/** Whether a loop runs at all, or a promise of that. */
export function loopRuns(step: Step, scope: Scope): boolean | Promise<boolean> {
  if (followsSkipped(step, (name) => scope.wasSkipped(name))) return false;
  const { items, isConditional } = step.loop!;
  const hasItems = (): boolean | Promise<boolean> => !readsUnanswered(items, scope) || canEvaluate([items], scope);
  const condition = isConditional ? conditionOf(step.when!, scope) : true;
  if (condition instanceof Promise) return condition.then((known) => asCondition(known) && hasItems());
  return asCondition(condition) && hasItems();
}

export function skipLoop(step: Step, mark: StepRecord, scope: Scope): void {
  scope.variables.set(step.name, []).set(statusVariable(step.name), { skipped: true, failed: 0, errors: [] });
  scope.end(mark, 'skipped');
}

/**
 * A loop over a caller's messages. It may go on for days, so a message that is over leaves no value, no mark,
 * nothing to undo and nothing spent. Only the mark of a step of unknown outcome stays.
 */
export async function converse(step: Step, mark: StepRecord, scope: Scope, startItem: StartItem): Promise<void> {
  const { trail, environment, budget } = scope.run;
  const hear = async (message: unknown, index: number): Promise<void> => {
    const [from, { loopSteps }] = [trail.length, budget];
    const inner = itemScope(scope, step.loop!, message, index, []);
    const item = await new Promise<StepRecord>((onEnd) => startItem(step, `${mark.label}[${index}]`, inner, onEnd));
    budget.loopSteps = loopSteps;
    if (scope.failureScope.isStopped) {
      item.heard = message;
      scope.undos.push(...inner.undos);
    } else
      trail.push(
        ...trail.splice(from).filter(({ label, status }) => status === 'unknown' || !label.startsWith(item.label)),
      );
  };
  await hearEach(environment.receive!, scope.failureScope, hear).catch((error: unknown) => scope.fail(mark, error));
  endLoop(step, mark, scope, [], []);
}

/** Hands over a caller's messages one at a time, until they end or the failure scope stops. */
async function hearEach(
  receive: () => Received | undefined | Promise<Received | undefined>,
  failureScope: FailureScope,
  hear: (message: unknown, index: number) => Promise<void>,
): Promise<void> {
  // One subscription serves every wait. A race for each would keep all their messages alive.
  let interrupt: ((nothing: undefined) => void) | undefined;
  void failureScope.stopped.then(() => interrupt?.(undefined));
  for (let index = 0; !failureScope.isStopped; index++) {
    const received = await new Promise<Received | undefined>((resolve, reject) => {
      interrupt = resolve;
      Promise.resolve(receive()).then(resolve, reject);
    });
    if (!received || failureScope.isStopped) return;
    await hear(received.message, index);
  }
}

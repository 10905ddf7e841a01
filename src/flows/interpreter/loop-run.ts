import type { Upstream } from '../../common/upstream.ts';
import { type Action, followsSkipped, type Loop, type Step } from '../plan.ts';
import { asCondition, asItems } from './checks.ts';
import { type Reason, type Received, whenKnown } from './environment.ts';
import { canEvaluate, conditionOf, readsUnanswered } from './forms.ts';
import { FailureScope, isInside, type Scope, type StepRecord, type Undo, unknownOutcomesText } from './scope.ts';
import { StepRun } from './step-run.ts';
import { DeferredValue, refOf } from './value-refs.ts';

export const SKIPPED_LOOP = Object.freeze({ skipped: true, failed: 0, errors: [] });

/** How many of a conversation's failed messages keep their records and errors. */
const MAX_FAILED_MESSAGES = 20;

/** Runs a step with `forEach`: its items start in order, `concurrency` at a time, until the failure scope stops. */
export class LoopRun {
  readonly #step: Step;
  readonly #loop: Loop;
  readonly #record: StepRecord;
  readonly #scope: Scope;
  readonly #onEnd: () => void;
  /** That of the first item that failed. */
  #error: { index: number; reason: Reason | undefined } | undefined;
  readonly #errors: { index: number; message: string; upstream?: Upstream }[] = [];
  #items: readonly unknown[] = [];
  #values: unknown[] = [];
  #started = 0;
  #running = 0;
  #skipped = 0;
  /** The failed messages that `#errors` has no room for. */
  #unlisted = 0;
  /** Set while `#advance` starts items or pauses, so that an item that ends meanwhile does not call it again. */
  #isAdvancing = false;

  /** `onEnd` is called once, perhaps before `start` returns. */
  constructor(step: Step, label: string, scope: Scope, onEnd: (record: StepRecord) => void) {
    this.#step = step;
    this.#loop = step.loop!;
    this.#record = scope.begin(label);
    this.#scope = scope;
    this.#onEnd = () => onEnd(this.#record);
  }

  start(): void {
    this.#evaluate(
      () => this.#shouldRun(),
      (shouldRun) => (shouldRun ? this.#run() : this.#skip()),
    );
  }

  /** Calls `next` at once, unless `work` gives a promise. An error of `work` fails the loop. */
  #evaluate(work: () => unknown, next: (value: unknown) => void): void {
    let value: unknown;
    try {
      value = work();
    } catch (error) {
      return this.#fail(error);
    }
    if (value instanceof Promise) value.then(next, this.#fail.bind(this));
    else next(value);
  }

  /** Gives a boolean, or a promise of one. */
  #shouldRun(): unknown {
    const scope = this.#scope;
    if (followsSkipped(this.#step, (name) => scope.wasSkipped(name))) return false;
    const { items, isConditional } = this.#loop;
    const hasItems = (): unknown => !readsUnanswered(items, scope) || canEvaluate([items], scope);
    const condition = isConditional ? conditionOf(this.#step.when!, scope) : true;
    return whenKnown(condition, (known) => asCondition(known) && hasItems());
  }

  #run(): void {
    const scope = this.#scope;
    if (this.#loop.isConversation && scope.run.environment.receive) void this.#runMessages().then(this.#onEnd);
    else this.#evaluate(() => scope.resolve(this.#loop.items), this.#split.bind(this));
  }

  #split(value: unknown): void {
    const items = this.#scope.run.environment.split?.(value, this.#loop.maxItems);
    if (items) items.then(this.#runItems.bind(this), this.#fail.bind(this));
    else this.#runItems(value);
  }

  #runItems(items: unknown): void {
    try {
      this.#items = asItems(items, this.#loop);
      this.#scope.run.budget.reserve(this.#items.length * stepsFor(this.#step.action));
    } catch (error) {
      return this.#fail(error);
    }
    this.#values = this.#items.map(() => null);
    const { environment, resumption } = this.#scope.run;
    const { label } = this.#record;
    const list = refOf(items);
    this.#record.forRetry = { items: list };
    if (!resumption?.needsIdentities(label)) return this.#advance();
    environment.identify!(list).then((identities) => {
      resumption.placeItems(label, identities);
      this.#advance();
    }, this.#fail.bind(this));
  }

  #advance(): void {
    const { run, failureScope } = this.#scope;
    this.#isAdvancing = true;
    while (this.#running < this.#loop.concurrency && this.#started < this.#items.length && !failureScope.isStopped) {
      const pause = run.budget.pause(run.environment);
      if (pause) return void this.#resumeAfter(pause);
      this.#startItem(this.#started++);
    }
    this.#isAdvancing = false;
    if (this.#running > 0) return;
    // Without a `when` of its own, an item is skipped only because a step that it needs was.
    const hasOwnCondition = this.#step.when !== undefined && !this.#loop.isConditional;
    if (this.#skipped > 0 && this.#skipped === this.#items.length && !hasOwnCondition) return this.#skip();
    this.#storeResult();
    this.#onEnd();
  }

  async #resumeAfter(pause: Promise<void>): Promise<void> {
    await pause.catch((error: unknown) => this.#scope.fail(this.#record, error));
    this.#advance();
  }

  #startItem(index: number): void {
    const scope = this.#itemScope(this.#items[index], index);
    this.#running += 1;
    new StepRun(this.#step, `${this.#record.label}[${index}]`, scope, (item, value) => {
      if (this.#loop.tolerant && scope.failureScope.failure) this.#noteFailure(index, item, scope);
      else if (item.status === 'skipped') this.#skipped += 1;
      else this.#values[index] = value;
      this.#running -= 1;
      if (!this.#isAdvancing) this.#advance();
    }).start();
  }

  #noteFailure(index: number, item: StepRecord, scope: Scope): void {
    const { failure, reason } = scope.failureScope;
    const upstream = reason?.upstream;
    const own = scope.run.unknownOutcomes.filter(({ label }) => label === item.label || isInside(label, item.label));
    const [message, error] = [failure!.message + unknownOutcomesText(own), scope.errorOf(item.label)];
    this.#errors.push({ index, message, ...(upstream && { upstream }) });
    this.#scope.noteTolerated(item, message, error);
    if (index < (this.#error?.index ?? Infinity)) this.#error = { index, reason: error };
  }

  /**
   * Goes through a socket's messages. That may take days, so a handled message leaves no value, record, undo or spent
   * budget behind. Only the records of steps of unknown outcome stay, and those of the first failures that
   * the caller is told of.
   */
  async #runMessages(): Promise<void> {
    const scope = this.#scope;
    const { environment, budget } = scope.run;
    const records = scope.run.records;
    const handle = async ({ message, refusal }: Received, index: number): Promise<void> => {
      if (refusal) return environment.reply({ head: {}, body: { error: { ...refusal, index } }, stream: undefined });
      const [from, { loopSteps }] = [records.length, budget];
      const inner = this.#itemScope(message, index, []);
      const label = `${this.#record.label}[${index}]`;
      const item = await new Promise<StepRecord>((onEnd) => new StepRun(this.#step, label, inner, onEnd).start());
      budget.loopSteps = loopSteps;
      if (scope.failureScope.isStopped) {
        item.heard = message;
        scope.undos.push(...inner.undos);
        return;
      }
      const isRefused = this.#loop.sendsRefusals && inner.failureScope.failure !== undefined;
      if (isRefused && this.#errors.length < MAX_FAILED_MESSAGES) {
        item.heard = message;
        this.#noteFailure(index, item, inner);
      } else {
        const added = records.splice(from);
        records.push(...added.filter((each) => each.status === 'unknown' || !each.label.startsWith(label)));
        if (isRefused) this.#unlisted += 1;
      }
      if (!isRefused) return;
      // Anyone may connect, so the reason is left to the run.
      const error = { code: 'step-failed', message: 'the message could not be handled', index, runId: environment.id };
      await environment.reply({ head: { namesRun: true }, body: { error }, stream: undefined });
    };
    const fail = (error: unknown): void => scope.fail(this.#record, error);
    await forEachMessage(environment.receive!, scope.failureScope, handle).catch(fail);
    this.#storeResult();
  }

  #itemScope(item: unknown, index: number, undos?: Undo[]): Scope {
    const { as, tolerant } = this.#loop;
    const variables = [
      [as, item],
      [`${as}Index`, index],
    ] as const;
    return this.#scope.with(variables, tolerant ? new FailureScope(this.#scope.failureScope) : undefined, undos);
  }

  #storeResult(): void {
    const [scope, values, { name }] = [this.#scope, this.#values, this.#step];
    const errors = this.#errors.sort((a, b) => a.index - b.index);
    const isDeferred = values.some((value) => value instanceof DeferredValue);
    scope.variables.set(name, isDeferred ? new DeferredValue({ list: values.map(refOf) }) : values);
    scope.setStatus(
      this.#step,
      { skipped: false, failed: errors.length + this.#unlisted, errors },
      this.#error?.reason,
    );
    if (scope.failureScope.isStopped) scope.endStopped(this.#record);
    else scope.end(this.#record, 'done');
  }

  #skip(): void {
    const { name } = this.#step;
    this.#scope.variables.set(name, []);
    this.#scope.setStatus(this.#step, { ...SKIPPED_LOOP }, undefined);
    this.#scope.end(this.#record, 'skipped');
    this.#onEnd();
  }

  #fail(error: unknown): void {
    this.#scope.fail(this.#record, error);
    this.#onEnd();
  }
}

/** How many steps one item takes. A loop inside it reserves its own. */
function stepsFor(action: Action): number {
  const inner = action.kind === 'steps' ? action.block.steps : [];
  return inner.reduce((count, step) => count + (step.loop ? 1 : stepsFor(step.action)), 0) || 1;
}

/** Handles a caller's messages one at a time, until they end or the failure scope stops. */
async function forEachMessage(
  receive: () => Received | undefined | Promise<Received | undefined>,
  failureScope: FailureScope,
  handle: (received: Received, index: number) => Promise<void>,
): Promise<void> {
  // One subscription serves every wait. A `Promise.race` for each would keep all their messages in memory.
  let interrupt: ((nothing: undefined) => void) | undefined;
  void failureScope.stopped.then(() => interrupt?.(undefined));
  for (let index = 0; !failureScope.isStopped; index++) {
    const received = await new Promise<Received | undefined>((resolve, reject) => {
      interrupt = resolve;
      Promise.resolve(receive()).then(resolve, reject);
    });
    if (!received || failureScope.isStopped) return;
    await handle(received, index);
  }
}

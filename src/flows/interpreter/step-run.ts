import {
  type ActivityAction,
  type Block,
  type FirstOfAction,
  followsSkipped,
  type FormAction,
  inputsOf,
  ownerOf,
  type ReplyAction,
  type Step,
  type Value,
} from '../plan.ts';
import { asCondition, asMilliseconds, asReplyHead } from './checks.ts';
import { ask, called, type CallListener, type StepCall } from './environment.ts';
import type { Scope } from './scope.ts';
import type { StepRecord } from './step-records.ts';
import { canEvaluate, conditionOf, readsUnanswered, withBlanksFor } from './unanswered.ts';
import { Undoing } from './undoing.ts';

/** The value of a step that has none. */
export const NOTHING = Object.freeze({});

/** What `steps.<name>` gives. */
export const RAN = Object.freeze({ skipped: false });
export const SKIPPED = Object.freeze({ skipped: true });

/** Stands for the value of an action that reports its own end. */
const UNDER_WAY = Symbol('under way');

/** The actions that end early, without failing, when their failure scope stops. */
const INTERRUPTIBLE = ['steps', 'sleep', 'form'];

/** A step that has no loop, or one item of one that has. */
export abstract class StepRun implements CallListener {
  readonly step: Step;
  readonly mark: StepRecord;
  readonly scope: Scope;

  constructor(step: Step, label: string, scope: Scope) {
    this.step = step;
    this.mark = scope.mark(label);
    this.scope = scope;
  }

  /** Called once, perhaps before `start` returns. */
  protected abstract end(value: unknown): void;

  /** Runs the nested steps. */
  protected abstract body(block: Block, onResult: (result: unknown) => void): void;

  start(): void {
    const { step, scope } = this;
    let outcome: unknown;
    try {
      if (step.skipsWith && followsSkipped(step, (name) => scope.wasSkipped(name))) outcome = SKIPPED;
      else outcome = step.when ? this.#actIf(conditionOf(step.when, scope)) : this.#act();
    } catch (error) {
      return this.onError(error);
    }
    if (outcome instanceof Promise) this.#await(outcome);
    else this.#finish(outcome);
  }

  onOutput(output: unknown): void {
    this.#keep(this.step.action as ActivityAction, output);
    this.#finish(output);
  }

  onError(error: unknown): void {
    const { step, mark, scope } = this;
    const { name, action, loop } = step;
    scope.fail(mark, error);
    const late = action.kind === 'activity' && action.undo && scope.run.environment.lateAttempts?.(mark.label);
    if (!late) return this.end(NOTHING);
    const undoing = new Undoing(name, action, mark, scope);
    void late.then((ends) => undoing.recover(ends, loop?.tolerant === true)).then(() => this.end(NOTHING));
  }

  #await(outcome: Promise<unknown>): void {
    outcome.then(
      (value) => this.#finish(value),
      (error: unknown) => this.onError(error),
    );
  }

  #finish(value: unknown): void {
    if (value === UNDER_WAY) return;
    const { mark, scope } = this;
    if (value === SKIPPED) scope.end(mark, 'skipped');
    else if (scope.failureScope.isStopped && INTERRUPTIBLE.includes(this.step.action.kind)) scope.cutShort(mark);
    else scope.end(mark, 'done');
    this.end(value === SKIPPED || value === undefined ? NOTHING : value);
  }

  #actIf(condition: unknown): unknown {
    if (condition instanceof Promise) return condition.then((known) => this.#actIf(known));
    return asCondition(condition) ? this.#act() : SKIPPED;
  }

  /** Gives the step's value, if it has one, or a promise of that. */
  #act(): unknown {
    const { step, scope } = this;
    const lacksAnswer = scope.run.blanks && inputsOf(step.action).some((input) => readsUnanswered(input, scope));
    return lacksAnswer && step.action.kind !== 'firstOf' ? this.#actWithoutAnswer() : this.#actIn(scope);
  }

  async #actWithoutAnswer(): Promise<unknown> {
    const { name, when, evenIfSkipped, action } = this.step;
    const inputs = inputsOf(action);
    const scope = action.kind === 'form' ? this.scope.with([[name, { url: '' }]]) : this.scope;
    const followsSkip = [when, ...inputs]
      .flatMap((value) => value?.reads ?? [])
      .some((variable) => variable !== ownerOf(variable) && scope.wasSkipped(ownerOf(variable)));
    if (evenIfSkipped || followsSkip || readsUnanswered(when, scope))
      return this.#actIn(await withBlanksFor(inputs, scope, true));
    return (await canEvaluate(inputs, scope)) ? this.#actIn(scope) : SKIPPED;
  }

  /** `scope` is what its expressions read. */
  #actIn(scope: Scope): unknown {
    const { action } = this.step;
    switch (action.kind) {
      case 'activity':
        scope.run.environment.call(this.#callOf(action, scope), this);
        return UNDER_WAY;
      case 'firstOf':
        return this.#firstOf(action.candidates);
      case 'steps':
        this.body(action.block, this.#finish.bind(this));
        return UNDER_WAY;
      case 'sleep':
        return this.#sleep(action.input, scope);
      case 'form':
        return this.#ask(action, scope);
      case 'reply':
        return this.#reply(action, scope);
    }
  }

  #firstOf(candidates: FirstOfAction['candidates']): unknown {
    const { step, scope } = this;
    const index = candidates.findIndex(({ skipsWith }) => !skipsWith?.some((name) => scope.wasSkipped(name)));
    const first = candidates[index];
    if (!first) return step.evenIfSkipped ? NOTHING : SKIPPED;
    if (!readsUnanswered(first, scope)) return scope.value(first);
    return canEvaluate([first], scope).then((can) =>
      can ? scope.value(first) : this.#firstOf(candidates.slice(index + 1)),
    );
  }

  #callOf({ target, attempts, input, undo }: ActivityAction, scope: Scope): StepCall {
    const { mark } = this;
    mark.input = scope.value(input);
    return { target, attempts, input: mark.input, label: mark.label, isUndo: false, hasUndo: undo && true };
  }

  /** Notes a call that has finished, and how to undo it. */
  #keep(action: ActivityAction, output: unknown): void {
    const { mark, scope } = this;
    mark.output = output;
    if (action.undo) new Undoing(this.step.name, action, mark, scope).keep(output);
  }

  async #sleep(input: Value, scope: Scope): Promise<void> {
    const ms = asMilliseconds(await scope.known(input));
    await Promise.race([scope.run.environment.sleep(ms), scope.failureScope.stopped]);
  }

  async #ask(action: FormAction, scope: Scope): Promise<unknown> {
    const { step, mark } = this;
    const notify = async (url: string): Promise<void> => {
      if (!action.notify) return;
      const call = this.#callOf(action.notify, scope.with([[step.name, { url }]]));
      this.#keep(action.notify, await called(scope.run.environment, call));
    };
    const text = await scope.known(action.text);
    const noValues = {};
    if (action.blank) (scope.run.blanks ??= new WeakMap()).set(noValues, action.blank);
    return ask(scope.run.environment, action, {
      label: mark.label,
      text,
      stopped: scope.failureScope.stopped,
      notify,
      noValues,
    });
  }

  #reply(action: ReplyAction, scope: Scope): unknown {
    const head = scope.known(action.head);
    if (head instanceof Promise) return head.then((known) => this.#replyWith(action, scope, known));
    return this.#replyWith(action, scope, head);
  }

  #replyWith(
    action: ReplyAction,
    scope: Scope,
    head: unknown,
    body = action.body && scope.known(action.body),
  ): unknown {
    if (body instanceof Promise) return body.then((known) => this.#replyWith(action, scope, head, known));
    return scope.run.environment.reply({ head: asReplyHead(head), body, stream: action.stream });
  }
}

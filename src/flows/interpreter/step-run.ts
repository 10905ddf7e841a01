import type { ActivityAction, Block, FormAction, ReplyAction, Step, Value } from '../plan.ts';
import { statusVariable } from '../plan.ts';
import { asCondition, asMilliseconds, asReplyHead } from './checks.ts';
import { ask } from './form.ts';
import type { Scope } from './scope.ts';
import type { Mark } from './trail.ts';
import type { CallListener, StepCall } from './world.ts';

/** The value of a step that has none. */
export const NOTHING = Object.freeze({});

/** What `steps.<name>` gives. */
export const RAN = Object.freeze({ skipped: false });
export const SKIPPED = Object.freeze({ skipped: true });

/** Stands for the value of an action that reports its own end. */
const UNDER_WAY = Symbol('under way');

/** The actions that end early, without failing, when their domain stops. */
const INTERRUPTIBLE = ['steps', 'sleep', 'form'];

/** A step that has no loop, or one item of one that has. */
export abstract class StepRun implements CallListener {
  readonly step: Step;
  readonly mark: Mark;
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
    const { when } = this.step;
    let outcome: unknown;
    try {
      outcome = when ? this.#actIf(this.scope.known(when)) : this.#act();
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
    this.scope.fail(this.mark, error);
    this.end(NOTHING);
  }

  #await(outcome: Promise<unknown>): void {
    outcome.then(
      (value) => this.#finish(value),
      (error: unknown) => this.onError(error),
    );
  }

  #finish(value: unknown): void {
    if (value === UNDER_WAY) return;
    const wasCutShort = this.scope.domain.isStopped && INTERRUPTIBLE.includes(this.step.action.kind);
    this.scope.end(this.mark, value === SKIPPED ? 'skipped' : wasCutShort ? 'stopped' : 'done');
    this.end(value === SKIPPED || value === undefined ? NOTHING : value);
  }

  #actIf(condition: unknown): unknown {
    if (condition instanceof Promise) return condition.then((known) => this.#actIf(known));
    return asCondition(condition) ? this.#act() : SKIPPED;
  }

  /** Gives the step's value, if it has one, or a promise of that. */
  #act(): unknown {
    const { action } = this.step;
    switch (action.kind) {
      case 'activity':
        this.scope.run.world.call(this.#callOf(action, this.scope), this);
        return UNDER_WAY;
      case 'firstOf':
        return this.scope.value(action.candidates[0]!);
      case 'steps':
        this.body(action.block, this.#finish.bind(this));
        return UNDER_WAY;
      case 'sleep':
        return this.#sleep(action.input);
      case 'form':
        return this.#ask(action);
      case 'reply':
        return this.#reply(action);
    }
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
    if (!action.undo) return;
    scope.undos.push({ order: (scope.run.finishedCalls += 1), mark, perform: this.#undo.bind(this, action, output) });
  }

  #undo({ attempts, undo }: ActivityAction, output: unknown): Promise<unknown> {
    const { name } = this.step;
    const scope = this.scope.with([
      [name, output],
      [statusVariable(name), RAN],
    ]);
    const input = scope.value(undo!.input);
    return this.#call({ target: undo!.target, attempts, input, label: this.mark.label, isUndo: true });
  }

  #call(call: StepCall): Promise<unknown> {
    return new Promise((onOutput, onError) => this.scope.run.world.call(call, { onOutput, onError }));
  }

  async #sleep(input: Value): Promise<void> {
    const { scope } = this;
    const ms = asMilliseconds(await scope.known(input));
    await Promise.race([scope.run.world.sleep(ms), scope.domain.stopped]);
  }

  async #ask(action: FormAction): Promise<unknown> {
    const { step, mark, scope } = this;
    const notify = async (url: string): Promise<void> => {
      if (!action.notify) return;
      this.#keep(action.notify, await this.#call(this.#callOf(action.notify, scope.with([[step.name, { url }]]))));
    };
    const text = await scope.known(action.text);
    return ask(scope.run.world, action, { label: mark.label, text, stopped: scope.domain.stopped, notify });
  }

  #reply(action: ReplyAction): unknown {
    const head = this.scope.known(action.head);
    if (head instanceof Promise) return head.then((known) => this.#replyWith(action, known));
    return this.#replyWith(action, head);
  }

  #replyWith(action: ReplyAction, head: unknown, body = action.body && this.scope.known(action.body)): unknown {
    if (body instanceof Promise) return body.then((known) => this.#replyWith(action, head, known));
    return this.scope.run.world.reply({ head: asReplyHead(head), body, stream: action.stream });
  }
}

import { Raw, unwrap } from '../json.ts';
import {
  type ActivityAction,
  type Candidate,
  followsSkipped,
  type FormAction,
  inputsOf,
  ownerOf,
  type ReplyAction,
  type SendAction,
  statusVariable,
  type Step,
  type StepsAction,
  type Tree,
  type Value,
  type WaitAction,
} from '../plan.ts';
import { asCondition, asKey, asMilliseconds, asReplyHead } from './checks.ts';
import { callAsync, type CallListener, type StepCall, StepError, whenKnown } from './environment.ts';
import { canEvaluate, conditionOf, readsUnanswered, waitForAnswer, withBlanksFor } from './forms.ts';
import { fileHeadOf } from './reply-file.ts';
import type { KeptValue, ToleratedFailure } from './resumption.ts';
import { Scope, type StepRecord } from './scope.ts';
import { CallUndo } from './undoing.ts';
import { DeferredValue, refOf, valueIn } from './value-refs.ts';

/** The value of a step that has none. */
export const NOTHING = Object.freeze({});

/** What `steps.<name>` gives. */
export const RAN = Object.freeze({ skipped: false });
export const SKIPPED = Object.freeze({ skipped: true });

/** Returned in place of a value by an action that calls `#finish` or `onError` itself. */
const UNDER_WAY = Symbol('under way');

/** The actions that end early, without failing, when their failure scope stops. */
const INTERRUPTIBLE = ['steps', 'sleep', 'form', 'wait'];

/** The value of a wait whose body is a `DeferredValue`. */
const ARRIVED: Tree = {
  fields: [
    ['arrived', { literal: true }],
    ['body', { path: ['body'] }],
  ],
};

/** The value of a form or of a wait. */
interface Answer {
  readonly answered?: boolean;
  readonly values?: object;
  readonly arrived?: boolean;
  readonly body?: object;
}

/** Runs a step that has no loop, or one item of a loop. */
export class StepRun implements CallListener {
  readonly step: Step;
  readonly record: StepRecord;
  readonly scope: Scope;
  readonly #onEnd: (record: StepRecord, value: unknown) => void;

  /** `onEnd` is called once, perhaps before `start` returns. */
  constructor(step: Step, label: string, scope: Scope, onEnd: (record: StepRecord, value: unknown) => void) {
    this.step = step;
    this.record = scope.begin(label);
    this.scope = scope;
    this.#onEnd = onEnd;
  }

  start(): void {
    const { step, scope } = this;
    let outcome: unknown;
    try {
      if (step.skipsWith && followsSkipped(step, (name) => scope.wasSkipped(name))) outcome = SKIPPED;
      else outcome = step.when ? this.#actIf(conditionOf(step.when, scope)) : this.#act();
    } catch (error) {
      return this.onError(error);
    }
    if (outcome instanceof Promise) outcome.then(this.#finish.bind(this), this.onError.bind(this));
    else this.#finish(outcome);
  }

  onOutput(output: unknown): void {
    this.#recordOutput(this.step.action as ActivityAction, output);
    this.#finish(output);
  }

  onError(error: unknown): void {
    const { step, record, scope } = this;
    const { name, action, loop, tolerant } = step;
    scope.fail(record, error);
    if (action.kind === 'activity' && action.target.isWorkflow && error instanceof StepError)
      record.forRetry = { errorType: error.reason?.type };
    const late = action.kind === 'activity' && action.undo && scope.run.environment.lateAttempts?.(record.label);
    if (!late) return this.#onEnd(record, NOTHING);
    const undo = new CallUndo(name, action, record, scope);
    void late
      .then((ends) => undo.recover(ends, (tolerant ?? loop?.tolerant) === true))
      .then(() => this.#onEnd(record, NOTHING));
  }

  #finish(value: unknown): void {
    if (value === UNDER_WAY) return;
    const { record, scope } = this;
    const { kind } = this.step.action;
    if ((kind === 'form' || kind === 'wait') && value !== SKIPPED && !record.isKept) this.#noteAnswer(value);
    if (value === SKIPPED) scope.end(record, 'skipped');
    else if (scope.failureScope.isStopped && INTERRUPTIBLE.includes(kind)) scope.endStopped(record);
    else scope.end(record, 'done');
    this.#onEnd(record, value === SKIPPED || value === undefined ? NOTHING : value);
  }

  #actIf(condition: unknown): unknown {
    return whenKnown(condition, (known) => (asCondition(known) ? this.#act() : SKIPPED));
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

  /** Evaluates the action's expressions in `scope`, which may hold blank forms. */
  #actIn(scope: Scope): unknown {
    const { action } = this.step;
    const earlier = scope.run.resumption?.earlier(this.record.label);
    if (earlier?.failure) return this.#keepFailure(earlier.failure);
    if (earlier?.value && !('event' in action)) return this.#keep(earlier.value);
    switch (action.kind) {
      case 'activity':
        scope.run.environment.call(this.#callOf(action, scope), this);
        return UNDER_WAY;
      case 'firstOf':
        return this.#firstOf(action.candidates);
      case 'steps':
        if (action.call) return this.#callFlow(action, scope);
        // The scope of a loop's item is its own already.
        return this.#runBody(action, this.step.loop ? this.scope.variables : new Map(this.scope.variables));
      case 'wait':
        return this.#wait(action, scope);
      case 'send':
        return this.#send(action, scope);
      case 'sleep':
        return this.#sleep(action.input, scope);
      case 'form':
        return this.#ask(action, scope);
      case 'reply':
        return this.#reply(action, scope);
    }
  }

  #keep(kept: KeptValue): unknown {
    const { step, record, scope } = this;
    const { action } = step;
    const value = 'json' in kept ? new Raw(kept.json) : valueIn(kept);
    record.isKept = true;
    if (action.kind === 'activity') this.#recordOutput(action, value);
    if ((action.kind !== 'form' && action.kind !== 'wait') || !action.blank || value instanceof DeferredValue)
      return value;
    const ending = unwrap(value) as Answer;
    if (isUnanswered(ending)) scope.run.setBlank((ending.values ?? ending.body)!, action.blank);
    return ending;
  }

  #keepFailure({ message, reason }: ToleratedFailure): typeof UNDER_WAY {
    const { record, scope } = this;
    record.isKept = true;
    scope.end(record, 'failed', reason?.message);
    scope.failureScope.fail({ kind: 'step', step: record.label, message }, reason);
    this.#onEnd(record, NOTHING);
    return UNDER_WAY;
  }

  /** An answer that ties with a failure counts, although its step ends as stopped. A wait that is cut short does not. */
  #noteAnswer(value: unknown): void {
    if (!this.scope.failureScope.isStopped || !isUnanswered(value as Answer))
      (this.record.forRetry ??= {}).value = refOf(value);
  }

  /** A body that fails undoes its own steps at once. Any other hands its undos to the scope around it. */
  #runBody(action: StepsAction, variables: Map<string, unknown>): typeof UNDER_WAY {
    const { run, failureScope, undos } = this.scope;
    const inner = new Scope(run, variables, `${this.record.label}.`, failureScope, []);
    run.runBlock(action.block, inner, (result, isWhole) => {
      if (failureScope.failure?.step?.startsWith(inner.prefix))
        return void run.unwind(action.block, inner).then(() => this.#finish(result));
      for (const undo of inner.undos) undos.push(undo);
      if (action.undo && isWhole) this.#recordOutput(action, result);
      this.#finish(result);
    });
    return UNDER_WAY;
  }

  #callFlow(action: StepsAction, scope: Scope): unknown {
    const { trigger, input, schema, frozen = {} } = action.call!;
    const given = scope.evaluate(input);
    const event = schema === undefined ? given : scope.run.environment.decode(schema, given);
    const variables = new Map<string, unknown>();
    for (const [inner, outer] of Object.entries(frozen)) {
      variables.set(inner, scope.variables.get(outer));
      variables.set(statusVariable(inner), scope.variables.get(statusVariable(outer)));
    }
    return whenKnown(event, (known) => this.#runBody(action, variables.set(trigger, known)));
  }

  async #wait({ event, key, schema, timeoutMs, blank }: WaitAction, scope: Scope): Promise<unknown> {
    const { run, failureScope } = scope;
    if (!run.environment.wait)
      throw new Error('only a recorded run can wait for an event; remove "recorded: false" from the trigger');
    const awaited = { label: this.record.label, event, key: asKey(await scope.resolve(key)), schema, timeoutMs };
    // An event with another key, such as that of a charge since refunded, says nothing of this one.
    const earlier = run.resumption?.earlier(awaited.label);
    if (earlier?.value && earlier.key === awaited.key) return this.#keep(earlier.value);
    this.record.forRetry = { key: awaited.key };
    const arrival = await run.environment.wait(awaited, failureScope.stopped);
    const body = arrival ? arrival.body : {};
    if (!arrival && blank) run.setBlank(body as object, blank);
    if (!(body instanceof DeferredValue)) return { arrived: arrival !== undefined, body };
    return new DeferredValue({ tree: ARRIVED, variables: [['body', body.ref]] });
  }

  async #send({ event, key, body }: SendAction, scope: Scope): Promise<void> {
    const { environment, resumption } = scope.run;
    if (!environment.send) throw new Error('an event is sent through Temporal, and this host has none');
    // A repeated send is known by this label, as a call is by its id.
    const label = resumption?.idOf(this.record.label) ?? this.record.label;
    const sent = { label, event, key: asKey(await scope.resolve(key)), body: scope.evaluate(body) };
    const earlier = resumption?.earlier(this.record.label);
    if (earlier?.value && earlier.key === sent.key) return void this.#keep(earlier.value);
    this.record.forRetry = { key: sent.key };
    await environment.send(sent);
  }

  #firstOf(candidates: readonly Candidate[]): unknown {
    const { step, scope } = this;
    const index = candidates.findIndex(({ skipsWith }) => !skipsWith?.some((name) => scope.wasSkipped(name)));
    const first = candidates[index];
    if (!first) return step.evenIfSkipped ? NOTHING : SKIPPED;
    if (!readsUnanswered(first, scope)) return scope.evaluate(first);
    return canEvaluate([first], scope).then((can) =>
      can ? scope.evaluate(first) : this.#firstOf(candidates.slice(index + 1)),
    );
  }

  #callOf({ target, attempts, input, undo }: ActivityAction, scope: Scope): StepCall {
    const { record } = this;
    record.input = scope.evaluate(input);
    const { label } = record;
    const id = scope.run.resumption?.idOf(label);
    return { target, attempts, input: record.input, label, id, isUndo: false, hasUndo: undo && true };
  }

  #recordOutput(action: ActivityAction | StepsAction, output: unknown): void {
    const { record, scope } = this;
    record.output = output;
    if (action.undo) new CallUndo(this.step.name, action, record, scope).register(output);
  }

  async #sleep(input: Value, scope: Scope): Promise<void> {
    const ms = asMilliseconds(await scope.resolve(input));
    await Promise.race([scope.run.environment.sleep(ms), scope.failureScope.stopped]);
  }

  async #ask(action: FormAction, scope: Scope): Promise<unknown> {
    const { step, record } = this;
    const notify = async (url: string): Promise<void> => {
      if (!action.notify) return;
      const call = this.#callOf(action.notify, scope.with([[step.name, { url }]]));
      this.#recordOutput(action.notify, await callAsync(scope.run.environment, call));
    };
    const text = await scope.resolve(action.text);
    const noValues = {};
    if (action.blank) scope.run.setBlank(noValues, action.blank);
    return waitForAnswer(action, scope, { label: record.label, text, notify, noValues });
  }

  #reply(action: ReplyAction, scope: Scope): unknown {
    return whenKnown(scope.resolve(action.head), (head) =>
      whenKnown(action.body && scope.resolve(action.body), (body) =>
        scope.run.environment.reply({
          head: action.isFile ? fileHeadOf(head, body) : asReplyHead(head),
          body,
          stream: action.stream,
        }),
      ),
    );
  }
}

function isUnanswered({ answered, arrived }: Answer): boolean {
  return answered === false || arrived === false;
}

/*
 * The interpreter. It is deterministic and does nothing but through its `World`, so the same code is a Temporal
 * workflow and a run in the host's memory.
 *
 * A failure never travels as an exception past its step: it stops the step's domain, in which nothing new starts.
 * Calls in flight finish, so that each either took no effect or can be undone. Then the undos run, newest first.
 *
 * Only what really waits makes a promise: on Node 20, Temporal's client turns on hooks that make each one costly.
 */
import { evaluate } from '../cel/evaluate.ts';
import {
  type ActivityAction,
  type Block,
  type FormAction,
  type Loop,
  type ReplyAction,
  statusVariable,
  type Step,
  type Value,
} from '../plan.ts';
import { asCondition, asItems, asMilliseconds, asReplyHead, ExpressionError } from './checks.ts';
import { hearEach } from './conversation.ts';
import { Domain, type Stop } from './domain.ts';
import { ask } from './form.ts';
import { parcelOf, Remote, valueIn } from './parcels.ts';
import { runEach, runInOrder } from './schedule.ts';
import { endMark, type Mark } from './trail.ts';
import type { World } from './world.ts';

export type Ending = { readonly result: unknown; readonly stop?: undefined } | { readonly stop: Stop };

interface Undo {
  /** Counts the calls that have finished. */
  readonly order: number;
  readonly mark: Mark;
  readonly perform: () => Promise<unknown>;
}

/** Where steps run: the flow, or one item of a loop. */
interface Scope {
  readonly variables: Map<string, unknown>;
  readonly prefix: string;
  readonly domain: Domain;
  readonly undos: Undo[];
}

const NOTHING = Object.freeze({});
const RAN = Object.freeze({ skipped: false });
const SKIPPED = Object.freeze({ skipped: true });

export class Run {
  /** Every step and item that has started, in that order. */
  readonly trail: Mark[] = [];
  readonly #world: World;
  readonly #domain = new Domain();
  readonly #failedUndos: string[] = [];
  #finishedCalls = 0;

  constructor(world: World) {
    this.#world = world;
  }

  /** Never rejects. `variables` holds the trigger and what is frozen, and gains each step's value. */
  async execute(block: Block, variables: Map<string, unknown>): Promise<Ending> {
    const scope: Scope = { variables, prefix: '', domain: this.#domain, undos: [] };
    await this.#steps(block, scope);
    const result = block.result ? await this.#result(block, scope) : NOTHING;
    const stop = this.#domain.failure;
    if (!stop) return { result };
    await this.#undo(scope.undos);
    const undos = this.#failedUndos.slice(0, 10).map((failure) => ` [${failure}]`);
    return { stop: { ...stop, message: stop.message + undos.join('') } };
  }

  /** Starts nothing more. Ending the calls in flight is the world's part. */
  cancel(): void {
    this.#domain.fail({ kind: 'cancelled', message: 'the run was cancelled' });
  }

  #steps({ steps }: Block, scope: Scope): Promise<void> {
    return runInOrder(steps, scope.domain, (step, onEnd) => this.#step(step, scope, onEnd));
  }

  async #result({ result }: Block, scope: Scope): Promise<unknown> {
    if (!result || scope.domain.isStopped) return NOTHING;
    try {
      return await this.#known(result, scope);
    } catch (error) {
      return this.#fail(this.#mark(`${scope.prefix}result`), scope, error);
    }
  }

  #step(step: Step, scope: Scope, onEnd: () => void): void {
    const mark = this.#mark(scope.prefix + step.name);
    if (step.loop?.isConversation && this.#world.receive)
      return void this.#converse(step, step.loop, mark, scope).then(onEnd);
    if (step.loop) return void this.#loop(step, step.loop, mark, scope).then(onEnd);
    this.#once(step, mark, scope, (value) => {
      scope.variables.set(step.name, value);
      scope.variables.set(statusVariable(step.name), mark.status === 'skipped' ? SKIPPED : RAN);
      onEnd();
    });
  }

  /** A step that has no loop, or one item of one that has. */
  #once(step: Step, mark: Mark, scope: Scope, onEnd: (value: unknown) => void): void {
    const { when, action } = step;
    const fail = (error: unknown): void => onEnd(this.#fail(mark, scope, error));
    const finish = (value: unknown): void => {
      const wasCutShort = scope.domain.isStopped && ['steps', 'sleep', 'form'].includes(action.kind);
      endMark(mark, value === SKIPPED ? 'skipped' : wasCutShort ? 'stopped' : 'done');
      onEnd(value === SKIPPED || value === undefined ? NOTHING : value);
    };
    let outcome: unknown;
    try {
      const condition = when ? this.#known(when, scope) : true;
      outcome = then(condition, (met) => (asCondition(met) ? this.#act(step, mark, scope) : SKIPPED));
    } catch (error) {
      return fail(error);
    }
    if (outcome instanceof Promise) outcome.then(finish, fail);
    else finish(outcome);
  }

  /** Gives the step's value, if it has one, or a promise of that. */
  #act({ name, action }: Step, mark: Mark, scope: Scope): unknown {
    switch (action.kind) {
      case 'activity':
        return this.#call(name, action, mark, scope);
      case 'firstOf':
        return this.#value(action.candidates[0]!, scope);
      case 'steps':
        return this.#body(action.block, mark, scope);
      case 'sleep':
        return this.#sleep(action.input, scope);
      case 'form':
        return this.#ask(name, action, mark, scope);
      case 'reply':
        return this.#reply(action, scope);
    }
  }

  #call(name: string, action: ActivityAction, mark: Mark, scope: Scope): Promise<unknown> {
    const { target, attempts, undo } = action;
    const { label } = mark;
    const input = (mark.input = this.#value(action.input, scope));
    return this.#world.call({ target, attempts, input, label, isUndo: false }).then((output) => {
      mark.output = output;
      if (!undo) return output;
      const perform = (): Promise<unknown> => {
        const variables = new Map(scope.variables).set(name, output).set(statusVariable(name), RAN);
        const undoInput = this.#value(undo.input, { ...scope, variables });
        return this.#world.call({ target: undo.target, attempts, input: undoInput, label, isUndo: true });
      };
      scope.undos.push({ order: (this.#finishedCalls += 1), mark, perform });
      return output;
    });
  }

  async #sleep(input: Value, scope: Scope): Promise<void> {
    const ms = asMilliseconds(await this.#known(input, scope));
    await Promise.race([this.#world.sleep(ms), scope.domain.stopped]);
  }

  async #ask(name: string, action: FormAction, mark: Mark, scope: Scope): Promise<unknown> {
    const notify = (url: string): Promise<unknown> | undefined =>
      action.notify &&
      this.#call(name, action.notify, mark, { ...scope, variables: new Map(scope.variables).set(name, { url }) });
    const text = await this.#known(action.text, scope);
    return ask(this.#world, action, { label: mark.label, text, stopped: scope.domain.stopped, notify });
  }

  #reply({ head, body, stream }: ReplyAction, scope: Scope): unknown {
    return then(this.#known(head, scope), (knownHead) =>
      then(body && this.#known(body, scope), (knownBody) =>
        this.#world.reply({ head: asReplyHead(knownHead), body: knownBody, stream }),
      ),
    );
  }

  /** A body that fails undoes its own work at once. Any other hands its undos to the scope around it. */
  async #body(block: Block, { label }: Mark, scope: Scope): Promise<unknown> {
    const inner: Scope = { ...scope, prefix: `${label}.`, undos: [] };
    await this.#steps(block, inner);
    const result = await this.#result(block, inner);
    if (scope.domain.failure?.step?.startsWith(inner.prefix)) await this.#undo(inner.undos);
    else scope.undos.push(...inner.undos);
    return result;
  }

  async #loop(step: Step, loop: Loop, mark: Mark, scope: Scope): Promise<void> {
    let items: readonly unknown[];
    try {
      items = asItems(await this.#known(loop.items, scope), loop);
    } catch (error) {
      return void this.#fail(mark, scope, error);
    }
    const values: unknown[] = items.map(() => null);
    const errors: { index: number; message: string }[] = [];
    await runEach(items.length, loop.concurrency, scope.domain, async (index) => {
      const variables = new Map(scope.variables).set(loop.as, items[index]).set(`${loop.as}Index`, index);
      const domain = loop.tolerant ? new Domain(scope.domain) : scope.domain;
      const itemMark = this.#mark(`${mark.label}[${index}]`);
      const value = await new Promise((onEnd) => this.#once(step, itemMark, { ...scope, variables, domain }, onEnd));
      if (loop.tolerant && domain.failure) errors.push({ index, message: domain.failure.message });
      else if (itemMark.status !== 'skipped') values[index] = value;
    });
    errors.sort((a, b) => a.index - b.index);
    this.#endLoop(step, mark, scope, values, errors);
  }

  /** It may go on for days, so a message that is over leaves no value, no mark and nothing to undo. */
  async #converse(step: Step, loop: Loop, mark: Mark, scope: Scope): Promise<void> {
    const hear = async (message: unknown, index: number): Promise<void> => {
      const variables = new Map(scope.variables).set(loop.as, message).set(`${loop.as}Index`, index);
      const domain = loop.tolerant ? new Domain(scope.domain) : scope.domain;
      const from = this.trail.length;
      const itemMark = this.#mark(`${mark.label}[${index}]`);
      const undos: Undo[] = [];
      await new Promise((resolve) => this.#once(step, itemMark, { ...scope, variables, domain, undos }, resolve));
      if (scope.domain.isStopped) scope.undos.push(...undos);
      else this.trail.push(...this.trail.splice(from).filter(({ label }) => !label.startsWith(itemMark.label)));
    };
    await hearEach(this.#world.receive!, scope.domain, hear).catch((error: unknown) => this.#fail(mark, scope, error));
    this.#endLoop(step, mark, scope, [], []);
  }

  #endLoop(step: Step, mark: Mark, scope: Scope, values: unknown[], errors: readonly object[]): void {
    const isRemote = values.some((value) => value instanceof Remote);
    scope.variables.set(step.name, isRemote ? new Remote({ list: values.map(parcelOf) }) : values);
    scope.variables.set(statusVariable(step.name), { skipped: false, failed: errors.length, errors });
    const { failure, isStopped } = scope.domain;
    if (failure?.step?.startsWith(`${mark.label}[`)) endMark(mark, 'failed', failure.message);
    else endMark(mark, isStopped ? 'stopped' : 'done');
  }

  async #undo(undos: readonly Undo[]): Promise<void> {
    for (const { mark, perform } of undos.toSorted((a, b) => b.order - a.order)) {
      try {
        await perform();
        endMark(mark, 'undone');
      } catch (error) {
        endMark(mark, 'undo-failed', (error as Error).message);
        this.#failedUndos.push(`undo ${mark.label}: ${mark.error}`);
      }
    }
  }

  /** A value, or the recipe for it if it reads a stored one. */
  #value({ tree, reads }: Value, { variables }: Scope): unknown {
    if (reads.some((name) => variables.get(name) instanceof Remote)) {
      return new Remote({ tree, variables: reads.map((name) => [name, parcelOf(variables.get(name))]) });
    }
    try {
      return evaluate(tree, variables);
    } catch (error) {
      throw new ExpressionError((error as Error).message);
    }
  }

  /** A value that has been worked out, or a promise of it. */
  #known(value: Value, scope: Scope): unknown {
    const made = this.#value(value, scope);
    return made instanceof Remote ? this.#world.resolve(made.parcel).then(valueIn) : made;
  }

  #mark(label: string): Mark {
    const mark: Mark = { label, status: 'running', startedAt: Date.now() };
    this.trail.push(mark);
    return mark;
  }

  #fail(mark: Mark, { domain }: Scope, error: unknown): unknown {
    if (this.#domain.failure?.kind === 'cancelled') endMark(mark, 'stopped');
    else endMark(mark, 'failed', (error as Error).message);
    const kind = error instanceof ExpressionError ? 'expression' : 'step';
    domain.fail({ kind, step: mark.label, message: `step ${mark.label}: ${mark.error ?? 'cancelled'}` });
    return NOTHING;
  }
}

/** Goes on at once with a value, and later with a promise of one. */
function then(value: unknown, next: (value: unknown) => unknown): unknown {
  return value instanceof Promise ? value.then(next) : next(value);
}

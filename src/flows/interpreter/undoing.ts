/*
 * An attempt that was given up may take effect all the same. So a step with an undo is undone for every attempt that
 * is known to have taken effect, once they have all ended, and its outcome is unknown if that of any attempt is.
 *
 * All attempts at a call have one key, and so have its undos. A handler that drops repeats takes effect once, and is
 * undone once.
 */
import { remember } from '../../common/memo.ts';
import type { AttemptEnd, AttemptState } from '../../host/attempts/attempt-end.ts';
import { textOf } from '../json.ts';
import { type ActivityAction, statusVariable, type StepsAction } from '../plan.ts';
import { callAsync } from './environment.ts';
import { readsUnanswered, withBlanksFor } from './forms.ts';
import type { Scope, StepRecord } from './scope.ts';
import { refOf } from './value-refs.ts';

/** These make the outcome unknown even if another attempt was undone, since they may take effect after the undo. */
const UNENDED: Partial<Record<AttemptState, string>> = {
  running: 'no host has seen its handler end',
  abandoned: 'its handler has not ended',
};

/** These make the outcome unknown if no attempt is known to have taken effect. */
const UNCLEAR: Partial<Record<AttemptState, string>> = {
  unread: 'its handler returned, and the output that its undo needs is lost',
  interrupted: 'its handler was interrupted',
  unseen: 'it was given up while it ran elsewhere',
};

/** The ends of the attempts at a run's calls, by the call's label and the attempt's number. */
export class AttemptEnds {
  readonly #calls = new Map<string, Map<number, AttemptEnd>>();

  /** Reports may come out of order, so `running` never replaces an end. */
  note(label: string, attempt: number, end: AttemptEnd): void {
    const ends = remember(this.#calls, label, () => new Map<number, AttemptEnd>());
    if (end.state !== 'running' || !ends.has(attempt)) ends.set(attempt, end);
  }

  of(label: string): AttemptEnd[] {
    return [...(this.#calls.get(label)?.values() ?? [])];
  }

  latest(label: string): number | undefined {
    const ends = this.#calls.get(label);
    return ends && Math.max(...ends.keys());
  }

  isRunning(label: string): boolean {
    return this.of(label).some(({ state }) => state === 'running');
  }

  /** True too if nothing is noted. */
  haveAllFailed(label: string): boolean {
    return this.of(label).every(({ state }) => state === 'failed');
  }
}

type Undoable = ActivityAction | StepsAction;

/** Undoes one call of a step, or a group. */
export class CallUndo {
  readonly #name: string;
  readonly #action: Undoable;
  readonly #record: StepRecord;
  readonly #scope: Scope;

  constructor(name: string, action: Undoable, record: StepRecord, scope: Scope) {
    this.#name = name;
    this.#action = action;
    this.#record = record;
    this.#scope = scope;
  }

  /** For a call that succeeded. */
  register(output: unknown): void {
    const { run } = this.#scope;
    const { input } = this.#action.undo!;
    this.#add(this.#scope, () => {
      const late = run.environment.lateAttempts?.(this.#record.label);
      if (!late && !readsUnanswered(input, this.#scope)) return this.#call(this.#scopeWith(output).evaluate(input));
      return Promise.resolve(late ?? []).then((ends) => this.#undo([output, ...this.#outputsOf(ends)], ends));
    });
  }

  /** For a call that failed. The run goes on from a tolerated step or item, so that one is undone at once. */
  async recover(ends: readonly AttemptEnd[], isTolerated: boolean): Promise<void> {
    const outputs = this.#outputsOf(ends);
    if (outputs.length === 0) return this.#reportUnknown(ends, { ...UNENDED, ...UNCLEAR }, '');
    const scope = isTolerated ? this.#scope.with([], undefined, []) : this.#scope;
    this.#record.output = outputs[0];
    this.#add(scope, () => this.#undo(outputs, ends));
    if (isTolerated) await scope.undo();
  }

  #add({ undos, run }: Scope, perform: () => Promise<unknown>): void {
    undos.push({ order: (run.finishedCalls += 1), record: this.#record, perform });
  }

  /** An undo that does not read the output can do without it. */
  #outputsOf(ends: readonly AttemptEnd[]): unknown[] {
    const needsOutput = this.#action.undo!.input.reads.includes(this.#name);
    const effects = ends.filter(({ state }) => state === 'done' || (state === 'unread' && !needsOutput));
    return effects.map(({ output = {} }) => output);
  }

  async #undo(outputs: readonly unknown[], ends: readonly AttemptEnd[]): Promise<void> {
    this.#reportUnknown(ends, UNENDED, 'its undo was called for one attempt, but of another ');
    const inputs = new Map<string, unknown>();
    for (const output of outputs) {
      const scope = await withBlanksFor([this.#action.undo!.input], this.#scopeWith(output), true);
      const input = scope.evaluate(this.#action.undo!.input);
      inputs.set(textOf(refOf(input)), input);
    }
    for (const input of inputs.values()) await this.#call(input);
  }

  #reportUnknown(ends: readonly AttemptEnd[], reasons: typeof UNCLEAR, lead: string): void {
    const [reason] = ends.flatMap(({ state }) => reasons[state] ?? []);
    if (reason !== undefined) this.#scope.endUnknown(this.#record, `${lead}${reason}, so check whether it took effect`);
  }

  #scopeWith(output: unknown): Scope {
    return this.#scope.with([
      [this.#name, output],
      [statusVariable(this.#name), { skipped: false }],
    ]);
  }

  #call(input: unknown): Promise<unknown> {
    const { undo, attempts } = this.#action;
    const { label, forRetry } = this.#record;
    const { environment, resumption } = this.#scope.run;
    const call = { target: undo!.target, attempts: attempts! };
    forRetry?.undos?.push({ ...call, input: refOf(input) });
    return callAsync(environment, { ...call, input, label, id: resumption?.idOf(label), isUndo: true });
  }
}

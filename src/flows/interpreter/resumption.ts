/*
 * How a retry goes on from the earlier runs of its id.
 *
 * It runs the plan from the start, so conditions, lists and results are evaluated anew. Only where a step would act does
 * it look at the `Progress`, and take the value that is kept there. A step that is now skipped so stays skipped, and
 * what is kept of it waits for a later retry.
 *
 * A step is found by its place. That is its label, with the identity of each item for its position, since a list that is
 * made again may have other items, or the same in another order.
 */
import type { Attempts, Target } from '../plan.ts';
import type { Reason } from './environment.ts';
import type { ValueRef } from './value-refs.ts';

/** A handler's output stays text, which keeps every digit. */
export type KeptValue = ValueRef | { readonly json: string };

export interface ToleratedFailure {
  readonly message: string;
  readonly reason: Reason | undefined;
}

export interface UndoCall {
  readonly target: Target;
  readonly attempts: Attempts;
  readonly input: ValueRef;
}

/** What a step's record holds for a retry alone. No listing shows it. */
export interface ForRetry {
  /** A loop's list. */
  items?: ValueRef;
  /** Of a form or a wait that has its answer, or has timed out. */
  value?: ValueRef;
  /** That of a wait or a send. */
  key?: string;
  failure?: ToleratedFailure;
  /** The `type` of the error of a step that is a workflow. */
  errorType?: string;
  /** The calls of its undo, unless they have succeeded. */
  undos?: UndoCall[];
}

/** A step of an earlier run that is not undone. With neither `value` nor `failure`, it may or may not have taken effect. */
export interface EarlierStep {
  /** What it did, such as `the activity Charge`. */
  readonly action: string;
  /** The id of its call, which it keeps. */
  readonly id?: string;
  readonly value?: KeptValue;
  readonly key?: string;
  readonly failure?: ToleratedFailure;
  readonly isUnknown?: true;
}

/** An undo that failed or never ended. It may have taken effect, so its step can be neither kept nor run before it succeeds. */
export interface OwedUndo {
  readonly label: string;
  /** That of the call which it undoes. */
  readonly id: string;
  readonly calls: readonly UndoCall[];
}

/** What the runs of an id have done so far. A retry's history holds it. */
export interface Progress {
  /** Of the run that starts from it. The first retry is round 2. */
  readonly round: number;
  readonly steps: readonly (readonly [place: string, step: EarlierStep])[];
  /** In the order to call them. */
  readonly undos: readonly OwedUndo[];
  /** The first run did not record its lists, so an item is known only by its position. */
  readonly isByPosition?: true;
}

export const NO_PROGRESS: Progress = { round: 1, steps: [], undos: [] };

export class Resumption {
  readonly #round: number;
  readonly #steps: ReadonlyMap<string, EarlierStep>;
  /** The places of the loops that hold an earlier step. */
  readonly #loops = new Set<string>();
  /** The places of items, by their labels. */
  readonly #items = new Map<string, string>();

  constructor({ round, steps, isByPosition }: Progress) {
    this.#round = round;
    this.#steps = new Map(steps);
    for (const [place] of isByPosition ? [] : steps)
      for (const { index } of place.matchAll(/\[/g)) this.#loops.add(place.slice(0, index));
  }

  placeOf(label: string): string {
    const end = label.lastIndexOf(']') + 1;
    return (this.#items.get(label.slice(0, end)) ?? label.slice(0, end)) + label.slice(end);
  }

  earlier(label: string): EarlierStep | undefined {
    return this.#steps.get(this.placeOf(label));
  }

  /** A call that may have taken effect keeps its id. Any other gets one that no earlier round has used. */
  idOf(label: string): string {
    return this.earlier(label)?.id ?? (this.#round === 1 ? label : `${label}/${this.#round}`);
  }

  needsIdentities(loop: string): boolean {
    return this.#loops.has(this.placeOf(loop));
  }

  placeItems(loop: string, identities: readonly string[]): void {
    const place = this.placeOf(loop);
    for (const [index, identity] of identities.entries()) this.#items.set(`${loop}[${index}]`, `${place}[${identity}]`);
  }
}

/** The label of an owed undo's own record. */
export function labelOfUndo({ id }: OwedUndo): string {
  return `${id}/undo`;
}

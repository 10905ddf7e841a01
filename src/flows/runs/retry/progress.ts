/*
 * Adds what a run has done to the progress that it started from, so that each effect happens once or is undone.
 *
 * - A step that finished and is not undone keeps its value. So does a failure that the run tolerated and went on from:
 *   the steps after it have acted on that failure.
 * - A step that is undone is forgotten, and so are all inside a group whose own undo has run. They get new keys.
 * - A call that failed or never ended may have taken effect, so it keeps its key.
 * - An undo that failed may have taken effect too, so it is owed. Once it succeeds, its step is undone like any other.
 */
import { fieldOf, type JsonObject } from '../../../common/json.ts';
import type { RetryAction, RetryStep } from '../../../resources/runs.ts';
import type { Outcome } from '../../interpreter/outcomes.ts';
import {
  type EarlierStep,
  labelOfUndo,
  type OwedUndo,
  type Progress,
  Resumption,
  type ToleratedFailure,
} from '../../interpreter/resumption.ts';
import type { ValueRef } from '../../interpreter/value-refs.ts';
import { inputsOf, type NestedStep } from '../../plan.ts';
import { isWithin, pathAt, type StepPaths, wordsFor } from './step-paths.ts';

/** Its message is the cause. It names steps, and never quotes a value. */
export class CannotRetry extends Error {
  override readonly name = 'CannotRetry';
}

export interface Reckoning {
  readonly progress: Progress;
  readonly steps: RetryStep[];
  readonly notes: string[];
}

/** What Temporal's SDK says of a child that was ended from outside, or `plainFailure` of another worker's. */
const ENDED_FROM_OUTSIDE = /^(?:Timed out|Terminated|\S+: (?:it timed out \(\w+\)|Terminated))$/;

export function reckon(
  paths: StepPaths,
  earlier: Progress,
  outcomes: readonly Outcome[],
  identify: (list: ValueRef) => string[],
): Reckoning {
  const byLabel = new Map(outcomes.map((outcome) => [outcome.label, outcome]));
  const lacksList = ({ label }: Outcome): boolean =>
    label.endsWith(']') && !byLabel.get(loopOf(label))?.forRetry?.items;
  const isByPosition = earlier.isByPosition ?? (outcomes.some(lacksList) || undefined);
  const resumption = new Resumption(earlier);
  const steps = new Map(earlier.steps);
  const undone = new Set<string>();
  const owed = new Map<string, OwedUndo>();
  const notes = new Set<string>();

  for (const outcome of outcomes) {
    const { label, status, forRetry } = outcome;
    if (forRetry?.items && !isByPosition) resumption.placeItems(label, identify(forRetry.items));
    const path = pathAt(label);
    const step = paths.steps.get(path);
    if (!step || [step, ...step.within].some(({ isFailureHandler }) => isFailureHandler)) continue;
    const [place, id] = [resumption.placeOf(label), resumption.idOf(label)];
    const failure = forRetry?.failure ?? unmarkedFailure(outcome, step, byLabel);
    if (status === 'undo-failed' && !forRetry?.undos)
      throw new CannotRetry(`the undo of ${label} failed, and the release that ran it did not record that call`);
    if (status === 'unknown') notes.add(`the outcome of ${path} is unknown, so check whether it took effect`);

    const { answered, arrived } = Object(fieldOf(forRetry?.value, 'value')) as JsonObject;
    if (answered === false || arrived === false)
      notes.add(`${path} stays timed out, and takes nothing that has come since`);
    const calls = forRetry?.undos ?? [];
    if (calls.length > 0) notes.add(`the undo of ${path} is called with the input that it had`);
    if (calls.length > 0) owed.set(place, { label, id, calls });
    // A step of unknown outcome has an output only if one of its attempts was undone.
    const isUndone = calls.length > 0 || status === 'undone' || (status === 'unknown' && outcome.output !== undefined);
    if (outcome.isKept && !isUndone) continue;
    const left = isUndone ? undefined : leftBy(outcome, step, id);
    const earlierId = isUndone || outcome.wasCalled ? undefined : steps.get(place)?.id;
    if (failure) steps.set(place, { action: wordsFor(step.action), id: left?.id ?? earlierId, failure });
    else if (left) steps.set(place, left);
    else if (isUndone || outcome.wasCalled) undone.add(place);
  }

  for (const [place, step] of steps) {
    if (!undone.has(place) && !holdersOf(place).some((holder) => undone.has(holder))) continue;
    // A group's undo does not stand for that of a step inside it, which may have failed or never been called.
    const action = paths.steps.get(pathAt(place))?.action;
    const stands = !undone.has(place) && step.id !== undefined && action?.kind === 'activity' && action.undo;
    if (stands) steps.set(place, { ...step, failure: undefined });
    else if (steps.delete(place)) undone.add(place);
  }
  const stillOwed = earlier.undos.filter((undo) => byLabel.get(labelOfUndo(undo))?.status !== 'done');
  const undos = [...stillOwed, ...inOrderOfUndoing([...owed.values()])];
  const progress = { round: earlier.round + 1, steps: [...steps], undos, isByPosition };

  const isShown = (place: string): boolean => !holdersOf(place).some((holder) => steps.get(holder)?.failure);
  const shown = tally([
    ...[...steps].filter(([place]) => isShown(place)).map(([place, step]) => [place, actionFor(step)] as const),
    ...undos.map(({ label }) => [label, 'undo'] as const),
    ...[...undone].filter((place) => isShown(place) && !owed.has(place)).map((place) => [place, 'redo'] as const),
  ]);
  const order = [...new Set(outcomes.map(({ label }) => pathAt(label)))];
  shown.sort((a, b) => order.indexOf(a.step) - order.indexOf(b.step));
  for (const [place, { failure }] of steps)
    if (failure && isShown(place)) notes.add(`${pathAt(place)} stays failed where the run tolerated that and went on`);
  return { progress, steps: shown, notes: [...notes, ...dependencyNotes(paths, shown, isByPosition)] };
}

/** What is left of a step that is not undone. Undefined if it has done nothing that counts. */
function leftBy(outcome: Outcome, { action }: NestedStep, id: string): EarlierStep | undefined {
  const { status, output, wasCalled, forRetry } = outcome;
  const left = { action: wordsFor(action) };
  switch (action.kind) {
    case 'activity': {
      if (output && status !== 'failed') return { ...left, id, value: output };
      const hasEnded = action.target.isWorkflow && couldCompensate(outcome);
      return wasCalled && !hasEnded ? { ...left, id, isUnknown: status !== 'failed' || undefined } : undefined;
    }
    case 'send':
      return status === 'skipped'
        ? undefined
        : { ...left, id, key: forRetry?.key, value: status === 'done' ? { value: {} } : undefined };
    case 'sleep':
      return status === 'done' ? { ...left, value: { value: {} } } : undefined;
    // A form without an answer gets a new link, so its notification is a new call.
    case 'form':
    case 'wait':
      return forRetry?.value && { ...left, value: forRetry.value, key: forRetry.key };
    default:
      return undefined;
  }
}

/** A workflow that ends by itself can take its calls back, so they need new keys. One that times out or is terminated cannot. */
function couldCompensate({ status, error = '', forRetry }: Outcome): boolean {
  const isOwnError = (forRetry?.errorType ?? 'deadline') !== 'deadline' || !ENDED_FROM_OUTSIDE.test(error);
  return status === 'stopped' || (status === 'failed' && isOwnError);
}

/** An unrecorded run of release 581ae0c has not marked the failures that it tolerated. */
function unmarkedFailure(
  { label, error, isKept }: Outcome,
  { loop, action }: NestedStep,
  byLabel: ReadonlyMap<string, Outcome>,
): ToleratedFailure | undefined {
  const whole = loop?.tolerant ? byLabel.get(loopOf(label)) : undefined;
  if (isKept || error === undefined || whole?.status !== 'done' || whole.forRetry) return undefined;
  const message = action.kind === 'steps' ? error : `step ${label}: ${error}`;
  return { message, reason: { message: error, type: 'step', details: [] } };
}

/** A step starts after those that it needs, but a group starts before its steps and is undone before them too. */
function inOrderOfUndoing(started: readonly OwedUndo[]): OwedUndo[] {
  const ordered: OwedUndo[] = [];
  for (const undo of started) {
    const holder = ordered.findLastIndex(({ label }) => undo.label.startsWith(`${label}.`));
    ordered.splice(holder + 1, 0, undo);
  }
  return ordered;
}

/** Warns of each value or key that is kept although it was made from a step that runs again. */
function dependencyNotes(paths: StepPaths, shown: readonly RetryStep[], isByPosition: true | undefined): string[] {
  const redone = shown.filter(({ action }) => action !== 'keep').map(({ step }) => step);
  const redoneAmong = (sources: string[]): string | undefined =>
    sources.find((source) => redone.some((path) => isWithin(path, source)));
  const notes = shown.flatMap(({ step: path, action }) => {
    const step = paths.steps.get(path);
    if (!step || (action !== 'keep' && action !== 'repeat')) return [];
    const holders = [...step.within, step];
    const lists = holders.flatMap(({ loop }, depth) =>
      loop ? paths.sourcesOf([loop.items], holders.slice(0, depth)) : [],
    );
    const listSource = redoneAmong(lists);
    if (listSource && isByPosition)
      throw new CannotRetry(
        `the list of ${path} comes from ${listSource}, which runs again, and the release that ran it did not record the list`,
      );
    if (listSource)
      return `the list of ${path} comes from ${listSource}, which runs again: an item that differs then is a new one`;
    const source = redoneAmong(
      paths.sourcesOf(inputsOf(step.action), step.within, step).filter((each) => each !== path),
    );
    const before = redoneAmong(step.after.flatMap((name) => paths.resolve(name, step.within) ?? []));
    if (!source)
      return before && action === 'keep' ? `${path} is kept although it came after ${before}, which runs again` : [];
    if (action === 'repeat')
      return `${path} keeps its key although it reads ${source}, which may now give another value`;
    if ('event' in step.action) return `${path} ${step.action.kind}s again if ${source} gives it another key`;
    return `${path} is kept although it has read ${source}, which runs again`;
  });
  return [...new Set(notes)];
}

function actionFor({ value, failure }: EarlierStep): RetryAction {
  return (value ?? failure) ? 'keep' : 'repeat';
}

function tally(places: readonly (readonly [string, RetryAction])[]): RetryStep[] {
  const rows = new Map<string, RetryStep>();
  for (const [place, action] of places) {
    const step = pathAt(place);
    const count = (rows.get(`${step} ${action}`)?.count ?? 0) + 1;
    rows.set(`${step} ${action}`, { step, action, count });
  }
  return [...rows.values()];
}

/** The places of the groups and items that hold a place. */
function holdersOf(place: string): string[] {
  return [...place.matchAll(/\./g)].map(({ index }) => place.slice(0, index));
}

function loopOf(item: string): string {
  return item.slice(0, item.lastIndexOf('['));
}

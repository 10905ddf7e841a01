// What is legal in a flow and probably not meant.
import {
  type Action,
  type Block,
  namesIn,
  needsOf,
  reach,
  repliesIn,
  type Step,
  stepsIn,
  type Value,
} from '../plan.ts';
import { needsByName } from './graph.ts';
import { skippedWith, withSkips } from './skips.ts';
import type { DeclaredTrigger } from './triggers.ts';

/** `covered` holds the bake and every trigger's run. */
export function idleNotes(steps: readonly Step[], covered: readonly Block[]): string[] {
  const used = new Set(covered.flatMap((block) => block.steps.map(({ name }) => name)));
  return steps
    .filter(({ name }) => !used.has(name))
    .map(({ name }) => `the step ${name} never runs: it must need exactly one trigger, by a read or by after`);
}

export function runNotes({ name, kind, isRecorded }: DeclaredTrigger, run: Block): string[] {
  const steps = stepsIn(run.steps);
  const parking = isRecorded ? [] : steps.filter(({ action }) => action.kind === 'sleep' || action.kind === 'form');
  const notes = parking.map(
    (step) =>
      `the step ${step.name} fails when ${name} fires: a run with recorded: false cannot wait for a ${step.action.kind}`,
  );
  if (kind !== 'route') return notes;
  if (steps.some(({ action }) => action.kind === 'reply')) return [...notes, ...silenceNotes(name, run)];
  return [...notes, `the route ${name} answers every call with 500: add a reply that needs it, by a read or by after`];
}

/** Names the first step whose skip leaves a route with no reply. A stream may be empty. */
function silenceNotes(route: string, { steps }: Block): string[] {
  const replies = repliesIn(steps);
  if (replies.some(({ stream }) => stream)) return [];
  const replying = steps.filter((step) => repliesIn([step]).length > 0);
  const followed = new Set(steps.flatMap(({ skipsWith = [] }) => skipsWith));
  const cause = steps.find(({ name, when }) => {
    const skipped = when && followed.has(name) && skippedWith(name, steps);
    return skipped && replying.every((step) => skipped.has(step.name));
  })?.name;
  if (cause === undefined) return [];
  const remedy = `add a reply with when: steps.${cause}.skipped, or give one evenIfSkipped: true`;
  return [`the route ${route} answers 500 when ${cause} is skipped, since every reply is skipped with it: ${remedy}`];
}

/*
 * What a run covers depends only on which trigger fired, so it is cut out of the flow here, once:
 *
 * 1. The other triggers are closed. So is a step that needs something closed, but `firstOf` needs only its
 *    candidates that are open, up to the first that cannot be skipped.
 * 2. The run takes the open steps that are downstream of its trigger,
 * 3. and all that those need, stopping at the trigger and at frozen steps.
 */

export interface Cut {
  /** Without these there would be no run. */
  readonly roots: Iterable<string>;
  readonly closed: ReadonlySet<string>;
  /** Their values are given, so they do not run. */
  readonly frozen: ReadonlySet<string>;
  readonly result?: Value;
  /** On the platform, the steps that need a skipped step still run. */
  readonly isPlatformFile: boolean;
}

/** The steps that need any of `names`, through any number of others, and those names. */
export function downstreamOf(names: Iterable<string>, steps: readonly Step[]): Set<string> {
  const dependents = new Map<string, string[]>();
  for (const [name, needs] of needsByName(steps)) {
    for (const needed of needs) dependents.set(needed, [...(dependents.get(needed) ?? []), name]);
  }
  return reach(names, (name) => dependents.get(name) ?? []);
}

/** The steps must hold no cycle. */
export function cutOut(steps: readonly Step[], { roots, closed, frozen, result, isPlatformFile }: Cut): Block {
  const written = new Map(steps.map((step) => [step.name, step]));
  const opened = new Map<string, Step | undefined>();
  const isOpen = (name: string): boolean => {
    const step = written.get(name);
    if (!step) return !closed.has(name);
    if (!opened.has(name)) opened.set(name, open(step, isOpen, isPlatformFile ? 1 : Infinity));
    return opened.get(name) !== undefined;
  };
  const openResult = namesIn(result).every(isOpen) ? result : undefined;
  const whole = { steps: steps.flatMap(({ name }) => (isOpen(name) ? opened.get(name)! : [])), result: openResult };
  const block = isPlatformFile ? whole : withSkips(whole);
  const needs = needsByName(block.steps);
  const runs = (name: string): boolean => needs.has(name) && !frozen.has(name);
  const start = [...roots, ...namesIn(openResult)].filter(runs);
  const covered = reach(start, (name) => needs.get(name)!.filter(runs));
  return { ...block, steps: block.steps.filter(({ name }) => covered.has(name)) };
}

/** The step as it runs, or undefined if it is closed. */
function open(step: Step, isOpen: (name: string) => boolean, maxCandidates: number): Step | undefined {
  const own = step.loop ? [step.loop.as, `${step.loop.as}Index`] : [];
  const action = settle(step.action, (name) => own.includes(name) || isOpen(name), maxCandidates);
  const settled = { ...step, action };
  return needsOf(settled).every(isOpen) ? settled : undefined;
}

/** Leaves each `firstOf` with its open candidates, or with a closed one if it has none. */
function settle(action: Action, isOpen: (name: string) => boolean, maxCandidates: number): Action {
  if (action.kind === 'firstOf') {
    const left = action.candidates.filter((candidate) => namesIn(candidate).every(isOpen)).slice(0, maxCandidates);
    return { kind: 'firstOf', candidates: left.length > 0 ? left : action.candidates.slice(0, 1) };
  }
  if (action.kind !== 'steps') return action;
  const steps = action.block.steps.map((step) => ({ ...step, action: settle(step.action, isOpen, maxCandidates) }));
  return { kind: 'steps', block: { ...action.block, steps } };
}

/*
 * What a run covers depends only on which trigger fired, so it is cut out of the flow here, once:
 *
 * 1. The other triggers are closed. So is a step that needs something closed, but `firstOf` needs only its first
 *    candidate that is open.
 * 2. The run takes the open steps that are downstream of its trigger,
 * 3. and all that those need, stopping at the trigger and at frozen steps.
 */
import { namesIn, needsOf, reach } from '../needs.ts';
import type { Action, Block, Step, Value } from '../plan.ts';
import { needsByName } from './graph.ts';

export interface Cut {
  /** Without these there would be no run. */
  readonly roots: Iterable<string>;
  readonly closed: ReadonlySet<string>;
  /** Their values are given, so they do not run. */
  readonly frozen: ReadonlySet<string>;
  readonly result?: Value;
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
export function cutOut(steps: readonly Step[], { roots, closed, frozen, result }: Cut): Block {
  const written = new Map(steps.map((step) => [step.name, step]));
  const opened = new Map<string, Step | undefined>();
  const isOpen = (name: string): boolean => {
    const step = written.get(name);
    if (!step) return !closed.has(name);
    if (!opened.has(name)) opened.set(name, open(step, isOpen));
    return opened.get(name) !== undefined;
  };
  const openResult = namesIn(result).every(isOpen) ? result : undefined;
  const runs = (name: string): boolean => written.has(name) && !frozen.has(name) && isOpen(name);
  const start = [...roots, ...namesIn(openResult)].filter(runs);
  const covered = reach(start, (name) => needsOf(opened.get(name)!).filter(runs));
  return { steps: steps.flatMap(({ name }) => (covered.has(name) ? opened.get(name)! : [])), result: openResult };
}

/** The step as it runs, or undefined if it is closed. */
function open(step: Step, isOpen: (name: string) => boolean): Step | undefined {
  const own = step.loop ? [step.loop.as, `${step.loop.as}Index`] : [];
  const action = settle(step.action, (name) => own.includes(name) || isOpen(name));
  const settled = { ...step, action };
  return needsOf(settled).every(isOpen) ? settled : undefined;
}

/** Leaves each `firstOf` with its first open candidate, or with a closed one if it has none. */
function settle(action: Action, isOpen: (name: string) => boolean): Action {
  if (action.kind === 'firstOf') {
    const first = action.candidates.find((candidate) => namesIn(candidate).every(isOpen));
    return { kind: 'firstOf', candidates: [first ?? action.candidates[0]!] };
  }
  if (action.kind !== 'steps') return action;
  const steps = action.block.steps.map((step) => ({ ...step, action: settle(step.action, isOpen) }));
  return { kind: 'steps', block: { ...action.block, steps } };
}

/*
 * The order of a flow's steps, and which of them a run covers. That depends only on which trigger fired, so each
 * trigger's steps are selected here, once:
 *
 * 1. The other triggers are closed. So is a step that needs something closed, but `firstOf` needs only its
 *    candidates that are open, up to the first that cannot be skipped.
 * 2. The run takes the open steps that are downstream of its trigger,
 * 3. and all that those need, stopping at the trigger and at frozen steps.
 */
import type { Path } from '../../plugins/descriptor/document.ts';
import {
  type Action,
  type Block,
  bodyOf,
  itemNamesOf,
  namesIn,
  needsByName,
  needsOf,
  reach,
  type Step,
  undoOf,
  type Value,
} from '../plan.ts';
import type { Problems } from '../problems.ts';
import { withSkips } from './skips.ts';

interface Selection {
  /** The steps that the selection starts from. */
  readonly roots: Iterable<string>;
  readonly closed: ReadonlySet<string>;
  /** Their values are given, so they do not run. */
  readonly frozen?: ReadonlyMap<string, unknown>;
  readonly result?: Value;
  /** `onFailure`. What it reads does not join the run. */
  readonly handler?: Step;
  /** A file in backplane's own format, in which the steps that need a skipped step still run. */
  readonly isPlatformFile: boolean;
}

/** The shortest chain of needs that leads from one of `start` to a name that is sought, both ends included. */
export function chainTo(
  needs: ReadonlyMap<string, readonly string[]>,
  start: readonly string[],
  isSought: (name: string) => boolean,
): string[] | undefined {
  const cameFrom = new Map<string, string | undefined>(start.map((name) => [name, undefined]));
  for (const name of cameFrom.keys()) {
    if (isSought(name)) return [...reach([name], (each) => [cameFrom.get(each) ?? name])].reverse();
    for (const next of needs.get(name) ?? []) if (!cameFrom.has(next)) cameFrom.set(next, name);
  }
  return undefined;
}

/** Reports steps that wait for themselves, and undos that read what may not have run. `path` leads to the steps. */
export function checkOrder(steps: readonly Step[], path: Path, problems: Problems): void {
  const needs = needsByName(steps.map(withoutUndo));
  const inCycles = new Set<string>();
  for (const { name, action } of steps) {
    const cycle = inCycles.has(name) ? undefined : chainTo(needs, needs.get(name)!, (other) => other === name);
    for (const member of cycle ?? []) inCycles.add(member);
    if (cycle) {
      const message = `${name} waits for itself: ${[name, ...cycle].join(' needs ')}`;
      problems.add([...path, name], { code: 'cycle', message, remedy: 'Remove one of those reads.' });
    }
    const undo = undoOf(action);
    if (!undo) continue;
    const earlier = reach([name], (each) => needs.get(each) ?? []);
    for (const other of namesIn(undo.input).filter((each) => needs.has(each) && !earlier.has(each))) {
      const message = `the undo of ${name} reads ${other}, which may not have run by then`;
      const isLater = chainTo(needs, [other], (each) => each === name) !== undefined;
      const otherwise = isLater ? `: ${other} runs after it` : `, or add ${other} to its after`;
      const remedy = `Read only ${name} and the steps before it${otherwise}.`;
      problems.add([...path, name, 'undoInput'], { code: 'undo-reference', message, remedy });
    }
  }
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
export function selectSteps(steps: readonly Step[], selection: Selection): Block {
  const { roots, closed, frozen, result, handler, isPlatformFile } = selection;
  const maxCandidates = isPlatformFile ? 1 : Infinity;
  const { open: openSteps, isOpen } = openAmong(steps, (name) => !closed.has(name), maxCandidates);
  const openResult = namesIn(result).every(isOpen) ? result : undefined;
  const inHandler = handler ? openAmong(bodyOf(handler.action)!.steps, isOpen, maxCandidates).open : [];
  const handlers: Step[] =
    inHandler.length > 0 ? [{ ...handler!, action: { kind: 'steps', block: { steps: inHandler } } }] : [];
  const whole = { steps: [...openSteps, ...handlers], result: openResult };
  const block = isPlatformFile ? whole : withSkips(whole);
  const needs = needsByName(block.steps);
  const runs = (name: string): boolean => needs.has(name) && !frozen?.has(name);
  const start = [...roots, ...namesIn(openResult)].filter(runs);
  const covered = reach(start, (name) => needs.get(name)!.filter(runs));
  return { ...block, steps: block.steps.filter(({ name, isFailureHandler }) => isFailureHandler ?? covered.has(name)) };
}

function openAmong(
  steps: readonly Step[],
  isOuterOpen: (name: string) => boolean,
  maxCandidates: number,
): { open: Step[]; isOpen: (name: string) => boolean } {
  const written = new Map(steps.map((step) => [step.name, step]));
  const opened = new Map<string, Step | undefined>();
  const isOpen = (name: string): boolean => {
    const step = written.get(name);
    if (!step) return isOuterOpen(name);
    if (!opened.has(name)) opened.set(name, open(step, isOpen, maxCandidates));
    return opened.get(name) !== undefined;
  };
  return { open: steps.flatMap(({ name }) => (isOpen(name) ? opened.get(name)! : [])), isOpen };
}

/** The step as it runs, or undefined if it is closed. */
function open(step: Step, isOpen: (name: string) => boolean, maxCandidates: number): Step | undefined {
  const own = itemNamesOf(step.loop);
  const action = withOpenCandidates(step.action, (name) => own.includes(name) || isOpen(name), maxCandidates);
  const opened = { ...step, action };
  return needsOf(opened).every(isOpen) ? opened : undefined;
}

/** Leaves each `firstOf` with its open candidates, or with a closed one if it has none. */
function withOpenCandidates(action: Action, isOpen: (name: string) => boolean, maxCandidates: number): Action {
  if (action.kind === 'firstOf') {
    const left = action.candidates.filter((candidate) => namesIn(candidate).every(isOpen)).slice(0, maxCandidates);
    return { kind: 'firstOf', candidates: left.length > 0 ? left : action.candidates.slice(0, 1) };
  }
  if (action.kind !== 'steps' || action.call) return action;
  const steps = action.block.steps.map((step) => ({
    ...step,
    action: withOpenCandidates(step.action, isOpen, maxCandidates),
  }));
  return { ...action, block: { ...action.block, steps } };
}

function withoutUndo(step: Step): Step {
  return 'undo' in step.action ? { ...step, action: { ...step.action, undo: undefined } } : step;
}

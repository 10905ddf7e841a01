import type { Path } from '../../plugins/descriptor/document.ts';
import { namesIn, needsOf, reach, type Step } from '../plan.ts';
import type { Problems } from './problems.ts';

export type Needs = ReadonlyMap<string, readonly string[]>;

export function needsByName(steps: readonly Step[]): Needs {
  return new Map(steps.map((step) => [step.name, needsOf(step)]));
}

/** The shortest chain of needs that leads from one of `start` to a name that is sought, both ends included. */
export function chainTo(
  needs: Needs,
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
    if (action.kind !== 'activity' || !action.undo) continue;
    const earlier = reach([name], (each) => needs.get(each) ?? []);
    for (const other of namesIn(action.undo.input).filter((each) => needs.has(each) && !earlier.has(each))) {
      const message = `the undo of ${name} reads ${other}, which may not have run by then`;
      const isLater = chainTo(needs, [other], (each) => each === name) !== undefined;
      const otherwise = isLater ? `: ${other} runs after it` : `, or add ${other} to its after`;
      const remedy = `Read only ${name} and the steps before it${otherwise}.`;
      problems.add([...path, name, 'undoInput'], { code: 'undo-reference', message, remedy });
    }
  }
}

function withoutUndo(step: Step): Step {
  return step.action.kind === 'activity' ? { ...step, action: { ...step.action, undo: undefined } } : step;
}

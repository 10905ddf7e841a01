// Finds the steps of a plan by their paths, such as `lines[].reserve`, and what they read.
import {
  type Action,
  type Block,
  itemNamesOf,
  namesIn,
  type NestedStep,
  type Step,
  stepsIn,
  type Value,
} from '../../plan.ts';

export class StepPaths {
  readonly steps: ReadonlyMap<string, NestedStep>;

  constructor({ steps }: Block) {
    this.steps = new Map(stepsIn(steps).map((step) => [pathOf([...step.within, step]), step]));
  }

  /** The path of the step that a name stands for inside `within`. Undefined for a trigger or an item. */
  resolve(name: string, within: readonly Step[]): string | undefined {
    const path = [...within.map(partOf), name].join('.');
    const found = [path, `${path}[]`].find((each) => this.steps.has(each));
    const holder = within.at(-1);
    return found ?? (holder && !givenBy(holder, name) ? this.resolve(name, within.slice(0, -1)) : undefined);
  }

  /** The paths of the steps that values of a step are made from: directly, or by way of `firstOf`, a list or a flow's input. */
  sourcesOf(values: readonly Value[], within: readonly Step[], own?: Step): string[] {
    return values.flatMap(namesIn).flatMap((name) => {
      const isOwnItem = itemNamesOf(own?.loop).includes(name);
      const path = isOwnItem ? undefined : this.resolve(name, within);
      if (path !== undefined) {
        const { action, within: around } = this.steps.get(path)!;
        return action.kind === 'firstOf' ? this.sourcesOf(action.candidates, around) : path;
      }
      const holders = isOwnItem ? [...within, own!] : within;
      const depth = holders.findLastIndex((holder) => givenBy(holder, name));
      return depth < 0 ? [] : this.sourcesOf([givenBy(holders[depth]!, name)!], holders.slice(0, depth));
    });
  }
}

/** The path of the step with a label or a place. A loop's own label has no brackets, so it gives none. */
export function pathAt(place: string): string {
  return place.replaceAll(/\[[^\]]*\]/g, '[]');
}

export function isWithin(path: string, outer: string): boolean {
  return path === outer || path.startsWith(`${outer}.`);
}

/** Two steps with the same words give values of the same meaning. */
export function wordsFor(action: Action): string {
  switch (action.kind) {
    case 'activity':
      return `a call of ${[action.target.queue, action.target.activity].filter(Boolean).join('.')}`;
    case 'wait':
    case 'send':
      return `a ${action.kind} for ${action.event}`;
    case 'steps':
      return action.call ? `a call of the flow ${action.call.flow}` : 'a group';
    default:
      return `a ${action.kind}`;
  }
}

function partOf({ name, loop }: Step): string {
  return loop ? `${name}[]` : name;
}

function pathOf(steps: readonly Step[]): string {
  return steps.map(partOf).join('.');
}

/** What a step makes a name of its body from: a flow's input, or a loop's list. */
function givenBy({ loop, action }: Step, name: string): Value | undefined {
  if (action.kind === 'steps' && action.call?.trigger === name) return action.call.input;
  return itemNamesOf(loop).includes(name) ? loop!.items : undefined;
}

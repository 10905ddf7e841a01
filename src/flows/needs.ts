import { type Action, type Block, ownerOf, type Step, type Value } from './plan.ts';

/** The names outside a step that it waits for: what its expressions read, and its `after`. */
export function needsOf({ name, after, when, loop, action }: Step): string[] {
  const perItem = [...namesIn(when), ...needsOfAction(action, name)];
  const outer = loop ? perItem.filter((each) => each !== loop.as && each !== `${loop.as}Index`) : perItem;
  return [...new Set([...after, ...namesIn(loop?.items), ...outer])];
}

export function namesIn(value: Value | undefined): string[] {
  return value?.reads.map(ownerOf) ?? [];
}

/** `start`, and every name that can be reached from it. */
export function reach(start: Iterable<string>, next: (name: string) => Iterable<string>): Set<string> {
  const reached = new Set(start);
  for (const name of reached) for (const each of next(name)) reached.add(each);
  return reached;
}

function needsOfAction(action: Action, self: string): string[] {
  switch (action.kind) {
    case 'activity':
      return [...namesIn(action.input), ...namesIn(action.undo?.input).filter((name) => name !== self)];
    case 'reply':
      return [...namesIn(action.head), ...namesIn(action.body)];
    case 'form':
      return [...namesIn(action.text), ...namesIn(action.notify?.input).filter((name) => name !== self)];
    case 'sleep':
      return namesIn(action.input);
    case 'firstOf':
      return action.candidates.flatMap(namesIn);
    case 'steps':
      return needsOfBlock(action.block);
  }
}

function needsOfBlock({ steps, result }: Block): string[] {
  const own = new Set(steps.map(({ name }) => name));
  return [...steps.flatMap(needsOf), ...namesIn(result)].filter((name) => !own.has(name));
}

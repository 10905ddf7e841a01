import { type Action, type Block, ownerOf, type Step, type Tree, type Value } from './plan.ts';

/** The names outside a step that it waits for: what its expressions read, and its `after`. */
export function needsOf({ name, after, when, loop, action }: Step): string[] {
  const perItem = [...namesIn(when), ...needsOfAction(action, name)];
  const outer = loop ? perItem.filter((each) => each !== loop.as && each !== `${loop.as}Index`) : perItem;
  return [...new Set([...after, ...namesIn(loop?.items), ...outer])];
}

export function namesIn(value: Value | undefined): string[] {
  return value?.reads.map(ownerOf) ?? [];
}

/** What a step that has no body evaluates in order to act. */
export function inputsOf(action: Action): Value[] {
  switch (action.kind) {
    case 'activity':
    case 'sleep':
      return [action.input];
    case 'reply':
      return action.body ? [action.head, action.body] : [action.head];
    case 'form':
      return action.notify ? [action.text, action.notify.input] : [action.text];
    case 'firstOf':
      return [...action.candidates];
    case 'steps':
      return [];
  }
}

/** Every value in a block, at any depth. */
export function valuesIn({ steps, result }: Block): Value[] {
  return [...steps.flatMap(valuesOf), ...(result ? [result] : [])];
}

export function valuesOf({ when, loop, action }: Step): Value[] {
  const own = [when, loop?.items, action.kind === 'activity' ? action.undo?.input : undefined];
  return [
    ...own.filter((value) => value !== undefined),
    ...(action.kind === 'steps' ? valuesIn(action.block) : inputsOf(action)),
  ];
}

/** The single expressions of a value. Each is taken to read those of the value's variables that its text names. */
export function expressionsIn({ tree, reads }: Value): Value[] {
  if ('literal' in tree) return [];
  if ('path' in tree) return [{ tree, reads: tree.path.slice(0, 1) }];
  if ('cel' in tree) return [{ tree, reads: reads.filter((name) => tree.cel.split(/\W/).includes(name)) }];
  const members = 'list' in tree ? tree.list : tree.fields.map(([, member]): Tree => member);
  return members.flatMap((member) => expressionsIn({ tree: member, reads }));
}

/** The text of a value that is a single expression. */
export function codeOf({ tree }: Value): string {
  return 'path' in tree ? tree.path.join('.') : 'cel' in tree ? tree.cel : '';
}

/** Whether a step is skipped for the sake of those that it needs, given which of them were. */
export function followsSkipped(
  { skipsWith, evenIfSkipped, action }: Step,
  wasSkipped: (name: string) => boolean,
): boolean {
  if (skipsWith?.some(wasSkipped)) return true;
  return (
    action.kind === 'firstOf' && !evenIfSkipped && action.candidates.every((each) => each.skipsWith?.some(wasSkipped))
  );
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
    case 'form':
      return [...namesIn(action.text), ...namesIn(action.notify?.input).filter((name) => name !== self)];
    case 'steps':
      return needsOfBlock(action.block);
    default:
      return inputsOf(action).flatMap(namesIn);
  }
}

function needsOfBlock({ steps, result }: Block): string[] {
  const own = new Set(steps.map(({ name }) => name));
  return [...steps.flatMap(needsOf), ...namesIn(result)].filter((name) => !own.has(name));
}

// The values of a form: what it starts with, which branch of a union one belongs to, and how two edits are merged.
import { readVerbatim, writeExactly } from '../../common/exact-json.ts';
import { canonical, fieldOf, isObject, someLeaf } from '../../common/json.ts';
import { isMask, sourceOf } from '../../resources/schedules.ts';
import { typeOfValue } from '../../schema/model/node.ts';
import { replaceMasks } from './secrecy.ts';
import { type Shape, tagOf } from './shape.ts';

const DEEPEST_START = 4;

/** What a form starts with: only what is required, and no value that the operator has not chosen. */
export function startOf(shape: Shape, depth = 0, tag?: string): unknown {
  if (shape.choices?.length === 1) return shape.choices[0];
  if (depth > DEEPEST_START) return undefined;
  if (shape.branches.length > 0) return startOfBranch(shape.branches, 0, depth + 1);
  if (shape.type === 'array') return [];
  if (shape.type !== 'object') return undefined;
  const required = shape.members.filter(({ name, isRequired }) => isRequired || name === tag);
  return Object.fromEntries(required.map((member) => [member.name, startOf(member.shape, depth + 1)]));
}

/** A branch starts with its tag, even one that is not required. */
export function startOfBranch(branches: Shape[], index: number, depth = 0): unknown {
  return startOf(branches[index]!, depth, tagOf(branches[index]!, branches)?.name);
}

/** Whether a value has another tag than the shape. */
function contradicts({ members }: Shape, value: unknown): boolean {
  return members.some(({ name, shape }) => shape.choices?.length === 1 && !isAmongChoices(shape, fieldOf(value, name)));
}

/**
 * The branches that a value fits best, the likeliest first. A value that is still being filled in may fit several, and
 * one of another type or with another tag fits none.
 */
export function branchesFor(branches: Shape[], value: unknown): number[] {
  const misfits = branches.map((branch) => misfitsOf(branch, value));
  const fewest = Math.min(...misfits);
  const lacking = (index: number): number =>
    branches[index]!.members.filter(({ name, isRequired }) => isRequired && fieldOf(value, name) === undefined).length;
  const best = [...branches.keys()].filter((index) => fewest < Infinity && misfits[index] === fewest);
  return best.toSorted((a, b) => lacking(a) - lacking(b));
}

/** How many parts of a value have no place in a shape. Infinity if the value as a whole has none. */
function misfitsOf(shape: Shape, value: unknown, depth = 0): number {
  if (value === undefined || isMask(value)) return 0;
  if (!isOfType(shape, value) || !isAmongChoices(shape, value) || contradicts(shape, value)) return Infinity;
  const { branches, members, entries, positions, items } = shape;
  if (branches.length > 0 && depth < DEEPEST_START)
    return Math.min(...branches.map((branch) => misfitsOf(branch, value, depth + 1)));
  if (Array.isArray(value))
    return value.reduce<number>((sum, item, index) => sum + misfitsOfPart(positions[index] ?? items, item, 0), 0);
  if (!isObject(value) || members.length + entries.length === 0) return 0;
  return Object.entries(value).reduce((sum, [key, part]) => sum + misfitsOfPart(shape.fieldAt(key), part, 1), 0);
}

function misfitsOfPart(shape: Shape | undefined, part: unknown, ifUndeclared: number): number {
  if (!shape) return ifUndeclared;
  const misfits = misfitsOf(shape, part ?? undefined);
  return misfits === Infinity ? 1 : misfits;
}

function isAmongChoices({ choices, keywords }: Shape, value: unknown): boolean {
  if (!choices || value === undefined || isMask(value) || keywords['x-open-enum']) return true;
  return choices.some((choice) => writeExactly(choice) === writeExactly(value));
}

function isOfType({ types, node }: Shape, value: unknown): boolean {
  const type = typeOfValue(value);
  if (type === 'null') return node.namesNull || (node.nullable && types.length === 0);
  return node.types.has(type) && (node.typed || types.length === 0 || types.includes(type));
}

/** What an operator has typed as JSON, with its numbers as they were typed. */
export function readTyped(text: string): { value: unknown; fault?: string } {
  try {
    return { value: readVerbatim(text) };
  } catch (error) {
    return { value: undefined, fault: (error as Error).message };
  }
}

/** One operator's edit on top of another's. Each field is `mine` where that differs from `base`, and otherwise `theirs`. */
export function merged(base: unknown, mine: unknown, theirs: unknown, shape?: Shape): unknown {
  if (isSame(mine, base) || isSame(mine, theirs)) return theirs;
  if (isSame(theirs, base)) return mine;
  const branches = shape?.branches ?? [];
  if (branches.length > 0) {
    // The fields of two branches make no value together.
    const shared = branchesFor(branches, mine).find((index) => branchesFor(branches, theirs).includes(index));
    return shared === undefined ? withoutMasks(mine) : mergedParts(base, mine, theirs, branches[shared]);
  }
  return mergedParts(base, mine, theirs, shape);
}

function mergedParts(base: unknown, mine: unknown, theirs: unknown, shape: Shape | undefined): unknown {
  if (isObject(mine) && isObject(theirs)) {
    const keys = new Set([...Object.keys(theirs), ...Object.keys(mine)]);
    const at = (key: string): unknown =>
      merged(fieldOf(base, key), fieldOf(mine, key), fieldOf(theirs, key), shape?.fieldAt(key));
    return Object.fromEntries([...keys].map((key) => [key, at(key)]).filter(([, value]) => value !== undefined));
  }
  const old = base ?? [];
  if (!Array.isArray(old) || !keepsPlaces(mine, old) || !keepsPlaces(theirs, old)) return withoutMasks(mine);
  const addedByThem = theirs.slice(old.length);
  return [
    ...old.map((item, index) => merged(item, mine[index], theirs[index], shape?.positions[index] ?? shape?.items)),
    ...addedByThem,
    ...mine.slice(old.length).filter((item) => !addedByThem.some((added) => isSame(added, item))),
  ];
}

/** Whether a list has only had items edited, or added at its end. */
function keepsPlaces(list: unknown, old: unknown[]): list is unknown[] {
  if (!Array.isArray(list) || list.length < old.length) return false;
  const texts = old.map((item) => writeExactly(item));
  const known = new Set(texts);
  const hasMovedSecrets = someLeaf(list, (leaf) => sourceOf(leaf) !== undefined);
  const staysPut = (text: string, index: number): boolean => text === texts[index] || !known.has(text);
  return !hasMovedSecrets && list.map((item) => writeExactly(item)).every(staysPut);
}

/** A mask stands for a secret by its place, where the other operator's version may hold another one, or none. */
function withoutMasks(value: unknown): unknown {
  return replaceMasks(value, () => undefined);
}

export function isSame(a: unknown, b: unknown): boolean {
  return canonical(a) === canonical(b);
}

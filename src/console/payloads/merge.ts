// Puts one operator's changes to a payload on top of another's.
import { writeExactly } from '../../common/exact-json.ts';
import { fieldOf, isObject } from '../../common/json.ts';
import { MASK } from '../../common/masking.ts';
import { replaceMasks } from './secrecy.ts';
import type { Shape } from './shape.ts';
import { branchesFor } from './values.ts';

/** Each field is `mine` where that differs from `base`, and otherwise `theirs`. */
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
  const hasMovedSecrets = !isSame(
    list,
    replaceMasks(list, () => MASK),
  );
  const staysPut = (text: string, index: number): boolean => text === texts[index] || !known.has(text);
  return !hasMovedSecrets && list.map((item) => writeExactly(item)).every(staysPut);
}

/** A mask stands for a secret by its place, where the other operator's version may hold another one, or none. */
function withoutMasks(value: unknown): unknown {
  return replaceMasks(value, () => undefined);
}

export function isSame(a: unknown, b: unknown): boolean {
  if (!isObject(a) || !isObject(b)) {
    if (!Array.isArray(a) || !Array.isArray(b)) return writeExactly(a) === writeExactly(b);
    return a.length === b.length && a.every((item, index) => isSame(item, b[index]));
  }
  return [...Object.keys(a), ...Object.keys(b)].every((key) => isSame(fieldOf(a, key), fieldOf(b, key)));
}

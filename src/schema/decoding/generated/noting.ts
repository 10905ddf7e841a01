// What generated code calls to note a payload's mismatches, and to count those that are alike.
import { childPointer } from '../../../common/pointer.ts';
import { type Mismatch, typeNameOf } from '../mismatches.ts';
import type { DecodeState } from '../values.ts';

/** Callers choose the keys, so these bound what is kept and compared. */
const MAX_KEYS_KEPT = 64;
const LONGEST_KEY_KEPT = 100;
const MISMATCHES_SEARCHED = 32;

export function note(
  run: DecodeState,
  kind: Mismatch['kind'],
  path: string,
  value: unknown,
  message?: string,
  by?: object,
): void {
  run.mismatches.push({ kind, path, schemaPath: path, value, message, count: 1, by });
}

/** Gives the function that notes the keys which one record drops. Payloads repeat them, so their pointers are kept. */
export function unknownNoter(): (run: DecodeState, key: string, value: unknown) => void {
  const steps = new Map<string, string>();
  return (run, key, value) => {
    let step = steps.get(key);
    if (step === undefined) {
      if (steps.size >= MAX_KEYS_KEPT) steps.clear();
      step = childPointer('', key);
      if (key.length <= LONGEST_KEY_KEPT) steps.set(key, step);
    }
    note(run, 'unknown', step, value, undefined, steps);
  };
}

/** Paths are put together on the way out, and only for a mismatch, so that other payloads pay nothing. */
export function prefixPaths({ mismatches }: DecodeState, from: number, step: string, schemaStep: string): void {
  for (let index = from; index < mismatches.length; index++) {
    const mismatch = mismatches[index]!;
    mismatch.path = step + mismatch.path;
    mismatch.schemaPath = schemaStep + mismatch.schemaPath;
  }
}

/**
 * Takes in the mismatches of a list's item, which begin at `from`. One that is like an earlier one since `first` is only
 * counted. The others get the item's index in their paths, and `endItems` later completes their schema paths.
 */
export function addItem(
  { mismatches }: DecodeState,
  first: number,
  from: number,
  index: number,
  counts: boolean,
): void {
  const searched = counts ? Math.min(from, first + MISMATCHES_SEARCHED) : first;
  let end = from;
  for (let at = from; at < mismatches.length; at++) {
    const mismatch = mismatches[at]!;
    let like = first;
    while (like < searched && !isLike(mismatches[like]!, mismatch)) like++;
    if (like < searched) mismatches[like]!.count = (mismatches[like]!.count ?? 1) + (mismatch.count ?? 1);
    else {
      mismatch.path = `/${index}${mismatch.path}`;
      mismatches[end++] = mismatch;
    }
  }
  while (mismatches.length > end) mismatches.pop();
}

export function endItems(run: DecodeState, first: number): void {
  prefixPaths(run, first, '', '/*');
}

function isLike(one: Mismatch, other: Mismatch): boolean {
  if (one.by !== other.by || one.kind !== other.kind || one.schemaPath !== other.schemaPath) return false;
  // Only what dropped a key tells its branch.
  if (one.kind === 'invalid' || (one.kind === 'unknown' && one.by === undefined)) return false;
  return typeNameOf(one.value) === typeNameOf(other.value);
}

import { diffArrays } from 'diff';

/** Two texts that differ in more lines than this are shown whole, without matching their lines. */
const MOST_EDITS = 2000;

export interface Pair {
  left?: string;
  right?: string;
  isChanged: boolean;
}

/** Every line of both texts, in order, with equal lines beside each other. A trailing comma is no difference. */
export function pairsOf(before: string[], after: string[]): Pair[] {
  const bare = (lines: string[]): string[] => lines.map((line) => line.replace(/,$/, ''));
  const changes = diffArrays(bare(before), bare(after), { maxEditLength: MOST_EDITS }) ?? [];
  const pairs: Pair[] = [];
  const paired = { left: 0, right: 0 };
  const seen = { left: 0, right: 0 };

  function pairUpTo(ends: typeof seen, isChanged: boolean): void {
    while (paired.left < ends.left || paired.right < ends.right) {
      const left = paired.left < ends.left ? before[paired.left++] : undefined;
      const right = paired.right < ends.right ? after[paired.right++] : undefined;
      pairs.push({ left, right, isChanged });
    }
  }

  for (const { added, removed, count } of changes) {
    if (!added && !removed) pairUpTo(seen, true);
    if (!added) seen.left += count;
    if (!removed) seen.right += count;
    if (!added && !removed) pairUpTo(seen, false);
  }
  pairUpTo({ left: before.length, right: after.length }, true);
  return pairs;
}

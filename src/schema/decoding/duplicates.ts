import { canonical } from '../json.ts';

/** What is wrong with a list whose items must differ, if anything. It takes one pass, not one for each pair. */
export function complaintAboutRepeats(items: readonly unknown[]): string | undefined {
  const seen = new Map<string, number>();
  for (const [index, item] of items.entries()) {
    const text = canonical(item);
    const first = seen.get(text);
    if (first !== undefined) return `must not repeat an item, but items ${first} and ${index} are the same`;
    seen.set(text, index);
  }
  return undefined;
}

import { distance } from 'fastest-levenshtein';

/** The candidate that a word most resembles, whatever its case. */
export function nearest(word: string, candidates: Iterable<string>): string | undefined {
  let best: string | undefined;
  let least = Infinity;
  for (const candidate of candidates) {
    const edits = editsBetween(word, candidate);
    if (edits < least) [best, least] = [candidate, edits];
  }
  return best;
}

/** The candidate that a word is probably a typo of, if there is one. */
export function likelyMeant(word: string, candidates: Iterable<string>): string | undefined {
  const best = nearest(word, candidates);
  if (best === undefined) return undefined;
  const edits = editsBetween(word, best);
  // A typo keeps at least one character of the shorter word.
  return edits <= Math.max(2, best.length / 3) && edits < Math.min(word.length, best.length) ? best : undefined;
}

function editsBetween(one: string, other: string): number {
  return distance(one.toLowerCase(), other.toLowerCase());
}

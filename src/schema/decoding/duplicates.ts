// Keeping the text of every item of a long list makes the garbage collector's work grow faster than the list. So the
// items are first counted into buckets by a hash, and only those that share a bucket are kept and compared. Items that
// were made to collide all take that second step, which is still one pass.

import { canonical } from '../json.ts';

const BUCKETS_PER_ITEM = 16;
const MOST_BUCKETS = 2 ** 24;
/** A shorter list is over before the counting would pay. */
const SHORTEST_COUNTED = 256;

const DOUBLE = new Float64Array(1);
const HALVES = new Int32Array(DOUBLE.buffer);

/** What is wrong with a list whose items must differ, if anything. */
export function complaintAboutRepeats(items: readonly unknown[]): string | undefined {
  const seen = new Map<string, number>();
  for (const index of items.length < SHORTEST_COUNTED ? items.keys() : suspectsIn(items)) {
    const text = canonical(items[index]);
    const first = seen.get(text);
    if (first !== undefined) return `must not repeat an item, but items ${first} and ${index} are the same`;
    seen.set(text, index);
  }
  return undefined;
}

/** The indexes of the items that share a bucket, in order. */
function suspectsIn(items: readonly unknown[]): number[] {
  const counts = new Uint8ClampedArray(Math.min(items.length * BUCKETS_PER_ITEM, MOST_BUCKETS));
  const buckets = new Uint32Array(items.length);
  for (let index = 0; index < items.length; index++) {
    const bucket = hashOfItem(items[index]) % counts.length;
    buckets[index] = bucket;
    counts[bucket]!++;
  }
  const suspects: number[] = [];
  for (let index = 0; index < items.length; index++) if (counts[buckets[index]!]! > 1) suspects.push(index);
  return suspects;
}

/** Equal for equal items. Strings and numbers are hashed as they are, which leaves nothing for the collector. */
function hashOfItem(item: unknown): number {
  if (typeof item === 'string') return hashOf(item);
  const number = typeof item === 'bigint' ? Number(item) : item;
  if (typeof number !== 'number') return hashOf(canonical(item) ?? '');
  // Adding zero turns -0 into 0.
  DOUBLE[0] = number + 0;
  return mixed(mixed(HALVES[0]!) ^ HALVES[1]!) >>> 2;
}

function mixed(bits: number): number {
  const spread = Math.imul(bits ^ (bits >>> 16), 0x9e3779b1);
  return spread ^ (spread >>> 15);
}

/** FNV-1a, cut to a small integer. */
function hashOf(text: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return hash >>> 2;
}

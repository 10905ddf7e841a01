// Keeping the text of every item of a long list makes the garbage collector's work grow faster than the list. So the
// items are first counted into buckets by a hash, and those alone in their bucket are cleared. That is repeated while it
// halves what is left, with few buckets, so that they stay in the processor's cache. Only the rest are kept and compared.
// Items that were made to collide all take that last step, which is still one pass.

import { canonical } from '../../common/json.ts';

const BUCKETS_PER_ITEM = 2;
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

/** The indexes of the items that may be repeats, in order. */
function suspectsIn(items: readonly unknown[]): Int32Array {
  const hashes = new Int32Array(items.length);
  let suspects: Int32Array = new Int32Array(items.length);
  for (let index = 0; index < items.length; index++) {
    hashes[index] = hashOfItem(items[index]);
    suspects[index] = index;
  }
  for (let before = Infinity; suspects.length >= SHORTEST_COUNTED && suspects.length <= before / 2;) {
    before = suspects.length;
    suspects = sharingBuckets(suspects, hashes);
  }
  return suspects;
}

/** One round, in place. It stirs the hashes, so that the next round puts other items together. */
function sharingBuckets(suspects: Int32Array, hashes: Int32Array): Int32Array {
  const counts = new Uint8ClampedArray(2 ** Math.ceil(Math.log2(suspects.length * BUCKETS_PER_ITEM)));
  const mask = counts.length - 1;
  for (let at = 0; at < suspects.length; at++) {
    const index = suspects[at]!;
    counts[(hashes[index] = mixed(hashes[index]!)) & mask]!++;
  }
  let kept = 0;
  for (let at = 0; at < suspects.length; at++) {
    if (counts[hashes[suspects[at]!]! & mask]! > 1) suspects[kept++] = suspects[at]!;
  }
  return suspects.subarray(0, kept);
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

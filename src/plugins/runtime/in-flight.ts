/**
 * What is under way, by its number, in the order in which it came.
 *
 * A plain Map will not do for values that come and go quickly. As it grows and shrinks, V8 leaves its old tables behind
 * with their entries, and once the Map has lived for a while those tables last until a full collection. Every call, with
 * its request and its buffers, then outlives the quick collections, which costs a quarter of the host's speed. Here a
 * table holds only slots, and a slot is emptied when its value leaves.
 */
export class InFlight<Value> {
  readonly #slots = new Map<number, { value: Value | undefined }>();

  get size(): number {
    return this.#slots.size;
  }

  /** `id` is not in use. */
  add(id: number, value: Value): void {
    this.#slots.set(id, { value });
  }

  get(id: number): Value | undefined {
    return this.#slots.get(id)?.value;
  }

  /** Removes a value, and gives it. */
  take(id: number): Value | undefined {
    const slot = this.#slots.get(id);
    if (!slot) return undefined;
    const { value } = slot;
    slot.value = undefined;
    this.#slots.delete(id);
    return value;
  }

  /** As in a Map, a value that is taken meanwhile is passed over. */
  *[Symbol.iterator](): Generator<Value> {
    for (const { value } of this.#slots.values()) yield value as Value;
  }
}

const RING_SIZE = 1024;

/**
 * A map from ascending ids to short-lived values, such as the calls in progress.
 *
 * A Map will not do for values that come and go quickly. As it grows and shrinks, V8 leaves its old tables behind with
 * their entries, and once the Map has lived for a while those tables last until a full collection. Every call, with its
 * request and its buffers, then outlives the quick collections, which costs a quarter of the host's speed. So values
 * stand in a ring, and only one whose slot is needed again moves to a Map.
 */
export class InFlight<Value extends object> {
  readonly #ids = new Float64Array(RING_SIZE);
  readonly #ring = Array.from<Value | undefined>({ length: RING_SIZE });
  readonly #overflow = new Map<number, Value>();
  #size = 0;

  get size(): number {
    return this.#size;
  }

  /** `id` is not in use. */
  add(id: number, value: Value): void {
    const slot = id % RING_SIZE;
    const earlier = this.#ring[slot];
    if (earlier) this.#overflow.set(this.#ids[slot]!, earlier);
    this.#ids[slot] = id;
    this.#ring[slot] = value;
    this.#size += 1;
  }

  get(id: number): Value | undefined {
    const slot = id % RING_SIZE;
    return this.#ids[slot] === id ? this.#ring[slot] : this.#overflow.get(id);
  }

  /** Removes a value, and gives it. */
  take(id: number): Value | undefined {
    const value = this.get(id);
    if (!value) return undefined;
    const slot = id % RING_SIZE;
    if (this.#ids[slot] === id) this.#ring[slot] = undefined;
    else this.#overflow.delete(id);
    this.#size -= 1;
    return value;
  }

  /** Goes through those that are there at its start, in no order. One that is taken meanwhile is passed over. */
  *[Symbol.iterator](): Generator<Value> {
    for (const id of [...this.#overflow.keys(), ...this.#ids.filter((_, slot) => this.#ring[slot])]) {
      const value = this.get(id);
      if (value) yield value;
    }
  }
}

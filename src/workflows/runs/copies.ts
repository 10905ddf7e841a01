import { isObject } from '../../schema/json.ts';
import { MASK } from '../../schema/secrets.ts';

/** No copy that is looked for in a text is shorter. */
const START_LENGTH = 4;
const FEW = 50;

/** The texts to mask in a run. A search takes time by the length of what is searched, however many they are. */
export class Copies {
  /** Each with its place in the order in which they are masked. */
  readonly #places: ReadonlyMap<string, number>;
  readonly #lengthsByStart = new Map<string, Set<number>>();

  constructor(copies: readonly string[]) {
    this.#places = new Map(copies.map((copy, place) => [copy, place]));
    for (const copy of copies) {
      const start = copy.slice(0, START_LENGTH);
      this.#lengthsByStart.set(start, (this.#lengthsByStart.get(start) ?? new Set<number>()).add(copy.length));
    }
  }

  maskIn(value: unknown): unknown {
    if (this.#places.size === 0) return value;
    if (typeof value === 'string')
      return this.#foundIn(value).reduce((text, copy) => text.replaceAll(copy, MASK), value);
    if (typeof value === 'number' || typeof value === 'bigint') return this.#places.has(String(value)) ? MASK : value;
    if (Array.isArray(value)) return value.map((item) => this.maskIn(item));
    if (!isObject(value)) return value;
    const members = Object.entries(value).map(([key, member]) => [
      this.#places.has(key) ? MASK : key,
      this.maskIn(member),
    ]);
    return Object.fromEntries(members);
  }

  #foundIn(text: string): string[] {
    // The engine's own search is quicker for a few.
    if (this.#places.size <= FEW) return [...this.#places.keys()];
    const found = new Set<string>();
    for (let at = 0; at + START_LENGTH <= text.length; at++) {
      for (const length of this.#lengthsByStart.get(text.slice(at, at + START_LENGTH)) ?? []) {
        if (this.#places.has(text.slice(at, at + length))) found.add(text.slice(at, at + length));
      }
    }
    return [...found].sort((a, b) => this.#places.get(a)! - this.#places.get(b)!);
  }
}

import { isObject } from '../../schema/json.ts';
import { remember } from '../../schema/memo.ts';
import { MASK } from '../../schema/secrets.ts';

/** No copy that is looked for in a text is shorter. */
const START_LENGTH = 4;
const FEW = 50;

/** An error is cut short to a length in this range, perhaps in the middle of a long secret, which its head then shows. */
const CUT_TEXT = { shortest: 2000, longest: 20_000 };
const HEAD_LENGTH = 16;

/** The texts to mask in a run. A search takes time by the length of what is searched, however many they are. */
export class Copies {
  /** Each with its place in the order in which they are masked. */
  readonly #places: ReadonlyMap<string, number>;
  readonly #lengthsByStart = new Map<string, Set<number>>();
  readonly #byHead = new Map<string, string[]>();

  constructor(copies: readonly string[]) {
    this.#places = new Map(copies.map((copy, place) => [copy, place]));
    for (const copy of copies) {
      const start = copy.slice(0, START_LENGTH);
      remember(this.#lengthsByStart, start, () => new Set<number>()).add(copy.length);
      if (copy.length > HEAD_LENGTH) remember(this.#byHead, copy.slice(0, HEAD_LENGTH), () => []).push(copy);
    }
  }

  maskIn(value: unknown): unknown {
    if (this.#places.size === 0) return value;
    if (typeof value === 'string') return this.#maskText(value);
    if (typeof value === 'number' || typeof value === 'bigint') return this.#places.has(String(value)) ? MASK : value;
    if (Array.isArray(value)) return value.map((item) => this.maskIn(item));
    if (!isObject(value)) return value;
    const members = Object.entries(value).map(([key, member]) => [
      this.#places.has(key) ? MASK : key,
      this.maskIn(member),
    ]);
    return Object.fromEntries(members);
  }

  #maskText(whole: string): string {
    let text = this.#foundIn(whole).reduce((rest, copy) => rest.replaceAll(copy, MASK), whole);
    if (whole.length < CUT_TEXT.shortest || whole.length > CUT_TEXT.longest) return text;
    for (let at = 0; at + HEAD_LENGTH <= text.length; at++) {
      const copies = this.#byHead.get(text.slice(at, at + HEAD_LENGTH));
      if (!copies) continue;
      const shown = copies.reduce((longest, copy) => Math.max(longest, sharedLength(copy, text, at)), 0);
      text = text.slice(0, at) + MASK + text.slice(at + shown);
    }
    return text;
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

/** How much of a copy's beginning stands at a place in a text. */
function sharedLength(copy: string, text: string, at: number): number {
  let length = 0;
  while (length < copy.length && copy[length] === text[at + length]) length += 1;
  return length;
}

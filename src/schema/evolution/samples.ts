import { createRequire } from 'node:module';
import { canonical, type JsonObject, setOwn } from '../../common/json.ts';
import { lazy } from '../../common/memo.ts';
import type { ExactNumber } from '../digits.ts';
import { itemOf, type ObjectShape, type SchemaNode } from '../model/node.ts';
import { STRING_FORMATS } from '../strings.ts';
import { type Kind, kindsOf, rangeOf, requiredNames } from './gaps.ts';
import type { Budget, Version } from './version.ts';

/** Levels of members that are varied below the position asked about. */
const VARIED_DEPTH = 5;

const randExp = lazy(() => createRequire(import.meta.url)('randexp') as typeof import('randexp'));

/** The longest string, list or repetition that an example may have. */
const LONGEST_EXAMPLE = 70_000;

const PLAIN = ['a', 'example', '', 'A', '0', 'a b', '-', '!é'];

/** Makes small values for the nodes of one version. It never uses a default or an example, which may be secret. */
export class Sampler {
  readonly #version: Version;
  readonly #budget: Budget;
  readonly #simplest = new Map<SchemaNode, unknown>();

  constructor(version: Version, budget: Budget) {
    this.#version = version;
    this.#budget = budget;
  }

  /** A valid value, or undefined if none is found. */
  simplest(node: SchemaNode): unknown {
    if (this.#simplest.has(node)) return this.#simplest.get(node);
    // A schema that requires itself has no value along that way.
    this.#simplest.set(node, undefined);
    const value = this.#budget.nested(() => this.variants(node, undefined, 0).next().value);
    this.#simplest.set(node, value);
    return value;
  }

  /** Valid values, simplest first: of each branch and kind, near each bound, and with each member varied in turn. */
  *variants(node: SchemaNode, size?: number, depth = VARIED_DEPTH): Generator<unknown, undefined> {
    for (const value of this.#candidates(node, size, depth)) {
      this.#budget.spend();
      if (value !== undefined && this.#version.admits(node, value)) yield value;
    }
  }

  /** An object with the required fields of a node, and enough other keys to have `size` of them. */
  objectFor(node: SchemaNode, size = node.rules.minProperties): JsonObject {
    const object: JsonObject = {};
    const required = requiredNames(node);
    const keys = new Set([...required, ...node.object.fields.keys(), ...this.#otherKeys(node, size)]);
    let count = 0;
    for (const key of keys) {
      if (count >= Math.max(size, required.length)) break;
      const child = node.object.child(key);
      const value = child && this.simplest(child);
      if (value !== undefined) setOwn(object, key, value);
      if (value !== undefined || required.includes(key)) count++;
    }
    return object;
  }

  /** A list of `size` items, which differ where they must. */
  listFor(node: SchemaNode, size = node.rules.minItems): unknown[] {
    const { rest } = node.array;
    const length = Math.min(size, LONGEST_EXAMPLE);
    this.#budget.spend(length / 100);
    const wanted = node.conditions.flatMap((condition) => (condition.kind === 'contains' ? [condition.node] : []));
    const distinct = node.rules.uniqueItems && length > 1 ? this.#distinct(rest, length) : [];
    const items = Array.from({ length }, (_, index) => distinct[index] ?? this.simplest(itemOf(node, index)) ?? null);
    return [...items, ...wanted.map((item) => this.#common(rest, item))];
  }

  #common(node: SchemaNode, other: SchemaNode): unknown {
    const candidates = [...this.variants(node, undefined, 0), ...this.variants(other, undefined, 0)];
    return candidates.find((value) => [node, other].every((each) => this.#version.admits(each, value))) ?? null;
  }

  *#candidates(node: SchemaNode, size: number | undefined, depth: number): Generator {
    const branches =
      node.tagged?.branches.map((branch) => branch.node) ?? (node.unions.length > 0 ? node.alternatives : []);
    if (branches.length > 0) {
      if (depth > 0) for (const branch of branches) yield this.simplest(branch);
      for (const branch of branches) yield* this.#candidates(branch, size, depth);
    } else if (node.rules.values) {
      yield* node.rules.values.values();
    } else {
      yield* node.rules.openValues?.values() ?? [];
      for (const kind of kindsOf(node)) yield* this.#ofKind(node, kind, size, node.anything ? 0 : depth);
    }
    if (node.nullable) yield null;
  }

  *#ofKind(node: SchemaNode, kind: Kind, size: number | undefined, depth: number): Generator {
    const { maxLength, maxItems } = node.rules;
    if (kind === 'boolean') yield* [true, false];
    if (kind === 'number') yield* numbersFor(node);
    if (kind === 'string') {
      yield* stringsFor(node, size);
      if (depth > 0) yield stringsFor(node, Number.isFinite(maxLength) ? maxLength : 300)[0];
    }
    if (kind === 'array') {
      yield this.listFor(node, size);
      if (depth > 0) yield this.listFor(node, Number.isFinite(maxItems) ? maxItems : 3);
      for (const [index, item] of (depth > 0 ? [...node.array.prefix, node.array.rest] : []).entries()) {
        const list = this.listFor(node, Math.max(node.rules.minItems, index + 1));
        for (const value of this.variants(item, undefined, depth - 1)) yield list.with(index, value);
      }
    }
    if (kind === 'object') yield* this.#objects(node, size, depth);
  }

  *#objects(node: SchemaNode, size: number | undefined, depth: number): Generator {
    const least = this.objectFor(node, size);
    yield least;
    const keys = [...node.object.fields.keys(), ...this.#otherKeys(node, 1)];
    const members = keys.map((key) => [key, node.object.child(key)!] as const);
    for (const [key, member] of members) yield { ...least, [key]: this.simplest(member) ?? null };
    const fullest = this.objectFor(node, node.object.fields.size);
    yield fullest;
    for (const [key, member] of depth > 0 ? members : []) {
      const base = this.#version.admits(node, { ...least, [key]: fullest[key] ?? null }) ? least : fullest;
      for (const value of this.variants(member, undefined, depth - 1)) yield { ...base, [key]: value };
    }
  }

  /** Keys that are data to this object. */
  #otherKeys({ object }: SchemaNode, count: number): string[] {
    const matching = [...object.patterns.keys()].flatMap((pattern) => stringsMatching(pattern).slice(0, count));
    const named = object.keys && this.simplest(object.keys);
    const stem = typeof named === 'string' ? named : unusedKey(object);
    const numbered = Array.from({ length: Math.min(count, 1000) }, (_, index) => `${stem}${index || ''}`);
    return [...matching, ...numbered].filter((key) => object.child(key) !== undefined);
  }

  #distinct(node: SchemaNode, count: number): unknown[] {
    const found = new Map<string, unknown>();
    for (const value of this.variants(node)) if (found.set(canonical(value), value).size >= count) break;
    return [...found.values()];
  }
}

function numbersFor(node: SchemaNode): ExactNumber[] {
  const range = rangeOf(node);
  const [divisor = 1] = node.rules.multiplesOf;
  const [low, high, step] = [Number(range.low.value), Number(range.high.value), Number(divisor)];
  const nearEnds = [low, low + 1, low + 0.5, high, high - 1, (low + high) / 2];
  const numbers = [1, 0, 2, 3, -1, 0.5, 0.125, 1000, ...nearEnds, 2 ** 31, -(2 ** 31) - 1];
  const stepped = [step, 3 * step, Math.ceil(low / step + 1) * step];
  const safe = [...new Set([...numbers, ...stepped])].filter((number) => Math.abs(number) <= Number.MAX_SAFE_INTEGER);
  const large = node.traits.bigint ? [range.low.value, range.high.value, divisor] : [];
  return [...safe, ...large.filter((number) => typeof number === 'bigint')];
}

/** Strings that a node may admit, of the given length where that can be arranged. */
function stringsFor({ rules }: SchemaNode, length?: number): string[] {
  const wanted = Math.min(length ?? rules.minLength, LONGEST_EXAMPLE);
  const formatted = rules.formats.flatMap((format) => {
    const template = STRING_FORMATS.get(format)?.example;
    return template?.replace('~', 'a'.repeat(Math.max(0, wanted - template.length + 1))) ?? [];
  });
  const texts = [...formatted, ...rules.patterns.flatMap(stringsMatching), ...PLAIN];
  const resized = texts.map((text) => text.padEnd(wanted, text.at(-1) ?? 'a').slice(0, length ?? rules.maxLength));
  return [...new Set([...resized, ...texts])];
}

/** A few strings, shortest first, that are likely to match a pattern. They are the same on every run. */
export function stringsMatching(pattern: string): string[] {
  if (mostRepeats(pattern) > LONGEST_EXAMPLE) return [];
  try {
    const generator = new (randExp())(pattern);
    generator.max = 2;
    return [0, 0.3, 0.6, 1].map((share) => {
      generator.randInt = (least, most) => least + Math.round((most - least) * share);
      return generator.gen();
    });
  } catch {
    // The generator lacks some of the syntax, such as look-behinds.
    return [];
  }
}

/** False only for patterns that are anchored to different literal beginnings. */
export function mayOverlap(one: string, other: string): boolean {
  const beginningOf = (pattern: string): string =>
    pattern.includes('|') ? '' : (/^\^((?:[\w:/-](?![*?{]))*)/.exec(pattern)?.[1] ?? '');
  const [a, b] = [beginningOf(one), beginningOf(other)];
  return a.startsWith(b) || b.startsWith(a);
}

/** A key that is a field of none of these objects and, if possible, matches none of their patterns. */
export function unusedKey(...shapes: readonly ObjectShape[]): string {
  const isOther = (key: string): boolean => shapes.every((shape) => shape.child(key) === shape.others);
  let key = ['key', 'k', 'K', '0', '-'].find(isOther) ?? 'key';
  while (shapes.some((shape) => shape.fields.has(key))) key += '_';
  return key;
}

/** A bound on how often any part of a pattern is written out, should all its repetitions be nested. */
function mostRepeats(pattern: string): number {
  let most = 1;
  let widest = 1;
  for (const [, group, count] of pattern.matchAll(/(\))?(?:[*+]|\{(?:\d+,)?(\d+),?\})/g)) {
    const repeats = Number(count ?? 1) + 2;
    if (group) most *= repeats;
    else widest = Math.max(widest, repeats);
  }
  return most * widest;
}

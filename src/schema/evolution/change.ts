// What the steps of a comparison share: the position under comparison, the changes that they report, and the walk.
import { canonical } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import { childPointer } from '../../common/pointer.ts';
import type { Schema } from '../contract.ts';
import { type Keywords, SCHEMA_KEYWORDS, SCHEMA_LIST_KEYWORDS, SCHEMA_MAP_KEYWORDS } from '../keywords.ts';
import type { SchemaDocument } from '../model/document.ts';
import type { SchemaNode } from '../model/node.ts';
import type { Effect, Rule } from './finding.ts';
import type { Gap, Kind } from './gaps.ts';
import { at, Budget, OutOfBudget, type Side, type Version } from './version.ts';

/** One position of a payload, as the two versions see it. */
export interface ComparedPosition {
  readonly before: Side;
  readonly after: Side;
  readonly path: string;
  /** The object or list that holds this position, and a key under which it does. */
  readonly holder?: { readonly place: ComparedPosition; readonly key: string | number };
  /** Only this kind of value comes here. */
  readonly only?: Kind;
  /** The tags that picked these branches. */
  readonly tags?: ReadonlyMap<string, unknown>;
  /** Something above looks at the value as a whole, so that it notices when a key is dropped. */
  readonly watched: boolean;
  /** Before any field is filled in, a value above is compared with its `enum` or `const`, or under its other names. */
  readonly comparedWith?: 'constants' | 'names';
  readonly secret: boolean;
}

/** A difference between the versions, before it is judged for a role. */
export interface Change extends Omit<Gap, 'what'> {
  readonly effect: Effect;
  readonly rule: Rule;
  readonly message: string;
  readonly place: ComparedPosition;
  /** The change is to this key of the object at `place`. */
  readonly key?: string;
  /** Where it is shown, when that is not at its place and key. */
  readonly path?: string;
  /** It counts only if nothing else is reported at its path. */
  readonly fallback?: boolean;
}

/** The price of one place, in steps of the budget. */
const PLACE_COST = 3;

const PROSE = new Set(['title', 'description', 'examples', 'deprecated', '$comment', '$defs']);

/** A schema's own keywords as text, and its subschemas in the order in which that text refers to them. */
interface Outline {
  readonly text: string;
  readonly inner: readonly Schema[];
}

interface Pair {
  readonly left: Outline;
  readonly right: Outline;
  readonly dependents: Pair[];
  same: boolean;
}

/** Compares each place once, breadth first, and gathers the changes that the steps report. */
export class Walk {
  readonly budget: Budget;
  readonly sameness: Sameness;
  /** The walk answers `differs`, so it also reports what no caller notices. */
  readonly exact: boolean;
  readonly #compare: (walk: Walk, place: ComparedPosition) => void;
  readonly #places = new Map<string, ComparedPosition>();
  readonly #changes: Change[] = [];
  readonly #zeros: [Change, ComparedPosition][] = [];

  constructor(compare: (walk: Walk, place: ComparedPosition) => void, outer?: Walk) {
    this.#compare = compare;
    this.budget = outer?.budget ?? new Budget();
    this.sameness = outer?.sameness ?? new Sameness(this.budget);
    this.exact = outer !== undefined;
  }

  /** `abandoned` is where the budget ran out, if it did. */
  run(root: ComparedPosition): { changes: Change[]; abandoned?: ComparedPosition } {
    this.visit(root);
    for (const place of this.#places.values()) {
      try {
        this.budget.spend(PLACE_COST);
        this.#compare(this, place);
      } catch (error) {
        if (!(error instanceof OutOfBudget)) throw error;
        return { changes: this.#changes, abandoned: place };
      }
    }
    return { changes: [...this.#changes, ...this.#judgeZeros()] };
  }

  /** Whether there is any difference at or below a place. Nothing is reported. */
  differs(place: ComparedPosition): boolean {
    const { changes, abandoned } = new Walk(this.#compare, this).run(place);
    return changes.length > 0 || abandoned !== undefined;
  }

  report(change: Change): void {
    this.#changes.push(change);
  }

  /** Reports a change of implied zero, whose effect depends on what else is found at `field`. */
  reportZero(change: Change, field: ComparedPosition): void {
    this.#zeros.push([change, field]);
  }

  /** Has a place compared later, unless one like it already is. */
  visit(place: ComparedPosition): void {
    const { before, after, only, tags, watched, comparedWith } = place;
    const context = [before.closed, before.relay, after.closed, after.relay, only, watched, comparedWith];
    const key = `${nodesAt(place)} ${context.join()} ${tags ? canonical([...tags]) : ''}`;
    if (!this.#places.has(key)) this.#places.set(key, place);
  }

  /** A zero that changes because its field allows more, or less, goes with that change. On its own it is a break. */
  #judgeZeros(): Change[] {
    const resized = this.#changes.filter(({ key, effect }) => key === undefined && effect !== 'safe');
    const explained = new Set(resized.map(({ place }) => nodesAt(place)));
    return this.#zeros.map(([change, field]) =>
      explained.has(nodesAt(field)) ? { ...change, effect: 'incidental' } : change,
    );
  }
}

function nodesAt({ before, after }: ComparedPosition): string {
  return `${before.node.id} ${after.node.id}`;
}

export function pathOf({ path, place, key }: Change): string {
  return path ?? (key === undefined ? place.path : childPointer(place.path, key));
}

/** The place of a member. `label` is its name in paths, when `key` only stands for many. */
export function memberOf(
  place: ComparedPosition,
  key: string | number,
  [before, after]: readonly [SchemaNode, SchemaNode],
  label = key,
): ComparedPosition {
  return {
    before: at(place.before, before),
    after: at(place.after, after),
    path: childPointer(place.path, label),
    holder: { place, key },
    watched: isWatched(place),
    comparedWith: comparisonOf(place, key),
    secret: place.secret || before.traits.secret || after.traits.secret,
  };
}

function comparisonOf(
  { comparedWith, before: { node } }: ComparedPosition,
  key: string | number,
): ComparedPosition['comparedWith'] {
  if ([...node.parts, ...node.mentions].some(listsValues)) return 'constants';
  return comparedWith ?? (node.object.renames.flat().some(({ name }) => name === key) ? 'names' : undefined);
}

function listsValues(part: Keywords): boolean {
  return part.enum !== undefined || 'const' in part;
}

/** Whether the old version compares this value with others, or with constants, here or further up. */
export function isWatched({ watched, before: { node } }: ComparedPosition): boolean {
  return watched || [...node.parts, ...node.mentions].some((part) => part.uniqueItems || listsValues(part));
}

/** Reports values that only one of the versions allows. */
export function reportGap(
  walk: Walk,
  place: ComparedPosition,
  effect: 'narrower' | 'wider',
  gap: Gap,
  key?: string,
): void {
  const { what, ...details } = gap;
  const message = `${effect === 'narrower' ? 'No longer allows' : 'Now also allows'} ${what}.`;
  walk.report({ ...details, effect, message, place, key });
}

/** Each version in turn as the one that allows more: the effect that this has, that version, and the other. */
export function bothWays<Each>({ before, after }: Record<Version['id'], Each>): ['narrower' | 'wider', Each, Each][] {
  return [
    ['narrower', before, after],
    ['wider', after, before],
  ];
}

/**
 * Recognises a subtree that is written the same way in both versions, so that it passes whatever it contains.
 *
 * Two schemas are the same when their own keywords are and their subschemas are, pair by pair, with each `$ref`
 * followed. All the pairs that one question reaches are visited once, without recursion; then each difference is
 * passed up to the pairs that depend on it. What is left, cycles included, is the same.
 */
class Sameness {
  readonly #budget: Budget;
  readonly #outlines = new Map<SchemaDocument, Map<Schema, Outline>>();
  readonly #pairs = new Map<Outline, Map<Outline, Pair>>();

  constructor(budget: Budget) {
    this.#budget = budget;
  }

  sides(a: Side, b: Side): boolean {
    if (a.closed !== b.closed || Boolean(a.node.position.undeclared) !== Boolean(b.node.position.undeclared)) {
      return false;
    }
    const [left, right] = [a, b].map(({ node: { position } }) => [
      position.schemas,
      position.mentioned ?? [],
      ...(position.settled ?? []).map((union) => union.branches),
    ]) as [(readonly Schema[])[], (readonly Schema[])[]];
    if (left.map((list) => list.length).join() !== right.map((list) => list.length).join()) return false;
    const others = right.flat();
    return left.flat().every((schema, index) => this.schemas(a, schema, b, others[index]!));
  }

  /** Whether `left`, of the version of `a`, is written as `right`, of the version of `b`, is. */
  schemas(a: Side, left: Schema, b: Side, right: Schema): boolean {
    const fresh: Pair[] = [];
    const pairOf = (one: Schema, other: Schema): Pair =>
      this.#pair(this.#outline(a.version.model.document, one), this.#outline(b.version.model.document, other), fresh);
    const root = pairOf(left, right);

    const different = new Set<Pair>();
    for (const pair of fresh) {
      if (!pair.same) continue;
      for (const [index, schema] of pair.left.inner.entries()) {
        const inner = pairOf(schema, pair.right.inner[index]!);
        inner.dependents.push(pair);
        if (!inner.same) different.add(pair);
      }
    }
    for (const pair of different) {
      pair.same = false;
      for (const dependent of pair.dependents) different.add(dependent);
    }
    return root.same;
  }

  #pair(left: Outline, right: Outline, fresh: Pair[]): Pair {
    const partners = remember(this.#pairs, left, () => new Map<Outline, Pair>());
    return remember(partners, right, () => {
      this.#budget.spend();
      const pair: Pair = { left, right, dependents: [], same: left.text === right.text };
      fresh.push(pair);
      return pair;
    });
  }

  #outline(document: SchemaDocument, schema: Schema): Outline {
    const known = remember(this.#outlines, document, () => new Map<Schema, Outline>());
    return remember(known, schema, () =>
      typeof schema === 'boolean' ? { text: String(schema), inner: [] } : outlineOf(schema, document),
    );
  }
}

function outlineOf(schema: Keywords, document: SchemaDocument): Outline {
  const own: unknown[] = [];
  const inner: (readonly Schema[])[] = [];
  const keywords = Object.keys(schema).filter((keyword) => !PROSE.has(keyword));
  for (const keyword of keywords.sort()) {
    const value: unknown = Reflect.get(schema, keyword);
    if (keyword === '$ref' || SCHEMA_KEYWORDS.has(keyword)) {
      own.push([keyword]);
      inner.push([keyword === '$ref' ? document.included(schema)[0]! : (value as Schema)]);
    } else if (SCHEMA_LIST_KEYWORDS.has(keyword) || SCHEMA_MAP_KEYWORDS.has(keyword)) {
      const members = value as Record<string, Schema>;
      const names = Object.keys(members).sort();
      own.push([keyword, names]);
      inner.push(names.map((name) => members[name]!));
    } else {
      own.push([keyword, value]);
    }
  }
  return { text: canonical(own), inner: inner.flat() };
}

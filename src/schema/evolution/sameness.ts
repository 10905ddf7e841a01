// Recognises a subtree that is written the same way in both versions, so that it passes whatever it contains.
//
// Two schemas are the same when their own keywords are and their subschemas are, pair by pair, with each `$ref`
// followed. All the pairs that one question reaches are visited once, without recursion; then each difference is
// passed up to the pairs that depend on it. What is left, cycles included, is the same.

import { canonical } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import type { Schema } from '../contract.ts';
import { type Keywords, SCHEMA_KEYWORDS, SCHEMA_LIST_KEYWORDS, SCHEMA_MAP_KEYWORDS } from '../keywords.ts';
import type { SchemaDocument } from '../model/document.ts';
import type { Budget, Side } from './version.ts';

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

export class Sameness {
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

// What a flow's steps will take as a secret, traced back through their inputs to the event, an answer or an output. So
// a value is masked from the moment that it enters a run, before the step whose contract marks it is called.
import { isObject } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import { callsOf, type Step, type Tree } from '../../flows/plan.ts';
import type { Schema } from '../../schema/contract.ts';
import { modelOf } from '../../schema/model/model.ts';
import type { SchemaNode } from '../../schema/model/node.ts';
import { childrenOf, viewsOf } from '../../schema/model/views.ts';
import type { FieldPath } from '../../schema/secret-fields.ts';
import { MASK, mayHaveSecrets } from '../../schema/secrets.ts';

/** A value that a step is given. It follows `node`, or without one is secret as a whole. */
export type SecretRead = ({ readonly path: FieldPath } | { readonly literal: unknown }) & {
  readonly node?: SchemaNode;
};

/** Where the items of the enclosing loops come from, by their names. */
type Items = ReadonlyMap<string, readonly FieldPath[]>;

/** A variable with the fields that are selected from it, but for a last one that is called. Texts are passed over. */
const SELECTION = /'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(?<![\w.?])([a-z_]\w*(?:\.\??[a-z_]\w*)*)\b(?!\s*\()/gi;

/** The graph of a schema may be very large. Past this, it counts as holding a secret. */
const MAX_NODES = 1000;

/** The first key of each path is a variable. */
export function secretReads(
  steps: readonly Step[],
  inputsOf: (activity: string) => readonly (Schema | undefined)[],
  outer: Items = new Map(),
): SecretRead[] {
  return steps.flatMap(({ loop, action }) => {
    const items = loop ? new Map([...outer, [loop.as, itemsOf(loop.items.tree, outer)]]) : outer;
    if (action.kind === 'steps') return secretReads(action.block.steps, inputsOf, items);
    return callsOf(action).flatMap(({ target, input }) => {
      const schemas = inputsOf(target.activity).filter(mayHaveSecrets);
      return schemas.flatMap((schema) => readsIn(input.tree, modelOf(schema!).root, items));
    });
  });
}

function readsIn(tree: Tree, node: SchemaNode | undefined, items: Items): SecretRead[] {
  const known = node?.traits.secret ? undefined : node;
  if (known && !holdsSecret(known)) return [];
  if ('literal' in tree) return [{ literal: tree.literal, node: known }];
  if ('path' in tree) return sourcesOf(tree.path, items).map((path) => ({ path, node: known }));
  // Any part of what an expression reads may end up in the secret.
  if ('cel' in tree) return pathsIn(tree, items).map((path) => ({ path }));
  const members: (readonly [string | number, Tree])[] = 'list' in tree ? [...tree.list.entries()] : [...tree.fields];
  return members.flatMap(([key, member]) => {
    const children = known ? childrenOf(viewsOf([known], undefined), key) : [undefined];
    return children.flatMap((child) => readsIn(member, child, items));
  });
}

/** A list that is worked out, as by a filter, is taken to have the items of those that it is made from. */
function itemsOf(tree: Tree, outer: Items): FieldPath[] {
  if ('list' in tree) return pathsIn(tree, outer);
  return pathsIn(tree, outer).map((path) => [...path, null]);
}

function pathsIn(tree: Tree, items: Items): FieldPath[] {
  if ('literal' in tree) return [];
  if ('path' in tree) return sourcesOf(tree.path, items);
  if ('list' in tree) return tree.list.flatMap((item) => pathsIn(item, items));
  if ('fields' in tree) return tree.fields.flatMap(([, field]) => pathsIn(field, items));
  const selections = [...tree.cel.matchAll(SELECTION)].flatMap(([, selection]) => selection ?? []);
  return selections.flatMap((selection) => sourcesOf(selection.split(/\.\??/), items));
}

function sourcesOf([variable = '', ...keys]: readonly string[], items: Items): FieldPath[] {
  return (items.get(variable) ?? [[variable]]).map((source) => [...source, ...keys]);
}

function holdsSecret(root: SchemaNode): boolean {
  const reached = new Set([root]);
  for (const node of reached) {
    if (node.traits.secret || reached.size > MAX_NODES) return true;
    if (node.anything) continue;
    for (const { object, array } of viewsOf([node], undefined)) {
      const fields = [...object.fields.values()].map((field) => field.node);
      const members = [...fields, ...object.patterns.values(), object.others ?? [], ...array.prefix, array.rest];
      for (const member of members.flat()) reached.add(member);
    }
  }
  return false;
}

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

import { canonical } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import type { Schema } from '../contract.ts';
import { narrowed } from '../digits.ts';
import type { NodeSource } from './document.ts';
import type { Position, SchemaNode, TaggedUnion, WrittenUnion } from './node.ts';

/** What a branch says about a field that might be the tag. */
interface TagUse {
  readonly values: ReadonlyMap<string, unknown>;
  readonly required: boolean;
  readonly open: boolean;
}

/**
 * Finds the tag of a union: its `discriminator`, or else the first field, by name, that every branch requires and
 * limits to constants that no other branch has. A branch that is itself a union has the constants of all its branches.
 */
export class TagFinder {
  readonly #source: NodeSource;
  readonly #uses = new Map<SchemaNode, ReadonlyMap<string, TagUse>>();
  readonly #requirements = new Map<string, Schema>();

  constructor(source: NodeSource) {
    this.#source = source;
  }

  /** `required` has the names that the position requires outside the union. */
  tagged(union: WrittenUnion, position: Position, required: ReadonlySet<string>): TaggedUnion | undefined {
    const uses = union.branches.map((branch) => this.#usesIn(this.#source.nodeOf(branch)));
    const isTag = (name: string): boolean => {
      const found = uses.flatMap((byName) => byName.get(name) ?? []);
      const texts = found.flatMap((use) => [...use.values.keys()]);
      if (found.length < uses.length || new Set(texts).size < texts.length) return false;
      return name === union.discriminator || found.every((use) => !use.open && (use.required || required.has(name)));
    };
    const names = [...uses[0]!.keys()].sort();
    const tag = [union.discriminator ?? [], names].flat().find(isTag);
    if (tag === undefined) return undefined;

    const requirement = remember(this.#requirements, tag, () => ({ required: [tag] }));
    const branches = union.branches.map((branch, index) => ({
      values: [...uses[index]!.get(tag)!.values.values()],
      node: this.#source.nodeAt(settle(position, union, [branch, requirement])),
    }));
    const byValue = new Map(
      branches.flatMap(({ values, node }) => values.map((value) => [narrowed(value), node] as const)),
    );
    return { tag, branches, pick: (value) => byValue.get(narrowed(value)) };
  }

  #usesIn(node: SchemaNode): ReadonlyMap<string, TagUse> {
    return remember(this.#uses, node, () => {
      const uses = new Map<string, TagUse>();
      if (!node.types.has('object')) return uses;
      const inner = node.tagged ? node.tagged.branches.map((branch) => branch.node) : node.unions[0]?.branches;
      const innerUses = inner?.map((branch) => this.#usesIn(branch)) ?? [];
      for (const name of innerUses[0]?.keys() ?? []) {
        const found = innerUses.flatMap((byName) => byName.get(name) ?? []);
        if (found.length === innerUses.length) uses.set(name, combine(found));
      }
      for (const { name, node: field, required } of node.object.fields.values()) {
        const values = constantsOf(field);
        if (values) uses.set(name, uses.get(name) ?? { values, required, open: !field.rules.values });
      }
      return uses;
    });
  }
}

/** The position that remains once a branch of one of its unions is chosen. */
export function settle(position: Position, union: WrittenUnion, chosen: readonly Schema[]): Position {
  return { ...position, schemas: [...position.schemas, ...chosen], settled: [...(position.settled ?? []), union] };
}

function constantsOf({ rules, nullable, types }: SchemaNode): ReadonlyMap<string, unknown> | undefined {
  const listed = rules.values ?? rules.openValues ?? (types.size === 0 ? new Map<string, unknown>() : undefined);
  if (!listed || types.has('object') || types.has('array')) return undefined;
  const values = nullable ? new Map([...listed, [canonical(null), null]]) : listed;
  return values.size > 0 ? values : undefined;
}

function combine(uses: readonly TagUse[]): TagUse {
  return {
    values: new Map(uses.flatMap((use) => [...use.values])),
    required: uses.every((use) => use.required),
    open: uses.some((use) => use.open),
  };
}

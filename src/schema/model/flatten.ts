// Turns the schemas that meet at one position into a flat list of parts and unions, and merges the parts' rules.
import { canonical } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import type { Schema } from '../contract.ts';
import { compareNumbers, DIGITS, type ExactNumber, exactValue, narrowed } from '../digits.ts';
import type { Keywords } from '../keywords.ts';
import { INTEGER_FORMATS, STRING_FORMATS } from '../strings.ts';
import { type SchemaDocument, unionsOf } from './document.ts';
import {
  type Bound,
  type Position,
  type Rules,
  type SchemaNode,
  type TaggedUnion,
  typeOfValue,
  type ValueType,
  type WrittenUnion,
} from './node.ts';

/** A position with its factoring undone. */
export interface Flattened {
  readonly parts: readonly Keywords[];
  readonly unions: readonly WrittenUnion[];
}

/** What the builders of a node need from their model. */
export interface NodeSource {
  readonly document: SchemaDocument;
  nodeAt(position: Position): SchemaNode;
}

/** Keywords that say nothing about a value once flattening has followed them. */
const TRANSPARENT = new Set(
  '$ref $defs $comment allOf anyOf oneOf discriminator title description examples deprecated readOnly'.split(' '),
);
const CONSTANT = new Set(['type', 'const', 'enum', DIGITS]);

type Count = `${'min' | 'max'}${'Length' | 'Items' | 'Properties'}`;

/** What a branch says about a field that might be the tag. */
interface TagUse {
  readonly values: ReadonlyMap<string, unknown>;
  readonly required: boolean;
  readonly open: boolean;
}

export class Flattener {
  readonly #document: SchemaDocument;
  readonly #unions = new Map<readonly Schema[], WrittenUnion>();
  readonly #enums = new Map<WrittenUnion, Keywords | undefined>();

  constructor(document: SchemaDocument) {
    this.#document = document;
  }

  flatten({ schemas, settled = [] }: Position): Flattened {
    const parts: Keywords[] = [];
    const unions: WrittenUnion[] = [];
    const seen = new Set<Schema>();
    const visit = (schema: Schema): void => {
      if (typeof schema === 'boolean' || seen.has(schema)) return;
      seen.add(schema);
      this.#document.merged(schema).forEach(visit);
      if (saysSomething(schema)) parts.push(schema);
      for (const branches of unionsOf(schema)) {
        const union = this.#union(schema, branches);
        if (union.branches.length < 2 || settled.includes(union)) continue;
        const asEnum = remember(this.#enums, union, () => this.#asEnum(union));
        if (asEnum) parts.push(asEnum);
        else unions.push(union);
      }
    };
    schemas.forEach(visit);
    return { parts, unions };
  }

  /** Every schema object that may apply to a value when one of these does. */
  reach(schemas: readonly Schema[]): Keywords[] {
    const reached = new Set(schemas);
    for (const schema of reached) {
      if (typeof schema !== 'boolean') for (const inner of this.#document.applicable(schema)) reached.add(inner);
    }
    return [...reached].filter((schema) => typeof schema !== 'boolean').filter(saysSomething);
  }

  #union(holder: Keywords, branches: readonly Schema[]): WrittenUnion {
    return remember(this.#unions, branches, () => ({
      exclusive: branches === holder.oneOf,
      branches: this.#document.liveBranches(branches),
      discriminator: holder.discriminator?.propertyName,
    }));
  }

  /** A union of constants is an enum, spelled so that each value can have a description. */
  #asEnum({ branches, exclusive }: WrittenUnion): Keywords | undefined {
    const values: unknown[] = [];
    for (const branch of branches) {
      const { parts, unions } = this.flatten({ schemas: [branch] });
      const keywords = parts.flatMap((part) => Object.keys(part));
      if (unions.length > 0 || !keywords.every((key) => CONSTANT.has(key) || TRANSPARENT.has(key))) return undefined;
      const listed = mergeRules(parts, this.#document.typesOf(branch)).values;
      if (!listed) return undefined;
      for (const value of listed.values()) values.push(value);
    }
    return exclusive && new Set(values.map(canonical)).size < values.length ? undefined : { enum: values };
  }
}

function saysSomething(schema: Keywords): boolean {
  return Object.keys(schema).some((keyword) => !TRANSPARENT.has(keyword));
}

/** Merges the constraints of a position's parts. */
export function mergeRules(parts: readonly Keywords[], types: ReadonlySet<ValueType>): Rules {
  const atLeast = (count: Count): number => parts.reduce((most, part) => Math.max(most, Number(part[count] ?? 0)), 0);
  const atMost = (count: Count): number =>
    parts.reduce((least, part) => Math.min(least, Number(part[count] ?? Infinity)), Infinity);
  const constants = parts.flatMap((part) => ('const' in part ? [[exactValue(part, 'const')]] : []));
  const enums = parts.flatMap((part) => (part.enum ? [exactValue(part, 'enum') as unknown[]] : []));
  const open = parts.some((part) => part['x-open-enum']);
  const formats = distinct(parts.map((part) => part.format)).sort();
  return {
    values: commonValues(open ? constants : [...constants, ...enums], types),
    openValues: open && constants.length === 0 ? commonValues(enums, types) : undefined,
    minimum: tightest(parts, 'minimum', 'exclusiveMinimum'),
    maximum: tightest(parts, 'maximum', 'exclusiveMaximum'),
    multiplesOf: numbersOf(parts, 'multipleOf').sort(compareNumbers),
    minLength: atLeast('minLength'),
    maxLength: atMost('maxLength'),
    patterns: distinct(parts.map((part) => part.pattern)).sort(),
    formats: formats.filter((format) => STRING_FORMATS.has(format) || INTEGER_FORMATS.has(format)),
    minItems: atLeast('minItems'),
    maxItems: atMost('maxItems'),
    uniqueItems: parts.some((part) => part.uniqueItems),
    minProperties: atLeast('minProperties'),
    maxProperties: atMost('maxProperties'),
  };
}

function distinct<Value>(values: readonly (Value | undefined)[]): Value[] {
  return [...new Set(values)].filter((value) => value !== undefined);
}

function numbersOf(parts: readonly Keywords[], keyword: keyof Keywords): ExactNumber[] {
  return distinct(parts.map((part) => exactValue(part, keyword) as ExactNumber | undefined));
}

function commonValues(
  lists: readonly (readonly unknown[])[],
  types: ReadonlySet<string>,
): Map<string, unknown> | undefined {
  const [first, ...others] = lists;
  if (!first) return undefined;
  const otherTexts = others.map((list) => new Set(list.map(canonical)));
  const entries = first.filter((value) => types.has(typeOfValue(value))).map((value) => [canonical(value), value]);
  return new Map((entries as [string, unknown][]).filter(([text]) => otherTexts.every((texts) => texts.has(text))));
}

function tightest(
  parts: readonly Keywords[],
  inclusive: 'minimum' | 'maximum',
  exclusive: 'exclusiveMinimum' | 'exclusiveMaximum',
): Bound | undefined {
  const bounds = [
    ...numbersOf(parts, exclusive).map((value) => ({ value, exclusive: true })),
    ...numbersOf(parts, inclusive).map((value) => ({ value, exclusive: false })),
  ];
  const direction = inclusive === 'minimum' ? -1 : 1;
  return bounds.sort((a, b) => direction * compareNumbers(a.value, b.value))[0];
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
    const uses = union.branches.map((branch) => this.#usesIn(this.#source.nodeAt({ schemas: [branch] })));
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

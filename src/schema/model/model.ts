import { canonical } from '../../common/json.ts';
import { MAX_ALTERNATIVES } from '../../common/limits.ts';
import { remember } from '../../common/memo.ts';
import type { Schema } from '../contract.ts';
import { exactValue, narrowed } from '../digits.ts';
import { conditionalSchemasOf, type Keywords } from '../keywords.ts';
import { EMPTY_VALUES, type Flattened, mergeRules, type NodeSource, SchemaDocument } from './document.ts';
import {
  ALL_TYPES,
  type ArrayShape,
  commonTypes,
  type Condition,
  distinctTypes,
  type ObjectShape,
  type Position,
  type Rules,
  type SchemaNode,
  type TaggedUnion,
  type Traits,
  type Union,
  type ValueType,
  type WrittenUnion,
} from './node.ts';
import { MergedObject } from './object-shape.ts';

/** All that tells one node from another. */
interface Identity extends Flattened {
  readonly inherited: readonly Keywords[];
  readonly types: ReadonlySet<ValueType>;
  readonly nullable: boolean;
  readonly namesNull: boolean;
  readonly defaultHolder: Keywords | undefined;
}

interface SortedUnions {
  readonly tagged: TaggedUnion | undefined;
  readonly untagged: readonly WrittenUnion[];
}

const ANNOTATION =
  /^(?:default$|writeOnly$|content|\$|x-(?!bigint$)|title$|description$|examples$|deprecated$|readOnly$)/;

/** The model of a schema that `readSchema` returned. It costs nothing until its nodes are visited. */
export function modelOf(schema: Schema): Model {
  return new Model(schema);
}

/** The nodes of one schema, which node.ts describes. Positions that say the same share one node. */
export class Model implements NodeSource {
  readonly root: SchemaNode;
  readonly document: SchemaDocument;
  readonly tags = new TagFinder(this);
  readonly #nodes = new Map<string, SchemaNode>();
  readonly #alone = new Map<Schema, SchemaNode>();

  constructor(root: Schema) {
    this.document = new SchemaDocument(root);
    this.root = this.nodeOf(root);
  }

  /** The node of a subschema of the document, on its own. */
  nodeOf(schema: Schema): SchemaNode {
    return this.nodeAt({ schemas: [schema] });
  }

  nodeAt(position: Position): SchemaNode {
    const { schemas, mentioned, settled } = position;
    if (schemas.length !== 1 || mentioned?.length || settled) return this.#intern(position);
    return remember(this.#alone, schemas[0]!, () => this.#intern(position));
  }

  #intern(position: Position): SchemaNode {
    const identity = this.#identify(position);
    const { parts, unions, inherited, defaultHolder, types, nullable, namesNull } = identity;
    const lists = [parts, unions, inherited, defaultHolder ? [defaultHolder] : []];
    const ids = lists.map((list) => list.map((object) => this.document.idOf(object)).sort((a, b) => a - b));
    const undeclared = position.undeclared === true && inherited.length > 0;
    const key = [...ids, [...types], nullable, namesNull, undeclared].join('|');
    return remember(this.#nodes, key, () => new LazyNode(this.#nodes.size, position, identity, this));
  }

  #identify(position: Position): Identity {
    const { schemas, mentioned = [] } = position;
    const typeSets = schemas.map((schema) => this.document.typesOf(schema));
    const types = typeSets.reduce(commonTypes, ALL_TYPES);
    const nullable = schemas.every((schema) => this.document.admitsEmpty(schema, 'null'));
    const { parts, unions } = this.document.flatten(position);
    return {
      parts,
      unions,
      inherited: this.document.reach(mentioned),
      types,
      nullable,
      namesNull: nullable && (types.size < ALL_TYPES.size || this.document.hasNullBranch(schemas)),
      defaultHolder: this.document.defaultHolder(schemas),
    };
  }
}

/** A node whose members are worked out on first use, which is what lets a schema be recursive. */
class LazyNode implements SchemaNode {
  readonly id: number;
  readonly types: ReadonlySet<ValueType>;
  readonly typed: boolean;
  readonly nullable: boolean;
  readonly namesNull: boolean;
  readonly parts: readonly Keywords[];
  readonly rules: Rules;
  readonly position: Position;
  readonly #identity: Identity;
  readonly #model: Model;
  #anything?: boolean;
  #traits?: Traits;
  #object?: ObjectShape;
  #array?: ArrayShape;
  #sorted?: SortedUnions;
  #unions?: readonly Union[];
  #alternatives?: readonly SchemaNode[];
  #conditions?: readonly Condition[];
  #mentions?: readonly Keywords[];

  constructor(id: number, position: Position, identity: Identity, model: Model) {
    this.id = id;
    this.types = identity.types;
    this.typed = identity.types.size < ALL_TYPES.size;
    this.nullable = identity.nullable;
    this.namesNull = identity.namesNull;
    this.parts = identity.parts;
    this.rules = mergeRules(identity.parts, identity.types);
    this.position = position;
    this.#identity = identity;
    this.#model = model;
  }

  get anything(): boolean {
    if (this.typed || !this.nullable || this.#identity.unions.length > 0) return false;
    return (this.#anything ??= [...this.parts, ...(this.position.undeclared ? this.mentions : [])]
      .flatMap((part) => Object.keys(part))
      .every((keyword) => ANNOTATION.test(keyword) || keyword === 'allOf'));
  }

  get traits(): Traits {
    return (this.#traits ??= this.#readTraits());
  }

  get zero(): { value: unknown } | undefined {
    if (this.namesNull) return { value: null };
    const [type, ...otherTypes] = distinctTypes(this.types);
    if (!type || otherTypes.length > 0 || this.rules.values || this.rules.openValues) return undefined;
    if (type === 'object' && (this.#identity.unions.length > 0 || !['map', 'free-form'].includes(this.object.kind))) {
      return undefined;
    }
    return this.admitsEmpty(type) ? { value: EMPTY_VALUES[type] } : undefined;
  }

  get object(): ObjectShape {
    return (this.#object ??= new MergedObject(this, this.position.undeclared ?? false, this.#model));
  }

  get array(): ArrayShape {
    return (this.#array ??= arrayShapeOf(this, this.position.undeclared ?? false, this.#model));
  }

  get tagged(): TaggedUnion | undefined {
    return this.#sortUnions().tagged;
  }

  get unions(): readonly Union[] {
    return (this.#unions ??= this.#sortUnions().untagged.map(({ exclusive, discriminator, branches }) => ({
      exclusive,
      discriminator,
      branches: branches.map((branch) => this.#model.nodeOf(branch)),
    })));
  }

  get alternatives(): readonly SchemaNode[] {
    return (this.#alternatives ??= this.#combineBranches() ?? [this.#withBranchesMentioned()]);
  }

  get firstBranches(): SchemaNode['firstBranches'] {
    const [union] = this.#identity.unions;
    if (!union) return [];
    return union.branches.map((schema) => ({
      schema,
      node: this.#model.nodeAt(settle(this.position, union, [schema])),
    }));
  }

  get conditions(): readonly Condition[] {
    return (this.#conditions ??= this.parts.flatMap((part) => conditionsOf(part, this.#model)));
  }

  get mentions(): readonly Keywords[] {
    if (this.#mentions) return this.#mentions;
    const branches = this.#sortUnions().untagged.flatMap((union) => union.branches);
    const own = this.#model.document.reach([...this.parts.flatMap(conditionalSchemasOf), ...branches]);
    return (this.#mentions = [...new Set([...this.#identity.inherited, ...own])]);
  }

  admitsEmpty(type: ValueType): boolean {
    return this.position.schemas.every((schema) => this.#model.document.admitsEmpty(schema, type));
  }

  #readTraits(): Traits {
    const { defaultHolder, inherited, unions } = this.#identity;
    // Marks are read without asking which unions are tagged: finding a tag reads the traits of the fields below.
    const sometimes = [...this.parts.flatMap(conditionalSchemasOf), ...unions.flatMap((union) => union.branches)];
    const everything = [...this.parts, ...inherited, ...this.#model.document.reach(sometimes)];
    return {
      default: defaultHolder && { value: exactValue(defaultHolder, 'default') },
      secret: everything.some((part) => part['x-secret'] || part.writeOnly),
      critical: everything.some((part) => part['x-critical']),
      bigint: everything.some((part) => part['x-bigint']),
      explicitPresence: this.parts.some((part) => part['x-presence'] === 'explicit'),
      keepsDefault: this.parts.some((part) => part['x-presence'] === 'default'),
      renamedFrom: this.parts.flatMap((part) => part['x-renamed-from'] ?? []).sort()[0],
    };
  }

  #sortUnions(): SortedUnions {
    if (this.#sorted) return this.#sorted;
    const { unions } = this.#identity;
    const required = new Set(this.parts.flatMap((part) => part.required ?? []));
    for (const union of this.types.has('object') ? unions : []) {
      const tagged = this.#model.tags.tagged(union, this.position, required);
      if (tagged) return (this.#sorted = { tagged, untagged: unions.filter((other) => other !== union) });
    }
    return (this.#sorted = { tagged: undefined, untagged: unions });
  }

  #combineBranches(): SchemaNode[] | undefined {
    const reached = new Set<LazyNode>([this]);
    const complete: SchemaNode[] = [];
    for (const node of reached) {
      const [union] = node.#sortUnions().untagged;
      if (!union) complete.push(node);
      for (const branch of union?.branches ?? []) {
        reached.add(this.#model.nodeAt(settle(node.position, union!, [branch])) as LazyNode);
      }
      if (reached.size > MAX_ALTERNATIVES) return undefined;
    }
    return complete;
  }

  #withBranchesMentioned(): SchemaNode {
    const { schemas, settled = [] } = this.position;
    const { untagged } = this.#sortUnions();
    return this.#model.nodeAt({
      schemas,
      settled: [...settled, ...untagged],
      mentioned: this.mentions,
      undeclared: true,
    });
  }
}

function arrayShapeOf({ parts, mentions }: SchemaNode, undeclared: boolean, model: Model): ArrayShape {
  const everything = [...parts, ...mentions];
  const prefixLength = everything.reduce((most, { prefixItems }) => Math.max(most, prefixItems?.length ?? 0), 0);
  // With nothing else to evaluate the rest, `unevaluatedItems` is just `items`.
  const claims = everything.flatMap((part) => [part.items, part.contains, part.unevaluatedItems]).filter(isSchema);
  const unevaluated = claims.length === 1 ? parts.map((part) => part.unevaluatedItems).filter(isSchema) : [];

  const nodeAt = (index: number): SchemaNode => {
    const itemIn = (part: Keywords): Schema | undefined => part.prefixItems?.[index] ?? part.items;
    const schemas = [...parts.map(itemIn).filter(isSchema), ...(index === prefixLength ? unevaluated : [])];
    const mentioned = [...mentions.map(itemIn), ...everything.map((part) => part.contains)].filter(isSchema);
    return model.nodeAt({ schemas, mentioned, undeclared: undeclared && schemas.length === 0 });
  };
  return { prefix: Array.from({ length: prefixLength }, (_, index) => nodeAt(index)), rest: nodeAt(prefixLength) };
}

function isSchema(schema: Schema | undefined): schema is Schema {
  return schema !== undefined;
}

function conditionsOf(part: Keywords, model: Model): Condition[] {
  const nodeOf = (schema: Schema = true): SchemaNode => model.nodeOf(schema);
  const conditions: Condition[] = [];
  if (part.not !== undefined) conditions.push({ kind: 'not', node: nodeOf(part.not) });
  if (part.if !== undefined) {
    conditions.push({ kind: 'if', test: nodeOf(part.if), met: nodeOf(part.then), unmet: nodeOf(part.else) });
  }
  for (const [name, required] of Object.entries(part.dependentRequired ?? {})) {
    conditions.push({ kind: 'dependentRequired', name, required });
  }
  for (const [name, schema] of Object.entries(part.dependentSchemas ?? {})) {
    conditions.push({ kind: 'dependentSchemas', name, node: nodeOf(schema) });
  }
  if (part.contains !== undefined) {
    const { minContains: min = 1, maxContains: max = Infinity } = part;
    conditions.push({ kind: 'contains', node: nodeOf(part.contains), min, max });
  }
  for (const kind of ['unevaluatedProperties', 'unevaluatedItems'] as const) {
    if (part[kind] !== undefined && part[kind] !== true) conditions.push({ kind, node: nodeOf(part[kind]), part });
  }
  return conditions;
}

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
class TagFinder {
  readonly #model: Model;
  readonly #uses = new Map<SchemaNode, ReadonlyMap<string, TagUse>>();
  readonly #requirements = new Map<string, Schema>();

  constructor(model: Model) {
    this.#model = model;
  }

  /** `required` has the names that the position requires outside the union. */
  tagged(union: WrittenUnion, position: Position, required: ReadonlySet<string>): TaggedUnion | undefined {
    const marked = union.branches.find((branch) => union.discriminator && (branch as Keywords)['x-default-branch']);
    const picked = union.branches.filter((branch) => branch !== marked);
    const uses = picked.map((branch) => this.#usesIn(this.#model.nodeOf(branch)));
    const isTag = (name: string): boolean => {
      const found = uses.flatMap((byName) => byName.get(name) ?? []);
      const texts = found.flatMap((use) => [...use.values.keys()]);
      if (found.length < uses.length || new Set(texts).size < texts.length) return false;
      return name === union.discriminator || found.every((use) => !use.open && (use.required || required.has(name)));
    };
    const names = marked ? [] : [...uses[0]!.keys()].sort();
    const tag = [union.discriminator ?? [], names].flat().find(isTag);
    if (tag === undefined) return undefined;

    const requirement = remember(this.#requirements, tag, () => ({ required: [tag] }));
    const branches = picked.map((branch, index) => ({
      values: [...uses[index]!.get(tag)!.values.values()],
      node: this.#model.nodeAt(settle(position, union, [branch, requirement])),
    }));
    const byValue = new Map(
      branches.flatMap(({ values, node }) => values.map((value) => [narrowed(value), node] as const)),
    );
    if (!marked) return { tag, branches, fallback: undefined, pick: (value) => byValue.get(narrowed(value)) };

    // A default branch that forbids the tag is only for a value without one.
    const fallback = this.#model.nodeAt(settle(position, union, [marked]));
    const takes = (value: unknown): boolean => (value ?? null) === null || fallback.object.child(tag)?.types.size !== 0;
    return {
      tag,
      branches: [...branches, { values: [], node: fallback }],
      fallback,
      pick: (value) => byValue.get(narrowed(value)) ?? (takes(value) ? fallback : undefined),
    };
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
function settle(position: Position, union: WrittenUnion, chosen: readonly Schema[]): Position {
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

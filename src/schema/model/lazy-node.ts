import { canonical } from '../../common/json.ts';
import { MAX_ALTERNATIVES } from '../../common/limits.ts';
import { remember } from '../../common/memo.ts';
import type { Schema } from '../contract.ts';
import { exactValue } from '../digits.ts';
import { conditionalSchemasOf, type Keywords } from '../keywords.ts';
import { formatTest, nativePattern } from '../strings.ts';
import type { SchemaDocument } from './document.ts';
import { type Flattened, type Flattener, mergeRules, type NodeSource, settle, type TagFinder } from './flatten.ts';
import {
  ALL_TYPES,
  type ArrayShape,
  bindingEnum,
  type Condition,
  distinctTypes,
  type ObjectShape,
  type Position,
  type Rules,
  type SchemaNode,
  type TaggedUnion,
  type Traits,
  typeAllows,
  type Union,
  type ValueType,
  type WrittenUnion,
} from './node.ts';
import { MergedObject } from './object-shape.ts';

export interface NodeTools extends NodeSource {
  readonly flattener: Flattener;
  readonly emptyValues: EmptyValues;
  readonly tags: TagFinder;
}

/** All that tells one node from another. */
export interface Identity extends Flattened {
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

const EMPTY_VALUES = { null: null, string: '', integer: 0, number: 0, boolean: false, array: [], object: {} };

type EmptyType = ValueType | 'null';

/** A node whose members are worked out on first use, which is what lets a schema be recursive. */
export class LazyNode implements SchemaNode {
  readonly id: number;
  readonly types: ReadonlySet<ValueType>;
  readonly typed: boolean;
  readonly nullable: boolean;
  readonly parts: readonly Keywords[];
  readonly rules: Rules;
  readonly position: Position;
  readonly #identity: Identity;
  readonly #tools: NodeTools;
  #anything?: boolean;
  #traits?: Traits;
  #object?: ObjectShape;
  #array?: ArrayShape;
  #sorted?: SortedUnions;
  #unions?: readonly Union[];
  #alternatives?: readonly SchemaNode[];
  #conditions?: readonly Condition[];
  #mentions?: readonly Keywords[];

  constructor(id: number, position: Position, identity: Identity, tools: NodeTools) {
    this.id = id;
    this.types = identity.types;
    this.typed = identity.types.size < ALL_TYPES.size;
    this.nullable = identity.nullable;
    this.parts = identity.parts;
    this.rules = mergeRules(identity.parts, identity.types);
    this.position = position;
    this.#identity = identity;
    this.#tools = tools;
  }

  get namesNull(): boolean {
    return this.#identity.namesNull;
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
    return (this.#object ??= new MergedObject(this, this.position.undeclared ?? false, this.#tools));
  }

  get array(): ArrayShape {
    return (this.#array ??= arrayShapeOf(this, this.position.undeclared ?? false, this.#tools));
  }

  get tagged(): TaggedUnion | undefined {
    return this.#sortUnions().tagged;
  }

  get unions(): readonly Union[] {
    return (this.#unions ??= this.#sortUnions().untagged.map(({ exclusive, branches }) => ({
      exclusive,
      branches: branches.map((branch) => this.#tools.nodeAt({ schemas: [branch] })),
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
      node: this.#tools.nodeAt(settle(this.position, union, [schema])),
    }));
  }

  get conditions(): readonly Condition[] {
    return (this.#conditions ??= this.parts.flatMap((part) => conditionsOf(part, this.#tools)));
  }

  get mentions(): readonly Keywords[] {
    if (this.#mentions) return this.#mentions;
    const branches = this.#sortUnions().untagged.flatMap((union) => union.branches);
    const own = this.#tools.flattener.reach([...this.parts.flatMap(conditionalSchemasOf), ...branches]);
    return (this.#mentions = [...new Set([...this.#identity.inherited, ...own])]);
  }

  admitsEmpty(type: ValueType): boolean {
    return this.position.schemas.every((schema) => this.#tools.emptyValues.admits(schema, type));
  }

  #readTraits(): Traits {
    const { defaultHolder, inherited, unions } = this.#identity;
    // Marks are read without asking which unions are tagged: finding a tag reads the traits of the fields below.
    const sometimes = [...this.parts.flatMap(conditionalSchemasOf), ...unions.flatMap((union) => union.branches)];
    const everything = [...this.parts, ...inherited, ...this.#tools.flattener.reach(sometimes)];
    return {
      default: defaultHolder && { value: exactValue(defaultHolder, 'default') },
      secret: everything.some((part) => part['x-secret'] || part.writeOnly),
      critical: everything.some((part) => part['x-critical']),
      bigint: everything.some((part) => part['x-bigint']),
      explicitPresence: this.parts.some((part) => part['x-presence'] === 'explicit'),
      renamedFrom: this.parts.flatMap((part) => part['x-renamed-from'] ?? []).sort()[0],
    };
  }

  #sortUnions(): SortedUnions {
    if (this.#sorted) return this.#sorted;
    const { unions } = this.#identity;
    const required = new Set(this.parts.flatMap((part) => part.required ?? []));
    for (const union of this.types.has('object') ? unions : []) {
      const tagged = this.#tools.tags.tagged(union, this.position, required);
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
        reached.add(this.#tools.nodeAt(settle(node.position, union!, [branch])) as LazyNode);
      }
      if (reached.size > MAX_ALTERNATIVES) return undefined;
    }
    return complete;
  }

  #withBranchesMentioned(): SchemaNode {
    const { schemas, settled = [] } = this.position;
    const { untagged } = this.#sortUnions();
    return this.#tools.nodeAt({
      schemas,
      settled: [...settled, ...untagged],
      mentioned: this.mentions,
      undeclared: true,
    });
  }
}

function arrayShapeOf({ parts, mentions }: SchemaNode, undeclared: boolean, source: NodeSource): ArrayShape {
  const everything = [...parts, ...mentions];
  const prefixLength = everything.reduce((most, { prefixItems }) => Math.max(most, prefixItems?.length ?? 0), 0);
  // With nothing else to evaluate the rest, `unevaluatedItems` is just `items`.
  const claims = everything.flatMap((part) => [part.items, part.contains, part.unevaluatedItems]).filter(isSchema);
  const unevaluated = claims.length === 1 ? parts.map((part) => part.unevaluatedItems).filter(isSchema) : [];

  const nodeAt = (index: number): SchemaNode => {
    const itemOf = (part: Keywords): Schema | undefined => part.prefixItems?.[index] ?? part.items;
    const schemas = [...parts.map(itemOf).filter(isSchema), ...(index === prefixLength ? unevaluated : [])];
    const mentioned = [...mentions.map(itemOf), ...everything.map((part) => part.contains)].filter(isSchema);
    return source.nodeAt({ schemas, mentioned, undeclared: undeclared && schemas.length === 0 });
  };
  return { prefix: Array.from({ length: prefixLength }, (_, index) => nodeAt(index)), rest: nodeAt(prefixLength) };
}

function isSchema(schema: Schema | undefined): schema is Schema {
  return schema !== undefined;
}

function conditionsOf(part: Keywords, source: NodeSource): Condition[] {
  const nodeOf = (schema: Schema = true): SchemaNode => source.nodeAt({ schemas: [schema] });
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

/**
 * Decides whether a schema admits the empty value of a type. Those values have no members, so the answer is exact
 * without a validator, which a thread with valid calls never loads.
 */
export class EmptyValues {
  readonly #document: SchemaDocument;
  readonly #answers = new Map<EmptyType, Map<Schema, boolean>>();

  constructor(document: SchemaDocument) {
    this.#document = document;
  }

  admits(schema: Schema, type: EmptyType): boolean {
    if (typeof schema === 'boolean') return schema;
    const answers = remember(this.#answers, type, () => new Map<Schema, boolean>());
    return remember(answers, schema, () => ownKeywordsAdmit(schema, type) && this.#subschemasAdmit(schema, type));
  }

  /** Whether a branch is the null of "X or null". */
  isOnlyNull(schema: Schema): boolean {
    return this.#document.typesOf(schema).size === 0 && this.admits(schema, 'null');
  }

  #subschemasAdmit(schema: Keywords, type: EmptyType): boolean {
    const admits = (inner: Schema): boolean => this.admits(inner, type);
    if (!this.#document.included(schema).every(admits)) return false;
    if (schema.anyOf && !schema.anyOf.some(admits)) return false;
    if (schema.oneOf && schema.oneOf.filter(admits).length !== 1) {
      // "X or null" is nullable even when X, having no type, would take null too.
      if (type !== 'null' || !schema.oneOf.some((branch) => this.isOnlyNull(branch))) return false;
    }
    if (schema.not !== undefined && admits(schema.not)) return false;
    return schema.if === undefined || admits((admits(schema.if) ? schema.then : schema.else) ?? true);
  }
}

function ownKeywordsAdmit(schema: Keywords, type: EmptyType): boolean {
  const text = canonical(EMPTY_VALUES[type]);
  const isEmptyValue = (value: unknown): boolean => canonical(value) === text;
  if (!typeAllows(schema, type === 'number' ? 'integer' : type)) return false;
  if ('const' in schema && !isEmptyValue(schema.const)) return false;
  if (bindingEnum(schema)?.some(isEmptyValue) === false) return false;
  switch (type) {
    case 'string':
      return admitsEmptyString(schema);
    case 'integer':
    case 'number':
      return admitsZero(schema);
    case 'array':
      return !schema.minItems && (schema.contains === undefined || schema.minContains === 0);
    case 'object':
      return !schema.minProperties && !schema.required?.length;
    default:
      return true;
  }
}

function admitsEmptyString({ minLength, pattern = '', format = '' }: Keywords): boolean {
  return !minLength && nativePattern(pattern).test('') && (formatTest(format)?.('') ?? true);
}

function admitsZero({ minimum = 0, maximum = 0, exclusiveMinimum = -1, exclusiveMaximum = 1 }: Keywords): boolean {
  return minimum <= 0 && maximum >= 0 && exclusiveMinimum < 0 && exclusiveMaximum > 0;
}

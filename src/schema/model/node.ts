/*
 * The model: what a schema says about the value at one position. The decoder, the evolution checker, the type
 * generator and the console all read this, so they cannot disagree. Start from `modelOf(schema)` in model.ts.
 *
 * Many schema objects can apply to one position. Those that always apply (reached through `$ref`, `allOf`, or as the
 * X of "X or null") are its *parts*, and a node is their merge, so factoring leaves no trace. Those that apply only
 * sometimes (`if`, `then`, `else`, `not`, `dependentSchemas`, `contains`, untagged branches) are its *mentions*: they
 * make names known and keep fields from being filled, and they are handed down to the positions below.
 *
 * Null stands apart: `nullable` says whether it is admitted, and all else describes the values that are not null.
 *
 * Nodes are made on demand and interned by their parts and mentions. A recursive schema is thus a finite graph in
 * which `===` detects a cycle. The graph can still be exponentially large, so whoever walks all of it needs a budget.
 */
import { LongDecimal } from '../../common/json.ts';
import type { Schema } from '../contract.ts';
import type { ExactNumber } from '../digits.ts';
import type { Keywords } from '../keywords.ts';

/** The type of a value that is not null. A set with `number` always has `integer` too. */
export type ValueType = 'string' | 'integer' | 'number' | 'boolean' | 'array' | 'object';

export interface SchemaNode {
  /** Unique within one model. */
  readonly id: number;
  /** The types that `type`, `enum`, `const` and the branches leave possible. Empty when only null, or nothing, fits. */
  readonly types: ReadonlySet<ValueType>;
  /** False when any type will do. */
  readonly typed: boolean;
  /** Null is a valid value, if only because nothing forbids it. */
  readonly nullable: boolean;
  /** Null is admitted because the schema says so, not because it has no type. */
  readonly namesNull: boolean;
  /** Admits every value and changes none: `true`, `{}`, or annotations alone. */
  readonly anything: boolean;
  readonly rules: Rules;
  readonly traits: Traits;
  /** What a missing field of this schema reads as when it has no default: null, `""`, 0, false, `[]` or `{}`. */
  readonly zero: { readonly value: unknown } | undefined;
  /** Applies when the value is an object. Under `tagged` it has only what the branches share. */
  readonly object: ObjectShape;
  /** Applies when the value is a list. */
  readonly array: ArrayShape;
  /** A union whose branch is picked by a field. The branch's node then stands in for this one. */
  readonly tagged: TaggedUnion | undefined;
  /** The other unions, all of which must hold. A union of constants is not one: it is in `rules.values`. */
  readonly unions: readonly Union[];
  /** This node merged with each combination of the branches of `unions`; itself when it has none. Pruning uses it. */
  readonly alternatives: readonly SchemaNode[];
  /** The branches of its first union, tagged or not, as a form offers them: each as written, and merged with the rest. */
  readonly firstBranches: readonly { readonly schema: Schema; readonly node: SchemaNode }[];
  readonly conditions: readonly Condition[];
  /** The schema objects that were merged. Their `$ref`, `allOf`, `anyOf` and `oneOf` are already accounted for. */
  readonly parts: readonly Keywords[];
  /** The schema objects that apply here only sometimes. */
  readonly mentions: readonly Keywords[];
  /** One way in which the node is written, before its factoring is undone. */
  readonly position: Position;
  /** Whether the empty value of a type (`""`, 0, false, `[]`, `{}`) is valid here. */
  admitsEmpty(type: ValueType): boolean;
}

/** The schemas that meet at one position. */
export interface Position {
  /** All of these apply. */
  readonly schemas: readonly Schema[];
  /** These apply under a condition that was met, or not, at some position above. */
  readonly mentioned?: readonly Schema[];
  /** The unions whose branch is already among `schemas`. */
  readonly settled?: readonly WrittenUnion[];
  /** Only mentions say what the value is, so they also decide whether an object here is a record. */
  readonly undeclared?: boolean;
}

/** An `anyOf` or `oneOf`, without the branches that admit only null or nothing. */
export interface WrittenUnion {
  readonly exclusive: boolean;
  readonly branches: readonly Schema[];
  readonly discriminator: string | undefined;
}

export interface Bound {
  readonly value: ExactNumber;
  readonly exclusive: boolean;
}

/** The tightest of each constraint. A count with no limit is 0 or Infinity; lists are sorted and have no repeats. */
export interface Rules {
  /** The only values allowed, null aside, by their canonical text. */
  readonly values: ReadonlyMap<string, unknown> | undefined;
  /** The values that an open enum lists. They restrict nothing but the type. */
  readonly openValues: ReadonlyMap<string, unknown> | undefined;
  readonly minimum: Bound | undefined;
  readonly maximum: Bound | undefined;
  readonly multiplesOf: readonly ExactNumber[];
  readonly minLength: number;
  readonly maxLength: number;
  readonly patterns: readonly string[];
  /** Only formats that are checked (strings.ts). */
  readonly formats: readonly string[];
  readonly minItems: number;
  readonly maxItems: number;
  readonly uniqueItems: boolean;
  readonly minProperties: number;
  readonly maxProperties: number;
}

/** The annotations that change how a value is decoded or shown. */
export interface Traits {
  /** As written. It is decoded like any other value when it is used. */
  readonly default: { readonly value: unknown } | undefined;
  /** `x-secret` or `writeOnly`. */
  readonly secret: boolean;
  readonly critical: boolean;
  readonly explicitPresence: boolean;
  /** `x-presence: default`: its default applies in a relay too. */
  readonly keepsDefault: boolean;
  readonly bigint: boolean;
  readonly renamedFrom: string | undefined;
}

/**
 * - `record`: has named fields; other keys are dropped.
 * - `open`: has named fields; other keys are kept and decoded by `others`.
 * - `map`: declares no fields; keys are data, and a forbidden one is an error.
 * - `free-form`: kept whole.
 */
export type ObjectKind = 'record' | 'open' | 'map' | 'free-form';

export interface ObjectShape {
  readonly kind: ObjectKind;
  /** Every known name: declared, required or mentioned. */
  readonly fields: ReadonlyMap<string, Field>;
  /** For each of `patternProperties`, the schema of a key that matches it and no other. */
  readonly patterns: ReadonlyMap<string, SchemaNode>;
  /** The schema of a key that is no field and matches no pattern. Undefined: a record drops it, a map refuses it. */
  readonly others: SchemaNode | undefined;
  /** `propertyNames`. */
  readonly keys: SchemaNode | undefined;
  /** The names that one field has had, newest first. */
  readonly renames: readonly (readonly Field[])[];
  /** The schema of any key, by `fields`, `patterns` and `others`. */
  child(key: string): SchemaNode | undefined;
  /** `additionalProperties: false` excludes this key. That matters only in choosing a branch or testing a condition. */
  excludes(key: string): boolean;
}

/** For what a missing field reads as, see `absenceOf`. */
export interface Field {
  readonly name: string;
  readonly node: SchemaNode;
  readonly required: boolean;
  /** Listed in the `properties` of a part, not just required or mentioned. */
  readonly declared: boolean;
  /** Its presence can decide a condition, a dependency, a branch or `maxProperties`, so it is never filled. */
  readonly conditional: boolean;
  readonly description: string | undefined;
  readonly deprecated: boolean;
}

export interface ArrayShape {
  readonly prefix: readonly SchemaNode[];
  /** The schema of every item after the prefix. */
  readonly rest: SchemaNode;
}

export interface TaggedUnion {
  /** The field that picks the branch. It is required in every branch but the default one. */
  readonly tag: string;
  /** Each node is the branch merged with all that the position says outside this union. */
  readonly branches: readonly { readonly values: readonly unknown[]; readonly node: SchemaNode }[];
  /** The branch that has `x-default-branch`. It is the last of `branches`, and has no values. */
  readonly fallback: SchemaNode | undefined;
  readonly pick: (tagValue: unknown) => SchemaNode | undefined;
}

export interface Union {
  /** One that is no tag, as when several branches share a value of it. */
  readonly discriminator?: string;
  /** `oneOf` rather than `anyOf`. */
  readonly exclusive: boolean;
  /** Two or more, each on its own: not merged with the rest of the position. */
  readonly branches: readonly SchemaNode[];
}

/** A constraint that does not merge with others. Its nodes stand on their own. */
export type Condition =
  | { readonly kind: 'not'; readonly node: SchemaNode }
  | { readonly kind: 'if'; readonly test: SchemaNode; readonly met: SchemaNode; readonly unmet: SchemaNode }
  | { readonly kind: 'dependentRequired'; readonly name: string; readonly required: readonly string[] }
  | { readonly kind: 'dependentSchemas'; readonly name: string; readonly node: SchemaNode }
  | { readonly kind: 'contains'; readonly node: SchemaNode; readonly min: number; readonly max: number }
  | { readonly kind: 'unevaluatedProperties' | 'unevaluatedItems'; readonly node: SchemaNode; readonly part: Keywords };

/** What a field reads as when the payload lacks it. A `zero` is null, `""`, 0, false, `[]` or `{}`. */
export type Absence =
  { readonly kind: 'error' | 'missing' } | { readonly kind: 'default' | 'zero'; readonly value: unknown };

export const ALL_TYPES: ReadonlySet<ValueType> = new Set(['string', 'integer', 'number', 'boolean', 'array', 'object']);

/** The table of missing fields. Its first row that applies decides. */
export function absenceOf({ node, required, conditional }: Field, relay: boolean): Absence {
  const fallback = node.traits.default;
  if (required) return fallback ? { kind: 'default', value: fallback.value } : { kind: 'error' };
  if (node.traits.explicitPresence || conditional) return { kind: 'missing' };
  if (fallback && (!relay || node.traits.keepsDefault)) return { kind: 'default', value: fallback.value };
  return node.zero && !relay ? { kind: 'zero', value: node.zero.value } : { kind: 'missing' };
}

/** The narrowest type of a JSON value. A bigint is an integer. */
export function typeOfValue(value: unknown): ValueType | 'null' {
  if (value === null) return 'null';
  if (value instanceof LongDecimal) return typeOfValue(Number(value.text));
  if (Array.isArray(value)) return 'array';
  if (typeof value === 'bigint' || Number.isInteger(value)) return 'integer';
  return typeof value as ValueType;
}

/** The schema of the item at an index of a list. */
export function itemOf({ array }: SchemaNode, index: number): SchemaNode {
  return array.prefix[index] ?? array.rest;
}

export function holdsContainers({ types }: SchemaNode): boolean {
  return types.has('object') || types.has('array');
}

export function commonTypes(a: ReadonlySet<ValueType>, b: ReadonlySet<ValueType>): ReadonlySet<ValueType> {
  return a === ALL_TYPES ? b : new Set([...a].filter((type) => b.has(type)));
}

/** The types as a person would list them: without `integer` where `number` covers it. */
export function distinctTypes(types: ReadonlySet<ValueType>): ValueType[] {
  return [...types].filter((type) => type !== 'integer' || !types.has('number'));
}

/** Whether a schema object's own `type` allows values of a type. */
export function typeAllows({ type: allowed }: Keywords, type: ValueType | 'null'): boolean {
  if (allowed === undefined) return true;
  const names = typeof allowed === 'string' ? [allowed] : allowed;
  return names.includes(type) || (type === 'integer' && names.includes('number'));
}

/** The `enum` of a schema object, unless it is open and leaves the type to `type`. */
export function bindingEnum(schema: Keywords): readonly unknown[] | undefined {
  return schema['x-open-enum'] && schema.type !== undefined ? undefined : schema.enum;
}

/** Whether a schema object's own `type`, `enum` and `const` leave room for values of a type. */
export function leavesRoomFor(schema: Keywords, type: ValueType): boolean {
  const sameKind = (value: unknown): boolean =>
    typeof value === 'number' || typeof value === 'bigint'
      ? type === 'integer' || type === 'number'
      : typeOfValue(value) === type;
  if ('const' in schema && !sameKind(schema.const)) return false;
  return typeAllows(schema, type) && (bindingEnum(schema)?.some(sameKind) ?? true);
}

import { canonical } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import { valueAt } from '../../common/pointer.ts';
import type { Schema } from '../contract.ts';
import { compareNumbers, DIGITS, type ExactNumber, exactValue } from '../digits.ts';
import { conditionalSchemasOf, type Keywords, schemasReached } from '../keywords.ts';
import {
  compilePattern,
  formatTest,
  INTEGER_FORMATS,
  nativePattern,
  STRING_FORMATS,
  type TextTest,
} from '../strings.ts';
import {
  ALL_TYPES,
  bindingEnum,
  type Bound,
  leavesRoomFor,
  type Position,
  type Rules,
  type SchemaNode,
  typeAllows,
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
  nodeOf(schema: Schema): SchemaNode;
}

/** Keywords that say nothing about a value once flattening has followed them. */
const TRANSPARENT = new Set(
  '$ref $defs $comment allOf anyOf oneOf discriminator title description examples deprecated readOnly'.split(' '),
);
const CONSTANT = new Set(['type', 'const', 'enum', DIGITS]);

type Count = `${'min' | 'max'}${'Length' | 'Items' | 'Properties'}`;

export const EMPTY_VALUES = { null: null, string: '', integer: 0, number: 0, boolean: false, array: [], object: {} };

type EmptyType = ValueType | 'null';

/** One schema document, with the facts about its schema objects that hold wherever they are used. */
export class SchemaDocument {
  readonly root: Schema;
  readonly #ids = new Map<object, number>();
  readonly #targets = new Map<string, Schema>();
  readonly #types = new Map<Schema, ReadonlySet<ValueType>>();
  readonly #defaults = new Map<Schema, Keywords | undefined>();
  readonly #patterns = new Map<string, TextTest>();
  readonly #unions = new Map<readonly Schema[], WrittenUnion>();
  readonly #enums = new Map<WrittenUnion, Keywords | undefined>();
  readonly #admitsEmpty = new Map<EmptyType, Map<Schema, boolean>>();

  constructor(root: Schema) {
    this.root = root;
  }

  idOf(object: object): number {
    return remember(this.#ids, object, () => this.#ids.size);
  }

  pattern(source: string): TextTest {
    return remember(this.#patterns, source, () => compilePattern(source));
  }

  /** The schemas that apply whenever this one does: those of `$ref` and `allOf`. */
  included({ $ref, allOf = [] }: Keywords): readonly Schema[] {
    return $ref === undefined ? allOf : [this.#target($ref), ...allOf];
  }

  /** The schemas directly inside one that apply, always or sometimes, to the same value. */
  applicable(schema: Keywords): Schema[] {
    return [...this.included(schema), ...unionsOf(schema).flat(), ...conditionalSchemasOf(schema)];
  }

  /** The branches of a union that admit something other than null. */
  liveBranches(branches: readonly Schema[]): Schema[] {
    return branches.filter((branch) => this.typesOf(branch).size > 0);
  }

  typesOf(schema: Schema): ReadonlySet<ValueType> {
    if (typeof schema === 'boolean') return schema ? ALL_TYPES : new Set();
    return remember(this.#types, schema, () => {
      const fits = (type: ValueType): boolean => {
        const admitsType = (inner: Schema): boolean => this.typesOf(inner).has(type);
        if (!leavesRoomFor(schema, type) || !this.included(schema).every(admitsType)) return false;
        return unionsOf(schema).every((branches) => branches.some(admitsType));
      };
      return new Set([...ALL_TYPES].filter(fits));
    });
  }

  /** What a schema is merged with: all that it includes, and the X of each "X or null". */
  merged(schema: Keywords): Schema[] {
    const unions = unionsOf(schema).map((branches) => this.liveBranches(branches));
    return [...this.included(schema), ...unions.filter((branches) => branches.length === 1).flat()];
  }

  /**
   * The schema object whose `default` counts. A schema's own default overrides those of what it includes. Among equals
   * the choice goes by value, so that their order does not matter.
   */
  defaultHolder(schemas: readonly Schema[]): Keywords | undefined {
    const holders = schemas.map((schema): Keywords | undefined => {
      if (typeof schema === 'boolean') return undefined;
      if ('default' in schema) return schema;
      return remember(this.#defaults, schema, () => this.defaultHolder(this.merged(schema)));
    });
    return holders
      .filter((holder) => holder !== undefined)
      .sort((a, b) => (canonical(exactValue(a, 'default')) < canonical(exactValue(b, 'default')) ? -1 : 1))[0];
  }

  /** These schemas and all that they are merged with, nearest first. */
  withMerged(schemas: readonly Schema[]): Keywords[] {
    return schemasReached(schemas, (schema) => this.merged(schema));
  }

  nearestWith(keyword: keyof Keywords, schemas: readonly Schema[]): Keywords | undefined {
    return this.withMerged(schemas).find((schema) => keyword in schema);
  }

  /** Undoes the factoring of the schemas that meet at one position. */
  flatten({ schemas, settled = [] }: Position): Flattened {
    const parts: Keywords[] = [];
    const unions: WrittenUnion[] = [];
    const seen = new Set<Schema>();
    const visit = (schema: Schema): void => {
      if (typeof schema === 'boolean' || seen.has(schema)) return;
      seen.add(schema);
      this.merged(schema).forEach(visit);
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
    return schemasReached(schemas, (schema) => this.applicable(schema)).filter(saysSomething);
  }

  /**
   * Whether a schema admits the empty value of a type. Those values have no members, so the answer is exact without a
   * validator, which a thread with valid calls never loads.
   */
  admitsEmpty(schema: Schema, type: EmptyType): boolean {
    if (typeof schema === 'boolean') return schema;
    const answers = remember(this.#admitsEmpty, type, () => new Map<Schema, boolean>());
    return remember(answers, schema, () => ownKeywordsAdmit(schema, type) && this.#subschemasAdmit(schema, type));
  }

  /** Whether one of these schemas, or one that they include, is an "X or null". */
  hasNullBranch(schemas: readonly Schema[]): boolean {
    const unions = schemasReached(schemas, (schema) => this.included(schema)).flatMap(unionsOf);
    return unions.flat().some((branch) => this.#isOnlyNull(branch));
  }

  #isOnlyNull(schema: Schema): boolean {
    return this.typesOf(schema).size === 0 && this.admitsEmpty(schema, 'null');
  }

  #subschemasAdmit(schema: Keywords, type: EmptyType): boolean {
    const admits = (inner: Schema): boolean => this.admitsEmpty(inner, type);
    if (!this.included(schema).every(admits)) return false;
    if (schema.anyOf && !schema.anyOf.some(admits)) return false;
    if (schema.oneOf && schema.oneOf.filter(admits).length !== 1) {
      // "X or null" is nullable even when X, having no type, would take null too.
      if (type !== 'null' || !schema.oneOf.some((branch) => this.#isOnlyNull(branch))) return false;
    }
    if (schema.not !== undefined && admits(schema.not)) return false;
    return schema.if === undefined || admits((admits(schema.if) ? schema.then : schema.else) ?? true);
  }

  #union(holder: Keywords, branches: readonly Schema[]): WrittenUnion {
    return remember(this.#unions, branches, () => ({
      exclusive: branches === holder.oneOf,
      branches: this.liveBranches(branches),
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
      const listed = mergeRules(parts, this.typesOf(branch)).values;
      if (!listed) return undefined;
      for (const value of listed.values()) values.push(value);
    }
    return exclusive && new Set(values.map(canonical)).size < values.length ? undefined : { enum: values };
  }

  #target(ref: string): Schema {
    return remember(this.#targets, ref, () => {
      const target = ref.startsWith('#') ? valueAt(this.root, ref.slice(1)) : undefined;
      if (target === undefined) throw new Error(`The schema refers to ${ref}, which it lacks: read it with readSchema`);
      return target as Schema;
    });
  }
}

export function unionsOf({ anyOf, oneOf }: Keywords): (readonly Schema[])[] {
  return [anyOf, oneOf].filter((branches) => branches !== undefined);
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

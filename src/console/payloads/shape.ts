// A position of a schema, as the tree and the form show it. Its structure comes from the schema model. Titles and other
// annotations come from the schemas as written, since positions that differ only in those share a node.
import { writeExactly } from '../../common/exact-json.ts';
import { getOwn, type JsonObject, LongDecimal, mapLeaves } from '../../common/json.ts';
import type { Schema } from '../../schema/contract.ts';
import { numberWrittenAs } from '../../schema/digits.ts';
import type { Keywords } from '../../schema/keywords.ts';
import { unionsOf } from '../../schema/model/document.ts';
import { type Model, modelOf } from '../../schema/model/model.ts';
import { distinctTypes, type SchemaNode } from '../../schema/model/node.ts';
import { UPLOAD_SCHEMA } from '../../schema/upload.ts';

const CHOICES_SHOWN = 12;

const LIMITS: Record<string, string> = {
  minimum: '≥ %',
  exclusiveMinimum: '> %',
  maximum: '≤ %',
  exclusiveMaximum: '< %',
  multipleOf: 'multiple of %',
  minLength: 'length ≥ %',
  maxLength: 'length ≤ %',
  minItems: 'items ≥ %',
  maxItems: 'items ≤ %',
  minProperties: 'keys ≥ %',
  maxProperties: 'keys ≤ %',
  format: '%',
  pattern: 'matches %',
  'x-renamed-from': 'was %',
  'x-presence': '% presence',
  uniqueItems: 'unique',
  deprecated: 'deprecated',
  'x-bigint': 'any size',
  'x-critical': 'critical',
  'x-open-enum': 'or another value',
  if: 'has conditions',
  not: 'has exclusions',
  dependentRequired: 'has dependent fields',
  dependentSchemas: 'has dependent fields',
};

const roots = new WeakMap<object, Shape>();

export interface Member {
  name: string;
  isRequired: boolean;
  shape: Shape;
}

export class Shape {
  readonly node: SchemaNode;
  /** As written. Where several schemas have one, the nearest wins. */
  readonly keywords: Keywords;
  readonly #model: Model;
  readonly #written: Keywords[];

  private constructor(model: Model, node: SchemaNode, written: Keywords[]) {
    this.node = node;
    this.keywords = Object.fromEntries(written.toReversed().flatMap((part) => Object.entries(part)));
    this.#model = model;
    this.#written = written;
  }

  /** The root of a schema from the API. */
  static of(schema: Schema | undefined): Shape {
    const source = typeof schema === 'object' ? schema : {};
    if (!roots.has(source)) {
      const exact = mapLeaves(source, (leaf) => (leaf instanceof LongDecimal ? numberWrittenAs(leaf.text) : leaf));
      const model = modelOf(exact as Schema);
      roots.set(source, new Shape(model, model.root, model.document.withMerged([exact as Schema])));
    }
    return roots.get(source)!;
  }

  /** The types that it names, null aside. Fields or items alone name a type too. */
  get types(): string[] {
    const { type, properties, items } = this.keywords;
    if (type !== undefined) return distinctTypes(this.node.types);
    return properties ? ['object'] : items ? ['array'] : [];
  }

  /** Its one type, if it has just one. */
  get type(): string | undefined {
    return this.types.length === 1 ? this.types[0] : undefined;
  }

  /** Whether it takes a reference to a file: an object with a file's fields and no others. */
  get isFile(): boolean {
    const names = this.type === 'object' ? this.members.map(({ name }) => name) : [];
    const { required: fields } = UPLOAD_SCHEMA;
    return names.length === fields.length && fields.every((name) => names.includes(name));
  }

  get description(): string | undefined {
    return this.keywords.description ?? this.keywords.title;
  }

  get choices(): unknown[] | undefined {
    const listed = 'const' in this.keywords ? [this.keywords.const] : this.keywords.enum;
    const values = this.node.rules.values ?? this.node.rules.openValues;
    return listed && values && [...values.values(), ...(listed.includes(null) ? [null] : [])];
  }

  /** The declared fields, those of the nearest schema first. */
  get members(): Member[] {
    const names = new Set(this.#written.flatMap(({ properties = {} }) => Object.keys(properties)));
    return [...names].flatMap((name) => this.#member(name) ?? []);
  }

  /** What a list holds, after any positions of its own. */
  get items(): Shape | undefined {
    return typeof this.keywords.items === 'object'
      ? this.#child(this.node.array.rest, (part) => part.items)
      : undefined;
  }

  get positions(): Shape[] {
    const own = this.node.array.prefix.slice(0, this.keywords.prefixItems?.length ?? 0);
    return own.map((node, index) => this.#child(node, (part) => part.prefixItems?.[index]));
  }

  /** What a map holds: each pattern of keys with its values, where `*` is any other key. */
  get entries(): [string, Shape][] {
    const { patterns, others } = this.node.object;
    const entries = [...patterns].flatMap(([pattern, node]): [string, Shape][] =>
      Object.hasOwn(this.keywords.patternProperties ?? {}, pattern)
        ? [[pattern, this.#child(node, (part) => part.patternProperties?.[pattern])]]
        : [],
    );
    if (!others || !this.keywords.additionalProperties) return entries;
    return [...entries, ['*', this.#child(others, (part) => part.additionalProperties)]];
  }

  /** The alternatives of a union, each with all that they share but a title and a description. */
  get branches(): Shape[] {
    const { document } = this.#model;
    // The model reads a union of constants as an enum, but here each constant has its own title.
    const unions = this.#written.flatMap(unionsOf).map((branches) => document.liveBranches(branches));
    const written = unions.find(({ length }) => length > 1);
    if (!written) return [];
    const { firstBranches } = this.node;
    const branches =
      firstBranches.length > 0
        ? firstBranches
        : written.map((schema) => ({ schema, node: this.#model.nodeOf(schema) }));
    const shared = this.#written.map(({ oneOf: _one, anyOf: _any, description: _text, title: _title, ...own }) => own);
    return branches.map(
      ({ schema, node }) => new Shape(this.#model, node, [...document.withMerged([schema]), ...shared]),
    );
  }

  /** What the field of that name holds, be it a member or an entry of a map. */
  fieldAt(key: string): Shape | undefined {
    return this.#member(key)?.shape ?? this.entries.at(-1)?.[1];
  }

  #member(name: string): Member | undefined {
    const field = this.node.object.fields.get(name);
    if (!field?.declared) return undefined;
    const shape = this.#child(field.node, ({ properties = {} }) => getOwn(properties, name) as Schema | undefined);
    return { name, isRequired: field.required, shape };
  }

  #child(node: SchemaNode, schemaIn: (part: Keywords) => Schema | undefined): Shape {
    const schemas = this.#written.map((part) => schemaIn(part) ?? true);
    return new Shape(this.#model, node, this.#model.document.withMerged(schemas));
  }
}

/** Such as `list of string`, or `integer or null`. */
export function typeOf(shape: Shape): string {
  const { namesNull } = shape.node;
  const held = shape.items?.type;
  const named = shape.types.map((type) => (type !== 'array' ? type : held ? `list of ${held}` : 'list'));
  const unnamed = shape.branches.length > 0 ? 'one of' : shape.choices ? 'choice' : namesNull ? [] : 'any';
  return [named.length > 0 ? named : unnamed, namesNull ? 'null' : []].flat().join(' or ');
}

/** What a value must keep to, and its marks, each in a few words. */
export function limitsOf(shape: Shape): string[] {
  const keywords: JsonObject = shape.keywords;
  const limits = Object.entries(LIMITS)
    .filter(([keyword]) => keywords[keyword] !== undefined && keywords[keyword] !== false)
    .map(([keyword, words]) => words.replace('%', () => plain(keywords[keyword])));
  if ('default' in keywords) limits.push(`default ${writeExactly(keywords.default)}`);
  if (shape.node.traits.secret) limits.push('secret');
  return [...new Set(limits)];
}

export function choicesOf({ choices = [] }: Shape): string {
  const shown = choices.slice(0, CHOICES_SHOWN).map((choice) => writeExactly(choice));
  return [...shown, ...(choices.length > CHOICES_SHOWN ? [`${choices.length - CHOICES_SHOWN} more`] : [])].join(' | ');
}

/** The field whose fixed value tells a branch from the others. */
export function tagOf(branch: Shape, branches: Shape[]): { name: string; value: unknown } | undefined {
  const fixedIn = ({ members }: Shape): { name: string; value: unknown }[] =>
    members.flatMap(({ name, shape: { choices } }) => (choices?.length === 1 ? { name, value: choices[0] } : []));
  const isShared = ({ name, value }: { name: string; value: unknown }): boolean =>
    branches.every((other) => fixedIn(other).some((fixed) => fixed.name === name && fixed.value === value));
  return fixedIn(branch).find((fixed) => !isShared(fixed));
}

export function branchName(branch: Shape, index: number, branches: Shape[]): string {
  const tag = tagOf(branch, branches);
  if (tag) return `${tag.name}: ${plain(tag.value)}`;
  return branch.keywords.title ?? (choicesOf(branch) || `${index + 1}: ${typeOf(branch)}`);
}

/** A value as it is typed: a string without its quotes. */
export function plain(value: unknown): string {
  return typeof value === 'string' ? value : writeExactly(value);
}

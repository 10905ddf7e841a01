// A schema as a person needs it: references followed, `allOf` merged, and "or null" taken out of unions.
// Parts are read only when they are asked for, so a recursive or huge schema costs only what is in view.
// It guides the eye and the hand, and decides nothing: the host judges every payload.
import { pointerKeys } from '../../common/pointer.ts';
import { fieldOf, type Fields, hasFields } from '../api/json.ts';
import { tagOf } from './values.ts';

export interface Member {
  name: string;
  isRequired: boolean;
  shape: Shape;
}

export class Shape {
  /** The keywords of all its parts. The nearest part wins. */
  readonly keywords: Fields;
  readonly #root: unknown;
  readonly #parts: Fields[];

  constructor(schema: unknown, root: unknown = schema) {
    this.#root = root;
    this.#parts = partsOf(schema, root);
    this.keywords = Object.fromEntries(this.#parts.toReversed().flatMap((part) => Object.entries(part)));
  }

  get types(): string[] {
    const { type, properties, items } = this.keywords;
    if (type !== undefined) return [type as string | string[]].flat();
    return properties ? ['object'] : items ? ['array'] : [];
  }

  get isNullable(): boolean {
    return this.types.includes('null') || this.#parts.some((part) => unionOf(part).some(isNull));
  }

  /** Its one type besides null, if it has just one. */
  get type(): string | undefined {
    const types = this.types.filter((type) => type !== 'null');
    return types.length === 1 ? types[0] : undefined;
  }

  get description(): string | undefined {
    return (this.keywords.description ?? this.keywords.title) as string | undefined;
  }

  get isSecret(): boolean {
    return this.keywords['x-secret'] === true || this.keywords.writeOnly === true;
  }

  get choices(): unknown[] | undefined {
    return 'const' in this.keywords ? [this.keywords.const] : (this.keywords.enum as unknown[] | undefined);
  }

  get members(): Member[] {
    const required = new Set(this.#parts.flatMap((part) => (part.required as string[] | undefined) ?? []));
    const declared = this.#parts.flatMap(({ properties }) => (hasFields(properties) ? Object.entries(properties) : []));
    return [...Map.groupBy(declared, ([name]) => name)].map(([name, entries]) => ({
      name,
      isRequired: required.has(name),
      shape: this.#child({ allOf: entries.map(([, schema]) => schema) }),
    }));
  }

  /** What an array holds, after any positions of its own. */
  get items(): Shape | undefined {
    return hasFields(this.keywords.items) ? this.#child(this.keywords.items) : undefined;
  }

  get positions(): Shape[] {
    return ((this.keywords.prefixItems ?? []) as unknown[]).map((schema) => this.#child(schema));
  }

  /** What a map holds: each pattern of keys with its values, where `*` is any other key. */
  get entries(): [string, Shape][] {
    const { patternProperties = {}, additionalProperties } = this.keywords;
    const patterns = Object.entries(patternProperties as Fields);
    if (additionalProperties) patterns.push(['*', additionalProperties]);
    return patterns.map(([pattern, schema]) => [pattern, this.#child(schema)]);
  }

  /** The alternatives of a union, each with all that they share. */
  get branches(): Shape[] {
    const union = this.#parts.find((part) => alternativesOf(part).length > 1);
    const shared = this.#parts.map((part) => {
      const { $ref: _ref, allOf: _all, oneOf: _one, anyOf: _any, description: _text, title: _title, ...own } = part;
      return own;
    });
    return union ? alternativesOf(union).map((branch) => this.#child({ allOf: [branch, ...shared] })) : [];
  }

  /** What the field of that name holds, be it a member or an entry of a map. */
  fieldAt(key: string): Shape | undefined {
    return this.members.find(({ name }) => name === key)?.shape ?? this.entries.at(-1)?.[1];
  }

  #child(schema: unknown): Shape {
    return new Shape(schema, this.#root);
  }
}

function partsOf(schema: unknown, root: unknown): Fields[] {
  const parts = new Set<Fields>(hasFields(schema) ? [schema] : []);
  for (const part of parts) {
    const alternatives = alternativesOf(part);
    const included = [
      typeof part.$ref === 'string' ? targetOf(part.$ref, root) : undefined,
      ...((part.allOf ?? []) as unknown[]),
      alternatives.length === 1 ? alternatives[0] : undefined,
    ];
    for (const each of included.filter(hasFields)) parts.add(each);
  }
  return [...parts];
}

/** The host serves self-contained schemas, which refer only to their root and to its `$defs`. */
export function targetOf(reference: string, root: unknown): unknown {
  return pointerKeys(decodeURIComponent(reference.slice(1))).reduce(fieldOf, root);
}

function unionOf({ oneOf, anyOf }: Fields): unknown[] {
  return (oneOf ?? anyOf ?? []) as unknown[];
}

function alternativesOf(part: Fields): unknown[] {
  return unionOf(part).filter((branch) => !isNull(branch));
}

function isNull(schema: unknown): boolean {
  return fieldOf(schema, 'type') === 'null';
}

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

/** Such as `list of string`, or `integer or null`. */
export function typeOf(shape: Shape): string {
  const held = shape.items?.type;
  const named = shape.types
    .filter((type) => type !== 'null')
    .map((type) => (type !== 'array' ? type : held ? `list of ${held}` : 'list'));
  const unnamed = shape.branches.length > 0 ? 'one of' : shape.choices ? 'choice' : shape.isNullable ? [] : 'any';
  return [named.length > 0 ? named : unnamed, shape.isNullable ? 'null' : []].flat().join(' or ');
}

/** What a value must keep to, and its marks, each in a few words. */
export function limitsOf({ keywords, isSecret }: Shape): string[] {
  const limits = Object.entries(LIMITS)
    .filter(([keyword]) => keywords[keyword] !== undefined && keywords[keyword] !== false)
    .map(([keyword, words]) => words.replace('%', () => plain(keywords[keyword])));
  if ('default' in keywords) limits.push(`default ${JSON.stringify(keywords.default)}`);
  if (isSecret) limits.push('secret');
  return [...new Set(limits)];
}

export function choicesOf({ choices = [] }: Shape): string {
  const shown = choices.slice(0, CHOICES_SHOWN).map((choice) => JSON.stringify(choice));
  return [...shown, ...(choices.length > CHOICES_SHOWN ? [`${choices.length - CHOICES_SHOWN} more`] : [])].join(' | ');
}

export function branchName(branch: Shape, index: number, branches: Shape[]): string {
  const tag = tagOf(branch, branches);
  if (tag) return `${tag.name}: ${plain(tag.value)}`;
  return (branch.keywords.title as string | undefined) ?? (choicesOf(branch) || `${index + 1}: ${typeOf(branch)}`);
}

/** A value as it is typed: a string without its quotes. */
export function plain(value: unknown): string {
  return typeof value === 'string' ? value : (JSON.stringify(value) ?? '');
}

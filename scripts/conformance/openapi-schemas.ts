// What the schemas of a raw document declare about an answer. None of the gateway's code, or of Riser's model, is used.
import { remember } from '../../src/common/memo.ts';
import { follow, type Raw, targetOf } from './openapi-requests.ts';

/** One way to fit a schema: the schemas that then apply together, with no `$ref`, `allOf` or union left to follow. */
export type Variant = readonly Raw[];

/** What may stand at one place of an answer. */
export type Shape = readonly Variant[];

export type Key = string | number;

const ANYTHING: Shape = [[]];
const NULL: Variant = [{ type: 'null' }];

export class RawSchemas {
  readonly #document: Raw;
  readonly #shapes = new Map<Raw, Shape>();
  readonly #members = new WeakMap<Variant, Map<Key, Shape>>();

  constructor(document: Raw) {
    this.#document = document;
  }

  shapeOf(schema: Raw): Shape {
    if (!isRecord(schema)) return ANYTHING;
    return remember(this.#shapes, schema, () => this.#expand(schema, false));
  }

  /** The shape of a field or an item. It is empty if no variant declares one. */
  memberOf(shape: Shape, key: Key): Shape {
    return shape.flatMap((variant) => {
      const members = remember(this.#members, variant, () => new Map<Key, Shape>());
      return remember(members, key, () => this.#memberIn(variant, key));
    });
  }

  /** The variants that a value is meant as: those of its type, and among them those whose tag and constants it has. */
  meantBy(shape: Shape, value: Raw): Shape {
    const typed = shape.filter((variant) => hasType(variant, value));
    if (typed.length < 2 || !isRecord(value)) return typed;
    const tagged = typed.filter((variant) => this.hasListed(variant, value, tagsOf(variant)));
    const exact = tagged.filter((variant) => this.hasListed(variant, value, Object.keys(value), 1));
    return [exact, tagged].find((variants) => variants.length > 0) ?? typed;
  }

  /** False if one of these fields lists its values, `most` or fewer, and an object has another. */
  hasListed(variant: Variant, value: Raw, names: string[], most = Infinity): boolean {
    return names.every((name) => {
      const given = value[name];
      if (given === undefined || typeof given === 'object') return true;
      const lists = this.memberOf([variant], name)
        .filter((each) => typesOf(each)[0] !== 'null')
        .map(valuesOf);
      return lists.length === 0 || lists.some((list) => !list || list.length > most || list.includes(given));
    });
  }

  #memberIn(variant: Variant, key: Key): Shape {
    const member = allOf(this.#schemasAt(variant, key).map((schema) => this.shapeOf(schema)));
    const isDeclared = typeof key === 'number' || fieldsOf(variant).includes(key) || takesAnyKey(variant);
    return isDeclared && !member.some((each) => each.some((part) => part.writeOnly)) ? member : [];
  }

  #schemasAt(variant: Variant, key: Key): Raw[] {
    if (typeof key === 'number') return variant.map((part) => part.prefixItems?.[key] ?? part.items);
    const named = variant.flatMap(({ properties = {} }) => (Object.hasOwn(properties, key) ? [properties[key]] : []));
    return named.length > 0 ? named : variant.map((part) => part.additionalProperties);
  }

  /** A schema that another extends does not stand for its own subtypes. */
  #expand(schema: Raw, isExtended: boolean): Shape {
    if (!isRecord(schema)) return ANYTHING;
    const unions = [schema.oneOf, schema.anyOf].filter(Boolean);
    const isBase = tagOf(schema) !== undefined && unions.length === 0 && !isExtended;
    const shape = allOf([
      [[schema]],
      schema.$ref ? this.#expand(targetOf(this.#document, schema.$ref), isExtended) : ANYTHING,
      ...(schema.allOf ?? []).map((part: Raw) => this.#expand(part, isExtended || schema.allOf.length > 1)),
      ...unions.map((union: Raw[]) => union.flatMap((branch) => this.#branch(schema, branch))),
    ]);
    const subtypes = isBase ? this.#subtypesOf(schema).flatMap((subtype) => this.#branch(schema, subtype, true)) : [];
    return [...shape, ...subtypes, ...(schema.nullable || schema['x-nullable'] ? [NULL] : [])];
  }

  /** Where a branch does not list the values of its tag, they are the keys that map to it, or else its name. */
  #branch(parent: Raw, branch: Raw, isSubtype = false): Shape {
    const shape = isSubtype ? this.#expand(branch, true) : this.shapeOf(branch);
    const tag = tagOf(parent);
    if (tag === undefined || !branch.$ref) return shape;
    const name = branch.$ref.split('/').at(-1);
    const mapped = Object.entries(parent.discriminator.mapping ?? {}).filter(
      ([, to]) => to === branch.$ref || to === name,
    );
    const tagged = { properties: { [tag]: { enum: mapped.length > 0 ? mapped.map(([key]) => key) : [name] } } };
    return shape.map((variant) => (this.memberOf([variant], tag).some(valuesOf) ? variant : [...variant, tagged]));
  }

  #subtypesOf(base: Raw): Raw[] {
    const [prefix, named] = this.#document.definitions
      ? ['#/definitions/', this.#document.definitions]
      : ['#/components/schemas/', this.#document.components?.schemas ?? {}];
    const extendsBase = (schema: Raw): boolean =>
      (schema.allOf ?? [])
        .map((part: Raw) => follow(this.#document, part))
        .some((part: Raw) => part === base || extendsBase(part));
    return Object.keys(named).flatMap((name) => (extendsBase(named[name]) ? [{ $ref: prefix + name }] : []));
  }
}

function allOf(shapes: readonly Shape[]): Shape {
  const product = shapes.reduce((left, right) => left.flatMap((a) => right.map((b) => [...a, ...b])), ANYTHING);
  return product.filter((variant) => typesOf(variant).length > 0);
}

function tagOf({ discriminator }: Raw): string | undefined {
  return discriminator?.propertyName ?? discriminator;
}

export function tagsOf(variant: Variant): string[] {
  return variant.flatMap((part) => tagOf(part) ?? []);
}

export function fieldsOf(variant: Variant): string[] {
  return [...new Set(variant.flatMap(({ properties = {} }) => Object.keys(properties)))];
}

export function requiredIn(variant: Variant): string[] {
  return variant.flatMap(({ required }) => (Array.isArray(required) ? required : []));
}

function takesAnyKey(variant: Variant): boolean {
  return variant.some((part) => part.additionalProperties) || variant.every((part) => !part.properties);
}

export function valuesOf(variant: Variant): Raw[] | undefined {
  return variant.map((part) => ('const' in part ? [part.const] : part.enum)).find(Boolean);
}

const TYPES = ['object', 'string', 'array', 'number', 'integer', 'boolean', 'null'];

const typesByVariant = new WeakMap<Variant, string[]>();

export function typesOf(variant: Variant): string[] {
  const admits = (name: string): boolean =>
    variant.every(({ type = name }) =>
      [type].flat().some((each) => each === name || (each === 'number' && name === 'integer')),
    );
  return remember(typesByVariant, variant, () => TYPES.filter(admits));
}

export function hasType(variant: Variant, value: Raw): boolean {
  if (value === null)
    return typesOf(variant).includes('null') || variant.some((part) => part.nullable || part['x-nullable']);
  const isInteger = typeof value === 'bigint' || Number.isInteger(value);
  return typesOf(variant).includes(isInteger ? 'integer' : Array.isArray(value) ? 'array' : typeof value);
}

export function isRecord(value: Raw): boolean {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function membersOf(value: Raw): [Key, Raw][] {
  if (Array.isArray(value)) return [...value.entries()];
  return isRecord(value) ? Object.entries(value) : [];
}

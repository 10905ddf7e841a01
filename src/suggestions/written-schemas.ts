// Follows a payload's path through schemas as they are written. The model merges a position's parts, and so cannot say
// which of them a new field belongs in.
import { fieldOf, isObject, type JsonObject } from '../common/json.ts';
import { childPointer, pointerKeys, valueAt } from '../common/pointer.ts';
import { type Located, placeIn, type References, tagValuesIn } from '../schema/reading/references.ts';
import { ignoresRefSiblings } from '../schema/reading/vocabulary.ts';

export function memberOf(place: Located, key: string | number): Located {
  const { value } = place;
  return placeIn(place, key, Array.isArray(value) ? value[Number(key)] : fieldOf(value, String(key)));
}

export function membersOf(place: Located): Located[] {
  const { value } = place;
  return typeof value === 'object' && value !== null ? Object.keys(value).map((key) => memberOf(place, key)) : [];
}

/** The keywords that count. In older dialects, those beside a `$ref` do not. */
export function keywordsOf({ value, dialect }: Located): JsonObject {
  if (!isObject(value)) return {};
  return '$ref' in value && ignoresRefSiblings(dialect) ? { $ref: value.$ref } : value;
}

export class WrittenSchemas {
  readonly #references: References;

  constructor(references: References) {
    this.#references = references;
  }

  /** The schemas that are written for the value at a path, in which `*` is any item of a list or any key of a map. */
  at(start: Located, keys: readonly string[]): Located[] {
    return keys.reduce(
      (places, key) => distinct(this.allOver(places, true).flatMap((part) => childrenOf(part, key))),
      [start],
    );
  }

  /** A schema with all that always apply with it. */
  partsOf(schema: Located): Located[] {
    return this.#reached([schema], (part) => this.#included(part));
  }

  /** These schemas with all that apply with them, if only sometimes. */
  allOver(schemas: readonly Located[], withSubtypes = false): Located[] {
    return this.#reached(schemas, (part) => [
      ...this.#included(part),
      ...branchesOf(part),
      ...under(part, 'then', 'else'),
      ...(withSubtypes ? this.#subtypesOf(part) : []),
    ]);
  }

  /** `homesOf` in the subtype or the branch that a value of the tag picks. Undefined if none plainly has that value. */
  homesUnder(tag: string, name: string, schema: Located): Located[] | undefined {
    const all = this.allOver([schema], true);
    const shared = new Set(this.partsOf(schema).map(({ value }) => value));
    const mapped = all.flatMap((part) => valueAt(keywordsOf(part), childPointer('/discriminator/mapping', tag)) ?? []);
    const isNamed = (part: Located, given: unknown): boolean =>
      pointerKeys(part.pointer).at(-1) === given || this.#resolved(given, schema)[0]?.value === part.value;
    const isFixedTo = (field: Located): boolean =>
      this.partsOf(field).some((part) => String(keywordsOf(part).const ?? keywordsOf(part).enum) === tag);
    const tests: ((part: Located) => boolean)[] = [
      (part) => mapped.some((target) => isNamed(part, target)),
      (part) => tagValuesIn(keywordsOf(part)).map(String).includes(tag),
      (part) => under(part, 'properties').flatMap(membersOf).some(isFixedTo),
      (part) => isNamed(part, tag),
    ];
    const branch = tests.map((test) => all.find(test)).find(Boolean);
    if (!branch) return undefined;
    // A subtype that only names its base has no `properties` yet.
    return this.homesOf(name, branch).map((home) => (shared.has(home.value) ? branch : home));
  }

  /**
   * The schemas whose `properties` get a field that `schema` lacks: the most specific one that has fields, or one for
   * each branch of a union, since it is not known which branch it was.
   */
  homesOf(name: string, schema: Located, seen = new Set<unknown>()): Located[] {
    // A parent may list the subtypes that include it.
    if (seen.has(schema.value)) return [];
    seen.add(schema.value);
    if (this.partsOf(schema).some((part) => fieldOf(keywordsOf(part).properties, name) !== undefined)) return [];
    const place = this.#references.enter(schema);
    if (listsFields(place)) return [place];
    const included = this.#included(place).filter((part) => this.allOver([part]).some(listsFields));
    const home = included.length === 1 ? included[0] : included.findLast(listsFields);
    if (home && !isBase(home, included, place)) return this.homesOf(name, home, seen);
    if (included.length > 0) return [place];
    return distinct(branchesOf(place).flatMap((branch) => this.homesOf(name, branch, seen)));
  }

  #reached(starts: readonly Located[], next: (part: Located) => Located[]): Located[] {
    const found = new Map<unknown, Located>();
    const pending = [...starts];
    for (const outer of pending) {
      if (!isObject(outer.value) || found.has(outer.value)) continue;
      const place = this.#references.enter(outer);
      found.set(place.value, place);
      pending.push(...next(place));
    }
    return [...found.values()];
  }

  /** By `$ref`, by `allOf`, or as the X of "X or null". */
  #included(place: Located): Located[] {
    const referred = this.#resolved(keywordsOf(place).$ref, place);
    const branches = branchesOf(place);
    return [...referred, ...under(place, 'allOf').flatMap(membersOf), ...(branches.length === 1 ? branches : [])];
  }

  /** In OpenAPI, a schema with a `discriminator` stands for those that it maps, and those that inherit from it. */
  #subtypesOf(place: Located): Located[] {
    const { discriminator } = keywordsOf(place);
    if (discriminator === undefined) return [];
    const { root } = this.#references;
    const named = ['/components/schemas', '/definitions'].flatMap((pointer) =>
      membersOf({ ...root, pointer, value: valueAt(root.value, pointer) }),
    );
    const mapped = membersOf(memberOf(memberOf(place, 'discriminator'), 'mapping'));
    return [
      ...named.filter((schema) => this.partsOf(schema).some(({ value }) => value === place.value)),
      ...mapped.flatMap(({ value }) => this.#resolved(value, place)),
    ];
  }

  #resolved(reference: unknown, from: Located): Located[] {
    try {
      return typeof reference === 'string' ? [this.#references.resolve(reference, from)] : [];
    } catch {
      // The source has changed since it was served, or this is a name in a mapping.
      return [];
    }
  }
}

function distinct(places: readonly Located[]): Located[] {
  return [...new Map(places.map((place) => [place.value, place])).values()];
}

function under(place: Located, ...keywords: string[]): Located[] {
  return keywords.filter((keyword) => keyword in keywordsOf(place)).map((keyword) => memberOf(place, keyword));
}

/** Without those that admit only null. */
export function branchesOf(place: Located): Located[] {
  const branches = under(place, 'anyOf', 'oneOf').flatMap(membersOf);
  return branches.filter(({ value }) => String(fieldOf(value, 'type')) !== 'null');
}

/** An object with neither keyword keeps all its keys, and `properties` would end that. */
function listsFields(place: Located): boolean {
  const { properties, additionalProperties } = keywordsOf(place);
  return properties !== undefined || additionalProperties === false;
}

/** One of several that a schema is composed of, and written elsewhere, so that others share it. */
function isBase(part: Located, parts: readonly Located[], whole: Located): boolean {
  return parts.length > 1 && !(part.uri === whole.uri && part.pointer.startsWith(`${whole.pointer}/allOf/`));
}

function childrenOf(part: Located, key: string): Located[] {
  const field = under(part, 'properties').map((properties) => memberOf(properties, key));
  if (field[0]?.value !== undefined) return field;
  if (key !== '*' && !/^\d+$/.test(key)) return [];
  const lists = under(part, 'prefixItems', 'items', 'additionalItems');
  const tuple = lists.find(({ value }) => Array.isArray(value));
  const rest = lists.filter((each) => each !== tuple);
  const leading = tuple ? membersOf(tuple) : [];
  if (key !== '*') return leading[Number(key)] ? [leading[Number(key)]!] : rest;
  const values = under(part, 'additionalProperties', 'unevaluatedProperties');
  return [...leading, ...rest, ...values, ...under(part, 'patternProperties').flatMap(membersOf)];
}

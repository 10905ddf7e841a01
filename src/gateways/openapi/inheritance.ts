// Has a reference to a base read as the base or one of its subtypes. That takes one of these forms:
//
// - `tagged`: a union whose tag picks the subtype. An answer is read so, with its values converted, and an unknown tag
//   is a mismatch.
// - `pooled`: the base, and `anyOf: [true, ...subtypes]`, which refuses nothing and keeps the fields of every subtype.
//   A request is read so: documents often fail to say which values of the tag a service takes, and the service checks
//   the rest. So is an answer where other schemas describe the same value.
// - `open`: the base, with all other fields kept. It is for when a subtype cannot be read, or the subtypes are too large.
//
// Each allows what the base alone does, and loses nothing that the base keeps. `x-subtypes` tells the gate so.
import { canonical, isObject, type JsonObject } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import type { Located } from '../../schema/reading/references.ts';
import { branchesOf, discriminatorOf, type Family, Hierarchy, type Member, type Schemas, tagOf } from './hierarchy.ts';

export type Form = 'tagged' | 'pooled' | 'open';

const SCALARS: ReadonlySet<unknown> = new Set(['string', 'integer', 'number', 'boolean']);
const OPENINGS = ['additionalProperties', 'unevaluatedProperties', 'patternProperties'];
const SUBTYPES = { 'x-subtypes': true };
const DEFAULT_BRANCH = { 'x-default-branch': true };

export class Inheritance {
  /** The schemas that are made here, for the reader to find at `home`. */
  readonly made: JsonObject[] = [];
  readonly #home: string;
  readonly #schemas: Schemas;
  readonly #hierarchy: Hierarchy;
  /** The made schemas and their branches. What they refer to is meant as it is written. */
  readonly #own = new Set<unknown>();
  readonly #references = { tagged: new Map(), pooled: new Map(), open: new Map() } as Record<
    Form,
    Map<JsonObject, string | undefined>
  >;

  constructor(schemas: Schemas, home: string) {
    this.#schemas = schemas;
    this.#home = home;
    this.#hierarchy = new Hierarchy(schemas);
  }

  /** What to read in the place of a schema. `wanted` is the form for a value that no other schema describes. */
  rewrite(place: Located, around: readonly Located[], wanted: Form): unknown {
    const { value } = place;
    if (!isObject(value) || this.#own.has(value)) return value;
    if (!(value.$ref ?? value.allOf ?? value.oneOf ?? value.anyOf ?? value.discriminator)) return value;
    if (around.length > 0 && this.#hierarchy.basesOf(value).length > 0) {
      const isInline = this.#hierarchy.isBase(value) || this.#hierarchy.isNamed(value);
      const target = typeof value.$ref === 'string' ? this.#schemas.targetOf(value.$ref) : undefined;
      const form = (isInline || target) && this.#formAt(place, around, wanted);
      const inline = form && isInline && this.#referenceTo(value, value, form);
      if (inline) return { $ref: inline };
      const isType = target && (this.#hierarchy.isNamed(target) || this.#hierarchy.isBase(target));
      const $ref = form && isType && this.#referenceTo(target, { $ref: value.$ref }, form);
      if ($ref) return { ...value, $ref };
    }
    if (this.#hierarchy.listsItsHeirs(value))
      return { ...value, oneOf: undefined, anyOf: undefined, discriminator: undefined };
    return this.#withDefaultBranch(value);
  }

  /** Undefined where a schema inherits from the base, and does not hold a value of it. */
  #formAt(place: Located, around: readonly Located[], wanted: Form): Form | undefined {
    let [outer, depth] = [place, around.length];
    while (depth > 0 && /\/allOf\/\d+$/.test(outer.pointer)) outer = around[--depth] as Located;
    const holder = around[depth - 1]?.value as JsonObject | undefined;
    const isBranch = holder !== undefined && /\/(?:anyOf|oneOf)\/\d+$/.test(outer.pointer);
    if (this.#own.has(outer.value) || (isBranch && this.#own.has(holder))) return undefined;
    if (outer !== place && this.#hierarchy.isNamed(outer.value)) return undefined;

    const bases = this.#hierarchy.basesOf(place.value as JsonObject);
    if (isBranch && tagOf(holder) !== undefined && bases.every((base) => tagOf(base) === tagOf(holder)))
      return undefined;
    const hasRivals = isBranch && (branchesOf(holder) ?? []).filter((each) => Object(each).type !== 'null').length > 1;
    const inherited = this.#schemas.partsOf(this.#schemas.targetOf(String(Object(place.value).$ref)) ?? place.value);
    const hasMore = this.#schemas.partsOf(outer.value).some((part) => !inherited.includes(part) && givesShape(part));
    return wanted === 'tagged' && (hasRivals || hasMore) ? 'pooled' : wanted;
  }

  /** `use` stands for `schema` as it is written. Undefined if there is nothing to add to it. */
  #referenceTo(schema: JsonObject, use: JsonObject, form: Form): string | undefined {
    return remember(this.#references[form], schema, () => {
      const added = this.#additionTo(schema, form);
      if (!added) return undefined;
      const name = `Any${this.#hierarchy.nameOf(schema).replace(/[^\w.-]/g, '_')}`;
      const index = this.made.push({ [name]: this.#made({ allOf: [use], ...added }) }) - 1;
      return `${this.#home}/${index}/${name}`;
    });
  }

  #additionTo(schema: JsonObject, form: Form): JsonObject | undefined {
    const family = this.#familyFor(schema);
    const { base, tag, members, isListed } = family;
    const parts = this.#schemas.partsOf(schema);
    const isRecord = parts.some(({ properties }) => isObject(properties));
    // A tag that only the discriminator names must not be dropped.
    const lacksTag = isRecord && tag !== undefined && this.#hierarchy.fieldIn(parts, tag).length === 0;
    const declared = lacksTag ? { properties: { [tag]: {} } } : undefined;
    if (members.every((member) => member.schema === base)) return declared;
    if (form === 'open') return { additionalProperties: true, ...SUBTYPES };

    if (isListed) {
      const isTagged = members.length > 1 && members.every(({ values }) => values.length > 0);
      return { ...declared, ...(isTagged ? this.#tagged(family) : { anyOf: this.#branches(members, tag) }) };
    }
    const isPlain =
      isRecord && !parts.some(hasBranches) && members.filter(({ values }) => values.length > 0).length > 1;
    const addsFields = parts.some((part) => givesShape(part) && !this.#schemas.partsOf(base).includes(part));
    return {
      ...declared,
      ...(form === 'tagged' && isPlain && !addsFields ? this.#tagged(family) : this.#pooled(family)),
      ...SUBTYPES,
    };
  }

  /**
   * A schema that inherits from a base need not be one of its subtypes. If it adds no field, or the others have values
   * of the tag and it has none, it is the base with something more, such as a description or an id.
   */
  #familyFor(schema: JsonObject): Family {
    const hierarchy = this.#hierarchy;
    const family = hierarchy.familyOf(schema);
    const own = hierarchy.ownPartsOf(schema);
    if (family.members.length > 1 || own.some((part) => hierarchy.isBase(part)) || hierarchy.hasGivenValue(schema))
      return family;
    const parents = this.#schemas
      .partsOf(schema)
      .filter((part) => !own.includes(part) && hierarchy.basesOf(part).length > 0);
    const parent = parents.find((part) => hierarchy.isNamed(part) && part.$ref === undefined);
    const larger = parent && hierarchy.familyOf(parent);
    if (!larger || (larger.isListed && own.some((part) => part.allOf))) return family;
    const othersHaveValues = larger.members.some((member) => hierarchy.hasGivenValue(member.schema));
    return othersHaveValues || !own.some(givesShape) ? larger : family;
  }

  #pooled({ base, tag, members }: Family, chosen = members): JsonObject {
    const subtypes = chosen.filter(({ schema }) => schema !== base);
    return subtypes.length === 0 ? {} : { anyOf: [true, ...this.#branches(subtypes, tag)] };
  }

  #branches(members: readonly Member[], tag: string | undefined): JsonObject[] {
    return members.map(({ use, values }) =>
      this.#made({
        allOf: [use],
        ...(tag !== undefined && values.length > 0 && { properties: { [tag]: { enum: values } } }),
      }),
    );
  }

  #tagged(family: Family): JsonObject {
    const { base, members, fallback, unclaimed, isListed } = family;
    const tag = family.tag as string;
    const parts = this.#schemas.partsOf(base);
    const withTag = (field: unknown, rest: JsonObject): JsonObject =>
      this.#made({ ...rest, properties: { [tag]: field } });
    // `const`, since the `enum` of a branch would be cut down to what its base lists.
    const anyOf = members.flatMap((member) =>
      member.values.map((value) => withTag({ const: value }, this.#subtype(member, family, value))),
    );
    if (!isListed) {
      const unnamed = members.filter(({ schema }) => !this.#hierarchy.hasGivenValue(schema));
      anyOf.push(...unclaimed.map((value) => withTag({ const: value }, this.#pooled(family, unnamed))));
    }
    if (fallback) {
      anyOf.push(this.#made({ ...this.#subtype(fallback, family), ...DEFAULT_BRANCH }));
    } else if (!requires(parts, tag)) {
      const any = isListed
        ? { anyOf: this.#branches(members, undefined) }
        : this.#pooled({ ...family, tag: undefined });
      anyOf.push(withTag(false, { ...any, ...DEFAULT_BRANCH }));
    }
    const refusesNull = parts.some((part) => part.type === 'object' && !part.nullable && !part['x-nullable']);
    return { anyOf: refusesNull ? anyOf : [...anyOf, { type: 'null' }], discriminator: { propertyName: tag } };
  }

  /** What applies once the tag has picked a member, which may have a tag of its own. */
  #subtype({ schema, use }: Member, family: Family, value?: unknown): JsonObject {
    if (schema === family.base) return {};
    const inner = this.#hierarchy.familyOf(schema);
    const hasOwnTag = inner.tag !== family.tag && inner.members.length > 1;
    if (!this.#fitsBase(schema, family, value)) {
      const members = hasOwnTag ? inner.members : [];
      return { anyOf: [true, use, ...this.#branches(members, undefined)] };
    }
    return { allOf: [hasOwnTag ? { $ref: this.#referenceTo(schema, use, 'tagged') } : use] };
  }

  /** False if a subtype would drop what the base keeps, as by naming the fields of a free-form object, or refuse its tag. */
  #fitsBase(schema: JsonObject, { base, tag = '', isListed }: Family, value: unknown): boolean {
    const inherited = this.#schemas.partsOf(base);
    const parts = this.#schemas.partsOf(schema);
    const added = parts.filter((part) => !inherited.includes(part));
    const tags = this.#hierarchy.fieldIn(parts, tag);
    if (value !== undefined && tags.some((field) => 'const' in field && field.const !== value)) return false;
    if (added.some((part) => hasBranches(part) && !this.#hierarchy.listsItsHeirs(part))) return false;
    if (isListed) return true;

    const isOpen = inherited.some((part) => OPENINGS.some((keyword) => part[keyword]));
    return added.flatMap(fieldsOf).every(([name, field]) => {
      if (name === tag || this.#schemas.partsOf(field).some(({ type }) => SCALARS.has(type))) return true;
      const earlier = inherited.flatMap(fieldsOf).filter(([other]) => other === name);
      return earlier.length === 0
        ? !isOpen && !requires(inherited, name)
        : earlier.some(([, other]) => canonical(other) === canonical(field));
    });
  }

  /** Marks the branch that the `defaultMapping` of a union names, which need not be listed. */
  #withDefaultBranch(schema: JsonObject): JsonObject {
    const branches = branchesOf(schema);
    const target = branches && this.#hierarchy.mapped(discriminatorOf(schema).defaultMapping);
    if (!branches || !target) return schema;
    const others = branches.filter((branch) => this.#hierarchy.mapped(Object(branch).$ref) !== target);
    const fallback = this.#made({ allOf: [this.#hierarchy.useOf(target)], ...DEFAULT_BRANCH });
    return { ...schema, [branches === schema.oneOf ? 'oneOf' : 'anyOf']: [...others, fallback] };
  }

  #made(schema: JsonObject): JsonObject {
    this.#own.add(schema);
    return schema;
  }
}

function fieldsOf({ properties }: JsonObject): [string, unknown][] {
  return isObject(properties) ? Object.entries(properties) : [];
}

function requires(parts: readonly JsonObject[], name: string): boolean {
  return parts.some(({ required }) => Array.isArray(required) && required.includes(name));
}

function hasBranches(part: JsonObject): boolean {
  return branchesOf(part) !== undefined || 'if' in part;
}

function givesShape(part: JsonObject): boolean {
  return fieldsOf(part).length > 0 || hasBranches(part) || OPENINGS.some((keyword) => part[keyword]);
}

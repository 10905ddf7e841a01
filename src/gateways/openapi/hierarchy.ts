// Finds what inherits from what in a document. JSON Schema leads from a subtype to its base, through `allOf`; nothing
// but a `discriminator` on the base says that a value of the base may be one of its subtypes.
import { posix } from 'node:path';
import { getOwn, isObject, type JsonObject } from '../../common/json.ts';
import { lazy, remember } from '../../common/memo.ts';
import { childPointer, valueAt } from '../../common/pointer.ts';
import { tagValuesIn } from '../../schema/reading/references.ts';

const SCHEMA_FOLDERS = ['/components/schemas', '/definitions', '/$defs'];
const SCHEMA_SIGNS = ['allOf', 'anyOf', 'oneOf', 'properties', 'discriminator', '$ref'];

/** What the search needs of a document. */
export interface Schemas {
  /** Each file by its URI, the document's own first. */
  readonly contents: ReadonlyMap<string, unknown>;
  /** Undefined for a reference that leads nowhere. */
  targetOf(reference: string): JsonObject | undefined;
  partsOf(schema: unknown): readonly JsonObject[];
}

/** A schema that a value may be of. */
export interface Member {
  readonly schema: JsonObject;
  /** A reference to it, or the schema itself if it has no place of its own. */
  readonly use: JsonObject;
  /** The values of the tag that pick it. */
  readonly values: unknown[];
}

export interface Family {
  readonly base: JsonObject;
  /** Undefined for a base that lists its subtypes and has no `discriminator`. */
  readonly tag: string | undefined;
  /** The base lists its subtypes under `oneOf` or `anyOf`, so a value is of one of them. */
  readonly isListed: boolean;
  /** The base first, unless it is abstract. */
  readonly members: readonly Member[];
  /** What `defaultMapping` names. */
  readonly fallback: Member | undefined;
  /** Values in the tag's `enum` that pick no member. */
  readonly unclaimed: readonly unknown[];
}

interface Entry {
  readonly reference: string;
  readonly names: string[];
}

export class Hierarchy {
  readonly #schemas: Schemas;
  readonly #named = lazy(() => this.#findNamed());
  readonly #heirs = lazy(() => this.#findHeirs());
  readonly #bases = new Map<JsonObject, JsonObject[]>();
  readonly #circular = new Map<JsonObject, boolean>();
  readonly #families = new Map<JsonObject, Family>();

  constructor(schemas: Schemas) {
    this.#schemas = schemas;
  }

  /** Whether it is a component, a file or the target of a mapping, and not written where it is used. */
  isNamed(schema: unknown): boolean {
    return this.#named().has(schema as JsonObject);
  }

  nameOf(schema: JsonObject): string {
    return this.#named().get(schema)?.names[0] ?? '';
  }

  /** The parts of a schema that make it a base or a subtype, nearest first. */
  basesOf(schema: JsonObject): JsonObject[] {
    return remember(this.#bases, schema, () => this.#schemas.partsOf(schema).filter((part) => this.isBase(part)));
  }

  /** Beside a `oneOf` that does not lead back, a discriminator only picks among its branches. */
  isBase(schema: JsonObject): boolean {
    return branchesOf(schema) ? this.listsItsHeirs(schema) : tagOf(schema) !== undefined;
  }

  /** Whether a branch of its union includes it again, which as plain JSON Schema would never end. */
  listsItsHeirs(schema: JsonObject): boolean {
    if (!branchesOf(schema)) return false;
    return remember(this.#circular, schema, () => {
      const reached = new Set(branchesOf(schema));
      for (const branch of reached) {
        const parts = this.#schemas.partsOf(branch);
        if (parts.includes(schema)) return true;
        // The union of a base that a branch inherits from is that base's own affair.
        const inner = parts.filter((part) => part === branch || part === this.#resolved(branch));
        for (const next of inner.flatMap((part) => branchesOf(part) ?? [])) reached.add(next);
      }
      return false;
    });
  }

  /** The schema that a mapping means by a name or a reference. */
  mapped(target: unknown): JsonObject | undefined {
    if (typeof target !== 'string') return undefined;
    if (/[#/]/.test(target)) return this.#resolved({ $ref: target });
    return this.#heirs().byName.get(target);
  }

  /** What stands for a schema where it is a branch. */
  useOf(schema: JsonObject): JsonObject {
    const entry = this.#named().get(schema);
    return entry ? { $ref: entry.reference } : schema;
  }

  /** The parts that a schema writes itself, and does not inherit. */
  ownPartsOf(schema: JsonObject): JsonObject[] {
    const parts = new Set([schema]);
    for (const { allOf } of parts) {
      for (const part of Array.isArray(allOf) ? allOf : []) if (isObject(part) && !this.isNamed(part)) parts.add(part);
    }
    return [...parts];
  }

  /** A schema that has `basesOf`, with all that a value of it may be. */
  familyOf(base: JsonObject): Family {
    return remember(this.#families, base, () => {
      const bases = this.basesOf(base);
      const own = this.ownPartsOf(base).filter((part) => bases.includes(part));
      const tag = bases.map(tagOf).find((name) => name !== undefined);
      const listed = own
        .flatMap((part) => branchesOf(part) ?? [])
        .map((branch) => this.#resolved(branch))
        .filter(isObject);
      const mapped = own
        .flatMap(targetsOf)
        .map((target) => this.mapped(target))
        .filter(isObject);
      // A subtype often repeats the whole mapping of its base, with its siblings.
      const isSibling = (schema: JsonObject): boolean => this.basesOf(schema).some((each) => bases.includes(each));
      const schemas = new Set([
        ...(listed.length === 0 || mapped.includes(base) ? [base] : []),
        ...listed,
        ...(this.#heirs().byBase.get(base) ?? []),
        ...mapped.filter((schema) => !isSibling(schema)),
      ]);
      const members = [...schemas].map((schema): Member => ({ schema, use: this.useOf(schema), values: [] }));
      const unclaimed = tag === undefined ? [] : this.#assignValues(base, members, tag);
      const fallbacks = bases.filter((each) => tagOf(each) === tag).map((each) => discriminatorOf(each).defaultMapping);
      const fallback = members.find(({ schema }) => schema === this.mapped(fallbacks.find(Boolean)));
      return { base, tag, isListed: listed.length > 0, members, fallback, unclaimed };
    });
  }

  /** Whether the document says in so many words which value of a tag picks a schema. */
  hasGivenValue(schema: JsonObject): boolean {
    const bases = this.basesOf(schema);
    const isMapped = bases.flatMap(targetsOf).some((target) => this.mapped(target) === schema);
    const tag = bases.map(tagOf).find((name) => name !== undefined);
    return isMapped || (tag !== undefined && this.#ownValuesOf(schema, tag).length > 0);
  }

  /** All that applies to one field of the objects that these parts describe. */
  fieldIn(parts: readonly JsonObject[], name: string): JsonObject[] {
    return parts.flatMap(({ properties }) => this.#schemas.partsOf(isObject(properties) && getOwn(properties, name)));
  }

  /** A value goes to the first that claims it: by a mapping, by itself, or by its name. Gives the tag's other values. */
  #assignValues(base: JsonObject, members: readonly Member[], tag: string): unknown[] {
    const field = this.fieldIn(this.#schemas.partsOf(base), tag);
    const declared = field.flatMap(constantsOf);
    const isText = !field.some(({ type }) => type === 'integer' || type === 'number' || type === 'boolean');
    const bySchema = new Map(members.map((member) => [member.schema, member]));
    const claimed = new Set<string>();
    const claim = (member: Member | undefined, written: unknown): void => {
      const text = String(written);
      if (claimed.has(text) || (!isText && !/^(?:-?(?:0|[1-9]\d{0,14})|true|false)$/.test(text))) return;
      claimed.add(text);
      member?.values.push(isText && field.some(({ type }) => type) ? text : isText ? written : JSON.parse(text));
    };

    const holders = new Set([base, ...bySchema.keys()].flatMap((schema) => this.basesOf(schema)));
    for (const holder of [...holders].filter((each) => tagOf(each) === tag)) {
      for (const [value, target] of Object.entries(Object(discriminatorOf(holder).mapping) as JsonObject))
        claim(bySchema.get(this.mapped(target) as JsonObject), value);
    }
    // A subtype in the middle may list the values of those below it.
    const depthOf = ({ schema }: Member): number => this.#schemas.partsOf(schema).length;
    for (const member of members.toSorted((a, b) => depthOf(b) - depthOf(a))) {
      for (const value of this.#ownValuesOf(member.schema, tag)) claim(member, value);
    }
    for (const member of members.filter(({ values }) => values.length === 0)) {
      for (const name of this.#named().get(member.schema)?.names ?? []) {
        claim(member, declared.find((value) => folded(String(value)) === folded(name)) ?? name);
      }
    }
    return [...new Set(declared)].filter((value) => !claimed.has(String(value)));
  }

  /** The `enum` of the part that has the discriminator lists the values of the whole family. */
  #ownValuesOf(schema: JsonObject, tag: string): unknown[] {
    const parts = this.ownPartsOf(schema);
    const bases = this.basesOf(schema);
    const extended = bases.map(tagOf).find((name) => name !== undefined) === tag ? parts.flatMap(tagValuesIn) : [];
    const isFirst = bases.every((base) => tagOf(base) !== tag || parts.includes(base));
    const inherited = this.fieldIn(bases, tag).flatMap(constantsOf);
    const constants = this.fieldIn(parts, tag).flatMap(constantsOf);
    const repeatsAll =
      constants.length > 1 && inherited.length > 0 && inherited.every((each) => constants.includes(each));
    return [...extended, ...((isFirst && bases.length > 0) || repeatsAll ? [] : constants)];
  }

  /** The schema itself, or what it is only another name of. */
  #resolved(schema: unknown): JsonObject | undefined {
    const seen = new Set([schema]);
    for (const each of seen) {
      if (!isObject(each)) return undefined;
      if (typeof each.$ref !== 'string' || 'properties' in each || 'allOf' in each) return each;
      seen.add(this.#schemas.targetOf(each.$ref));
    }
    return undefined;
  }

  #findNamed(): Map<JsonObject, Entry> {
    const named = new Map<JsonObject, Entry>();
    const add = (schema: unknown, reference: string, name?: string): void => {
      const target = this.#resolved(schema);
      if (!target) return;
      // Another name of a schema is no subtype of it.
      if (schema !== target) remember(named, schema as JsonObject, () => ({ reference, names: [] }));
      const entry = remember(named, target, () => ({ reference, names: [] }));
      if (name !== undefined) entry.names.push(name);
    };
    const files: [string, JsonObject][] = [];
    for (const [index, [uri, file]] of [...this.#schemas.contents].entries()) {
      if (!isObject(file) || file instanceof Error) continue;
      const isSchema = index > 0 && SCHEMA_SIGNS.some((keyword) => keyword in file);
      if (isSchema) files.push([uri, file]);
      for (const folder of [...SCHEMA_FOLDERS, ...(index > 0 && !isSchema ? [''] : [])]) {
        for (const [name, schema] of Object.entries(Object(valueAt(file, folder)) as JsonObject))
          add(schema, `${uri}#${childPointer(folder, name).replace(/[%#]/g, encodeURIComponent)}`, name);
      }
    }
    for (const [uri, file] of files)
      add(file, uri, named.has(file) ? undefined : posix.parse(new URL(uri).pathname).name);
    for (const schema of named.keys()) {
      const references = this.#schemas.partsOf(schema).flatMap(targetsOf);
      for (const $ref of references.filter((each) => /[#/]/.test(each))) add(this.#schemas.targetOf($ref), $ref);
    }
    return named;
  }

  #findHeirs(): { byBase: Map<JsonObject, JsonObject[]>; byName: Map<string, JsonObject> } {
    const [byBase, byName] = [new Map<JsonObject, JsonObject[]>(), new Map<string, JsonObject>()];
    for (const [schema, { names }] of this.#named()) {
      if (this.#resolved(schema) !== schema) continue;
      for (const name of names) remember(byName, name, () => schema);
      for (const part of this.#schemas.partsOf(schema))
        if (part !== schema) remember(byBase, part, () => []).push(schema);
    }
    return { byBase, byName };
  }
}

export function branchesOf({ oneOf, anyOf }: JsonObject): unknown[] | undefined {
  return [oneOf, anyOf].find((list): list is unknown[] => Array.isArray(list) && list.length > 0);
}

/** OpenAPI 2.0 has only the name. */
export function discriminatorOf({ discriminator }: JsonObject): JsonObject {
  return isObject(discriminator) ? discriminator : { propertyName: discriminator };
}

export function tagOf(schema: JsonObject): string | undefined {
  const { propertyName } = discriminatorOf(schema);
  return typeof propertyName === 'string' && propertyName !== '__proto__' ? propertyName : undefined;
}

function targetsOf(schema: JsonObject): string[] {
  const { mapping, defaultMapping } = discriminatorOf(schema);
  return [...Object.values(Object(mapping) as JsonObject), defaultMapping].filter((each) => typeof each === 'string');
}

function constantsOf(field: JsonObject): unknown[] {
  const values: unknown[] = 'const' in field ? [field.const] : Array.isArray(field.enum) ? field.enum : [];
  return values.filter((value) => typeof value !== 'object');
}

function folded(name: string): string {
  return name.replace(/[\s_-]/g, '').toLowerCase();
}

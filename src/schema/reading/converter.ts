import { isJson, isObject, type JsonObject, mapLeaves, setOwn } from '../../common/json.ts';
import { MAX_PAYLOAD_DEPTH, MAX_SCHEMA_DEPTH, MAX_SUBSCHEMAS } from '../../common/limits.ts';
import { remember } from '../../common/memo.ts';
import { pointerKeys } from '../../common/pointer.ts';
import type { Schema } from '../contract.ts';
import { withOwnDigits } from '../digits.ts';
import { freshName, SCHEMA_KEYWORDS, SCHEMA_LIST_KEYWORDS, SCHEMA_MAP_KEYWORDS } from '../keywords.ts';
import { type Located, placeIn, type References, type TagHint, tagHintsOf } from './references.ts';
import { admitNull, ANNOTATIONS, ASSERTIONS, type Entry, hintAbout, refusalOf, upgrade } from './vocabulary.ts';

const LARGEST = BigInt(Number.MAX_VALUE);

/**
 * An author can fix a misspelt keyword or a bad default, and is told to. In other schemas they are dropped. One that a
 * library made of its author's code keeps its `x-` keywords, and an imported one only those that Riser knows.
 */
export type Origin = 'authored' | 'library' | 'imported';

/** `around` has the schemas that it is written in, outermost first. For the target of a reference there are none. */
export type Rewrite = (place: Located, around: readonly Located[]) => unknown;

export interface Converted {
  readonly schema: Schema;
  /** Every schema object of the result, with where it was written. They are still free to be changed. */
  readonly sources: ReadonlyMap<JsonObject, Located>;
  readonly tagHints: readonly TagHint[];
}

interface SchemaProblem {
  /** The document that has the problem, when it was read with a URI. */
  readonly uri: string | undefined;
  /** A JSON Pointer into that document. */
  readonly pointer: string;
  /** What is wrong and what to do about it. */
  readonly message: string;
}

/** A schema that Riser refuses, with every problem found in it. */
export class SchemaError extends Error {
  override readonly name = 'SchemaError';
  readonly problems: readonly SchemaProblem[];

  constructor(problems: readonly SchemaProblem[]) {
    super(problems.map(({ pointer, message }) => (pointer ? `${pointer}: ${message}` : message)).join('\n'));
    this.problems = problems;
  }
}

/** The problems found so far in reading one schema. */
export class Problems {
  readonly #found = new Map<string, SchemaProblem>();

  add({ uri, pointer }: Located, message: string): void {
    this.#found.set(JSON.stringify([uri, pointer, message]), { uri, pointer, message });
  }

  /** Adds a problem after which there is no point in reading on. */
  stop(location: Located, message: string): never {
    this.add(location, message);
    throw new SchemaError([...this.#found.values()]);
  }

  throwIfAny(): void {
    if (this.#found.size > 0) throw new SchemaError([...this.#found.values()]);
  }
}

/** Copies a schema, and all that it refers to, into one 2020-12 document. */
export class Converter {
  readonly #references: References;
  readonly #problems: Problems;
  readonly #origin: Origin;
  readonly #ignored: string | undefined;
  readonly #rewrite: Rewrite | undefined;
  /** The targets of references, by their names in the one `$defs` of the result. Converting one may add the next. */
  readonly #definitions = new Map<string, Located>();
  /** The `$ref` in the result for each target. */
  readonly #refs = new Map<string, string>();
  readonly #sources = new Map<JsonObject, Located>();
  readonly #tagHints: TagHint[] = [];
  readonly #dynamicRefs: { place: Located; keyword: string; anchor: string }[] = [];
  /** The schemas around the one being converted, outermost first. */
  readonly #around: Located[] = [];

  constructor(
    references: References,
    problems: Problems,
    { origin, ignored, rewrite }: { origin: Origin; ignored?: string; rewrite?: Rewrite },
  ) {
    this.#references = references;
    this.#problems = problems;
    this.#origin = origin;
    this.#ignored = ignored;
    this.#rewrite = rewrite;
    this.#refs.set(keyOf(references.root), '#');
  }

  convert(): Converted {
    const schema = this.#schema(this.#references.root);
    const definitions: [string, Schema][] = [];
    for (const [name, place] of this.#definitions) definitions.push([name, this.#schema(place)]);
    definitions.sort(([a], [b]) => (a < b ? -1 : 1));
    if (definitions.length > 0) Object.assign(schema, { $defs: Object.fromEntries(definitions) });
    for (const { place, keyword, anchor } of this.#dynamicRefs) {
      if ((this.#references.dynamicAnchors.get(anchor) ?? 0) < 2) continue;
      this.#problems.add(place, `"${keyword}" is not supported where several anchors compete for it; use "$ref"`);
    }
    return { schema, sources: this.#sources, tagHints: this.#tagHints };
  }

  #schema(outer: Located): Schema {
    const value = this.#rewrite ? this.#rewrite(outer, this.#around) : outer.value;
    if (typeof value === 'boolean') return value;
    if (!isObject(value)) {
      const example = JSON.stringify(typeof value === 'string' ? value : 'string');
      this.#problems.add(outer, `a schema must be an object such as { "type": ${example} }, or a boolean`);
      return true;
    }
    this.#checkLimits(outer);
    const place = this.#references.enter(outer);
    let result: JsonObject = {};
    this.#around.push(place);
    for (const entry of upgrade(withOwnDigits(value), place.dialect)) this.#keyword(entry, place, result);
    this.#around.pop();
    this.#tagHints.push(...tagHintsOf(result, { ...place, value }, this.#references));
    if (value.nullable === true || value['x-nullable'] === true) result = admitNull(result);
    this.#sources.set(result, place);
    return result;
  }

  #checkLimits(place: Located): void {
    if (this.#around.length >= MAX_SCHEMA_DEPTH) {
      const message = `the schema is nested more than ${MAX_SCHEMA_DEPTH} levels deep; flatten it`;
      this.#problems.stop(this.#around[0]!, message);
    }
    if (this.#sources.size >= MAX_SUBSCHEMAS) {
      this.#problems.stop(place, `the schema has more than ${MAX_SUBSCHEMAS} subschemas; share repeats through "$ref"`);
    }
  }

  #keyword({ keyword, value, writtenAs }: Entry, holder: Located, result: JsonObject): void {
    if (keyword === this.#ignored) return;
    const place = placeIn(holder, writtenAs, value);
    const refusal = refusalOf(keyword, value);
    const check = ASSERTIONS.get(keyword) ?? ANNOTATIONS.get(keyword);
    if (refusal) {
      this.#problems.add(place, refusal);
    } else if (check) {
      const complaint = check(value);
      if (!complaint) this.#copy(keyword, place, result);
      else if (!this.#isHarmless(keyword, value)) this.#problems.add(place, `"${writtenAs}" ${complaint}`);
    } else if (keyword === '$ref' || keyword === '$dynamicRef' || keyword === '$recursiveRef') {
      this.#reference(keyword, place, result);
    } else if (SCHEMA_KEYWORDS.has(keyword)) {
      result[keyword] = this.#schema(place);
    } else if (SCHEMA_LIST_KEYWORDS.has(keyword)) {
      this.#schemaList(keyword, place, result);
    } else if (SCHEMA_MAP_KEYWORDS.has(keyword)) {
      if (keyword !== '$defs') this.#schemaMap(keyword, place, result);
    } else if (this.#origin !== 'imported') {
      // A misspelt `x-secret` must not pass for metadata.
      const isChecked = this.#origin === 'authored' || keyword.startsWith('x-');
      const hint = isChecked ? hintAbout(keyword, holder.value as JsonObject) : undefined;
      if (hint) this.#problems.add(place, `"${keyword}" is not a keyword; ${hint}`);
      else if (keyword.startsWith('x-') && keyword !== 'x-nullable') this.#copy(keyword, place, result);
    }
  }

  #copy(keyword: string, place: Located, result: JsonObject): void {
    const { value } = place;
    const rule = `must be plain JSON with finite numbers, at most ${MAX_PAYLOAD_DEPTH} levels deep`;
    if (isJson(value, 0, LARGEST)) result[keyword] = mapLeaves(value, (leaf) => leaf);
    else if (!this.#isHarmless(keyword, value)) this.#problems.add(place, `"${keyword}" ${rule}`);
  }

  /** Whether a faulty keyword can be dropped: it restricts no value, and the schema is imported, so nobody can correct it. */
  #isHarmless(keyword: string, value: unknown): boolean {
    return (
      this.#origin !== 'authored' &&
      (ANNOTATIONS.has(keyword) || (keyword === 'required' && typeof value === 'boolean'))
    );
  }

  #schemaList(keyword: string, place: Located, result: JsonObject): void {
    const { value } = place;
    if (!Array.isArray(value) || (value.length === 0 && keyword !== 'prefixItems')) {
      return this.#problems.add(place, `"${keyword}" must be a list of one or more schemas`);
    }
    const schemas = value.map((inner, index) => this.#schema(placeIn(place, index, inner)));
    if (schemas.length > 0) result[keyword] = [...schemas, ...((result[keyword] ?? []) as Schema[])];
  }

  #schemaMap(keyword: string, place: Located, result: JsonObject): void {
    if (!isObject(place.value)) return this.#problems.add(place, `"${keyword}" must be an object of schemas`);
    const schemas: JsonObject = {};
    for (const [name, inner] of Object.entries(place.value)) {
      setOwn(schemas, name, this.#schema(placeIn(place, name, inner)));
    }
    result[keyword] = schemas;
  }

  /** A dynamic reference with only one anchor to choose from is an ordinary one. */
  #reference(keyword: string, place: Located, result: JsonObject): void {
    const ref = place.value;
    if (typeof ref !== 'string') return this.#problems.add(place, `"${keyword}" must be a string`);
    if (keyword !== '$ref') this.#dynamicRefs.push({ place, keyword, anchor: ref.split('#')[1] ?? '' });
    try {
      const anchored = keyword === '$recursiveRef' ? this.#recursiveAnchorFor(place) : undefined;
      const $ref = this.#refTo(anchored ?? this.#references.resolve(ref, place));
      if ('$ref' in result) result.allOf = [...((result.allOf ?? []) as Schema[]), { $ref }];
      else result.$ref = $ref;
    } catch (error) {
      const remedy = 'point it at a part of this schema or at a file beside it';
      this.#problems.add(place, `"${keyword}" cannot reach ${ref}: ${(error as Error).message}; ${remedy}`);
    }
  }

  #refTo(target: Located): string {
    return remember(this.#refs, keyOf(target), () => {
      const name = freshName(nameOf(target), this.#definitions);
      this.#definitions.set(name, target);
      return `#/$defs/${name}`;
    });
  }

  /** OpenAPI documents put the anchor on a component, which has no `$id` to make it the target of `#`. */
  #recursiveAnchorFor({ base }: Located): Located | undefined {
    return this.#around.findLast(
      (outer) => outer.base === base && (outer.value as JsonObject).$recursiveAnchor === true,
    );
  }
}

function keyOf({ uri = '', pointer }: Located): string {
  return `${uri}#${pointer}`;
}

/** The last key of its pointer, or its file's name: never a folder, which differs from machine to machine. */
function nameOf({ uri = '', pointer }: Located): string {
  const file = uri.slice(uri.lastIndexOf('/') + 1).replace(/(\.schema)?\.(json|ya?ml)$/, '');
  const name = (pointerKeys(pointer).at(-1) ?? file).replace(/[^\w.-]+/g, '_');
  return name === '' || name === '__proto__' ? 'schema' : name;
}

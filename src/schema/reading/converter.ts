import { isJson, isObject, type JsonObject, mapLeaves, setOwn } from '../../common/json.ts';
import { MAX_PAYLOAD_DEPTH, MAX_SCHEMA_DEPTH, MAX_SUBSCHEMAS } from '../../common/limits.ts';
import { pointerKeys } from '../../common/pointer.ts';
import type { Schema } from '../contract.ts';
import { withOwnDigits } from '../digits.ts';
import { SCHEMA_KEYWORDS, SCHEMA_LIST_KEYWORDS, SCHEMA_MAP_KEYWORDS } from '../keywords.ts';
import type { Location, Problems } from './problems.ts';
import { type Located, placeIn, type References, type TagHint, tagHintsOf } from './references.ts';
import {
  admitNull,
  ANNOTATIONS,
  ASSERTIONS,
  type Entry,
  isStrayField,
  nearMissOf,
  refusalOf,
  upgrade,
} from './vocabulary.ts';

const LARGEST = BigInt(Number.MAX_VALUE);

export interface Converted {
  readonly schema: Schema;
  /** Every schema object of the result, with where it was written. They are still free to be changed. */
  readonly sources: ReadonlyMap<JsonObject, Location>;
  readonly tagHints: readonly TagHint[];
}

/** Copies a schema, and all that it refers to, into one 2020-12 document. */
export class Converter {
  readonly #references: References;
  readonly #problems: Problems;
  readonly #authored: boolean;
  readonly #definitions: Definitions;
  readonly #sources = new Map<JsonObject, Location>();
  readonly #tagHints: TagHint[] = [];
  readonly #dynamicRefs: { place: Located; keyword: string; anchor: string }[] = [];
  /** The schemas around the one being converted, outermost first. */
  readonly #around: Located[] = [];

  constructor(references: References, problems: Problems, authored: boolean) {
    this.#references = references;
    this.#problems = problems;
    this.#authored = authored;
    this.#definitions = new Definitions(references.root);
  }

  convert(): Converted {
    const schema = this.#schema(this.#references.root);
    const definitions: [string, Schema][] = [];
    for (const [name, place] of this.#definitions.places) definitions.push([name, this.#schema(place)]);
    definitions.sort(([a], [b]) => (a < b ? -1 : 1));
    if (definitions.length > 0) Object.assign(schema, { $defs: Object.fromEntries(definitions) });
    for (const { place, keyword, anchor } of this.#dynamicRefs) {
      if ((this.#references.dynamicAnchors.get(anchor) ?? 0) < 2) continue;
      this.#problems.add(place, `"${keyword}" is not supported where several anchors compete for it; use "$ref"`);
    }
    return { schema, sources: this.#sources, tagHints: this.#tagHints };
  }

  #schema(outer: Located): Schema {
    const { value } = outer;
    if (typeof value === 'boolean') return value;
    if (!isObject(value)) {
      const example = typeof value === 'string' ? value : 'string';
      this.#problems.add(
        outer,
        `a schema must be an object such as { "type": ${JSON.stringify(example)} }, or a boolean`,
      );
      return true;
    }
    this.#checkLimits(outer);
    const place = this.#references.enter(outer);
    let result: JsonObject = {};
    this.#around.push(place);
    for (const entry of upgrade(withOwnDigits(value), place.dialect)) this.#keyword(entry, place, result);
    this.#around.pop();
    this.#tagHints.push(...tagHintsOf(result, place, this.#references));
    if (value.nullable === true || value['x-nullable'] === true) result = admitNull(result);
    this.#sources.set(result, place);
    return result;
  }

  #checkLimits(place: Located): void {
    if (this.#around.length >= MAX_SCHEMA_DEPTH) {
      this.#problems.stop(
        this.#around[0]!,
        `the schema is nested more than ${MAX_SCHEMA_DEPTH} levels deep; flatten it`,
      );
    }
    if (this.#sources.size >= MAX_SUBSCHEMAS) {
      this.#problems.stop(place, `the schema has more than ${MAX_SUBSCHEMAS} subschemas; share repeats through "$ref"`);
    }
  }

  #keyword({ keyword, value, writtenAs }: Entry, holder: Located, result: JsonObject): void {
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
    } else if (this.#authored) {
      const meant = nearMissOf(keyword);
      if (meant) this.#problems.add(place, `"${keyword}" is not a keyword; did you mean "${meant}"?`);
      else if (isStrayField(keyword, holder.value as JsonObject))
        this.#problems.add(
          place,
          `"${keyword}" is not a keyword; a field goes under "properties", and a shared schema under "$defs"`,
        );
      else if (keyword.startsWith('x-') && keyword !== 'x-nullable') this.#copy(keyword, place, result);
    }
  }

  #copy(keyword: string, place: Located, result: JsonObject): void {
    const { value } = place;
    if (isJson(value, 0, LARGEST)) result[keyword] = mapLeaves(value, (leaf) => leaf);
    else if (!this.#isHarmless(keyword, value))
      this.#problems.add(
        place,
        `"${keyword}" must be plain JSON with finite numbers, at most ${MAX_PAYLOAD_DEPTH} levels deep`,
      );
  }

  /** Whether a faulty keyword can be dropped: it restricts no value, and the schema is imported, so nobody can correct it. */
  #isHarmless(keyword: string, value: unknown): boolean {
    return !this.#authored && (ANNOTATIONS.has(keyword) || (keyword === 'required' && typeof value === 'boolean'));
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
      const $ref = this.#definitions.refTo(anchored ?? this.#references.resolve(ref, place));
      if ('$ref' in result) result.allOf = [...((result.allOf ?? []) as Schema[]), { $ref }];
      else result.$ref = $ref;
    } catch (error) {
      const remedy = 'point it at a part of this schema or at a file beside it';
      this.#problems.add(place, `"${keyword}" cannot reach ${ref}: ${(error as Error).message}; ${remedy}`);
    }
  }

  /** OpenAPI documents put the anchor on a component, which has no `$id` to make it the target of `#`. */
  #recursiveAnchorFor({ base }: Located): Located | undefined {
    return this.#around.findLast(
      (outer) => outer.base === base && (outer.value as JsonObject).$recursiveAnchor === true,
    );
  }
}

/** Gives each target of a `$ref` a name in the one `$defs` of the result. */
class Definitions {
  /** Grows while it is being iterated, as converting one target finds the next. */
  readonly places = new Map<string, Located>();
  readonly #refs = new Map<string, string>();

  constructor(root: Located) {
    this.#refs.set(keyOf(root), '#');
  }

  refTo(target: Located): string {
    const known = this.#refs.get(keyOf(target));
    if (known !== undefined) return known;
    const stem = nameOf(target);
    let name = stem;
    for (let count = 2; this.places.has(name); count++) name = `${stem}${count}`;
    this.places.set(name, target);
    this.#refs.set(keyOf(target), `#/$defs/${name}`);
    return `#/$defs/${name}`;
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

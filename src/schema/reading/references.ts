import { isObject, type JsonObject } from '../../common/json.ts';
import { childPointer, pointerKeys, valueAt } from '../../common/pointer.ts';
import type { Schema } from '../contract.ts';
import { SCHEMA_KEYWORDS, SCHEMA_LIST_KEYWORDS, SCHEMA_MAP_KEYWORDS } from '../keywords.ts';
import { modelOf } from '../model/model.ts';
import { UPLOAD_SCHEMA, UPLOAD_URI } from '../upload.ts';
import { type Dialect, dialectNamedBy, ignoresRefSiblings } from './vocabulary.ts';

/** A value in a document, with what is needed to read it as a schema. */
export interface Located {
  readonly value: unknown;
  readonly uri: string | undefined;
  readonly pointer: string;
  /** What references resolve against: the nearest `$id` around the value, or else the document's URI. */
  readonly base: string;
  readonly dialect: Dialect;
}

const NO_URI = 'riser:/schema';
const HOLDS_NAMED_SCHEMAS = new Set([...SCHEMA_MAP_KEYWORDS, 'definitions', 'dependencies']);
const HOLDS_SCHEMAS = new Set([...SCHEMA_KEYWORDS, ...SCHEMA_LIST_KEYWORDS, 'additionalItems']);

/** The values that a `discriminator` gives to one branch, by its `mapping` or by the name of the branch's schema. */
export interface TagHint {
  readonly branch: JsonObject;
  readonly tag: string;
  readonly values: readonly string[];
}

export function placeIn({ uri, pointer, base, dialect }: Located, key: string | number, value?: unknown): Located {
  return { value, uri, pointer: childPointer(pointer, key), base, dialect };
}

/** Finds what a `$ref` points at, by `$id`, anchor or JSON Pointer, loading other documents as they are needed. */
export class References {
  readonly root: Located;
  readonly #document: Located;
  readonly #load: ((uri: string) => unknown) | undefined;
  readonly #byUri = new Map<string, Located>();
  readonly #scopes = new Map<object, Pick<Located, 'base' | 'dialect'>>();
  /** How many schemas declare each dynamic anchor. `$recursiveAnchor` has the empty name. */
  readonly dynamicAnchors = new Map<string, number>();

  constructor(document: Omit<Located, 'base'>, load?: (uri: string) => unknown) {
    const base = document.uri === undefined ? NO_URI : new URL(document.uri).href;
    this.#load = load;
    this.#document = { ...document, pointer: '', base };
    this.#byUri.set(base, this.#document);
    this.root = { ...document, base, value: valueAt(document.value, document.pointer) };
    this.#index(this.root);
  }

  /** A place as seen from inside its schema, whose own `$id` and `$schema` then count. */
  enter(place: Located): Located {
    const scope = isObject(place.value) ? this.#scopes.get(place.value) : undefined;
    return scope ? { ...place, ...scope } : place;
  }

  /** Throws an Error that says why, when there is no target. */
  resolve(ref: string, from: Located): Located {
    const [path = '', encodedFragment = ''] = ref.split('#');
    const fragment = decodeURIComponent(encodedFragment);
    const inRoot = path === '' && from.base === this.enter(this.root).base;
    const resources = inRoot ? [this.root, this.#document] : [this.#resource(path, from)];
    for (const resource of resources) {
      const target = this.#within(this.enter(resource), fragment);
      if (target) return target;
    }
    throw new Error(`there is nothing at #${fragment}`);
  }

  #within(resource: Located, fragment: string): Located | undefined {
    if (fragment !== '' && !fragment.startsWith('/')) return this.#byUri.get(`${resource.base}#${fragment}`);
    const value = valueAt(resource.value, fragment);
    return value === undefined ? undefined : { ...resource, value, pointer: resource.pointer + fragment };
  }

  /** An `$id` is often a name that says nothing of where the file is, so the file's own folder is tried next. */
  #resource(path: string, from: Located): Located {
    if (path === '') return this.#byUri.get(from.base)!;
    const bases = [from.base, from.uri ?? from.base].filter((base) => URL.canParse(path, base));
    let failure: unknown = new Error('it is not a URI');
    for (const uri of new Set(bases.map((base) => new URL(path, base).href))) {
      try {
        return this.#byUri.get(uri) ?? this.#open(uri, from.dialect);
      } catch (error) {
        failure = error;
      }
    }
    throw failure;
  }

  #open(uri: string, dialect: Dialect): Located {
    const load = uri === UPLOAD_URI ? () => structuredClone(UPLOAD_SCHEMA) : this.#load;
    if (!load) throw new Error('only this document can be referred to here');
    const place = { value: load(uri), uri, pointer: '', base: uri, dialect };
    this.#byUri.set(uri, place);
    this.#index(place);
    return place;
  }

  #index(start: Located): void {
    const pending = [start];
    for (let outer = pending.pop(); outer; outer = pending.pop()) {
      const { value } = outer;
      if (!isObject(value) || this.#scopes.has(value)) continue;
      const place = this.#register(outer, value);
      for (const [keyword, inner] of Object.entries(value)) {
        if (!HOLDS_NAMED_SCHEMAS.has(keyword) && !HOLDS_SCHEMAS.has(keyword)) continue;
        const holder = placeIn(place, keyword, inner);
        const many = HOLDS_NAMED_SCHEMAS.has(keyword) ? isObject(inner) : Array.isArray(inner);
        if (!many) pending.push(holder);
        else for (const [key, schema] of Object.entries(inner as object)) pending.push(placeIn(holder, key, schema));
      }
    }
  }

  #register(outer: Located, schema: JsonObject): Located {
    const dialect = dialectNamedBy(schema.$schema) ?? outer.dialect;
    const written = dialect === 'draft-04' ? schema.id : schema.$id;
    const id = typeof written === 'string' && !('$ref' in schema && ignoresRefSiblings(dialect)) ? written : '';
    const [path = '', idAnchor] = id.split('#');
    const base = path !== '' && URL.canParse(path, outer.base) ? new URL(path, outer.base).href : outer.base;
    const place = { ...outer, base, dialect };
    this.#scopes.set(schema, { base, dialect });
    if (base !== outer.base) this.#byUri.set(base, place);
    for (const anchor of [idAnchor, schema.$anchor, schema.$dynamicAnchor]) {
      if (typeof anchor === 'string' && anchor !== '') this.#byUri.set(`${base}#${anchor}`, place);
    }
    const dynamic = schema.$recursiveAnchor === true ? '' : schema.$dynamicAnchor;
    if (typeof dynamic === 'string') this.dynamicAnchors.set(dynamic, (this.dynamicAnchors.get(dynamic) ?? 0) + 1);
    return place;
  }
}

/** Takes the `mapping` out of a converted schema's `discriminator`: it names targets that the result renames. */
export function tagHintsOf(converted: JsonObject, place: Located, references: References): TagHint[] {
  if (!isObject(converted.discriminator)) return [];
  const { propertyName, mapping } = converted.discriminator;
  converted.discriminator = { propertyName };
  const keyword = converted.oneOf ? 'oneOf' : 'anyOf';
  const written = (place.value as JsonObject)[keyword] as unknown[];
  const targetOf = (ref: unknown): Located | undefined => {
    try {
      return references.resolve(ref as string, place);
    } catch {
      return undefined;
    }
  };
  const mapped = Object.entries(isObject(mapping) ? mapping : {});
  return ((converted[keyword] ?? []) as JsonObject[]).flatMap((branch, index) => {
    const original = written[index];
    const target = isObject(original) ? targetOf(original.$ref) : undefined;
    if (!target) return [];
    const name = pointerKeys(target.pointer).at(-1);
    const matches = mapped.filter(([, ref]) => ref === name || targetOf(ref)?.value === target.value);
    const own = [...tagValuesIn(target.value), ...(name === undefined ? [] : [name])];
    const values = matches.length > 0 ? matches.map(([value]) => value) : [...new Set(own)];
    const tag = propertyName as string;
    // A branch that was read before has its values, which its name must not cut down.
    const hasValues = valueAt(branch, `${childPointer('/properties', tag)}/enum`) !== undefined;
    return values.length > 0 && !hasValues && !fixesTag(target.value, tag) ? [{ branch, tag, values }] : [];
  });
}

/** The values of its tag that a schema claims in the extensions of code generators. */
export function tagValuesIn(schema: unknown): string[] {
  const written = isObject(schema) ? [schema['x-discriminator-value'], schema['x-ms-discriminator-value']] : [];
  return written.filter((value) => typeof value === 'string' || typeof value === 'number').map(String);
}

/** The usual branch gives its tag one value in so many words, which is seen without building a model. */
function fixesTag(branch: unknown, tag: string): boolean {
  const field = valueAt(branch, childPointer('/properties', tag));
  if (!isObject(field) || '$ref' in field || '$ref' in (branch as JsonObject)) return false;
  return 'const' in field || (Array.isArray(field.enum) && field.enum.length === 1);
}

/** Writes its values into each branch that does not fix its tag itself, so that the result needs no mapping. */
export function applyTagHints(schema: Schema, hints: readonly TagHint[]): void {
  if (hints.length === 0) return;
  const model = modelOf(schema);
  const listedFor = ({ branch, tag }: TagHint): unknown[] | undefined => {
    const rules = model.nodeOf(branch).object.fields.get(tag)?.node.rules;
    const listed = rules?.values ?? rules?.openValues;
    return listed && [...listed.values()];
  };
  const needed = hints.filter((hint) => {
    const node = model.nodeOf(hint.branch);
    const hasChoice = node.unions.some(({ branches }) => !branches.some((branch) => branch.anything));
    if (node.tagged || hasChoice || !node.types.has('object')) return false;
    // Branches often inherit one enum of all the tags, of which the hint picks a part.
    const listed = listedFor(hint);
    return !listed || (listed.length > hint.values.length && hint.values.every((value) => listed.includes(value)));
  });
  for (const { branch, tag, values } of needed) {
    branch.properties = { ...(branch.properties as JsonObject | undefined), [tag]: { enum: values } };
  }
}

import { canonical, isObject, type JsonObject } from '../common/json.ts';
import { MAX_SCHEMA_DEPTH } from '../common/limits.ts';
import { DecodeError, type Schema } from './contract.ts';
import { GeneralPath } from './decoding/general-path.ts';
import { storeDigits } from './digits.ts';
import { type Keywords, pointersIn } from './keywords.ts';
import { SchemaDocument } from './model/document.ts';
import { modelOf } from './model/model.ts';
import type { Field, SchemaNode } from './model/node.ts';
import { type Converted, Converter, type Origin, Problems, type Rewrite } from './reading/converter.ts';
import { applyTagHints, type Located, placeIn, References } from './reading/references.ts';
import { type Dialect, dialectNamedBy, lacksValidation } from './reading/vocabulary.ts';

export { SchemaError } from './reading/converter.ts';
export type { Dialect, Origin };

interface ReadOptions {
  readonly origin: Origin;
  /** Where the document is, as an absolute URI. */
  readonly uri?: string;
  /** For a document that has no `$schema`, or one that Riser does not know. The default is 2020-12. */
  readonly dialect?: Dialect;
  /** Returns the document at an absolute URI, and throws when it cannot or may not. */
  readonly load?: (uri: string) => unknown;
  /** Where in the document the schema is. `#/...` is looked up in the schema first, then in the whole document. */
  readonly pointer?: string;
  /** Leaves every `default` out, unchecked. */
  readonly dropDefaults?: boolean;
  /** A keyword that is the caller's own, and is left out. */
  readonly ignored?: string;
  /** Gives what to read in the place of each schema. */
  readonly rewrite?: Rewrite;
  /** Hears where each schema object was written, outermost first. `pointer` is its place in the result. */
  readonly onPlace?: (pointer: string, written: Located) => void;
}

/**
 * Reads a schema of any dialect, with all that it refers to, into one self-contained 2020-12 document. Reading the
 * result again gives it back unchanged. A large integer may be given as a bigint. Throws a SchemaError that
 * lists every problem.
 */
export function readSchema(document: unknown, options: ReadOptions): Schema {
  const { uri, pointer = '', dialect = '2020-12', load } = options;
  const authored = options.origin === 'authored';
  const problems = new Problems();
  const references = new References({ value: document, uri, pointer, dialect }, load);
  checkMetaSchema(references.root, load, problems);
  const converted = new Converter(references, problems, options).convert();
  problems.throwIfAny();

  refuseCycles(converted, problems);
  applyTagHints(converted.schema, converted.tagHints);
  if (options.dropDefaults) for (const subschema of converted.sources.keys()) delete subschema.default;
  checkDefaults(converted, authored, problems);
  checkRenames(converted, problems);
  problems.throwIfAny();
  if (options.onPlace) reportPlaces(converted, options.onPlace);
  return storeDigits(converted.schema);
}

function reportPlaces({ schema: root, sources }: Converted, onPlace: NonNullable<ReadOptions['onPlace']>): void {
  for (const [schema, pointer] of pointersIn(root)) {
    const written = sources.get(schema);
    if (written) onPlace(pointer, written);
  }
}

function checkMetaSchema(root: Located, load: ReadOptions['load'], problems: Problems): void {
  const uri = isObject(root.value) ? root.value.$schema : undefined;
  if (typeof uri !== 'string' || dialectNamedBy(uri)) return;
  try {
    if (!lacksValidation(load?.(uri))) return;
  } catch {
    // A meta-schema that is out of reach is only a label.
    return;
  }
  problems.add(placeIn(root, '$schema', uri), '"$schema" switches validation off; name a standard draft instead');
}

/**
 * Refuses a schema that applies itself to a value without first going into a field or an item: checking it would
 * never end. Everything that follows `$ref` and the combinators relies on this, and on the limit of their depth.
 */
function refuseCycles({ schema: root, sources }: Converted, problems: Problems): void {
  const document = new SchemaDocument(root);
  const heights = new Map<Schema, number>();
  const open = new Set<Schema>();

  const heightOf = (schema: Schema, around: Located): number => {
    if (typeof schema === 'boolean') return 0;
    const location = sources.get(schema) ?? around;
    if (open.has(schema)) {
      problems.stop(around, '"$ref" leads back to itself for the same value; recur only inside a field or an item');
    }
    let height = heights.get(schema) ?? 0;
    if (height === 0 && open.size <= MAX_SCHEMA_DEPTH) {
      open.add(schema);
      height = 1 + document.applicable(schema).reduce((most, next) => Math.max(most, heightOf(next, location)), 0);
      open.delete(schema);
      heights.set(schema, height);
    }
    if (open.size + height > MAX_SCHEMA_DEPTH) {
      problems.stop(location, `"$ref" and combinators are chained more than ${MAX_SCHEMA_DEPTH} deep; flatten them`);
    }
    return height;
  };
  for (const [schema, location] of sources) heightOf(schema, location);
}

/** Finds each `default` that its own position would refuse. An author is told; an imported one is dropped. */
function checkDefaults({ schema: root, sources }: Converted, authored: boolean, problems: Problems): void {
  if (![...sources.keys()].some((schema) => 'default' in schema)) return;
  const model = modelOf(root);
  const path = new GeneralPath(model, { role: 'input', relay: false });
  const bad = new Map<JsonObject, string>();
  const seen = new Set<SchemaNode>();

  const check = (node: SchemaNode): void => {
    const holder = node.parts.find((part) => 'default' in part && isDefaultOf(node, part));
    if (!holder || seen.has(node)) return;
    seen.add(node);
    const complaint = complaintAboutDefault(node, path);
    if (complaint) bad.set(holder, complaint);
  };
  for (const schema of sources.keys()) {
    if (model.document.defaultHolder([schema])) check(model.nodeOf(schema));
    // Where several schemas declare one field, the default of one must suit them all.
    if (!('allOf' in schema || ('$ref' in schema && 'properties' in schema))) continue;
    const node = model.nodeOf(schema);
    const names = node.parts.flatMap((part) => Object.keys(part.properties ?? {}));
    if (new Set(names).size < names.length) for (const field of node.object.fields.values()) check(field.node);
  }

  for (const [holder, complaint] of bad) {
    if (authored) problems.add(placeIn(sources.get(holder)!, 'default'), `${complaint}; correct or remove it`);
    else delete holder.default;
  }
  // Dropping a default can uncover another that it overrode.
  if (!authored && bad.size > 0) checkDefaults({ schema: root, sources, tagHints: [] }, authored, problems);
}

function isDefaultOf({ traits }: SchemaNode, part: JsonObject): boolean {
  return canonical(part.default) === canonical(traits.default?.value);
}

function complaintAboutDefault(node: SchemaNode, path: GeneralPath): string | undefined {
  try {
    path.decode(node, node.traits.default!.value, { direction: 'parse', exact: true, wide: false, mismatches: [] });
    return undefined;
  } catch (error) {
    if (!(error instanceof DecodeError)) throw error;
    const { path: where, message } = error.violations[0]!;
    return `"default" does not fit its schema: ${where || 'it'} ${message}`;
  }
}

/** Checks that each `x-renamed-from` names another field of its object, and that the two agree on a default. */
function checkRenames({ schema: root, sources }: Converted, problems: Problems): void {
  const marked = [...sources.keys()].filter((schema) => 'x-renamed-from' in schema);
  if (marked.length === 0) return;
  const model = modelOf(root);
  const histories = new Map<Keywords, readonly Field[]>();
  for (const schema of sources.keys()) {
    const node = model.nodeOf(schema);
    const nodes = [...node.alternatives, ...(node.tagged?.branches.map((branch) => branch.node) ?? [])];
    for (const history of nodes.flatMap(({ object }) => object.renames)) {
      for (const part of history.slice(0, -1).flatMap((field) => field.node.parts)) histories.set(part, history);
    }
  }
  for (const schema of marked) {
    const complaint = complaintAboutRename(schema, histories.get(schema));
    if (complaint) problems.add(placeIn(sources.get(schema)!, 'x-renamed-from'), complaint);
  }
}

function complaintAboutRename(schema: Keywords, history: readonly Field[] | undefined): string | undefined {
  const oldName = JSON.stringify(schema['x-renamed-from']);
  if (!history) {
    return `"x-renamed-from" names ${oldName}, which is not an older field of this object; keep the old field declared`;
  }
  const defaults = history.flatMap(({ node }) => (node.traits.default ? canonical(node.traits.default.value) : []));
  if (new Set(defaults).size < 2) return undefined;
  return `"x-renamed-from" joins this field to ${oldName}, which has another default; give both the same one`;
}

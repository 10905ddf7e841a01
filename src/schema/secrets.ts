import type { Schema } from './contract.ts';
import { storeDigits, withDigits } from './digits.ts';
import { canonical, isObject, type JsonObject } from './json.ts';
import { allSchemasIn, subschemasOf } from './keywords.ts';
import { MAX_PAYLOAD_DEPTH } from './limits.ts';
import { followPointer } from './model/follow-pointer.ts';
import { modelOf } from './model/model.ts';
import type { SchemaNode } from './model/node.ts';
import { distinctTypes } from './model/value-types.ts';
import { childrenOf, viewsOf } from './model/views.ts';
import { childPointer } from './pointer.ts';

export const MASK = '***';

/** A quick test that spares most schemas the walks below. */
export function mayHaveSecrets(schema: Schema | undefined): boolean {
  return /"(?:x-secret|writeOnly)":true/.test(JSON.stringify(schema ?? true));
}

/** A copy of a value, valid or not, with each secret replaced by a mask. */
export function maskValue(schema: Schema | undefined, value: unknown): unknown {
  return mayHaveSecrets(schema) ? replaceSecrets([modelOf(schema!).root], value, () => MASK) : value;
}

/** A copy of a schema for showing, in which no default, example or allowed value gives away a secret. */
export function maskSchema(schema: Schema): Schema {
  if (!mayHaveSecrets(schema)) return schema;
  const copy = withDigits(schema);
  const model = modelOf(copy);
  const changes: (() => void)[] = [];

  const hidden = new Set<Schema>();
  for (const subschema of allSchemasIn(copy)) {
    const node = model.nodeOf(subschema);

    if (node.traits.secret) hidden.add(subschema);
    for (const { node: field } of node.object.fields.values()) {
      if (field.traits.secret) for (const part of field.parts) hidden.add(part);
    }
    changes.push(() => maskSamples(subschema, (sample) => replaceSecrets([node], sample, () => MASK)));
  }
  // What a secret is made of is secret too, however it is reached.
  for (const subschema of hidden) {
    if (typeof subschema === 'boolean') continue;
    const { $defs: _, ...own } = subschema;
    for (const inner of [...subschemasOf(own), ...model.document.included(subschema)]) hidden.add(inner);
    changes.push(() => maskSamples(subschema, () => MASK));
  }
  const tags = tagsIn(copy);
  for (const subschema of hidden) {
    if (typeof subschema === 'boolean' || tags.has(subschema)) continue;
    changes.push(hidingAllowedValues(subschema, model.nodeOf(subschema)));
  }
  for (const change of changes) change();
  return storeDigits(copy);
}

/** The constants that tell the branches of a union apart are its shape, and a caller cannot do without them. */
function tagsIn(root: Schema): Set<Schema> {
  const model = modelOf(root);
  const unions = [...allSchemasIn(root)].flatMap((schema) => model.nodeOf(schema).tagged ?? []);
  return new Set(
    unions.flatMap(({ tag, branches }) =>
      branches.flatMap(({ node }) => node.object.fields.get(tag)?.node.parts ?? []),
    ),
  );
}

/**
 * The change that takes a schema's allowed values out. What is left allows more, never less, so a caller that validates
 * by it can still send the real value.
 */
function hidingAllowedValues(schema: JsonObject, { types, nullable, rules, zero }: SchemaNode): () => void {
  const mayList = (keyword: string): boolean => /"(?:const|enum|\$ref)":/.test(canonical(schema[keyword] ?? true));
  const removed: string[] = [];
  const added: JsonObject = {};
  if (rules.values ?? rules.openValues) {
    const names = [...distinctTypes(types), ...(nullable ? ['null'] : [])];
    removed.push('const', 'enum', 'x-open-enum');
    if (names.length > 0) added.type = names.length > 1 ? names : names[0];
  }
  // Without their values, a test may hold for anything, and branches may overlap.
  if (mayList('not')) removed.push('not');
  if (mayList('if')) removed.push('if', 'then', 'else');
  if (mayList('oneOf') && !schema.discriminator) {
    removed.push('oneOf');
    added.anyOf = schema.oneOf;
  }
  const mayGainZero = removed.length > 0 && zero === undefined && !nullable && !('default' in schema);
  if (mayGainZero) added['x-presence'] = 'explicit';
  return () => {
    for (const keyword of removed) delete schema[keyword];
    Object.assign(schema, added);
  };
}

function maskSamples(schema: Schema, mask: (sample: unknown) => unknown): void {
  if (!isObject(schema)) return;
  const writable: JsonObject = schema;
  if ('default' in writable) writable.default = mask(writable.default);
  if (Array.isArray(writable.examples)) writable.examples = writable.examples.map(mask);
}

/** Every string and number, as text, that a value has at or below a secret position. */
export function secretStrings(root: SchemaNode, value: unknown): string[] {
  const found = new Set<unknown>();
  replaceSecrets([root], value, (secret) => found.add(secret));
  for (const secret of found) {
    if (typeof secret === 'object' && secret !== null) for (const member of Object.values(secret)) found.add(member);
  }
  const scalars = [...found].filter((secret) => ['string', 'number', 'bigint'].includes(typeof secret));
  return scalars.map(String).filter((secret) => secret !== '');
}

/** A pointer without the keys that are themselves part of a secret. */
export function maskPointer(root: SchemaNode, pointer: string, payload: unknown): string {
  let secret = false;
  return followPointer(root, pointer, payload).reduce((masked, { key, known, parents }) => {
    secret ||= parents.some((node) => node.traits.secret);
    return childPointer(masked, secret && !known ? MASK : key);
  }, '');
}

function replaceSecrets(
  nodes: readonly SchemaNode[],
  value: unknown,
  replace: (secret: unknown) => unknown,
  around = new Set<unknown>(),
): unknown {
  if (value === undefined || value === null) return value;
  // The mark on a branch of a tagged union must not hide the other branches.
  const views = viewsOf(nodes, value);
  if ([...nodes.filter((node) => !node.tagged), ...views].some((node) => node.traits.secret)) return replace(value);
  if (typeof value !== 'object' || views.every((view) => view.anything && view.mentions.length === 0)) return value;
  if (around.has(value) || around.size >= MAX_PAYLOAD_DEPTH) return MASK;

  const member = (key: string | number, inner: unknown): unknown => {
    const names = typeof key === 'string' ? [key, ...otherNamesOf(views, key)] : [key];
    return replaceSecrets(
      names.flatMap((name) => childrenOf(views, name)),
      inner,
      replace,
      around,
    );
  };
  around.add(value);
  const copy = Array.isArray(value)
    ? value.map((item, index) => member(index, item))
    : Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, member(key, inner)]));
  around.delete(value);
  return copy;
}

/** A renamed field has one value under all its names, so a mark on one covers them all. */
function otherNamesOf(views: readonly SchemaNode[], key: string): string[] {
  const histories = views.flatMap((view) => view.object.renames).map((history) => history.map(({ name }) => name));
  return histories.filter((names) => names.includes(key)).flat();
}

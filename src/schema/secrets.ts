// Finds and masks the secrets of a payload or a schema by their positions. common/masking.ts masks them in text.
import { canonical, type JsonObject, LongDecimal, mapMembers } from '../common/json.ts';
import { MAX_PAYLOAD_DEPTH } from '../common/limits.ts';
import { MASK } from '../common/masking.ts';
import { lazy, remember } from '../common/memo.ts';
import { childPointer, pointerKeys } from '../common/pointer.ts';
import type { Contract, Schema } from './contract.ts';
import { storeDigits, withDigits } from './digits.ts';
import { allSchemasIn, type Keywords, schemasReached, subschemasOf } from './keywords.ts';
import { modelOf } from './model/model.ts';
import { distinctTypes, type SchemaNode } from './model/node.ts';
import { childrenOf, finderOf, followPointer, isLongList, membersOf, viewsOf } from './model/views.ts';
import { type FieldPath, replaceAt, stringsIn } from './secret-fields.ts';

/** The keywords with values that decoding depends on. */
export const VALUE_KEYWORDS = ['default', 'const', 'enum'];

const MAX_PATHS_REMEMBERED = 1000;

type Replace = (secret: unknown, holder: JsonObject, keyword: string) => unknown;

/** A quick test that spares most schemas the walks below. */
export function mayHaveSecrets(schema: Schema | undefined): boolean {
  return allSchemasIn(schema).some((each) => each['x-secret'] === true || each.writeOnly === true);
}

/** A copy of a value, valid or not, with each secret replaced by a mask. */
export function maskValue(schema: Schema | undefined, value: unknown): unknown {
  return mayHaveSecrets(schema) ? maskAt(modelOf(schema!).root, value) : value;
}

/** The same for a value at any position of a schema. */
export function maskAt(node: SchemaNode, value: unknown): unknown {
  return replaceSecrets([node], value, () => MASK);
}

/** A copy of a schema for showing, in which no default, example or allowed value gives away a secret. */
export function maskSchema(schema: Schema): Schema {
  if (!mayHaveSecrets(schema)) return schema;
  const copy = withDigits(schema);
  const model = modelOf(copy);
  const tags = tagsIn(copy);
  const hidden = new Set([...secretSchemasIn(copy), ...listingSecrets(copy)].filter((each) => !tags.has(each)));
  const changes = [...hidden].map((subschema) => hidingAllowedValues(subschema, model.nodeOf(subschema)));
  replaceSecretValues(copy, (secret, _holder, keyword) => (isListing(keyword) ? secret : MASK));
  for (const change of changes) change();
  return storeDigits(copy);
}

export function maskContract<Held extends Pick<Contract, 'input' | 'output'>>(contract: Held): Held {
  const [input, output] = [contract.input, contract.output].map((schema) => schema && maskSchema(schema));
  return { ...contract, input, output };
}

/** The subschemas whose `const` or `enum` has a secret in it. */
export function listingSecrets(root: Schema): Set<JsonObject> {
  const found = new Set<JsonObject>();
  secretReplacements(root, (_secret, holder, keyword) => isListing(keyword) && found.add(holder));
  return found;
}

/** Replaces, in place, each secret in a default, an example or an allowed value. The tags of unions stay. */
export function replaceSecretValues(root: Schema, replace: Replace): void {
  for (const [holder, keyword, value] of secretReplacements(root, replace)) holder[keyword] = value;
}

function secretReplacements(root: Schema, replace: Replace): [holder: JsonObject, keyword: string, value: unknown][] {
  const model = modelOf(root);
  const [secret, tags] = [secretSchemasIn(root), tagsIn(root)];
  return allSchemasIn(root).flatMap((holder) => {
    const keywords = [...VALUE_KEYWORDS, 'examples'].filter((keyword) => keyword in holder);
    return keywords
      .filter((keyword) => !(isListing(keyword) && tags.has(holder)))
      .map((keyword): [JsonObject, string, unknown] => {
        const hide = (value: unknown): unknown => replace(value, holder, keyword);
        const change = (value: unknown): unknown =>
          secret.has(holder) ? hide(value) : replaceSecrets([model.nodeOf(holder)], value, hide);
        const isList = keyword === 'enum' || keyword === 'examples';
        return [holder, keyword, isList ? (holder[keyword] as unknown[]).map(change) : change(holder[keyword])];
      });
  });
}

function isListing(keyword: string): boolean {
  return keyword === 'const' || keyword === 'enum';
}

/** The subschemas that describe nothing but a secret. */
function secretSchemasIn(root: Schema): Set<JsonObject> {
  const model = modelOf(root);
  const found = new Set<JsonObject>();
  for (const subschema of allSchemasIn(root)) {
    const node = model.nodeOf(subschema);
    if (node.traits.secret) found.add(subschema);
    // A mark on one name of a renamed field covers them all.
    for (const names of [...[...node.object.fields.values()].map((field) => [field]), ...node.object.renames]) {
      if (names.some((field) => field.node.traits.secret))
        for (const part of names.flatMap((field) => field.node.parts)) found.add(part);
    }
  }
  // What a secret is made of is secret too, however it is reached.
  const madeOf = (schema: Keywords): Schema[] => {
    const { $defs: _, ...own } = schema;
    return [...subschemasOf(own), ...model.document.included(schema)];
  };
  return new Set(schemasReached(found, madeOf));
}

/** The constants that tell the branches of a union apart are its shape, and a caller cannot do without them. */
function tagsIn(root: Schema): Set<Schema> {
  const model = modelOf(root);
  const unions = allSchemasIn(root).flatMap((schema) => model.nodeOf(schema).tagged ?? []);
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

/** The texts that a value has at or below a secret position or one of `paths`, with the keys that name no field. */
export function secretStrings(root: SchemaNode, value: unknown, paths: readonly FieldPath[] = []): string[] {
  const found = new Set<unknown>();
  replaceSecrets([root], value, (secret) => found.add(secret));
  for (const path of paths) replaceAt(value, path, (secret) => found.add(secret));
  const fields = lazy(() => fieldNamesIn(root, value));
  return stringsIn(found, (key) => !fields().has(key));
}

/** The keys, anywhere in a value, that its schema declares. */
function fieldNamesIn(root: SchemaNode, value: unknown): Set<string> {
  const names = new Set<string>();
  const reached = new Map<unknown, readonly SchemaNode[]>([[value, [root]]]);
  for (const [holder, nodes] of reached) {
    const views = viewsOf(nodes, holder);
    for (const [key, member] of Object.entries(holder as object)) {
      if (views.some((view) => view.object.fields.has(key))) names.add(key);
      if (typeof member !== 'object' || member === null) continue;
      reached.set(member, childrenOf(views, Array.isArray(holder) ? Number(key) : key));
    }
  }
  return names;
}

/** Whether `x-secret: false` stands at a position of a value or around it, and no mark there says otherwise. */
export function isDeclaredPublic(schema: Schema, pointer: string, value: unknown): boolean {
  const { root } = modelOf(schema);
  const steps = followPointer(root, pointer, value).flatMap(({ parents, children }) => [parents, children]);
  const levels = [[root], ...steps].filter((nodes) => nodes.length > 0);
  const isMarked = ({ parts }: SchemaNode): boolean => parts.some((part) => part['x-secret'] === false);
  return levels.some((nodes) => nodes.every(isMarked)) && !levels.flat().some(({ traits }) => traits.secret);
}

/** A pointer without the keys that are themselves part of a secret. */
export function maskPointer(root: SchemaNode, pointer: string, payload: unknown): string {
  let secret = false;
  return followPointer(root, pointer, payload).reduce((masked, { key, known, parents }) => {
    secret ||= parents.some((node) => node.traits.secret);
    return childPointer(masked, secret && !known ? MASK : key);
  }, '');
}

const secretPaths = new WeakMap<SchemaNode, Map<string, boolean>>();

/** Whether, in any payload, the value at a schema path can be a secret or lie in one. A `*` stands for every member. */
export function mayBeSecretAt(root: SchemaNode, schemaPath: string): boolean {
  const known = remember(secretPaths, root, () => new Map<string, boolean>());
  if (known.size > MAX_PATHS_REMEMBERED) known.clear();
  return remember(known, schemaPath, () => {
    let views = viewsOf([root], undefined);
    // A view is left with its branches when they are too many to follow.
    const mayBeSecret = ({ traits, tagged, unions }: SchemaNode): boolean =>
      traits.secret || tagged !== undefined || unions.length > 0;
    for (const key of pointerKeys(schemaPath)) {
      if (views.some(mayBeSecret)) return true;
      const items = /^\d+$/.test(key) ? childrenOf(views, Number(key)) : [];
      const members = key === '*' ? views.flatMap(membersOf) : [...childrenOf(views, key), ...items];
      if (members.some(({ traits }) => traits.secret)) return true;
      views = viewsOf([...new Set(members)], undefined);
    }
    return root.traits.secret || views.some(mayBeSecret);
  });
}

/** A copy of a value that `nodes` describe, with what `replace` gives in the place of each secret. */
export function replaceSecrets(
  nodes: readonly SchemaNode[],
  value: unknown,
  replace: (secret: unknown) => unknown,
  around = new Set<unknown>(),
): unknown {
  if (value === undefined || value === null) return value;
  const views = viewsOf(nodes, value);
  if (isSecretAt(nodes, views)) return replace(value);
  if (typeof value !== 'object' || value instanceof LongDecimal) return value;
  if (views.every((view) => view.anything && view.mentions.length === 0)) return value;
  if (isLongList(value) && !nodes.some(holdsSecret)) return value;
  if (around.has(value) || around.size >= MAX_PAYLOAD_DEPTH) return MASK;

  around.add(value);
  const copy = mapMembers(value, (member, key) => replaceSecrets(memberNodes(views, key), member, replace, around));
  around.delete(value);
  return copy;
}

/** `views` are the `viewsOf` the value. A mark on one branch of a tagged union does not hide the other branches. */
export function isSecretAt(nodes: readonly SchemaNode[], views: readonly SchemaNode[]): boolean {
  return [...nodes.filter((node) => !node.tagged), ...views].some((node) => node.traits.secret);
}

/** `childrenOf` under all the names of a renamed field: they have one value, so a mark on one covers them all. */
export function memberNodes(views: readonly SchemaNode[], key: string | number): SchemaNode[] {
  if (typeof key === 'number' || views.every(({ object }) => object.renames.length === 0))
    return childrenOf(views, key);
  const histories = views.flatMap((view) => view.object.renames).map((history) => history.map(({ name }) => name));
  return [key, ...histories.filter((names) => names.includes(key)).flat()].flatMap((name) => childrenOf(views, name));
}

/** Whether a value that `root` describes can have a secret anywhere in it. */
export const holdsSecret = finderOf(({ traits }) => traits.secret);

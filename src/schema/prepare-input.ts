// What a caller does to an input before sending it. This runs in Temporal's sandbox too, so it uses nothing of Node's.
import { isJson, isObject, type JsonObject, mapMembers } from '../common/json.ts';
import { MAX_PAYLOAD_DEPTH } from '../common/limits.ts';
import { remember } from '../common/memo.ts';
import { childPointer } from '../common/pointer.ts';
import type { Schema } from './contract.ts';
import { plainValue, shareRenamed, Unwritable } from './decoding/values.ts';
import { modelOf } from './model/model.ts';
import type { SchemaNode } from './model/node.ts';
import { childrenOf, viewsOf } from './model/views.ts';

/** Where a value is. `kind` is the same for all items of a list, and for all entries of a map, of one shape. */
interface InputPosition {
  readonly pointer: string;
  readonly kind: string;
}

const roots = new WeakMap<object, SchemaNode>();

/** The work of a writer, done in place on JSON data that the caller owns. Gives the critical fields. */
export function prepareInput(schema: Schema, data: unknown): string[] {
  if (typeof schema === 'boolean') return [];
  const critical = new Map<string, string>();
  visit([rootOf(schema)], data, { pointer: '', kind: '' }, critical);
  return [...critical.values()].map(encode);
}

/** One pointer for each kind of place is enough, and keeps the header short however long a list is. */
function visit(
  nodes: readonly SchemaNode[],
  value: unknown,
  place: InputPosition,
  critical: Map<string, string>,
): void {
  if (!isObject(value) && !Array.isArray(value)) return;
  const views = viewsOf(nodes, value);
  const covered = isObject(value) ? writeRenames(views, value) : [];
  const shape = `${place.kind}/${views.map((view) => view.id).join()}`;
  for (const [key, member] of isObject(value) ? Object.entries(value) : value.entries()) {
    const children = childrenOf(views, key);
    if (member === null && !children.some((child) => child.nullable)) continue;
    const isField = typeof key === 'string' && views.some((view) => view.object.fields.has(key));
    const kind = isField ? childPointer(shape, key) : `${shape}:${children.map((child) => child.id).join()}`;
    const pointer = childPointer(place.pointer, key);
    if (isCritical(children, member) && !covered.includes(key) && !critical.has(kind)) critical.set(kind, pointer);
    if (children.length > 0 && !covered.includes(key)) visit(children, member, { pointer, kind }, critical);
  }
}

function isCritical(nodes: readonly SchemaNode[], value: unknown): boolean {
  return viewsOf(nodes, value).some((view) => view.traits.critical);
}

/** Returns the newer names that need no mark, because a host that knows only an older one gets the value there. */
function writeRenames(views: readonly SchemaNode[], object: JsonObject): (string | number)[] {
  return views
    .flatMap((view) => view.object.renames)
    .flatMap((history) => {
      shareRenamed(history, object, false);
      const oldestCritical = history.findLastIndex(({ node }) => node.traits.critical);
      return history.slice(0, Math.max(oldestCritical, 0)).map(({ name }) => name);
    });
}

function encode(pointer: string): string {
  const escaped = (byte: number): string => `%${byte.toString(16).padStart(2, '0')}`;
  return pointer.replace(/[^!-~]+|[,%]/g, (unsafe) => Array.from(new TextEncoder().encode(unsafe), escaped).join(''));
}

/** A value with its declared getters read, for one that becomes text before it reaches a decoder. */
export function withGettersRead(schema: Schema | undefined, value: unknown): unknown {
  if (typeof schema !== 'object' || isJson(value)) return value;
  return read([rootOf(schema)], value, []);
}

/** A cycle, or nesting over the limit, is left for the writer to refuse. */
function read(nodes: readonly SchemaNode[], value: unknown, above: readonly unknown[]): unknown {
  if (nodes.every((node) => node.anything) || above.length > MAX_PAYLOAD_DEPTH || above.includes(value)) return value;
  const plain = plainValue(value, nodes);
  if ((!Array.isArray(plain) && !isObject(plain)) || plain instanceof Unwritable) return value;
  const views = viewsOf(nodes, plain);
  const path = [...above, value];
  return mapMembers(plain, (member, key) => read(childrenOf(views, key), member, path));
}

function rootOf(schema: Exclude<Schema, boolean>): SchemaNode {
  return remember(roots, schema, () => modelOf(schema).root);
}

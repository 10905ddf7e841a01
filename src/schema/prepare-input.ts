// This runs in Temporal's sandbox too, so it uses nothing of Node's.
import type { Schema } from './contract.ts';
import { shareRenamed } from './decoding/renames.ts';
import { isObject, type JsonObject } from './json.ts';
import { modelOf } from './model/model.ts';
import type { SchemaNode } from './model/node.ts';
import { childrenOf, viewsOf } from './model/views.ts';
import { childPointer } from './pointer.ts';

/** Where a value is. `kind` is the same for all items of a list, and for all entries of a map, of one shape. */
interface Place {
  readonly pointer: string;
  readonly kind: string;
}

const roots = new WeakMap<object, SchemaNode>();

/** The work of a writer, done in place on JSON data that the caller owns. Gives the critical fields. */
export function prepareInput(schema: Schema, data: unknown): string[] {
  if (typeof schema === 'boolean') return [];
  if (!roots.has(schema)) roots.set(schema, modelOf(schema).root);
  const critical = new Map<string, string>();
  visit([roots.get(schema)!], data, { pointer: '', kind: '' }, critical);
  return [...critical.values()].map(encode);
}

/** One pointer for each kind of place is enough, and keeps the header short however long a list is. */
function visit(nodes: readonly SchemaNode[], value: unknown, place: Place, critical: Map<string, string>): void {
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

import { getOwn, type JsonObject } from '../json.ts';
import type { SchemaNode } from './node.ts';
import { childrenOf, viewsOf } from './views.ts';
import { pointerKeys } from '../pointer.ts';

/** One key of a JSON Pointer, with the schemas on either side of it. */
export interface Step {
  readonly key: string;
  /** The key is a field or an index, so it is part of the schema rather than of the data. */
  readonly known: boolean;
  readonly parents: readonly SchemaNode[];
  readonly children: readonly SchemaNode[];
}

/** Follows a pointer through a schema. Where `payload` reaches, its tags choose the branches; elsewhere all count. */
export function followPointer(root: SchemaNode, pointer: string, payload: unknown): Step[] {
  let nodes: readonly SchemaNode[] = [root];
  let value = payload;
  return pointerKeys(pointer).map((key) => {
    const parents = viewsOf(nodes, value);
    const objects = Array.isArray(value) ? [] : parents.filter((node) => node.types.has('object'));
    const mayBeIndex = /^\d+$/.test(key) && (value === undefined || Array.isArray(value));
    const lists = mayBeIndex ? parents.filter((node) => node.types.has('array')) : [];
    nodes = [...childrenOf(objects, key), ...childrenOf(lists, Number(key))];
    value = typeof value === 'object' && value !== null ? getOwn(value as JsonObject, key) : undefined;
    const known = lists.some((node) => node.typed) || objects.some((node) => node.object.fields.has(key));
    return { key, known, parents, children: nodes };
  });
}

import type { Schema } from './contract.ts';
import { plainValue, Unwritable } from './decoding/plain-value.ts';
import { isJson, isObject } from './json.ts';
import { MAX_PAYLOAD_DEPTH } from './limits.ts';
import { modelOf } from './model/model.ts';
import type { SchemaNode } from './model/node.ts';
import { childrenOf, viewsOf } from './model/views.ts';

const roots = new WeakMap<object, SchemaNode>();

/** A value with its declared getters read, for one that becomes text before it reaches a decoder. */
export function withGettersRead(schema: Schema | undefined, value: unknown): unknown {
  if (typeof schema !== 'object' || isJson(value)) return value;
  if (!roots.has(schema)) roots.set(schema, modelOf(schema).root);
  return read([roots.get(schema)!], value, []);
}

/** A cycle, or nesting over the limit, is left for the writer to refuse. */
function read(nodes: readonly SchemaNode[], value: unknown, above: readonly unknown[]): unknown {
  if (nodes.every((node) => node.anything) || above.length > MAX_PAYLOAD_DEPTH || above.includes(value)) return value;
  const plain = plainValue(value, nodes);
  if (typeof plain !== 'object' || plain === null || plain instanceof Unwritable) return value;
  const views = viewsOf(nodes, plain);
  const path = [...above, value];
  const readAt = (key: string | number, member: unknown): unknown => read(childrenOf(views, key), member, path);
  if (Array.isArray(plain)) return plain.map((item, index) => readAt(index, item));
  if (!isObject(plain)) return value;
  return Object.fromEntries(Object.entries(plain).map(([key, member]) => [key, readAt(key, member)]));
}

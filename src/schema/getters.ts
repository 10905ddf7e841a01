import type { Schema } from './contract.ts';
import { plainValue, Unwritable } from './decoding/plain-value.ts';
import { isJson, isObject } from './json.ts';
import { modelOf } from './model/model.ts';
import type { SchemaNode } from './model/node.ts';
import { childrenOf, viewsOf } from './model/views.ts';

/** A value with its declared getters read, for one that becomes text before it reaches a decoder. */
export function withGettersRead(schema: Schema | undefined, value: unknown): unknown {
  return schema === undefined || isJson(value) ? value : read([modelOf(schema).root], value);
}

function read(nodes: readonly SchemaNode[], value: unknown): unknown {
  if (nodes.every((node) => node.anything)) return value;
  const plain = plainValue(value, nodes);
  if (typeof plain !== 'object' || plain === null || plain instanceof Unwritable) return value;
  const views = viewsOf(nodes, plain);
  if (!isObject(plain)) return (plain as unknown[]).map((item, index) => read(childrenOf(views, index), item));
  return Object.fromEntries(Object.entries(plain).map(([key, member]) => [key, read(childrenOf(views, key), member)]));
}

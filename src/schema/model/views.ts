import { getOwn, isObject, type JsonObject } from '../../common/json.ts';
import { MAX_ALTERNATIVES } from '../../common/limits.ts';
import { remember } from '../../common/memo.ts';
import { pointerKeys } from '../../common/pointer.ts';
import { itemOf, type ObjectShape, type SchemaNode, typeOfValue } from './node.ts';

/** The graph of a schema may be very large. A search that meets more nodes than this counts as a find. */
const MAX_NODES_SEARCHED = 1000;
const LONG_LIST = 16;

/** One key of a JSON Pointer, with the schemas on either side of it. */
export interface Step {
  readonly key: string;
  /** The key is a field or an index, so it is part of the schema rather than of the data. */
  readonly known: boolean;
  readonly parents: readonly SchemaNode[];
  readonly children: readonly SchemaNode[];
}

/**
 * The union-free nodes that may describe a value: the branch that its tag picks (every branch, if it picks none) and
 * each untagged branch that admits its type. It does not validate, so it also serves for values that are invalid.
 */
export function viewsOf(nodes: readonly SchemaNode[], value: unknown): readonly SchemaNode[] {
  if (nodes.length === 1 && !nodes[0]!.tagged && nodes[0]!.unions.length === 0) return nodes;
  const type = typeOfValue(value);
  const reached = new Set(nodes);
  const views: SchemaNode[] = [];
  for (const node of reached) {
    if (value !== undefined && type !== 'null' && !node.types.has(type)) continue;
    const inner = reached.size > 2 * MAX_ALTERNATIVES ? undefined : branchesFor(node, value);
    if (!inner) views.push(node);
    for (const branch of inner ?? []) reached.add(branch);
  }
  return views.length > 0 ? views : nodes;
}

/** The schemas that these views have for a member. Empty when all of them drop or refuse it. */
export function childrenOf(views: readonly SchemaNode[], key: string | number): SchemaNode[] {
  const children = views.map((view) => (typeof key === 'string' ? view.object.child(key) : itemOf(view, key)));
  return (children.length > 1 ? [...new Set(children)] : children).filter((child) => child !== undefined);
}

/** The node that stands for an object once its tags have picked their branches. Undefined if one picks none. */
export function pickBranch(node: SchemaNode, object: JsonObject): SchemaNode | undefined {
  let picked: SchemaNode | undefined = node;
  while (picked?.tagged) picked = picked.tagged.pick(getOwn(object, picked.tagged.tag));
  return picked;
}

function branchesFor(node: SchemaNode, value: unknown): readonly SchemaNode[] | undefined {
  const { tagged } = node;
  if (!tagged) return node.unions.length > 0 ? node.alternatives : undefined;
  const picked = isObject(value) ? tagged.pick(getOwn(value, tagged.tag)) : undefined;
  return picked ? [picked] : tagged.branches.map((branch) => branch.node);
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

/** The nodes directly below one: the branches of its tag, or else its items and fields. */
export function membersOf(node: SchemaNode): SchemaNode[] {
  if (node.tagged) return node.tagged.branches.map((branch) => branch.node);
  const items = node.types.has('array') ? [...node.array.prefix, node.array.rest] : [];
  if (!node.types.has('object')) return items;
  return [...items, ...[...node.object.fields.values()].map((field) => field.node), ...otherKeysIn(node.object)];
}

/** The schemas of the keys that are no field. */
export function otherKeysIn({ patterns, others }: ObjectShape): SchemaNode[] {
  return others ? [...patterns.values(), others] : [...patterns.values()];
}

/** Gives the test of whether a value that a node describes can have, anywhere in it, one whose node is marked. */
export function finderOf(isMarked: (node: SchemaNode) => boolean): (root: SchemaNode) => boolean {
  const found = new WeakMap<SchemaNode, boolean>();
  const search = (root: SchemaNode): boolean => {
    const reached = new Set([root]);
    for (const node of reached) {
      if (isMarked(node) || reached.size > MAX_NODES_SEARCHED) return true;
      if (node.anything && node.mentions.length === 0) continue;
      const views = viewsOf([node], undefined);
      if (views.some(isMarked)) return true;
      for (const member of views.flatMap(membersOf)) reached.add(member);
    }
    return false;
  };
  return (root) => remember(found, root, () => search(root));
}

/** Whether to search the schema first is quicker than to walk the value. */
export function isLongList(value: unknown): boolean {
  return Array.isArray(value) && value.length >= LONG_LIST;
}

import type { SchemaNode } from '../model/node.ts';
import type { Budget } from './budget.ts';

/** Whether `test` holds for a node or for any of its members, at any depth and in any tagged branch. */
export function someNodeBelow(root: SchemaNode, budget: Budget, test: (node: SchemaNode) => boolean): boolean {
  const reached = new Set([root]);
  for (const node of reached) {
    budget.spend();
    if (test(node)) return true;
    for (const member of membersOf(node)) reached.add(member);
  }
  return false;
}

function membersOf(node: SchemaNode): SchemaNode[] {
  if (node.tagged) return node.tagged.branches.map((branch) => branch.node);
  const items = node.types.has('array') ? [...node.array.prefix, node.array.rest] : [];
  if (!node.types.has('object')) return items;
  const { fields, patterns, others } = node.object;
  return [
    ...items,
    ...[...fields.values()].map((field) => field.node),
    ...patterns.values(),
    ...(others ? [others] : []),
  ];
}

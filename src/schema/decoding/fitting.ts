// Untagged unions that have `x-union`, as those from code do. Pruning has kept what any branch declares. This drops what
// only a branch that the value does not fit declares.
import { isObject } from '../../common/json.ts';
import { childPointer } from '../../common/pointer.ts';
import type { Schema } from '../contract.ts';
import { allSchemasIn, type Keywords } from '../keywords.ts';
import { modelOf } from '../model/model.ts';
import { holdsContainers, type SchemaNode } from '../model/node.ts';
import { childrenOf, pickBranch, viewsOf } from '../model/views.ts';
import type { Validator } from './validate.ts';

const branchNodes = new WeakMap<SchemaNode, readonly SchemaNode[]>();

/** Marks, in place, each untagged union that has more than one branch for objects or lists. */
export function markUnions(schema: Schema, rule: NonNullable<Keywords['x-union']>): void {
  const holders = allSchemasIn(schema).filter(({ anyOf, oneOf }) => anyOf ?? oneOf);
  const model = modelOf(schema);
  const untagged = holders.filter((holder) => {
    const node = model.nodeOf(holder);
    const lists = node.unions.flatMap(({ branches }) => [branches, node.alternatives]);
    return lists.some((branches) => branches.filter(holdsContainers).length > 1);
  });
  for (const holder of untagged) holder['x-union'] = rule;
}

export function unionRuleOf({ unions, parts }: SchemaNode): Keywords['x-union'] {
  return unions.length > 0 ? parts.find((part) => part['x-union'])?.['x-union'] : undefined;
}

/** The branches of a node's first union, each merged with the rest. Unlike `alternatives`, they are never pooled. */
export function branchesOf(node: SchemaNode): readonly SchemaNode[] {
  if (!branchNodes.has(node))
    branchNodes.set(
      node,
      node.firstBranches.map((branch) => branch.node),
    );
  return branchNodes.get(node)!;
}

/** Like `viewsOf`, but with only the branches of an `x-union` that the value fits. */
export function fittingViews(
  nodes: readonly SchemaNode[],
  value: object,
  fits: (branch: SchemaNode) => boolean,
): readonly SchemaNode[] {
  return nodes.flatMap((node) => {
    const picked = (isObject(value) && pickBranch(node, value)) || node;
    const fitting = unionRuleOf(picked) ? branchesOf(picked).filter(fits) : [];
    return fitting.length > 0 ? fittingViews(fitting, value, fits) : viewsOf([picked], value);
  });
}

/** Changes a pruned, valid payload in place, and gives the pointers of the keys that it loses. */
export function keepFitting(root: SchemaNode, payload: unknown, validator: Validator): string[] {
  const dropped: string[] = [];
  // An object is judged before its members change, so the validator's remembered verdicts hold.
  const visit = (nodes: readonly SchemaNode[], value: unknown, path: string): void => {
    if (!(isObject(value) || Array.isArray(value)) || nodes.some((node) => node.anything)) return;
    const views = fittingViews(nodes, value, (branch) => validator.matches(branch, value));
    for (const [key, member] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
      const children = childrenOf(views, key);
      // Only a branch that the value does not fit may have asked for a bigint.
      if (children.length > 0 && isNeedlessBigint(member, children)) Reflect.set(value, key, Number(member));
      else if (children.length > 0) visit(children, member, childPointer(path, key));
      else if (Reflect.deleteProperty(value, key)) dropped.push(childPointer(path, key));
    }
  };
  visit([root], payload, '');
  return dropped;
}

function isNeedlessBigint(value: unknown, nodes: readonly SchemaNode[]): boolean {
  if (typeof value !== 'bigint' || !Number.isSafeInteger(Number(value))) return false;
  return !viewsOf(nodes, value).some(({ traits }) => traits.bigint);
}

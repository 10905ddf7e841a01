// An answer's `writeOnly` fields, such as passwords, are left out of its schema. That drops them only where unknown keys
// are dropped, so this takes them out of open objects and of values that are passed on as they came.
import { isObject, mapMembers } from '../../common/json.ts';
import type { SchemaNode } from '../model/node.ts';
import { childrenOf, finderOf, otherKeysIn, viewsOf } from '../model/views.ts';

const mayWithhold = finderOf(({ parts }) => parts.some((part) => part['x-withheld']));

/** A list where an object belongs, or an undeclared key, may hold what the nodes describe. So may an object for a list. */
export function withoutWithheld(value: unknown, nodes: readonly SchemaNode[]): unknown {
  if (typeof value !== 'object' || value === null || !nodes.some(mayWithhold)) return value;
  const views = viewsOf(nodes, value);
  const fitting = views.filter(({ types }) => types.has(isObject(value) ? 'object' : 'array'));
  // The records of a list or a map may come in the other, or alone.
  const members = views.flatMap(({ types, array, object }) => (types.has('array') ? array.rest : otherKeysIn(object)));
  const holders = fitting.length > 0 ? fitting : [...views, ...viewsOf(members, undefined)];
  const isWithheld = (key: string): boolean =>
    holders.some(({ parts }) => parts.some((part) => part['x-withheld']?.includes(key))) &&
    !holders.some(({ object }) => object.fields.has(key));
  const kept = isObject(value) ? Object.fromEntries(Object.entries(value).filter(([key]) => !isWithheld(key))) : value;
  return mapMembers(kept, (member, key) => {
    const children = childrenOf(holders, key);
    const isDescribed = children.some(({ anything }) => !anything) || (fitting.length > 0 && children.length > 0);
    return withoutWithheld(member, isDescribed ? children : holders);
  });
}

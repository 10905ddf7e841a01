import type { Schema } from '../contract.ts';
import { modelOf } from '../model/model.ts';
import type { SchemaNode } from '../model/node.ts';
import { childrenOf, viewsOf } from '../model/views.ts';
import { pointerKeys } from '../pointer.ts';
import type { Finding } from './finding.ts';

/** Whether a finding reports a field that the older schema lacks. */
export function addsField(finding: Finding, before: Schema | undefined): boolean {
  const mayAdd = ['field-added', 'field-renamed', 'field-critical', 'required'].includes(finding.rule);
  return mayAdd && !hasField(before, finding.path);
}

/** Whether a schema has a named field, in any of its branches, at the path of a finding. */
export function hasField(schema: Schema | undefined, path: string): boolean {
  const keys = pointerKeys(path);
  const name = keys.pop();
  if (schema === undefined || name === undefined) return false;
  const holders = keys.reduce(membersAt, [modelOf(schema).root]);
  return viewsOf(holders, undefined).some((view) => view.object.fields.has(name));
}

function membersAt(nodes: readonly SchemaNode[], key: string): SchemaNode[] {
  const views = viewsOf(nodes, undefined);
  const lists = views.filter((view) => view.types.has('array'));
  const objects = views.filter((view) => view.types.has('object'));
  if (key !== '*') return [...childrenOf(objects, key), ...(/^\d+$/.test(key) ? childrenOf(lists, Number(key)) : [])];
  const values = objects.flatMap(({ object }) => [
    ...object.patterns.values(),
    ...(object.others ? [object.others] : []),
  ]);
  return [...lists.map((list) => list.array.rest), ...values];
}

import type { Schema } from '../contract.ts';
import type { Keywords } from '../keywords.ts';
import type { Condition, SchemaNode } from './node.ts';
import type { NodeSource } from './pool.ts';

export function conditionsOf(part: Keywords, source: NodeSource): Condition[] {
  const nodeOf = (schema: Schema = true): SchemaNode => source.nodeAt({ schemas: [schema] });
  const conditions: Condition[] = [];
  if (part.not !== undefined) conditions.push({ kind: 'not', node: nodeOf(part.not) });
  if (part.if !== undefined) {
    conditions.push({ kind: 'if', test: nodeOf(part.if), met: nodeOf(part.then), unmet: nodeOf(part.else) });
  }
  for (const [name, required] of Object.entries(part.dependentRequired ?? {})) {
    conditions.push({ kind: 'dependentRequired', name, required });
  }
  for (const [name, schema] of Object.entries(part.dependentSchemas ?? {})) {
    conditions.push({ kind: 'dependentSchemas', name, node: nodeOf(schema) });
  }
  if (part.contains !== undefined) {
    const { minContains: min = 1, maxContains: max = Infinity } = part;
    conditions.push({ kind: 'contains', node: nodeOf(part.contains), min, max });
  }
  for (const kind of ['unevaluatedProperties', 'unevaluatedItems'] as const) {
    if (part[kind] !== undefined && part[kind] !== true) conditions.push({ kind, node: nodeOf(part[kind]), part });
  }
  return conditions;
}

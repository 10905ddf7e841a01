import type { Schema } from '../contract.ts';
import type { Keywords } from '../keywords.ts';
import type { ArrayShape, SchemaNode } from './node.ts';
import type { NodeSource } from './pool.ts';

export function arrayShapeOf({ parts, mentions }: SchemaNode, undeclared: boolean, source: NodeSource): ArrayShape {
  const everything = [...parts, ...mentions];
  const prefixLength = everything.reduce((most, { prefixItems }) => Math.max(most, prefixItems?.length ?? 0), 0);
  // With nothing else to evaluate the rest, `unevaluatedItems` is just `items`.
  const claims = everything.flatMap((part) => [part.items, part.contains, part.unevaluatedItems]).filter(isSchema);
  const unevaluated = claims.length === 1 ? parts.map((part) => part.unevaluatedItems).filter(isSchema) : [];

  const nodeAt = (index: number): SchemaNode => {
    const itemOf = (part: Keywords): Schema | undefined => part.prefixItems?.[index] ?? part.items;
    const schemas = [...parts.map(itemOf).filter(isSchema), ...(index === prefixLength ? unevaluated : [])];
    const mentioned = [...mentions.map(itemOf), ...everything.map((part) => part.contains)].filter(isSchema);
    return source.nodeAt({ schemas, mentioned, undeclared: undeclared && schemas.length === 0 });
  };
  return { prefix: Array.from({ length: prefixLength }, (_, index) => nodeAt(index)), rest: nodeAt(prefixLength) };
}

function isSchema(schema: Schema | undefined): schema is Schema {
  return schema !== undefined;
}

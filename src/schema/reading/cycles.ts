import type { Schema } from '../contract.ts';
import { conditionalSchemasOf } from '../keywords.ts';
import { MAX_SCHEMA_DEPTH } from '../limits.ts';
import { SchemaDocument, unionsOf } from '../model/document.ts';
import type { Converted } from './converter.ts';
import type { Location, Problems } from './problems.ts';

/**
 * Refuses a schema that applies itself to a value without first going into a field or an item: checking it would
 * never end. Everything that follows `$ref` and the combinators relies on this, and on the limit of their depth.
 */
export function refuseCycles({ schema: root, sources }: Converted, problems: Problems): void {
  const document = new SchemaDocument(root);
  const heights = new Map<Schema, number>();
  const open = new Set<Schema>();

  const heightOf = (schema: Schema, around: Location): number => {
    if (typeof schema === 'boolean') return 0;
    const location = sources.get(schema) ?? around;
    if (open.has(schema)) {
      problems.stop(around, '"$ref" leads back to itself for the same value; recur only inside a field or an item');
    }
    let height = heights.get(schema) ?? 0;
    if (height === 0 && open.size <= MAX_SCHEMA_DEPTH) {
      open.add(schema);
      const inner = [...document.included(schema), ...unionsOf(schema).flat(), ...conditionalSchemasOf(schema)];
      height = 1 + inner.reduce((most, next) => Math.max(most, heightOf(next, location)), 0);
      open.delete(schema);
      heights.set(schema, height);
    }
    if (open.size + height > MAX_SCHEMA_DEPTH) {
      problems.stop(location, `"$ref" and combinators are chained more than ${MAX_SCHEMA_DEPTH} deep; flatten them`);
    }
    return height;
  };
  for (const [schema, location] of sources) heightOf(schema, location);
}

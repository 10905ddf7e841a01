import type { Schema } from '../../schema/contract.ts';
import type { JsonObject } from '../../schema/json.ts';
import { type Keywords, SCHEMA_KEYWORDS, SCHEMA_LIST_KEYWORDS, SCHEMA_MAP_KEYWORDS } from '../../schema/keywords.ts';

/** A copy of a schema that `readSchema` returned, with `change` applied to every subschema, outermost first. */
export function mapSchema(schema: Schema, change: (subschema: Keywords) => Keywords): Schema {
  if (typeof schema === 'boolean') return schema;
  const inner = (subschema: unknown): Schema => mapSchema(subschema as Schema, change);
  const copy: JsonObject = { ...change(schema) };
  for (const [keyword, value] of Object.entries(copy)) {
    if (value === undefined) delete copy[keyword];
    else if (SCHEMA_KEYWORDS.has(keyword)) copy[keyword] = inner(value);
    else if (SCHEMA_LIST_KEYWORDS.has(keyword)) copy[keyword] = (value as unknown[]).map(inner);
    else if (SCHEMA_MAP_KEYWORDS.has(keyword)) {
      copy[keyword] = Object.fromEntries(Object.entries(value as object).map(([name, each]) => [name, inner(each)]));
    }
  }
  return copy;
}

// Zeros are for hand-written schemas. In one that comes from code, what is optional stays missing.
import { isObject, type JsonObject } from '../common/json.ts';
import type { Schema } from './contract.ts';
import { allSchemasIn } from './keywords.ts';

/**
 * Whether JSON, as it was `written`, is zod's export. That gives an integer the bounds of a double's whole numbers unless it
 * has tighter ones. And it names its dialect, has no id or title, and closes every object.
 */
export function isExported(written: unknown, schema: Schema): boolean {
  const parts = allSchemasIn(schema);
  if (parts.some(({ type, maximum }) => type === 'integer' && maximum === Number.MAX_SAFE_INTEGER)) return true;
  const { $schema, $id, title } = Object(written) as JsonObject;
  const isBare = /\/json-schema\.org\//.test(String($schema)) && $id === undefined && title === undefined;
  return isBare && parts.every(({ properties, additionalProperties }) => !properties || additionalProperties === false);
}

export function withoutZeros(schema: Schema): Schema {
  const copy = structuredClone(schema);
  for (const { properties } of allSchemasIn(copy)) {
    for (const field of Object.values(properties ?? {}))
      if (isObject(field) && !('default' in field)) field['x-presence'] ??= 'explicit';
  }
  return copy;
}

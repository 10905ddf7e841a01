// Zeros are for hand-written schemas. In one that comes from code, what is optional stays missing.
import { isObject } from '../common/json.ts';
import type { Schema } from './contract.ts';
import { allSchemasIn } from './keywords.ts';

/** zod gives every integer the bounds of a double's whole numbers, unless it has tighter ones. */
export function isExported(schema: Schema): boolean {
  return allSchemasIn(schema).some(({ type, maximum }) => type === 'integer' && maximum === Number.MAX_SAFE_INTEGER);
}

export function withoutZeros(schema: Schema): Schema {
  const copy = structuredClone(schema);
  for (const { properties } of allSchemasIn(copy)) {
    for (const field of Object.values(properties ?? {}))
      if (isObject(field) && !('default' in field)) field['x-presence'] ??= 'explicit';
  }
  return copy;
}

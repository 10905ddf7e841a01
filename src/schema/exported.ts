// Zeros are for hand-written schemas. In one that comes from code, what is optional stays missing.
import { isObject, type JsonObject } from '../common/json.ts';
import type { Schema } from './contract.ts';
import { allSchemasIn } from './keywords.ts';

const ZOD_FORMATS = /^(?:email|uuid|date|date-time|duration|ipv4|ipv6)$/;
const SHORTEST_ZOD_PATTERN = 79;

/**
 * Whether a schema is a library's export. It is `ambiguous` if zod may have written that very text, and `possibly` one
 * if it only is JSON, names its dialect or closes its objects, as people's do too.
 */
export type Exported = 'certainly' | 'ambiguous' | 'possibly';

/** An export is JSON: a file of its own, or pasted among YAML. */
export type Notation = 'json-file' | 'pasted-json' | 'other';

export function exportSignsOf(written: unknown, schema: Schema, notation: Notation): Exported | undefined {
  const parts = allSchemasIn(schema);
  if (parts.some(isZodInteger)) return 'certainly';
  const { $schema, $id, title } = Object(written) as JsonObject;
  const records = parts.filter(({ properties }) => properties);
  const isClosed = records.every(({ additionalProperties }) => additionalProperties === false);
  if (!/\/json-schema\.org\//.test(String($schema))) {
    // For OpenAPI, zod names no dialect. It says whether each object is closed, unless it is asked for an input's form.
    const isStated = records.every((record) => 'additionalProperties' in record);
    const fits = isStated ? notation !== 'other' : notation === 'json-file' && !parts.some(isUnlikeZod);
    if (fits && isInZodOrder(written)) return 'ambiguous';
    return isClosed || notation !== 'other' ? 'possibly' : undefined;
  }
  const isBare = isClosed && $id === undefined && title === undefined;
  if (isBare || parts.some(isZodHabit)) return 'certainly';
  return ($id !== undefined && !isClosed) || parts.some(isUnlikeZod) ? 'possibly' : 'ambiguous';
}

/** People often begin with what is required. zod never does, nor does a tool that sorts its keys. */
function isInZodOrder(written: unknown): boolean {
  const keys = Object.keys(Object(written) as JsonObject);
  return !keys.includes('required') || keys.indexOf('properties') < keys.indexOf('required');
}

function isUnlikeZod(part: JsonObject): boolean {
  if (isZodHabit(part)) return false;
  if (part.type === 'integer') return !('maximum' in part || 'exclusiveMaximum' in part);
  return ZOD_FORMATS.test(String(part.format)) || 'x-presence' in part;
}

/** It has the bounds of a double's whole numbers, unless it has tighter ones. */
function isZodInteger({ type, minimum, maximum }: JsonObject): boolean {
  return type === 'integer' && (maximum === Number.MAX_SAFE_INTEGER || minimum === Number.MIN_SAFE_INTEGER);
}

/**
 * What zod writes and people do not: its own pattern beside a format, `{}` for `true`, a check that keys are
 * strings, numbered definitions.
 */
function isZodHabit({ format, pattern, propertyNames, properties, additionalProperties, $ref }: JsonObject): boolean {
  if (ZOD_FORMATS.test(String(format)) && String(pattern).length >= SHORTEST_ZOD_PATTERN) return true;
  if (properties && JSON.stringify(additionalProperties) === '{}') return true;
  return JSON.stringify(propertyNames) === '{"type":"string"}' || /\/__schema\d+$/.test(String($ref));
}

export function withoutZeros(schema: Schema): Schema {
  const copy = structuredClone(schema);
  for (const { properties } of allSchemasIn(copy)) {
    for (const field of Object.values(properties ?? {}))
      if (isObject(field) && !('default' in field)) field['x-presence'] ??= 'explicit';
  }
  return copy;
}

import type { Schema } from '../contract.ts';
import { isObject, type JsonObject } from '../json.ts';
import type { Keywords } from '../keywords.ts';
import { type SchemaDocument, unionsOf } from '../model/document.ts';

type Matches = (schema: Schema, value: unknown) => boolean;

/** The keys, or indexes, that are left for the `unevaluatedProperties` or `unevaluatedItems` of `holder`. */
export function unevaluatedIn(
  value: JsonObject | unknown[],
  holder: Keywords,
  document: SchemaDocument,
  matches: Matches,
): (string | number)[] {
  const schemas = [...applying(value, holder, document, matches)];
  const inner = schemas.filter((schema) => schema !== holder);
  if (Array.isArray(value)) {
    if (inner.some((schema) => schema.unevaluatedItems !== undefined)) return [];
    const evaluates = ({ items, prefixItems = [], contains = false }: Keywords, index: number): boolean =>
      items !== undefined || index < prefixItems.length || matches(contains, value[index]);
    return [...value.keys()].filter((index) => !schemas.some((schema) => evaluates(schema, index)));
  }
  if (inner.some((schema) => schema.unevaluatedProperties !== undefined)) return [];
  const evaluates = (
    { additionalProperties, properties = {}, patternProperties = {} }: Keywords,
    key: string,
  ): boolean =>
    additionalProperties !== undefined ||
    Object.hasOwn(properties, key) ||
    Object.keys(patternProperties).some((pattern) => document.pattern(pattern)(key));
  return Object.keys(value).filter((key) => !schemas.some((schema) => evaluates(schema, key)));
}

/** `holder`, and each schema below it that applies to this very value. */
function applying(value: unknown, holder: Keywords, document: SchemaDocument, matches: Matches): Set<Keywords> {
  const reached = new Set([holder]);
  for (const schema of reached) {
    const matched = unionsOf(schema).flatMap((branches) => branches.filter((branch) => matches(branch, value)));
    const inner: (Schema | undefined)[] = [...document.included(schema), ...matched];
    if (schema.if !== undefined) inner.push(...(matches(schema.if, value) ? [schema.if, schema.then] : [schema.else]));
    for (const [name, dependent] of Object.entries(schema.dependentSchemas ?? {})) {
      if (isObject(value) && Object.hasOwn(value, name)) inner.push(dependent);
    }
    for (const next of inner) if (typeof next === 'object') reached.add(next);
  }
  return reached;
}

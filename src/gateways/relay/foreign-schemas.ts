// Adapts an upstream's schemas for a relay. The upstream validates requests itself, and its answers often differ from
// what it has documented, so the schemas are loosened.
import type { JsonObject } from '../../common/json.ts';
import { lazy } from '../../common/memo.ts';
import type { Schema } from '../../schema/contract.ts';
import {
  type Keywords,
  SCHEMA_KEYWORDS,
  SCHEMA_LIST_KEYWORDS,
  SCHEMA_MAP_KEYWORDS,
  schemasReached,
  subschemasOf,
} from '../../schema/keywords.ts';
import { modelOf } from '../../schema/model/model.ts';
import { repaired, withUnchecked } from '../../schema/reading/repairs.ts';
import { INTEGER_FORMATS, STRING_FORMATS } from '../../schema/strings.ts';

const UNCHECKED_IN_ANSWERS: ReadonlySet<string> = new Set(
  `minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength pattern minItems maxItems uniqueItems
  contains minContains maxContains minProperties maxProperties propertyNames dependentRequired not if then else
  examples x-unchecked`.split(/\s+/),
);

/** These say how a value is written or read, not which values there are. */
const KEPT_FORMATS: ReadonlySet<string | undefined> = new Set(['int64', 'uint64']);

/** The options of `readSchema`. A default would be filled into a required field, and a relay adds nothing. */
export const FOREIGN = { origin: 'imported', dropDefaults: true, rewrite: repaired } as const;

/** Formats are not checked: a service often takes more than its format allows, such as the times that it writes itself. */
export function asRequest(schema: Schema): Schema {
  const model = lazy(() => modelOf(schema));
  const isUnchecked = (test: Schema | undefined): boolean =>
    schemasReached([test], (each) => [...subschemasOf(each), ...model().document.included(each)]).some(
      (each) => each['x-unchecked'] ?? hasUncheckedFormat(each),
    );
  return mapSchema(schema, (original) => {
    const { not, if: test, then, else: otherwise, contains, format, allOf = [] } = original;
    const loose: JsonObject = { ...original, ...secretMarkOf(original) };
    // A test that lets more through would refuse more here. Its fields stay known, in a union that takes any value.
    const tests = [...(isUnchecked(not) ? [not] : []), ...(isUnchecked(test) ? [test, then, otherwise] : [])];
    for (const keyword of ['not', 'if', 'then', 'else'])
      if (tests.includes(loose[keyword] as Schema)) delete loose[keyword];
    if (tests.length > 0) loose.allOf = [...allOf, { anyOf: [true, ...tests.filter((each) => each !== undefined)] }];
    if (isUnchecked(contains)) delete loose.maxContains;
    if (!hasUncheckedFormat(original)) return oneOfToAnyOf(loose);
    return oneOfToAnyOf(withUnchecked({ ...loose, format: undefined }, 'format', format));
  });
}

/** A gateway decodes the base64 that it asks for itself, which has `contentEncoding` too. */
function hasUncheckedFormat({ format = '', contentEncoding }: Keywords & JsonObject): boolean {
  if (KEPT_FORMATS.has(format) || (format === 'byte' && contentEncoding === 'base64')) return false;
  return STRING_FORMATS.has(format) || INTEGER_FORMATS.has(format);
}

/** Keeps types, required fields and tags. Enums are open, and bounds, patterns and formats are not checked. */
export function asAnswer(schema: Schema): Schema {
  const model = lazy(() => modelOf(schema));
  return mapSchema(schema, (original) => {
    const loose: JsonObject = { ...secretMarkOf(original) };
    for (const [keyword, value] of Object.entries(original)) {
      if (keyword === 'format' ? KEPT_FORMATS.has(original.format) : !UNCHECKED_IN_ANSWERS.has(keyword))
        loose[keyword] = value;
    }
    if (original.enum) loose['x-open-enum'] = true;
    if (original.patternProperties && original.additionalProperties === false) loose.additionalProperties = true;
    if (original.if !== undefined) {
      loose.allOf = [...(original.allOf ?? []), { anyOf: [original.then ?? true, original.else ?? true] }];
    }
    // Once its enums are open, a field tells the branches apart only if `discriminator` names it.
    const tag = mayHaveUnnamedTag(original) ? model().nodeOf(original).tagged?.tag : undefined;
    if (tag !== undefined) loose.discriminator = { propertyName: tag };
    return oneOfToAnyOf(loose);
  });
}

/** A third party knows nothing of `x-secret`, and marks a secret in OpenAPI's way. */
function secretMarkOf({ format }: Keywords): Keywords {
  return format === 'password' ? { 'x-secret': true } : {};
}

/** A cheap test, so that a model is built for few unions. */
function mayHaveUnnamedTag({ oneOf, anyOf, discriminator }: Keywords): boolean {
  const types = (oneOf ?? anyOf ?? []).map((branch) => (branch as Keywords).type).filter((type) => type !== 'null');
  return !discriminator && types.length > 1 && types.every((type) => type?.includes('object') ?? true);
}

/** The branches of a real `oneOf` overlap more often than not. */
function oneOfToAnyOf(schema: Keywords): Keywords {
  if (!schema.oneOf) return schema;
  const { oneOf, ...rest } = schema;
  return rest.anyOf ? { ...rest, allOf: [...(rest.allOf ?? []), { anyOf: oneOf }] } : { ...rest, anyOf: oneOf };
}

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

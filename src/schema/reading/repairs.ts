// Reads the schemas of a service that checks its own requests. A keyword that cannot be read as it was meant is left to
// that service, and noted under `x-unchecked`.
import { isObject, type JsonObject, setOwn } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import { SCHEMA_KEYWORDS, SCHEMA_LIST_KEYWORDS, SCHEMA_MAP_KEYWORDS } from '../keywords.ts';
import { typeAllows, typeOfValue } from '../model/node.ts';
import { compiles, isEcmaPattern } from './foreign-patterns.ts';
import type { Located } from './references.ts';
import { ASSERTIONS } from './vocabulary.ts';

/** What programming languages and databases call each type. */
const TYPE_NAMES = Object.entries({
  string: /^(?:string|str|text|char)$/i,
  integer: /^(?:integer|u?int\d*|long|short|bigint)$/i,
  number: /^(?:number|float\d*|double|decimal|numeric)$/i,
  boolean: /^bool(?:ean)?$/i,
  array: /^(?:array|list|tuple|set)$/i,
  object: /^(?:object|dict|dictionary|map|hash)$/i,
  null: /^(?:null|none|nil)$/i,
});

/** Takes the place of a keyword's value when that is not enforced. */
const UNCHECKED = Symbol('unchecked');

/** A document's shared schemas are read once for each operation. */
const known = new WeakMap<JsonObject, JsonObject>();

/** A `Rewrite` for `readSchema`. A schema that needs no repair is given back itself. */
export function repaired({ value, uri, pointer }: Located): unknown {
  if (typeof value === 'boolean') return value;
  // PHP writes an empty object as `[]`, and people write a type's name for its schema.
  const schema = isObject(value) ? value : typeof value === 'string' ? { type: value } : {};
  return remember(known, schema, () => withRepairs(schema, uri === undefined && pointer === ''));
}

function withRepairs(schema: JsonObject, isOutermost: boolean): JsonObject {
  let result = schema;
  for (const keyword of Object.keys(schema)) {
    const written = schema[keyword];
    const repair = written === undefined ? written : repairOf(keyword, written, result, isOutermost);
    if (repair === written) continue;
    result = { ...result, [keyword]: repair === UNCHECKED ? undefined : repair };
    if (repair === UNCHECKED) result = withUnchecked(result, keyword, keyword === 'pattern' ? String(written) : true);
  }
  if (result.type === 'file') result = { ...result, type: 'string', format: 'binary' };
  return isObject(result.patternProperties) ? withReadableKeys(result, result.patternProperties) : result;
}

export function withUnchecked(schema: JsonObject, keyword: string, value: unknown): JsonObject {
  return { ...schema, 'x-unchecked': { ...(schema['x-unchecked'] as JsonObject | undefined), [keyword]: value } };
}

function repairOf(keyword: string, value: unknown, schema: JsonObject, isOutermost: boolean): unknown {
  switch (keyword) {
    case 'type':
      return typeOf(value);
    case 'pattern':
      return typeof value === 'string' && isEcmaPattern(value) ? value : UNCHECKED;
    case 'enum':
      return Array.isArray(value) && mayBeMet(value, typeOf(schema.type)) ? value : UNCHECKED;
    case 'discriminator':
      return typeof (isObject(value) ? value.propertyName : value) === 'string' ? value : undefined;
    case 'required':
    case 'exclusiveMinimum':
    case 'exclusiveMaximum':
      // These flags of older drafts are the reader's own business.
      if (typeof value === 'boolean') return value;
      break;
    case 'properties':
      // A tool without arguments may gain some. Further down, an object without fields is kept whole.
      if (!isObject(value)) return isOutermost && isEmpty(value) && schema.type === 'object' ? {} : undefined;
      break;
    case 'additionalProperties':
      return value === null ? undefined : value === 'false' ? false : value;
    case 'not':
    case 'if':
      return isObject(value) || typeof value === 'boolean' ? value : undefined;
  }
  if (SCHEMA_KEYWORDS.has(keyword)) return value ?? undefined;
  if (SCHEMA_MAP_KEYWORDS.has(keyword) || keyword === 'dependencies') return isObject(value) ? value : undefined;
  if (SCHEMA_LIST_KEYWORDS.has(keyword)) {
    if (isEmpty(value)) return undefined;
    return Array.isArray(value) ? value : isObject(value) ? [value] : UNCHECKED;
  }
  return ASSERTIONS.get(keyword)?.(value) === undefined ? value : UNCHECKED;
}

function typeOf(written: unknown): unknown {
  if (written === 'file' || ASSERTIONS.get('type')?.(written) === undefined) return written;
  // YAML reads an unquoted `null` in a list of types as the value.
  const names = Array.isArray(written) ? written.map((name: unknown) => name ?? 'null') : [written];
  const types = names.map((name) => TYPE_NAMES.find(([, test]) => typeof name === 'string' && test.test(name))?.[0]);
  if (types.length === 0 || types.includes(undefined)) return UNCHECKED;
  return Array.isArray(written) ? [...new Set(types)] : types[0];
}

/** Nobody means a field that takes no value, as with `type: integer` and `enum: ['1']`. */
function mayBeMet(values: readonly unknown[], type: unknown): boolean {
  const typed = type === UNCHECKED || type === 'file' ? {} : { type: type as string | undefined };
  return values.some((value) => value === null || typeAllows(typed, typeOfValue(value)));
}

function isEmpty(value: unknown): boolean {
  return value === null || (typeof value === 'object' && Object.keys(value).length === 0);
}

/** The keys that a foreign pattern means are kept as other keys. One that compiles stays, as in recorded contracts. */
function withReadableKeys(schema: JsonObject, byPattern: JsonObject): JsonObject {
  if (Object.keys(byPattern).every(isEcmaPattern)) return schema;
  const patternProperties: JsonObject = {};
  for (const [pattern, inner] of Object.entries(byPattern)) {
    const isKept = isEcmaPattern(pattern) || (compiles(pattern, '') && !pattern.includes('(?'));
    if (isKept) setOwn(patternProperties, pattern, inner);
  }
  const isWhole = Object.keys(patternProperties).length === Object.keys(byPattern).length;
  const additionalProperties = isWhole && isObject(schema.additionalProperties) ? schema.additionalProperties : true;
  return withUnchecked({ ...schema, patternProperties, additionalProperties }, 'patternProperties', true);
}

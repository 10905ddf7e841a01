import { isObject, type JsonObject } from '../../common/json.ts';
import { ANNOTATIONS } from './vocabulary.ts';
export type Dialect =
  'draft-04' | 'draft-06' | 'draft-07' | '2019-09' | '2020-12' | 'openapi-2.0' | 'openapi-3.0' | 'openapi-3.1';

const DRAFT = /^https?:\/\/json-schema\.org\/(?:draft\/)?(draft-0[467]|2019-09|2020-12)\/(?:hyper-)?schema#?$/;

/** The dialect that a `$schema` names, if Riser knows it. */
export function dialectNamedBy(metaSchema: unknown): Dialect | undefined {
  return typeof metaSchema === 'string' ? (DRAFT.exec(metaSchema)?.[1] as Dialect | undefined) : undefined;
}

/** Before 2019-09, `$ref` replaces the schema that it stands in. */
export function ignoresRefSiblings(dialect: Dialect): boolean {
  return dialect !== '2019-09' && dialect !== '2020-12' && dialect !== 'openapi-3.1';
}

/** A keyword in its 2020-12 form, with the name that the document has for it. */
export interface Entry {
  readonly keyword: string;
  readonly value: unknown;
  readonly writtenAs: string;
}

const BOUNDS = { minimum: 'exclusiveMinimum', maximum: 'exclusiveMaximum' } as const;

/**
 * The keywords of one schema object, respelled for 2020-12. Older spellings clash with no newer ones, so they are
 * understood in every dialect: a schema with a missing or wrong `$schema` still means what its author meant.
 */
export function upgrade(schema: JsonObject, dialect: Dialect): Entry[] {
  const onlyRef = '$ref' in schema && ignoresRefSiblings(dialect);
  const entries: Entry[] = [];
  for (const writtenAs of Object.keys(schema)) {
    if (schema[writtenAs] === undefined) continue;
    if (onlyRef && writtenAs !== '$ref' && !ANNOTATIONS.has(writtenAs)) continue;
    for (const [keyword, value] of respell(schema, writtenAs, dialect)) entries.push({ keyword, value, writtenAs });
  }
  return entries;
}

function respell(schema: JsonObject, keyword: string, dialect: Dialect): [string, unknown][] {
  const value = schema[keyword];
  switch (keyword) {
    case 'minimum':
    case 'maximum':
      return [[schema[BOUNDS[keyword]] === true ? BOUNDS[keyword] : keyword, value]];
    case 'exclusiveMinimum':
    case 'exclusiveMaximum':
      return typeof value === 'boolean' ? [] : [[keyword, value]];
    case 'items':
      return [[Array.isArray(value) ? 'prefixItems' : 'items', value]];
    case 'additionalItems':
      return Array.isArray(schema.items) ? [['items', value]] : [];
    case 'dependencies':
      return splitDependencies(value);
    case 'example':
      return 'examples' in schema ? [] : [['examples', [value]]];
    case 'discriminator':
      if (!schema.oneOf && !schema.anyOf) return [];
      return [[keyword, typeof value === 'string' ? { propertyName: value } : value]];
    case 'type':
      if (value !== 'file' || dialect !== 'openapi-2.0') return [[keyword, value]];
      return Object.entries({ type: 'string', format: 'binary' });
    default:
      return [[keyword, value]];
  }
}

function splitDependencies(dependencies: unknown): [string, unknown][] {
  if (!isObject(dependencies)) return [['dependentSchemas', dependencies]];
  const entries = Object.entries(dependencies);
  const groups = Object.entries({
    dependentRequired: entries.filter(([, dependency]) => Array.isArray(dependency)),
    dependentSchemas: entries.filter(([, dependency]) => !Array.isArray(dependency)),
  });
  return groups.filter(([, group]) => group.length > 0).map(([keyword, group]) => [keyword, Object.fromEntries(group)]);
}

/** OpenAPI's `nullable`, in JSON Schema's own words. */
export function admitNull(schema: JsonObject): JsonObject {
  const indirect = ['$ref', 'allOf', 'anyOf', 'oneOf', 'not', 'if', 'const'].some((keyword) => keyword in schema);
  if (indirect || !('type' in schema)) {
    const entries = Object.entries(schema);
    const rest = Object.fromEntries(entries.filter(([keyword]) => !ANNOTATIONS.has(keyword)));
    const annotations = Object.fromEntries(entries.filter(([keyword]) => ANNOTATIONS.has(keyword)));
    return { ...annotations, anyOf: [rest, { type: 'null' }] };
  }
  const nullable: JsonObject = { ...schema, type: [...new Set([schema.type, 'null'].flat())] };
  if (Array.isArray(schema.enum)) nullable.enum = [...new Set([...(schema.enum as unknown[]), null])];
  return nullable;
}

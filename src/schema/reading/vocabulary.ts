// The keywords that Riser knows: what each may hold, and how older dialects spell them.
import { distance } from 'fastest-levenshtein';
import { isObject, type JsonObject } from '../../common/json.ts';
import { SCHEMA_KEYWORDS, SCHEMA_LIST_KEYWORDS, SCHEMA_MAP_KEYWORDS } from '../keywords.ts';
import { nativePattern } from '../strings.ts';

/** Says what is wrong with a keyword's value, or nothing. */
type ValueCheck = (value: unknown) => string | undefined;

const TYPES = ['string', 'number', 'integer', 'boolean', 'array', 'object', 'null'];

const isText = (value: unknown): value is string => typeof value === 'string';
const isNames = (value: unknown): boolean => Array.isArray(value) && value.every(isText);
const isNumber = (value: unknown): value is number | bigint => typeof value === 'bigint' || Number.isFinite(value);
const isType = (value: unknown): boolean => isText(value) && TYPES.includes(value);

const anyValue: ValueCheck = () => undefined;
const text = expect(isText, 'a string');
const flag = expect((value) => typeof value === 'boolean', 'true or false');
const number = expect(isNumber, 'a number');
const count = expect(
  (value) => isNumber(value) && Number.isInteger(Number(value)) && value >= 0,
  'a whole number, 0 or more',
);
const list = expect(Array.isArray, 'a list');

/** The keywords without subschemas that restrict a value. */
export const ASSERTIONS: ReadonlyMap<string, ValueCheck> = new Map(
  Object.entries({
    type: expect(
      (value) => isType(value) || (Array.isArray(value) && value.length > 0 && value.every(isType)),
      `one of ${TYPES.join(', ')}, or a list of them (in YAML, put "null" in quotes)`,
    ),
    enum: list,
    const: anyValue,
    minimum: number,
    maximum: number,
    exclusiveMinimum: number,
    exclusiveMaximum: number,
    multipleOf: expect((value) => isNumber(value) && value > 0, 'a number above 0'),
    minLength: count,
    maxLength: count,
    pattern: checkPattern,
    format: text,
    minItems: count,
    maxItems: count,
    minContains: count,
    maxContains: count,
    uniqueItems: flag,
    minProperties: count,
    maxProperties: count,
    required: expect(isNames, 'a list of field names, written beside "properties"'),
    dependentRequired: expect(
      (value) => isObject(value) && Object.values(value).every(isNames),
      'an object of lists of field names',
    ),
    discriminator: expect((value) => isObject(value) && isText(value.propertyName), 'an object with a propertyName'),
  }),
);

/** The keywords that describe a value. They count beside a `$ref` in every dialect. */
export const ANNOTATIONS: ReadonlyMap<string, ValueCheck> = new Map(
  Object.entries({
    title: text,
    description: text,
    default: anyValue,
    examples: list,
    deprecated: flag,
    readOnly: flag,
    writeOnly: flag,
    contentEncoding: text,
    contentMediaType: text,
    'x-bigint': flag,
    'x-buttons': flag,
    'x-critical': flag,
    'x-default-branch': flag,
    'x-open-enum': flag,
    'x-presence': expect(
      (value) => value === 'explicit' || value === 'implicit' || value === 'default',
      '"explicit", "implicit" or "default"',
    ),
    'x-renamed-from': text,
    'x-secret': flag,
    'x-subtypes': flag,
    'x-unchecked': expect(isObject, 'an object of keywords'),
    'x-tolerant': expect((value) => value === true || typeof value === 'string', 'true or the name of a field'),
    'x-enforce': flag,
    'x-keep-unknown': flag,
    'x-withheld': list,
  }),
);

/** Keywords that are understood but do not appear, under these names, in what is read. */
const CONSUMED = `$schema $id id $anchor $dynamicAnchor $recursiveAnchor $dynamicRef $recursiveRef $vocabulary $comment
  $ref definitions dependencies additionalItems contentSchema example nullable x-nullable`.split(/\s+/);

const KNOWN: ReadonlySet<string> = new Set([
  ...ASSERTIONS.keys(),
  ...ANNOTATIONS.keys(),
  ...SCHEMA_KEYWORDS,
  ...SCHEMA_LIST_KEYWORDS,
  ...SCHEMA_MAP_KEYWORDS,
  ...CONSUMED,
]);

export type Dialect =
  'draft-04' | 'draft-06' | 'draft-07' | '2019-09' | '2020-12' | 'openapi-2.0' | 'openapi-3.0' | 'openapi-3.1';

const DRAFT = /^https?:\/\/json-schema\.org\/(?:draft\/)?(draft-0[467]|2019-09|2020-12)\/(?:hyper-)?schema#?$/;

/** A keyword in its 2020-12 form, with the name that the document has for it. */
export interface Entry {
  readonly keyword: string;
  readonly value: unknown;
  readonly writtenAs: string;
}

const BOUNDS = { minimum: 'exclusiveMinimum', maximum: 'exclusiveMaximum' } as const;

/** What to tell an author about a keyword of `holder` that looks like a mistake. */
export function hintAbout(keyword: string, holder: JsonObject): string | undefined {
  if (KNOWN.has(keyword) || isPrefixedKeyword(keyword)) return undefined;
  const meant = nearMissOf(keyword);
  if (meant) return `did you mean "${meant}"?`;
  if (keyword.startsWith('x-') || !isStrayField(keyword, holder)) return undefined;
  return 'a field goes under "properties", and a shared schema under "$defs"';
}

/** The keyword that an unknown one was probably meant to be. */
function nearMissOf(unknown: string): string | undefined {
  const written = unknown.toLowerCase();
  const candidates = [...KNOWN].filter((known) => known.startsWith('x-') || !written.startsWith('x-'));
  const editsTo = (known: string): number => distance(written, known.toLowerCase());
  const isClose = (known: string): boolean => {
    if (known.length < 4) return editsTo(known) === 0;
    if (known.length >= 8) return editsTo(known) <= 2;
    return editsTo(known) <= 1 || (editsTo(known) === 2 && sortLetters(written) === sortLetters(known.toLowerCase()));
  };
  return candidates.filter(isClose).sort((a, b) => editsTo(a) - editsTo(b))[0];
}

/** Whether an unknown keyword of `holder` is a field, written without `properties` or indented too little. */
function isStrayField(unknown: string, holder: JsonObject): boolean {
  const value = holder[unknown];
  if (isObject(value)) return [value.type].flat().some(isType) || isText(value.$ref);
  return isType(value) && !Object.keys(holder).some((keyword) => KNOWN.has(keyword));
}

/** Tools name their own annotations so, as in `tsAdditionalProperties`. Before one word, as in `isRequired`, it is a mistake. */
function isPrefixedKeyword(word: string): boolean {
  const [, first, rest] = /^[a-z]{2,}([A-Z])(.*)$/.exec(word) ?? [];
  return first !== undefined && /[A-Z]/.test(rest ?? '') && KNOWN.has(first.toLowerCase() + rest);
}

function sortLetters(word: string): string {
  return word.split('').sort().join('');
}

/** Why Riser will not take a keyword, whoever wrote the schema. */
export function refusalOf(keyword: string, value: unknown): string | undefined {
  if (keyword === '$async') return '"$async" is not supported: validation never waits; do that check in the handler';
  if (keyword === '$data' || (ASSERTIONS.has(keyword) && isObject(value) && typeof value.$data === 'string')) {
    return '"$data" is not supported: write the value itself, or compare the fields in the handler';
  }
  if (fieldNamesIn(keyword, value).includes('__proto__')) {
    return `"${keyword}" cannot name "__proto__", which JavaScript objects treat specially; rename the field`;
  }
  if (keyword === 'patternProperties' && isObject(value)) {
    const complaint = Object.keys(value).map(checkPattern).find(Boolean);
    return complaint && `each key of "patternProperties" ${complaint}`;
  }
  return undefined;
}

function fieldNamesIn(keyword: string, value: unknown): unknown[] {
  if (keyword === 'required') return Array.isArray(value) ? value : [];
  if (!isObject(value)) return [];
  if (keyword === 'discriminator') return [value.propertyName];
  if (keyword === 'dependentRequired') return Object.entries(value).flat(2);
  return keyword === 'properties' || keyword === 'dependentSchemas' ? Object.keys(value) : [];
}

/** Whether a meta-schema switches validation off, which would make every constraint of its schemas mean nothing. */
export function lacksValidation(metaSchema: unknown): boolean {
  if (!isObject(metaSchema) || !isObject(metaSchema.$vocabulary)) return false;
  return !Object.keys(metaSchema.$vocabulary).some((uri) => uri.endsWith('/vocab/validation'));
}

/** The dialect that a `$schema` names, if Riser knows it. */
export function dialectNamedBy(metaSchema: unknown): Dialect | undefined {
  return typeof metaSchema === 'string' ? (DRAFT.exec(metaSchema)?.[1] as Dialect | undefined) : undefined;
}

/** Before 2019-09, `$ref` replaces the schema that it stands in. */
export function ignoresRefSiblings(dialect: Dialect): boolean {
  return dialect !== '2019-09' && dialect !== '2020-12' && dialect !== 'openapi-3.1';
}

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

function expect(test: (value: unknown) => boolean, what: string): ValueCheck {
  return (value) => (test(value) ? undefined : `must be ${what}`);
}

function checkPattern(value: unknown): string | undefined {
  if (!isText(value)) return text(value);
  try {
    nativePattern(value);
    return undefined;
  } catch (error) {
    return `must be a regular expression (${(error as Error).message})`;
  }
}

import { distance } from 'fastest-levenshtein';
import { isObject, type JsonObject } from '../../common/json.ts';
import { SCHEMA_KEYWORDS, SCHEMA_LIST_KEYWORDS, SCHEMA_MAP_KEYWORDS } from '../keywords.ts';
import { nativePattern } from '../strings.ts';

/** Says what is wrong with a keyword's value, or nothing. */
type ValueCheck = (value: unknown) => string | undefined;

const TYPES = ['string', 'number', 'integer', 'boolean', 'array', 'object', 'null'];

function expect(test: (value: unknown) => boolean, what: string): ValueCheck {
  return (value) => (test(value) ? undefined : `must be ${what}`);
}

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

export function checkPattern(value: unknown): string | undefined {
  if (!isText(value)) return text(value);
  try {
    nativePattern(value);
    return undefined;
  } catch (error) {
    return `must be a regular expression (${(error as Error).message})`;
  }
}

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
    'x-critical': flag,
    'x-open-enum': flag,
    'x-presence': expect((value) => value === 'explicit' || value === 'implicit', '"explicit" or "implicit"'),
    'x-renamed-from': text,
    'x-secret': flag,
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

/** The keyword that an unknown one was probably meant to be. */
export function nearMissOf(unknown: string): string | undefined {
  if (KNOWN.has(unknown) || isPrefixedKeyword(unknown)) return undefined;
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
export function isStrayField(unknown: string, holder: JsonObject): boolean {
  if (KNOWN.has(unknown) || unknown.startsWith('x-') || isPrefixedKeyword(unknown)) return false;
  const value = holder[unknown];
  if (isObject(value)) return [value.type].flat().some(isType) || isText(value.$ref);
  return isType(value) && !Object.keys(holder).some((keyword) => KNOWN.has(keyword));
}

/** Tools name their own annotations so, as in `tsAdditionalProperties`. Before one word, as in `isRequired`, it is a slip. */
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

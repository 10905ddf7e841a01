import { isObject } from '../json.ts';
import { ASSERTIONS, checkPattern } from './vocabulary.ts';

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

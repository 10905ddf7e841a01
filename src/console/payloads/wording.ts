import type { Shape } from './shape.ts';
import { tagOf } from './values.ts';

const CHOICES_SHOWN = 12;

const LIMITS: Record<string, string> = {
  minimum: '≥ %',
  exclusiveMinimum: '> %',
  maximum: '≤ %',
  exclusiveMaximum: '< %',
  multipleOf: 'multiple of %',
  minLength: 'length ≥ %',
  maxLength: 'length ≤ %',
  minItems: 'items ≥ %',
  maxItems: 'items ≤ %',
  minProperties: 'keys ≥ %',
  maxProperties: 'keys ≤ %',
  format: '%',
  pattern: 'matches %',
  'x-renamed-from': 'was %',
  'x-presence': '% presence',
  uniqueItems: 'unique',
  deprecated: 'deprecated',
  'x-bigint': 'any size',
  'x-critical': 'critical',
  'x-open-enum': 'or another value',
  if: 'has conditions',
  not: 'has exclusions',
  dependentRequired: 'has dependent fields',
  dependentSchemas: 'has dependent fields',
};

/** Such as `list of string`, or `integer or null`. */
export function typeOf(shape: Shape): string {
  const held = shape.items?.type;
  const named = shape.types
    .filter((type) => type !== 'null')
    .map((type) => (type !== 'array' ? type : held ? `list of ${held}` : 'list'));
  const unnamed = shape.branches.length > 0 ? 'one of' : shape.choices ? 'choice' : shape.isNullable ? [] : 'any';
  return [named.length > 0 ? named : unnamed, shape.isNullable ? 'null' : []].flat().join(' or ');
}

/** What a value must keep to, and its marks, each in a few words. */
export function limitsOf({ keywords, isSecret }: Shape): string[] {
  const limits = Object.entries(LIMITS)
    .filter(([keyword]) => keywords[keyword] !== undefined && keywords[keyword] !== false)
    .map(([keyword, words]) => words.replace('%', () => plain(keywords[keyword])));
  if ('default' in keywords) limits.push(`default ${JSON.stringify(keywords.default)}`);
  if (isSecret) limits.push('secret');
  return [...new Set(limits)];
}

export function choicesOf({ choices = [] }: Shape): string {
  const shown = choices.slice(0, CHOICES_SHOWN).map((choice) => JSON.stringify(choice));
  return [...shown, ...(choices.length > CHOICES_SHOWN ? [`${choices.length - CHOICES_SHOWN} more`] : [])].join(' | ');
}

export function branchName(branch: Shape, index: number, branches: Shape[]): string {
  const tag = tagOf(branch, branches);
  if (tag) return `${tag.name}: ${plain(tag.value)}`;
  return (branch.keywords.title as string | undefined) ?? (choicesOf(branch) || `${index + 1}: ${typeOf(branch)}`);
}

/** A value as it is typed: a string without its quotes. */
export function plain(value: unknown): string {
  return typeof value === 'string' ? value : (JSON.stringify(value) ?? '');
}

import type * as z from 'zod';
import { likelyMeant } from '../nearest.ts';

type Issue = z.core.$ZodIssue;

const UNITS = /such as \d+([A-Za-z]+)/;
const PLAIN_WORD = /^(?:true|false|-?\d+(?:\.\d+)?)$/;

/**
 * What to do about a value that a format has refused. The issue must hold its input. Text is quoted only where it is a
 * number or a boolean, since any other may be a secret that was written in place of its reference.
 */
export function valueRemedy(issue: Issue): string {
  const key = issue.path.findLast((each) => typeof each === 'string') ?? 'it';
  const own = issue.code === 'custom' ? (issue.params?.remedy as string | undefined) : undefined;
  if (own !== undefined) return own;
  if (issue.input === undefined) return `Add the key ${key}.`;
  if (issue.input === null) return `Give ${key} a value, or remove it.`;
  return slipRemedy(issue) ?? `Change ${key} so that it ${asState(issue.message)}.`;
}

function slipRemedy(issue: Issue): string | undefined {
  const { input, message } = issue;
  const [, unit] = UNITS.exec(message) ?? [];
  if (unit && (typeof input === 'number' || typeof input === 'string') && Number(input) > 0) {
    return `Add its unit, as in ${input}${unit}.`;
  }
  if (issue.code === 'invalid_type') return typeRemedy(issue.expected, input);
  if (issue.code === 'too_small') {
    return Array.isArray(input) ? 'Add an item to the list.' : `Raise it to ${issue.minimum} or more.`;
  }
  if (issue.code === 'too_big' && typeof input === 'number') return `Lower it to ${issue.maximum} or less.`;
  const meant = typeof input === 'string' ? likelyMeant(input, choicesOf(issue)) : undefined;
  return meant && `Did you mean ${meant}?`;
}

function typeRemedy(expected: string, input: unknown): string | undefined {
  if (typeof input === 'object') return undefined;
  const written = typeof input === 'string' ? input : JSON.stringify(input);
  if (expected === 'array') return 'Put it in a list, between [ and ].';
  if (expected === 'string') return `Put it in quotes: "${written}".`;
  const isMeant = expected === (Number.isNaN(Number(written)) ? 'boolean' : 'number');
  return typeof input === 'string' && PLAIN_WORD.test(written) && isMeant
    ? `Write ${written} without quotes.`
    : undefined;
}

function choicesOf(issue: Issue): string[] {
  if (issue.code === 'invalid_union') return issue.errors.flat().flatMap(choicesOf);
  return issue.code === 'invalid_value' ? issue.values.map(String) : [];
}

/** `must be text` becomes `is text`. */
function asState(demand: string): string {
  return demand
    .replace(/^must be /, 'is ')
    .replace(/^needs /, 'has ')
    .replace(/^(?!is |has )/, 'meets the rule: it ');
}

import type * as z from 'zod';
import { likelyMeant, nearest } from '../../common/nearest.ts';
import { byPlace, type Problem, Refusal } from '../../common/problem.ts';
import { ACTIVITY_NAME, pascalCase } from '../plugin.ts';
import type { Document } from './document.ts';
import { keysAt } from './format.ts';

type Issue = z.core.$ZodIssue;

const UNITS = /such as \d+([A-Za-z]+)/;
const PLAIN_WORD = /^(?:true|false|-?\d+(?:\.\d+)?)$/;

/** Reads a document by a format, or refuses it with every problem at its line. */
export function checkFormat<T>(format: z.ZodType<T>, value: unknown, document: Document): T {
  const result = format.safeParse(value, { reportInput: true });
  if (result.success) return result.data;
  const problems = result.error.issues.flatMap((issue) => problemsIn(issue, document));
  throw new Refusal(problems.sort(byPlace));
}

function problemsIn(issue: Issue, document: Document): Problem[] {
  const { path } = issue;
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.map((key) => ({
      ...document.locate([...path, key]),
      message: `Unknown key "${key}"${path.length > 0 ? ` in ${path.join('.')}` : ''}`,
      remedy: keyRemedy(key, keysAt(path)),
    }));
  }
  if (issue.code === 'invalid_key') {
    const name = String(path.at(-1));
    const owner = { workflows: 'a workflow', hooks: 'a hook', triggers: 'a trigger' }[String(path[0])] ?? 'an activity';
    const message = `"${name}" cannot be ${owner}'s name: it must match ${ACTIVITY_NAME.source.slice(1, -1)}`;
    return [{ ...document.locate(path), message, remedy: nameRemedy(name) }];
  }
  const subject = path.length > 0 ? path.join('.') : 'The descriptor';
  return [{ ...document.locate(path), message: `${subject} ${issue.message}`, remedy: valueRemedy(issue) }];
}

export function keyRemedy(key: string, valid: string[]): string {
  const meant = likelyMeant(key, valid);
  if (meant !== undefined) return `Did you mean "${meant}"?`;
  return `The nearest valid key is "${nearest(key, valid)}". The keys here are ${valid.join(', ')}.`;
}

function nameRemedy(name: string): string {
  const suggestion = pascalCase(name);
  if (ACTIVITY_NAME.test(suggestion)) return `Rename it, and its handler, to ${suggestion}.`;
  return 'Start it with a capital letter, and use only the letters A to Z and digits.';
}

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
  return specificRemedy(issue) ?? `Change ${key} so that it ${asState(issue.message)}.`;
}

function specificRemedy(issue: Issue): string | undefined {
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

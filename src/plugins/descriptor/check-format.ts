import type * as z from 'zod';
import { ACTIVITY_NAME, pascalCase } from '../names.ts';
import { likelyMeant, nearest } from '../nearest.ts';
import { byPlace, type Problem, Refusal } from '../problem.ts';
import type { Document } from './document.ts';
import { keysAt } from './format.ts';
import { valueRemedy } from './value-remedy.ts';

/** Reads a document by a format, or refuses it with every problem at its line. */
export function checkFormat<T>(format: z.ZodType<T>, value: unknown, document: Document): T {
  const result = format.safeParse(value, { reportInput: true });
  if (result.success) return result.data;
  const problems = result.error.issues.flatMap((issue) => problemsIn(issue, document));
  throw new Refusal(problems.sort(byPlace));
}

function problemsIn(issue: z.core.$ZodIssue, document: Document): Problem[] {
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

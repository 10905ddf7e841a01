import * as z from 'zod';
import { likelyMeant } from '../common/nearest.ts';
import type { Problem } from '../common/problem.ts';
import type { Document, FileDocument, Path } from '../plugins/descriptor/document.ts';
import { keyRemedy, valueRemedy } from '../plugins/descriptor/format.ts';

/** The stable names of the compiler's errors. `docs/flows.md` is tested against this list. */
export const PROBLEM_CODES = [
  'invalid-file',
  'invalid-option',
  'invalid-value',
  'invalid-name',
  'reserved-name',
  'unknown-activity',
  'unknown-hook',
  'unknown-flow',
  'unknown-step',
  'cycle',
  'undo-reference',
  'cel-error',
  'cost',
  'type-mismatch',
  'missing-field',
  'unknown-field',
  'trigger-into-trigger',
  'trigger-into-infra',
  'trigger-in-loop',
  'route-overlap',
  'trigger-clash',
  'secret-in-bake',
  'needs-sealing',
] as const;

type ProblemCode = (typeof PROBLEM_CODES)[number];

const MAX_LISTED = 20;

export interface FlowProblem extends Problem {
  readonly code: ProblemCode;
  /** The plugin whose refusal is the cause. */
  readonly refusedPlugin?: string;
}

/** A problem without its position in the file. */
export interface Fault {
  readonly code: ProblemCode;
  readonly message: string;
  readonly remedy: string;
  /** Where in the expression it is. */
  readonly offset?: number;
  readonly refusedPlugin?: string;
}

/** Remedies that know the format. Where they give none, the general one applies. */
interface Remedies {
  forKey(key: string, holder: unknown, path: Path): string | undefined;
}

/** Ends the compiling of one expression or one trigger. `path` is relative to that. */
export class FaultError extends Error {
  readonly fault: Fault;
  readonly path: Path;

  constructor(fault: Fault, path: Path = []) {
    super(fault.message);
    this.fault = fault;
    this.path = path;
  }
}

/** Gathers the problems of one file. */
export class Problems {
  readonly all: FlowProblem[] = [];
  readonly document: FileDocument;

  constructor(document: FileDocument) {
    this.document = document;
  }

  add(path: Path, fault: Fault): void {
    const { refusedPlugin } = fault;
    if (refusedPlugin !== undefined && this.all.some((each) => each.refusedPlugin === refusedPlugin)) return;
    this.all.push(problemAt(this.document, path, fault));
  }

  /** Gives the value at `root` as its format reads it, or reports what is wrong with it and gives undefined. */
  parse<T>(format: z.ZodType<T>, value: unknown, root: Path, own?: Remedies): T | undefined {
    const { data, error } = format.safeParse(value, { reportInput: true });
    for (const issue of error?.issues.flatMap(narrowed) ?? []) {
      const path = [...root, ...issue.path];
      const subject = path.length > 0 ? path.join('.') : 'the flow';
      if (issue.code === 'unrecognized_keys') {
        for (const key of issue.keys) {
          const remedy = own?.forKey(key, issue.input, path) ?? keyRemedy(key, issue.message.split(','));
          this.add([...path, key], { code: 'invalid-option', message: `${subject} has no key "${key}"`, remedy });
        }
      } else {
        const remedy = valueRemedy({ ...issue, path });
        this.add(path, { code: 'invalid-value', message: `${subject} ${issue.message}`, remedy });
      }
    }
    return data;
  }

  /** Gives the result of `work`, or reports the `FaultError` that it throws and gives undefined. */
  attempt<T>(path: Path, work: () => T): T | undefined {
    try {
      return work();
    } catch (error) {
      if (!(error instanceof FaultError)) throw error;
      this.add([...path, ...error.path], error.fault);
      return undefined;
    }
  }
}

/** Where a value has the type of only one form of a union, its issues are those that it has as that form. */
function narrowed(issue: z.core.$ZodIssue): z.core.$ZodIssue[] {
  const isInside = ({ path, code }: z.core.$ZodIssue): boolean => path.length > 0 || code === 'unrecognized_keys';
  const forms = issue.code === 'invalid_union' ? issue.errors.filter((form) => form.every(isInside)) : [];
  if (forms.length !== 1) return [issue];
  return forms[0]!.flatMap((inner) => narrowed({ ...inner, path: [...issue.path, ...inner.path] }));
}

export function problemAt(document: Document, path: Path, { offset, ...fault }: Fault): FlowProblem {
  return { ...document.locate(path, offset), ...fault, message: `${fault.code}: ${fault.message}` };
}

/** The remedy for a name that is none of `known`, which `those` describes. */
export function suggest(name: string, known: Iterable<string>, those: string): string {
  const names = [...known];
  const meant = likelyMeant(name, names);
  if (meant !== undefined) return `Did you mean ${meant}?`;
  if (names.length === 0) return `There are no ${those}.`;
  return `The ${those} are ${names.slice(0, MAX_LISTED).join(', ')}${names.length > MAX_LISTED ? ' and more' : ''}.`;
}

/** The remedy for an expression that may have been meant as text. */
export function textRemedy(source: string): string {
  const text = /^[^'"\\\n]{0,60}$/.test(source) ? source : 'text';
  return `Every string here is a CEL expression. For text, add quotes inside: "'${text}'".`;
}

/** A mapping with fixed keys. The message of its issue for an unknown key is the list of the valid ones. */
export function keyed<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const keys = Object.keys(shape).filter((key) => key !== '$schema');
  const hint = `must be a mapping, with keys such as ${keys.slice(0, 3).join(', ')}`;
  return z.strictObject(shape, { error: ({ code }) => (code === 'unrecognized_keys' ? keys.join() : hint) });
}

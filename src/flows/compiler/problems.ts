import type { Document, FileDocument, Path } from '../../plugins/descriptor/document.ts';
import { likelyMeant } from '../../plugins/nearest.ts';
import type { Problem } from '../../plugins/problem.ts';

/** The stable names of the compiler's errors. `docs/flows.md` is tested against this list. */
export const PROBLEM_CODES = [
  'invalid-file',
  'invalid-option',
  'invalid-value',
  'invalid-name',
  'reserved-name',
  'unknown-activity',
  'unknown-hook',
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
] as const;

export type ProblemCode = (typeof PROBLEM_CODES)[number];

export interface FlowProblem extends Problem {
  readonly code: ProblemCode;
}

/** A problem, short of its place in the file. */
export interface Fault {
  readonly code: ProblemCode;
  readonly message: string;
  readonly remedy: string;
  /** Where in the expression it is. */
  readonly offset?: number;
}

/** Ends the compiling of one expression or one trigger. `path` leads on from there. */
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
    this.all.push(problemAt(this.document, path, fault));
  }

  /** The result of some work, or undefined once its fault is reported. */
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

export function problemAt(document: Document, path: Path, { code, message, remedy, offset }: Fault): FlowProblem {
  return { ...document.locate(path, offset), code, message: `${code}: ${message}`, remedy };
}

const MAX_LISTED = 20;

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

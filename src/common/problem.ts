import { isAbsolute, relative } from 'node:path';

/** A place in a file. Lines and columns count from 1. */
export interface Location {
  file?: string;
  line?: number;
  column?: number;
}

/** One reason why a plugin cannot be served: what is wrong, where, and what to do about it. */
export interface Problem extends Location {
  message: string;
  remedy?: string;
  /** Set when the cause is a source that is down: the host keeps trying. */
  outage?: boolean;
}

/** Ends the loading of one plugin. */
export class Refusal extends Error {
  override readonly name = 'Refusal';
  readonly problems: readonly Problem[];

  constructor(problems: readonly Problem[]) {
    super(problems.map((problem) => formatProblem(problem)).join('\n'));
    this.problems = problems;
  }
}

/** The problems behind any error that loading threw. */
export function problemsOf(error: unknown, file: string): readonly Problem[] {
  if (error instanceof Refusal) return error.problems;
  return [{ file, message: error instanceof Error ? error.message : String(error) }];
}

/** `file:line:column: message`, which editors and terminals turn into a link, with the remedy on the next line. */
export function formatProblem({ file, line, column, message, remedy }: Problem): string {
  const place = file === undefined ? '' : `${[shortPath(file), line, line && column].filter(Boolean).join(':')}: `;
  return remedy === undefined ? `${place}${message}` : `${place}${message}\n  ${remedy}`;
}

/** Orders the problems of one file as it is read. */
export function byLocation(one: Location, other: Location): number {
  return (one.line ?? 0) - (other.line ?? 0) || (one.column ?? 0) - (other.column ?? 0);
}

/** A path as the user would type it: relative when it is below the working folder. */
export function shortPath(path: string): string {
  if (!isAbsolute(path)) return path;
  const below = relative(process.cwd(), path);
  return below.startsWith('..') ? path : below || '.';
}

/** The innermost frame of the stack that is in the author's own code. */
export function locationIn(stack = ''): Location | undefined {
  for (const [, path = '', line, column] of stack.matchAll(/^\s+at (?:.*? \(|async )?(.+?):(\d+):(\d+)\)?$/gm)) {
    if (!isAbsolute(path) || path.includes('node_modules')) continue;
    return { file: path, line: Number(line), column: Number(column) };
  }
  return undefined;
}

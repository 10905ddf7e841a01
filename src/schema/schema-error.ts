export interface SchemaProblem {
  /** The document that has the problem, when it was read with a URI. */
  readonly uri: string | undefined;
  /** A JSON Pointer into that document. */
  readonly pointer: string;
  /** What is wrong and what to do about it. */
  readonly message: string;
}

/** A schema that Riser refuses, with every problem found in it. */
export class SchemaError extends Error {
  override readonly name = 'SchemaError';
  readonly problems: readonly SchemaProblem[];

  constructor(problems: readonly SchemaProblem[]) {
    super(problems.map(({ pointer, message }) => (pointer ? `${pointer}: ${message}` : message)).join('\n'));
    this.problems = problems;
  }
}

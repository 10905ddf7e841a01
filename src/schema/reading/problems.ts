export type Location = Pick<SchemaProblem, 'uri' | 'pointer'>;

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

/** The problems found so far in reading one schema. */
export class Problems {
  readonly #found = new Map<string, SchemaProblem>();

  add({ uri, pointer }: Location, message: string): void {
    this.#found.set(JSON.stringify([uri, pointer, message]), { uri, pointer, message });
  }

  /** Adds a problem after which there is no point in reading on. */
  stop(location: Location, message: string): never {
    this.add(location, message);
    throw new SchemaError([...this.#found.values()]);
  }

  throwIfAny(): void {
    if (this.#found.size > 0) throw new SchemaError([...this.#found.values()]);
  }
}

import { SchemaError, type SchemaProblem } from '../schema-error.ts';

export type Location = Pick<SchemaProblem, 'uri' | 'pointer'>;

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

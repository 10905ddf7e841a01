import type { Operation } from '../../plugins/runtime/protocol.ts';
import type { Pool } from './pool.ts';

/**
 * A pool with the versions that run in it. A plugin that learns a new contract keeps its threads, and so its
 * connections. Each version's operations get places that are never used again, so a call that is still waiting finds
 * the contract that it was made for.
 */
export class SharedPool {
  readonly pool: Pool;
  readonly #operations: (Operation | undefined)[] = [];
  #versions = 0;

  constructor(pool: Pool) {
    this.pool = pool;
  }

  join(): void {
    this.#versions += 1;
  }

  /** Gives the place of the first operation. */
  add(operations: readonly Operation[]): number {
    const first = this.#operations.length;
    for (const operation of operations) this.#operations.push(operation);
    this.pool.serve(this.#operations);
    return first;
  }

  /** The last version to leave closes the pool. */
  async leave(first: number, count: number): Promise<void> {
    this.#operations.fill(undefined, first, first + count);
    this.#versions -= 1;
    if (this.#versions === 0) await this.pool.close();
  }
}

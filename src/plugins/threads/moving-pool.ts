import type { Failure } from '../../common/failure.ts';
import type { FileAccess } from './file-transfers.ts';
import {
  type Call,
  type CallHandle,
  type Pool,
  type PoolEvent,
  type PoolOptions,
  type PoolStats,
  withoutVariables,
} from './pool.ts';
import { ProcessPool } from './process-pool.ts';
import type { DescribeRequest, Inspection, Operations } from './protocol.ts';
import type { ThreadBudget } from './thread-budget.ts';
import { ThreadPool } from './thread-pool.ts';

/** The folders of the plugins that have loaded an old-style addon. A process cannot forget one, so neither does this. */
const withOldAddons = new Set<string>();

export function hasOldAddon(folder: string): boolean {
  return withOldAddons.has(folder);
}

/** Runs a plugin where its bounds say, until it turns out to need a process with one thread: see `inside/addons.ts`. */
export class MovingPool implements Pool {
  #options: PoolOptions;
  readonly #onEvent: (event: PoolEvent) => void;
  readonly #files: FileAccess;
  readonly #budget: ThreadBudget;
  #pool: ThreadPool | ProcessPool;
  #operations: Operations = [];
  /** Repeats the inspection that is under way. */
  #inspectAgain: (() => void) | undefined;
  #isClosed = false;

  constructor(options: PoolOptions, onEvent: (event: PoolEvent) => void, files: FileAccess, budget: ThreadBudget) {
    this.#files = files;
    this.#options = options;
    this.#onEvent = onEvent;
    this.#budget = budget;
    this.#pool = this.#createPool();
  }

  get stats(): PoolStats {
    return this.#pool.stats;
  }

  inspect(question?: DescribeRequest): Promise<Inspection> {
    return new Promise<Inspection>((resolve, reject) => {
      this.#inspectAgain = () => void this.#pool.inspect(question).then(resolve, reject);
      const pool = this.#pool;
      pool.inspect(question).then(resolve, (error: Error) => {
        // A sealed pool has no other thread to lose, so the move follows.
        if (!(pool instanceof ThreadPool && pool.isSealed && pool.stats.threads === 0)) reject(error);
      });
    }).finally(() => (this.#inspectAgain = undefined));
  }

  serve(operations: Operations): void {
    this.#operations = operations;
    this.#pool.serve(operations);
  }

  submit(call: Call): CallHandle {
    return this.#pool.submit(call);
  }

  cancelAll(reason: Failure): void {
    this.#pool.cancelAll(reason);
  }

  rest(): void {
    this.#pool.rest();
  }

  withhold(names: readonly string[]): void {
    this.#options = withoutVariables(this.#options, names);
    this.#pool.withhold(names);
  }

  announceStop(): void {
    this.#pool.announceStop();
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.#pool.close();
  }

  #createPool(): ThreadPool | ProcessPool {
    const options = this.#options;
    if (hasOldAddon(options.program.folder))
      return new ProcessPool(
        { ...options, bounds: { ...options.bounds, threads: 1 } },
        this.#receive,
        this.#files,
        this.#budget,
      );
    const PoolKind = options.bounds.isolation === 'process' ? ProcessPool : ThreadPool;
    return new PoolKind(options, this.#receive, this.#files, this.#budget);
  }

  readonly #receive = (event: PoolEvent): void => {
    if (event.type === 'spent') return this.#move();
    if (event.type !== 'old-addon') return this.#onEvent(event);
    const { folder } = this.#options.program;
    if (!withOldAddons.has(folder)) this.#onEvent(event);
    withOldAddons.add(folder);
  };

  #move(): void {
    const spent = this.#pool;
    if (this.#isClosed || !(spent instanceof ThreadPool)) return;
    this.#pool = this.#createPool();
    this.#pool.serve(this.#operations);
    this.#inspectAgain?.();
    spent.handOver(this.#pool);
  }
}

import pLimit from 'p-limit';
import type { Failure, Outcome } from '../../common/failure.ts';
import type { PluginBounds } from '../plugin.ts';
import type {
  CallOrigin,
  DescribeRequest,
  Fault,
  HookRequest,
  Inspection,
  Operation,
  Operations,
  Program,
  Report,
} from './protocol.ts';

/** One attempt at one activity. The pool calls `settle` exactly once. */
export interface Call {
  /** The activity's position in the list that `serve` was given. */
  readonly operation: number;
  readonly input: Uint8Array;
  /** In milliseconds since the epoch. */
  readonly deadline: number;
  /** With this, the call outlasts its deadline: it settles when its handler ends, or this long after it was told to stop. */
  readonly graceMs?: number;
  /** While it waits for its turn, `heartbeat` is called this often with no details. */
  readonly beatEveryMs?: number;
  readonly origin: CallOrigin | undefined;
  /** `sentAt` is when the call went to a thread, in milliseconds since the epoch, or 0 if it never did. */
  settle(outcome: Outcome, sentAt: number): void;
  heartbeat(details?: string): void;
  /** Never rejects. */
  callHook(request: HookRequest, signal: AbortSignal): Promise<Outcome>;
}

/** Lets the one who submitted a call give it up. The handler has a short grace to end by itself. */
export interface CallHandle {
  cancel(reason: Failure): void;
}

export interface PoolOptions {
  readonly program: Program;
  readonly bounds: PluginBounds & { readonly threads: number };
  /** The environment that the plugin sees. */
  readonly env: Readonly<Record<string, string>>;
  /** How long a thread with no calls stays. */
  readonly idleMs: number;
  /** Its threads are not expected to become idle, so they do not count against the `ThreadBudget`. */
  readonly isPinned: boolean;
}

export type PoolEvent =
  | Report
  | { readonly type: 'crash'; readonly fault: Fault }
  /** The threads that had an old-style addon have ended. No other can start in this process. */
  | { readonly type: 'spent' };

/** How a pool is doing. The times are recent averages, and unknown until a call has ended. */
export interface PoolStats {
  readonly threads: number;
  /** The heaps and buffers of those threads. */
  readonly memoryBytes: number;
  /** How long a call holds a thread. */
  readonly cpuMs: number | undefined;
  /** How long a call holds one of the `concurrency` slots. */
  readonly callMs: number | undefined;
  /** Whether calls are waiting for a thread that is busy or still starting. */
  readonly isBehind: boolean;
  /** How many calls are waiting for a hook, and so hold no slot. */
  readonly waitingForHooks: number;
}

/** Where one version of one plugin runs. */
export interface Pool {
  readonly stats: PoolStats;
  /** Starts a thread unless one runs, and calls `describe` if asked to. One at a time. Rejects with a `StartError`. */
  inspect(question?: DescribeRequest): Promise<Inspection>;
  serve(operations: Operations): void;
  submit(call: Call): CallHandle;
  cancelAll(reason: Failure): void;
  /** Ends the threads that have no calls now, and not after the idle time. */
  rest(): void;
  /** Takes variables out of `process.env`. An idle thread that is not resident ends, with what it has read of them. */
  withhold(names: readonly string[]): void;
  /** Aborts `ctx.stopping` in every thread. */
  announceStop(): void;
  /** Runs `teardown` and ends every thread. Calls must have settled first. */
  close(): Promise<void>;
}

export function withoutVariables(options: PoolOptions, names: readonly string[]): PoolOptions {
  return { ...options, env: Object.fromEntries(Object.entries(options.env).filter(([name]) => !names.includes(name))) };
}

export class StartError extends Error {
  override readonly name = 'StartError';
  readonly fault: Fault;

  constructor(fault: Fault) {
    super(fault.message);
    this.fault = fault;
  }
}

export const NEVER_BEGUN: Failure = {
  code: 'deadline',
  message: 'the deadline passed while the call waited for its turn',
};

export const CALL_ENDED: Failure = { code: 'cancelled', message: 'the call that asked for it has ended' };

export function crashFailure({ message, stack }: Fault): Failure {
  return { code: 'plugin-crashed', message: `the plugin ended during the call: ${message}`, stack };
}

/**
 * A pool with the versions that run in it. A plugin that learns a new contract keeps its threads, and so its
 * connections. Each version's operations get indexes that are never used again, so a call that is still waiting finds
 * the contract that it was made for.
 */
export class SharedPool {
  readonly pool: Pool;
  readonly #operations: (Operation | undefined)[] = [];
  readonly #oneAtATime = pLimit(1);
  #versions = 0;

  constructor(pool: Pool) {
    this.pool = pool;
  }

  join(): void {
    this.#versions += 1;
  }

  /** A pool waits for one answer at a time. */
  inspect(question?: DescribeRequest): Promise<Inspection> {
    return this.#oneAtATime(() => this.pool.inspect(question));
  }

  /** Gives the index of the first operation. */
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

/*
 * Bounds the memory of a worker's cache of runs, which the SDK bounds only by their number.
 *
 * A run counts for the large payloads that it has been given. Over the budget, the runs that have rested longest are
 * evicted, and each replays when it next has work. The SDK has no call for that, but its core evicts a run whose
 * activation fails, and the failure of a query leaves nothing in the history. So the host sends a query, and fails it.
 * A query that comes with a task fails that task, which is repeated, so this is not for runs with local activities.
 */
import type { WorkflowInfo } from '@temporalio/workflow';
import { type CachedRun, payloadsGivenBy, queriesIn } from './sdk-internals.ts';
import type { TemporalServer } from './server.ts';

const EVICT_QUERY = 'riser-evict';

/** The SDK's bound on the number of runs does for smaller payloads. */
const COUNTED_BYTES = 64 * 1024;

/** A run that has worked since is likely to go on, and is evicted only at `FAR_OVER` times the budget. */
const REST_MS = 5000;
const FAR_OVER = 4;

type Server = Pick<TemporalServer, 'client' | 'ask'>;

interface Held {
  readonly info: WorkflowInfo;
  readonly run: CachedRun;
  bytes: number;
  /** Infinity during an activation. */
  restsSince: number;
  isGone: boolean;
}

export class LargeRuns {
  readonly #server: Server;
  readonly #budgetBytes: number;
  /** Those that count, the least recently active first. */
  readonly #held = new Set<Held>();
  #timer: NodeJS.Timeout | undefined;

  constructor(server: Server, budgetBytes: number) {
    this.#server = server;
    this.#budgetBytes = budgetBytes;
  }

  /** Gives what the worker is to use in the place of a run that it takes into its cache. */
  watch(info: WorkflowInfo, run: CachedRun): CachedRun {
    const held: Held = { info, run, bytes: 0, restsSince: Infinity, isGone: false };
    return {
      activate: (body) => {
        if (held.isGone || queriesIn(body).includes(EVICT_QUERY)) {
          const failure = { message: 'the run has been evicted to free memory, and replays' };
          return Promise.resolve({ runId: info.runId, failed: { failure } });
        }
        for (const { data } of payloadsGivenBy(body))
          if (data && data.length >= COUNTED_BYTES) held.bytes += data.length;
        if (held.bytes === 0) return run.activate(body);
        held.restsSince = Infinity;
        this.#held.delete(held);
        this.#held.add(held);
        return run.activate(body).finally(() => {
          held.restsSince = Date.now();
          this.#trim();
        });
      },
      dispose: () => this.#dispose(held),
    };
  }

  #trim(): void {
    const all = [...this.#held];
    let bytes = all.reduce((total, each) => total + each.bytes, 0);
    for (const held of all) {
      if (bytes <= this.#budgetBytes) return;
      const restedMs = Date.now() - held.restsSince;
      const isUrgent = bytes > FAR_OVER * this.#budgetBytes && held !== all.at(-1);
      if (restedMs < (isUrgent ? 0 : REST_MS)) continue;
      bytes -= held.bytes;
      this.#held.delete(held);
      void this.#evict(held).catch(() => {});
    }
    if (bytes <= this.#budgetBytes || this.#timer) return;
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      this.#trim();
    }, REST_MS / 2).unref();
  }

  /** The query goes to another host if the run has moved there. The memory is then freed without the core's knowledge. */
  async #evict(held: Held): Promise<void> {
    const handle = this.#server.client.workflow.getHandle(held.info.workflowId, held.info.runId);
    await this.#server.ask(() => handle.query(EVICT_QUERY)).catch(() => {});
    if (!this.#held.has(held)) await this.#dispose(held);
  }

  async #dispose(held: Held): Promise<void> {
    this.#held.delete(held);
    if (held.isGone) return;
    held.isGone = true;
    await held.run.dispose();
  }
}

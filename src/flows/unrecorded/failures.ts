import type { Core } from '../../host/core.ts';
import type { Depot } from '../depot.ts';
import type { Stop } from '../interpreter/domain.ts';
import { type Mark, outline } from '../interpreter/trail.ts';
import { textOf } from '../json.ts';
import type { RunArgument } from '../recorded/protocol.ts';
import { startWorkflow } from '../recorded/recorded-run.ts';

/** In a flood of failures, the rest reach the log and the metrics only. */
const MAX_PENDING = 100;
const MAX_TRAIL_LENGTH = 256 * 1024;

/** Writes failed unrecorded runs down, each as a workflow that fails in the same way, so that they list like any run. */
export class FailureWriter {
  readonly #core: Core;
  readonly #depot: Depot;
  #pending = 0;

  constructor(core: Core, depot: Depot) {
    this.#core = core;
    this.#depot = depot;
  }

  /** Never rejects. */
  async write(id: string, stop: Stop, trail: readonly Mark[], argument: () => Promise<RunArgument>): Promise<void> {
    const { log } = this.#core.context;
    log.warn({ run: id }, 'a run failed: %s', stop.message);
    if (this.#pending >= MAX_PENDING) return;
    this.#pending += 1;
    await this.#write(id, stop, trail, argument).catch((error: Error) =>
      log.warn({ run: id }, 'the failed run could not be written down: %s', error.message),
    );
    this.#pending -= 1;
  }

  async #write(id: string, stop: Stop, trail: readonly Mark[], argument: () => Promise<RunArgument>): Promise<void> {
    const fits = textOf(trail).length <= MAX_TRAIL_LENGTH;
    const failed = fits ? { stop, trail } : { stop, trail: outline(trail), whole: await this.#depot.pack(trail) };
    await startWorkflow(this.#core, id, { ...(await argument()), failed });
  }
}

import type { Core } from '../../host/core.ts';
import { FlowSecrets } from '../../workflows/runs/flow-secrets.ts';
import type { Depot } from '../depot.ts';
import type { Stop } from '../interpreter/domain.ts';
import { type Mark, outline } from '../interpreter/trail.ts';
import { parseValue, textOf } from '../json.ts';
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
    // The message may quote a secret, and finding out takes the work that a flood must be spared.
    if (this.#pending >= MAX_PENDING) return log.warn({ run: id }, 'a run failed at the step %s', stop.step);
    this.#pending += 1;
    await this.#write(id, stop, trail, argument).catch((error: Error) =>
      log.warn({ run: id }, 'the failed run could not be written down: %s', error.message),
    );
    this.#pending -= 1;
  }

  /** Why a run failed, without its secrets. */
  async messageOf(argument: RunArgument & Required<Pick<RunArgument, 'failed'>>): Promise<string> {
    const secrets = new FlowSecrets(this.#core, parseValue(textOf(argument)));
    await secrets.searchArgument();
    return secrets.hide(argument.failed.stop.message);
  }

  async #write(id: string, stop: Stop, trail: readonly Mark[], argument: () => Promise<RunArgument>): Promise<void> {
    const fits = textOf(trail).length <= MAX_TRAIL_LENGTH;
    const failed = fits ? { stop, trail } : { stop, trail: outline(trail), whole: await this.#depot.pack(trail) };
    const whole = { ...(await argument()), failed };
    this.#core.context.log.warn({ run: id }, 'a run failed: %s', await this.messageOf(whole));
    await startWorkflow(this.#core, id, whole);
  }
}

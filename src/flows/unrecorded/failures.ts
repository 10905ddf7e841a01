import type { Core } from '../../host/core.ts';
import { FlowSecrets, secretSourceOf } from '../../workflows/runs/flow-secrets.ts';
import type { Depot } from '../depot.ts';
import type { Stop } from '../interpreter/domain.ts';
import { type Mark, outline } from '../interpreter/trail.ts';
import { parseValue, textOf } from '../json.ts';
import { isLarge } from '../large-values.ts';
import type { RunArgument } from '../recorded/protocol.ts';
import { startWorkflow } from '../recorded/recorded-run.ts';

/** In a flood of failures, the rest reach the log and the metrics only. */
const MAX_PENDING = 100;
const MAX_NAMED = 10;
const MAX_TRAIL_LENGTH = 256 * 1024;

/**
 * Writes down the unrecorded runs that failed, or that somebody will look for. Each is a workflow that ends in the same
 * way, so that it lists like any run.
 */
export class FailureWriter {
  readonly #core: Core;
  readonly #depot: Depot;
  #pending = 0;

  constructor(core: Core, depot: Depot) {
    this.#core = core;
    this.#depot = depot;
  }

  /** Never rejects. */
  async write(
    id: string,
    stop: Stop | undefined,
    trail: readonly Mark[],
    argument: () => Promise<RunArgument>,
  ): Promise<void> {
    const { log } = this.#core.context;
    // The message may quote a secret, and finding out takes the work that a flood must be spared.
    if (this.#pending >= MAX_PENDING) {
      if (stop?.step === undefined)
        return log.warn({ run: id }, 'too many runs are being written down to add this one');
      return log.warn({ run: id }, 'a run failed at the step %s', stop.step);
    }
    this.#pending += 1;
    await this.#write(id, stop, trail, argument).catch((error: Error) =>
      log.warn({ run: id }, 'the failed run could not be written down: %s', error.message),
    );
    this.#pending -= 1;
  }

  /** Why a run failed, without its secrets. */
  async messageOf(argument: RunArgument & Required<Pick<RunArgument, 'failed'>>): Promise<string> {
    const secrets = new FlowSecrets(secretSourceOf(this.#core), parseValue(textOf(argument)));
    await secrets.searchArgument();
    return secrets.hide(argument.failed.stop?.message ?? '');
  }

  async #write(
    id: string,
    stop: Stop | undefined,
    trail: readonly Mark[],
    argument: () => Promise<RunArgument>,
  ): Promise<void> {
    const fits = !isLarge(trail) && textOf(trail).length <= MAX_TRAIL_LENGTH;
    const failed = fits ? { stop, trail } : { stop, trail: outline(trail), whole: await this.#depot.pack(trail) };
    const whole = { ...(await argument()), failed };
    const { log } = this.#core.context;
    const unknown = trail.filter(({ status }) => status === 'unknown').map(({ label }) => label);
    if (stop && stop.kind !== 'cancelled') log.warn({ run: id }, 'a run failed: %s', await this.messageOf(whole));
    else if (unknown.length > 0)
      log.warn({ run: id }, 'a run has steps of unknown outcome: %s', unknown.slice(0, MAX_NAMED).join(', '));
    await startWorkflow(this.#core, id, whole);
  }
}

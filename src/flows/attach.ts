import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { CallError } from '../envelope/failure.ts';
import type { Core, FlowsHealth } from '../host/core.ts';
import type { Flows } from './flows.ts';

const RETRY_MS = 1000;

/**
 * A host's flows, from the first load that finds a `flows/` folder. A deploy that deletes the last flow deletes the folder
 * too, so a host without one also starts them if Temporal says that some are active. Until then nothing more of flows is
 * loaded, and no port or worker is started.
 */
export class FlowsSlot {
  flows: Flows | undefined;
  /** Resolves once Temporal, if the host has one, has said whether flows are active. */
  readonly settled: Promise<void>;
  readonly #core: Core;
  readonly #inTurn = pLimit(1);
  #areSomeActive = false;

  constructor(core: Core) {
    this.#core = core;
    core.loader.onLoaded(() => this.#load());
    this.settled = this.#lookForActive().catch((error: unknown) =>
      core.context.log.error({ err: error }, 'this host cannot follow the active flows: %s', (error as Error).message),
    );
  }

  get health(): FlowsHealth | undefined {
    return this.flows?.health;
  }

  close(): Promise<void> {
    return this.#inTurn(async () => this.flows?.close());
  }

  #load(): Promise<void> {
    return this.#inTurn(async () => {
      const core = this.#core;
      const isNeeded = this.#areSomeActive || existsSync(core.context.settings.flowsDir);
      if (!this.flows && isNeeded && !core.dispatcher.isStopping) {
        const { Flows } = await import('./flows.ts');
        this.flows = await Flows.start(core).catch((error: Error) => {
          // At the first load this ends the host. A later one leaves it serving its plugins, and the next tries again.
          throw new CallError({ code: 'internal', message: `the flows cannot start: ${error.message}` });
        });
      }
      await this.flows?.load();
    });
  }

  async #lookForActive(): Promise<void> {
    const { linked, context, dispatcher } = this.#core;
    const link = await linked;
    await link?.connected;
    while (link && !this.flows && !dispatcher.isStopping) {
      const { StateStore } = await import('./activation/state.ts');
      try {
        this.#areSomeActive = await new StateStore(link.server, context.settings.service).hasActivations();
        break;
      } catch (error) {
        if (!(error as CallError).retryable) throw error;
        await sleep(RETRY_MS, undefined, { ref: false });
      }
    }
    if (this.#areSomeActive) await this.#load();
  }
}

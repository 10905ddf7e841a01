import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { TimeoutFailure, type Client } from '@temporalio/client';
import type { Queue } from '../support/server.ts';
import type { RealTemporal } from '../support/temporal.ts';
import { DeliveryWatch } from './delivery-watch.ts';
import type { SteadyInput } from './plugins/steady.ts';
import { Undelivered } from './tally.ts';

/** Durable calls to the steady plugin, on a queue of their own, with one attempt so that no retry can hide a loss. */
export class SingleAttempts {
  readonly #client: Client;
  readonly #watch: DeliveryWatch;

  private constructor(client: Client, watch: DeliveryWatch) {
    this.#client = client;
    this.#watch = watch;
  }

  static async on(temporal: RealTemporal): Promise<SingleAttempts> {
    return new SingleAttempts(temporal.client, await DeliveryWatch.start(temporal.newQueue()));
  }

  /** The queue that the host must serve. */
  get queue(): Queue {
    return this.#watch.queue;
  }

  /** Resolves, once Temporal has the call, with a function that waits for its answer and throws unless it is right. */
  async start(input: SteadyInput): Promise<() => Promise<void>> {
    const id = randomUUID();
    const call = await this.#client.activity.start<{ id: number }>('Steady', {
      id,
      taskQueue: this.queue.name,
      args: [input],
      startToCloseTimeout: '20s',
      scheduleToCloseTimeout: '8m',
      retry: { maximumAttempts: 1 },
    });
    return async () => {
      const output = await call.result().catch((error: Error) => {
        const wasStarted = error.cause instanceof TimeoutFailure && error.cause.timeoutType === 'START_TO_CLOSE';
        throw wasStarted && this.#watch.temporalWithheld(id) ? new Undelivered() : error;
      });
      assert.equal(output.id, input.id);
    };
  }

  [Symbol.dispose](): void {
    this.#watch[Symbol.dispose]();
  }
}

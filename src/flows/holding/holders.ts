import { setTimeout as sleep } from 'node:timers/promises';
import { Context } from '@temporalio/activity';
import { type Payload, WorkflowNotFoundError } from '@temporalio/common';
import type { Core } from '../../host/core.ts';
import { flowQueueOf, triggerQueueOf } from '../../host/temporal/queues.ts';
import { read, send, serverOf } from '../../workflows/temporal-requests.ts';
import { fromPayload, toPayload } from '../recorded/protocol.ts';
import type { Place, Status } from '../triggers/trigger.ts';
import { HOLDER, type Holding, type Rest, type TurnResult } from './protocol.ts';

const BEAT_MS = 1000;
const RETRY_MS = 1000;
const TURNS_AT_ONCE = 1000;

/** The data converter takes only payloads, so even a heartbeat with nothing to say needs one. */
const ALIVE = toPayload(null);

/** One turn at a trigger. It ends soon after `signal` aborts, and reports a failure in its result. */
export type Turn = (mark: unknown, signal: AbortSignal) => Promise<TurnResult>;

/** A host's side of the holder workflows: it offers to take the turns of the triggers that are on. */
export class Holders {
  readonly #core: Core;
  readonly #stopping: AbortSignal;
  readonly #isActive: (place: Place) => Promise<boolean>;
  readonly #offers = new Map<string, { turn: Turn; off: AbortSignal }>();
  #hasWorker = false;

  constructor(core: Core, stopping: AbortSignal, isActive: (place: Place) => Promise<boolean>) {
    this.#core = core;
    this.#stopping = stopping;
    this.#isActive = isActive;
  }

  /** Gives the function that takes the offer back, and ends a turn in progress. */
  offer(place: Place, turn: Turn): () => void {
    const off = new AbortController();
    this.#offers.set(this.#idOf(place), { turn, off: off.signal });
    this.#startWorker();
    void this.#wake(place, off.signal);
    return () => {
      this.#offers.delete(this.#idOf(place));
      off.abort();
    };
  }

  /** Ends the workflow, and with it the mark. */
  async withdraw(place: Place): Promise<void> {
    const server = serverOf(this.#core);
    const terminate = (): Promise<unknown> =>
      server.client.workflow
        .getHandle(this.#idOf(place))
        .terminate('the trigger was switched off')
        .catch((error: unknown) => error instanceof WorkflowNotFoundError || Promise.reject(error));
    await send(server, terminate, 'it ends by itself at its next turn');
  }

  async status(place: Place): Promise<Status> {
    const server = serverOf(this.#core);
    const handle = server.client.workflow.getHandle(this.#idOf(place));
    const { until, error } = fromPayload<Rest>(await read(server, () => handle.query<Payload>(HOLDER.rest)));
    const next = until === undefined ? undefined : [new Date(until).toISOString()];
    return error === undefined ? { next } : { state: 'failed', error, next };
  }

  #idOf({ flow, name }: Place): string {
    return `trigger/${this.#core.context.settings.service}/${flow}/${name}`;
  }

  #startWorker(): void {
    if (this.#hasWorker) return;
    this.#hasWorker = true;
    void this.#core.link?.sideWorkers.set('triggers', {
      taskQueue: triggerQueueOf(this.#core.context.settings.service),
      activities: { [HOLDER.turn]: async (holding: Payload) => toPayload(await this.#take(fromPayload(holding))) },
      maxConcurrentActivityTaskExecutions: TURNS_AT_ONCE,
      maxHeartbeatThrottleInterval: 2 * BEAT_MS,
    });
  }

  /** Every host does this, so the workflow exists even if the one that took the command died before it could. */
  async #wake({ flow, name }: Place, off: AbortSignal): Promise<void> {
    const { service } = this.#core.context.settings;
    const holding: Holding = { format: HOLDER.format, flow, name, queue: triggerQueueOf(service) };
    const start = { workflowId: this.#idOf(holding), taskQueue: flowQueueOf(service), args: [toPayload(holding)] };
    while (!off.aborted && !this.#stopping.aborted) {
      try {
        const server = serverOf(this.#core);
        await server.ask(() =>
          server.client.workflow.signalWithStart(HOLDER.workflow, { ...start, signal: HOLDER.wake }),
        );
        return;
      } catch {
        await sleep(RETRY_MS, undefined, { ref: false });
      }
    }
  }

  async #take(holding: Holding): Promise<TurnResult> {
    if (this.#stopping.aborted) return { waitMs: RETRY_MS };
    const offer = this.#offers.get(this.#idOf(holding));
    if (!offer) return { waitMs: RETRY_MS, isOver: !(await this.#isActive(holding)) };

    const context = Context.current();
    const ending = new AbortController();
    const end = (): void => ending.abort();
    const causes = [offer.off, this.#stopping, context.cancellationSignal];
    for (const cause of causes) cause.addEventListener('abort', end);
    const beat = setInterval(() => context.heartbeat(ALIVE), BEAT_MS);
    try {
      const result = await offer.turn(holding.mark, ending.signal);
      if (ending.signal.aborted) return { mark: result.mark, waitMs: 0 };
      const place = { flow: holding.flow, trigger: holding.name };
      if (result.error !== undefined) this.#core.context.log.warn(place, 'the trigger failed: %s', result.error);
      return result;
    } finally {
      clearInterval(beat);
      for (const cause of causes) cause.removeEventListener('abort', end);
    }
  }
}

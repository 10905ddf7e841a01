import { setTimeout as sleep } from 'node:timers/promises';
import { Context } from '@temporalio/activity';
import type { Payload } from '@temporalio/common';
import type { Temporal } from '../../host/temporal.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Logger } from '../../telemetry/log.ts';
import { closeEventOf } from '../../temporal/history.ts';
import { quoted } from '../../temporal/open-runs.ts';
import { flowQueueOf, type TriggerName, triggerQueueOf } from '../../temporal/queues.ts';
import { ignoringMissing, read, send, unlessStarted } from '../../temporal/requests.ts';
import { fromPayload, toPayload } from '../runs/recorded/protocol.ts';
import type { Status } from '../triggers/trigger.ts';
import { HOLDER, type Holding, type Rest, type TurnResult } from './protocol.ts';

const BEAT_MS = 1000;
const RETRY_MS = 1000;
const TURNS_AT_ONCE = 1000;
const SWITCHED_OFF = 'the trigger was switched off';

/** The data converter takes only payloads, so even a heartbeat with nothing to say needs one. */
const ALIVE = toPayload(null);

/** One turn at a trigger. It ends soon after `signal` aborts, and reports a failure in its result. */
export type Turn = (mark: unknown, signal: AbortSignal) => Promise<TurnResult>;

interface Offer {
  readonly turn: Turn;
  readonly off: AbortSignal;
  /** As this host's last turn has left it. */
  mark?: unknown;
}

interface LeaseParts {
  readonly settings: Settings;
  readonly log: Logger;
  readonly temporal: Temporal;
}

/** A host's side of the holder workflows: it offers to take the turns of the triggers that are on. */
export class Holders {
  readonly #parts: LeaseParts;
  readonly #stopping: AbortSignal;
  readonly #isActive: (place: TriggerName) => Promise<boolean>;
  readonly #offers = new Map<string, Offer>();
  #hasWorker = false;

  constructor(parts: LeaseParts, stopping: AbortSignal, isActive: (place: TriggerName) => Promise<boolean>) {
    this.#parts = parts;
    this.#stopping = stopping;
    this.#isActive = isActive;
  }

  /** Gives the function that takes the offer back, and ends a turn in progress. */
  offer(place: TriggerName, turn: Turn): () => void {
    const off = new AbortController();
    const offer = { turn, off: off.signal };
    this.#offers.set(this.#idOf(place), offer);
    this.#startWorker();
    void this.#keepRunning(place, offer);
    return () => {
      this.#offers.delete(this.#idOf(place));
      off.abort();
    };
  }

  /** The triggers that have a workflow. Temporal's list lags a moment behind a start or an end. */
  async running(): Promise<TriggerName[]> {
    const server = this.#parts.temporal.server();
    const queue = quoted(flowQueueOf(this.#parts.settings.service));
    const query = `TaskQueue = ${queue} AND WorkflowType = ${quoted(HOLDER.workflow)} AND ExecutionStatus = "Running"`;
    return read(server, async () => {
      const places = [];
      for await (const { workflowId } of server.client.workflow.list({ query })) {
        const [, , flow = '', name = ''] = workflowId.split('/');
        places.push({ flow, name });
      }
      return places;
    });
  }

  /** Ends the workflow, and with it the mark. */
  async withdraw(place: TriggerName): Promise<void> {
    const server = this.#parts.temporal.server();
    const handle = server.client.workflow.getHandle(this.#idOf(place));
    await send(server, () => handle.terminate(SWITCHED_OFF).catch(ignoringMissing), 'hosts try again');
  }

  async status(place: TriggerName): Promise<Status> {
    const server = this.#parts.temporal.server();
    const handle = server.client.workflow.getHandle(this.#idOf(place));
    const { until, error } = fromPayload<Rest>(await read(server, () => handle.query<Payload>(HOLDER.rest)));
    const next = until === undefined ? undefined : [new Date(until).toISOString()];
    return error === undefined ? { next } : { state: 'failed', error, next };
  }

  #idOf({ flow, name }: TriggerName): string {
    return `trigger/${this.#parts.settings.service}/${flow}/${name}`;
  }

  #startWorker(): void {
    if (this.#hasWorker) return;
    this.#hasWorker = true;
    void this.#parts.temporal.link?.sideWorkers.set('triggers', {
      taskQueue: triggerQueueOf(this.#parts.settings.service),
      activities: { [HOLDER.turn]: async (holding: Payload) => toPayload(await this.#take(fromPayload(holding))) },
      maxConcurrentActivityTaskExecutions: TURNS_AT_ONCE,
      maxHeartbeatThrottleInterval: 2 * BEAT_MS,
    });
  }

  /** Every host does this, so the workflow runs whichever host has died, and whoever has terminated, cancelled or deleted it. */
  async #keepRunning(place: TriggerName, offer: Offer): Promise<void> {
    for (let isWoken = false; !offer.off.aborted && !this.#stopping.aborted;) {
      try {
        const server = this.#parts.temporal.server();
        if (!isWoken || (await this.#isActive(place))) await server.ask(() => this.#start(place, offer, !isWoken));
        isWoken = true;
        await server.until([offer.off, this.#stopping], async () => {
          while ((await closeEventOf(server, this.#idOf(place)))?.workflowExecutionContinuedAsNewEventAttributes);
        });
      } catch {
        // The link reports a Temporal that is down.
      }
      await sleep(RETRY_MS, undefined, { ref: false });
    }
  }

  /** Starts the workflow unless it is running. `wake` also ends its wait for the next turn. */
  async #start({ flow, name }: TriggerName, offer: Offer, wake: boolean): Promise<void> {
    const { service } = this.#parts.settings;
    const { workflow } = this.#parts.temporal.server().client;
    const workflowId = this.#idOf({ flow, name });
    const left = await this.#markLeftBy(workflowId).catch(ignoringMissing);
    const { mark } = left ?? offer;
    const holding: Holding = { format: HOLDER.format, flow, name, queue: triggerQueueOf(service), mark };
    const start = { workflowId, taskQueue: flowQueueOf(service), args: [toPayload(holding)] };
    offer.off.throwIfAborted();
    if (wake) await workflow.signalWithStart(HOLDER.workflow, { ...start, signal: HOLDER.wake });
    else await unlessStarted(workflow.start(HOLDER.workflow, start));
  }

  /** The mark of the workflow's latest run. A trigger that was switched off leaves none. */
  async #markLeftBy(workflowId: string): Promise<{ mark?: unknown }> {
    const server = this.#parts.temporal.server();
    const { events } = await server.client.workflow.getHandle(workflowId).fetchHistory();
    const last = events?.at(-1);
    if (last?.workflowExecutionCompletedEventAttributes) return {};
    if (last?.workflowExecutionTerminatedEventAttributes?.reason === SWITCHED_OFF) return {};
    const payloads = (events ?? []).flatMap(
      (event) =>
        (event.workflowExecutionStartedEventAttributes?.input ?? event.activityTaskCompletedEventAttributes?.result)
          ?.payloads ?? [],
    );
    const marks = (await server.unseal(payloads)).map((payload) => fromPayload<Holding | TurnResult>(payload).mark);
    return { mark: marks.findLast((mark) => mark !== undefined) };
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
      offer.mark = result.mark ?? holding.mark;
      if (ending.signal.aborted) return { mark: result.mark, waitMs: 0 };
      const place = { flow: holding.flow, trigger: holding.name };
      if (result.error !== undefined) this.#parts.log.warn(place, 'the trigger failed: %s', result.error);
      return result;
    } finally {
      clearInterval(beat);
      for (const cause of causes) cause.removeEventListener('abort', end);
    }
  }
}

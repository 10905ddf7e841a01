import { setTimeout as sleep } from 'node:timers/promises';
import { Context } from '@temporalio/activity';
import type { Payload } from '@temporalio/common';
import type { TriggerListing } from '../../resources/flows.ts';
import { closeEventOf } from '../../temporal/history.ts';
import { flowQueueOf, idPart, type TriggerName, triggerQueueOf } from '../../temporal/names.ts';
import { quoted } from '../../temporal/open-runs.ts';
import { queryIfChanged } from '../../temporal/queries.ts';
import { ignoringMissing, read, send, unlessStarted } from '../../temporal/requests.ts';
import { fromPayload, toPayload } from '../runs/recorded/protocol.ts';
import type { RunParts } from '../runs/runs.ts';
import { LEASE, type LeaseState, type LeaseWait, type WorkResult } from './protocol.ts';
import { endRest, restFor, waitOf } from './rests.ts';

/**
 * Each heartbeat that reaches Temporal is a billed action. The SDK's core gets one `everyMs`, and sends one `sentEveryMs`
 * from its own thread, which leaves 3 s of the activity's time-out. Work that ends within `firstMs` sends none.
 */
const HEARTBEAT = { firstMs: 5000, everyMs: 1000, sentEveryMs: 9000 };
const RETRY_MS = 1000;
const MAX_LEASES = 1000;
const SWITCHED_OFF = 'the trigger was switched off';

/** The data converter takes only payloads, so even a heartbeat with nothing to say needs one. */
const ALIVE = toPayload(null);

/** One poll, or one call of a listener. It ends soon after `signal` aborts, and reports a failure in its result. */
export type LeasedWork = (checkpoint: unknown, signal: AbortSignal) => Promise<WorkResult>;

interface Offer {
  readonly work: LeasedWork;
  readonly off: AbortSignal;
  /** The checkpoint of the last work on this host, for a workflow that has been deleted. */
  mark?: unknown;
}

type LeaseParts = Pick<RunParts, 'settings' | 'log' | 'temporal'>;

/** A host's side of the `RiserTrigger` workflows: it keeps them running, and runs their activities. */
export class Leases {
  readonly #parts: LeaseParts;
  readonly #stopping: AbortSignal;
  readonly #isActive: (trigger: TriggerName) => Promise<boolean>;
  readonly #offers = new Map<string, Offer>();
  #hasWorker = false;

  constructor(parts: LeaseParts, stopping: AbortSignal, isActive: (trigger: TriggerName) => Promise<boolean>) {
    this.#parts = parts;
    this.#stopping = stopping;
    this.#isActive = isActive;
  }

  /** Offers this host for a trigger's lease. Gives the function that takes the offer back, and aborts its work. */
  offer(trigger: TriggerName, work: LeasedWork): () => void {
    const off = new AbortController();
    const offer = { work, off: off.signal };
    this.#offers.set(this.#idOf(trigger), offer);
    this.#startWorker();
    void this.#keepRunning(trigger, offer);
    return () => {
      this.#offers.delete(this.#idOf(trigger));
      off.abort();
    };
  }

  /** The triggers that have a workflow. Temporal's list lags a moment behind a start or an end. */
  async running(): Promise<TriggerName[]> {
    const server = this.#parts.temporal.server();
    const queue = quoted(flowQueueOf(this.#parts.settings.service));
    const query = `TaskQueue = ${queue} AND WorkflowType = ${quoted(LEASE.workflow)} AND ExecutionStatus = "Running"`;
    return read(server, async () => {
      const triggers = [];
      for await (const { workflowId } of server.client.workflow.list({ query })) {
        const [, , flow = '', name = ''] = workflowId.split('/');
        triggers.push({ flow, name });
      }
      return triggers;
    });
  }

  /** Ends the workflow, and drops its checkpoint. */
  async withdraw(trigger: TriggerName): Promise<void> {
    const server = this.#parts.temporal.server();
    const handle = server.client.workflow.getHandle(this.#idOf(trigger));
    await send(server, () => handle.terminate(SWITCHED_OFF).catch(ignoringMissing), 'hosts try again');
  }

  async status(trigger: TriggerName): Promise<Partial<Pick<TriggerListing, 'state' | 'error' | 'next'>>> {
    const server = this.#parts.temporal.server();
    const handle = server.client.workflow.getHandle(this.#idOf(trigger));
    const { until, error } = await read(server, async (): Promise<LeaseWait> => {
      const run = await handle.describe();
      const [pending] = run.raw.pendingActivities ?? [];
      return pending ? waitOf(server, pending) : fromPayload(await queryIfChanged(server, run, LEASE.waitQuery));
    });
    const next = until === undefined ? undefined : [new Date(until).toISOString()];
    return error === undefined ? { next } : { state: 'failed', error, next };
  }

  #idOf({ flow, name }: TriggerName): string {
    return `trigger/${idPart(this.#parts.settings.service)}/${flow}/${name}`;
  }

  #startWorker(): void {
    if (this.#hasWorker) return;
    this.#hasWorker = true;
    void this.#parts.temporal.link?.sideWorkers.set('triggers', {
      taskQueue: triggerQueueOf(this.#parts.settings.service),
      activities: {
        [LEASE.activity]: async (state: Payload) => {
          const result = await this.#runActivity(fromPayload(state));
          if (result.mark === undefined && result.waitMs > 0 && !result.isOver) throw restFor(result);
          return toPayload(result);
        },
      },
      maxConcurrentActivityTaskExecutions: MAX_LEASES,
      maxHeartbeatThrottleInterval: HEARTBEAT.sentEveryMs,
    });
  }

  /** Every host does this, so the workflow runs whichever host has died, and whoever has terminated, cancelled or deleted it. */
  async #keepRunning(trigger: TriggerName, offer: Offer): Promise<void> {
    for (let isWoken = false; !offer.off.aborted && !this.#stopping.aborted;) {
      try {
        const server = this.#parts.temporal.server();
        if (!isWoken || (await this.#isActive(trigger))) await server.ask(() => this.#start(trigger, offer, !isWoken));
        isWoken = true;
        await server.until([offer.off, this.#stopping], async () => {
          while ((await closeEventOf(server, this.#idOf(trigger)))?.workflowExecutionContinuedAsNewEventAttributes);
        });
      } catch {
        // The link reports a Temporal that is down.
      }
      await sleep(RETRY_MS, undefined, { ref: false });
    }
  }

  /** Starts the workflow unless it is running. `wake` also ends its wait for the next activity. */
  async #start({ flow, name }: TriggerName, offer: Offer, wake: boolean): Promise<void> {
    const { service } = this.#parts.settings;
    const server = this.#parts.temporal.server();
    const { workflow } = server.client;
    const workflowId = this.#idOf({ flow, name });
    if (wake && (await endRest(server, workflowId))) return;
    const left = await this.#lastCheckpoint(workflowId).catch(ignoringMissing);
    const { mark } = left ?? offer;
    const state: LeaseState = { format: LEASE.format, flow, name, queue: triggerQueueOf(service), mark };
    const start = { workflowId, taskQueue: flowQueueOf(service), args: [toPayload(state)] };
    offer.off.throwIfAborted();
    if (wake) await workflow.signalWithStart(LEASE.workflow, { ...start, signal: LEASE.wakeSignal });
    else await unlessStarted(workflow.start(LEASE.workflow, start));
  }

  /** The checkpoint of the workflow's latest run. A trigger that was switched off leaves none. */
  async #lastCheckpoint(workflowId: string): Promise<{ mark?: unknown }> {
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
    const checkpoints = (await server.unseal(payloads)).map(
      (payload) => fromPayload<LeaseState | WorkResult>(payload).mark,
    );
    return { mark: checkpoints.findLast((mark) => mark !== undefined) };
  }

  async #runActivity(state: LeaseState): Promise<WorkResult> {
    if (this.#stopping.aborted) return { waitMs: RETRY_MS };
    const offer = this.#offers.get(this.#idOf(state));
    if (!offer) return { waitMs: RETRY_MS, isOver: !(await this.#isActive(state)) };

    const context = Context.current();
    const ending = new AbortController();
    const end = (): void => ending.abort();
    const causes = [offer.off, this.#stopping, context.cancellationSignal];
    for (const cause of causes) cause.addEventListener('abort', end);
    const done = new AbortController();
    void this.#keepAlive(context, done.signal);
    void this.#runEnded(context, done.signal).then(end, () => {});
    try {
      const result = await offer.work(state.mark, ending.signal);
      offer.mark = result.mark ?? state.mark;
      if (ending.signal.aborted) return { mark: result.mark, waitMs: 0 };
      const fields = { flow: state.flow, trigger: state.name };
      if (result.error !== undefined) this.#parts.log.warn(fields, 'the trigger failed: %s', result.error);
      return result;
    } finally {
      done.abort();
      for (const cause of causes) cause.removeEventListener('abort', end);
    }
  }

  async #keepAlive(context: Context, done: AbortSignal): Promise<void> {
    for (let ms = HEARTBEAT.firstMs; await sleep(ms, true, { signal: done }).catch(() => false); ms = HEARTBEAT.everyMs)
      context.heartbeat(ALIVE);
  }

  /**
   * Resolves when the activity's workflow has been ended or reset, and rejects once `done` aborts. The next heartbeat would
   * tell that too late: by then another host has the lease. A long poll is not billed.
   */
  async #runEnded({ info }: Context, done: AbortSignal): Promise<void> {
    const { workflowId, runId } = info.workflowExecution!;
    for (;;) {
      await sleep(RETRY_MS, undefined, { signal: done });
      try {
        const server = this.#parts.temporal.server();
        await server.until([done], () => closeEventOf(server, workflowId, runId));
        return;
      } catch {
        // The link reports a Temporal that is down.
      }
    }
  }
}

import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { ActivityExecutionAlreadyStartedError, type Client } from '@temporalio/client';
import {
  ApplicationFailure,
  CancelledFailure,
  type Payload,
  TerminatedFailure,
  TimeoutFailure,
} from '@temporalio/common';
import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import type { Failure, Outcome } from '../../envelope/failure.ts';
import { plainPayload, readResult, sizeOf, writeCall } from '../../envelope/payloads.ts';
import { fromTemporalFailure } from '../../envelope/temporal-failure.ts';
import type { TraceContext } from '../../envelope/trace.ts';
import type { Activity } from '../../plugins/plugin.ts';
import { inputTooLarge } from '../dispatcher.ts';
import type { CallPlan } from './call-workflow.ts';
import type { TemporalLink } from './link.ts';
import { grpcCauseOf, reasonOf } from './server.ts';
import { callQueueOf } from './workers.ts';

export interface DurableRequest {
  readonly input: Uint8Array;
  /** For each attempt. By default the activity's `startToClose`. */
  readonly timeoutMs?: number;
  /** A repeat with the same key gets the first call's result. */
  readonly key?: string;
  readonly metadata?: Record<string, string>;
  readonly trace?: TraceContext;
}

/** Waits for the result of a call that has started. */
type Wait = () => Promise<Payload | undefined>;

/** Two waits for a result that fail within this time belong to one outage, and a caller sits out one no longer. */
const OUTAGE_MS = 60_000;
const RETRY_MS = 500;

/** Calls activities through Temporal, with retries. A call that has started goes on whether or not anybody waits. */
export class DurableCalls {
  readonly #link: TemporalLink;
  readonly #service: string;
  readonly #pending = new Set<Promise<Outcome>>();

  constructor(link: TemporalLink, service: string) {
    this.#link = link;
    this.#service = service;
  }

  /** `signal` ends the waiting, not the call. */
  async run(activity: Activity, request: DurableRequest, signal?: AbortSignal): Promise<Outcome> {
    const outcome = this.#run(activity, request, signal);
    this.#pending.add(outcome);
    return outcome.finally(() => this.#pending.delete(outcome));
  }

  /** Resolves when nobody is waiting for a result. */
  async idle(): Promise<void> {
    await Promise.allSettled(this.#pending);
  }

  async #run(activity: Activity, request: DurableRequest, signal: AbortSignal | undefined): Promise<Outcome> {
    const { capabilities, server, error } = this.#link;
    if (!capabilities) return this.#unavailable(error);
    const { input: payload, key = randomUUID(), metadata = {}, trace } = request;
    const argument = writeCall({
      activity: `${this.#service}.${activity.name}`,
      payload,
      binding: '',
      step: '',
      metadata,
      trace,
    });
    const excess = sizeOf(argument) - capabilities.payloadLimit;
    // The envelope holds the input as base64, four bytes for every three.
    if (excess > 0) return inputTooLarge(payload.length, payload.length - Math.ceil((excess * 3) / 4));

    const id = `${this.#service}/${activity.name}/${key}`;
    const options = {
      taskQueue: this.#service,
      startToCloseTimeout: request.timeoutMs ?? activity.startToCloseMs,
      heartbeatTimeout: activity.heartbeatMs,
      retry: { maximumAttempts: activity.attempts, maximumInterval: 30_000 },
    };
    const start = capabilities.standaloneActivities ? startActivity : startWorkflow;
    try {
      const wait = await server.ask(() => start(server.client, id, { activity: activity.name, options }, argument));
      return readResult(await this.#outlastOutages(wait, signal));
    } catch (failure) {
      if (server.closing.aborted) return { code: 'stopping', message: 'the host stopped before the result came' };
      return failureOf(failure) ?? this.#unavailable(reasonOf(failure));
    }
  }

  async #outlastOutages(wait: Wait, signal: AbortSignal | undefined): Promise<Payload | undefined> {
    const { client, closing } = this.#link.server;
    const leaving = new AbortController();
    const leave = (): void => leaving.abort();
    for (const source of [closing, signal]) source?.addEventListener('abort', leave, { signal: leaving.signal });
    try {
      for (let failingSince = Infinity; ; await sleep(RETRY_MS, undefined, { signal: leaving.signal })) {
        const askedAt = Date.now();
        try {
          return await client.withAbortSignal(leaving.signal, wait);
        } catch (error) {
          failingSince = Date.now() - askedAt > OUTAGE_MS / 2 ? Date.now() : Math.min(failingSince, askedAt);
          if (!grpcCauseOf(error) || Date.now() - failingSince > OUTAGE_MS) throw error;
        }
      }
    } finally {
      leave();
    }
  }

  #unavailable(reason: string | undefined): Failure {
    const message = `Temporal at ${this.#link.server.address} cannot be reached: ${reason}`;
    return { code: 'temporal-unavailable', message, retryAfterMs: 1000 };
  }
}

async function startActivity(client: Client, id: string, plan: CallPlan, argument: Payload): Promise<Wait> {
  const options = { ...plan.options, id, args: [argument], idReusePolicy: 'REJECT_DUPLICATE' as const };
  try {
    await client.activity.start(plan.activity, options);
  } catch (error) {
    if (!(error instanceof ActivityExecutionAlreadyStartedError)) throw error;
  }
  return () => client.activity.getHandle<Payload>(id).result();
}

async function startWorkflow(client: Client, id: string, plan: CallPlan, argument: Payload): Promise<Wait> {
  try {
    await client.workflow.start('RiserCall', {
      workflowId: id,
      taskQueue: callQueueOf(plan.options.taskQueue),
      args: [plainPayload(JSON.stringify(plan)), argument],
      workflowIdReusePolicy: 'REJECT_DUPLICATE',
    });
  } catch (error) {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
  }
  return () => client.workflow.getHandle(id).result() as Promise<Payload>;
}

/** How the call itself ended, if that is what the error tells. */
function failureOf(error: unknown): Failure | undefined {
  if (error instanceof ApplicationFailure) return fromTemporalFailure(error);
  if (error instanceof TimeoutFailure)
    return { code: 'deadline', message: `the last attempt timed out (${error.timeoutType})` };
  if (error instanceof CancelledFailure || error instanceof TerminatedFailure) {
    return { code: 'cancelled', message: 'the call was cancelled in Temporal' };
  }
  return error instanceof Error ? failureOf(error.cause) : undefined;
}

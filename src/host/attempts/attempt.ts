// The way from a Temporal task to a handler, on whichever queue the task came.
import { setTimeout as sleep } from 'node:timers/promises';
import { CancelledFailure, Context, type Info } from '@temporalio/activity';
import type { Payload } from '@temporalio/common';
import { type Failure, FAILURES, isFailure, type Outcome } from '../../envelope/failure.ts';
import { plainPayload, plainText } from '../../envelope/payloads.ts';
import type { CallHandle } from '../../plugins/threads/pool.ts';
import { HEARTBEAT_THROTTLE_MS } from '../../temporal/workers.ts';
import type { CallRequest } from '../dispatcher.ts';
import type { Served } from '../registry.ts';
import type { PollingSlots } from './admission.ts';
import { HeartbeatLimit } from './heartbeat-limit.ts';
import { callAndReport, CANCELLED, type Reporting } from './reported-attempt.ts';

export interface AttemptParts extends Reporting {
  readonly slots: PollingSlots;
  /** Whether the task's workflow wants to hear how a given-up attempt ends. */
  readonly isReported: boolean;
}

/** Makes the attempt of the current task, which it announces to the slots. Throws if the task is cancelled. */
export async function runAttempt(
  parts: AttemptParts,
  served: Served,
  given: CallRequest & { readonly timeoutMs: number },
): Promise<Outcome> {
  const context = Context.current();
  const { info, cancellationSignal: signal } = context;
  parts.slots.taskArrived(served.plugin, Math.min(given.timeoutMs, info.heartbeatTimeoutMs || Infinity));
  const release = parts.slots.admission.bytes.take(given.input.length);

  let ticket: CallHandle | undefined;
  let isSilent = false;
  const heartbeats = new Heartbeats(context, given.timeoutMs);
  const limit = info.heartbeatTimeoutMs
    ? new HeartbeatLimit(info.heartbeatTimeoutMs, (failure) => {
        isSilent = true;
        ticket?.cancel(failure);
      })
    : undefined;
  const onHeartbeat = (details?: string): void => {
    limit?.beat();
    if (!isSilent) heartbeats.beat(details);
  };
  const request = { ...given, onHeartbeat, beatEveryMs: limit?.beatEveryMs };
  signal.addEventListener('abort', () => ticket?.cancel(CANCELLED));

  let outcome: Outcome = CANCELLED;
  try {
    if (parts.isReported) outcome = await callAndReport(parts, served, request, (made) => (ticket = made));
    else if (!signal.aborted)
      outcome = await new Promise((end) => (ticket = parts.dispatcher.dispatch(served, request, end)));
  } finally {
    limit?.stop();
    release();
  }
  if (!isFailure(outcome)) return outcome;
  if (outcome.code === 'cancelled') throw new CancelledFailure('CANCELLED');
  // Its caller is to see Temporal's own time-out, which comes a little later than the host's.
  await (isSilent && outcome.code === 'deadline' ? sleep(DELIVERY_MS) : heartbeats.secure(outcome));
  return outcome;
}

/** Both of the times that this is worked out from are the server's, so a difference between clocks does not matter. */
export function timeLeft(info: Info): number {
  const { startToCloseTimeoutMs, scheduleToCloseTimeoutMs } = info;
  const spent = info.currentAttemptScheduledTimestampMs - info.scheduledTimestampMs;
  return Math.min(
    startToCloseTimeoutMs || Infinity,
    scheduleToCloseTimeoutMs ? scheduleToCloseTimeoutMs - spent : Infinity,
  );
}

// Gets an attempt's last heartbeat to Temporal, since the next attempt resumes from it.
//
// The SDK holds heartbeats back, and sends the last one along with a failure. That leaves two ways to lose it:
//
// - The deadline passes while it is held back. So near the deadline, new details also go straight to the server.
// - Server 1.31 drops the details that come with the failure of a standalone activity. So such a failure waits until
//   the server shows them. Sending them here would not do: an older heartbeat of the SDK's may still be on its way.

/** The longest that the SDK takes to deliver a heartbeat to a server that is well. */
export const DELIVERY_MS = HEARTBEAT_THROTTLE_MS.longest + 1000;
const PAUSE_MS = 100;

/** Says that an attempt is alive, and keeps the details that an earlier one left. */
export function beatUnchanged(context: Context): void {
  context.heartbeat(context.info.heartbeatDetails ?? plainPayload('[]'));
}

/** The heartbeats of one attempt. */
export class Heartbeats {
  readonly #context: Context;
  readonly #deadline: number;
  #last: string | undefined;
  /** The SDK sends the first details at once, so only later ones can be held back. */
  #haveChanged = false;
  #isSending = false;

  constructor(context: Context, timeoutMs: number) {
    this.#context = context;
    this.#deadline = Date.now() + timeoutMs;
  }

  /** With no details, it keeps those that Temporal has. */
  beat(details = this.#last): void {
    if (details === undefined) return beatUnchanged(this.#context);
    this.#context.heartbeat(plainPayload(details));
    const isChange = this.#last !== undefined && details !== this.#last;
    this.#last = details;
    this.#haveChanged ||= isChange;
    if (isChange && !this.#isSending && this.#deadline - Date.now() < DELIVERY_MS) void this.#sendDirectly();
  }

  /** Resolves when the attempt's failure may be reported. */
  async secure(failure: Failure): Promise<void> {
    const { inWorkflow, attempt, retryPolicy } = this.#context.info;
    const isRetried = FAILURES[failure.code].retryable && attempt !== retryPolicy?.maximumAttempts;
    if (inWorkflow || !isRetried || !this.#haveChanged) return;
    const { client } = this.#context;
    const until = Math.min(Date.now() + DELIVERY_MS, this.#deadline - PAUSE_MS);
    try {
      while (Date.now() < until && (await client.withDeadline(until, () => this.#stored())) !== this.#last)
        await sleep(PAUSE_MS);
    } catch {
      // The failure must be reported all the same, and the retry then resumes from an earlier heartbeat.
    }
  }

  async #stored(): Promise<string | undefined> {
    const { client, info } = this.#context;
    const handle = client.activity.getHandle(info.activityId, info.activityRunId);
    const described = await handle.describe({ includeHeartbeatDetails: true });
    return plainText(await described.getHeartbeatDetails<Payload>());
  }

  async #sendDirectly(): Promise<void> {
    const { client, info } = this.#context;
    this.#isSending = true;
    try {
      for (let sent: string | undefined; sent !== this.#last; await sleep(PAUSE_MS)) {
        sent = this.#last as string;
        await client.activity.heartbeat(info.taskToken, plainPayload(sent));
      }
      this.#isSending = false;
    } catch {
      // The attempt has ended or is cancelled, or the server is away. The SDK's own heartbeats deal with each.
    }
  }
}

// The way from a Temporal task to a handler, on whichever queue the task came.
import { setTimeout as sleep } from 'node:timers/promises';
import { CancelledFailure, Context, type Info } from '@temporalio/activity';
import type { Payload } from '@temporalio/common';
import { type Failure, FAILURES, isFailure, type Outcome } from '../../common/failure.ts';
import { plainPayload, plainText } from '../../envelope/payloads.ts';
import type { CallHandle } from '../../plugins/threads/pool.ts';
import type { CallOrigin } from '../../plugins/threads/protocol.ts';
import { toTemporalFailure } from '../../temporal/failures.ts';
import type { TemporalServer } from '../../temporal/server.ts';
import { HEARTBEAT_THROTTLE_MS } from '../../temporal/workers.ts';
import type { CallRequest, Dispatcher } from '../dispatcher.ts';
import type { Served } from '../registry.ts';
import type { PollingSlots } from './admission.ts';
import { HeartbeatLimit } from './heartbeat-limit.ts';
import { callAndReport, CANCELLED } from './reported-attempt.ts';

/** The longest that the SDK takes to deliver a heartbeat to a server that is well. */
const DELIVERY_MS = HEARTBEAT_THROTTLE_MS.longest + 1000;
const PAUSE_MS = 100;

/** Stores an output that is too large for Temporal, and gives its reference as JSON. */
export type OutputKeeper = (output: Uint8Array) => Promise<string>;

export interface TaskParts {
  readonly service: string;
  readonly server: TemporalServer;
  readonly dispatcher: Dispatcher;
  readonly slots: PollingSlots;
  /** Undefined unless the task's caller takes a large output by reference. */
  readonly keeperFor: (task: Info) => OutputKeeper | undefined;
}

/** The call that a task asks for. */
export interface TaskCall extends Pick<CallRequest, 'input' | 'task' | 'checkOutput'> {
  readonly served: Served;
  readonly origin: Pick<CallOrigin, 'key' | 'binding' | 'step' | 'metadata' | 'trace'>;
  /** Whether the task's workflow wants to hear how an attempt ends after it was given up. */
  readonly isReported: boolean;
}

/**
 * Serves the current task, and gives its output or throws what Temporal is to record. The task counts against the
 * worker's polls until `read` has ended, so no more are taken than the plugins have room for.
 */
export async function serveTask(
  parts: TaskParts,
  nameOf: () => string,
  read: () => Promise<TaskCall | Failure>,
): Promise<Uint8Array> {
  const { info } = Context.current();
  const { attempt, retryPolicy } = info;
  const deadline = Date.now() + timeLeft(info);
  const errorOf = (failure: Failure): Error =>
    toTemporalFailure(failure, { service: parts.service, activity: nameOf(), attempt, retryPolicy });
  const refuse = (error: unknown): never => {
    parts.slots.taskArrived(undefined, 0);
    throw error;
  };
  const call = await read().catch(refuse);
  if ('code' in call) return refuse(errorOf(call));
  const heartbeatDetails = plainText(info.heartbeatDetails as Payload | undefined);
  const origin = { ...call.origin, durable: true, attempt, heartbeatDetails };
  const outcome = await runAttempt(parts, { ...call, origin }, deadline - Date.now());
  if (isFailure(outcome)) throw errorOf(outcome);
  return outcome;
}

async function runAttempt(
  parts: TaskParts,
  { served, isReported, ...given }: TaskCall,
  timeoutMs: number,
): Promise<Outcome> {
  const context = Context.current();
  const { info, cancellationSignal: signal } = context;
  parts.slots.taskArrived(served.plugin, Math.min(timeoutMs, info.heartbeatTimeoutMs || Infinity));
  const release = parts.slots.admission.bytes.take(given.input.length);

  let handle: CallHandle | undefined;
  let isSilent = false;
  const heartbeats = new Heartbeats(context, timeoutMs);
  const limit = info.heartbeatTimeoutMs
    ? new HeartbeatLimit(info.heartbeatTimeoutMs, (failure) => {
        isSilent = true;
        handle?.cancel(failure);
      })
    : undefined;
  const onHeartbeat = (details?: string): void => {
    limit?.beat();
    if (!isSilent) heartbeats.beat(details);
  };
  const request = { ...given, timeoutMs, onHeartbeat, beatEveryMs: limit?.beatEveryMs };
  signal.addEventListener('abort', () => handle?.cancel(CANCELLED));

  let outcome: Outcome = CANCELLED;
  try {
    if (isReported)
      outcome = await callAndReport(
        { ...parts, keep: parts.keeperFor(info) },
        served,
        request,
        (made) => (handle = made),
      );
    else if (!signal.aborted)
      outcome = await new Promise((end) => (handle = parts.dispatcher.dispatch(served, request, end)));
  } finally {
    limit?.stop();
    release();
  }
  if (!isFailure(outcome)) return outcome;
  if (outcome.code === 'cancelled') throw new CancelledFailure('CANCELLED');
  // The caller is to see Temporal's own time-out, which comes a little later than the host's.
  await (isSilent && outcome.code === 'deadline' ? sleep(DELIVERY_MS) : heartbeats.secure(outcome));
  return outcome;
}

/** Both of the times that this is worked out from are the server's, so a difference between clocks does not matter. */
function timeLeft(info: Info): number {
  const { startToCloseTimeoutMs, scheduleToCloseTimeoutMs } = info;
  const spent = info.currentAttemptScheduledTimestampMs - info.scheduledTimestampMs;
  return Math.min(
    startToCloseTimeoutMs || Infinity,
    scheduleToCloseTimeoutMs ? scheduleToCloseTimeoutMs - spent : Infinity,
  );
}

/** Says that an attempt is alive, and keeps the details that an earlier one left. */
export function beatUnchanged(context: Context): void {
  context.heartbeat(context.info.heartbeatDetails ?? plainPayload('[]'));
}

/**
 * Gets an attempt's last heartbeat to Temporal, since the next attempt resumes from it.
 *
 * The SDK holds heartbeats back, and sends the last one along with a failure. That leaves two ways to lose it:
 *
 * - The deadline passes while it is held back. So near the deadline, new details also go straight to the server.
 * - Server 1.31 drops the details that come with the failure of a standalone activity. So such a failure waits until
 *   the server shows them. Sending them here would not do: an older heartbeat of the SDK's may still be on its way.
 */
class Heartbeats {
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

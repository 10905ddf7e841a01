// The way from a Temporal task to a handler, on whichever queue the task came.
import { setTimeout as sleep } from 'node:timers/promises';
import { CancelledFailure, Context, type Info } from '@temporalio/activity';
import { isFailure, type Outcome } from '../../envelope/failure.ts';
import type { Ticket } from '../../plugins/threads/pool.ts';
import type { Request } from '../dispatcher.ts';
import type { Served } from '../registry.ts';
import type { PollingSlots } from './admission.ts';
import { HeartbeatLimit } from './heartbeat-limit.ts';
import { DELIVERY_MS, Heartbeats } from './heartbeats.ts';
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
  given: Request & { readonly timeoutMs: number },
): Promise<Outcome> {
  const context = Context.current();
  const { info, cancellationSignal: signal } = context;
  parts.slots.taskArrived(served.plugin, Math.min(given.timeoutMs, info.heartbeatTimeoutMs || Infinity));
  const release = parts.slots.admission.bytes.take(given.input.length);

  let ticket: Ticket | undefined;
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

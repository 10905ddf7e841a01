// A run's pending calls, and what each waits for. For a call that has waited for a limit or a pause, Temporal's count of
// attempts and its last failure are not the call's own: host/limits/terms.ts says where those are.
import type { WorkflowExecutionDescription } from '@temporalio/client';
import { pausePhrase, type Terms, termsIn, type Wait, WAITING_TYPE, waitOf } from '../../host/limits/terms.ts';
import type { PendingAttempt } from '../../resources/runs.ts';
import { type HistoryEvent, timeOf } from '../../temporal/history.ts';
import type { TemporalServer } from '../../temporal/server.ts';
import { failureListing } from './listings.ts';

export type RawAttempt = NonNullable<WorkflowExecutionDescription['raw']['pendingActivities']>[number];

const STATES = ['unknown', 'scheduled', 'started', 'cancelling', 'paused', 'pausing'];

interface Known {
  /** Set in the waiting form. */
  readonly terms?: Terms;
  readonly wait?: Wait;
  readonly isPaused?: boolean;
}

/** Their failures must have been decoded. */
export async function pendingAttempts(
  attempts: readonly RawAttempt[],
  events: AsyncIterable<HistoryEvent>,
  server: TemporalServer,
  isPaused: (activity: string) => boolean,
): Promise<PendingAttempt[]> {
  const terms = new Map<string, Terms | undefined>();
  // Only a call with no end to its attempts may be in the waiting form.
  if (attempts.some(({ maximumAttempts }) => !maximumAttempts)) {
    for await (const { activityTaskScheduledEventAttributes: scheduled } of events)
      if (scheduled) terms.set(scheduled.activityId ?? '', termsIn(scheduled.header?.fields));
  }
  const listed = attempts.map(async (attempt) => {
    const [details] = await server.unseal(attempt.heartbeatDetails?.payloads?.slice(0, 1) ?? []).catch(() => []);
    return pendingAttempt(attempt, {
      terms: terms.get(attempt.activityId ?? ''),
      wait: waitOf(details),
      isPaused: isPaused(attempt.activityType?.name ?? ''),
    });
  });
  return Promise.all(listed);
}

export function pendingAttempt(raw: RawAttempt, { terms, wait, isPaused }: Known): PendingAttempt {
  const { lastFailure: failure, maximumAttempts } = raw;
  const state = STATES[raw.state ?? 0] ?? 'unknown';
  const [startedAt, heartbeatAt] = [timeOf(raw.lastStartedTime), timeOf(raw.lastHeartbeatTime)];
  const wasHandedBack = failure?.applicationFailureInfo?.type === WAITING_TYPE;
  const dueAt = timeOf(raw.nextAttemptScheduleTime);

  const activity = raw.activityType?.name ?? '';
  const pause = pausePhrase(activity);
  let waitsFor: string | undefined;
  if (state === 'scheduled') {
    if (dueAt && !wasHandedBack) waitsFor = 'the delay before a retry';
    else if (isPaused) waitsFor = pause;
    else waitsFor = dueAt ? (wait?.waitsFor ?? failure?.message?.replace(/^.* waiting for /, '')) : 'a free host';
  } else if (state === 'started') {
    // In the waiting form an attempt begins with a heartbeat.
    const isHeld = terms && (heartbeatAt ?? '') < (startedAt ?? '');
    waitsFor = wait?.waitsFor ?? (isHeld ? (isPaused ? pause : 'its turn') : undefined);
  }

  const counted = raw.attempt ?? 1;
  const used = wait?.used ?? (terms && (terms.used ?? 0));
  const attempt = used === undefined ? counted : Math.max(1, waitsFor ? used + 1 : used);
  const most = terms ? terms.attempts : maximumAttempts && maximumAttempts - (counted - attempt);
  // A host that dies while it holds a call has not run it.
  const wasOnlyHeld = terms && failure?.timeoutFailureInfo && attempt === 1;
  const isWaitingItsTurn = waitsFor !== undefined && (state === 'started' || wasHandedBack);
  return {
    activity,
    activityId: raw.activityId ?? '',
    state: isWaitingItsTurn ? 'scheduled' : state,
    waitsFor,
    attempt,
    maxAttempts: most || undefined,
    startedAt: isWaitingItsTurn ? undefined : startedAt,
    heartbeatAt: isWaitingItsTurn ? undefined : heartbeatAt,
    nextAttemptAt: wasHandedBack ? undefined : dueAt,
    lastFailure: wasHandedBack || wasOnlyHeld ? undefined : failureListing(failure),
    worker: raw.lastWorkerIdentity || undefined,
  };
}

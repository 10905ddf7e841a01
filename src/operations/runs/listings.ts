// Temporal's messages as Riser's API shows them.
import type { WorkflowExecutionDescription, WorkflowExecutionInfo } from '@temporalio/client';
import type { ProtoFailure } from '@temporalio/common';
import type { ShownPayloads } from '../../host/shown-payloads.ts';
import type { FailureListing, PendingAttempt, RunListing, RunStatus } from '../../resources/runs.ts';
import { referenceOf, timeOf } from '../../temporal/history.ts';
import { STATUS_NAMES } from '../../temporal/open-runs.ts';

type RawRun = WorkflowExecutionInfo['raw'];
type RawAttempt = NonNullable<WorkflowExecutionDescription['raw']['pendingActivities']>[number];

const STATUSES = Object.keys(STATUS_NAMES) as RunStatus[];
const ATTEMPT_STATES = ['unknown', 'scheduled', 'started', 'cancelling', 'paused', 'pausing'];
const TIMEOUTS = ['', 'StartToClose', 'ScheduleToStart', 'ScheduleToClose', 'Heartbeat'];

export async function runListing(run: RawRun, payloads: ShownPayloads): Promise<RunListing> {
  const memo = Object.entries(run.memo?.fields ?? {}).map(async ([key, value]) => [key, await payloads.valueOf(value)]);
  return {
    ...referenceOf(run.execution),
    workflow: run.type?.name ?? '',
    queue: run.taskQueue ?? '',
    status: STATUSES[(run.status ?? 1) - 1] ?? 'running',
    startedAt: timeOf(run.startTime) ?? '',
    endedAt: timeOf(run.closeTime),
    parent: run.parentExecution ? referenceOf(run.parentExecution) : undefined,
    memo: Object.fromEntries(await Promise.all(memo)) as Record<string, unknown>,
  };
}

export function pendingAttempt(attempt: RawAttempt): PendingAttempt {
  return {
    activity: attempt.activityType?.name ?? '',
    activityId: attempt.activityId ?? '',
    state: ATTEMPT_STATES[attempt.state ?? 0] ?? 'unknown',
    attempt: attempt.attempt ?? 1,
    maxAttempts: attempt.maximumAttempts || undefined,
    startedAt: timeOf(attempt.lastStartedTime),
    heartbeatAt: timeOf(attempt.lastHeartbeatTime),
    nextAttemptAt: timeOf(attempt.nextAttemptScheduleTime),
    lastFailure: failureListing(attempt.lastFailure),
    worker: attempt.lastWorkerIdentity || undefined,
  };
}

/** The wrappers that say only "an activity failed" or "a child failed" are left out. */
export function failureListing(failure: ProtoFailure | null | undefined): FailureListing | undefined {
  if (!failure) return undefined;
  const cause = failureListing(failure.cause);
  if (cause && (failure.activityFailureInfo ?? failure.childWorkflowExecutionFailureInfo)) return cause;
  // A run ends for good with a copy of its cause that is marked as final.
  const isCopy =
    failure.message === cause?.message && (failure.applicationFailureInfo?.type || undefined) === cause?.type;
  if (cause && isCopy) return cause;
  const timeout = failure.timeoutFailureInfo && `${TIMEOUTS[failure.timeoutFailureInfo.timeoutType ?? 0]}Timeout`;
  return {
    message: failure.message ?? '',
    type: failure.applicationFailureInfo?.type || timeout || undefined,
    stack: failure.stackTrace || undefined,
    cause,
  };
}

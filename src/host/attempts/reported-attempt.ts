/*
 * Temporal drops the result of an attempt that it has timed out, and tells a workflow only of the last attempt. A flow
 * must undo whichever took effect, so the host signals the end of each attempt that the workflow could not infer.
 * A report that is lost leaves the step's outcome unknown, and never wrong.
 */
import type { Info } from '@temporalio/activity';
import { isFailure, type Outcome } from '../../common/failure.ts';
import { plainPayload } from '../../envelope/payloads.ts';
import type { CallHandle } from '../../plugins/threads/pool.ts';
import { ignoringMissing } from '../../temporal/requests.ts';
import type { TemporalServer } from '../../temporal/server.ts';
import type { Task } from '../../temporal/tasks.ts';
import { type CallRequest, CANCELLED, type Dispatcher } from '../dispatcher.ts';
import type { Served } from '../registry.ts';
import { type AttemptEnd, type AttemptReport, REPORT_SIGNAL } from './attempt-end.ts';
import { UndoableAttempt } from './undoable-attempt.ts';

/** A workflow takes these for attempts that may go on, unless it is told otherwise. */
const GIVEN_UP: ReadonlySet<string> = new Set(['deadline', 'cancelled', 'stopping']);

export interface Reporting {
  readonly dispatcher: Pick<Dispatcher, 'dispatch'>;
  readonly server: TemporalServer;
}

/** Makes the attempt of a step that has an undo, inside its Temporal activity. `onHandle` gets the way to stop it. */
export async function callAndReport(
  parts: Reporting,
  task: Task,
  served: Served,
  request: CallRequest,
  onHandle: (handle: CallHandle) => void,
): Promise<Outcome> {
  const { info } = task;
  const report = reporterOf(parts.server, info, served, request);
  if (task.cancellation) return report({ state: 'failed' }).then(() => CANCELLED);
  const followsTimeOut = lastAttemptTimedOut(parts.server, info);
  const timeOuts = new TimeOutWatch(info);
  const onHeartbeat = (details?: string): void => {
    timeOuts.beat();
    request.onHeartbeat?.(details);
  };
  const [outcome, end] = await new Promise<[Outcome, AttemptEnd<Uint8Array>]>((resolve) => {
    const attempt = new UndoableAttempt(
      parts.dispatcher,
      served,
      { ...request, onHeartbeat },
      {
        onOutcome: (...given) => resolve(given),
        onLateEnd: (late) => void report(late),
      },
    );
    onHandle(attempt);
  });

  const mayBeDropped = task.cancellation !== undefined || timeOuts.mayHaveTimedOut();
  if (!isFailure(outcome)) {
    if (mayBeDropped) void report(end);
    return outcome;
  }
  // These must be in the history before the failure is.
  if (mayBeDropped || end.state !== 'failed' || GIVEN_UP.has(outcome.code)) await report(end);
  if (await followsTimeOut) await report({ state: 'running' }, info.attempt - 1);
  return outcome;
}

/** For an attempt whose handler has returned, and whose output could not be passed on. */
export function reportLost(
  server: TemporalServer,
  { info }: Task,
  served: Served,
  request: CallRequest,
): Promise<void> {
  return reporterOf(server, info, served, request)({ state: 'unread' });
}

function reporterOf(
  server: TemporalServer,
  info: Info,
  { activity, plugin }: Served,
  { origin }: CallRequest,
): (end: AttemptEnd<Uint8Array>, attempt?: number) => Promise<void> {
  return (end, attempt = info.attempt) =>
    send(server, info, { ...end, label: origin?.step ?? '', activity: activity.name, attempt }).catch((error: Error) =>
      plugin.log.warn({ key: origin?.key }, 'a run was not told how an attempt ended: %s', error.message),
    );
}

/** Temporal's clocks start before the host's, and it hears heartbeats late, so half of a limit may be all of it. */
class TimeOutWatch {
  readonly #info: Info;
  readonly #startedAt = Date.now();
  #beatAt = this.#startedAt;
  #longestSilenceMs = 0;

  constructor(info: Info) {
    this.#info = info;
  }

  beat(): void {
    this.#longestSilenceMs = Math.max(this.#longestSilenceMs, Date.now() - this.#beatAt);
    this.#beatAt = Date.now();
  }

  mayHaveTimedOut(): boolean {
    const { startToCloseTimeoutMs, heartbeatTimeoutMs } = this.#info;
    this.beat();
    return (
      Date.now() - this.#startedAt > startToCloseTimeoutMs / 2 ||
      this.#longestSilenceMs > (heartbeatTimeoutMs || Infinity) / 2
    );
  }
}

/** The host of that attempt may have died, and so sent no report. */
async function lastAttemptTimedOut(server: TemporalServer, info: Info): Promise<boolean> {
  const { attempt, activityId, workflowExecution, startToCloseTimeoutMs, heartbeatTimeoutMs } = info;
  const sinceFirstMs = info.currentAttemptScheduledTimestampMs - info.scheduledTimestampMs;
  if (attempt === 1 || sinceFirstMs < Math.min(startToCloseTimeoutMs, heartbeatTimeoutMs || Infinity)) return false;
  const handle = server.client.workflow.getHandle(workflowExecution!.workflowId, workflowExecution!.runId);
  const described = await server.ask(() => handle.describe()).catch(() => undefined);
  const pending = described?.raw.pendingActivities?.find((each) => each.activityId === activityId);
  return pending?.attempt !== attempt || Boolean(pending.lastFailure?.timeoutFailureInfo);
}

async function send(
  server: TemporalServer,
  info: Info,
  { output, ...report }: AttemptReport<Uint8Array>,
): Promise<void> {
  const head = JSON.stringify(report);
  const json = output
    ? Buffer.concat([Buffer.from(`${head.slice(0, -1)},"output":{"value":`), output, Buffer.from('}}')])
    : head;
  const handle = server.client.workflow.getHandle(info.workflowExecution!.workflowId, info.workflowExecution!.runId);
  await server.ask(() => handle.signal(REPORT_SIGNAL, plainPayload(json))).catch(ignoringMissing);
}

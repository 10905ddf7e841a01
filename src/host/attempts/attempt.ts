// The way from a Temporal task to a handler, on whichever queue the task came.
import { setTimeout as sleep } from 'node:timers/promises';
import { CancelledFailure, CompleteAsyncError, type Info } from '@temporalio/activity';
import type { Payload } from '@temporalio/common';
import { type Failure, FAILURES, isFailure, type Outcome } from '../../common/failure.ts';
import { payloadText } from '../../envelope/payload-text.ts';
import { plainText } from '../../envelope/payloads.ts';
import type { CallHandle } from '../../plugins/threads/pool.ts';
import type { CallOrigin } from '../../plugins/threads/protocol.ts';
import { toTemporalFailure } from '../../temporal/failures.ts';
import type { TemporalServer } from '../../temporal/server.ts';
import type { Task } from '../../temporal/tasks.ts';
import { type CallRequest, CANCELLED, type Dispatcher, mayCompleteLater, QUIET } from '../dispatcher.ts';
import type { Served } from '../registry.ts';
import type { PollingSlots } from './admission.ts';
import { CountedTask } from './counted-task.ts';
import { HeartbeatLimit, Heartbeats } from './heartbeats.ts';
import { callAndReport, reportLost } from './reported-attempt.ts';
import { isLargeOutput } from './stored-payloads.ts';
import { awaitTurn, type TurnParts } from './turn.ts';

/** The SDK cancels a task five seconds after Temporal has timed it out. */
const SDK_TIMES_OUT_WITHIN_MS = 10_000;

/** An output that cannot be stored is given up this early, so that the caller hears why. */
const REPORT_WITHIN_MS = 1000;

const UNANSWERED: Failure = { code: 'deadline', message: 'the host of the last attempt stopped answering' };

export interface TaskParts extends Pick<TurnParts, 'move'> {
  readonly service: string;
  readonly server: TemporalServer;
  readonly dispatcher: Dispatcher;
  /** Unset for local activities, which no poll brings. */
  readonly slots: PollingSlots | undefined;
}

/** The call that a task asks for. */
export interface TaskCall extends Pick<CallRequest, 'input' | 'task' | 'checkOutput'> {
  readonly served: Served;
  readonly origin: Pick<CallOrigin, 'key' | 'binding' | 'step' | 'metadata' | 'trace' | 'headers' | 'quotesIntegers'>;
  /** Whether the task's workflow wants to hear how an attempt ends after it was given up. */
  readonly isReported: boolean;
  /** Gets an output that may be too large for Temporal, before the attempt ends. */
  readonly keepLarge?: (output: Uint8Array, deadline: number) => Promise<Outcome>;
}

/**
 * Serves a task, and gives its output or throws what Temporal is to record. The task counts against the
 * worker's polls until `read` has ended, so no more are taken than the plugins have room for.
 */
export async function serveTask(
  parts: TaskParts,
  task: Task,
  nameOf: () => string,
  read: () => Promise<TaskCall | Failure>,
): Promise<Uint8Array> {
  const { server, service, slots, dispatcher } = parts;
  let counted = CountedTask.isNeededFor(task) ? new CountedTask(task, server) : undefined;
  let deadline = Date.now() + timeLeft(task.info);
  const errorOf = (failure: Failure): Error =>
    toTemporalFailure(failure, { ...(counted ?? task).info, service, activity: nameOf() });
  const refuse = (error: unknown): never => {
    slots?.taskArrived(undefined, 0);
    throw error;
  };
  try {
    const call = counted?.isSpent ? UNANSWERED : await read().catch(refuse);
    if ('code' in call) return refuse(errorOf(call));
    const { gate } = dispatcher;
    const { limits, activity } = call.served;
    if (!gate || !(counted ?? (limits?.limits.length || gate.isPaused(activity.name))))
      return await attempt(parts, task, call, deadline, errorOf);

    // It waits with no thread and no place in its plugin, so it holds back no other task.
    slots?.taskArrived(undefined, 0);
    counted ??= new CountedTask(task, server);
    const waiting = { ...call, isJoined: call.origin.headers !== undefined, timeLeftMs: deadline - Date.now() };
    const permit = await awaitTurn({ ...parts, gate }, counted, waiting);
    const arrived = { ...parts, hasArrived: true, hasOwnTimeOuts: counted.terms !== undefined };
    // A flow must hear that the attempt never began.
    if (task.cancellation && 'code' in permit) return await attempt(arrived, counted, call, deadline, errorOf);
    if ('code' in permit) throw errorOf(permit);
    if (counted.terms) deadline = Date.now() + timeLeft(counted.info);
    const permitted = { ...arrived, dispatcher: permit };
    const asCounted = { ...call, task: call.task && { ...call.task, info: counted.info } };
    return await attempt(permitted, counted, asCounted, deadline, errorOf).finally(() => permit.giveUp());
  } catch (error) {
    throw counted ? await counted.ending(error) : error;
  } finally {
    counted?.stop();
  }
}

interface AttemptParts extends Omit<TaskParts, 'dispatcher'> {
  readonly dispatcher: Pick<Dispatcher, 'dispatch'>;
  /** The worker's slots have been told of the task. */
  readonly hasArrived?: boolean;
  /** Temporal does not know the task's time-outs. */
  readonly hasOwnTimeOuts?: boolean;
}

async function attempt(
  parts: AttemptParts,
  task: Task,
  call: TaskCall,
  deadline: number,
  errorOf: (failure: Failure) => Error,
): Promise<Uint8Array> {
  const { info } = task;
  const earlier = info.heartbeatDetails as Payload | undefined;
  const heartbeatDetails = earlier && (call.origin.headers ? payloadText(earlier) : plainText(earlier));
  const json = JSON.stringify({ ...info, taskToken: undefined, heartbeatDetails: undefined });
  const origin = { ...call.origin, durable: true, attempt: info.attempt, heartbeatDetails, task: json };
  const outcome = await runAttempt(parts, task, { ...call, origin }, deadline - Date.now());
  if (!isFailure(outcome)) return outcome;
  if (outcome.isCompletedLater && mayCompleteLater(origin)) throw new CompleteAsyncError();
  const { payloadCodec, failureConverter } = call.served.plugin.descriptor.temporal ?? {};
  const isHidden = origin.headers && (payloadCodec ?? failureConverter) && !outcome.encoded;
  if (!isHidden) throw errorOf(outcome);
  // A failure that the host makes passes no codec. Its text may quote a payload.
  const { code, retryAfterMs } = outcome;
  const { activity, plugin } = call.served;
  if (QUIET.has(code) && code !== 'cancelled')
    plugin.log.warn(
      { activity: activity.name, attempt: info.attempt, code },
      '%s failed: %s',
      activity.name,
      outcome.message,
    );
  const message = `${FAILURES[code].title}. The host's log has the cause.`;
  throw errorOf({ code, retryAfterMs, message, hasNoDetail: true });
}

async function runAttempt(
  parts: AttemptParts,
  task: Task,
  { served, isReported, keepLarge, ...given }: TaskCall,
  timeoutMs: number,
): Promise<Outcome> {
  const { info } = task;
  const deadline = Date.now() + timeoutMs;
  const allowedMs = Math.min(timeoutMs, info.heartbeatTimeoutMs || Infinity);
  const leave = parts.hasArrived ? undefined : parts.slots?.taskArrived(served.plugin, allowedMs);
  const release = parts.slots?.admission.bytes.take(given.input.length);

  let handle: CallHandle | undefined;
  let isSilent = false;
  const heartbeats = new Heartbeats(task, timeoutMs);
  // An adopted activity has only Temporal's own time-outs, and may take what time it needs once it is cancelled.
  const patience = given.origin.headers &&
    !parts.hasOwnTimeOuts && { timeoutMs: timeoutMs + SDK_TIMES_OUT_WITHIN_MS, graceMs: timeoutMs };
  const limit =
    info.heartbeatTimeoutMs && !patience
      ? new HeartbeatLimit(info.heartbeatTimeoutMs, (failure) => {
          isSilent = true;
          handle?.cancel(failure);
        })
      : undefined;
  const onHeartbeat = (details?: string): void => {
    limit?.beat();
    if (!isSilent) heartbeats.beat(details);
  };
  const request = { ...given, timeoutMs, ...patience, onHeartbeat, beatEveryMs: limit?.beatEveryMs };
  task.onCancel(() => handle?.cancel({ ...CANCELLED, cancellation: task.cancellation }));

  let outcome: Outcome = CANCELLED;
  try {
    if (isReported) outcome = await callAndReport(parts, task, served, request, (made) => (handle = made));
    else if (!task.cancellation)
      outcome = await new Promise((end) => (handle = parts.dispatcher.dispatch(served, request, end)));
    if (keepLarge && !isFailure(outcome) && isLargeOutput(parts.server, outcome.length)) {
      limit?.stop();
      const beats = limit && setInterval(() => heartbeats.beat(), limit.beatEveryMs);
      outcome = await keepLarge(outcome, deadline - REPORT_WITHIN_MS).finally(() => clearInterval(beats));
      if (isReported && isFailure(outcome)) await reportLost(parts.server, task, served, request);
    }
  } finally {
    limit?.stop();
    heartbeats.stop();
    release?.();
    leave?.();
  }
  if (!isFailure(outcome)) return outcome;
  if (outcome.code === 'cancelled') throw new CancelledFailure(outcome.cancellation?.reason ?? 'CANCELLED');
  // The caller is to see Temporal's own time-out, which comes a little later than the host's.
  await (isSilent && outcome.code === 'deadline' && !parts.hasOwnTimeOuts
    ? sleep(heartbeats.lagMs)
    : heartbeats.secure(outcome));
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

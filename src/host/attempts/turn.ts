// Makes a task wait for its activity's limits, or for the end of a pause.
import type { Info } from '@temporalio/activity';
import type { Payload } from '@temporalio/common';
import type { Failure } from '../../common/failure.ts';
import { splitPayloads } from '../../envelope/payload-text.ts';
import { plainText } from '../../envelope/payloads.ts';
import { ignoringMissing } from '../../temporal/requests.ts';
import { common, type TemporalServer } from '../../temporal/server.ts';
import { AdoptedPayloads } from '../adopted/payloads.ts';
import type { Gate, Permit } from '../dispatcher.ts';
import { MOVED } from '../limits/terms.ts';
import type { Served } from '../registry.ts';
import type { CountedTask } from './counted-task.ts';

export interface TurnParts {
  readonly gate: Gate;
  readonly server: TemporalServer;
  /** Starts one of Riser's own standalone activities anew, in the waiting form. False for any other task. */
  readonly move?: (info: Info) => Promise<boolean>;
}

export interface WaitingCall {
  readonly served: Served;
  readonly input: Uint8Array;
  /** The input is an adopted activity's list of payloads. */
  readonly isJoined: boolean;
  /** What is left of the attempt's time. It runs on meanwhile, unless the task is in the waiting form. */
  readonly timeLeftMs: number;
}

/** Gives the task's permit once its attempt is counted. Throws what hands the task back, if its turn is too far off. */
export async function awaitTurn(
  { gate, server, move }: TurnParts,
  task: CountedTask,
  call: WaitingCall,
): Promise<Permit | Failure> {
  const { info, terms } = task;
  const { served, timeLeftMs } = call;
  if (!terms && (await move?.(info)))
    throw common.ApplicationFailure.nonRetryable(`the call goes on as ${MOVED.prefix}${info.activityId}`, MOVED.type);
  if (!info.inWorkflow && info.activityId.startsWith(MOVED.prefix) && !info.heartbeatDetails)
    await inheritDetails(task, server);
  const cancelled = new AbortController();
  task.onCancel(() => cancelled.abort());
  if (task.cancellation) cancelled.abort();
  const turn = await gate.wait(served, {
    input: call.isJoined ? await argumentsOf(call, info, server) : call.input,
    at: info.scheduledTimestampMs,
    priority: info.priority?.priorityKey || undefined,
    task: {
      id: `${info.workflowExecution?.runId ?? info.activityRunId}/${info.activityId}`,
      isHeld: terms !== undefined,
    },
    maxWaitMs: terms ? undefined : gate.isPaused(served.activity.name) ? 0 : timeLeftMs / 2,
    signal: cancelled.signal,
    onWait: (waitsFor) => task.noteWait(waitsFor),
  });
  if ('waitsFor' in turn) throw await task.handBack(turn);
  if ('code' in turn) return turn;
  try {
    await task.begin();
    return turn;
  } catch {
    // If it was cancelled or has ended, Temporal does not bring it back.
    turn.giveUp();
    throw await task.handBack({ waitsFor: 'an answer from Temporal', inMs: 1000 });
  }
}

/** A moved call resumes from the last heartbeat that it had before. */
async function inheritDetails(task: CountedTask, server: TemporalServer): Promise<void> {
  const before = task.client.activity.getHandle(task.info.activityId.slice(MOVED.prefix.length));
  const described = await server.ask(() => before.describe({ includeHeartbeatDetails: true })).catch(ignoringMissing);
  task.inherit(await described?.getHeartbeatDetails<Payload>());
}

/** As a JSON list, for its keys. */
async function argumentsOf({ served, input }: WaitingCall, info: Info, server: TemporalServer): Promise<Uint8Array> {
  const { plugin, limits } = served;
  if (!limits?.fairness && !limits?.limits.some(({ key }) => key)) return input;
  const payloads = splitPayloads(input);
  const { workflowExecution: run, activityId } = info;
  const texts = plugin.build.converters
    ? await new AdoptedPayloads(plugin, server.namespace, run?.workflowId, activityId).textsOf(payloads)
    : payloads.map((payload) => plainText(payload) ?? 'null');
  return Buffer.from(`[${texts.join()}]`);
}

import { Context } from '@temporalio/activity';
import { ApplicationFailure, type Payload } from '@temporalio/common';
import { CallError } from '../../../common/failure.ts';
import { lazy } from '../../../common/memo.ts';
import { serveTask, type TaskParts } from '../../../host/attempts/attempt.ts';
import { beatInterval, beatUnchanged } from '../../../host/attempts/heartbeats.ts';
import type { TemporalLink } from '../../../host/temporal-link.ts';
import { flowQueueOf } from '../../../temporal/names.ts';
import { argumentOf, type OpenRun, plainValue } from '../../../temporal/open-runs.ts';
import { RunEnds } from '../../../temporal/run-ends.ts';
import { type Task, type TaskHandler, taskOf } from '../../../temporal/tasks.ts';
import { StepError } from '../../interpreter/environment.ts';
import type { ValueRef } from '../../interpreter/value-refs.ts';
import { Raw } from '../../json.ts';
import { hasLimits } from '../../plan.ts';
import { linkTo } from '../../triggers/form/form.ts';
import { decodeInput } from '../flow-input.ts';
import type { ValueStore } from '../large-values.ts';
import type { RunParts } from '../runs.ts';
import {
  ACTIVITIES,
  type CallArgument,
  type DecodeArgument,
  fromPayload,
  isRunArgument,
  labelsOf,
  pieceOf,
  type RunArgument,
  toPayload,
  WORKFLOWS,
} from './protocol.ts';

type Activity = (argument: Payload) => Promise<Payload>;

/** Makes a step's call whose input is in the state folder, whether it came on the flows' queue or on a lane. */
export function relayHandler(parts: TaskParts, valueStore: ValueStore): TaskHandler {
  return async (task, [payload]) => {
    const argument = lazy(() => fromPayload<CallArgument>(payload!));
    const output = await serveTask(
      parts,
      task,
      () => argument().target.activity,
      async () => {
        const { flow, target, label, input, trace, metadata: given, hasUndo } = argument();
        const writing = valueStore.inputFor(target, input, given).catch(rethrowAsFinal);
        const { json, metadata } = await whileAlive(task, writing);
        const served = parts.dispatcher.find(target.activity);
        if ('code' in served) return served;
        const key = `${task.info.workflowExecution?.workflowId}/${task.info.activityId}`;
        const origin = { key, binding: flow, step: label, metadata, trace };
        return { served, input: json, origin, isReported: hasUndo === true };
      },
    );
    return toPayload(await whileAlive(task, valueStore.pack(new Raw(output), true)));
  };
}

/** What a recorded run asks of a host when a value is in the state folder. */
export function flowActivities(parts: TaskParts, valueStore: ValueStore, base: string): Record<string, Activity> {
  const relay = relayHandler(parts, valueStore);
  const decode = async ({ schema, input }: DecodeArgument): Promise<ValueRef> =>
    valueStore.pack(await decodeInput(schema, await valueStore.open(input)), true);

  const helper =
    <Result>(
      work: (payload: Payload) => Result | Promise<Result>,
      write: (result: Result) => Payload = toPayload,
    ): Activity =>
    async (payload) => {
      try {
        return write(await work(payload));
      } finally {
        parts.slots?.taskArrived(undefined, 0);
      }
    };

  return {
    [ACTIVITIES.call]: (payload) => relay(taskOf(Context.current()), [payload]),
    [ACTIVITIES.decode]: helper((payload) => decode(fromPayload(payload)).catch(rethrowAsFinal)),
    [ACTIVITIES.keep]: helper(({ data }) => valueStore.keep(data!)),
    [ACTIVITIES.read]: helper(
      (payload) => valueStore.read(fromPayload(payload)).catch(rethrowAsFinal),
      (piece) => pieceOf(piece, 0),
    ),
    [ACTIVITIES.identify]: helper((payload) => valueStore.identify(fromPayload(payload)).catch(rethrowAsFinal)),
    [ACTIVITIES.link]: helper(() => linkTo(base, Context.current().info.workflowExecution!.workflowId)),
    [ACTIVITIES.pause]: helper(() => null),
    [ACTIVITIES.resolve]: helper((payload) => valueStore.resolve(fromPayload(payload)).catch(rethrowAsFinal)),
  };
}

/** A fault of the disk may pass. An expression fails the same way every time. */
export function rethrowAsFinal(error: NodeJS.ErrnoException): never {
  if (error instanceof StepError)
    throw ApplicationFailure.nonRetryable(
      error.message,
      error.reason?.type,
      ...(error.reason?.details ?? []).map(toPayload),
    );
  const mayPass = error.syscall !== undefined || (error instanceof CallError && error.retryable);
  throw mayPass ? error : ApplicationFailure.nonRetryable(error.message, 'backplane.TransformFailed');
}

/** The host's own work on a large value does not count against a step's heartbeat time-out. */
export function whileAlive<Result>(task: Task, work: Promise<Result>): Promise<Result> {
  const { heartbeatTimeoutMs } = task.info;
  if (!heartbeatTimeoutMs) return work;
  const beats = setInterval(() => beatUnchanged(task), beatInterval(heartbeatTimeoutMs));
  return work.finally(() => clearInterval(beats));
}

/** Counts and logs the ends of recorded runs. `onEnded` is told of each that Temporal has ended, on every host. */
export function flowEnds(
  { settings, log, metrics, secrets }: RunParts,
  link: TemporalLink,
  onEnded: (run: OpenRun, argument: RunArgument) => Promise<void>,
): RunEnds {
  return new RunEnds(link, log, {
    queue: flowQueueOf(settings.service),
    async labelsOf(run) {
      const payload = run.workflow === WORKFLOWS.run ? await argumentOf(link.server, run) : undefined;
      const argument = plainValue(payload);
      if (!isRunArgument(argument)) return undefined;
      // Read again, so that a key which is a large integer has every digit.
      if (hasLimits(argument.plan)) await onEnded(run, fromPayload(payload!));
      return labelsOf(argument);
    },
    describe: (_run, fields) => ({ counts: metrics.ofTrigger(fields.flow!, fields.trigger!), fields }),
    hide: (run, text) => secrets.hideByHistory(run, text),
  });
}

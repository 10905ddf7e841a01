import { Context } from '@temporalio/activity';
import { ApplicationFailure, type Payload } from '@temporalio/common';
import { CallError } from '../../../common/failure.ts';
import type { TaskParts } from '../../../host/attempts/attempt.ts';
import { beatInterval, beatUnchanged } from '../../../host/attempts/heartbeats.ts';
import type { TemporalLink } from '../../../host/temporal-link.ts';
import type { Settings } from '../../../settings/settings.ts';
import { flowQueueOf } from '../../../temporal/names.ts';
import { argumentOf, type OpenRun } from '../../../temporal/open-runs.ts';
import { RunEnds } from '../../../temporal/run-ends.ts';
import type { Task } from '../../../temporal/tasks.ts';
import { StepError } from '../../interpreter/environment.ts';
import { packedRefOf, type ValueRef } from '../../interpreter/value-refs.ts';
import { hasLimits } from '../../plan.ts';
import { linkTo } from '../../triggers/form/form.ts';
import { decodeInput } from '../flow-input.ts';
import { identify, messageIn, valueOf } from '../large-values.ts';
import type { RunParts } from '../runs.ts';
import {
  ACTIVITIES,
  type DecodeArgument,
  fromPayload,
  isRunArgument,
  labelsOf,
  type RunArgument,
  toPayload,
  WORKFLOWS,
} from './protocol.ts';

export type Activity = (argument: Payload) => Promise<Payload>;

/** What a recorded run asks of a host beside its steps' calls. */
export function flowActivities(parts: TaskParts, settings: Settings, base: string): Record<string, Activity> {
  const decode = async ({ schema, input }: DecodeArgument): Promise<ValueRef> =>
    packedRefOf(await decodeInput(schema, await valueOf(input, settings)));
  return {
    [ACTIVITIES.decode]: helperActivity(parts, async (payload) => toPayload(await decode(fromPayload(payload)))),
    [ACTIVITIES.identify]: helperActivity(parts, async (list) =>
      toPayload(await identify(fromPayload(list), settings)),
    ),
    [ACTIVITIES.link]: helperActivity(parts, () =>
      toPayload(linkTo(base, Context.current().info.workflowExecution!.workflowId)),
    ),
    [ACTIVITIES.pause]: helperActivity(parts, () => toPayload(null)),
  };
}

/** An activity that calls no handler. */
export function helperActivity(
  { slots }: TaskParts,
  work: (argument: Payload) => Payload | Promise<Payload>,
): Activity {
  return async (argument) => {
    try {
      return await work(argument);
    } catch (error) {
      return rethrowAsFinal(error as Error);
    } finally {
      slots?.taskArrived(undefined, 0);
    }
  };
}

/** A fault of the store may pass. An expression fails the same way every time. */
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
      const argument = await messageIn(payload);
      if (!isRunArgument(argument)) return undefined;
      if (hasLimits(argument.plan)) await onEnded(run, argument);
      return labelsOf(argument);
    },
    describe: (_run, fields) => ({ counts: metrics.ofTrigger(fields.flow!, fields.trigger!), fields }),
    hide: (run, text) => secrets.hideByHistory(run, text),
  });
}

import { Context } from '@temporalio/activity';
import { ApplicationFailure, CancelledFailure, type Payload } from '@temporalio/common';
import { isFailure } from '../../envelope/failure.ts';
import { plainText } from '../../envelope/payloads.ts';
import { toTemporalFailure } from '../../envelope/temporal-failure.ts';
import type { Core } from '../../host/core.ts';
import type { Dispatcher } from '../../host/dispatcher.ts';
import { Heartbeats } from '../../host/temporal/heartbeats.ts';
import { callAndReport } from '../../host/temporal/reported-attempt.ts';
import type { Depot } from '../depot.ts';
import { writeInput } from '../interpreter/input.ts';
import type { Parcel } from '../interpreter/parcels.ts';
import { bytesOf, Raw, textOf } from '../json.ts';
import { linkTo } from '../triggers/form/parked.ts';
import { servedFor } from '../unrecorded/attempts.ts';
import { ACTIVITIES, type CallArgument, fromPayload, isRunOf, toPayload, WORKFLOWS } from './protocol.ts';

/** Only this service's own runs share its state folder. */
export function outputKeeper(service: string, depot: Depot): Dispatcher['keeperFor'] {
  const keep = async (output: Uint8Array): Promise<string> => textOf(await depot.pack(new Raw(output)));
  return ({ workflowType, workflowExecution }) =>
    workflowType === WORKFLOWS.run && isRunOf(service, workflowExecution!.workflowId) ? keep : undefined;
}

/** What a recorded run asks of a host when a value is in the state folder. */
export function flowActivities(
  core: Core,
  depot: Depot,
  base: string,
): Record<string, (argument: Payload) => Promise<Payload>> {
  const open = (parcel: Parcel): Promise<unknown> =>
    depot.open(parcel).catch((error: NodeJS.ErrnoException) => {
      // A fault of the disk may pass. An expression fails the same way every time.
      throw error.syscall ? error : ApplicationFailure.nonRetryable(error.message, 'backplane.TransformFailed');
    });

  const call = async (payload: Payload): Promise<Payload> => {
    const { service, flow, target, label, input, trace, ...argument } = fromPayload<CallArgument>(payload);
    const context = Context.current();
    const { attempt, retryPolicy, activityId, workflowExecution, startToCloseTimeoutMs: timeoutMs } = context.info;
    const { json, metadata } = writeInput(target, await open(input), argument.metadata);
    const key = `${workflowExecution?.workflowId}/${activityId}`;
    const heartbeatDetails = plainText(context.info.heartbeatDetails as Payload | undefined);
    const heartbeats = new Heartbeats(context, timeoutMs);
    const request = {
      input: bytesOf(json),
      timeoutMs,
      origin: { durable: true, attempt, key, binding: flow, step: label, metadata, trace, heartbeatDetails },
      onHeartbeat: (details: string) => heartbeats.beat(details),
    };
    const served = servedFor(core, target.activity);
    const { dispatcher } = core;
    const reporting = { dispatcher, server: core.link!.server, keep: dispatcher.keeperFor(context.info) };
    const outcome =
      'code' in served
        ? served
        : await (argument.hasUndo
            ? callAndReport(reporting, served, request)
            : dispatcher.call(served, request, context.cancellationSignal));
    if (!isFailure(outcome)) return toPayload(await depot.pack(new Raw(outcome)));
    if (outcome.code === 'cancelled') throw new CancelledFailure('CANCELLED');
    throw toTemporalFailure(outcome, { service, activity: target.activity, attempt, retryPolicy });
  };

  return {
    [ACTIVITIES.call]: call,
    [ACTIVITIES.keep]: async ({ data }) => toPayload(await depot.keep(data!)),
    [ACTIVITIES.link]: () =>
      Promise.resolve(toPayload(linkTo(base, Context.current().info.workflowExecution!.workflowId))),
    [ACTIVITIES.pause]: () => Promise.resolve(toPayload(null)),
    [ACTIVITIES.resolve]: async (payload) => toPayload(await depot.pack(await open(fromPayload(payload)))),
  };
}

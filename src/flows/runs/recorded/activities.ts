import { fileURLToPath } from 'node:url';
import { Context } from '@temporalio/activity';
import { ApplicationFailure, type Payload } from '@temporalio/common';
import { CallError, type Failure, isFailure } from '../../../envelope/failure.ts';
import { plainText } from '../../../envelope/payloads.ts';
import type { WorkerParts } from '../../../host/attempts/activity.ts';
import type { PollingSlots } from '../../../host/attempts/admission.ts';
import { beatUnchanged, runAttempt, timeLeft } from '../../../host/attempts/attempt.ts';
import { beatInterval } from '../../../host/attempts/heartbeat-limit.ts';
import type { CallRequest } from '../../../host/dispatcher.ts';
import type { Served } from '../../../host/registry.ts';
import { BUILDER, CacheFolder } from '../../../plugins/build/cache.ts';
import { sandboxBundle } from '../../../temporal/bundle.ts';
import { toTemporalFailure } from '../../../temporal/failures.ts';
import { Raw, textOf } from '../../json.ts';
import { linkTo } from '../../triggers/form/parked.ts';
import type { ValueStore } from '../value-store.ts';
import { ACTIVITIES, type CallArgument, fromPayload, isRunOf, toPayload, WORKFLOWS } from './protocol.ts';

type Activity = (argument: Payload) => Promise<Payload>;

/** Only this service's own runs share its state folder. */
export function outputKeeper(service: string, valueStore: ValueStore): WorkerParts['keeperFor'] {
  const keep = async (output: Uint8Array): Promise<string> => textOf(await valueStore.pack(new Raw(output), true));
  return ({ workflowType, workflowExecution }) =>
    workflowType === WORKFLOWS.run && isRunOf(service, workflowExecution!.workflowId) ? keep : undefined;
}

/** What a recorded run asks of a host when a value is in the state folder. */
export function flowActivities(
  { dispatcher, server, keeperFor }: Pick<WorkerParts, 'dispatcher' | 'server' | 'keeperFor'>,
  valueStore: ValueStore,
  base: string,
  slots: PollingSlots,
): Record<string, Activity> {
  /** A task counts as on its way until its input is made, so no more are taken than the plugins have room for. */
  const prepare = async (
    payload: Payload,
  ): Promise<{ argument: CallArgument; served: Served; request: CallRequest }> => {
    const argument = fromPayload<CallArgument>(payload);
    const { flow, target, label, input, trace } = argument;
    const { attempt, activityId, workflowExecution, heartbeatDetails: details } = Context.current().info;
    const { json, metadata } = await valueStore.inputFor(target, input, argument.metadata).catch(rethrowAsFinal);
    const served = dispatcher.find(target.activity);
    if ('code' in served) throw failureOf(served, argument);
    const key = `${workflowExecution?.workflowId}/${activityId}`;
    const heartbeatDetails = plainText(details as Payload | undefined);
    const origin = { durable: true, attempt, key, binding: flow, step: label, metadata, trace, heartbeatDetails };
    return { argument, served, request: { input: json, origin } };
  };

  const call: Activity = async (payload) => {
    const context = Context.current();
    const deadline = Date.now() + timeLeft(context.info);
    const { argument, served, request } = await whileAlive(context, prepare(payload)).catch((error: unknown) => {
      slots.taskArrived(undefined, 0);
      throw error;
    });
    const keep = keeperFor(context.info);
    const parts = { dispatcher, server, keep, slots, isReported: argument.hasUndo === true };
    const outcome = await runAttempt(parts, served, { ...request, timeoutMs: deadline - Date.now() });
    if (isFailure(outcome)) throw failureOf(outcome, argument);
    return toPayload(await whileAlive(context, valueStore.pack(new Raw(outcome), true)));
  };

  const chore =
    (work: (payload: Payload) => unknown): Activity =>
    async (payload) => {
      try {
        return toPayload(await work(payload));
      } finally {
        slots.taskArrived(undefined, 0);
      }
    };

  return {
    [ACTIVITIES.call]: call,
    [ACTIVITIES.keep]: chore(({ data }) => valueStore.keep(data!)),
    [ACTIVITIES.link]: chore(() => linkTo(base, Context.current().info.workflowExecution!.workflowId)),
    [ACTIVITIES.pause]: chore(() => null),
    [ACTIVITIES.resolve]: chore((payload) => valueStore.resolve(fromPayload(payload)).catch(rethrowAsFinal)),
  };
}

/** A fault of the disk may pass. An expression fails the same way every time. */
function rethrowAsFinal(error: NodeJS.ErrnoException): never {
  const mayPass = error.syscall !== undefined || (error instanceof CallError && error.retryable);
  throw mayPass ? error : ApplicationFailure.nonRetryable(error.message, 'backplane.TransformFailed');
}

function failureOf(failure: Failure, { service, target }: CallArgument): Error {
  const { attempt, retryPolicy } = Context.current().info;
  return toTemporalFailure(failure, { service, activity: target.activity, attempt, retryPolicy });
}

/** The host's own work on a large value does not count against a step's heartbeat time-out. */
function whileAlive<Result>(context: Context, work: Promise<Result>): Promise<Result> {
  const { heartbeatTimeoutMs } = context.info;
  if (!heartbeatTimeoutMs) return work;
  const beats = setInterval(() => beatUnchanged(context), beatInterval(heartbeatTimeoutMs));
  return work.finally(() => clearInterval(beats));
}

/** The schema model loads these through `require`, when it first needs them. */
const ON_DEMAND = `export const createRequire = () => (name) =>
  name === 're2js' ? require('re2js') : require('ajv-formats/dist/formats.js');`;

/** The bundle is built once for an install of Riser. */
export async function cachedFlowBundle(cacheDir: string): Promise<string> {
  const cache = new CacheFolder<{ builder: string; code: string }>(cacheDir);
  const stored = cache.read('flows');
  if (stored?.builder === BUILDER) return stored.code;
  const code = await flowBundle();
  cache.write('flows', { builder: BUILDER, code });
  return code;
}

/** The interpreter as Temporal's worker takes it. */
export function flowBundle(): Promise<string> {
  return sandboxBundle({
    workflows: fileURLToPath(new URL('./workflows.js', import.meta.url)),
    passThrough: true,
    modules: { 'node:module': ON_DEMAND },
  });
}

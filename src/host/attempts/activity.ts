import { Context, type Info } from '@temporalio/activity';
import type { Payload } from '@temporalio/common';
import { formatBytes } from '../../common/quantities.ts';
import { type Failure, isFailure } from '../../envelope/failure.ts';
import {
  type ActivityCall,
  plainPayload,
  plainText,
  readCall,
  resultSize,
  writeResult,
} from '../../envelope/payloads.ts';
import type { TraceContext } from '../../envelope/trace.ts';
import type { Origin } from '../../plugins/threads/protocol.ts';
import { toTemporalFailure } from '../../temporal/failures.ts';
import { keepHeaders, nearerTrace, traceInHeader } from '../../temporal/headers.ts';
import type { Capabilities, TemporalServer } from '../../temporal/server.ts';
import { type RunningWorker, startWorker } from '../../temporal/workers.ts';
import type { Dispatcher } from '../dispatcher.ts';
import type { Registry } from '../registry.ts';
import type { Admission, PollingSlots } from './admission.ts';
import { WANTS_REPORTS } from './attempt-end.ts';
import { runAttempt, timeLeft } from './attempt.ts';
import { CallKeys } from './call-keys.ts';

/** Stores an output that is too large for Temporal, and gives its reference as JSON. */
export type OutputKeeper = (output: Uint8Array) => Promise<string>;

export interface WorkerParts {
  readonly service: string;
  readonly server: TemporalServer;
  readonly registry: Registry;
  readonly dispatcher: Dispatcher;
  /** Undefined unless the task's caller takes a large output by reference. */
  readonly keeperFor: (task: Info) => OutputKeeper | undefined;
  readonly admission: Admission;
}

/** The one Temporal activity of a host. It receives every type, so names can change without a new worker. */
function createActivity(
  parts: WorkerParts,
  slots: PollingSlots,
  payloadLimit: number,
): (...args: Payload[]) => Promise<Payload> {
  const { service, server, registry, dispatcher, keeperFor } = parts;
  const keys = new CallKeys(server);

  return async (...args) => {
    const context = Context.current();
    const { info } = context;
    const fail = (failure: Failure): Error =>
      toTemporalFailure(failure, {
        service,
        activity: info.activityType,
        attempt: info.attempt,
        retryPolicy: info.retryPolicy,
      });

    const refuse = (failure: Failure): never => {
      slots.taskArrived(undefined, 0);
      throw fail(failure);
    };

    const key = await keys.keyOf(context).catch((error: unknown) => refuse(server.failureOf(error)));
    const served = registry.find(info.activityType) ?? refuse(dispatcher.unknown(info.activityType));
    const argument = readArgument(args);
    const { encoding, call } = 'code' in argument ? refuse(argument) : argument;
    if (served.activity.contract.private && (call.binding !== '' || !info.inWorkflow)) {
      refuse({ code: 'forbidden', message: 'the activity is private: only a workflow of this host may call it' });
    }

    const waitedMs = Math.max(0, Date.now() - info.currentAttemptScheduledTimestampMs);
    served.plugin.metrics.waits.temporal.record(waitedMs / 1000);
    const header = traceInHeader(context);
    const excessOf = ({ length }: Uint8Array): Failure | undefined =>
      tooLarge(length, resultSize(encoding, length), payloadLimit);
    const keep = keeperFor(info);
    const isReported = Boolean(args[0]?.metadata?.[WANTS_REPORTS]) && info.inWorkflow;
    const outcome = await runAttempt({ dispatcher, server, keep, slots, isReported }, served, {
      input: call.payload,
      timeoutMs: timeLeft(info),
      origin: originOf(info, key, call, header),
      task: { info, header },
      checkOutput: keep ? undefined : excessOf,
    });
    if (isFailure(outcome)) throw fail(outcome);
    return keep && excessOf(outcome) ? plainPayload(await keep(outcome)) : writeResult(encoding, outcome);
  };
}

export function readArgument(args: Payload[]): ReturnType<typeof readCall> | Failure {
  if (args.length > 1) return { code: 'bad-input', message: `an activity takes one argument, not ${args.length}` };
  try {
    return readCall(args[0]);
  } catch (error) {
    return { code: 'bad-input', message: `the argument is unreadable: ${(error as Error).message}` };
  }
}

function originOf(
  info: Info,
  key: string,
  { binding, step, metadata, trace }: ActivityCall,
  header: TraceContext | undefined,
): Origin {
  return {
    durable: true,
    attempt: info.attempt,
    key,
    binding,
    step,
    metadata,
    trace: nearerTrace(header, trace),
    heartbeatDetails: plainText(info.heartbeatDetails as Payload | undefined),
  };
}

/** Left to the server, such a result would look like a time-out, and the handler would run again. */
export function tooLarge(outputSize: number, sentSize: number, limit: number): Failure | undefined {
  if (sentSize <= limit) return undefined;
  const sizes = `${formatBytes(outputSize)} (${formatBytes(sentSize)} as a payload)`;
  const message = `the output is ${sizes}, over Temporal's limit of ${formatBytes(limit)}; return a reference to it`;
  return { code: 'output-too-large', message };
}

/** The worker that takes a host's activity tasks. */
export function startActivityWorker(parts: WorkerParts, { payloadLimit }: Capabilities): Promise<RunningWorker> {
  const { service, server } = parts;
  const slots = parts.admission.slotsFor(service);
  return startWorker(server, {
    taskQueue: service,
    activities: { default: createActivity(parts, slots, payloadLimit) },
    interceptors: { activity: [keepHeaders] },
    ...slots.workerOptions(),
    // The host decides when a stop cancels handlers.
    shutdownGraceTime: '1 day',
  });
}

// What Riser relies on in the SDK to take activity tasks from its native core, and to give them a context. See sdk-internals.ts.
import { createRequire } from 'node:module';
import type { Context, Info } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import type {
  ActivityCancellationDetails,
  LoadedDataConverter,
  MetricMeter,
  ProtoFailure,
  SerializationContext,
} from '@temporalio/common';
import type * as NonWorkflow from '@temporalio/common/internal/internal-non-workflow';
import type { coresdk } from '@temporalio/proto';
import type { Logger, Worker } from '@temporalio/worker';
import type { NativeWorkerLike } from '@temporalio/worker/lib/worker';

const require = createRequire(import.meta.url);

// A worker's native core

/** What a task's handler needs of the core. */
export interface ActivityCore {
  complete(completion: coresdk.IActivityTaskCompletion): Promise<void>;
  heartbeat(heartbeat: coresdk.IActivityHeartbeat): void;
  cancellationOf(cancel: coresdk.activity_task.ICancel): { reason: string; details: ActivityCancellationDetails };
}

/**
 * Has `serve` get each start and cancellation that the worker polls. The SDK's own poll then sees only the error with which
 * polling ends, and only once every task has been answered. A `serve` that rejects fails the worker.
 */
export function takeOverActivities(
  worker: Worker,
  serve: (task: coresdk.activity_task.ActivityTask, core: ActivityCore) => Promise<void>,
): void {
  const { coresdk: messages } = require('@temporalio/proto') as { coresdk: typeof coresdk };
  const sdk = require('@temporalio/common') as {
    ActivityCancellationDetails: typeof ActivityCancellationDetails;
  };
  const native = Reflect.get(worker, 'nativeWorker') as NativeWorkerLike;
  const core: ActivityCore = {
    complete: (completion) =>
      native.completeActivityTask(Buffer.from(messages.ActivityTaskCompletion.encodeDelimited(completion).finish())),
    heartbeat: (beat) =>
      native.recordActivityHeartbeat(Buffer.from(messages.ActivityHeartbeat.encodeDelimited(beat).finish())),
    cancellationOf: ({ reason, details }) => ({
      reason: messages.activity_task.ActivityCancelReason[reason!]!,
      details: sdk.ActivityCancellationDetails.fromProto(details),
    }),
  };
  const poll = native.pollActivityTask;
  native.pollActivityTask = () =>
    new Promise((_, reject) => {
      let open = 0;
      let end: Error | undefined;
      const onServed = (): void => {
        open -= 1;
        if (open === 0 && end) reject(end);
      };
      const onTask = (bytes: Buffer): void => {
        open += 1;
        serve(messages.activity_task.ActivityTask.decode(new Uint8Array(bytes)), core).then(onServed, reject);
        pollNext();
      };
      const onEnd = (error: Error): void => {
        end = error;
        if (open === 0) reject(end);
      };
      const pollNext = (): void => void poll().then(onTask, onEnd);
      pollNext();
    });
}

// An activity outside a worker, as in a plugin's thread

/** The global in which every copy of `@temporalio/activity` looks for the storage of the current `Context`. */
export const ACTIVITY_STORAGE = Symbol.for('__temporal_activity_context_storage__');

export interface ActivityParts {
  readonly info: Info;
  readonly cancelled: Promise<never>;
  readonly signal: AbortSignal;
  readonly heartbeat: (details?: unknown) => void;
  readonly client: () => Client;
  readonly log: Logger;
  readonly meter: MetricMeter;
  readonly cancellation: { details?: ActivityCancellationDetails };
}

let activitySdk: { Context: typeof Context } | undefined;

export function activityContextWith(parts: ActivityParts): Context {
  const { info, cancelled, signal, heartbeat, client, log, meter, cancellation } = parts;
  activitySdk ??= require('@temporalio/activity') as { Context: typeof Context };
  const context = new activitySdk.Context(info, cancelled, signal, heartbeat, undefined, log, meter, cancellation);
  return Object.defineProperty(context, 'client', { get: client });
}

/** Converts an error and applies the codecs to every payload in it. */
export function encodeErrorToFailure(
  converter: LoadedDataConverter,
  error: unknown,
  context?: SerializationContext,
): Promise<ProtoFailure> {
  const helpers = require('@temporalio/common/internal/internal-non-workflow') as typeof NonWorkflow;
  return helpers.encodeErrorToFailure(converter, error, context);
}

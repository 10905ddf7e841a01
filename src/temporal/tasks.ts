// An activity task as the host sees it, and a worker that takes tasks straight from the SDK's native core.
//
// The SDK passes each task through streams, an abort controller, loggers, converters and async context. That is a third
// of the CPU of a small call, and the host needs none of it: a plugin's thread converts payloads, and has the context.
import { isDeepStrictEqual } from 'node:util';
import type { Context, Info } from '@temporalio/activity';
import type { Client, Headers } from '@temporalio/client';
import type { LoadedDataConverter, Payload } from '@temporalio/common';
import { optionalTsToMs } from '@temporalio/common/time';
import type { coresdk } from '@temporalio/proto';
import type { NativeConnection, Worker } from '@temporalio/worker';
import type { Failure } from '../common/failure.ts';
import { isReference } from '../envelope/references.ts';
import { clients } from './connection.ts';
import { headersOf } from './headers.ts';
import { holderOfTask, markOfTask } from './payloads/marks.ts';
import { type ActivityCore, encodeErrorToFailure, takeOverActivities } from './sdk-activities.ts';
import { common, type TemporalServer } from './server.ts';

type Start = coresdk.activity_task.IStart;
type Result = coresdk.activity_result.IActivityExecutionResult;

export type Cancellation = NonNullable<Failure['cancellation']>;

export interface Task {
  /** Its `heartbeatDetails` is a payload. */
  readonly info: Info;
  readonly headers: Headers;
  readonly client: Client;
  /** Set once the task is cancelled. */
  readonly cancellation: Cancellation | undefined;
  /** There is one listener at most. */
  onCancel(listener: () => void): void;
  heartbeat(details: Payload): void;
  /** Set if details that go to the server by any other way must pass through it. */
  wrap?(details: Payload): Payload;
  /** Gives what such details are sent as: a reference if they are too large and the caller can read one. */
  fit?(details: Payload): Promise<Payload>;
}

/** Like an activity, it may throw `CancelledFailure` or `CompleteAsyncError`. Its arguments and its result may be references. */
export type TaskHandler = (task: Task, args: Payload[]) => Promise<Payload>;

/** For an activity that the SDK runs. */
export function taskOf(context: Context): Task {
  const { info, cancellationSignal: signal } = context;
  return {
    info,
    headers: headersOf(context),
    client: context.client,
    get cancellation() {
      return signal.aborted
        ? { reason: (signal.reason as Error).message, details: context.cancellationDetails }
        : undefined;
    },
    onCancel: (listener) => signal.addEventListener('abort', listener),
    heartbeat: context.heartbeat,
  };
}

/** Gives all of a worker's activity tasks to `handler`, with `taskQueue` in their info. Call it before the worker runs. */
export function handleTasks(
  worker: Worker,
  connection: NativeConnection,
  server: TemporalServer,
  handler: TaskHandler,
  taskQueue = worker.options.taskQueue,
): void {
  const { loadedDataConverter: converter } = worker.options;
  // A stopping host closes its own client before its last tasks have been answered.
  const client = new clients.Client({ ...server.workerOptions, connection });
  const running = new Map<string, CoreTask>();
  takeOverActivities(worker, async ({ taskToken, start, cancel }, core) => {
    const token = Buffer.from(taskToken).toString('base64');
    if (cancel) return running.get(token)?.cancel(core.cancellationOf(cancel));
    const task = new CoreTask(
      infoOf(start!, taskToken, token, taskQueue, server.namespace),
      start!.headerFields ?? {},
      client,
      server,
      core,
    );
    running.set(token, task);
    let result: Result;
    try {
      const needsOpening = server.isSealing || isReference(start!.heartbeatDetails![0]);
      const args = needsOpening ? await task.unseal(start!) : start!.input!;
      const output = await handler(task, args);
      result = { completed: { result: server.isSealing ? (await server.seal([output]))[0] : output } };
    } catch (error) {
      result = await resultOfError(error, task.cancellation, converter);
    }
    // The retry resumes from the last heartbeat.
    if (task.beats) await task.beats;
    running.delete(token);
    await core.complete({ taskToken, result });
  });
}

class CoreTask implements Task {
  info: Info;
  readonly headers: Headers;
  readonly client: Client;
  cancellation: Cancellation | undefined;
  /** Settles when every heartbeat so far has been handed to the core. */
  beats: Promise<void> | undefined;
  readonly #server: TemporalServer;
  readonly #core: ActivityCore;
  #listener: (() => void) | undefined;
  #latest: Payload | undefined;
  #stored: { readonly details: Payload; readonly reference: Payload } | undefined;

  constructor(info: Info, headers: Headers, client: Client, server: TemporalServer, core: ActivityCore) {
    this.info = info;
    this.headers = headers;
    this.client = client;
    this.#server = server;
    this.#core = core;
  }

  /** Gives the arguments, unless one is a reference: the handler reads those, since it knows what the host has room for. */
  async unseal({ input, heartbeatDetails }: Start): Promise<Payload[]> {
    this.info = { ...this.info, heartbeatDetails: (await this.#server.unseal(heartbeatDetails!))[0] };
    if (input!.some(isReference)) return input!;
    return this.#server.unseal(input!).catch((error: Error) => {
      const message = `Failed to parse activity args for activity ${this.info.activityType}: ${error.message}`;
      throw common.ApplicationFailure.fromError(error, { message, nonRetryable: false });
    });
  }

  onCancel(listener: () => void): void {
    this.#listener = listener;
  }

  cancel(cancellation: Cancellation): void {
    this.cancellation = cancellation;
    this.#listener?.();
  }

  heartbeat(details: Payload): void {
    this.#latest = details;
    const send = async (): Promise<void> => {
      // Large details that have been replaced meanwhile are not worth a write.
      if (details !== this.#latest && this.#server.large?.needOf([details])) return;
      this.#core.heartbeat({
        taskToken: this.info.taskToken,
        details: await this.#server.seal([await this.fit(details)]),
      });
    };
    // A beat that comes after the worker has ended is of no use to anybody.
    this.beats = Promise.resolve(this.beats)
      .then(send)
      .catch(() => {});
  }

  async fit(details: Payload): Promise<Payload> {
    const { large } = this.#server;
    if (!large?.needOf([details]) || !markOfTask(this.info, this.headers, large.service)) return details;
    if (!this.#stored || !isDeepStrictEqual(this.#stored.details, details))
      this.#stored = {
        details,
        reference: (await large.store([details], 'needed', holderOfTask(this.info), true))[0]!,
      };
    return this.#stored.reference;
  }
}

/** What the SDK reports for an activity that has thrown. */
async function resultOfError(
  error: unknown,
  cancellation: Cancellation | undefined,
  converter: LoadedDataConverter,
): Promise<Result> {
  const { ApplicationFailure, CancelledFailure, CompleteAsyncError, ensureApplicationFailure } = common;
  const failed = async (failure: Error): Promise<Result> => ({
    failed: { failure: await encodeErrorToFailure(converter, failure) },
  });
  if (error instanceof CompleteAsyncError) return { willCompleteAsync: {} };
  if (!cancellation || !(error instanceof CancelledFailure)) return failed(ensureApplicationFailure(error));
  if (cancellation.details?.reset) return failed(new ApplicationFailure('Activity reset', 'ActivityReset'));
  if (cancellation.details?.paused) return failed(new ApplicationFailure('Activity paused', 'ActivityPause'));
  return { cancelled: { failure: { ...(await encodeErrorToFailure(converter, error)), stackTrace: undefined } } };
}

function infoOf(
  start: Start,
  taskToken: Uint8Array,
  base64TaskToken: string,
  taskQueue: string,
  namespace: string,
): Info {
  const { workflowId, runId } = start.workflowExecution ?? {};
  const inWorkflow = Boolean(workflowId);
  return {
    taskToken,
    base64TaskToken,
    taskQueue,
    activityId: start.activityId!,
    activityType: start.activityType!,
    activityNamespace: namespace,
    namespace: start.workflowNamespace || namespace,
    attempt: start.attempt!,
    isLocal: start.isLocal!,
    inWorkflow,
    workflowExecution: inWorkflow ? { workflowId: workflowId!, runId: runId! } : undefined,
    workflowType: inWorkflow ? start.workflowType! : undefined,
    workflowNamespace: inWorkflow ? start.workflowNamespace! : undefined,
    activityRunId: inWorkflow ? undefined : start.runId!,
    scheduledTimestampMs: optionalTsToMs(start.scheduledTime)!,
    currentAttemptScheduledTimestampMs: optionalTsToMs(start.currentAttemptScheduledTime)!,
    startToCloseTimeoutMs: optionalTsToMs(start.startToCloseTimeout)!,
    scheduleToCloseTimeoutMs: optionalTsToMs(start.scheduleToCloseTimeout)!,
    heartbeatTimeoutMs: optionalTsToMs(start.heartbeatTimeout),
    heartbeatDetails: start.heartbeatDetails?.[0],
    priority: common.decodePriority(start.priority),
    retryPolicy: common.decompileRetryPolicy(start.retryPolicy),
  };
}

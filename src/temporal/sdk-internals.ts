// What Riser relies on in Temporal's SDK beyond its stable, public API: the seam between a worker and its sandbox, one
// undocumented option, and the experimental `internals` interceptors. The other sdk-*.ts files have the rest.
// test/temporal/sdk-internals.test.ts or test/plugins/adopted.test.ts fails when an upgrade moves any of it.
//
// Workflow bundles include this file for the interceptors, so it imports only types.
import type { Payload, PayloadCodec } from '@temporalio/common';
import type { coresdk, google } from '@temporalio/proto';
import type { CompiledWorkerOptions, Logger, Worker } from '@temporalio/worker';
import type { WorkflowBundleWithSourceMapAndFilename, WorkflowCreator } from '@temporalio/worker/internal';
import type { Workflow, WorkflowCreateOptions } from '@temporalio/worker/lib/workflow/interface';
import type * as ThreadedVm from '@temporalio/worker/lib/workflow/threaded-vm';
import type * as CodecRunner from '@temporalio/worker/lib/workflow-codec-runner';
import type { SinkCall, WorkflowInfo, WorkflowInterceptors } from '@temporalio/workflow';

function nodeRequire(): NodeJS.Require {
  return process.getBuiltinModule('node:module').createRequire(import.meta.url);
}

// The time limit

/** How long the SDK lets workflow code run without yielding. */
export const TIME_LIMIT_MS = 5000;

/**
 * Worker options that lift that limit. The SDK enforces it by terminating the script. If that happens after an `await`,
 * in a sandbox that has used a `CancellationScope`, Node finds its stack of async contexts corrupted and ends the process.
 * The limit is on wall time, so correct code in a paused process meets it too. It must be off in the host's own process.
 */
export const NO_TIME_LIMIT: object = { isolateExecutionTimeout: 2 ** 32 - 1 };

// The seam between a worker and its sandbox. The values that cross it can be sent to another process.

export interface SandboxSetup {
  readonly workflowBundle: WorkflowBundleWithSourceMapAndFilename;
  readonly isolateExecutionTimeoutMs: number;
  readonly registeredActivityNames: Set<string>;
}

/** One turn of a run: what has happened since the last turn, for its code to react to. */
export interface Activation {
  readonly runId: string;
  readonly workflowType: string;
  /** Set on the first activation after a worker has taken the run into its cache. */
  readonly creation: WorkflowCreateOptions | undefined;
  readonly body: coresdk.workflow_activation.IWorkflowActivation;
}

export interface ActivationResult {
  readonly completion: coresdk.workflow_completion.IWorkflowActivationCompletion;
  readonly sinkCalls: SinkCall[];
}

/** Runs the workflow code of one worker, and keeps the state of each run until it is evicted. */
export interface Sandbox {
  activate(activation: Activation): Promise<ActivationResult>;
  evict(runId: string): Promise<void>;
}

/** Fails the workflow task. The worker then evicts the run, and Temporal offers the task again. */
export function failedActivation({ runId }: Activation, message: string, stackTrace?: string): ActivationResult {
  return { completion: { runId, failed: { failure: { message, stackTrace } } }, sinkCalls: [] };
}

export type Activate = (body: Activation['body']) => Promise<ActivationResult['completion']>;

/** Called for each run that a worker takes into its cache. What it gives gets the run's activations, one at a time. */
export type RunWrapper = (info: WorkflowInfo, activate: Activate) => Activate;

/** A `Worker` class that runs workflow code in the sandbox that `open` gives. The caller disposes of the sandbox. */
export function workerClassWith(open: (setup: SandboxSetup) => Promise<Sandbox>, wrap?: RunWrapper): typeof Worker {
  const sdk = nodeRequire()('@temporalio/worker') as { Worker: typeof Worker };
  return class extends sdk.Worker {
    protected static override async createWorkflowCreator(
      workflowBundle: WorkflowBundleWithSourceMapAndFilename,
      { isolateExecutionTimeoutMs, activities }: CompiledWorkerOptions,
    ): Promise<WorkflowCreator> {
      const registeredActivityNames = new Set(activities.keys());
      const sandbox = await open({ workflowBundle, isolateExecutionTimeoutMs, registeredActivityNames });
      return { createWorkflow: async (options) => runIn(sandbox, options, wrap), destroy: async () => {} };
    }
  };
}

function runIn(sandbox: Sandbox, options: WorkflowCreateOptions, wrap: RunWrapper | undefined): Workflow {
  const { runId, workflowType } = options.info;
  let creation: WorkflowCreateOptions | undefined = { ...options, info: withoutFunctions(options.info) };
  const sinkCalls: SinkCall[] = [];
  const activate: Activate = async (body) => {
    const result = await sandbox.activate({ runId, workflowType, creation, body });
    creation = undefined;
    for (const call of result.sinkCalls) sinkCalls.push(call);
    return result.completion;
  };
  return {
    activate: wrap?.(options.info, activate) ?? activate,
    getAndResetSinkCalls: async () => sinkCalls.splice(0),
    dispose: () => sandbox.evict(runId),
  };
}

/** Applies a codec to one run, as a worker does to all. */
export function withCodec(codec: PayloadCodec, { namespace, workflowId }: WorkflowInfo, activate: Activate): Activate {
  const { WorkflowCodecRunner } = nodeRequire()('@temporalio/worker/lib/workflow-codec-runner') as typeof CodecRunner;
  const runner = new WorkflowCodecRunner([codec], { type: 'workflow', namespace, workflowId });
  return async (body) => runner.encodeCompletion(await activate(await runner.decodeActivation(body)));
}

/** What a run's first activation tells. A change to `start` is a change to the activation. */
export interface RunBeginning {
  readonly start: coresdk.workflow_activation.IInitializeWorkflow;
  readonly isReplaying: boolean;
  /** On a replay, the patches that the first task has recorded. */
  readonly patches: readonly string[];
  /** It comes from `continueAsNew` or a retry, and not from a cron schedule or a client. */
  readonly continuesOpenRun: boolean;
}

const CRON_SCHEDULE: number = 3;

export function beginningIn({ jobs, isReplaying }: Activation['body']): RunBeginning | undefined {
  const start = jobs?.[0]?.initializeWorkflow;
  if (!start) return undefined;
  const patches = jobs.flatMap(({ notifyHasPatch }) => notifyHasPatch?.patchId ?? []);
  const continuesOpenRun = Boolean(start.continuedFromExecutionRunId) && start.continuedInitiator !== CRON_SCHEDULE;
  return { start, isReplaying: isReplaying ?? false, patches, continuesOpenRun };
}

/** As if the code had first of all called `deprecatePatch`. */
export function addDeprecatedPatch({ successful }: ActivationResult['completion'], patchId: string): void {
  if (successful)
    successful.commands = [{ setPatchMarker: { patchId, deprecated: true } }, ...(successful.commands ?? [])];
}

export type ScheduleCommand = coresdk.workflow_commands.IScheduleActivity;

/** May change the command with which a run schedules an activity. Its payloads are not sealed yet. */
export type ScheduleRewriter = (run: WorkflowInfo, command: ScheduleCommand, summary?: Payload | null) => Promise<void>;

/**
 * The core compares only an activity's id and type with the history, so a replay needs no rewriting, and it starts an
 * activity eagerly only if the command's queue is the worker's own.
 */
export function rewritingSchedules(rewrite: ScheduleRewriter): RunWrapper {
  return (run, activate) => async (activation) => {
    const completion = await activate(activation);
    const commands = (!activation.isReplaying && completion.successful?.commands) || [];
    const rewritten = commands.flatMap(({ scheduleActivity: command, userMetadata }) =>
      command ? rewrite(run, command, userMetadata?.summary) : [],
    );
    if (rewritten.length > 0) await Promise.all(rewritten);
    return completion;
  };
}

/** Stands between a worker's codecs and its sandbox, outside the wrappers so far. Call it before the worker runs. */
export function wrapRuns(worker: Worker, wrap: RunWrapper): void {
  wrapCachedRuns(worker, (info, run) => ({ ...run, activate: wrap(info, run.activate) }));
}

/** A run in a worker's cache. The worker disposes of it when its core evicts it. */
export interface CachedRun {
  readonly activate: Activate;
  readonly dispose: () => Promise<void>;
}

/** `wrapRuns`, for a wrapper that must know when a run leaves. */
export function wrapCachedRuns(worker: Worker, wrap: (info: WorkflowInfo, run: CachedRun) => CachedRun): void {
  const creator = Reflect.get(worker, 'workflowCreator') as WorkflowCreator;
  const create = creator.createWorkflow.bind(creator);
  creator.createWorkflow = async (options) => {
    const run = await create(options);
    return Object.assign(run, wrap(options.info, { activate: run.activate.bind(run), dispose: run.dispose.bind(run) }));
  };
}

/** The arguments, results, signals and updates in an activation. */
export function payloadsGivenBy({ jobs }: Activation['body']): Payload[] {
  return (jobs ?? []).flatMap(
    (job) =>
      job.initializeWorkflow?.arguments ??
      (job.signalWorkflow ?? job.doUpdate)?.input ??
      (job.resolveActivity ?? job.resolveChildWorkflowExecution)?.result?.completed?.result ??
      [],
  );
}

export function queriesIn({ jobs }: Activation['body']): string[] {
  return (jobs ?? []).flatMap((job) => job.queryWorkflow?.queryType ?? []);
}

/** A command has come from another thread, where its 64-bit numbers have lost their class. */
export function millisecondsIn(duration: google.protobuf.IDuration | null | undefined): number | undefined {
  if (!duration) return undefined;
  const { low = 0, high = 0 } = duration.seconds ?? {};
  return (high * 2 ** 32 + (low >>> 0)) * 1000 + Math.floor((duration.nanos ?? 0) / 1e6);
}

/** The SDK's own sandbox, in a thread of this process. `onThreadError` is called if that thread dies. */
export async function openSdkSandbox(setup: SandboxSetup, onThreadError: (error: unknown) => void): Promise<Sandbox> {
  const { ThreadedVMWorkflowCreator } = nodeRequire()(
    '@temporalio/worker/lib/workflow/threaded-vm',
  ) as typeof ThreadedVm;
  const ignore = (): void => {};
  const logger: Logger = {
    log: ignore,
    trace: ignore,
    debug: ignore,
    info: ignore,
    warn: ignore,
    error: (_, error) => onThreadError(error),
  };
  const creator = await ThreadedVMWorkflowCreator.create({ ...setup, threadPoolSize: 1, reuseV8Context: true, logger });
  const runs = new Map<string, Workflow>();
  return {
    async activate({ runId, creation, body }) {
      if (creation) runs.set(runId, await creator.createWorkflow(creation));
      const run = runs.get(runId) as Workflow;
      const completion = await run.activate(body);
      const calls = await run.getAndResetSinkCalls();
      const sinkCalls = calls.map((call) => ({ ...call, workflowInfo: withoutFunctions(call.workflowInfo) }));
      return { completion, sinkCalls };
    },
    async evict(runId) {
      await runs.get(runId)?.dispose();
      runs.delete(runId);
    },
  };
}

/** Functions cannot be sent to another process. The sandbox sets these two itself, and Riser's sinks use neither. */
function withoutFunctions(info: WorkflowInfo): WorkflowInfo {
  const { now: _now, random: _random, ...flags } = info.unsafe;
  return { ...info, unsafe: flags as WorkflowInfo['unsafe'] };
}

// Interceptors that see a run's activations. These run inside the sandbox.

export type Internals = NonNullable<WorkflowInterceptors['internals']>[number];
export type ClosingOutcome = 'ok' | 'error' | 'cancelled';

type Job = coresdk.workflow_activation.IWorkflowActivationJob;

/** Calls `listener` before the SDK decodes a run's arguments. It may remove them from `args`. */
export function beforeStart(listener: (headers: Record<string, Payload>, args: Payload[]) => void): Internals {
  return {
    activate(input, next) {
      const start = input.activation.jobs?.[0]?.initializeWorkflow;
      if (start) listener(start.headers ?? {}, start.arguments ?? []);
      next(input);
    },
  };
}

/** Keeps updates back until the run's first activity has ended, and delivers them together with its result. */
export function updatesAfterFirstActivity(): Internals {
  let held: Job[] | undefined = [];
  return {
    activate(input, next) {
      const jobs = input.activation.jobs ?? [];
      if (held && jobs.some((job) => job.resolveActivity && !job.resolveActivity.result?.backoff)) {
        input.activation.jobs = [...held, ...jobs];
        held = undefined;
      } else if (held) {
        held.push(...jobs.filter((job) => job.doUpdate));
        input.activation.jobs = jobs.filter((job) => !job.doUpdate);
      }
      next(input);
    },
  };
}

/** Calls `listener` when an activation gives the command that closes the run. `continueAsNew` does not count. */
export function onClose(listener: (outcome: ClosingOutcome) => void): Internals {
  return {
    concludeActivation(input, next) {
      const output = next(input);
      const outcome = output.commands.map(outcomeOf).find(Boolean);
      if (outcome) listener(outcome);
      return output;
    },
  };
}

/**
 * Lets a run that throws `CancelledFailure` end as cancelled, though nobody has asked Temporal to cancel it. The server
 * takes that, and Go's SDK does it, but this one would fail the run.
 */
export function cancelsIf(isMeant: () => boolean): Internals {
  return {
    concludeActivation(input, next) {
      const output = next(input);
      const at = output.commands.findIndex((each) => each.failWorkflowExecution?.failure?.canceledFailureInfo);
      if (at >= 0 && isMeant()) output.commands[at] = { cancelWorkflowExecution: {} };
      return output;
    },
  };
}

function outcomeOf(command: coresdk.workflow_commands.IWorkflowCommand): ClosingOutcome | undefined {
  if (command.completeWorkflowExecution) return 'ok';
  if (command.failWorkflowExecution) return 'error';
  return command.cancelWorkflowExecution ? 'cancelled' : undefined;
}

// Replay

/** The reason in the message of a replay's error, which quotes a whole value of the SDK's Rust core. */
export function replayFailureReason({ message }: Error): string {
  return (/message: "((?:[^"\\]|\\.)*)"/.exec(message)?.[1] ?? message).replace(/^.*?\[TMPRL\d+\] /, '');
}

import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, WorkflowStartOptions } from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import { DEBUG_TIMEOUT_MS, debugging } from '../../common/debugging.ts';
import { CallError, type Failure, FAILURES, type Outcome } from '../../common/failure.ts';
import { MAX_PAYLOAD_BYTES } from '../../common/limits.ts';
import { plainPayload, plainText, readResult } from '../../envelope/payloads.ts';
import type { TraceContext } from '../../envelope/trace.ts';
import type { Activity } from '../../plugins/plugin.ts';
import { fromTemporalFailure } from '../../temporal/failures.ts';
import { withHeaders, withTrace } from '../../temporal/headers.ts';
import { startOf } from '../../temporal/history.ts';
import { partInChildId } from '../../temporal/id-limit.ts';
import { callQueueOf, idPart } from '../../temporal/names.ts';
import { unlessStarted } from '../../temporal/requests.ts';
import { common, type TemporalServer } from '../../temporal/server.ts';
import { AdoptedPayloads } from '../adopted/payloads.ts';
import { inputTooLarge } from '../dispatcher.ts';
import type { Registry } from '../registry.ts';
import type { TemporalLink } from '../temporal-link.ts';
import type { CallPlan } from './call-workflow.ts';
import { encodedForm, envelopeForm } from './forms.ts';
import { resultOfCall } from './moves.ts';

export interface DurableRequest {
  readonly input: Uint8Array;
  /** For each attempt. By default the activity's `startToClose`. */
  readonly timeoutMs?: number;
  /** A repeat with the same key and input gets the first call's result. With another input it is refused. */
  readonly key?: string;
  /** From 1, which goes first, to 5. By default the activity's. */
  readonly priority?: number;
  readonly metadata?: Record<string, string>;
  readonly trace?: TraceContext;
}

/** Waits for the result of a call that has started. */
type Wait = () => Promise<Payload | undefined>;

interface Started {
  readonly wait: Wait;
  /** Set when the id was taken: reads the input of the call that took it, if Temporal still has that. */
  readonly firstArguments?: () => Promise<Payload[] | undefined>;
}

/** `undone` is the JSON list of the ids of the calls that the earlier runs have undone. */
export type RerunMemo = { readonly undone?: Payload };

const UNDO = '/undo';

/** Two waits for a result that fail within this time belong to one outage, and a caller sits out one no longer. */
const OUTAGE_MS = 60_000;
const RETRY_MS = 500;

/** Calls activities through Temporal, with retries. A call that has started goes on whether or not anybody waits. */
export class DurableCalls {
  readonly #link: TemporalLink;
  readonly #registry: Registry;
  readonly #service: string;
  readonly #pending = new Set<Promise<Outcome>>();

  constructor(link: TemporalLink, registry: Registry, service: string) {
    this.#link = link;
    this.#registry = registry;
    this.#service = service;
  }

  /** `signal` ends the waiting, not the call. */
  run(activity: Activity, request: DurableRequest, signal?: AbortSignal): Promise<Outcome> {
    return this.#counted(this.#run(activity, request, signal));
  }

  /** Starts a workflow, unless a run with its id is open or has succeeded, and waits for the run with that id. */
  runWorkflow(type: string, options: WorkflowStartOptions, signal?: AbortSignal): Promise<Outcome> {
    return this.#counted(this.#follow((server) => startOrRerun(server, type, options), signal));
  }

  /** Waits for a run that somebody has started. A stopping host does not wait for this. */
  awaitWorkflow(id: string, signal?: AbortSignal): Promise<Outcome> {
    return this.#follow(({ client }) => Promise.resolve(resultOf(client, id)), signal);
  }

  /** Resolves when nobody is waiting for a result. */
  async idle(): Promise<void> {
    await Promise.allSettled(this.#pending);
  }

  #counted(outcome: Promise<Outcome>): Promise<Outcome> {
    this.#pending.add(outcome);
    return outcome.finally(() => this.#pending.delete(outcome));
  }

  async #run(activity: Activity, request: DurableRequest, signal: AbortSignal | undefined): Promise<Outcome> {
    if (!this.#link.capabilities) await this.#link.tried;
    const { capabilities } = this.#link;
    if (!capabilities) return this.#link.failure;
    const { input, key = randomUUID(), trace } = request;
    const { standaloneActivities } = capabilities;
    if (input.length > MAX_PAYLOAD_BYTES) return inputTooLarge(input.length, MAX_PAYLOAD_BYTES);
    const id = this.#link.server.fitId(`${idPart(this.#service)}/${idPart(activity.name)}/${key}`);
    const timeoutMs = debugging.isAttached ? DEBUG_TIMEOUT_MS : request.timeoutMs;
    const plan = callPlanOf(this.#service, activity, timeoutMs, request.priority);
    const startCall = standaloneActivities ? this.#startActivity : startCallWorkflow;
    const start = activity.contract.kind === 'workflow-activity' ? startExposedWorkflow : startCall;

    const plugin = this.#registry.find(activity.name)?.plugin;
    const [workflowId, activityId] = standaloneActivities ? [undefined, id] : [id, '1'];

    return this.#follow(async (server) => {
      const form = plugin?.descriptor.temporal?.payloadCodec
        ? await encodedForm(new AdoptedPayloads(plugin, server.namespace, workflowId, activityId), activity, input)
        : envelopeForm(this.#service, activity, request, server.payloadLimit);
      const { wait, firstArguments } = await start(
        server,
        id,
        plan,
        form.args.map((each) => withTrace(each, trace)),
      );
      const first = await firstArguments?.();
      if (first && !(await form.isSameAs(first))) return keyReused(`a call of ${activity.name}`, key);
      return () => form.plain(wait());
    }, signal);
  }

  /** Where a workflow makes the call, its worker routes it. */
  readonly #startActivity: StartCall = async (server, id, { activity, options }, args) => {
    const { client } = server;
    const served = this.#registry.find(activity);
    const asked = { priority: {}, ...options, headers: {} };
    const { headers, ...routed } = served ? await this.#link.lanes.route({ served, args }, asked) : asked;
    const start = withHeaders({ ...routed, id, args, idReusePolicy: 'REJECT_DUPLICATE' as const }, headers);
    const handle = client.activity.getHandle<Payload>(id);
    const wait: Wait = () => resultOfCall(server, id);
    if (await unlessStarted(client.activity.start(activity, start))) return { wait };
    return { wait, firstArguments: async () => (await handle.describe({ includeInput: true })).getInput<Payload[]>() };
  };

  async #follow(
    start: (server: TemporalServer) => Promise<Wait | Failure>,
    signal: AbortSignal | undefined,
  ): Promise<Outcome> {
    const { server } = this.#link;
    try {
      const wait = await server.ask(() => start(server));
      return 'code' in wait ? wait : readResult(await this.#outlastOutages(wait, signal));
    } catch (failure) {
      if (server.closing.aborted) return { code: 'stopping', message: 'the host stopped before the result came' };
      return failureOf(failure) ?? server.failureOf(failure);
    }
  }

  async #outlastOutages(wait: Wait, signal: AbortSignal | undefined): Promise<Payload | undefined> {
    const { server } = this.#link;
    for (let failingSince = Infinity; ; await sleep(RETRY_MS)) {
      const askedAt = Date.now();
      try {
        return await server.until([signal], wait);
      } catch (error) {
        failingSince = Date.now() - askedAt > OUTAGE_MS / 2 ? Date.now() : Math.min(failingSince, askedAt);
        const hasLeft = signal?.aborted || server.closing.aborted;
        if (hasLeft || !FAILURES[server.failureOf(error).code].retryable || Date.now() - failingSince > OUTAGE_MS)
          throw error;
      }
    }
  }
}

/** A call with the defaults of the activity's descriptor. */
export function callPlanOf(
  service: string,
  activity: Activity,
  timeoutMs = activity.startToCloseMs,
  priorityKey?: number,
): CallPlan {
  const retry = { maximumAttempts: activity.attempts, maximumInterval: 30_000 };
  const options = { taskQueue: service, startToCloseTimeout: timeoutMs, heartbeatTimeout: activity.heartbeatMs, retry };
  return { activity: activity.name, options: priorityKey ? { ...options, priority: { priorityKey } } : options };
}

/** `owner` is such as `a call of Charge`. */
export function keyReused(owner: string, key?: string): Failure {
  const cause = `the idempotency key ${key === undefined ? '' : `${JSON.stringify(key)} `}belongs to ${owner} with another input`;
  return { code: 'key-reused', message: `${cause}; repeat that input for its result, or give this call a new key` };
}

type StartCall = (server: TemporalServer, id: string, plan: CallPlan, args: Payload[]) => Promise<Started>;

const startCallWorkflow: StartCall = async (server, workflowId, plan, given) => {
  const args = [plainPayload(JSON.stringify(plan)), ...given];
  const taskQueue = callQueueOf(plan.options.taskQueue);
  const { wait, firstArguments } = await startWorkflow(server, 'RiserCall', { workflowId, taskQueue, args });
  return { wait, firstArguments: firstArguments && (async () => (await firstArguments())?.slice(1)) };
};

const startExposedWorkflow: StartCall = (server, workflowId, plan, args) => {
  const { taskQueue, startToCloseTimeout: workflowRunTimeout, retry, priority } = plan.options;
  return startWorkflow(server, plan.activity, { workflowId, taskQueue, args, workflowRunTimeout, retry, priority });
};

async function startWorkflow(server: TemporalServer, type: string, options: WorkflowStartOptions): Promise<Started> {
  const wait = resultOf(server.client, options.workflowId);
  const start = server.client.workflow.start(type, { workflowIdReusePolicy: 'REJECT_DUPLICATE', ...options });
  return (await unlessStarted(start))
    ? { wait }
    : { wait, firstArguments: () => firstArgumentsOf(server, options.workflowId) };
}

async function startOrRerun(server: TemporalServer, type: string, options: WorkflowStartOptions): Promise<Wait> {
  const { wait, firstArguments } = await startWorkflow(server, type, options);
  const wasTaken = firstArguments !== undefined;
  const memo = wasTaken && (await rerunMemoOf(server, options.workflowId));
  if (memo)
    await startWorkflow(server, type, { ...options, memo, workflowIdReusePolicy: 'ALLOW_DUPLICATE_FAILED_ONLY' });
  return wait;
}

/** A run that continues another has arguments of its own, and may outlive the history of the first. */
async function firstArgumentsOf(
  server: TemporalServer,
  workflowId: string,
  runId?: string,
): Promise<Payload[] | undefined> {
  const start = await startOf(server, workflowId, runId);
  if (!runId && start?.continuedExecutionRunId && start.firstExecutionRunId)
    return firstArgumentsOf(server, workflowId, start.firstExecutionRunId);
  return start && server.unseal(start.input?.payloads ?? []);
}

function resultOf(client: Client, workflowId: string): Wait {
  return () => client.workflow.getHandle(workflowId).result() as Promise<Payload>;
}

/** How the call itself ended, if that is what the error tells. */
function failureOf(error: unknown): Failure | undefined {
  if (error instanceof CallError)
    return { code: error.code, message: error.message, violations: error.violations, retryAfterMs: error.retryAfterMs };
  if (error instanceof common.ApplicationFailure) return fromTemporalFailure(error);
  if (error instanceof common.TimeoutFailure)
    return { code: 'deadline', message: `the last attempt timed out (${error.timeoutType})` };
  if (error instanceof common.CancelledFailure)
    return { code: 'cancelled', message: 'the call was cancelled in Temporal' };
  if (error instanceof common.TerminatedFailure)
    return { code: 'run-failed', message: `it was terminated in Temporal: ${error.message}` };
  return error instanceof Error ? failureOf(error.cause) : undefined;
}

/**
 * A hook's call with a key may start its binding again, under the workflow id of a run that has failed. The steps keep
 * their keys, so that what has taken effect is not repeated. But a step that was undone must take effect again.
 *
 * Gives the memo that tells the next run so, or undefined if the last run is open or has succeeded.
 */
async function rerunMemoOf(server: TemporalServer, workflowId: string): Promise<RerunMemo | undefined> {
  const { status, runId, memo } = await server.client.workflow.getHandle(workflowId).describe();
  if (status.name === 'RUNNING' || status.name === 'COMPLETED') return undefined;
  const { events } = await server.client.workflow.getHandle(workflowId, runId).fetchHistory();
  const completed = (events ?? []).map((event) => {
    const scheduledAt = event.activityTaskCompletedEventAttributes?.scheduledEventId;
    if (scheduledAt) return events?.[Number(scheduledAt) - 1]?.activityTaskScheduledEventAttributes?.activityId;
    const child = event.childWorkflowExecutionCompletedEventAttributes?.workflowExecution?.workflowId;
    return child && partInChildId(workflowId, child);
  });
  const earlier = JSON.parse(plainText((memo as RerunMemo | undefined)?.undone) ?? '[]') as string[];
  const undone = [...earlier, ...completed.flatMap((id) => (id?.endsWith(UNDO) ? id.slice(0, -UNDO.length) : []))];
  return undone.length > 0 ? { undone: plainPayload(JSON.stringify(undone)) } : {};
}

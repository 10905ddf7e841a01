import { EventEmitter, once } from 'node:events';
import { defaultPayloadConverter, msToTs } from '@temporalio/common';
import proto from '@temporalio/proto';
import { type Encoding, envelopeConverter, textInside } from '../baselines/envelope.ts';
import type { Queue } from '../support/server.ts';
import { checkAnswer, type Workload } from '../workloads/workload.ts';
import { runCallers } from './callers.ts';
import { serveGrpc, type GrpcCall, type GrpcServer } from './grpc-server.ts';
import type { Load, LoadResult } from './load.ts';

const api = proto.temporal.api.workflowservice.v1;

const QUEUE = 'bench';
const STALL_LIMIT_MS = 60_000;

/** What a real server says of itself, less the features that need more of a server than this is. */
const FIXED_ANSWERS: Record<string, Uint8Array> = {
  GetSystemInfo: api.GetSystemInfoResponse.encode({
    serverVersion: '1.31.0',
    capabilities: { internalErrorDifferentiation: true, activityFailureIncludeHeartbeat: true },
  }).finish(),
  DescribeNamespace: api.DescribeNamespaceResponse.encode({
    namespaceInfo: {
      name: 'default',
      state: proto.temporal.api.enums.v1.NamespaceState.NAMESPACE_STATE_REGISTERED,
      capabilities: { standaloneActivities: true, pollerAutoscaling: true },
    },
  }).finish(),
  // The standard health service's SERVING.
  Check: Uint8Array.of(0x08, 1),
};

interface Task {
  id: string;
  /** The part of the poll's answer that is the same for every task of a workload. */
  template: Uint8Array;
  resolve(result: Buffer): void;
  reject(error: Error): void;
}

/**
 * Stands in for Temporal's poll and respond calls, for one worker. The real server is slower than either worker, so
 * it would hide their difference. This one stores nothing and retries nothing: a failed task fails the benchmark.
 */
export class StandIn {
  readonly #polls: GrpcCall[] = [];
  readonly #waiting: Task[] = [];
  readonly #running = new Map<string, Task>();
  readonly #events = new EventEmitter();
  #server!: GrpcServer;
  #taskCount = 0;

  static async start(): Promise<StandIn> {
    const standIn = new StandIn();
    standIn.#server = await serveGrpc((call) => standIn.#handle(call));
    return standIn;
  }

  get queue(): Queue {
    return { address: this.#server.address, name: QUEUE };
  }

  async polled(): Promise<void> {
    if (this.#polls.length === 0) await once(this.#events, 'poll', { signal: AbortSignal.timeout(STALL_LIMIT_MS) });
  }

  /** One result is checked against the workload, and all others are held to its bytes. */
  async load(workload: Workload, load: Load, encoding: Encoding = 'envelope'): Promise<LoadResult> {
    const template = taskTemplate(workload, encoding);
    const stalled = setTimeout(() => this.#abandonTasks(), load.seconds * 1000 + STALL_LIMIT_MS);
    try {
      const first = await this.#execute(template);
      checkAnswer(workload, encoding === 'plain' ? first.toString() : textInside({ data: first }));
      return await runCallers(load, async () => {
        if (!first.equals(await this.#execute(template))) throw new Error('A task had the wrong result.');
      });
    } finally {
      clearTimeout(stalled);
    }
  }

  [Symbol.dispose](): void {
    this.#server[Symbol.dispose]();
  }

  #execute(template: Uint8Array): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ id: String(++this.#taskCount), template, resolve, reject });
      this.#match();
    });
  }

  #handle(call: GrpcCall): void {
    if (call.method === 'PollActivityTaskQueue') {
      this.#polls.push(call);
      this.#events.emit('poll');
      return this.#match();
    }
    // Any other long poll stays open, as on a server that has no such task.
    if (call.method.startsWith('Poll')) return;
    call.answer(FIXED_ANSWERS[call.method] ?? new Uint8Array());

    if (call.method === 'RespondActivityTaskCompleted') {
      const { taskToken, result } = api.RespondActivityTaskCompletedRequest.decode(call.message());
      this.#finish(taskToken)?.resolve(Buffer.from(result?.payloads?.[0]?.data ?? []));
    } else if (call.method === 'RespondActivityTaskFailed') {
      const { taskToken, failure } = api.RespondActivityTaskFailedRequest.decode(call.message());
      this.#finish(taskToken)?.reject(new Error(`A task failed: ${failure?.message}`));
    }
  }

  #match(): void {
    while (this.#waiting.length > 0 && this.#polls.length > 0) {
      const poll = this.#polls.shift() as GrpcCall;
      if (!poll.isOpen()) continue;
      const task = this.#waiting.shift() as Task;
      this.#running.set(task.id, task);
      poll.answer(taskIdentity(task.id), task.template);
    }
  }

  #finish(taskToken: Uint8Array): Task | undefined {
    const id = Buffer.from(taskToken).toString();
    const task = this.#running.get(id);
    this.#running.delete(id);
    return task;
  }

  #abandonTasks(): void {
    const error = new Error(
      `The worker left ${this.#waiting.length} tasks untaken and ${this.#running.size} unanswered.`,
    );
    for (const task of [...this.#waiting, ...this.#running.values()]) task.reject(error);
  }
}

function taskTemplate({ activity, input }: Workload, encoding: Encoding): Uint8Array {
  const converter = encoding === 'plain' ? defaultPayloadConverter : envelopeConverter('ActivityCall');
  return api.PollActivityTaskQueueResponse.encode({
    workflowNamespace: 'default',
    workflowType: { name: 'Bench' },
    workflowExecution: { workflowId: 'bench', runId: '00000000-0000-4000-8000-000000000000' },
    activityType: { name: activity },
    input: { payloads: [converter.toPayload(input)] },
    attempt: 1,
    startToCloseTimeout: msToTs('30s'),
    scheduleToCloseTimeout: msToTs(0),
    heartbeatTimeout: msToTs(0),
    retryPolicy: { initialInterval: msToTs('1s'), backoffCoefficient: 2, maximumAttempts: 3 },
  }).finish();
}

function taskIdentity(id: string): Uint8Array {
  const now = msToTs(Date.now());
  return api.PollActivityTaskQueueResponse.encode({
    taskToken: Buffer.from(id),
    activityId: id,
    scheduledTime: now,
    currentAttemptScheduledTime: now,
    startedTime: now,
  }).finish();
}

import { Context, type Info } from '@temporalio/activity';
import type { Payload } from '@temporalio/common';
import type { Failure } from '../../common/failure.ts';
import { formatBytes } from '../../common/quantities.ts';
import { joinPayloads, payloadFromText, payloadText } from '../../envelope/payload-text.ts';
import {
  isEnvelope,
  mayQuoteIntegers,
  plainPayload,
  readCall,
  resultSize,
  writeResult,
} from '../../envelope/payloads.ts';
import { nearerTrace, traceInHeader } from '../../temporal/headers.ts';
import type { Capabilities } from '../../temporal/server.ts';
import { type Task, type TaskHandler, taskOf } from '../../temporal/tasks.ts';
import { type RunningWorker, startWorker } from '../../temporal/workers.ts';
import type { Registry, Served } from '../registry.ts';
import type { Admission } from './admission.ts';
import { WANTS_REPORTS } from './attempt-end.ts';
import { serveTask, type TaskCall, type TaskParts } from './attempt.ts';
import { CallKeys } from './call-keys.ts';

const PRIVATE: Failure = {
  code: 'forbidden',
  message: 'the activity is private: only a workflow of this host may call it',
};

const UNSEALED: Failure = {
  code: 'forbidden',
  message: "the activity's codec cannot hide this caller's payloads; give the host a key for sealing",
};

interface ActivityParts extends TaskParts {
  readonly registry: Registry;
}

export interface WorkerParts extends Omit<ActivityParts, 'slots'> {
  readonly admission: Admission;
}

/** The worker that takes a host's activity tasks. */
export function startActivityWorker(parts: WorkerParts, { payloadLimit }: Capabilities): Promise<RunningWorker> {
  const { service, server } = parts;
  const slots = parts.admission.slotsFor(service);
  return startWorker(server, {
    taskQueue: service,
    onTask: taskHandler({ ...parts, slots }, payloadLimit),
    ...slots.workerOptions(),
    // The host decides when a stop cancels handlers.
    shutdownGraceTime: '1 day',
  });
}

/** The `default` activity of the worker for plugins' workflows, by which their local activities reach handlers. */
export function localActivity(
  parts: Omit<ActivityParts, 'slots' | 'keeperFor'>,
  payloadLimit = Infinity,
): (...args: Payload[]) => Promise<Payload> {
  const handle = taskHandler({ ...parts, slots: undefined, keeperFor: () => undefined }, payloadLimit);
  return (...args) => handle(taskOf(Context.current()), args);
}

/** It receives every type, so names can change without a new worker. */
export function taskHandler(parts: ActivityParts, payloadLimit: number): TaskHandler {
  const { server, registry, dispatcher, keeperFor } = parts;
  const keys = new CallKeys(server);

  return async (task, args) => {
    const { info } = task;
    const adopted = registry.find(info.activityType) ?? registry.find('default');
    if (adopted?.activity.contract.calling && !isEnvelope(args[0])) {
      const call = adoptedCall(adopted, task, args);
      return payloadFromText(
        await serveTask(
          parts,
          task,
          () => info.activityType,
          async () => call,
        ),
      );
    }
    const keep = keeperFor(info);
    const argument = readArgument(args);
    const encoding = 'code' in argument ? 'json/plain' : argument.encoding;
    const excessOf = ({ length }: Uint8Array): Failure | undefined =>
      tooLarge(length, resultSize(encoding, length), payloadLimit);

    const output = await serveTask(
      parts,
      task,
      () => info.activityType,
      async () => {
        const key = await keys.keyOf(task).catch((error: unknown) => server.failureOf(error));
        if (typeof key !== 'string') return key;
        const served = registry.find(info.activityType);
        if (!served) return { ...dispatcher.unknown(info.activityType), hasNoDetail: mayHaveCodec(registry, args) };
        if ('code' in argument) return argument;
        const { payload: input, binding, step, metadata, trace } = argument.call;
        if (served.activity.contract.private && (binding !== '' || !info.inWorkflow)) return PRIVATE;
        if (served.plugin.descriptor.temporal?.payloadCodec && !server.isSealing) return UNSEALED;

        recordWait(served, info);
        const header = traceInHeader(task.headers);
        const quotesIntegers = mayQuoteIntegers(args[0]);
        return {
          served,
          input,
          origin: { key, binding, step, metadata, trace: nearerTrace(header, trace), quotesIntegers },
          isReported: Boolean(args[0]?.metadata?.[WANTS_REPORTS]) && info.inWorkflow,
          task: { info, header },
          checkOutput: keep ? undefined : excessOf,
        };
      },
    );
    return keep && excessOf(output) ? plainPayload(await keep(output)) : writeResult(encoding, output);
  };
}

/** The thread gets the payloads as they came. As on a plain worker, an activity named `default` takes every unknown type. */
function adoptedCall(served: Served, task: Task, args: Payload[]): TaskCall {
  const { info } = task;
  const header = traceInHeader(task.headers);
  const headers = Object.entries(task.headers).map(([name, payload]) => [name, payloadText(payload)] as const);
  const key = info.workflowExecution ? `${info.workflowExecution.workflowId}/${info.activityId}` : info.activityId;
  recordWait(served, info);
  const origin = { key, trace: header, headers: Object.fromEntries(headers) };
  return { served, input: joinPayloads(args), origin, isReported: false, task: { info, header } };
}

/** Whether the caller may be an adopted worker's, with a codec. That plugin may be refused, or on another host. */
function mayHaveCodec({ running }: Registry, args: Payload[]): boolean {
  if (isEnvelope(args[0])) return false;
  return 'code' in readArgument(args) || running.some(({ descriptor }) => descriptor.temporal?.payloadCodec);
}

function recordWait({ plugin }: Served, { currentAttemptScheduledTimestampMs }: Info): void {
  plugin.metrics.waits.temporal.record(Math.max(0, Date.now() - currentAttemptScheduledTimestampMs) / 1000);
}

export function readArgument(args: Payload[]): ReturnType<typeof readCall> | Failure {
  if (args.length > 1) return { code: 'bad-input', message: `an activity takes one argument, not ${args.length}` };
  try {
    return readCall(args[0]);
  } catch (error) {
    return { code: 'bad-input', message: `the argument is unreadable: ${(error as Error).message}` };
  }
}

/** Left to the server, such a result would look like a time-out, and the handler would run again. */
export function tooLarge(outputSize: number, sentSize: number, limit: number): Failure | undefined {
  if (sentSize <= limit) return undefined;
  const sizes = `${formatBytes(outputSize)} (${formatBytes(sentSize)} as a payload)`;
  const message = `the output is ${sizes}, over Temporal's limit of ${formatBytes(limit)}; return a reference to it`;
  return { code: 'output-too-large', message };
}

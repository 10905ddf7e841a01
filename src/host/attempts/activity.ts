import { Context, type Info } from '@temporalio/activity';
import type { Payload } from '@temporalio/common';
import type { Failure } from '../../common/failure.ts';
import { joinPayloads, payloadFromText, payloadText } from '../../envelope/payload-text.ts';
import { isEnvelope, mayQuoteIntegers, readCall, resultSize, writeResult } from '../../envelope/payloads.ts';
import { isReference } from '../../envelope/references.ts';
import { nearerTrace, traceInHeader } from '../../temporal/headers.ts';
import { holderOfTask, markOfTask, STORE_HEADER } from '../../temporal/payloads/marks.ts';
import { noticeIn } from '../../temporal/payloads/noticing.ts';
import { type Task, type TaskHandler, taskOf } from '../../temporal/tasks.ts';
import { type RunningWorker, startWorker } from '../../temporal/workers.ts';
import type { Registry, Served } from '../registry.ts';
import type { Admission } from './admission.ts';
import { WANTS_REPORTS } from './attempt-end.ts';
import { serveTask, type TaskCall, type TaskParts } from './attempt.ts';
import { CallKeys } from './call-keys.ts';
import { retrieveArguments, TaskAnswer, tooLarge } from './stored-payloads.ts';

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
export function startActivityWorker(parts: WorkerParts): Promise<RunningWorker> {
  const { service, server } = parts;
  const slots = parts.admission.slotsFor(service);
  return startWorker(server, {
    taskQueue: service,
    onTask: taskHandler({ ...parts, slots }),
    ...slots.workerOptions(),
    // The host decides when a stop cancels handlers.
    shutdownGraceTime: '1 day',
  });
}

/** The `default` activity of the worker for plugins' workflows, by which their local activities reach handlers. */
export function localActivity(parts: Omit<ActivityParts, 'slots'>): (...args: Payload[]) => Promise<Payload> {
  const handle = taskHandler({ ...parts, slots: undefined });
  return (...args) => handle(taskOf(Context.current()), args);
}

/** It receives every type, so names can change without a new worker. */
export function taskHandler(parts: ActivityParts): TaskHandler {
  const keys = new CallKeys(parts.server);
  const serveStored: TaskHandler = async (task, given) => {
    noticeIn(parts.server.large!.files, given, holderOfTask(task.info));
    const { args, slots } = await retrieveArguments(parts.server, parts.slots, task, given);
    if (Array.isArray(args)) return serve({ ...parts, slots }, keys, task, args);
    const failure = {
      ...args,
      hasNoDetail: Boolean(parts.registry.find(task.info.activityType)?.plugin.descriptor.temporal?.payloadCodec),
    };
    return serveTask(
      { ...parts, slots },
      task,
      () => task.info.activityType,
      async () => failure,
    ) as Promise<never>;
  };
  return (task, args) => (args.some(isReference) ? serveStored(task, args) : serve(parts, keys, task, args));
}

async function serve(parts: ActivityParts, keys: CallKeys, task: Task, args: Payload[]): Promise<Payload> {
  const { server, registry, dispatcher } = parts;
  const { info } = task;
  const adopted = registry.find(info.activityType) ?? registry.find('default');
  const isAdopted = adopted?.activity.contract.calling && !isEnvelope(args[0]);
  const argument = isAdopted ? undefined : readArgument(args);
  const encoding = argument && !('code' in argument) ? argument.encoding : 'json/plain';
  const answer = new TaskAnswer(server, task, isAdopted ? payloadFromText : (output) => writeResult(encoding, output));
  const { keepLarge } = answer;
  // An envelope is searched once it is open, which spares decoding it twice.
  const { files } = server.large!;
  const holder = holderOfTask(info);
  if (argument && !('code' in argument)) files.notice(argument.call.payload, holder);
  else noticeIn(files, args, holder);

  const output = await serveTask(
    parts,
    task,
    () => info.activityType,
    async () => {
      if (!argument) return { ...adoptedCall(adopted!, task, args), keepLarge };
      const key = await keys.keyOf(task).catch((error: unknown) => server.failureOf(error));
      if (typeof key !== 'string') return key;
      const served = registry.find(info.activityType);
      if (!served) {
        const hasNoDetail = !isEnvelope(args[0]) && ('code' in argument || mayHaveCodec(registry));
        return { ...dispatcher.unknown(info.activityType), hasNoDetail };
      }
      if ('code' in argument) return argument;
      const { payload: input, binding, step, metadata, trace } = argument.call;
      if (served.activity.contract.private && (binding !== '' || !info.inWorkflow)) return PRIVATE;
      if (served.plugin.descriptor.temporal?.payloadCodec && !server.isSealing) return UNSEALED;

      recordWait(served, info);
      const header = traceInHeader(task.headers);
      const quotesIntegers = mayQuoteIntegers(args[0]);
      const isInline = !info.isLocal && !markOfTask(info, task.headers, parts.service);
      return {
        served,
        input,
        origin: { key, binding, step, metadata, trace: nearerTrace(header, trace), quotesIntegers },
        isReported: Boolean(args[0]?.metadata?.[WANTS_REPORTS]) && info.inWorkflow,
        task: { info, header },
        // Refused here, it counts as a failure of the call.
        checkOutput: isInline
          ? ({ length }) => tooLarge(length, resultSize(encoding, length), server.payloadLimit)
          : undefined,
        keepLarge,
      };
    },
  );
  const result = answer.for(output);
  if (isAdopted) noticeIn(files, result, holder);
  else files.notice(output, holder);
  return result;
}

/** The thread gets the payloads as they came. As on a plain worker, an activity named `default` takes every unknown type. */
function adoptedCall(served: Served, task: Task, args: Payload[]): TaskCall {
  const { info } = task;
  const header = traceInHeader(task.headers);
  const headers = Object.entries(task.headers).flatMap(([name, payload]) =>
    name === STORE_HEADER ? [] : [[name, payloadText(payload)] as const],
  );
  const key = info.workflowExecution ? `${info.workflowExecution.workflowId}/${info.activityId}` : info.activityId;
  recordWait(served, info);
  const origin = { key, trace: header, headers: Object.fromEntries(headers) };
  return { served, input: joinPayloads(args), origin, isReported: false, task: { info, header } };
}

/** Whether the caller may be an adopted worker's, with a codec. That plugin may be refused, or on another host. */
function mayHaveCodec({ running }: Registry): boolean {
  return running.some(({ descriptor }) => descriptor.temporal?.payloadCodec);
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

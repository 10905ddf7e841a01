// Marks the requests of a host's client, and stores what they cannot hold. It sends only to the service's own runs.
import type { Headers } from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import { CallError } from '../../common/failure.ts';
import type { Holder } from '../../store/files.ts';
import { isAlreadyStarted } from '../connection.ts';
import type { Interceptors } from '../headers.ts';
import { MAX_STORED_BYTES } from './driver.ts';
import type { LargePayloads, Need } from './large-payloads.ts';
import { hasIdOfFlows, isOfFlows, markHeader, STORE_HEADER } from './marks.ts';
import { noticeIn } from './noticing.ts';
import { dataBytesOf, excessFailure } from './sizes.ts';

type Arguments = readonly unknown[] | undefined;

interface Message {
  readonly args: unknown[];
  readonly workflowExecution: { readonly workflowId: string };
}

export function storingInterceptors(large: LargePayloads): Interceptors {
  const mark = markHeader(large.service, { isEarly: false });
  const marked = <Input extends { headers: Headers }>(input: Input): Input => ({
    ...input,
    headers: { ...input.headers, [STORE_HEADER]: mark },
  });
  const sendMessage = <Input extends Message, Output>(
    input: Input,
    next: (input: Input) => Promise<Output>,
  ): Promise<Output> => {
    const { workflowId } = input.workflowExecution;
    const need = large.needOf(payloadsOf(input.args), hasIdOfFlows(workflowId, large.service));
    if (!need) return next(input);
    return large
      .queueOfRun(workflowId)
      .then((queue = large.service) => forWorkflow(large, payloadsOf(input.args), need, workflowId, queue))
      .then((args) => next({ ...input, args }));
  };

  // A sender that repeats a delivery or a key must not fill the store with copies.
  const discardIfRepeat =
    (args: Arguments, sent: readonly Payload[], holder: Holder) =>
    async (error: Error): Promise<never> => {
      const written = sent.filter((each) => !args?.includes(each));
      if (isAlreadyStarted(error)) await large.discard(written, holder);
      throw error;
    };

  return {
    activity: [
      {
        start(input, next) {
          const { args, id, taskQueue } = input.options;
          noticeIn(large.files, args, { kind: 'activity', id });
          if (!large.needOf(payloadsOf(args))) return next(marked(input));
          return large.queueForReference(taskQueue, input.activityType).then(async (queue) => {
            const sent = await sendable(
              large,
              payloadsOf(args),
              'needed',
              { kind: 'activity', id },
              queue !== undefined,
            );
            return next(
              marked({ ...input, options: { ...input.options, args: sent, taskQueue: queue ?? taskQueue } }),
            ).catch(discardIfRepeat(args, sent, { kind: 'activity', id }));
          });
        },
      },
    ],
    workflow: [
      {
        startWithDetails(input, next) {
          const { args, workflowId, taskQueue } = input.options;
          noticeIn(large.files, args, { kind: 'workflow', id: workflowId });
          const need = large.needOf(payloadsOf(args), isOfFlows(input.workflowType));
          if (!need) return next(marked(input));
          return forWorkflow(large, payloadsOf(args), need, workflowId, taskQueue).then((sent) =>
            next(marked({ ...input, options: { ...input.options, args: sent } })).catch(
              discardIfRepeat(args, sent, { kind: 'workflow', id: workflowId }),
            ),
          );
        },
        signal: sendMessage,
        startUpdate: (input, next) => sendMessage(marked(input), next),
        query: (input, next) => sendMessage(marked(input), next),
      },
    ],
  };
}

/** What to send in place of arguments that are for a workflow on `queue`. Rejects with a `CallError`. */
export async function forWorkflow(
  large: LargePayloads,
  args: readonly Payload[],
  need: Need,
  workflowId: string,
  queue: string,
): Promise<Payload[]> {
  return sendable(large, args, need, { kind: 'workflow', id: workflowId }, await large.reachesWorkflow(queue));
}

async function sendable(
  large: LargePayloads,
  args: readonly Payload[],
  need: Need,
  holder: Holder,
  mayRefer: boolean,
): Promise<Payload[]> {
  const limit = mayRefer ? MAX_STORED_BYTES : large.limit;
  if (large.bytesOf(args) > limit) throw new CallError(excessFailure('the input', { bytes: dataBytesOf(args), limit }));
  return mayRefer ? large.store(args, need, holder, false) : [...args];
}

/** Under the host's converter, every value is a payload. */
function payloadsOf(args: Arguments = []): readonly Payload[] {
  return args as readonly Payload[];
}

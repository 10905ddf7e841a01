// The input of a task that came as a reference, and the output that has to go back as one.
import type { Payload } from '@temporalio/common';
import type { Failure, Outcome } from '../../common/failure.ts';
import { formatBytes } from '../../common/quantities.ts';
import { within } from '../../common/timers.ts';
import { isBadReference, sizeBehind } from '../../envelope/references.ts';
import { holderOfTask, markOfTask } from '../../temporal/payloads/marks.ts';
import { MAX_STORED_BYTES } from '../../temporal/payloads/driver.ts';
import { EARLY_BYTES } from '../../temporal/payloads/sizes.ts';
import type { TemporalServer } from '../../temporal/server.ts';
import type { Task } from '../../temporal/tasks.ts';
import { termsIn } from '../limits/terms.ts';
import type { PollingSlots } from './admission.ts';
import { beatInterval, beatUnchanged } from './heartbeats.ts';

/** A store that takes longer than this may be down, and the task then no longer keeps its worker from polling. */
const HOLDS_POLLS_MS = 500;

/** How long an output waits for a store that fails, if its attempt has the time. */
const PATIENCE_MS = 60_000;

interface Retrieved {
  readonly args: Payload[] | Failure;
  /** Undefined once they have been told of the task. */
  readonly slots: PollingSlots | undefined;
}

export async function retrieveArguments(
  server: TemporalServer,
  slots: PollingSlots | undefined,
  task: Task,
  given: Payload[],
): Promise<Retrieved> {
  const { heartbeatTimeoutMs } = task.info;
  const mustBeat = heartbeatTimeoutMs && !termsIn(task.headers);
  const beats = mustBeat ? setInterval(() => beatUnchanged(task), beatInterval(heartbeatTimeoutMs)) : undefined;
  const bytes = given.reduce((sum, each) => sum + sizeBehind(each), 0);
  const release = slots?.admission.bytes.take(Math.min(Math.max(bytes, 0), MAX_STORED_BYTES));
  let isRead = false;
  const reading = server
    .unseal(given)
    .then((args) => unreadableIn(args) ?? args)
    .catch((error: unknown) => server.failureOf(error))
    .finally(() => (isRead = true));
  await within(HOLDS_POLLS_MS, reading);
  const isSlow = !isRead;
  if (isSlow) slots?.taskArrived(undefined, 0);
  const args = await reading;
  clearInterval(beats);
  release?.();
  return { args, slots: isSlow ? undefined : slots };
}

function unreadableIn(args: Payload[]): Failure | undefined {
  const reason = args.find(isBadReference)?.data;
  return reason
    ? { code: 'bad-input', message: `the argument is unreadable: ${Buffer.from(reason).toString()}` }
    : undefined;
}

/** Whether an output of this length may have to be stored or refused. Base64 makes it a third longer. */
export function isLargeOutput({ payloadLimit }: TemporalServer, length: number): boolean {
  return length >= Math.min(EARLY_BYTES, payloadLimit) / 2;
}

/** Turns the output of one task into what its caller is given. */
export class TaskAnswer {
  readonly #server: TemporalServer;
  readonly #task: Task;
  readonly #resultOf: (output: Uint8Array) => Payload;
  #kept: Payload | undefined;

  constructor(server: TemporalServer, task: Task, resultOf: (output: Uint8Array) => Payload) {
    this.#server = server;
    this.#task = task;
    this.#resultOf = resultOf;
  }

  /** As `TaskCall.keepLarge`. */
  readonly keepLarge = async (output: Uint8Array, deadline: number): Promise<Outcome> => {
    const result = this.#resultOf(output);
    // An adopted worker's output is its payload as text, which is the longer of the two.
    const length = Math.min(output.length, result.data?.length ?? 0);
    const given = await answerFor(this.#server, this.#task, result, length, deadline);
    if ('code' in given) return given;
    this.#kept = given;
    return output;
  };

  for(output: Uint8Array): Payload {
    return this.#kept ?? this.#resultOf(output);
  }
}

/**
 * What the task's caller is given for a result: the result, a reference to it, or a failure. Left to the server, one that
 * is too large would look like a time-out, and the handler would run again.
 */
async function answerFor(
  server: TemporalServer,
  { info, headers }: Task,
  result: Payload,
  outputLength: number,
  deadline: number,
): Promise<Payload | Failure> {
  const large = server.large!;
  // The worker stores the results of local activities.
  if (info.isLocal) return result;
  const mark = markOfTask(info, headers, large.service);
  const need = mark && large.needOf([result], mark.isEarly);
  // The next task of an adopted worker's run may go to a plain worker on the same queue.
  const isOwnWorkflow = !info.inWorkflow || info.workflowType!.startsWith('Riser');
  if (!need || !(isOwnWorkflow || (await large.reachesWorkflow(large.service))))
    return tooLarge(outputLength, large.bytesOf([result]), large.limit) ?? result;
  return large
    .keep(result, need, holderOfTask(info), Math.min(deadline, Date.now() + PATIENCE_MS))
    .catch((error: unknown) => server.failureOf(error));
}

/** For a caller that cannot read the store. */
export function tooLarge(outputSize: number, sentSize: number, limit: number): Failure | undefined {
  if (sentSize <= limit) return undefined;
  const sizes = `${formatBytes(outputSize)} (${formatBytes(sentSize)} as a payload)`;
  const remedy = "the caller cannot read this service's store, so return less";
  return {
    code: 'output-too-large',
    message: `the output is ${sizes}, over Temporal's limit of ${formatBytes(limit)}; ${remedy}`,
  };
}

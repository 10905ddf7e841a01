// Puts a declared workflow behind its contract.
//
// The argument is taken out of the first activation before the SDK reads it, and goes to the host as it came. While the
// host decodes it, the workflow has set no handlers yet. The SDK keeps signals until it has, but rejects updates, so
// those are held back here and delivered with the host's answer.
import { type Payload, RawValue, rawValueTypeInfo } from '@temporalio/common';
import {
  type ActivateInput,
  ActivityFailure,
  ApplicationFailure,
  ChildWorkflowFailure,
  isCancellation,
  TemporalFailure,
  workflowInfo,
  type WorkflowInterceptors,
} from '@temporalio/workflow';
import type { Encoding } from '../../envelope/payloads.ts';
import type { Schema } from '../../schema/contract.ts';
import { withGettersRead } from '../../schema/prepare-input.ts';
import { isNonRetryable } from '../author/errors.ts';
import { payloadConverter } from './converter.ts';
import { askHost, type ReadInput, STEPS } from './host-steps.ts';

type Jobs = NonNullable<ActivateInput['activation']['jobs']>;

/** A run that continues another answers the first one's caller. */
const ENCODING_HEADER = 'riser-encoding';

export function contractedRun(outputSchema: Schema | undefined): WorkflowInterceptors {
  let argument: Payload | undefined;
  let encoding: Encoding = 'json/plain';
  let heldUpdates: Jobs | undefined = [];

  function prepare(jobs: Jobs): Jobs {
    const start = jobs[0]?.initializeWorkflow;
    if (start) argument = start.arguments?.splice(0)[0] ?? undefined;
    if (!heldUpdates) return jobs;
    if (jobs.some((job) => job.resolveActivity && !job.resolveActivity.result?.backoff)) {
      const all = [...heldUpdates, ...jobs];
      heldUpdates = undefined;
      return all;
    }
    heldUpdates.push(...jobs.filter((job) => job.doUpdate));
    return jobs.filter((job) => !job.doUpdate);
  }

  async function readInput(continued: Payload | undefined): Promise<unknown> {
    const read = await askHost<ReadInput>(STEPS.readInput, argument ? [RawValue.fromPayload(argument)] : []);
    encoding = continued ? payloadConverter.fromPayload(continued) : read.encoding;
    return 'input' in read ? read.input : payloadConverter.fromPayload(argument as Payload);
  }

  async function writeOutput(output: unknown): Promise<RawValue> {
    const written = asPayload(outputSchema, output);
    const result = await askHost<RawValue>(STEPS.writeOutput, [encoding, written], { outputType: rawValueTypeInfo });
    return result.payload.data?.length ? result : written;
  }

  return {
    internals: [
      {
        activate(input, next) {
          input.activation.jobs = prepare(input.activation.jobs ?? []);
          next(input);
        },
      },
    ],
    inbound: [
      {
        async execute(input, next) {
          return writeOutput(await next({ ...input, args: [await readInput(input.headers[ENCODING_HEADER])] }));
        },
      },
    ],
    outbound: [
      {
        continueAsNew: (input, next) =>
          next({ ...input, headers: { ...input.headers, [ENCODING_HEADER]: payloadConverter.toPayload(encoding) } }),
      },
    ],
  };
}

function asPayload(schema: Schema | undefined, output: unknown = {}): RawValue {
  try {
    return new RawValue(withGettersRead(schema, output), payloadConverter);
  } catch (error) {
    throw ApplicationFailure.nonRetryable(
      `the output is not JSON: ${(error as Error).message}`,
      'backplane.NonRetryable',
    );
  }
}

// Temporal retries a run unless the outermost of its failures says not to. It does not look inside the failure of an
// activity or a child, and knows nothing of `nonRetryable(error)`.

const NON_RETRYABLE = 'backplane.NonRetryable';

/** A final error ends the run for good, as it ends a call, whoever has started the run. */
export const FINAL_ERRORS: WorkflowInterceptors = {
  inbound: [
    {
      execute: (input, next) => next(input).catch(rethrow),
      handleSignal: (input, next) => next(input).catch(rethrow),
    },
  ],
};

function rethrow(error: Error): never {
  if (!(error instanceof TemporalFailure)) {
    if (!isNonRetryable(error)) throw error;
    throw Object.assign(ApplicationFailure.nonRetryable(error.message, NON_RETRYABLE), { stack: error.stack });
  }
  // A run that would not be retried keeps the chain of failures that Temporal's own clients expect.
  if (!workflowInfo().retryPolicy || isCancellation(error) || !isFinal(error)) throw error;
  const origin = originOf(error);
  const { type, details, nonRetryable } = origin instanceof ApplicationFailure ? origin : { type: NON_RETRYABLE };
  if (origin === error && nonRetryable) throw error;
  const failure = ApplicationFailure.create({
    message: origin.message,
    type: type ?? undefined,
    nonRetryable: true,
    // The details of a retryable failure hold a code that would tell the caller to try again.
    details: (nonRetryable && details) || undefined,
    cause: origin,
  });
  throw Object.assign(failure, { stack: '' });
}

function isFinal(error: Error): boolean {
  if (isNonRetryable(error)) return true;
  if (isOfCall(error)) return error.retryState === 'NON_RETRYABLE_FAILURE' || (!!error.cause && isFinal(error.cause));
  if (!(error instanceof ApplicationFailure)) return false;
  return !!error.nonRetryable || !!workflowInfo().retryPolicy?.nonRetryableErrorTypes?.includes(error.type ?? '');
}

/** What the activity or the child itself failed with. */
function originOf(error: Error): Error {
  return isOfCall(error) && error.cause ? originOf(error.cause) : error;
}

function isOfCall(error: Error): error is ActivityFailure | ChildWorkflowFailure {
  return error instanceof ActivityFailure || error instanceof ChildWorkflowFailure;
}

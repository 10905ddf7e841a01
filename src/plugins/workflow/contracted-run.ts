// Puts a declared workflow behind its contract.
//
// The argument is taken out of the first activation before the SDK reads it, and goes to the host as it came. While the
// host decodes it, the workflow has set no handlers yet. The SDK keeps signals until it has, but rejects updates, so
// those are held back here and delivered with the host's answer.
import { type Payload, RawValue, rawValueTypeInfo } from '@temporalio/common';
import {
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
import { beforeStart, updatesAfterFirstActivity } from '../../temporal/sdk-internals.ts';
import { isNonRetryable } from '../author/errors.ts';
import { payloadConverter } from './converter.ts';
import { askHost, type ReadInput, STEPS } from './host-steps.ts';

/** Carries the caller's encoding over `continueAsNew`, since the last run's result goes to the first run's caller. */
const ENCODING_HEADER = 'riser-encoding';
const NON_RETRYABLE = 'backplane.NonRetryable';

export function contractedRun(outputSchema: Schema | undefined): WorkflowInterceptors {
  let argument: Payload | undefined;
  let encoding: Encoding = 'json/plain';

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
    internals: [beforeStart((_, args) => ([argument] = args.splice(0))), updatesAfterFirstActivity()],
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
    throw ApplicationFailure.nonRetryable(`the output is not JSON: ${(error as Error).message}`, NON_RETRYABLE);
  }
}

/**
 * Makes a final error end the run for good, as it ends a call, whoever has started the run. Temporal retries a run unless
 * its outermost failure says not to: it ignores the failure of an activity or a child inside, and `nonRetryable(error)`.
 */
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

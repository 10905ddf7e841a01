// Temporal retries a run unless the outermost of its failures says not to. It does not look inside the failure of an
// activity or a child, and knows nothing of `nonRetryable(error)`.
import {
  ActivityFailure,
  ApplicationFailure,
  ChildWorkflowFailure,
  isCancellation,
  TemporalFailure,
  workflowInfo,
  type WorkflowInterceptors,
} from '@temporalio/workflow';
import { isNonRetryable } from '../author/errors.ts';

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

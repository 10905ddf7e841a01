// Converts between Riser's `Failure` and Temporal's `ApplicationFailure`.
import type { ApplicationFailure, Duration, Payload, RetryPolicy } from '@temporalio/common';
import { msToNumber } from '@temporalio/common/time';
import { backoffMs } from '../common/backoff.ts';
import { type ApplicationError, type Failure, type FailureCode, FAILURES, isFailureCode } from '../common/failure.ts';
import { findUpstream } from '../common/upstream.ts';
import { plainPayload, plainText } from '../envelope/payloads.ts';
import { common } from './server.ts';

interface FailedAttempt {
  readonly service: string;
  readonly activity: string;
  readonly attempt: number;
  readonly retryPolicy?: RetryPolicy;
}

const HOST_TYPES: Partial<Record<FailureCode, string>> = {
  deadline: 'backplane.Timeout',
  'plugin-crashed': 'backplane.Panic',
  'plugin-unavailable': 'riser.PluginUnavailable',
  'not-understood': 'riser.NotUnderstood',
  'unknown-activity': 'riser.UnknownActivity',
  starting: 'riser.Starting',
  stopping: 'riser.Stopping',
};

/**
 * A failure as the platform's callers expect it on Temporal. It has no cause, because their console shows the deepest
 * message of a chain. Its first detail carries the code and the violations to callers that know Riser, and a second
 * one the upstream's answer, if there is one.
 */
export function toTemporalFailure(failure: Failure, attempt: FailedAttempt): ApplicationFailure {
  const error = failure.application ? fromApplicationError(failure.application) : fromHostFailure(failure, attempt);
  error.stack = failure.stack ?? '';
  // The SDK sends this in place of converting the error.
  error.failure = failure.encoded;
  return error;
}

/** The reverse of `toTemporalFailure`, for a caller that waited for the activity. */
export function fromTemporalFailure(error: ApplicationFailure): Failure {
  const { code, violations, retryAfterMs } = detailOf(error);
  const fallback = error.nonRetryable ? 'non-retryable' : 'handler-error';
  const upstream = findUpstream(error, upstreamDetailIn);
  return { code: isFailureCode(code) ? code : fallback, message: error.message, violations, retryAfterMs, upstream };
}

function fromHostFailure(failure: Failure, attempt: FailedAttempt): ApplicationFailure {
  const { code, violations, retryAfterMs, isRefused, upstream } = failure;
  // Another host on the queue may have an activity that this one lacks.
  const retryable = FAILURES[code].retryable || code === 'unknown-activity';
  const stage = code === 'bad-input' ? `activity ${attempt.activity}: decode: ` : '';
  const type = retryable ? (HOST_TYPES[code] ?? (retryAfterMs ? '' : failure.type)) : 'backplane.NonRetryable';
  const own = {
    code,
    violations,
    isRefused,
    retryAfterMs,
    type: [type, 'Error'].includes(failure.type) ? undefined : failure.type,
  };
  const details = [own, ...(upstream ? [{ upstream }] : [])];
  return common.ApplicationFailure.create({
    message: `${attempt.service}.${attempt.activity}: ${stage}${failure.message}`,
    type,
    nonRetryable: !retryable,
    nextRetryDelay: retryAfterMs ? Math.ceil(Math.max(retryAfterMs, policyDelayMs(attempt))) : undefined,
    details: failure.hasNoDetail ? [] : details.map((detail) => plainPayload(JSON.stringify(detail))),
  });
}

/** Temporal replaces the caller's back-off with `nextRetryDelay` even when that is shorter, so it is worked out here. */
export function policyDelayMs({ attempt, retryPolicy = {} }: Pick<FailedAttempt, 'attempt' | 'retryPolicy'>): number {
  const initialMs = msToNumber(retryPolicy.initialInterval ?? 1000);
  const maxMs = msToNumber(retryPolicy.maximumInterval ?? 0) || initialMs * 100;
  return backoffMs({ initialMs, maxMs, backoff: retryPolicy.backoffCoefficient }, attempt);
}

function fromApplicationError({ details, cause, nextRetryDelay, ...fields }: ApplicationError): ApplicationFailure {
  const error = common.ApplicationFailure.create({
    ...fields,
    nextRetryDelay: nextRetryDelay as Duration | undefined,
    details: details?.map((detail) => plainPayload(JSON.stringify(detail))),
    cause: cause && fromApplicationError(cause),
  });
  error.stack = '';
  return error;
}

function detailOf(error: ApplicationFailure): { code?: unknown } & Pick<Failure, 'violations' | 'retryAfterMs'> {
  const text = plainText(error.details?.[0] as Payload | undefined);
  return text?.startsWith('{"code":') ? (JSON.parse(text) as ReturnType<typeof detailOf>) : {};
}

function upstreamDetailIn(payload: unknown): unknown {
  const text = plainText(payload as Payload);
  return text?.startsWith('{"upstream":') ? JSON.parse(text) : undefined;
}

// Reads why a call failed out of Temporal's error, as an unrecorded run reads it out of the host's own failure.
import { ApplicationFailure, type Payload, TimeoutFailure } from '@temporalio/workflow';
import { type Failure, isFailureCode } from '../../../common/failure.ts';
import { isObject } from '../../../common/json.ts';
import { findUpstream } from '../../../common/upstream.ts';
import { type Reason, reasonOf } from '../../interpreter/environment.ts';
import { fromPayload } from './protocol.ts';

/** What a host puts before its handler's message. */
const CALLEE = /^.*?\..+?: (?:activity .+?: decode: )?/;

export function reasonIn(error: unknown): Reason | undefined {
  let cause = error;
  while (cause instanceof Error && !(cause instanceof ApplicationFailure || cause instanceof TimeoutFailure))
    cause = cause.cause;
  if (cause instanceof TimeoutFailure) return reasonOf({ code: 'deadline', message: cause.message });
  if (!(cause instanceof ApplicationFailure)) return undefined;
  const upstream = findUpstream(error, (detail) => jsonIn(detail as Payload));
  const details = (cause.details ?? []).map((detail) => valueIn(detail as Payload));
  const { code, type, violations } = Object(details[0]) as Partial<Failure>;
  if (isFailureCode(code)) {
    const thrown = type ?? (code === 'handler-error' ? (cause.type ?? undefined) : undefined);
    return reasonOf({ code, type: thrown, message: cause.message.replace(CALLEE, ''), violations, upstream });
  }
  const application = { message: cause.message, type: cause.type ?? undefined, details };
  return reasonOf({
    code: cause.nonRetryable ? 'non-retryable' : 'handler-error',
    ...application,
    application,
    upstream,
  });
}

export function jsonIn(payload: Payload | undefined): Record<string, unknown> | undefined {
  const value = valueIn(payload);
  return isObject(value) ? value : undefined;
}

/** Null for a payload that is no JSON. */
function valueIn(payload: Payload | undefined): unknown {
  try {
    return fromPayload(payload!);
  } catch {
    return null;
  }
}

import { Metadata, status, type StatusObject } from '@grpc/grpc-js';
import { FAILURES, type Failure, type FailureCode } from '../../envelope/failure.ts';
import { encode, protoTime } from '../../host/platform/wire.ts';

/** The message travels twice in the trailers, which clients and proxies keep small. */
const MAX_MESSAGE_BYTES = 1024;

/** No handler has run, and the code alone tells the platform what to do. */
const REFUSALS: Partial<Record<FailureCode, status>> = {
  'bad-request': status.INVALID_ARGUMENT,
  unauthorized: status.PERMISSION_DENIED,
  'unknown-activity': status.NOT_FOUND,
  starting: status.UNAVAILABLE,
};

const INTERRUPTIONS: Partial<Record<FailureCode, status>> = {
  deadline: status.DEADLINE_EXCEEDED,
  cancelled: status.CANCELLED,
};

/** A failure as the platform's direct runtime reads it. `activity` is the full name. */
export function statusOf(failure: Failure, activity: string): Partial<StatusObject> {
  const details = Buffer.from(messageOf(failure, activity)).toString('utf8', 0, MAX_MESSAGE_BYTES);
  const refusal = REFUSALS[failure.code];
  if (refusal !== undefined) return { code: refusal, details };

  const { retryable } = FAILURES[failure.code];
  const code = retryable ? (INTERRUPTIONS[failure.code] ?? status.UNAVAILABLE) : status.FAILED_PRECONDITION;
  const retryableType = failure.code === 'plugin-crashed' ? 'backplane.Panic' : '';
  const value = encode('backplane.v1.CallFailure', {
    type: retryable ? retryableType : 'backplane.NonRetryable',
    retryable,
    retryAfter: failure.retryAfterMs ? protoTime(failure.retryAfterMs) : undefined,
  });
  const detail = { type_url: 'type.googleapis.com/backplane.v1.CallFailure', value };
  const metadata = new Metadata();
  metadata.set('grpc-status-details-bin', encode('grpc.Status', { code, message: details, details: [detail] }));
  return { code, details, metadata };
}

function messageOf({ code, message }: Failure, activity: string): string {
  if (code === 'bad-input') return `activity ${activity.split('.').at(-1)}: decode: ${message}`;
  return code === 'plugin-crashed' ? `${activity}: panic: ${message}` : message;
}

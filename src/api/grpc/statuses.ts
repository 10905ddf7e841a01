import { FAILURES, type Failure, type FailureCode } from '../../envelope/failure.ts';
import { encode, protoTime } from '../../host/platform/wire.ts';

export const CODES = {
  cancelled: 1,
  invalidArgument: 3,
  deadlineExceeded: 4,
  notFound: 5,
  permissionDenied: 7,
  failedPrecondition: 9,
  unimplemented: 12,
  unavailable: 14,
} as const;

/** How a gRPC call fails. */
export interface Status {
  readonly code: number;
  readonly message: string;
  /** A `google.rpc.Status`. */
  readonly details?: Buffer;
}

/** The message travels twice in the trailers, which clients and proxies keep small. */
const MAX_MESSAGE_BYTES = 1024;

/** No handler has run, and the code alone tells the platform what to do. */
const REFUSALS: Partial<Record<FailureCode, number>> = {
  'bad-request': CODES.invalidArgument,
  unauthorized: CODES.permissionDenied,
  'unknown-activity': CODES.notFound,
  starting: CODES.unavailable,
};

const INTERRUPTIONS: Partial<Record<FailureCode, number>> = {
  deadline: CODES.deadlineExceeded,
  cancelled: CODES.cancelled,
};

/** A failure as the platform's direct runtime reads it. `activity` is the full name. */
export function statusOf(failure: Failure, activity: string): Status {
  const message = Buffer.from(messageOf(failure, activity)).toString('utf8', 0, MAX_MESSAGE_BYTES);
  const refusal = REFUSALS[failure.code];
  if (refusal !== undefined) return { code: refusal, message };

  const { retryable } = FAILURES[failure.code];
  const code = retryable ? (INTERRUPTIONS[failure.code] ?? CODES.unavailable) : CODES.failedPrecondition;
  const retryableType = failure.code === 'plugin-crashed' ? 'backplane.Panic' : '';
  const value = encode('backplane.v1.CallFailure', {
    type: retryable ? retryableType : 'backplane.NonRetryable',
    retryable,
    retryAfter: failure.retryAfterMs ? protoTime(failure.retryAfterMs) : undefined,
  });
  const detail = { type_url: 'type.googleapis.com/backplane.v1.CallFailure', value };
  return { code, message, details: encode('grpc.Status', { code, message, details: [detail] }) };
}

function messageOf({ code, message }: Failure, activity: string): string {
  if (code === 'bad-input') return `activity ${activity.split('.').at(-1)}: decode: ${message}`;
  return code === 'plugin-crashed' ? `${activity}: panic: ${message}` : message;
}

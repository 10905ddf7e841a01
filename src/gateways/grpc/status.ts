import { fromBinary } from '@bufbuild/protobuf';
import { AnySchema, durationMs, DurationSchema } from '@bufbuild/protobuf/wkt';
import { type Metadata, type ServiceError, status } from '@grpc/grpc-js';
import { nonRetryable, retryAfter } from '../../plugins/author/index.ts';
import { maxAnswerBytes } from '../relay/config.ts';
import { answerTooLarge } from '../relay/failures.ts';
import type { GrpcConfig } from './config.ts';
import { valuesAt } from './fields.ts';

/** The same request may succeed later. Every other code is final. */
const RETRYABLE: ReadonlySet<status> = new Set([
  status.CANCELLED,
  status.UNKNOWN,
  status.DEADLINE_EXCEEDED,
  status.RESOURCE_EXHAUSTED,
  status.ABORTED,
  status.INTERNAL,
  status.UNAVAILABLE,
]);

/** The field numbers of google.rpc.Status's details and of RetryInfo's delay. */
const DETAILS = 3;
const RETRY_DELAY = 1;

export function errorOf(method: string, { code, details, metadata }: ServiceError, config: GrpcConfig): Error {
  if (code === status.RESOURCE_EXHAUSTED && isOwnLimit(details, config)) return answerTooLarge(config);
  const error = new Error(`${method} answered ${status[code]}: ${details}`);
  return RETRYABLE.has(code) ? retryAfter(error, waitOf(metadata)) : nonRetryable(error);
}

/** The library's words for a message over `grpc.max_receive_message_length`, plain or compressed. */
function isOwnLimit(details: string, config: GrpcConfig): boolean {
  return (
    /^Received message (?:larger than max|that decompresses)/.test(details) &&
    details.includes(String(maxAnswerBytes(config)))
  );
}

function waitOf(trailers: Metadata): number {
  const [pushback] = trailers.get('grpc-retry-pushback-ms');
  if (pushback !== undefined) return Number(pushback);
  try {
    const details = trailers.get('grpc-status-details-bin').flatMap((bytes) => valuesAt(bytes as Buffer, [DETAILS]));
    const info = details
      .map((bytes) => fromBinary(AnySchema, bytes))
      .find(({ typeUrl }) => typeUrl.endsWith('/google.rpc.RetryInfo'));
    const [delay] = info ? valuesAt(info.value, [RETRY_DELAY]) : [];
    return delay ? durationMs(fromBinary(DurationSchema, delay)) : 0;
  } catch {
    // Details that cannot be read leave the status as it is.
    return 0;
  }
}

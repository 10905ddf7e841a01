import {
  type DescMethod,
  fromBinary,
  fromJson,
  type JsonValue,
  type Registry,
  toBinary,
  toJsonString,
} from '@bufbuild/protobuf';
import { AnySchema, durationMs, DurationSchema } from '@bufbuild/protobuf/wkt';
import { type Client, type Metadata, type ServiceError, status } from '@grpc/grpc-js';
import { quoteLongNumbers } from '../../common/exact-json.ts';
import { type Context, nonRetryable, retryAfter } from '../../plugins/author/index.ts';
import { answerTooLarge, finalError, keyHeader } from '../relay/calls.ts';
import { maxAnswerBytes } from '../relay/catalogue.ts';
import { asIs, type GrpcConfig, metadataOf } from './channel.ts';
import { valuesAt } from './descriptors.ts';

/** From the input's JSON text to the output's. `registry` has the types that an `Any` may hold. */
export async function callMethod(
  client: Client,
  method: DescMethod,
  registry: Registry,
  input: string,
  ctx: Context<GrpcConfig>,
): Promise<string> {
  const request = convert('the input', () => {
    // protojson reads a number from text too, and that way every digit arrives.
    const json = JSON.parse(quoteLongNumbers(input, '')) as JsonValue;
    return toBinary(method.input, fromJson(method.input, json, { registry }));
  });
  const answer = await unary(client, `${method.parent.typeName}/${method.name}`, Buffer.from(request), ctx);
  return convert('the answer', () => toJsonString(method.output, fromBinary(method.output, answer), { registry }));
}

function convert<Result>(subject: string, work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    throw finalError(`${subject} does not fit its message: ${(error as Error).message}`);
  }
}

function unary(
  client: Client,
  name: string,
  request: Buffer,
  { config, info, onAbort }: Context<GrpcConfig>,
): Promise<Buffer> {
  const metadata = metadataOf(config, { ...info.trace, 'idempotency-key': keyHeader(info.key) });
  return new Promise((resolve, reject) => {
    const call = client.makeUnaryRequest(
      `/${name}`,
      asIs,
      asIs,
      request,
      metadata,
      { deadline: info.deadline },
      (error, answer) => {
        if (error) reject(errorOf(name, error, config));
        else resolve(answer as Buffer);
      },
    );
    onAbort(() => call.cancel());
  });
}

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

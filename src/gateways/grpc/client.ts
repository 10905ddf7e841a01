// The gRPC gateway's connection to its upstream, and unary calls on it. Messages pass through here as bytes.
import { fromBinary } from '@bufbuild/protobuf';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { AnySchema, durationMs, DurationSchema } from '@bufbuild/protobuf/wkt';
import { Client, credentials, Metadata, type ServiceError } from '@grpc/grpc-js';
import { FAST_RECONNECT, GRPC_STATUS, grpcStatusName } from '../../common/grpc.ts';
import { type Context, nonRetryable, retryAfter } from '../../plugins/author/index.ts';
import { answerTooLarge, configuredHeaders, keyHeader, maxAnswerBytes, type RelayConfig } from '../relay/calls.ts';

const LOOPBACK = /^(?:localhost|127(?:\.\d+){3}|\[::1\]):/;

/** The same request may succeed later. Every other code is final. */
const RETRYABLE: ReadonlySet<number> = new Set([
  GRPC_STATUS.CANCELLED,
  GRPC_STATUS.UNKNOWN,
  GRPC_STATUS.DEADLINE_EXCEEDED,
  GRPC_STATUS.RESOURCE_EXHAUSTED,
  GRPC_STATUS.ABORTED,
  GRPC_STATUS.INTERNAL,
  GRPC_STATUS.UNAVAILABLE,
]);

/** The field numbers of google.rpc.Status's details and of RetryInfo's delay. */
const DETAILS = 3;
const RETRY_DELAY = 1;

export interface GrpcConfig extends RelayConfig {
  readonly address: string;
  readonly descriptors: readonly string[];
  readonly tls?: boolean;
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
}

/** The serialiser and deserialiser that grpc-js is given. */
export const asIs = (bytes: Buffer): Buffer => bytes;

/** One HTTP/2 connection for all the calls of a thread. Nothing connects until it is used. */
export function openChannel(config: GrpcConfig): Client {
  const { address, ca, cert, key, tls = Boolean(ca ?? cert) || !LOOPBACK.test(address) } = config;
  const [authority, privateKey, certificate] = [ca, key, cert].map((pem) =>
    pem === undefined ? null : Buffer.from(pem),
  );
  const security = tls ? credentials.createSsl(authority, privateKey, certificate) : credentials.createInsecure();
  return new Client(address, security, {
    ...FAST_RECONNECT,
    'grpc.max_receive_message_length': maxAnswerBytes(config),
  });
}

/** The configured headers take precedence. */
export function metadataOf(config: GrpcConfig, headers: Readonly<Record<string, string>> = {}): Metadata {
  const metadata = new Metadata();
  for (const [name, value] of Object.entries({ ...headers, ...configuredHeaders(config) })) {
    metadata.set(name, name.endsWith('-bin') ? Buffer.from(value, 'base64') : value);
  }
  return metadata;
}

export function callUnary(
  client: Client,
  name: string,
  request: Buffer,
  { config, info, onAbort }: Context<GrpcConfig>,
): Promise<Buffer> {
  const metadata = metadataOf(config, { ...info.trace, 'idempotency-key': keyHeader(info.key) });
  const options = { deadline: info.deadline };
  return new Promise((resolve, reject) => {
    const call = client.makeUnaryRequest(`/${name}`, asIs, asIs, request, metadata, options, (error, answer) => {
      if (error) reject(errorOf(name, error, config));
      else resolve(answer as Buffer);
    });
    onAbort(() => call.cancel());
  });
}

function errorOf(method: string, { code, details, metadata }: ServiceError, config: GrpcConfig): Error {
  if (code === GRPC_STATUS.RESOURCE_EXHAUSTED && isOwnLimit(details, config)) return answerTooLarge(config);
  const error = new Error(`${method} answered ${grpcStatusName(code)}: ${details}`);
  return RETRYABLE.has(code) ? retryAfter(error, retryDelayOf(metadata)) : nonRetryable(error);
}

/** Recognises grpc-js's error for a message over `grpc.max_receive_message_length`, plain or compressed. */
function isOwnLimit(details: string, config: GrpcConfig): boolean {
  return (
    /^Received message (?:larger than max|that decompresses)/.test(details) &&
    details.includes(String(maxAnswerBytes(config)))
  );
}

function retryDelayOf(trailers: Metadata): number {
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

/** The bytes, strings or messages that a path of field numbers leads to, in a message for which there is no descriptor. */
export function valuesAt(message: Uint8Array, [wanted, ...deeper]: readonly number[]): Uint8Array[] {
  if (wanted === undefined) return [message];
  const values: Uint8Array[][] = [];
  for (const reader = new BinaryReader(message); reader.pos < reader.len;) {
    const [number, wireType] = reader.tag();
    if (number === wanted && wireType === WireType.LengthDelimited) values.push(valuesAt(reader.bytes(), deeper));
    else reader.skip(wireType, number);
  }
  return values.flat();
}

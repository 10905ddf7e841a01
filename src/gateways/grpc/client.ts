// The gRPC gateway's connection to its upstream, and unary calls on it. Messages pass through here as bytes.
import type { Registry } from '@bufbuild/protobuf';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { Client, connectivityState, credentials, Metadata, type StatusObject } from '@grpc/grpc-js';
import { FAST_RECONNECT, GRPC_STATUS } from '../../common/grpc.ts';
import type { Context } from '../../plugins/author/index.ts';
import { answerTooLarge, configuredHeaders, keyHeader, maxAnswerBytes, type RelayConfig } from '../relay/calls.ts';
import { configuredSecrets } from '../relay/failures.ts';
import { CONNECT_TIMEOUT_MS, unsent } from '../relay/refusals.ts';
import { statusError, statusText } from './status.ts';

const LOOPBACK = /^(?:localhost|127(?:\.\d+){3}|\[::1\]):/;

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
export class Connection {
  client: Client;
  readonly #config: GrpcConfig;
  #opening: Promise<void> | undefined;

  constructor(config: GrpcConfig) {
    this.#config = config;
    this.client = openChannel(config);
  }

  /** `name` is the method's, with its service. `types` are those that the details of a failure may have. */
  async call(name: string, request: Buffer, types: Registry, ctx: Context<GrpcConfig>): Promise<Buffer> {
    if (isPending(this.client.getChannel().getConnectivityState(true))) {
      await (this.#opening ??= this.#open().finally(() => (this.#opening = undefined)));
      ctx.signal.throwIfAborted();
    }
    return callUnary(this.client, name, request, types, ctx);
  }

  /** Waits until the connection has opened or failed. grpc-js would wait for a silent server for as long as the system does. */
  async #open(): Promise<void> {
    const channel = this.client.getChannel();
    const deadline = Date.now() + CONNECT_TIMEOUT_MS;
    for (let state; isPending((state = channel.getConnectivityState(true)));) {
      const isLate = await new Promise((resolve) => channel.watchConnectivityState(state, deadline, resolve));
      if (!isLate) continue;
      this.client.close();
      this.client = openChannel(this.#config);
      throw unsent(new Error(`the connection to ${this.#config.address} did not open in time`));
    }
  }
}

function isPending(state: connectivityState): boolean {
  return state === connectivityState.IDLE || state === connectivityState.CONNECTING;
}

function openChannel(config: GrpcConfig): Client {
  const { address, ca, cert, key, tls = Boolean(ca ?? cert) || !LOOPBACK.test(address) } = config;
  const [authority, privateKey, certificate] = [ca, key, cert].map((pem) =>
    pem === undefined ? null : Buffer.from(pem),
  );
  const security = tls ? credentials.createSsl(authority, privateKey, certificate) : credentials.createInsecure();
  return new Client(address, security, {
    ...FAST_RECONNECT,
    // Or a new channel would take over the silent connection of the one that it replaces.
    'grpc.use_local_subchannel_pool': 1,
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

function callUnary(
  client: Client,
  name: string,
  request: Buffer,
  types: Registry,
  { config, info, onAbort }: Context<GrpcConfig>,
): Promise<Buffer> {
  const metadata = metadataOf(config, { ...info.trace, 'idempotency-key': keyHeader(info.key) });
  const options = { deadline: info.deadline };
  return new Promise((resolve, reject) => {
    let head: Metadata | undefined;
    const call = client.makeUnaryRequest(`/${name}`, asIs, asIs, request, metadata, options, (error, answer) => {
      if (!error) return resolve(answer as Buffer);
      // A call has the channel's target as its peer until it is given to a connection.
      const isUnsent = error.code === GRPC_STATUS.UNAVAILABLE && call.getPeer() === client.getChannel().getTarget();
      if (isUnsent) reject(unsent(new Error(statusText(name, error))));
      else if (isOwnLimit(error, config)) reject(answerTooLarge(config));
      else reject(statusError(error, { method: name, head, types, secrets: configuredSecrets(config) }));
    });
    call.on('metadata', (received: Metadata) => (head = received));
    onAbort(() => call.cancel());
  });
}

/** Recognises grpc-js's error for a message over `grpc.max_receive_message_length`, plain or compressed. */
function isOwnLimit({ code, details }: StatusObject, config: GrpcConfig): boolean {
  return (
    code === GRPC_STATUS.RESOURCE_EXHAUSTED &&
    /^Received message (?:larger than max|that decompresses)/.test(details) &&
    details.includes(String(maxAnswerBytes(config)))
  );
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

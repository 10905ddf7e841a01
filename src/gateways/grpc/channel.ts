import { Client, credentials, Metadata } from '@grpc/grpc-js';
import { configuredHeaders, maxAnswerBytes, type RelayConfig } from '../relay/catalogue.ts';

const LOOPBACK = /^(?:localhost|127(?:\.\d+){3}|\[::1\]):/;

/** Messages are encoded and decoded outside the library. */
export const asIs = (bytes: Buffer): Buffer => bytes;

/** One HTTP/2 connection for all the calls of a thread. Nothing connects until it is used. */
export function openChannel(config: GrpcConfig): Client {
  const { address, ca, cert, key, tls = Boolean(ca ?? cert) || !LOOPBACK.test(address) } = config;
  const [authority, privateKey, certificate] = [ca, key, cert].map((pem) =>
    pem === undefined ? null : Buffer.from(pem),
  );
  return new Client(
    address,
    tls ? credentials.createSsl(authority, privateKey, certificate) : credentials.createInsecure(),
    {
      'grpc.max_receive_message_length': maxAnswerBytes(config),
      // A server that comes back is found within a second, not after minutes of back-off.
      'grpc.initial_reconnect_backoff_ms': 250,
      'grpc.max_reconnect_backoff_ms': 1000,
    },
  );
}

/** The configured headers take precedence. */
export function metadataOf(config: GrpcConfig, headers: Readonly<Record<string, string>> = {}): Metadata {
  const metadata = new Metadata();
  for (const [name, value] of Object.entries({ ...headers, ...configuredHeaders(config) })) {
    metadata.set(name, name.endsWith('-bin') ? Buffer.from(value, 'base64') : value);
  }
  return metadata;
}

export interface GrpcConfig extends RelayConfig {
  readonly address: string;
  readonly descriptors: readonly string[];
  readonly tls?: boolean;
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
}

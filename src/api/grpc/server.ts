import { isIPv6 } from 'node:net';
import { promisify } from 'node:util';
import { Server, ServerCredentials } from '@grpc/grpc-js';
import { type Core, within } from '../../host/core.ts';
import type { GrpcSettings } from '../../host/platform/settings.ts';
import { MAX_PAYLOAD_BYTES } from '../../plugins/limits.ts';
import { checkHandler, watchHandler } from './health.ts';
import { runHandler } from './run.ts';

/** Room for the rest of a call beside its payload. */
const ENVELOPE_BYTES = 64 * 1024;

/** How long the last answers may take to reach their callers when the port closes. */
const LINGER_MS = 2000;

export interface GrpcServer {
  readonly port: number;
  close(): Promise<void>;
}

/** Opens the port of the platform's direct runtime. The handlers read and write their own messages. */
export async function listenGrpc(core: Core, { host, port, secrets }: GrpcSettings): Promise<GrpcServer> {
  const server = new Server({
    'grpc.max_receive_message_length': MAX_PAYLOAD_BYTES + ENVELOPE_BYTES,
    'grpc.enable_channelz': 0,
  });
  server.register('/backplane.v1.ActivityService/Run', runHandler(core, secrets), asItIs, asItIs, 'unary');
  server.register('/grpc.health.v1.Health/Check', checkHandler(core), asItIs, asItIs, 'unary');
  server.register('/grpc.health.v1.Health/Watch', watchHandler(core), asItIs, asItIs, 'serverStream');

  const address = `${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const bind = promisify(server.bindAsync.bind(server));
  return {
    port: await bind(address, ServerCredentials.createInsecure()).catch((error: Error) => {
      throw new Error(`The gRPC port ${address} cannot be opened. Choose another with --grpc-port. ${error.message}`);
    }),
    async close() {
      await within(LINGER_MS, new Promise((resolve) => server.tryShutdown(resolve)));
      server.forceShutdown();
    },
  };
}

function asItIs(bytes: Uint8Array): Buffer {
  return bytes as Buffer;
}

// Opens a client's connection to the Temporal that a host is set to use, in the host or in a plugin's thread.
import { createRequire } from 'node:module';
import type { Connection } from '@temporalio/client';
import { type ClientConnectConfig, loadClientConnectConfig } from '@temporalio/envconfig';
import type { NativeConnectionOptions } from '@temporalio/worker';
import { FAST_RECONNECT, GRPC_STATUS } from '../common/grpc.ts';
import type { TemporalAccess } from '../settings/settings.ts';

/** Required, not imported, for the reason that server.ts gives. */
export const clients = createRequire(import.meta.url)('@temporalio/client') as typeof import('@temporalio/client');

/** As in Temporal's other SDKs. A page of a history is often more than gRPC's default of 4 MB. */
const MAX_RECEIVED_BYTES = 128 * 1024 * 1024;

export interface GrpcError {
  readonly code: number;
  readonly details: string;
}

export interface Target {
  readonly namespace: string;
  readonly options: NativeConnectionOptions & { readonly address: string };
}

export function targetOf(access: TemporalAccess): Target {
  const { connectionOptions, namespace } = loadTemporalConfig(access.env as Record<string, string>);
  const address = access.address || connectionOptions.address || '127.0.0.1:7233';
  return { namespace: access.namespace ?? namespace ?? 'default', options: { ...connectionOptions, address } };
}

/** Nothing connects until something is asked. */
export function lazyConnection({ options }: Target): Connection {
  return clients.Connection.lazy({
    ...options,
    interceptors: [
      clients.makeGrpcRetryInterceptor({
        ...clients.defaultGrpcRetryOptions(),
        retryableDecider: (attempt, status) => attempt < 10 && mayRetry(status) && clients.isRetryableError(status),
      }),
    ],
    channelArgs: { ...FAST_RECONNECT, 'grpc.max_receive_message_length': MAX_RECEIVED_BYTES },
  });
}

/** Temporal's own variables and profile. */
function loadTemporalConfig(overrideEnvVars: Record<string, string>): ClientConnectConfig {
  try {
    return loadClientConnectConfig({ overrideEnvVars });
  } catch (error) {
    // The library throws a TypeError at a file that has no profile. Such a file sets nothing.
    if (error instanceof TypeError) return loadClientConnectConfig({ overrideEnvVars, disableFile: true });
    const file = overrideEnvVars.TEMPORAL_CONFIG_FILE ?? 'temporalio/temporal.toml in your config folder';
    throw new Error(`Temporal's settings cannot be read: ${(error as Error).message}. Check TEMPORAL_* and ${file}.`);
  }
}

/** A server that is down is reported at once. */
function mayRetry(error: GrpcError): boolean {
  return error.code !== GRPC_STATUS.UNAVAILABLE && !isTooLarge(error);
}

/** A message over the size limit has the same status as a busy server. */
export function isTooLarge({ code, details }: GrpcError): boolean {
  return code === GRPC_STATUS.RESOURCE_EXHAUSTED && /larger than max/.test(details);
}

/** Of a workflow or of a standalone activity. */
export function isAlreadyStarted(error: Error): boolean {
  return error.name.endsWith('ExecutionAlreadyStartedError');
}

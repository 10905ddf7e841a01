import { randomUUID } from 'node:crypto';
import { Client, Connection } from '@temporalio/client';
import { defaultFailureConverter } from '@temporalio/common';
import { startPrivateTemporal } from '../../test/support/temporal-server.ts';
import { envelopeConverter } from '../baselines/envelope.ts';
import type { Queue } from './server.ts';

export interface RealTemporal extends AsyncDisposable {
  /** Speaks the envelope, and shares no code with Riser. */
  client: Client;
  newQueue(): Queue;
}

export function newQueue(address: string): Queue {
  return { address, name: `bench-${randomUUID()}` };
}

/** Connects to the real server at `address`, or starts one. */
export async function realTemporal(address?: string, dynamicConfig?: Record<string, unknown>): Promise<RealTemporal> {
  const server = address
    ? { address, close: async () => {} }
    : await startPrivateTemporal({ inMemory: true, dynamicConfig });
  const connection = await Connection.connect({ address: server.address });
  const payloadConverter = envelopeConverter('ActivityCall');
  const dataConverter = { payloadConverter, failureConverter: defaultFailureConverter, payloadCodecs: [] };
  return {
    client: new Client({ connection, dataConverter }),
    newQueue: () => newQueue(server.address),
    async [Symbol.asyncDispose]() {
      await connection.close();
      await server.close();
    },
  };
}

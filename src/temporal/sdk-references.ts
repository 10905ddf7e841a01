// What Riser relies on in the SDK's `ExternalStorage` beyond its public API. sdk-internals.ts has the rest.
import { createRequire } from 'node:module';
import type { ExternalStorage, Payload } from '@temporalio/common';
import type * as NonWorkflow from '@temporalio/common/internal/internal-non-workflow';
import type { Worker } from '@temporalio/worker';
import type { NativeWorkerLike } from '@temporalio/worker/lib/worker';
import { REFERENCE_TYPE } from '../envelope/references.ts';

const sdk = createRequire(import.meta.url)('@temporalio/common/internal/internal-non-workflow') as typeof NonWorkflow;

export function writeReference(driverName: string, claimData: Record<string, string>, sizeBytes: number): Payload {
  return sdk.encodeReferencePayload({ driverName, claim: { claimData }, sizeBytes });
}

/** Undefined if it is malformed. */
export function readReference(payload: Payload): { driverName: string; claimData: Record<string, string> } | undefined {
  try {
    return sdk.decodeReferencePayload(payload);
  } catch {
    return undefined;
  }
}

/**
 * Gives a worker its storage once a poll has brought a reference. With one, the SDK makes an abort signal for every payload
 * of every task, in both directions. Call it before the worker runs.
 */
export function storeOnDemand(worker: Worker, storage: ExternalStorage): void {
  const converter = worker.options.loadedDataConverter;
  const native = Reflect.get(worker, 'nativeWorker') as NativeWorkerLike;
  converter.externalStorage = undefined;
  for (const name of ['pollWorkflowActivation', 'pollActivityTask'] as const) {
    const poll = native[name];
    native[name] = () =>
      poll().then((bytes) => {
        if (!converter.externalStorage && bytes.includes(REFERENCE_TYPE)) converter.externalStorage = storage;
        return bytes;
      });
  }
}

/** Whether a replay has failed because a payload could not be read. */
export function isStorageFault({ message }: Error): boolean {
  return /Storage driver .* failed to retrieve/.test(message);
}

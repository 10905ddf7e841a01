// The payload that stands for one in the store, as Temporal's SDKs write it.
import type { Payload } from '@temporalio/common';
import { BAD_REFERENCE } from './call-writer.ts';

export const REFERENCE_TYPE = Buffer.from('temporal.api.sdk.v1.ExternalStorageReference');

export function isReference(payload: Payload | null | undefined): boolean {
  const messageType = payload?.metadata?.messageType;
  return messageType?.length === REFERENCE_TYPE.length && REFERENCE_TYPE.equals(messageType);
}

/** The size of the payload that a reference stands for. */
export function sizeBehind({ externalPayloads }: Payload): number {
  return Number(externalPayloads?.[0]?.sizeBytes ?? 0);
}

export function badReference(reason: string): Payload {
  return { metadata: { encoding: Buffer.from(BAD_REFERENCE) }, data: Buffer.from(reason) };
}

export function isBadReference({ metadata }: Payload): boolean {
  return metadata?.encoding !== undefined && Buffer.from(metadata.encoding).toString() === BAD_REFERENCE;
}

// What payloads and commands count for against Temporal's limits.
import type { Payload } from '@temporalio/common';
import type { Failure } from '../../common/failure.ts';
import { MAX_PAYLOAD_BYTES } from '../../common/limits.ts';
import { formatBytes } from '../../common/quantities.ts';

const KiB = 1024;

/** Temporal takes 4 MiB in a message, whatever a namespace's limit on a payload. */
export const MAX_MESSAGE_BYTES = 3900 * KiB;

/** From this size a flow's payloads are stored though Temporal would take them, so that its history stays small. */
export const EARLY_BYTES = 256 * KiB;

/** An upper bound on a reference. */
export const REFERENCE_BYTES = 2 * KiB;

/** An upper bound on the tags and lengths around a field. */
const FIELD_BYTES = 8;

/** An upper bound on the protobuf of a message. The time that it takes does not grow with the payloads in it. */
export function bytesIn(value: unknown): number {
  if (value instanceof Uint8Array) return value.length + FIELD_BYTES;
  if (typeof value === 'string') return Buffer.byteLength(value) + FIELD_BYTES;
  if (typeof value !== 'object' || value === null) return value === undefined || value === null ? 0 : FIELD_BYTES;
  let bytes = FIELD_BYTES;
  for (const [key, member] of Object.entries(value)) {
    // Only a map's keys are sent, and those that lead to bytes are the ones that a user can make long.
    bytes += bytesIn(member) + (member instanceof Uint8Array ? key.length : 0);
  }
  return bytes;
}

export function dataBytesOf(payloads: readonly Payload[]): number {
  return payloads.reduce((sum, { data }) => sum + (data?.length ?? 0), 0);
}

/** Whether a user's value is more than a host takes. An envelope holds it as base64, beside fields of its own. */
export function isOverHostLimit(payloads: readonly Payload[]): boolean {
  const isEnvelope = payloads[0]?.metadata?.messageType !== undefined;
  return dataBytesOf(payloads) > (isEnvelope ? (MAX_PAYLOAD_BYTES * 4) / 3 + 64 * KiB : MAX_PAYLOAD_BYTES);
}

/** A payload that cannot be sent. `limit` is Temporal's, or else the host's own. */
export interface Excess {
  readonly bytes: number;
  readonly limit: number;
}

/** `what` is such as `the input`. */
export function excessFailure(what: string, { bytes, limit }: Excess): Failure {
  const rule =
    limit >= MAX_PAYLOAD_BYTES
      ? `the limit of ${formatBytes(limit)}`
      : `Temporal's limit of ${formatBytes(limit)}, and its reader does not share this service's store`;
  return { code: 'too-large', message: `${what} is ${formatBytes(bytes)} as a payload, over ${rule}` };
}

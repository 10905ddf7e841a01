// This file is also bundled into Temporal's sandbox, so it imports nothing at run time.
import type { Payload, PayloadConverter } from '@temporalio/common';

/**
 * Hands payloads through as they are, so that the main thread never parses a plugin's JSON and a call's metadata is
 * still there when its answer is written. Every value given to Temporal under this converter is a `Payload`.
 */
export const payloadConverter: PayloadConverter = {
  toPayload: (value) => value as Payload,
  fromPayload: <T>(payload: Payload) => payload as T,
};

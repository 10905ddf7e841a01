// The parts of Temporal's SDK that a host needs in order to start. They are required, not imported: to import one of
// these CommonJS packages, Node first scans every file that it re-exports, which adds a fifth to a host's start.
import { createRequire } from 'node:module';
import type { Payload, PayloadCodec } from '@temporalio/common';

const require = createRequire(import.meta.url);

export const common = require('@temporalio/common') as typeof import('@temporalio/common');
export const clients = require('@temporalio/client') as typeof import('@temporalio/client');

/** Applies a data converter's codecs as the SDK does: in order to encode, and in reverse to decode. */
export const codecs = {
  async encode(all: readonly PayloadCodec[], payloads: Payload[]): Promise<Payload[]> {
    for (const codec of all) payloads = await codec.encode(payloads);
    return payloads;
  },
  async decode(all: readonly PayloadCodec[], payloads: Payload[]): Promise<Payload[]> {
    for (const codec of all.toReversed()) payloads = await codec.decode(payloads);
    return payloads;
  },
};

import type { Payload, PayloadConverter } from '@temporalio/common';

/** How a task's payloads are written: in the platform's envelope, or by Temporal's default converter. */
export type Encoding = 'envelope' | 'plain';

const ENCODING = Buffer.from('json/protobuf');

/** Writes values inside the named `backplane.v1` envelope, and reads them out of any. It checks nothing. */
export function envelopeConverter(message: 'ActivityCall' | 'ActivityResult'): PayloadConverter {
  const metadata = { encoding: ENCODING, messageType: Buffer.from(`backplane.v1.${message}`) };
  return {
    toPayload(value) {
      const payload = Buffer.from(JSON.stringify(value)).toString('base64');
      return { metadata, data: Buffer.from(`{"payload":"${payload}"}`) };
    },
    fromPayload: (payload) => JSON.parse(textInside(payload)),
  };
}

export function textInside({ data }: Payload): string {
  const envelope = JSON.parse(new TextDecoder().decode(data ?? undefined));
  return Buffer.from(envelope.payload, 'base64').toString();
}

/** The export that a Temporal worker loads. */
export const payloadConverter = envelopeConverter('ActivityResult');

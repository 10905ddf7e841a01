// How values in plugins' workflows become payloads, and back.
import {
  ApplicationFailure,
  BinaryPayloadConverter,
  CompositePayloadConverter,
  type Payload,
  type PayloadConverterWithEncoding,
  RawValue,
  UndefinedPayloadConverter,
} from '@temporalio/common';
import { readJson, writeJson } from '../../common/exact-json.ts';
import { BAD_REFERENCE, callPayload } from '../../envelope/call-writer.ts';

const encoder = new TextEncoder();
const decoder = new TextDecoder();

const exactJson: PayloadConverterWithEncoding = {
  encodingType: 'json/plain',
  toPayload: (value) => plainPayload(writeJson(value)),
  fromPayload: <T>({ data }: Payload) => readJson(decoder.decode(data ?? undefined)) as T,
};

/** Reads the author's JSON out of the platform's envelopes. Any other protobuf message is its own JSON. */
const envelopes: PayloadConverterWithEncoding = {
  encodingType: 'json/protobuf',
  toPayload: () => undefined,
  fromPayload<T>(payload: Payload) {
    const message = exactJson.fromPayload<{ payload?: string }>(payload);
    if (!decoder.decode(payload.metadata?.messageType).startsWith('backplane.v1.')) return message as T;
    const bytes = Uint8Array.from(atob(message.payload ?? ''), (character) => character.charCodeAt(0));
    return readJson(decoder.decode(bytes) || '{}') as T;
  },
};

const badReferences: PayloadConverterWithEncoding = {
  encodingType: BAD_REFERENCE,
  toPayload: () => undefined,
  fromPayload({ data }) {
    throw ApplicationFailure.nonRetryable(
      `a payload is unreadable: ${decoder.decode(data!)}`,
      'backplane.NonRetryable',
    );
  },
};

/** Temporal's default converter, but for JSON that keeps every digit of an integer. */
export const payloadConverter = new CompositePayloadConverter(
  new UndefinedPayloadConverter(),
  new BinaryPayloadConverter(),
  exactJson,
  envelopes,
  badReferences,
);

/** An input in the platform's envelope, which alone can carry metadata. */
export function enveloped(activity: string, input: unknown, metadata: Record<string, string>): RawValue {
  return RawValue.fromPayload(callPayload({ activity, payload: writeJson(input), metadata }));
}

/** JSON text as an argument, without a parse in between. */
export function plainJson(text: string): RawValue {
  return RawValue.fromPayload(plainPayload(text));
}

function plainPayload(json: string): Payload {
  return { metadata: { encoding: encoder.encode('json/plain') }, data: encoder.encode(json) };
}

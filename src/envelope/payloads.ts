import type { Payload } from '@temporalio/common';
import {
  type ActivityCall,
  callFromBinary,
  callFromJson,
  callToJson,
  resultFromJson,
  resultToBinary,
  resultToJson,
} from './messages.ts';

/** How a caller speaks, and so how it is answered. */
export type Encoding = 'json/plain' | 'json/protobuf' | 'binary/protobuf';

const CALL_TYPE = 'backplane.v1.ActivityCall';
const RESULT_TYPE = 'backplane.v1.ActivityResult';
const NO_BYTES = new Uint8Array();

/** More than a payload's metadata and the protobuf around it come to. */
const FRAMING_BYTES = 128;

const CALL_METADATA = metadataOf('json/protobuf', CALL_TYPE);
const JSON_RESULT_METADATA = metadataOf('json/protobuf', RESULT_TYPE);
const BINARY_RESULT_METADATA = metadataOf('binary/protobuf', RESULT_TYPE);
const PLAIN_METADATA = { encoding: Buffer.from('json/plain') };

const text = new TextDecoder();

/** Reads an activity's argument by its metadata. The author's JSON inside it stays bytes. */
export function readCall(argument: Payload | undefined): { encoding: Encoding; call: ActivityCall } {
  if (argument === undefined) return plainCall(NO_BYTES);
  const encoding = text.decode(argument.metadata?.encoding);
  const messageType = text.decode(argument.metadata?.messageType) || CALL_TYPE;
  const data = argument.data ?? NO_BYTES;

  if (encoding === 'binary/null') return plainCall(NO_BYTES);
  if (encoding === 'json/plain') return plainCall(data);
  // A caller's own protobuf message, written as JSON, is the input itself.
  if (encoding === 'json/protobuf' && messageType !== CALL_TYPE) return plainCall(data);
  if (encoding === 'json/protobuf') return { encoding, call: callFromJson(data) };
  if (encoding === 'binary/protobuf' && messageType === CALL_TYPE) return { encoding, call: callFromBinary(data) };
  if (encoding === 'binary/backplane-sealed') throw new Error('it is sealed: set BACKPLANE_TEMPORAL_ENCRYPTION_KEY');
  throw new Error(`a payload encoded as "${encoding}" cannot be read; send json/plain or a ${CALL_TYPE}`);
}

export function writeResult(encoding: Encoding, output: Uint8Array): Payload {
  if (encoding === 'json/protobuf') return { metadata: JSON_RESULT_METADATA, data: resultToJson(output) };
  if (encoding === 'binary/protobuf') return { metadata: BINARY_RESULT_METADATA, data: resultToBinary(output) };
  return plainPayload(output);
}

export function writeCall(call: ActivityCall): Payload {
  return { metadata: CALL_METADATA, data: callToJson(call) };
}

/** Reads the answer to a call, whether it is plain JSON or the answer to one that `writeCall` made. */
export function readResult(result: Payload | undefined): Uint8Array {
  const data = result?.data ?? NO_BYTES;
  const isPlain = data.length === 0 || text.decode(result?.metadata?.encoding) === 'json/plain';
  const output = isPlain ? data : resultFromJson(data);
  return output.length > 0 ? output : Buffer.from('{}');
}

export function plainPayload(json: Uint8Array | string): Payload {
  return { metadata: PLAIN_METADATA, data: typeof json === 'string' ? Buffer.from(json) : json };
}

/** The JSON text of a `json/plain` payload. */
export function plainText(payload: Payload | undefined): string | undefined {
  if (text.decode(payload?.metadata?.encoding) !== 'json/plain') return undefined;
  return text.decode(payload?.data ?? NO_BYTES);
}

/** What a payload counts for against Temporal's size limit. */
export function sizeOf(payload: Payload): number {
  return (payload.data?.length ?? 0) + FRAMING_BYTES;
}

/** The `sizeOf` the result that would carry an output of this length. */
export function resultSize(encoding: Encoding, outputLength: number): number {
  return (encoding === 'json/protobuf' ? Math.ceil(outputLength / 3) * 4 : outputLength) + FRAMING_BYTES;
}

function plainCall(payload: Uint8Array): { encoding: Encoding; call: ActivityCall } {
  return { encoding: 'json/plain', call: { activity: '', payload, binding: '', step: '', metadata: {} } };
}

function metadataOf(encoding: Encoding, messageType: string): Record<string, Uint8Array> {
  return { encoding: Buffer.from(encoding), messageType: Buffer.from(messageType) };
}

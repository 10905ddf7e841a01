import { BinaryReader, BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import type { Payload } from '@temporalio/common';
import { type TraceContext, traceOf } from './trace.ts';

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

/**
 * The fields of `backplane.v1.ActivityCall` that a Temporal worker uses. Its `attempt` and `key` are unset on Temporal,
 * and the message gains fields over time, so both readers pass over what they do not know.
 */
export interface ActivityCall {
  activity: string;
  payload: Uint8Array;
  binding: string;
  step: string;
  metadata: Record<string, string>;
  trace?: TraceContext;
}

const CALL_FIELDS = { activity: 1, payload: 2, trace: 3, binding: 4, step: 5, metadata: 8 } as const;
const RESULT_PAYLOAD_FIELD = 1;
const ENTRY_FIELDS = { key: 1, value: 2 } as const;

const utf8 = new TextDecoder('utf-8', { fatal: true });

export function callFromJson(data: Uint8Array): ActivityCall {
  const message = objectOf(JSON.parse(utf8.decode(data)), 'the message');
  const metadata = Object.entries(objectOf(message.metadata ?? {}, 'metadata'));
  return {
    activity: stringOf(message.activity, 'activity'),
    payload: bytesOf(message.payload),
    binding: stringOf(message.binding, 'binding'),
    step: stringOf(message.step, 'step'),
    metadata: Object.fromEntries(metadata.map(([key, value]) => [key, stringOf(value, `metadata.${key}`)])),
    trace: message.trace ? traceOf(message.trace as Record<string, unknown>) : undefined,
  };
}

export function callToJson({ activity, payload, binding, step, metadata, trace }: ActivityCall): Uint8Array {
  return Buffer.from(
    JSON.stringify({
      activity,
      payload: base64(payload) || undefined,
      trace,
      binding: binding || undefined,
      step: step || undefined,
      metadata: Object.keys(metadata).length > 0 ? metadata : undefined,
    }),
  );
}

export function callFromBinary(data: Uint8Array): ActivityCall {
  const fields = delimitedFields(data);
  return {
    activity: lastText(fields, CALL_FIELDS.activity),
    payload: fields.get(CALL_FIELDS.payload)?.at(-1) ?? new Uint8Array(),
    binding: lastText(fields, CALL_FIELDS.binding),
    step: lastText(fields, CALL_FIELDS.step),
    metadata: textMap(fields, CALL_FIELDS.metadata),
    trace: traceOf(textMap(fields, CALL_FIELDS.trace)),
  };
}

/** Go's converter refuses a key that it does not know, so `payload` stands alone. */
export function resultToJson(payload: Uint8Array): Uint8Array {
  return Buffer.from(`{"payload":"${base64(payload)}"}`, 'latin1');
}

export function resultFromJson(data: Uint8Array): Uint8Array {
  return bytesOf(objectOf(JSON.parse(utf8.decode(data)), 'the message').payload);
}

export function resultToBinary(payload: Uint8Array): Uint8Array {
  return new BinaryWriter().tag(RESULT_PAYLOAD_FIELD, WireType.LengthDelimited).bytes(payload).finish();
}

type Fields = Map<number, Uint8Array[]>;

function delimitedFields(data: Uint8Array): Fields {
  const fields: Fields = new Map();
  const reader = new BinaryReader(data);
  while (reader.pos < reader.len) {
    const [number, wireType] = reader.tag();
    if (wireType !== WireType.LengthDelimited) reader.skip(wireType, number);
    else if (fields.has(number)) fields.get(number)?.push(reader.bytes());
    else fields.set(number, [reader.bytes()]);
  }
  return fields;
}

function lastText(fields: Fields, number: number): string {
  return utf8.decode(fields.get(number)?.at(-1));
}

function textMap(fields: Fields, number: number): Record<string, string> {
  const entries = (fields.get(number) ?? []).map(delimitedFields);
  return Object.fromEntries(
    entries.map((entry) => [lastText(entry, ENTRY_FIELDS.key), lastText(entry, ENTRY_FIELDS.value)]),
  );
}

function objectOf(value: unknown, name: string): Record<string, unknown> {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) throw new Error(`${name} is not an object`);
  return value as Record<string, unknown>;
}

function stringOf(value: unknown, name: string): string {
  if (value === undefined || value === null) return '';
  if (typeof value !== 'string') throw new Error(`${name} is not a string`);
  return value;
}

/** Node skips characters that are not base64, which shows as fewer bytes than the text's length promises. */
function bytesOf(value: unknown): Uint8Array {
  const text = stringOf(value, 'payload');
  const bytes = Buffer.from(text, 'base64');
  if (bytes.length !== Buffer.byteLength(text, 'base64')) throw new Error('payload is not base64');
  return bytes;
}

function base64(bytes: Uint8Array): string {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString('base64');
}

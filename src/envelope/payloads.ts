// Reads and writes the arguments and results of activities: plain JSON, or the platform's envelopes in protojson or
// binary. The binary forms are handled field by field, since every call on the gRPC port passes through them.
import { BinaryReader, BinaryWriter } from '@bufbuild/protobuf/wire';
import type { Payload } from '@temporalio/common';
import { isObject, setOwn } from '../common/json.ts';
import {
  BAD_REFERENCE,
  base64Of,
  binaryCallPayload,
  CALL_TAGS,
  CALL_TYPE,
  callPayload,
  ENTRY_TAGS,
  outputInBinary,
  OWN_CALL,
} from './call-writer.ts';
import { isReference } from './references.ts';
import { type TraceContext, traceOf } from './trace.ts';

/** The encoding of a call, which its result then has too. */
export type Encoding = 'json/plain' | 'json/protobuf' | 'binary/protobuf';

const RESULT_TYPE = 'backplane.v1.ActivityResult';
const NO_BYTES = new Uint8Array();

/** An upper bound on a payload's metadata and the protobuf around it. */
const FRAMING_BYTES = 128;

const JSON_RESULT_METADATA = metadataOf('json/protobuf', RESULT_TYPE);
const BINARY_RESULT_METADATA = metadataOf('binary/protobuf', RESULT_TYPE);
const PLAIN_METADATA = { encoding: Buffer.from('json/plain') };

/** `RunRequest`, `RunResponse` and `ActivityResult` each have one field, with this tag. */
const ONLY_FIELD_TAG = 10;

const writer = new BinaryWriter();
const text = new TextDecoder();
const utf8 = new TextDecoder('utf-8', { fatal: true });

/** A `backplane.v1.ActivityCall` as it is read. The message gains fields over time, and the readers skip those. */
export interface ActivityCall {
  activity: string;
  payload: Uint8Array;
  binding: string;
  step: string;
  metadata: Record<string, string>;
  trace?: TraceContext;
  /** This and `key` are set only on the gRPC port. */
  attempt?: number;
  key?: string;
}

export function isEnvelope(argument: Payload | undefined): boolean {
  const messageType = argument?.metadata?.messageType;
  return messageType !== undefined && text.decode(messageType) === CALL_TYPE;
}

/** Whether an argument's JSON may be protobuf's, which writes what the manifest calls an `int64` as a string. */
export function mayQuoteIntegers(argument: Payload | undefined): boolean {
  const { encoding, [OWN_CALL]: isOwn } = argument?.metadata ?? {};
  return !isOwn && text.decode(encoding).endsWith('/protobuf');
}

/** Reads an activity's argument by its metadata. The author's JSON inside it stays bytes. */
export function readCall(argument: Payload | undefined): { encoding: Encoding; call: ActivityCall } {
  if (argument === undefined) return plainCall(NO_BYTES);
  const encoding = text.decode(argument.metadata?.encoding);
  const messageType = text.decode(argument.metadata?.messageType) || CALL_TYPE;
  const data = argument.data ?? NO_BYTES;

  if (encoding === 'binary/null') return plainCall(NO_BYTES);
  if (encoding === 'json/plain') return plainCall(data);
  if (encoding === BAD_REFERENCE) throw new Error(text.decode(data));
  if (isReference(argument)) throw new Error('it is a reference to a stored payload, which has not been read');
  // A caller's own protobuf message, written as JSON, is the input itself.
  if (encoding === 'json/protobuf' && messageType !== CALL_TYPE) return plainCall(data);
  if (encoding === 'json/protobuf') return { encoding, call: callFromJson(data) };
  if (encoding === 'binary/protobuf' && messageType === CALL_TYPE) return { encoding, call: callFromBinary(data) };
  if (encoding === 'binary/backplane-sealed') throw new Error('it is sealed: set BACKPLANE_TEMPORAL_ENCRYPTION_KEY');
  throw new Error(`a payload encoded as "${encoding}" cannot be read; send json/plain or a ${CALL_TYPE}`);
}

export function writeResult(encoding: Encoding, output: Uint8Array): Payload {
  if (encoding === 'json/protobuf') return { metadata: JSON_RESULT_METADATA, data: resultToJson(output) };
  if (encoding === 'binary/protobuf') return { metadata: BINARY_RESULT_METADATA, data: nested(output, 1) };
  return plainPayload(output);
}

/** Leaves out empty fields, as protojson does. */
export function writeCall(
  { activity, payload, trace, binding, step, metadata }: ActivityCall,
  isBinary = false,
): Payload {
  return (isBinary ? binaryCallPayload : callPayload)({
    activity,
    payload,
    trace,
    binding: binding || undefined,
    step: step || undefined,
    metadata: Object.keys(metadata).length > 0 ? metadata : undefined,
  });
}

/** Reads the answer to a call, whether it is plain JSON or the answer to one that `writeCall` made. */
export function readResult(result: Payload | undefined): Uint8Array {
  const data = result?.data ?? NO_BYTES;
  const isPlain = data.length === 0 || text.decode(result?.metadata?.encoding) === 'json/plain';
  const isBinary = text.decode(result?.metadata?.encoding) === 'binary/protobuf';
  const output = isPlain ? data : isBinary ? outputInBinary(data) : bytesOf(messageOf(data).payload);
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

export function callFromJson(data: Uint8Array): ActivityCall {
  const message = messageOf(data);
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

export function callFromBinary(data: Uint8Array): ActivityCall {
  const call: ActivityCall = { activity: '', payload: NO_BYTES, binding: '', step: '', metadata: {} };
  const trace: Record<string, string> = {};
  readFields(data, (tag, reader) => {
    if (tag === CALL_TAGS.activity) call.activity = reader.string(true);
    else if (tag === CALL_TAGS.payload) call.payload = reader.bytes();
    else if (tag === CALL_TAGS.trace) readEntry(reader.bytes(), trace);
    else if (tag === CALL_TAGS.binding) call.binding = reader.string(true);
    else if (tag === CALL_TAGS.step) call.step = reader.string(true);
    else if (tag === CALL_TAGS.attempt) call.attempt = reader.int32();
    else if (tag === CALL_TAGS.key) call.key = reader.string(true);
    else if (tag === CALL_TAGS.metadata) readEntry(reader.bytes(), call.metadata);
  });
  call.trace = traceOf(trace);
  return call;
}

/** The call in a `backplane.v1.RunRequest`. Undefined if it has none, or is malformed. */
export function readRunRequest(data: Uint8Array): ActivityCall | undefined {
  const parts: Uint8Array[] = [];
  try {
    readFields(data, (tag, reader) => tag === ONLY_FIELD_TAG && parts.push(reader.bytes()));
    // In protobuf, a message that is sent in several parts is their concatenation.
    return parts[0] && callFromBinary(parts.length === 1 ? parts[0] : Buffer.concat(parts));
  } catch {
    return undefined;
  }
}

/** A `backplane.v1.RunResponse`. Protobuf leaves out a field that is empty. */
export function writeRunResponse(output: Uint8Array): Uint8Array {
  return nested(output, output.length > 0 ? 2 : 1);
}

function plainCall(payload: Uint8Array): { encoding: Encoding; call: ActivityCall } {
  return { encoding: 'json/plain', call: { activity: '', payload, binding: '', step: '', metadata: {} } };
}

function metadataOf(encoding: Encoding, messageType: string): Record<string, Uint8Array> {
  return { encoding: Buffer.from(encoding), messageType: Buffer.from(messageType) };
}

/** Go's converter refuses a key that it does not know, so `payload` is the only one. */
function resultToJson(payload: Uint8Array): Uint8Array {
  return Buffer.from(`{"payload":"${base64Of(payload)}"}`, 'latin1');
}

/** Bytes inside `depth` messages that each have one field. `writer` would copy the bytes twice, so it gets only the prefixes. */
function nested(bytes: Uint8Array, depth: number): Uint8Array {
  const parts = [bytes];
  let length = bytes.length;
  while (parts.length <= depth) {
    const prefix = writer.uint32(ONLY_FIELD_TAG).uint32(length).finish();
    parts.unshift(prefix);
    length += prefix.length;
  }
  return Buffer.concat(parts, length);
}

/** Calls `read` at the value of each field. A value that it does not read is skipped. */
function readFields(data: Uint8Array, read: (tag: number, reader: BinaryReader) => unknown): void {
  const reader = new BinaryReader(data);
  while (reader.pos < reader.len) {
    const [number, wireType] = reader.tag();
    const start = reader.pos;
    read(number * 8 + wireType, reader);
    if (reader.pos === start) reader.skip(wireType, number);
  }
}

function readEntry(data: Uint8Array, map: Record<string, string>): void {
  let key = '';
  let value = '';
  readFields(data, (tag, reader) => {
    if (tag === ENTRY_TAGS.key) key = reader.string(true);
    else if (tag === ENTRY_TAGS.value) value = reader.string(true);
  });
  setOwn(map, key, value);
}

function messageOf(data: Uint8Array): Record<string, unknown> {
  return objectOf(JSON.parse(utf8.decode(data)), 'the message');
}

function objectOf(value: unknown, name: string): Record<string, unknown> {
  if (!isObject(value)) throw new Error(`${name} is not an object`);
  return value;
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

// Writes the platform's `ActivityCall` for Temporal. Workflows use this too, so it must run in Temporal's sandbox,
// which has no `Buffer`.
import { BinaryReader, BinaryWriter } from '@bufbuild/protobuf/wire';
import type { Payload } from '@temporalio/common';
import type { TraceContext } from './trace.ts';

export const CALL_TYPE = 'backplane.v1.ActivityCall';

/** The fields of `backplane.v1.ActivityCall` that are set on Temporal. */
interface OutgoingCall {
  readonly activity: string;
  /** The input as JSON. */
  readonly payload: Uint8Array | string;
  readonly binding?: string;
  readonly step?: string;
  readonly metadata?: Readonly<Record<string, string>>;
  readonly trace?: TraceContext;
}

/** A key of a payload's metadata, which tells Riser's own calls from the platform's. The platform passes over it. */
export const OWN_CALL = 'riser';

/** The tags of the fields in proto/backplane.proto: the number times 8, plus the wire type. */
export const CALL_TAGS = {
  activity: 10,
  payload: 18,
  trace: 26,
  binding: 34,
  step: 42,
  attempt: 48,
  key: 58,
  metadata: 66,
};
export const ENTRY_TAGS = { key: 10, value: 18 };

/** The encoding of what is read in place of a reference that leads nowhere. Its data says why. */
export const BAD_REFERENCE = 'riser/bad-reference';

const HAS_BUFFER = typeof Buffer !== 'undefined';

/** A function takes only so many arguments. */
const CHUNK_BYTES = 8192;

const encoder = new TextEncoder();
const CALL_METADATA = { encoding: utf8Of('json/protobuf'), messageType: utf8Of(CALL_TYPE), [OWN_CALL]: utf8Of('1') };

/** The call as protojson. Its keys are written in the order in which `call` has them. */
export function callPayload(call: OutgoingCall): Payload {
  const json = typeof call.payload === 'string' ? utf8Of(call.payload) : call.payload;
  return { metadata: CALL_METADATA, data: utf8Of(JSON.stringify({ ...call, payload: base64Of(json) || undefined })) };
}

/** The call as binary protobuf, in which its input is only copied. So is the output in the result, which is binary too. */
export function binaryCallPayload({ payload, trace, metadata, ...names }: OutgoingCall): Payload {
  const writer = new BinaryWriter();
  for (const name of ['activity', 'binding', 'step'] as const) writer.uint32(CALL_TAGS[name]).string(names[name] ?? '');
  const writeMap = (tag: number, map: object = {}): void => {
    for (const [key, value] of Object.entries(map))
      if (typeof value === 'string')
        writer.uint32(tag).fork().uint32(ENTRY_TAGS.key).string(key).uint32(ENTRY_TAGS.value).string(value).join();
  };
  writeMap(CALL_TAGS.trace, trace);
  writeMap(CALL_TAGS.metadata, metadata);
  writer.uint32(CALL_TAGS.payload).bytes(typeof payload === 'string' ? utf8Of(payload) : payload);
  return { metadata: { ...CALL_METADATA, encoding: utf8Of('binary/protobuf') }, data: writer.finish() };
}

/** The one field of a binary `backplane.v1.ActivityResult`. */
export function outputInBinary(data: Uint8Array): Uint8Array {
  const reader = new BinaryReader(data);
  reader.tag();
  return reader.bytes();
}

export function base64Of(bytes: Uint8Array): string {
  if (HAS_BUFFER) return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString('base64');
  let binary = '';
  for (let at = 0; at < bytes.length; at += CHUNK_BYTES) {
    binary += Reflect.apply(String.fromCharCode, undefined, bytes.subarray(at, at + CHUNK_BYTES)) as string;
  }
  return btoa(binary);
}

function utf8Of(text: string): Uint8Array {
  return HAS_BUFFER ? Buffer.from(text) : encoder.encode(text);
}

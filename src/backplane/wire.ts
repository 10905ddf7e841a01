// The messages of proto/, by their full names. scripts/proto-descriptors.ts compiles the file that is read here.
import { readFileSync } from 'node:fs';
import { create, createFileRegistry, type DescMessage, fromBinary, toBinary, toJsonString } from '@bufbuild/protobuf';
import { FileDescriptorSetSchema } from '@bufbuild/protobuf/wkt';

const DESCRIPTORS = new URL('../../proto/descriptors.binpb', import.meta.url);

const registry = createFileRegistry(fromBinary(FileDescriptorSetSchema, readFileSync(DESCRIPTORS)));

/** In `fields`, a oneof is `{ case, value }` and an enum is its `enumNumber`. */
export function encode(name: string, fields: object): Buffer {
  const type = typeOf(name);
  const bytes = toBinary(type, create(type, fields as Record<string, unknown>));
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

export function decode<Fields extends object>(name: string, bytes: Uint8Array): Fields {
  return fromBinary(typeOf(name), bytes) as Fields;
}

export function toProtojson(name: string, bytes: Uint8Array): string {
  return toJsonString(typeOf(name), decode(name, bytes));
}

export function enumNumber(name: string, value: string): number | undefined {
  return registry.getEnum(name)?.values.find((each) => each.name === value)?.number;
}

/** A `Duration`, or a `Timestamp` when the milliseconds count from the epoch. */
export function protoTime(ms: number): { seconds: number; nanos: number } {
  // The encoder throws at a number that an int64 does not hold.
  const bounded = Math.max(Number.MIN_SAFE_INTEGER, Math.min(ms, Number.MAX_SAFE_INTEGER));
  return { seconds: Math.floor(bounded / 1000), nanos: Math.floor((bounded % 1000) * 1e6) };
}

function typeOf(name: string): DescMessage {
  return registry.getMessage(name) as DescMessage;
}

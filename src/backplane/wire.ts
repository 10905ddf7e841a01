import { fileURLToPath } from 'node:url';
import protobuf from 'protobufjs';

const FILES = ['backplane.proto', 'grpc.proto'];

const root = protobuf.loadSync(FILES.map((file) => fileURLToPath(new URL(`../../proto/${file}`, import.meta.url))));

/** A message of `proto/`, by its full name. */
export function messageType(name: string): protobuf.Type {
  return root.lookupType(name);
}

/** Enums may be given by name. */
export function encode(name: string, value: object): Buffer {
  const type = messageType(name);
  return type.encode(type.fromObject(value)).finish() as Buffer;
}

/** A `Duration`, or a `Timestamp` when the milliseconds count from the epoch. */
export function protoTime(ms: number): { seconds: number; nanos: number } {
  return { seconds: Math.floor(ms / 1000), nanos: Math.floor((ms % 1000) * 1e6) };
}

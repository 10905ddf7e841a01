// Compiles proto/*.proto to proto/descriptors.binpb, which src/backplane/wire.ts reads: @bufbuild/protobuf has no parser
// of .proto files. Run `npx tsx scripts/proto-descriptors.ts` after a change to them. A test fails until you have.
import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { create, createFileRegistry, fromBinary, toBinary } from '@bufbuild/protobuf';
import { FileDescriptorSetSchema } from '@bufbuild/protobuf/wkt';
import protobuf from 'protobufjs';
import descriptor from 'protobufjs/ext/descriptor.js';
import { link } from '../src/gateways/grpc/descriptors.ts';

const inProto = (file: string): string => fileURLToPath(new URL(`../proto/${file}`, import.meta.url));

export const DESCRIPTORS_FILE = inProto('descriptors.binpb');

/** A `FileDescriptorSet` in which each file comes after its imports. */
export function compileDescriptors(): Uint8Array {
  const root = protobuf.loadSync(['backplane.proto', 'grpc.proto'].map(inProto)).resolveAll() as protobuf.Root;
  const bytes = descriptor.FileDescriptorSet.encode(root.toDescriptor('proto3')).finish();
  // protobufjs writes relative type names and no imports, and has its own copies of the well-known types.
  const own = fromBinary(FileDescriptorSetSchema, bytes).file.filter((file) => file.package !== 'google.protobuf');
  const linked = new Map(link(own).map((file) => [file.name, file]));
  const registry = createFileRegistry(...own.map((file) => createFileRegistry(file, (name) => linked.get(name))));
  const file = [...registry.files].map(({ proto }) => proto);
  return toBinary(FileDescriptorSetSchema, create(FileDescriptorSetSchema, { file }));
}

if (process.argv[1] === import.meta.filename) writeFileSync(DESCRIPTORS_FILE, compileDescriptors());

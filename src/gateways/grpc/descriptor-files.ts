import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { fromBinary } from '@bufbuild/protobuf';
import { type FileDescriptorProto, FileDescriptorSetSchema } from '@bufbuild/protobuf/wkt';
import { finalError } from '../relay/failures.ts';
import type { Reflected } from './reflection.ts';

const HOW_TO_MAKE = 'make one with "buf build -o FILE" or "protoc --include_imports --descriptor_set_out=FILE"';

/** Every service of some descriptor sets. */
export async function readDescriptorFiles(paths: readonly string[], folder: string): Promise<Reflected> {
  const sets = await Promise.all(paths.map((path) => readSet(path, folder)));
  const files = [...new Map(sets.flat().map((file) => [file.name, file])).values()];
  const services = files.flatMap((file) =>
    file.service.map(({ name }) => (file.package ? `${file.package}.${name}` : name)),
  );
  return { services: services.sort(), files };
}

async function readSet(path: string, folder: string): Promise<FileDescriptorProto[]> {
  const bytes = await readFile(resolve(folder, path)).catch(() => {
    throw finalError(`${path} cannot be read; a path starts from the plugin's folder`);
  });
  const files = filesIn(bytes);
  if (files.length === 0) throw finalError(`${path} is not a binary FileDescriptorSet; ${HOW_TO_MAKE}`);
  return files;
}

function filesIn(bytes: Uint8Array): FileDescriptorProto[] {
  try {
    return fromBinary(FileDescriptorSetSchema, bytes).file;
  } catch {
    return [];
  }
}

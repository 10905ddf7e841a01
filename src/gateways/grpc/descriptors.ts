// Gets the upstream's protobuf descriptors, from its reflection service or from files, and links them.
import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { fromBinary } from '@bufbuild/protobuf';
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import * as wkt from '@bufbuild/protobuf/wkt';
import type { DescriptorProto, FileDescriptorProto } from '@bufbuild/protobuf/wkt';
import type { Client, ServiceError } from '@grpc/grpc-js';
import { GRPC_STATUS } from '../../common/grpc.ts';
import type { DescribeContext } from '../../plugins/author/index.ts';
import { finalError } from '../relay/calls.ts';
import { asIs, type GrpcConfig, metadataOf, valuesAt } from './client.ts';

/** The field numbers of ServerReflectionRequest, and the paths into ServerReflectionResponse. Both versions share them. */
const ASK = { fileByName: 3, fileBySymbol: 4, services: 7 };
const ANSWER = { files: [4, 1], serviceNames: [6, 1, 1] };

const MAX_FILES = 5000;
const HOW_TO_MAKE = 'make one with "buf build -o FILE" or "protoc --include_imports --descriptor_set_out=FILE"';

const WELL_KNOWN = [
  wkt.file_google_protobuf_any,
  wkt.file_google_protobuf_duration,
  wkt.file_google_protobuf_empty,
  wkt.file_google_protobuf_field_mask,
  wkt.file_google_protobuf_struct,
  wkt.file_google_protobuf_timestamp,
  wkt.file_google_protobuf_wrappers,
].map(({ proto }) => proto);

interface Definition {
  readonly file: FileDescriptorProto;
  readonly isEnum: boolean;
}

export interface Descriptors {
  readonly services: string[];
  readonly files: FileDescriptorProto[];
}

/** Asks the server's reflection service, in either of its versions. */
export async function reflect(client: Client, ctx: DescribeContext<GrpcConfig>): Promise<Descriptors> {
  for (const version of ['v1', 'v1alpha']) {
    try {
      return await fetchDescriptors(client, version, ctx);
    } catch (error) {
      if ((error as ServiceError).code !== GRPC_STATUS.UNIMPLEMENTED) throw error;
    }
  }
  throw new Error(`${ctx.config.address} has no reflection service; switch it on there, or set "descriptors"`);
}

async function fetchDescriptors(
  client: Client,
  version: string,
  ctx: DescribeContext<GrpcConfig>,
): Promise<Descriptors> {
  const { config, signal } = ctx;
  const method = `/grpc.reflection.${version}.ServerReflection/ServerReflectionInfo`;
  const ask = (field: number, text: string): Promise<Buffer> => {
    signal.throwIfAborted();
    const stream = client.makeBidiStreamRequest(method, asIs, asIs, metadataOf(config));
    const cancel = (): void => stream.cancel();
    signal.addEventListener('abort', cancel);
    return new Promise<Buffer>((resolve, reject) => {
      stream.on('data', resolve).on('error', reject);
      stream.on('status', () => setImmediate(() => reject(new Error('the reflection service gave no answer'))));
      stream.end(Buffer.from(new BinaryWriter().tag(field, WireType.LengthDelimited).string(text).finish()));
    }).finally(() => signal.removeEventListener('abort', cancel));
  };

  const listed = valuesAt(await ask(ASK.services, '*'), ANSWER.serviceNames).map((name) =>
    Buffer.from(name).toString(),
  );
  const services = listed.filter((name) => !name.startsWith('grpc.reflection.')).sort();
  const files = new Map<string, FileDescriptorProto>();
  const take = (answer: Buffer): void => {
    for (const bytes of valuesAt(answer, ANSWER.files)) {
      const file = fromBinary(wkt.FileDescriptorProtoSchema, bytes);
      files.set(file.name, file);
    }
  };
  for (const service of services) take(await ask(ASK.fileBySymbol, service));
  for (const { dependency } of files.values()) {
    if (files.size > MAX_FILES) throw new Error(`the server describes more than ${MAX_FILES} files`);
    for (const name of dependency) if (!files.has(name)) take(await ask(ASK.fileByName, name));
  }
  return { services, files: [...files.values()] };
}

/** Every service of some descriptor sets. */
export async function readDescriptorFiles(paths: readonly string[], folder: string): Promise<Descriptors> {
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
  try {
    const files = fromBinary(wkt.FileDescriptorSetSchema, bytes).file;
    if (files.length > 0) return files;
  } catch {
    // It is refused below.
  }
  throw finalError(`${path} is not a binary FileDescriptorSet; ${HOW_TO_MAKE}`);
}

/**
 * Changes the files so that each names its types in full and imports just what it uses, and returns them after the
 * well-known ones. protoc writes descriptors that way, but other tools and Node's reflection service do not. A name is
 * looked up from the innermost scope outwards, as protoc does.
 */
export function link(written: readonly FileDescriptorProto[]): FileDescriptorProto[] {
  const definitions = new Map<string, Definition>();
  for (const file of [...written, ...WELL_KNOWN]) {
    const root = scopeOf(file);
    for (const { name } of file.enumType) definitions.set(`${root}.${name}`, { file, isEnum: true });
    for (const [scope, message] of messagesIn(file.messageType, root)) {
      definitions.set(scope, { file, isEnum: false });
      for (const { name } of message.enumType) definitions.set(`${scope}.${name}`, { file, isEnum: true });
    }
  }
  const files = written.filter(({ name }) => !WELL_KNOWN.some((known) => known.name === name));
  for (const file of files) linkFile(file, definitions);
  return [...WELL_KNOWN, ...files.sort((a, b) => (a.name < b.name ? -1 : 1))];
}

function linkFile(file: FileDescriptorProto, definitions: ReadonlyMap<string, Definition>): void {
  const imports = new Set<string>();
  const qualify = (name: string, scope: string): string => {
    const scopes = scope.split('.').map((_, index, parts) => parts.slice(0, parts.length - index).join('.'));
    const full = (name.startsWith('.') ? [name] : scopes.map((outer) => `${outer}.${name}`)).find((each) =>
      definitions.has(each),
    );
    if (full !== undefined) imports.add((definitions.get(full) as Definition).file.name);
    return full ?? name;
  };
  for (const [scope, message] of messagesIn(file.messageType, scopeOf(file))) {
    message.extension = [];
    for (const field of message.field) {
      field.jsonName ||= field.name.replace(/_+(.?)/g, (_, letter: string) => letter.toUpperCase());
      if (field.typeName === '') continue;
      field.typeName = qualify(field.typeName, scope);
      if (definitions.get(field.typeName)?.isEnum) field.type = wkt.FieldDescriptorProto_Type.ENUM;
    }
  }
  for (const method of file.service.flatMap((service) => service.method)) {
    method.inputType = qualify(method.inputType, scopeOf(file));
    method.outputType = qualify(method.outputType, scopeOf(file));
  }
  imports.delete(file.name);
  // Extensions and comments have no part in a call.
  Object.assign(file, {
    dependency: [...imports].sort(),
    publicDependency: [],
    weakDependency: [],
    extension: [],
    sourceCodeInfo: undefined,
  });
}

function scopeOf(file: FileDescriptorProto): string {
  return file.package ? `.${file.package}` : '';
}

/** Each message at any depth, with its full name. */
function messagesIn(messages: readonly DescriptorProto[], scope: string): [string, DescriptorProto][] {
  return messages.flatMap((message) => {
    const name = `${scope}.${message.name}`;
    return [[name, message], ...messagesIn(message.nestedType, name)];
  });
}

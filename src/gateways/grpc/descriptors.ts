import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { fromBinary } from '@bufbuild/protobuf';
import { BinaryReader, BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { type FileDescriptorProto, FileDescriptorProtoSchema, FileDescriptorSetSchema } from '@bufbuild/protobuf/wkt';
import { type Client, type ServiceError, status } from '@grpc/grpc-js';
import type { DescribeContext } from '../../plugins/author/index.ts';
import { finalError } from '../relay/calls.ts';
import { asIs, type GrpcConfig, metadataOf } from './channel.ts';

/** The field numbers of ServerReflectionRequest, and the paths into ServerReflectionResponse. Both versions share them. */
const ASK = { fileByName: 3, fileBySymbol: 4, services: 7 };
const ANSWER = { files: [4, 1], serviceNames: [6, 1, 1] };

const MAX_FILES = 5000;

export interface Reflected {
  readonly services: string[];
  readonly files: FileDescriptorProto[];
}

type Ask = (field: number, text: string) => Promise<Buffer>;

/** What a server says that it serves. */
export async function reflect(client: Client, ctx: DescribeContext<GrpcConfig>): Promise<Reflected> {
  for (const version of ['v1', 'v1alpha']) {
    try {
      return await gather((field, text) => ask(client, version, field, text, ctx));
    } catch (error) {
      if ((error as ServiceError).code !== status.UNIMPLEMENTED) throw error;
    }
  }
  throw new Error(`${ctx.config.address} has no reflection service; switch it on there, or set "descriptors"`);
}

async function gather(ask: Ask): Promise<Reflected> {
  const listed = textsAt(await ask(ASK.services, '*'), ANSWER.serviceNames);
  const services = listed.filter((name) => !name.startsWith('grpc.reflection.')).sort();
  const files = new Map<string, FileDescriptorProto>();
  const take = (answer: Buffer): void => {
    for (const bytes of valuesAt(answer, ANSWER.files)) {
      const file = fromBinary(FileDescriptorProtoSchema, bytes);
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

function ask(
  client: Client,
  version: string,
  field: number,
  text: string,
  { config, signal }: DescribeContext<GrpcConfig>,
): Promise<Buffer> {
  signal.throwIfAborted();
  const method = `/grpc.reflection.${version}.ServerReflection/ServerReflectionInfo`;
  const stream = client.makeBidiStreamRequest(method, asIs, asIs, metadataOf(config));
  const cancel = (): void => stream.cancel();
  signal.addEventListener('abort', cancel);
  return new Promise<Buffer>((resolve, reject) => {
    stream.on('data', resolve).on('error', reject);
    stream.on('status', () => setImmediate(() => reject(new Error('the reflection service gave no answer'))));
    stream.end(Buffer.from(new BinaryWriter().tag(field, WireType.LengthDelimited).string(text).finish()));
  }).finally(() => signal.removeEventListener('abort', cancel));
}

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

/** The bytes, strings or messages that a path of field numbers leads to, in a message for which there is no descriptor. */
export function valuesAt(message: Uint8Array, [wanted, ...deeper]: readonly number[]): Uint8Array[] {
  if (wanted === undefined) return [message];
  const values: Uint8Array[][] = [];
  for (const reader = new BinaryReader(message); reader.pos < reader.len;) {
    const [number, wireType] = reader.tag();
    if (number === wanted && wireType === WireType.LengthDelimited) values.push(valuesAt(reader.bytes(), deeper));
    else reader.skip(wireType, number);
  }
  return values.flat();
}

export function textsAt(message: Uint8Array, path: readonly number[]): string[] {
  return valuesAt(message, path).map((bytes) => Buffer.from(bytes).toString());
}

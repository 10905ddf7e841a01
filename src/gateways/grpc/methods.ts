import {
  create,
  createFileRegistry,
  type DescMethod,
  type DescService,
  type FileRegistry,
  fromBinary,
  toBinary,
} from '@bufbuild/protobuf';
import * as wkt from '@bufbuild/protobuf/wkt';
import {
  type DescriptorProto,
  FieldDescriptorProto_Type,
  type FileDescriptorProto,
  FileDescriptorSetSchema,
} from '@bufbuild/protobuf/wkt';
import type { Offer, Relayed } from '../relay/catalogue.ts';
import type { Reflected } from './descriptors.ts';
import { schemaOf } from './json-schema.ts';

export interface MethodMapping {
  readonly service: string;
  readonly method: string;
}

export interface Methods {
  readonly offers: Offer<MethodMapping>[];
  /** The types that calls need, for `unpackTypes`. */
  readonly types: string;
}

/** A file that does not link costs its own services and those of the files that import it. */
export function methodsOf({ services, files }: Reflected): Methods {
  const linked = link(files);
  const usable = new Map<string, FileDescriptorProto>();
  const found = new Map<string, DescService>();
  const faults: string[] = [];
  for (const file of linked) {
    try {
      const registry = registryOf(file, linked);
      for (const { proto } of registry.files) usable.set(proto.name, proto);
      for (const service of registry.getFile(file.name)?.services ?? []) found.set(service.typeName, service);
    } catch (error) {
      faults.push(`${file.name}: ${(error as Error).message}`);
    }
  }
  const set = create(FileDescriptorSetSchema, { file: [...usable.values()] });
  return {
    offers: services.flatMap((name) => found.get(name)?.methods.map(offerOf) ?? unreadable(name, faults)),
    types: Buffer.from(toBinary(FileDescriptorSetSchema, set)).toString('base64'),
  };
}

export function unpackTypes(types: string): FileRegistry {
  return createFileRegistry(fromBinary(FileDescriptorSetSchema, Buffer.from(types, 'base64')));
}

function offerOf(method: DescMethod): Offer<MethodMapping> {
  const { name, parent } = method;
  return {
    id: `${parent.typeName}/${name}`,
    titles: [name, `${parent.name} ${name}`],
    aliases: [`${parent.name}/${name}`],
    relay: () => relayed(method),
  };
}

function relayed({ name, parent, methodKind, input, output }: DescMethod): Relayed<MethodMapping> {
  if (methodKind !== 'unary')
    throw new Error(`it is ${methodKind.replace('_', ' ')}, and only unary methods are relayed`);
  return {
    description: `Calls ${parent.typeName}/${name}.`,
    input: schemaOf(input, 'input'),
    output: schemaOf(output, 'output'),
    // Few services mark their idempotent methods, so the status code decides.
    isIdempotent: true,
    plan: { service: parent.typeName, method: name },
  };
}

function unreadable(service: string, faults: readonly string[]): Offer<MethodMapping> {
  const relay = (): never => {
    throw new Error(`its descriptors are incomplete${faults.length > 0 ? ` (${faults[0]})` : ''}`);
  };
  return { id: `${service}/*`, titles: [service], aliases: [], relay };
}

// Descriptors as protoc writes them name every type in full, list every import, and come in order. Those of other tools,
// and of Node's reflection service, do none of that. So imports are worked out here from the types that are used: each
// name is looked up from the innermost scope outwards, as protoc does, and the well-known types are always to be found.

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

/** Changes the files so that each names its types in full and imports just what it uses. Gives them with their imports. */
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

/** The types of one linked file and of all that it imports. */
export function registryOf(file: FileDescriptorProto, files: readonly FileDescriptorProto[]): FileRegistry {
  const byName = new Map(files.map((each) => [each.name, each]));
  return createFileRegistry(file, (name) => byName.get(name));
}

function linkFile(file: FileDescriptorProto, definitions: ReadonlyMap<string, Definition>): void {
  const imports = new Set<string>();
  const resolve = (name: string, scope: string): string => {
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
      field.typeName = resolve(field.typeName, scope);
      if (definitions.get(field.typeName)?.isEnum) field.type = FieldDescriptorProto_Type.ENUM;
    }
  }
  for (const method of file.service.flatMap((service) => service.method)) {
    method.inputType = resolve(method.inputType, scopeOf(file));
    method.outputType = resolve(method.outputType, scopeOf(file));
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

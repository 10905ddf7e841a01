import {
  create,
  createFileRegistry,
  type DescMethod,
  type DescService,
  type FileRegistry,
  fromBinary,
  toBinary,
} from '@bufbuild/protobuf';
import { type FileDescriptorProto, FileDescriptorSetSchema } from '@bufbuild/protobuf/wkt';
import type { Offer, Relayed } from '../relay/catalogue.ts';
import { schemaOf } from './json-schema.ts';
import { link, registryOf } from './linking.ts';
import type { Reflected } from './reflection.ts';

export interface Plan {
  readonly service: string;
  readonly method: string;
}

export interface Methods {
  readonly offers: Offer<Plan>[];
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

function offerOf(method: DescMethod): Offer<Plan> {
  const { name, parent } = method;
  return {
    id: `${parent.typeName}/${name}`,
    titles: [name, `${parent.name} ${name}`],
    aliases: [`${parent.name}/${name}`],
    relay: () => relayed(method),
  };
}

function relayed({ name, parent, methodKind, input, output }: DescMethod): Relayed<Plan> {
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

function unreadable(service: string, faults: readonly string[]): Offer<Plan> {
  const relay = (): never => {
    throw new Error(`its descriptors are incomplete${faults.length > 0 ? ` (${faults[0]})` : ''}`);
  };
  return { id: `${service}/*`, titles: [service], aliases: [], relay };
}

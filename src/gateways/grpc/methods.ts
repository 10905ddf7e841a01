// Describes each method of a gRPC service as an activity, with JSON Schemas for its messages.
import {
  create,
  createFileRegistry,
  type DescEnum,
  type DescField,
  type DescMessage,
  type DescMethod,
  type DescService,
  type FileRegistry,
  fromBinary,
  ScalarType,
  toBinary,
} from '@bufbuild/protobuf';
import {
  FeatureSet_FieldPresence,
  type FileDescriptorProto,
  FileDescriptorSetSchema,
  MethodOptions_IdempotencyLevel,
  MethodOptionsSchema,
} from '@bufbuild/protobuf/wkt';
import type { JsonObject } from '../../common/json.ts';
import type { Role, Schema } from '../../schema/contract.ts';
import type { Candidate, Relayed } from '../relay/catalogue.ts';
import { valuesAt } from './client.ts';
import { type Descriptors, link } from './descriptors.ts';

const FLOATING = { anyOf: [{ type: 'number' }, { enum: ['NaN', 'Infinity', '-Infinity'] }] };

const WELL_KNOWN: Readonly<Record<string, JsonObject>> = {
  'google.protobuf.Any': { type: 'object', properties: { '@type': { type: 'string' } }, additionalProperties: true },
  'google.protobuf.Duration': { type: 'string', pattern: '^-?\\d+(\\.\\d{1,9})?s$' },
  'google.protobuf.FieldMask': { type: 'string' },
  'google.protobuf.ListValue': { type: 'array' },
  'google.protobuf.NullValue': { type: 'null' },
  'google.protobuf.Struct': { type: 'object' },
  'google.protobuf.Timestamp': { type: 'string', format: 'date-time' },
  'google.protobuf.Value': {},
};

const WRAPPER = /^google\.protobuf\.(?:Double|Float|U?Int(?:32|64)|Bool|String|Bytes)Value$/;

/** The field numbers of the option `google.api.http`, and of its `get`. */
const HTTP_GET = [72_295_728, 2];

export interface MethodMapping {
  readonly service: string;
  readonly method: string;
}

/**
 * The methods of the services, and their `types` for `unpackTypes`. A file that does not link makes its own services
 * unreadable, and those of the files that import it.
 */
export function methodsOf({ services, files }: Descriptors): { candidates: Candidate<MethodMapping>[]; types: string } {
  const linked = link(files);
  const byName = new Map(linked.map((file) => [file.name, file]));
  const usable = new Map<string, FileDescriptorProto>();
  const found = new Map<string, DescService>();
  const faults: string[] = [];
  for (const file of linked) {
    try {
      const registry = createFileRegistry(file, (name) => byName.get(name));
      for (const { proto } of registry.files) usable.set(proto.name, proto);
      for (const service of registry.getFile(file.name)?.services ?? []) found.set(service.typeName, service);
    } catch (error) {
      faults.push(`${file.name}: ${(error as Error).message}`);
    }
  }
  const set = create(FileDescriptorSetSchema, { file: [...usable.values()] });
  return {
    candidates: services.flatMap((name) => found.get(name)?.methods.map(candidateOf) ?? unreadable(name, faults)),
    types: Buffer.from(toBinary(FileDescriptorSetSchema, set)).toString('base64'),
  };
}

export function unpackTypes(types: string): FileRegistry {
  return createFileRegistry(fromBinary(FileDescriptorSetSchema, Buffer.from(types, 'base64')));
}

function candidateOf(method: DescMethod): Candidate<MethodMapping> {
  const { name, parent, methodKind, input, output } = method;
  const id = `${parent.typeName}/${name}`;
  const relay = (): Relayed<MethodMapping> => {
    if (methodKind !== 'unary')
      throw new Error(`it is ${methodKind.replace('_', ' ')}, and only unary methods are relayed`);
    return {
      description: `Calls ${id}.`,
      input: schemaOf(input, 'input'),
      output: schemaOf(output, 'output'),
      isIdempotent: isIdempotent(method),
      takesOnlyDeclared: true,
      plan: { service: parent.typeName, method: name },
    };
  };
  return { id, titles: [name, `${parent.name} ${name}`], aliases: [`${parent.name}/${name}`], relay };
}

function isIdempotent({ idempotency, proto: { options } }: DescMethod): boolean {
  if (idempotency !== MethodOptions_IdempotencyLevel.IDEMPOTENCY_UNKNOWN) return true;
  return options !== undefined && valuesAt(toBinary(MethodOptionsSchema, options), HTTP_GET).length > 0;
}

function unreadable(service: string, faults: readonly string[]): Candidate<MethodMapping> {
  const relay = (): never => {
    throw new Error(`its descriptors are incomplete${faults.length > 0 ? ` (${faults[0]})` : ''}`);
  };
  return { id: `${service}/*`, titles: [service], aliases: [], relay };
}

/**
 * The JSON Schema of a message's protojson form. An input may be all that a protojson parser takes. An output is as a
 * printer writes it: lowerCamelCase names, 64-bit integers as text, and no field that has its zero value.
 */
function schemaOf(root: DescMessage, role: Role): Schema {
  const messages = new Set<DescMessage>();

  const ofMessage = (message: DescMessage): JsonObject => {
    const known = WRAPPER.test(message.typeName)
      ? ofValue(message.fields[0] as DescField)
      : WELL_KNOWN[message.typeName];
    if (known) return known;
    messages.add(message);
    return { $ref: `#/$defs/${message.typeName}` };
  };
  const ofValue = ({ message, enum: values, scalar }: DescField): JsonObject => {
    if (message) return ofMessage(message);
    return values ? ofEnum(values, role) : ofScalar(scalar as ScalarType, role);
  };
  const ofField = (field: DescField): JsonObject => {
    if (field.fieldKind === 'list') return { type: 'array', items: ofValue(field) };
    return field.fieldKind === 'map' ? { type: 'object', additionalProperties: ofValue(field) } : ofValue(field);
  };
  const ofFields = ({ fields }: DescMessage): JsonObject => {
    const properties = fields.flatMap((field) => {
      const schema = { ...ofField(field), ...(field.deprecated && { deprecated: true }) };
      const hasTwoNames = role === 'input' && field.name !== field.jsonName;
      const alias = hasTwoNames
        ? [[field.name, { ...schema, description: `Another name for ${field.jsonName}.` }]]
        : [];
      return [[field.jsonName, schema], ...alias];
    });
    const required = fields.filter(({ presence }) => presence === FeatureSet_FieldPresence.LEGACY_REQUIRED);
    const names = required
      .filter(({ name, jsonName }) => role === 'output' || name === jsonName)
      .map(({ jsonName }) => jsonName);
    return { type: 'object', ...(names.length > 0 && { required: names }), properties: Object.fromEntries(properties) };
  };

  const reference = ofMessage(root);
  const top = '$ref' in reference ? ofFields(root) : reference;
  const definitions: JsonObject = {};
  for (const message of messages) definitions[message.typeName] = ofFields(message);
  return { ...top, $defs: definitions };
}

/** A value that the descriptor does not know is written as its number. */
function ofEnum({ typeName, values }: DescEnum, role: Role): JsonObject {
  const names = values.map(({ name }) => name);
  if (role === 'input')
    return WELL_KNOWN[typeName] ?? { enum: [...names, ...new Set(values.map(({ number }) => number))] };
  return WELL_KNOWN[typeName] ?? { type: ['string', 'integer'], enum: names, 'x-open-enum': true };
}

function ofScalar(scalar: ScalarType, role: Role): JsonObject {
  const { STRING, BYTES, BOOL, DOUBLE, FLOAT, INT32, SINT32, SFIXED32, UINT32, FIXED32, UINT64, FIXED64 } = ScalarType;
  if (scalar === STRING) return { type: 'string' };
  if (scalar === BYTES) return { type: 'string', contentEncoding: 'base64' };
  if (scalar === BOOL) return { type: 'boolean' };
  if ([DOUBLE, FLOAT].includes(scalar)) return FLOATING;
  if ([INT32, SINT32, SFIXED32].includes(scalar)) return { type: 'integer', format: 'int32' };
  if ([UINT32, FIXED32].includes(scalar)) return { type: 'integer', format: 'uint32' };
  const format = [UINT64, FIXED64].includes(scalar) ? 'uint64' : 'int64';
  return { type: role === 'input' ? ['integer', 'string'] : 'string', format };
}

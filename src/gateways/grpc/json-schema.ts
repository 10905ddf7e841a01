// The JSON Schema of a message's protojson form. A request is held to all that a protojson parser takes, and an answer
// is described as a printer writes it: lowerCamelCase names, 64-bit integers as text, and no field that is at its zero.
import { type DescEnum, type DescField, type DescMessage, ScalarType } from '@bufbuild/protobuf';
import { FeatureSet_FieldPresence } from '@bufbuild/protobuf/wkt';
import type { JsonObject } from '../../common/json.ts';
import type { Role, Schema } from '../../schema/contract.ts';

const FLOAT = { anyOf: [{ type: 'number' }, { enum: ['NaN', 'Infinity', '-Infinity'] }] };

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

export function schemaOf(root: DescMessage, role: Role): Schema {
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
  const wide = (format: string): JsonObject => ({ type: role === 'input' ? ['integer', 'string'] : 'string', format });
  switch (scalar) {
    case ScalarType.STRING:
      return { type: 'string' };
    case ScalarType.BYTES:
      return { type: 'string', contentEncoding: 'base64' };
    case ScalarType.BOOL:
      return { type: 'boolean' };
    case ScalarType.DOUBLE:
    case ScalarType.FLOAT:
      return FLOAT;
    case ScalarType.INT32:
    case ScalarType.SINT32:
    case ScalarType.SFIXED32:
      return { type: 'integer', format: 'int32' };
    case ScalarType.UINT32:
    case ScalarType.FIXED32:
      return { type: 'integer', format: 'uint32' };
    case ScalarType.UINT64:
    case ScalarType.FIXED64:
      return wide('uint64');
    default:
      return wide('int64');
  }
}

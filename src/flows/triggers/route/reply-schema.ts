import type { JsonObject } from '../../../schema/json.ts';
import type { ObjectShape, ScalarKind, Shape } from '../../compiler/shapes.ts';

const SCALARS: Partial<Record<ScalarKind, JsonObject>> = {
  null: { type: 'null' },
  bool: { type: 'boolean' },
  int: { type: 'integer' },
  uint: { type: 'integer' },
  double: { type: 'number' },
  string: { type: 'string' },
  bytes: { type: 'string', contentEncoding: 'base64' },
  timestamp: { type: 'string', format: 'date-time' },
  duration: { type: 'string' },
};

/** The shapes of recursive schemas have no end. Past either limit, and where one meets itself, any value is allowed. */
const MAX_DEPTH = 12;
const MAX_PARTS = 2000;

/** The JSON Schema of a value of this shape. */
export function schemaOfShape(root: Shape): JsonObject {
  let parts = 0;

  const schemaOf = (shape: Shape, outer: readonly Shape[]): JsonObject => {
    if (++parts > MAX_PARTS || outer.length > MAX_DEPTH || outer.includes(shape)) return {};
    const inner = (member: Shape): JsonObject => schemaOf(member, [...outer, shape]);
    if (shape.kind === 'optional') return { anyOf: [inner(shape.value), SCALARS.null] };
    if (shape.kind === 'list') return { type: 'array', items: inner(shape.item()) };
    return shape.kind === 'object' ? objectSchema(shape, inner) : (SCALARS[shape.kind] ?? {});
  };

  return schemaOf(root, []);
}

function objectSchema(shape: ObjectShape, inner: (member: Shape) => JsonObject): JsonObject {
  const { fields, others, isWritten, required } = shape;
  return {
    type: 'object',
    required: isWritten ? [...fields.keys()] : required,
    properties: Object.fromEntries([...fields].map(([name, member]) => [name, inner(member())])),
    additionalProperties: others && inner(others()),
  };
}

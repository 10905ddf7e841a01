import type { Schema } from '../../schema/contract.ts';
import type { Keywords } from '../../schema/keywords.ts';
import { valueAt } from '../../schema/pointer.ts';
import { mapSchema } from '../relay/map-schema.ts';

/**
 * A schema without its `readOnly` or `writeOnly` fields, which are then neither required nor relayed. The mark means
 * nothing on the fields of the objects in `exempt`, such as a path parameter that shares the type of a read-only id.
 */
export function withoutFields(schema: Schema, mark: 'readOnly' | 'writeOnly', exempt: readonly unknown[]): Schema {
  if (!JSON.stringify(schema).includes(`"${mark}":true`)) return schema;
  /** A schema and all that apply with it. The reader has refused any circle of them. */
  const partsOf = (part: Schema): Keywords[] => {
    if (typeof part === 'boolean') return [];
    const { $ref, allOf = [], anyOf = [] } = part as Keywords;
    const target = $ref === undefined ? [] : [valueAt(schema, $ref.slice(1)) as Schema];
    const notNull = anyOf.filter((branch) => (branch as Keywords).type !== 'null');
    return [part, ...[...target, ...allOf, ...(notNull.length === 1 ? notNull : [])].flatMap(partsOf)];
  };
  return mapSchema(schema, (object) => {
    if (exempt.includes(object)) return object;
    const fields = partsOf(object).flatMap(({ properties = {} }) => Object.entries(properties));
    const marked = fields.filter(([, field]) => partsOf(field).some((part) => part[mark]));
    return marked.length === 0 ? object : without(object, new Set(marked.map(([name]) => name)));
  });
}

function without(object: Keywords, names: ReadonlySet<string>): Keywords {
  const { properties, required, allOf } = object;
  return {
    ...object,
    properties: properties && Object.fromEntries(Object.entries(properties).filter(([name]) => !names.has(name))),
    required: required?.filter((name) => !names.has(name)),
    allOf: allOf?.map((part) => (typeof part === 'boolean' ? part : without(part, names))),
  };
}

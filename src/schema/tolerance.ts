// The marks by which a gateway's contract says that answers may stray from it. decoder.ts acts on them.
import { isObject } from '../common/json.ts';
import type { Contract, Schema } from './contract.ts';
import type { Keywords } from './keywords.ts';

type Marks = Pick<Keywords, 'x-tolerant' | 'x-enforce' | 'x-keep-unknown'>;

const text = { type: 'string' };
const LIST = {
  description: 'Where the answer does not fit this schema. Those values are as they came.',
  type: 'array',
  items: { type: 'object', required: ['path', 'message'], properties: { path: text, message: text } },
};

/** The field in which an output can list its mismatches. Undefined for an output that is no record. */
export function listNameFor(output: Schema): string | undefined {
  const { properties, additionalProperties } = Object(output) as Keywords;
  if (!properties || additionalProperties) return undefined;
  return ['mismatches', '_mismatches'].find((name) => !Object.hasOwn(properties, name));
}

/** A schema with those of the marks that are set, and with the field that `x-tolerant` names. */
export function withMarks(schema: Schema, marks: Marks): Schema {
  if (typeof schema === 'boolean') return schema;
  const list = marks['x-tolerant'];
  return {
    ...schema,
    ...Object.fromEntries(Object.entries(marks).filter(([, mark]) => mark)),
    ...(typeof list === 'string' && { properties: { ...(schema as Keywords).properties, [list]: LIST } }),
  };
}

/** What the source itself says. Undefined for a contract that has no marks. */
export function withoutMarks(contract: Contract): Contract | undefined {
  if (!isObject(contract.output) || !contract.output['x-tolerant']) return undefined;
  return { ...contract, input: unmarked(contract.input), output: unmarked(contract.output) };
}

function unmarked(schema: Schema | undefined): Schema | undefined {
  if (typeof schema !== 'object') return schema;
  const { 'x-tolerant': list, 'x-enforce': _enforce, 'x-keep-unknown': _keep, ...rest } = schema as Keywords;
  if (typeof list !== 'string') return rest;
  const { [list]: _list, ...properties } = rest.properties ?? {};
  return { ...rest, properties };
}

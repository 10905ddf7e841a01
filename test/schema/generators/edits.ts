import fc from 'fast-check';
import { subschemasOf } from '../../../src/schema/keywords.ts';
import { NAMES } from './schemas.ts';
import { chooser } from './values.ts';

const FIELDS = [
  { type: 'string' },
  { type: 'integer', default: 4 },
  { type: ['boolean', 'null'] },
  { enum: ['a', 'b'] },
  { type: 'object', properties: { a: { type: 'string' } } },
  {},
];

const KEYWORDS = {
  type: ['string', 'integer', 'number', 'object', 'array', ['string', 'null'], ['string', 'integer']],
  enum: [['a'], ['a', 'b'], ['a', 'ab', 'b', '']],
  minimum: [-1, 0, 1],
  exclusiveMaximum: [4, 7],
  multipleOf: [1, 2],
  minLength: [1, 2],
  maxLength: [2, 9],
  pattern: ['^[a-z]*$', 'a|b'],
  format: ['email', 'int64'],
  minItems: [1],
  maxItems: [1, 3],
  uniqueItems: [true],
  minProperties: [1, 2],
  maxProperties: [1, 3],
  additionalProperties: [false, true, { type: 'string' }],
  unevaluatedProperties: [false],
  patternProperties: [{ '^[cd]': { type: 'string' } }],
  propertyNames: [{ maxLength: 2 }],
  dependentRequired: [{ a: ['b'] }],
  not: [{ required: ['c'] }, { const: 'a' }],
  default: ['ab', 4, {}],
  'x-presence': ['explicit'],
  'x-open-enum': [true],
};

const addField = (schema, { pick }) => {
  schema.properties &&= { [pick([...NAMES, 'fresh'])]: pick(FIELDS), ...schema.properties };
};

const EDITS = [
  addField,
  addField,
  addField,
  (schema, { pick }) => delete schema[pick(Object.keys(schema))],
  (schema, { pick }) => schema.properties && delete schema.properties[pick(Object.keys(schema.properties))],
  (schema, { pick }) => {
    const keyword = pick(Object.keys(KEYWORDS));
    schema[keyword] = pick(KEYWORDS[keyword]);
  },
  (schema, { pick }) => {
    const keyword = pick(Object.keys(schema));
    if (keyword in KEYWORDS) schema[keyword] = pick(KEYWORDS[keyword]);
  },
  (schema, { pick }) => {
    const name = pick(Object.keys(schema.properties ?? { a: true }));
    const { required = [] } = schema;
    schema.required = required.includes(name) ? required.filter((other) => other !== name) : [...required, name];
  },
  (schema, { pick }) => {
    const [name, field] = pick(Object.entries(schema.properties ?? {})) ?? [];
    if (name) schema.properties.newer = { ...field, 'x-renamed-from': name };
  },
  (schema, { pick }) => (schema.anyOf ?? schema.oneOf)?.push(pick(FIELDS)),
  (schema) => (schema.anyOf ?? schema.oneOf)?.length > 1 && (schema.anyOf ?? schema.oneOf).pop(),
  (schema) => schema.anyOf && Object.assign(schema, { oneOf: schema.anyOf, anyOf: undefined }),
  (schema, { pick }) => {
    const branch = { ...schema };
    for (const keyword of Object.keys(schema)) delete schema[keyword];
    schema[pick(['anyOf', 'oneOf'])] = [branch, pick(FIELDS)];
  },
];

/** Next versions of a schema from `schemas()`, each with one or two edits. Some are not valid schemas. */
export function editsOf(schema) {
  return fc.nat().map((seed) => {
    const choose = chooser(seed);
    choose.below(2);
    return choose.oneIn(3) ? edited(edited(schema, choose), choose) : edited(schema, choose);
  });
}

function edited(original, choose) {
  const text = JSON.stringify(original);
  for (;;) {
    const schema = JSON.parse(text);
    const reached = [schema];
    for (const each of reached) reached.push(...subschemasOf(each).filter((inner) => typeof inner === 'object'));
    choose.pick(EDITS)(choose.pick(reached), choose);
    if (JSON.stringify(schema) !== text) return JSON.parse(JSON.stringify(schema));
  }
}

import fc from 'fast-check';

/** Few names, so that fields meet across branches, conditions and versions. Two of them are traps. */
export const NAMES = ['a', 'b', 'c', 'd', 'toString', 'x/y'];

const name = fc.constantFrom(...NAMES);
const some = (model) => fc.record(model, { requiredKeys: [], noNullPrototype: true });
const merge = (...parts) => fc.tuple(...parts).map((objects) => Object.assign({}, ...objects));
const rarely = (part, oneIn = 5) => fc.oneof({ weight: oneIn - 1, arbitrary: fc.constant({}) }, part);
const one = (keyword, value) => value.map((made) => ({ [keyword]: made }));
const fieldsOf = (schema) => fc.dictionary(name, schema, { minKeys: 1, maxKeys: 4, noNullPrototype: true });

const string = merge(
  fc.constant({ type: 'string' }),
  rarely(some({ minLength: fc.nat(2), maxLength: fc.integer({ min: 2, max: 8 }) }), 3),
  rarely(fc.constantFrom({ pattern: '^[a-z]*$' }, { pattern: 'a|b' }, { format: 'email' }, { format: 'date-time' })),
  rarely(fc.constant({ default: 'ab' })),
);

const number = merge(
  fc.constantFrom({ type: 'integer' }, { type: 'number' }),
  rarely(some({ minimum: fc.integer({ min: -2, max: 2 }), exclusiveMaximum: fc.integer({ min: 5, max: 9 }) }), 3),
  rarely(fc.constantFrom({ multipleOf: 2 }, { multipleOf: 0.1 }, { format: 'int32' }, { format: 'int64' })),
  rarely(fc.constant({ default: 4 })),
);

const listed = fc.oneof(
  merge(
    one('enum', fc.subarray(['a', 'ab', 'b', ''], { minLength: 1 })),
    rarely(fc.constant({ type: 'string' }), 2),
    rarely(fc.constant({ 'x-open-enum': true })),
  ),
  fc.constantFrom({ const: 1 }, { enum: [0, 'a', null] }, { oneOf: [{ const: 'a' }, { const: 'b' }] }),
);

const other = fc.constantFrom(
  { type: 'boolean' },
  { type: 'boolean', default: true },
  { type: 'boolean', 'x-presence': 'explicit' },
  { type: 'integer', 'x-bigint': true },
  { type: ['string', 'integer'] },
  { type: 'object' },
  {},
);

const scalar = fc.oneof(string, number, listed, other);

function recordOf(field) {
  return fc
    .tuple(
      fieldsOf(field),
      fc.subarray(NAMES, { maxLength: 3 }),
      rarely(fc.constantFrom({ additionalProperties: false }, { unevaluatedProperties: false }), 3),
    )
    .map(([properties, required, closing]) => ({
      type: 'object',
      properties,
      required: required.filter((key) => Object.hasOwn(properties, key)),
      ...closing,
    }));
}

const withFields = (record, fields) => ({ ...record, properties: { ...record.properties, ...fields } });

function taggedOf(record) {
  return fc
    .tuple(fc.constantFrom('oneOf', 'anyOf'), fc.array(record, { minLength: 2, maxLength: 3 }))
    .map(([keyword, records]) => ({
      [keyword]: records.map((branch, index) => ({
        ...withFields(branch, { kind: { const: `k${index}` } }),
        required: [...branch.required, 'kind'],
      })),
    }));
}

function conditionOf(field) {
  return fc.oneof(
    fc.tuple(name, name).map(([given, needed]) => ({ dependentRequired: { [given]: [needed] } })),
    name.map((key) => ({ not: { required: [key] } })),
    fc
      .tuple(name, fieldsOf(field))
      .map(([key, properties]) => ({ if: { not: { required: [key] } }, else: { properties } })),
    fc.tuple(name, name).map((keys) => ({ anyOf: keys.map((key) => ({ required: [key] })) })),
    fc.constantFrom({ minProperties: 1 }, { maxProperties: 2 }),
  );
}

function nested(depth, { unions, recursive }) {
  if (depth === 0) return scalar;
  const inner = nested(depth - 1, { unions, recursive });
  const field = recursive ? fc.oneof({ weight: 9, arbitrary: inner }, fc.constant({ $ref: '#' })) : inner;
  const record = recordOf(field);
  const object = fc.oneof(
    { weight: 5, arbitrary: record },
    fc
      .tuple(record, inner)
      .map(([base, schema]) => withFields(base, { old: schema, new: { ...schema, 'x-renamed-from': 'old' } })),
    ...(unions ? [merge(record, conditionOf(inner))] : []),
    taggedOf(record),
  );
  const list = merge(
    fc.constant({ type: 'array' }),
    one('items', field),
    rarely(some({ maxItems: fc.constant(2), minItems: fc.nat(1), uniqueItems: fc.constant(true) })),
    rarely(one('prefixItems', fc.tuple(inner)), 8),
  );
  const keyed = fc.oneof(
    merge(fc.constant({ type: 'object' }), one('additionalProperties', field)),
    merge(fc.constant({ type: 'object' }), one('properties', fieldsOf(inner)), one('additionalProperties', inner)),
    merge(
      fc.constantFrom(
        { type: 'object' },
        { type: 'object', additionalProperties: false },
        { type: 'object', properties: {} },
      ),
      one('patternProperties', one('^[ab]', inner)),
    ),
    fc.constant({ type: 'object', propertyNames: { maxLength: 3 } }),
  );
  const nullable = inner.map((schema) => ({ anyOf: [schema, { type: 'null' }] }));
  const untagged = fc
    .tuple(fc.constantFrom('oneOf', 'anyOf'), inner, inner)
    .map(([keyword, ...branches]) => ({ [keyword]: branches }));
  const any = fc.oneof(
    { weight: 4, arbitrary: scalar },
    { weight: 3, arbitrary: object },
    list,
    keyed,
    nullable,
    ...(unions ? [untagged] : []),
  );
  return Object.assign(any, { object });
}

/**
 * Schemas of objects, as an author might write them. Read them as `imported`, which drops a default that does not fit.
 * With `unions: false` they have no untagged unions and no conditions.
 */
export function schemas({ depth = 3, unions = true, recursive = true } = {}) {
  // The copy makes every subschema an object of its own, as it is in a file.
  return nested(depth, { unions, recursive }).object.map((schema) => JSON.parse(JSON.stringify(schema)));
}

/** Schemas that are mostly untagged unions and conditions, of every kind and inside each other. */
export function branchingSchemas({ fromCode }) {
  const level = (inner) => {
    const record = recordOf(fc.oneof({ weight: 6, arbitrary: inner }, fc.constant({ $ref: '#' })));
    const mention = fc.oneof(record, one('properties', fieldsOf(inner)), conditionOf(inner));
    const list = merge(fc.constant({ type: 'array' }), one('items', inner), rarely(fc.constant({ uniqueItems: true })));
    const keyed = merge(
      fc.constant({ type: 'object' }),
      fc.oneof(one('additionalProperties', inner), one('patternProperties', one('^[ab]', inner))),
      rarely(fc.constantFrom({ propertyNames: { maxLength: 3 } }, { maxProperties: 2 })),
    );
    const renamed = fc
      .tuple(record, scalar, fc.subarray(['new']))
      .map(([base, schema, required]) =>
        withFields({ ...base, required }, { old: schema, new: { ...schema, 'x-renamed-from': 'old' } }),
      );
    const branch = fc.oneof({ weight: 5, arbitrary: record }, taggedOf(record), list, keyed, renamed, inner);
    const union = merge(
      fc
        .tuple(fc.constantFrom('oneOf', 'anyOf'), fc.array(branch, { minLength: 2, maxLength: 3 }))
        .map(([keyword, branches]) => ({ [keyword]: branches })),
      rarely(fc.constant(fromCode ? { 'x-union': 'fitting' } : {}), 3),
    );
    const condition = fc.oneof(
      merge(one('if', mention), one('then', mention), rarely(one('else', mention), 2)),
      one('not', mention),
      merge(one('unevaluatedProperties', scalar), rarely(one('allOf', fc.tuple(record)), 2)),
      one('dependentSchemas', fieldsOf(mention)),
      conditionOf(inner),
      fc.constantFrom({ propertyNames: { maxLength: 3 } }, { not: { required: ['old'] } }),
    );
    const object = fc.oneof(merge(fc.oneof(record, renamed, keyed), condition), merge(record, union));
    const contains = merge(one('contains', inner), some({ minContains: fc.nat(2), maxContains: fc.constant(2) }));
    const any = fc.oneof(
      scalar,
      record,
      union,
      union,
      object,
      merge(list, contains),
      merge(union, fc.constant({ unevaluatedProperties: false })),
      merge(one('prefixItems', fc.tuple(inner)), one('unevaluatedItems', scalar), rarely(contains, 2)),
      fc.constant({ enum: [[1], { a: 1, b: [] }, 'a'] }),
      merge(scalar, one('not', scalar)),
    );
    return Object.assign(any, { record });
  };
  return level(level(level(scalar))).record.map((schema) => JSON.parse(JSON.stringify(schema)));
}

/** Records in which most fields have a default, so that one value can be sent in several ways. */
export function defaultedRecords() {
  const defaulted = fc.constantFrom({ type: 'boolean', default: true }, { enum: ['a', 'b'], default: 'a' });
  const inner = recordOf(fc.oneof({ weight: 3, arbitrary: defaulted }, scalar));
  const outer = recordOf(fc.oneof(defaulted, inner, merge(fc.constant({ type: 'array' }), one('items', inner))));
  return fc.oneof(inner, outer).map((schema) => JSON.parse(JSON.stringify(schema)));
}

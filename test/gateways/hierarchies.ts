// Documents in which schemas inherit from each other, for the tests of calls and of the gate.
import fc from 'fast-check';
import type { Files } from '../support/project.ts';

export const text = { type: 'string' };
export const integer = { type: 'integer' };
export const ref = (name: string, folder = '#/components/schemas') => ({ $ref: `${folder}/${name}` });
export const record = (properties: object, rest: object = {}) => ({ type: 'object', properties, ...rest });

const base = (discriminator: unknown, properties: object = {}, rest: object = {}) =>
  record({ kind: text, name: text, ...properties }, { required: ['kind'], discriminator, ...rest });
const heir = (parent: string | object, properties: object, rest: object = {}) => ({
  allOf: [typeof parent === 'string' ? ref(parent) : parent, record(properties)],
  ...rest,
});
const KIND = { propertyName: 'kind' };

/** An operation for each schema, named after it, which takes it and answers with it. */
export function echoing(bodies: Record<string, unknown>) {
  const operations = Object.entries(bodies).map(([operationId, schema]) => {
    const content = { 'application/json': { schema } };
    return [`/${operationId}`, { post: { operationId, requestBody: { content }, responses: { 200: { content } } } }];
  });
  return Object.fromEntries(operations);
}

const schemas = {
  Member: base(KIND, { id: { ...text, readOnly: true } }),
  Person: {
    allOf: [
      ref('Member'),
      record(
        { mail: text, age: integer, boss: ref('Member'), pin: { ...text, writeOnly: true } },
        { required: ['mail'] },
      ),
    ],
  },
  Employee: heir('Person', { desk: record({ floor: integer }), badge: { ...text, readOnly: true } }),
  Robot: heir('Member', { model: text, age: text }),
  Described: { allOf: [ref('Member')], description: 'Any member.' },

  Shape: base({ ...KIND, mapping: { round: 'Circle', disc: '#/components/schemas/Circle', odd: './odd.json' } }),
  Circle: heir('Shape', { radius: integer }),
  Square: heir('Shape', { side: integer }, { 'x-discriminator-value': 'square' }),
  Star: heir('Shape', { kind: { enum: ['star'] }, points: integer }),
  Oval: { $ref: './oval.json' },
  SavedShape: heir('Shape', { id: text }),

  Pet: base(KIND),
  Cat: heir('Pet', { lives: integer }),
  Dog: heir('Pet', { breed: text }, { discriminator: { propertyName: 'breed', mapping: { poodle: 'Poodle' } } }),
  Poodle: heir('Dog', { curls: integer }),

  Event: base({ ...KIND, mapping: { on: 'Started', off: 'Stopped' } }, {}, { oneOf: [ref('Started'), ref('Stopped')] }),
  Started: heir('Event', { at: text }),
  Stopped: heir('Event', { code: integer }),
  Either: { oneOf: [ref('Left'), ref('Right')] },
  Left: heir('Either', { left: text }),
  Right: heir('Either', { right: text }),

  Job: record({ kind: { enum: ['PRINT_JOB', 'MAIL'] }, data: { type: 'object' } }, { discriminator: KIND }),
  PrintJob: heir('Job', { pages: integer, data: record({ paper: text }) }),
  MailJobDto: heir('Job', { to: text }),

  Note: record({ name: text }, { discriminator: KIND }),
  Memo: heir('Note', { to: text }),

  File: base(KIND),
  Photo: heir('File', { width: integer }),
  Lost: heir('File', { owner: ref('Nowhere') }),
};

const three = {
  openapi: '3.0.3',
  components: { schemas },
  paths: echoing({
    ...Object.fromEntries(
      'Member Person Robot Described Shape SavedShape Pet Event Started Either Job Note Memo File'
        .split(' ')
        .map((name) => [name, ref(name)]),
    ),
    Team: record({
      list: { type: 'array', items: ref('Member') },
      map: { type: 'object', additionalProperties: ref('Member') },
      maybe: { allOf: [ref('Member')], nullable: true },
    }),
    Extended: heir('Member', { since: text }),
    Untagged: { oneOf: [ref('Member'), record({ pet: ref('Pet') })] },
    Picked: { oneOf: [ref('Cat'), ref('Dog')], discriminator: KIND },
    Cornered: { oneOf: [ref('Square'), ref('Star')], discriminator: KIND },
  }),
};

const definition = (name: string) => ref(name, '#/definitions');
const two = {
  swagger: '2.0',
  definitions: {
    Member: base('kind'),
    Person: { allOf: [definition('Member')], properties: { mail: text } },
    Robot: heir(definition('Member'), { model: text }, { 'x-ms-discriminator-value': '#Shop.Robot' }),
  },
  paths: {
    '/member': {
      post: {
        operationId: 'Member',
        parameters: [{ name: 'member', in: 'body', schema: definition('Member') }],
        responses: { 200: { schema: definition('Member') } },
      },
    },
  },
};

/** Families of every shape, with subtypes that say again, in other ways, what their bases say. */
function generated(count: number) {
  const name = fc.constantFrom('A', 'B', 'C', 'D', 'E');
  const field = fc.oneof(
    fc.constantFrom(text, integer, {}, { type: 'object' }, record({ x: text }), record({ y: integer }), {
      enum: ['a'],
    }),
    name.map((each) => ref(each)),
    name.map((each) => ({ type: 'array', items: ref(each) })),
    fc.tuple(name, name).map((names) => ({ oneOf: names.map((each) => ref(each)) })),
  );
  const type = fc.record({
    parent: fc.nat(),
    properties: fc.dictionary(fc.constantFrom('p', 'q', 'r'), field, { maxKeys: 2 }),
    rest: fc.record(
      {
        required: fc.subarray(['kind', 'p'], { minLength: 1 }),
        additionalProperties: fc.boolean(),
        nullable: fc.constant(true),
        discriminator: fc.constantFrom(KIND, { propertyName: 'sort' }),
      },
      { requiredKeys: [] },
    ),
  });
  const families = fc.sample(fc.array(type, { minLength: 5, maxLength: 5 }), { seed: 19, numRuns: count });
  const all = families.flatMap((types, family) =>
    types.map(({ parent, properties, rest }, index) => {
      const schema =
        index === 0
          ? base(KIND, properties, { ...rest, discriminator: KIND })
          : heir('ABCDE'[parent % index]!, properties, rest);
      return ['ABCDE'[index]! + family, JSON.parse(JSON.stringify(schema).replace(/schemas\/\w/g, `$&${family}`))];
    }),
  );
  const bodies = all.filter(([each]) => /^[AB]/.test(each)).map(([each]) => [each, ref(each)]);
  return {
    openapi: '3.0.3',
    components: { schemas: Object.fromEntries(all) },
    paths: echoing(Object.fromEntries(bodies)),
  };
}

export const HIERARCHIES = {
  three: {
    'api.json': three,
    'odd.json': heir(ref('Shape', './api.json#/components/schemas'), { edges: integer }),
    'oval.json': heir(ref('Shape', './api.json#/components/schemas'), { width: integer }),
  },
  two: { 'api.json': two },
  generated: { 'api.json': generated(12) },
} satisfies Record<string, Files>;

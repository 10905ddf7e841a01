// The kinds of schema that the benchmark draws: one for each part of the vocabulary, and for each tool that writes schemas.
import { z } from 'zod';
import { Changed, Draw, type Drawn, type Fields, type Part } from './draw.ts';
import { echo } from './synthetic.ts';
import type { Workload } from './workload.ts';

const BYTES = 80_000;

/** For the keywords that ajv reads only in this dialect. */
export const DRAFT_2020 = { $schema: 'https://json-schema.org/draft/2020-12/schema' };

const CLOSED = { additionalProperties: false };

/** Who wrote a schema, where that changes the contract that Riser makes of it. */
export type Source = 'zod' | 'types' | 'gateway';

export interface Construct {
  name: string;
  source?: Source;
  /** Some values have another type than their schema's, and are converted. */
  strays?: boolean;
  root(draw: Draw): Part;
}

/** A construct whose payload is a record with one long list. */
function listOf(name: string, item: (draw: Draw) => Part, rootKeywords: object = {}): Construct {
  return { name, root: (draw) => draw.record([draw.filled(item(draw), BYTES)], rootKeywords) };
}

export const CONSTRUCTS = {
  records: listOf('clean records', plainRecord),
  small: { name: 'one small record', root: plainRecord },
  'unknown-small': { name: 'one small record with an unknown field', root: recordWithUnknown },
  'unknown-fields': listOf('records with one unknown field each', recordWithUnknown),
  sparse: listOf('records with one declared field in fifteen', (draw) =>
    draw.record([draw.integer(), ...[...draw.scalars(), ...draw.scalars()].map((part) => draw.unknown(part))]),
  ),
  nested: listOf('nested records', nestedRecord),
  optional: listOf('missing fields that get zeros and defaults', (draw) =>
    draw.record([
      ...draw.scalars(),
      draw.optional(draw.text(), ''),
      draw.optional(draw.integer({ default: 3 }), 3),
      draw.optional(draw.choice()),
    ]),
  ),
  numbers: listOf('a list of numbers', (draw) => draw.number()),
  text: listOf('long texts with escapes', (draw) =>
    draw.string({}, () => Array.from({ length: 200 }, () => `The "café" ${draw.word()}`).join('\n')),
  ),
  patterns: listOf('strings with ordinary patterns', (draw) => draw.record(patterns(draw))),
  formats: listOf('strings with formats', (draw) => draw.record(formats(draw))),
  bounds: listOf('multipleOf, uniqueItems, contains and counts', boundedRecord),
  'root-condition': { name: 'clean records under a root with one if/then', root: rootCondition },
  'item-conditions': listOf('records with an if/then/else each', conditionalRecord),
  dependencies: listOf('dependentRequired, dependentSchemas and not', dependentRecord, DRAFT_2020),
  'all-of': listOf('$ref, allOf and unevaluatedProperties', extendedRecord, DRAFT_2020),
  unions: listOf('untagged unions of two records', (draw) =>
    draw.union('anyOf', [plainRecord(draw), plainRecord(draw)]),
  ),
  'one-of': listOf('untagged oneOf of four closed records', (draw) => {
    const shared = draw.fields([draw.integer(), draw.text()]);
    const branch = (): Part => draw.record({ ...shared, ...draw.fields(draw.scalars()) }, CLOSED);
    return draw.union('oneOf', Array.from({ length: 4 }, branch));
  }),
  'shared-fields': listOf('untagged unions beside shared fields', (draw) => {
    const union = draw.union('oneOf', [draw.record([draw.text()]), draw.record([draw.integer(), draw.boolean()])]);
    const shared = draw.record([...draw.scalars(), draw.optional(draw.text(), '')], union.schema);
    return { ...shared, value: () => ({ ...(shared.value() as object), ...(union.value() as object) }) };
  }),
  'stray-unions': listOf('untagged unions with an unknown field each', (draw) =>
    draw.union('anyOf', [recordWithUnknown(draw), recordWithUnknown(draw)]),
  ),
  'many-branches': {
    ...listOf('unions of twenty TypeScript types, with an unknown field each', (draw) => {
      const shared = draw.fields([...draw.scalars(), draw.unknown(draw.text())]);
      const branch = (): Part => draw.record({ ...shared, ...draw.fields([draw.text()]) });
      return draw.union('anyOf', Array.from({ length: 20 }, branch));
    }),
    source: 'types',
  },
  'dated-unions': {
    ...listOf('unions from TypeScript types, with a Date', (draw) =>
      draw.union('anyOf', [plainRecord(draw), draw.record([...draw.scalars(), draw.dateTime({ 'x-date': true })])]),
    ),
    source: 'types',
  },
  'closed-unions': listOf(
    'untagged unions under unevaluatedProperties: false',
    (draw) => draw.union('oneOf', [plainRecord(draw), plainRecord(draw)], { unevaluatedProperties: false }),
    DRAFT_2020,
  ),
  wide: { ...listOf('records with a few of 64 optional fields', wideRecord), source: 'types' },
  'listed-values': listOf('enums of lists and records', (draw) => {
    const values = [draw.list(draw.integer()).value(), draw.record([draw.text()]).value()];
    return draw.record([...draw.scalars(), { schema: { enum: values }, value: () => draw.pick(values) }]);
  }),
  unevaluated: listOf('unevaluatedProperties and unevaluatedItems with a schema', unevaluatedRecord, DRAFT_2020),
  'scalar-unions': listOf('unions of scalars and lists', (draw) =>
    draw.record([
      draw.union('anyOf', [draw.text(), draw.integer()]),
      draw.union('oneOf', [draw.text(), draw.list(draw.text())]),
      draw.union('anyOf', [draw.choice(), draw.number(), draw.boolean()]),
    ]),
  ),
  tagged: listOf('tagged unions of four records', (draw) => draw.union('oneOf', taggedRecords(draw, draw.name()))),
  nullable: listOf('nullable fields, in each spelling', (draw) =>
    draw.record([
      draw.nullable(draw.text(), { type: ['string', 'null'] }),
      draw.nullable(draw.integer(), { type: 'integer', nullable: true }),
      draw.nullable(draw.number()),
      draw.nullable(plainRecord(draw)),
    ]),
  ),
  maps: listOf('maps of numbers and of records', (draw) =>
    draw.record([draw.map(draw.number()), draw.map(draw.record([draw.integer(), draw.text()]))]),
  ),
  'key-patterns': listOf('maps with patternProperties and propertyNames', (draw) => {
    const [text, key] = [draw.text(), '^[a-z]+-[0-9]+$'];
    return draw.record([
      draw.map(text, { patternProperties: { [key]: text.schema }, ...CLOSED }),
      draw.map(text, { propertyNames: { pattern: key }, additionalProperties: text.schema }),
    ]);
  }),
  'free-form': listOf('free-form and open objects', (draw) =>
    draw.record([
      { ...nestedRecord(draw), schema: { type: 'object' } },
      draw.record([draw.integer(), { ...draw.text(), schema: undefined }], { additionalProperties: true }),
    ]),
  ),
  tuples: listOf('tuples', (draw) => tuple(draw.shuffled(draw.scalars())), DRAFT_2020),
  recursion: listOf('trees of a recursive schema', tree),
  bigint: listOf('records with an x-bigint id', (draw) => {
    const value = (): bigint => BigInt(`1${draw.digits(9)}${draw.digits(9)}`);
    return draw.record([...draw.scalars(), { schema: { type: 'integer', 'x-bigint': true }, value }]);
  }),
  dates: listOf('records with an x-date', (draw) =>
    draw.record([...draw.scalars(), draw.dateTime({ 'x-date': true })]),
  ),
  renamed: listOf('records with a renamed field', renamedRecord),
  secret: {
    name: 'a secret beside records with unknown fields',
    root: (draw) => draw.record([draw.text({ 'x-secret': true }), draw.filled(recordWithUnknown(draw), BYTES)]),
  },
  zod: { ...listOf("zod's export", zodRecord, DRAFT_2020), source: 'zod' },
  pydantic: listOf("pydantic's export", pydanticModel, DRAFT_2020),
  'typescript-unions': { ...listOf('unions from TypeScript types', overlappingUnion), source: 'types' },
  'gateway-clean': { ...listOf("a gateway's answer", nestedRecord), source: 'gateway' },
  'gateway-strays': { ...listOf("a gateway's answer that strays", strayingRecord), source: 'gateway', strays: true },
  mixed: listOf('many constructs, nested at random', mixture, DRAFT_2020),
} satisfies Record<string, Construct>;

export function drawFrom(construct: Pick<Construct, 'name' | 'root'>, seed: number): Drawn {
  const draw = new Draw(`${seed}/${construct.name}`);
  return draw.finish(construct.root(draw));
}

export function drawnEcho(construct: Construct, seed: number): Workload {
  const { schema, sent, answered } = drawFrom(construct, seed);
  return { ...echo(schema, JSON.parse(sent)), output: JSON.parse(answered) };
}

/** Small nested records, which the handler answers after a wait. */
export function drawnWait(ms: number, seed: number): Workload {
  const root = (draw: Draw): Part =>
    draw.record({ ms: { ...draw.integer(), value: () => ms }, [draw.name()]: nestedRecord(draw) });
  return { ...drawnEcho({ name: 'wait', root }, seed), activity: 'Wait' };
}

function plainRecord(draw: Draw): Part {
  return draw.record(draw.scalars());
}

function recordWithUnknown(draw: Draw): Part {
  return draw.record([...draw.scalars(), draw.unknown(draw.text())]);
}

function nestedRecord(draw: Draw): Part {
  const address = draw.record([draw.text(), draw.text(), draw.choice()]);
  const line = draw.record([draw.text(), draw.integer(), draw.number()]);
  return draw.record([draw.integer(), draw.record([draw.text(), draw.boolean(), address]), draw.list(line)]);
}

function patterns(draw: Draw): Part[] {
  const samples: Record<string, () => string> = {
    '^[A-Z]{2,4}-\\d{3,6}$': () => `${draw.word().slice(0, 3).toUpperCase()}-${draw.digits(5)}`,
    '^[a-z0-9]+(?:-[a-z0-9]+)*$': () => `${draw.word()}-${draw.word()}-${draw.digits(2)}`,
    '^[^@\\s]+@[^@\\s]+\\.[^@\\s]+$': () => `${draw.word()}@${draw.word()}.example`,
    '^\\d+\\.\\d+\\.\\d+(-[0-9A-Za-z.]+)?$': () => `${draw.digits(1)}.${draw.digits(2)}.0${draw.pick(['', '-rc.1'])}`,
    '^\\+?[1-9]\\d{6,14}$': () => `+44${draw.digits(9)}`,
    '^(usr|org|team)_[0-9a-f]{16}$': () => `${draw.pick(['usr', 'org', 'team'])}_${draw.hex(16)}`,
    '^https?://.+': () => `https://example.com/${draw.word()}`,
    '\\S': () => draw.word(),
  };
  return Object.entries(samples).map(([pattern, value]) => draw.string({ pattern }, value));
}

function formats(draw: Draw): Part[] {
  const samples: Record<string, () => string> = {
    date: () => `20${draw.digits(2)}-0${draw.digits(1)}-1${draw.digits(1)}`,
    duration: () => `PT${draw.digits(2)}M`,
    hostname: () => `${draw.word()}.example.com`,
    ipv4: () => `192.0.2.${draw.digits(2)}`,
    uri: () => `https://example.com/${draw.word()}?page=${draw.digits(2)}`,
  };
  const others = Object.entries(samples).map(([format, value]) => draw.string({ format }, value));
  return [draw.email(), draw.uuid(), draw.dateTime(), ...others];
}

function boundedRecord(draw: Draw): Part {
  const word = draw.word();
  const parts = [
    { ...draw.number({ multipleOf: 0.25, exclusiveMinimum: 0 }), value: () => draw.between(1, 4000) / 4 },
    draw.integer({ format: 'int32', exclusiveMaximum: 1e6 }),
    draw.text({ minLength: draw.between(1, 5), maxLength: draw.between(40, 200) }),
    { ...draw.list(draw.text(), { uniqueItems: true, maxItems: 9 }), value: () => [draw.hex(6), draw.hex(7), word] },
    { ...draw.list(draw.text(), { contains: { const: word }, minItems: 1 }), value: () => [draw.word(), word] },
  ];
  return draw.record(parts, { minProperties: 1, maxProperties: draw.between(8, 20) });
}

function rootCondition(draw: Draw): Part {
  const [kind, reason, word] = [draw.name(), draw.name(), draw.word()];
  const fields = {
    [kind]: { ...draw.choice([word, 'other']), value: () => word },
    [reason]: { ...draw.text(), isOptional: true },
    [draw.name()]: draw.filled(plainRecord(draw), BYTES),
  };
  return draw.record(fields, condition({ properties: { [kind]: { const: word } } }, { required: [reason] }));
}

function conditionalRecord(draw: Draw): Part {
  const [kind, code, amount, word] = [draw.name(), draw.name(), draw.name(), draw.word()];
  const fields = {
    [kind]: draw.choice([word, 'other']),
    [code]: { ...draw.text(), isOptional: true },
    [amount]: draw.integer(),
    ...draw.fields(draw.scalars()),
  };
  return draw.record(fields, {
    ...condition({ properties: { [kind]: { const: word } } }, { required: [code] }),
    else: { properties: { [amount]: { maximum: 1e6 } } },
  });
}

function condition(test: object, consequence: object): object {
  // oxlint-disable-next-line unicorn/no-thenable -- JSON Schema's keyword
  return { if: test, then: consequence };
}

function dependentRecord(draw: Draw): Part {
  const [card, address, status] = [draw.name(), draw.name(), draw.name()];
  const fields = {
    [card]: draw.optional(draw.text()),
    [address]: { ...draw.text(), isOptional: true },
    [status]: draw.text({ not: { enum: ['deleted', 'hidden'] } }),
    ...draw.fields(draw.scalars()),
  };
  return draw.record(fields, {
    dependentRequired: { [card]: [address] },
    dependentSchemas: { [card]: { properties: { [address]: { minLength: 3 } } } },
    not: { required: [status], properties: { [status]: { const: 'void' } } },
  });
}

function extendedRecord(draw: Draw): Part {
  const parts = [draw.defined(() => plainRecord(draw)), draw.record([draw.text(), draw.integer()])];
  return {
    schema: { allOf: parts.map(({ schema }) => schema), unevaluatedProperties: false },
    value: () => Object.assign({}, ...parts.map((part) => part.value())),
  };
}

function taggedRecords(draw: Draw, tag: string): Part[] {
  const branch = (): Part => draw.record({ [tag]: draw.constant(draw.name()), ...draw.fields(draw.scalars()) });
  return Array.from({ length: 4 }, branch);
}

function tuple(parts: Part[]): Part {
  return {
    schema: { type: 'array', prefixItems: parts.map(({ schema }) => schema), items: false, minItems: parts.length },
    value: () => parts.map((part) => part.value()),
  };
}

function tree(draw: Draw): Part {
  return draw.defined((reference) => {
    const [fields, children] = [draw.fields([draw.integer(), draw.text(), draw.boolean()]), draw.name()];
    const node = (depth: number): Part => {
      const list = draw.list({ schema: reference, value: () => node(depth - 1).value() });
      return draw.record({ ...fields, [children]: depth > 0 ? list : { ...list, value: () => [] } });
    };
    return node(4);
  });
}

/** Its callers still send the old name. */
function wideRecord(draw: Draw): Part {
  const seldom = (part: Part): Part => ({
    ...draw.optional(part),
    value: () => (draw.between(0, 9) === 0 ? part.value() : undefined),
  });
  return draw.record([draw.integer(), ...Array.from({ length: 64 }, () => seldom(draw.text()))]);
}

function unevaluatedRecord(draw: Draw): Part {
  const [first, rest] = [draw.text(), draw.integer()];
  const schema = { type: 'array', prefixItems: [first.schema], unevaluatedItems: rest.schema };
  const list = { schema, value: () => [first.value(), rest.value(), rest.value()] };
  return draw.record([...draw.scalars(), list, { ...rest, schema: undefined }], { unevaluatedProperties: rest.schema });
}

function renamedRecord(draw: Draw): Part {
  const [before, after] = [draw.name(), draw.name()];
  const record = draw.record({
    ...draw.fields(draw.scalars()),
    [before]: draw.text(),
    [after]: { ...draw.text({ 'x-renamed-from': before }), isOptional: true },
  });
  const value = (): unknown => {
    const fields = record.value() as Record<string, unknown>;
    return { ...fields, [after]: new Changed(undefined, fields[before]) };
  };
  return { ...record, value };
}

function zodRecord(draw: Draw): Part {
  const object = (pairs: [z.ZodType, Part][]): [z.ZodType, Part] => {
    const named = draw.shuffled(pairs).map(([type, part]) => ({ name: draw.name(), type, part }));
    const fields: Fields = Object.fromEntries(named.map(({ name, part }) => [name, part]));
    return [z.object(Object.fromEntries(named.map(({ name, type }) => [name, type]))), draw.record(fields)];
  };
  const branches = [object([[z.string(), draw.text()]]), object([[z.number(), draw.number()]])];
  const words = [draw.name(), draw.name(), draw.name()];
  const [type, part] = object([
    [z.uuid(), draw.uuid()],
    [z.email(), draw.email()],
    [z.iso.datetime(), draw.dateTime()],
    [z.int().positive(), draw.integer()],
    [z.enum(words), draw.choice(words)],
    [z.string().min(1).nullable(), draw.nullable(draw.text())],
    [z.string().optional(), draw.optional(draw.text())],
    [z.record(z.string(), z.number()), draw.map(draw.number())],
    [
      z.union(branches.map(([branch]) => branch)),
      draw.union(
        'anyOf',
        branches.map(([, branch]) => branch),
      ),
    ],
  ]);
  const { $schema: _dialect, ...schema } = z.toJSONSchema(type, { io: 'input' });
  return { ...part, schema };
}

/** As `model_json_schema` writes one: models and enums are definitions, and `Optional` is an `anyOf` with a default. */
function pydanticModel(draw: Draw): Part {
  const model = (part: Part): Part => draw.defined(() => ({ ...part, schema: { ...part.schema, title: draw.word() } }));
  const optional = (part: Part): Part =>
    draw.nullable(part, { anyOf: [part.schema, { type: 'null' }], default: null, title: draw.word() });
  const small = (): Part => model(draw.record([draw.text(), draw.integer()]));
  const tag = draw.name();
  const parts = [
    draw.uuid(),
    draw.dateTime(),
    model(draw.choice()),
    ...[draw.text(), small()].map((part) => ({ ...optional(part), isOptional: true })),
    draw.union('anyOf', [draw.integer(), draw.text()]),
    draw.union('anyOf', [small(), small()]),
    draw.union('oneOf', taggedRecords(draw, tag).map(model), { discriminator: { propertyName: tag } }),
  ];
  return model(draw.record(parts));
}

/** Interfaces that extend one base. Some values have a field of a branch that they do not fit, and lose it. */
function overlappingUnion(draw: Draw): Part {
  const [base, note] = [draw.fields(draw.scalars()), draw.name()];
  return draw.union('anyOf', [
    draw.record({ ...base, ...draw.fields([draw.text()]), [note]: draw.optional(draw.text()) }),
    draw.record({ ...base, ...draw.fields([draw.integer(), draw.boolean()]) }),
    draw.record({ ...base, ...draw.fields([draw.number()]), [note]: draw.unknown(draw.text()) }),
  ]);
}

/** Each has a number as text, and an undeclared field. */
function strayingRecord(draw: Draw): Part {
  const number = draw.number();
  const quoted = (value: unknown): Changed => new Changed(String(value), value);
  return draw.record([
    ...draw.scalars(),
    { ...number, value: () => quoted(number.value()) },
    draw.unknown(draw.text()),
  ]);
}

/** Each of these once, in records that the seed nests. */
function mixture(draw: Draw): Part {
  const parts = draw.shuffled([
    ...patterns(draw),
    ...formats(draw),
    ...[recordWithUnknown, boundedRecord, conditionalRecord, dependentRecord, extendedRecord].map((make) => make(draw)),
    draw.union('anyOf', [plainRecord(draw), plainRecord(draw)]),
    draw.union('oneOf', taggedRecords(draw, draw.name())),
    draw.nullable(plainRecord(draw)),
    draw.map(draw.number()),
    tuple(draw.scalars()),
  ]);
  while (parts.length > 1) parts.splice(draw.between(0, parts.length), 0, draw.record(parts.splice(0, 4)));
  return parts[0]!;
}

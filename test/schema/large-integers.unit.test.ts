import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { SchemaReader } from '../../src/plugins/descriptor/schema-reader.ts';
import { compileDecoder } from '../../src/schema/decoder.ts';
import { compareSchemas } from '../../src/schema/evolution/compare.ts';
import { describeEvidence } from '../../src/schema/evolution/finding.ts';
import { readSchema } from '../../src/schema/read.ts';
import { maskSchema } from '../../src/schema/secrets.ts';
import { project } from '../support/project.ts';

const ODD = 9007199254740993n;
const BIG = { type: 'integer', 'x-bigint': true };

const fromFile = (text: string, name = 'schema.yaml') =>
  new SchemaReader('authored').fromFile(project({ [name]: text }).path(name)).schema;
/** As a thread, a cache or a plan gets it. */
const read = (schema: object) => JSON.parse(JSON.stringify(readSchema(schema, { origin: 'authored' })));
const decoderOf = (schema: ReturnType<typeof read>) => compileDecoder(schema, { role: 'input', relay: false });

function admits(schema: ReturnType<typeof read>, value: bigint | string) {
  try {
    decoderOf(schema).parse(String(value));
    return true;
  } catch {
    return false;
  }
}

describe('a file', () => {
  test.for(['9007199254740993', '+9007199254740993', '0x20000000000001', '9007199254740993.0', '9.007199254740993e15'])(
    'may write one as %s',
    (written) => {
      const schema = fromFile(`{ type: integer, x-bigint: true, const: ${written} }`);
      expect([ODD - 1n, ODD, ODD + 1n].map((value) => admits(schema, value))).toEqual([false, true, false]);
    },
  );

  test('gives a default exactly, at any depth', () => {
    const text = `{ "properties": {
      "id": { "type": "integer", "x-bigint": true, "default": ${ODD} },
      "ids": { "type": "array", "items": { "x-bigint": true }, "default": [1, -${ODD}], "maxItems": ${2n ** 63n - 1n} },
      "round": { "type": "number", "default": 1e18 } } }`;
    const decoder = decoderOf(fromFile(text, 'schema.json'));
    expect(decoder.parse('{}')).toEqual({ id: ODD, ids: [1n, -ODD], round: 1e18 });
    expect(decoder.serialize({})).toBe(`{"id":${ODD},"ids":[1,-${ODD}],"round":1000000000000000000}`);
  });

  test.for(['integer', 'number'])('is refused a default that an %s field cannot hold', (type) => {
    expect(() => fromFile(`{ type: ${type}, default: ${ODD} }`)).toThrow('the field needs x-bigint: true');
  });

  test('names the real bound in a violation', () => {
    const schema = fromFile('{ type: integer, x-bigint: true, maximum: 9223372036854775807 }');
    expect(() => decoderOf(schema).parse('9223372036854775808')).toThrow('must be at most 9223372036854775807');
  });
});

const large = fc.oneof(fc.bigInt(2n ** 53n - 2n, 2n ** 53n + 9n), fc.bigInt(-(2n ** 80n), 2n ** 80n));
const RULES: Record<string, [(limit: bigint) => object, (value: bigint, limit: bigint) => boolean]> = {
  const: [(limit) => ({ const: limit }), (value, limit) => value === limit],
  enum: [(limit) => ({ enum: [limit], nullable: true }), (value, limit) => value === limit],
  union: [(limit) => ({ oneOf: [{ const: limit }, { const: limit + 1n }] }), (v, l) => v === l || v === l + 1n],
  minimum: [(limit) => ({ minimum: limit }), (value, limit) => value >= limit],
  maximum: [(limit) => ({ allOf: [{ maximum: limit + 1n }, { maximum: limit }] }), (value, limit) => value <= limit],
  exclusiveMinimum: [(limit) => ({ exclusiveMinimum: limit }), (value, limit) => value > limit],
  exclusiveMaximum: [(limit) => ({ maximum: limit, exclusiveMaximum: true }), (value, limit) => value < limit],
  multipleOf: [(limit) => ({ multipleOf: limit < 0n ? -limit : limit || 1n }), (v, l) => v % (l || 1n) === 0n],
};

test.for(Object.keys(RULES))('%s holds to the digit, in the decoder and at the gate', (name) => {
  const [keywords, holds] = RULES[name];
  const property = fc.property(large, fc.bigInt(-2n, 2n), (limit, offset) => {
    const [schema, moved] = [limit, limit + offset].map((each) => read({ ...BIG, ...keywords(each) }));
    expect(read(schema)).toEqual(schema);
    expect(admits(schema, limit + offset)).toBe(holds(limit + offset, limit));
    const near = [-3n, -2n, -1n, 0n, 1n, 2n, 3n].map((step) => limit + step);
    const isNarrower = near.some((value) => holds(value, limit) && !holds(value, limit + offset));
    expect(compareSchemas(schema, moved, { role: 'input' }).verdict === 'breaking').toBe(isNarrower);
  });
  fc.assert(property, { seed: 15, numRuns: 40 });
});

test('a tag picks its branch to the digit', () => {
  const branch = (tag: bigint, name: string) => ({
    required: ['tag'],
    properties: { tag: { ...BIG, const: tag }, [name]: { type: 'string' } },
  });
  const decoder = decoderOf(read({ type: 'object', oneOf: [branch(ODD - 1n, 'even'), branch(ODD, 'odd')] }));
  expect(decoder.parse(`{"tag":${ODD}}`)).toEqual({ tag: ODD, odd: '' });
  expect(decoder.parse(`{"tag":${ODD - 1n}}`)).toEqual({ tag: ODD - 1n, even: '' });
});

test('a finding and its witness have every digit', () => {
  const [before, after] = [ODD + 1n, ODD - 1n].map((maximum) => read({ ...BIG, maximum }));
  const [finding] = compareSchemas(before, after, { role: 'input' }).findings;
  expect(finding.message).toContain(`above ${ODD - 1n}`);
  expect(describeEvidence(finding)[0]).toBe(`witness  ${ODD}`);
});

test('a masked schema keeps no digits of a secret', () => {
  const schema = read({ properties: { pin: { ...BIG, 'x-secret': true, default: ODD, enum: [ODD] } } });
  expect(JSON.stringify(maskSchema(schema))).not.toContain('90071992547409');
});

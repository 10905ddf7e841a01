import fc from 'fast-check';
import { expect, it } from 'vitest';
import { compileDecoder } from '../../../src/schema/decoder.ts';
import { compareSchemas } from '../../../src/schema/evolution/compare.ts';
import { readSchema, SchemaError } from '../../../src/schema/read.ts';
import { editsOf } from '../generators/edits.ts';
import { refactoringsOf } from '../generators/refactorings.ts';
import { defaultedRecords, schemas } from '../generators/schemas.ts';
import { cross } from './crossing.ts';

const RUNS = { seed: 20, numRuns: 150 };
const roles = fc.constantFrom('input' as const, 'output' as const);
const small = schemas({ depth: 2 });
const steps = small.chain((schema) => fc.tuple(fc.constant(schema), editsOf(schema), roles));

function load(schema) {
  try {
    return readSchema(schema, { origin: 'imported' });
  } catch (error) {
    fc.pre(!(error instanceof SchemaError));
    throw error;
  }
}

function reading(schema, role, payload) {
  try {
    return compileDecoder(schema, { role, relay: false }).parse(JSON.stringify(payload));
  } catch {
    return 'refused';
  }
}

it('finds nothing between a schema and itself, however it is factored', () => {
  const pairs = schemas().chain((schema) => fc.tuple(fc.constant(schema), refactoringsOf(schema), roles));
  const property = fc.property(pairs, ([schema, refactored, role]) => {
    expect(compareSchemas(load(schema), load(schema), { role }).findings).toEqual([]);
    expect(compareSchemas(load(schema), load(refactored), { role }).findings).toEqual([]);
  });
  fc.assert(property, RUNS);
});

it('gives the same verdict however the old version is factored', () => {
  const cases = steps.chain((step) => fc.tuple(fc.constant(step), refactoringsOf(step[0])));
  const property = fc.property(cases, ([[before, after, role], refactored]) => {
    const verdictFrom = (schema) => compareSchemas(load(schema), load(after), { role, witnesses: false }).verdict;
    expect(verdictFrom(refactored)).toBe(verdictFrom(before));
  });
  fc.assert(property, RUNS);
});

it('lets generated payloads cross wherever it says that they can', () => {
  const tried = { additive: 0, ordered: 0, breaking: 0 };
  const property = fc.property(steps, ([before, after, role]) => {
    const [older, newer] = [load(before), load(after)];
    const { verdict } = compareSchemas(older, newer, { role, witnesses: false });
    const crossing = cross(older, newer, role, verdict, 30);
    expect(crossing.fault).toBeUndefined();
    tried[verdict] += crossing.tried;
  });
  fc.assert(property, RUNS);
  expect(Math.min(tried.additive, tried.ordered)).toBeGreaterThan(300);
});

it.each(
  Object.entries({
    'under both names of a renamed field': (schema) => ({
      type: 'object',
      properties: { old: schema, new: { ...structuredClone(schema), 'x-renamed-from': 'old' } },
    }),
    'inside a constant': (schema) => ({
      type: 'object',
      properties: { a: schema },
      enum: [{ a: {} }, { a: { b: true } }],
    }),
    'whose keys are counted': (schema) => ({ allOf: [schema], minProperties: 2 }),
  }),
)('lets them cross through edits of a record with defaults %s', (_, placed) => {
  const edits = defaultedRecords().chain((schema) => fc.tuple(fc.constant(schema), editsOf(schema)));
  const property = fc.property(edits, (versions) => {
    const [older, newer] = versions.map((schema) => load(placed(schema)));
    const { verdict } = compareSchemas(older, newer, { role: 'input', witnesses: false });
    expect(cross(older, newer, 'input', verdict, 15).fault).toBeUndefined();
  });
  fc.assert(property, RUNS);
});

it('shows only witnesses on which the decoders disagree', () => {
  let witnesses = 0;
  const property = fc.property(steps, ([before, after, role]) => {
    const [older, newer] = [load(before), load(after)];
    for (const finding of compareSchemas(older, newer, { role }).findings.filter((each) => 'witness' in each)) {
      witnesses++;
      expect(reading(older, role, finding.witness)).not.toEqual(reading(newer, role, finding.witness));
      if (role === 'input') expect(reading(older, role, finding.witness)).not.toBe('refused');
    }
  });
  fc.assert(property, RUNS);
  expect(witnesses).toBeGreaterThan(30);
});

import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { readDescriptor } from '../../src/plugins/descriptor/read-descriptor.ts';
import { type Files, project } from '../support/project.ts';

function signsOf(input: string, files: Files = {}) {
  const { dir } = project({ 'plugin.yaml': `activities:\n  Patch:\n    input: ${input}\n`, 'index.ts': '', ...files });
  return readDescriptor(dir, () => {}).activities[0]!.exported;
}

const cents = z.number().optional();
const PATCHES = {
  plain: z.object({ cents }),
  required: z.object({ id: z.string(), cents }),
  whole: z.object({ cents: z.int().min(0).max(9).optional() }),
  email: z.object({ to: z.email(), cents }),
  loose: z.looseObject({ cents }),
  nested: z.object({ price: z.object({ cents }).meta({ id: 'Price', title: 'Price' }).nullable() }),
};

describe.each(['draft-2020-12', 'draft-07', 'draft-04', 'openapi-3.0'] as const)('an export for %s', (target) => {
  test.each(Object.entries(PATCHES))('of a %s patch never passes for hand-written', (_, patch) => {
    for (const io of ['input', 'output'] as const)
      expect(signsOf('in.json', { 'in.json': z.toJSONSchema(patch, { target, io }) })).toMatch(/certainly|ambiguous/);
  });
});

test.each([true, false])("zod 3's export for OpenAPI is ambiguous, also when pasted: open is %s", (isOpen) => {
  const exported = { type: 'object', properties: { cents: { type: 'integer' } }, additionalProperties: isOpen };
  expect(signsOf('in.json', { 'in.json': exported })).toBe('ambiguous');
  expect(signsOf(JSON.stringify(exported))).toBe('ambiguous');
});

test('what zod cannot have written needs no word from its author', () => {
  const properties = { id: { type: 'string' }, cents: { type: 'number' } };
  const written = [
    signsOf('{ type: object, properties: { cents: { type: number } }, additionalProperties: false }'),
    signsOf('in.yaml', { 'in.yaml': 'type: object\nproperties: { cents: { type: number } }' }),
    signsOf('in.json', { 'in.json': { type: 'object', required: ['id'], properties } }),
    signsOf('in.json', { 'in.json': { type: 'object', properties: { cents: { type: 'integer' } } } }),
  ];
  expect(written).toEqual(['possibly', undefined, 'possibly', 'possibly']);
});

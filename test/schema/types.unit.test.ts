import { inspect } from 'node:util';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compileDecoder } from '../../src/schema/decoder.ts';
import { clientModule, handlerTypesModule, workflowModule } from '../../src/schema/types/modules.ts';
import { project } from '../support/project.ts';
import { compilerErrors } from './compiler.ts';
import { read, record } from './decoders.ts';
import { schemas } from './generators/schemas.ts';
import { valuesOf } from './generators/values.ts';

const text = { type: 'string' };
const activity = (name, schema, rest = {}) => ({
  name,
  contract: { input: schema && read(schema), output: schema && read(schema), relay: false, raw: false, ...rest },
});
const branch = (kind, fields) => record({ kind: { const: kind }, ...fields }, { required: ['kind'] });

const order = record(
  {
    id: { type: 'integer', 'x-bigint': true },
    note: { ...text, description: 'Ends here */ export const broken: number = "x"; /*\n// @ts-nocheck' },
    count: { type: 'integer', minimum: 1 },
    retries: { type: 'integer', default: 3 },
    state: { enum: ['new', 'paid'] },
    colour: { enum: ['red'], 'x-open-enum': true },
    at: { type: ['string', 'null'], format: 'date-time' },
    pair: { type: 'array', prefixItems: [text, { type: 'integer' }], items: false, minItems: 2 },
    pay: { oneOf: [branch('card', { last4: text }), branch('bank', { iban: text })] },
    either: { anyOf: [record({ a: text }), record({ b: text })] },
    labels: { type: 'object', additionalProperties: text },
    parts: { type: 'array', items: { $ref: '#' } },
    'odd "name"': text,
  },
  { required: ['id', 'retries'] },
);
const renamed = record({ mail: text, email: { ...text, 'x-renamed-from': 'mail' } }, { required: ['mail'] });
const activities = [
  activity('S3order', order),
  activity('Patch', order, { relay: true }),
  activity('Rename', renamed),
  activity('Plain', undefined),
  activity('Empty', record({})),
  activity('Raw', record({ id: { type: 'integer', format: 'int64' } }), { raw: true, relay: true }),
];

const SAME = 'type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;';
const same = (pairs) =>
  Object.entries(pairs)
    .map(([a, b], index) => `export const same${index}: Same<${a}, ${String(b)}> = true;`)
    .join('\n');
const refused = (...lines) => lines.map((line) => `// @ts-expect-error\n${line}`).join('\n');

test('handler types follow the decoding table, and a wrong field or type does not compile', async () => {
  const handlers = `
    import type * as T from './types.gen.ts';
    ${SAME}
    type In<K extends keyof T.S3orderInput> = T.S3orderInput[K];
    ${same({
      "In<'id'>": 'bigint',
      "In<'note'>": 'string',
      "In<'count'>": 'number | undefined',
      "In<'retries'>": 'number',
      "In<'state'>": "'new' | 'paid' | undefined",
      "In<'at'>": 'string | null',
      "In<'pair'>": '[string, number] | undefined',
      "In<'parts'>": 'T.S3orderInput[]',
      "In<'labels'>['any']": 'string',
      "Extract<In<'pay'>, { kind: 'card' }>['last4']": 'string',
      "Extract<In<'either'>, { a?: string }>['a']": 'string | undefined',
      "T.PatchInput['note']": 'string | undefined',
      "T.PatchInput['retries']": 'number',
      'T.PlainInput': 'unknown',
      'T.RawInput': 'Uint8Array',
    })}
    export const echo = (input: T.S3orderInput): T.S3orderOutput => input;
    export const returns = (...outputs: T.S3orderOutput[]) => outputs;
    returns({ id: 1 }, { id: 1n, at: new Date(), colour: 'blue', pay: { kind: 'bank' } });
    ${refused(
      'returns({});',
      "returns({ id: 1, nte: 'x' });",
      'returns({ id: 1, note: 1 });',
      "returns({ id: 1, state: 'lost' });",
      "returns({ id: 1, pay: { kind: 'bank', last4: '1' } });",
      'export const empty: T.EmptyOutput = { a: 1 };',
    )}`;
  const files = { 'types.gen.ts': await handlerTypesModule(activities), 'handlers.ts': handlers };
  expect(files['types.gen.ts']).toContain(' * Ends here *\\/ export const');
  expect(compilerErrors(project(files))).toBe('');
});

test("a client's types are the caller's side of the same table", async () => {
  const caller = `
    import { createClient } from './client.gen.ts';
    ${SAME}
    const client = createClient();
    const order = await client.run('S3order', { id: 1 }, { timeout: '5s' });
    const raw = await client.call('Raw');
    ${same({ 'typeof order.id': 'bigint', 'typeof order.note': 'string', 'typeof raw.id': 'number | bigint | undefined' })}
    await client.run('Rename', { email: 'a' });
    await client.run('Rename', { mail: 'a' });
    await client.run('Plain', [1]);
    ${refused(
      "await client.run('Missing');",
      "await client.run('S3order');",
      "await client.run('S3order', { id: '1' });",
      "await client.run('S3order', { id: 1, nte: 'x' });",
      "await client.run('Rename', {});",
      'order.nte;',
    )}`;
  const described = activities.map((each) => ({ ...each, description: '*/ not code' }));
  expect(compilerErrors(project({ 'client.gen.ts': await clientModule(described), 'caller.ts': caller }))).toBe('');
});

test('whatever a decoder gives has its generated type', async () => {
  // Every object inherits `toString`, so TypeScript cannot describe one that lacks a field of that name.
  const written = fc
    .sample(schemas(), { seed: 5, numRuns: 60 })
    .map((schema) => JSON.stringify(schema).replaceAll('toString', 'e'));
  const generated = written.map((json, index) => activity(`A${index}`, read(JSON.parse(json), { origin: 'imported' })));
  const lines = generated.flatMap(({ name, contract }) => {
    const decoder = compileDecoder(contract.input, { role: 'input', relay: false });
    return fc.sample(valuesOf(contract.input), { seed: 5, numRuns: 5, unbiased: true }).flatMap((value) => {
      try {
        const seen = decoder.parse(JSON.stringify(value).replaceAll('toString', 'e'));
        return `check<T.${name}Input>(${inspect(seen, { depth: null, breakLength: Infinity, compact: true })});`;
      } catch {
        return [];
      }
    });
  });
  const values = ["import type * as T from './types.gen.ts';", 'declare function check<V>(value: V): void;', ...lines];
  expect(lines.length).toBeGreaterThan(150);
  expect(
    compilerErrors(project({ 'types.gen.ts': await handlerTypesModule(generated), 'values.ts': values.join('\n') })),
  ).toBe('');
});

test('a schema that activities share is written once, under all its names', async () => {
  const shop = (leaf) => ({
    ...record({ tree: { $ref: '#/$defs/tree' } }),
    $defs: {
      tree: record({
        label: { ...text, description: 'Said once. '.repeat(30), pattern: '^shared$' },
        children: { type: 'array', items: { $ref: '#/$defs/tree' } },
        leaf: { $ref: '#/$defs/leaf' },
      }),
      leaf: record({ value: leaf }),
    },
  });
  const shapes = { A: shop(text), B: shop(text), C: shop({ type: 'boolean' }) };
  const code = await clientModule(
    Object.entries(shapes).map(([name, shape]) => activity(name, shape, { relay: true })),
  );
  expect(code.match(/\* Said once/g)).toHaveLength(2);
  expect(code.match(/\^shared\$/g)).toHaveLength(1);
  const uses = `import type * as T from './client.gen.ts';
    ${SAME}
    ${same({
      'T.BOutputTree': 'T.AInputTree',
      "NonNullable<T.BOutputTree['leaf']>['value']": 'string | undefined',
      "NonNullable<T.COutputTree['leaf']>['value']": 'boolean | undefined',
    })}`;
  expect(compilerErrors(project({ 'client.gen.ts': code, 'uses.ts': uses }))).toBe('');
});

test("a client holds no secret's default", async () => {
  const secret = record({ key: { ...text, default: 'hunter2', 'x-secret': true, 'x-critical': true } });
  const code = await clientModule([activity('Login', secret)]);
  expect(code).not.toContain('hunter2');
  expect(code).toMatch(/interface LoginOutput \{\s+key\?: string/);
});

test('any name gets types of its own, and stays text', async () => {
  const names = ['chargeCard', 'ChargeCard', 'charge-card', 'A; evil() */', '__proto__', 'new', '3ds', 'счёт', "'\\"];
  const all = names.map((name, index) => ({ ...activity(name, record({ [`f${index}`]: text })), handler: name }));
  const uses = names.map((name, index) => `output(${JSON.stringify(name)}).f${index}.length;`);
  const files = {
    'types.gen.ts': await handlerTypesModule(all),
    'workflows.gen.ts': await workflowModule(all),
    'client.gen.ts': await clientModule(all),
    'uses.ts': `import type { Activities } from './client.gen.ts';
      import type { ChargeCardInput, СчётInput } from './types.gen.ts';
      declare function output<Name extends keyof Activities>(name: Name): Activities[Name]['output'];
      export type Fields = [ChargeCardInput['f1'], СчётInput['f7']];
      ${uses.join('\n')}`,
  };
  expect(compilerErrors(project(files))).toBe('');
});

test("no generated type lists a secret's allowed values", async () => {
  const key = { type: 'string', enum: ['hunter2', 'hunter3'], default: 'hunter2', 'x-secret': true };
  const login = { ...activity('Login', record({ key, pin: { const: 987654, writeOnly: true } })), handler: 'Login' };
  for (const write of [handlerTypesModule, workflowModule, clientModule])
    expect(await write([login])).not.toMatch(/hunter|987654/);
  expect(await handlerTypesModule([login])).toMatch(/interface LoginInput \{\s+key: string/);
});

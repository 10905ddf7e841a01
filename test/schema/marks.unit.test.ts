import { describe, expect, test } from 'vitest';
import { maskSchema, maskValue } from '../../src/schema/secrets.ts';
import { compileWriter } from '../../src/schema/writer.ts';
import { decode, decoderOf, read, record, refusal } from './decoders.ts';

const text = { type: 'string' };
const renamed = (from, schema = text) => ({ ...schema, 'x-renamed-from': from });
const tagged = (fields) => ({
  oneOf: Object.entries(fields).map(([kind, own]) => record({ kind: { const: kind }, ...own }, { required: ['kind'] })),
});

describe('renames', () => {
  const schema = record({ mail: text, email: renamed('mail') }, { required: ['email'] });
  const both = { mail: 'a', email: 'a' };

  test.each([{ mail: 'a' }, { email: 'a' }, both, { mail: 'a', email: '' }, { mail: null, email: 'a' }])(
    'input %j is seen under both names',
    (input) => expect(decode(schema, input)).toEqual(both),
  );

  test('two different values are an error on input', () => {
    expect(refusal(schema, { mail: 'a', email: 'b' })['/email']).toContain('older name "mail"');
  });

  test('on output the new name wins, even with a zero', () => {
    for (const email of ['b', '']) {
      const output = Object.freeze({ ...both, email });
      expect(JSON.parse(decoderOf(schema, { role: 'output' }).serialize(output))).toEqual({ mail: email, email });
    }
  });

  test('a chain of names shares one value, or one default', () => {
    const chain = record({ a: { ...text, default: 'd' }, b: renamed('a'), c: renamed('b') });
    expect(decode(chain, { b: 'x' })).toEqual({ a: 'x', b: 'x', c: 'x' });
    expect(decode(chain, {})).toEqual({ a: 'd', b: 'd', c: 'd' });
    expect(decode(chain, { c: '' })).toEqual({ a: '', b: '', c: '' });
  });

  test('a zero is not forced on a name that refuses it', () => {
    const stricter = record({ mail: text, email: renamed('mail', { type: 'string', format: 'email' }) });
    expect(decode(stricter, { mail: '' })).toEqual({ mail: '' });
  });

  test('a writer emits both names and leaves the rest to the host', () => {
    const input = Object.freeze({ email: 'a', unknown: 2n ** 60n });
    expect(compileWriter(read(schema))(input).text).toBe(`{"email":"a","unknown":${2n ** 60n},"mail":"a"}`);
  });
});

describe('critical fields', () => {
  const dryRun = { type: 'boolean', 'x-critical': true };
  const steps = record({ dryRun });
  const schema = record({ dryRun, steps: { items: steps }, byName: { additionalProperties: steps }, free: {} });
  const criticalIn = (written, input) => compileWriter(read(written))(input).critical;

  test('a writer lists those that are set, once for each kind of place', () => {
    expect(criticalIn(schema, { dryRun: null, steps: [{}] })).toEqual([]);
    const input = { dryRun: false, steps: [{}, { dryRun: true }, { dryRun: true }] };
    expect(criticalIn(schema, input)).toEqual(['/dryRun', '/steps/1/dryRun']);
  });

  test('pointers fit a header, and are understood as written', () => {
    const odd = record({ 'ü, 5%': dryRun });
    const [pointer] = criticalIn(odd, { 'ü, 5%': true });
    expect(pointer).toMatch(/^[!-+\--~]+$/);
    expect(decoderOf(odd).understands(pointer)).toBe(true);
  });

  test('a renamed one is marked under its oldest critical name', () => {
    expect(criticalIn(record({ dry: dryRun, dryRun: renamed('dry', dryRun) }), { dryRun: true })).toEqual(['/dry']);
  });

  test('a host understands only the fields that it declares', () => {
    const decoder = decoderOf({ ...schema, additionalProperties: true });
    const understood = ['/dryRun', '/steps/3/dryRun', '/byName/x/dryRun'];
    const others = ['/force', '/steps/0/force', '/free/dryRun', '/dryRun/x', 'dryRun', ''];
    expect([...understood, ...others].filter((pointer) => decoder.understands(pointer))).toEqual(understood);
    expect(decoderOf(undefined).understands('/dryRun')).toBe(false);
  });

  test('given the payload, only its own branch counts', () => {
    const decoder = decoderOf(tagged({ a: { dryRun }, b: {} }));
    expect(decoder.understands('/dryRun', '{"kind":"a"}')).toBe(true);
    expect(decoder.understands('/dryRun', '{"kind":"b"}')).toBe(false);
  });
});

describe('secrets', () => {
  const secret = { type: 'string', 'x-secret': true };
  const schema = record(
    {
      user: text,
      token: { $ref: '#/$defs/token', 'x-secret': true },
      keys: { additionalProperties: { type: 'integer' }, writeOnly: true },
      pass: text,
      password: renamed('pass', secret),
      auth: tagged({ basic: { value: secret }, none: { value: text } }),
    },
    { $defs: { token: { enum: ['hunter2'], default: 'hunter2', examples: ['hunter2'] } } },
  );

  test('are found and masked, under old names and in branches too', () => {
    const value = {
      user: 'ann',
      token: 'hunter2',
      keys: { k: 'v' },
      pass: 'p',
      auth: { kind: 'none', value: 'shown' },
    };
    expect(decoderOf(schema).secretsIn(value).sort()).toEqual(['hunter2', 'k', 'p', 'v']);
    expect(maskValue(read(schema), value)).toEqual({ ...value, token: '***', keys: '***', pass: '***' });
    expect(maskValue(read(schema), { auth: { kind: 'typo', value: 'x' } }).auth.value).toBe('***');
  });

  test('include the keys of a map, and not the names of fields', () => {
    const card = record({ number: text, notes: { additionalProperties: text } });
    const held = record({ cards: { type: 'array', items: card, 'x-secret': true }, free: {} });
    const value = { cards: [{ number: '4242', notes: { 'pin-1234': 'a' } }], free: { 'key-99': { number: 'b' } } };
    expect(decoderOf(held).secretsIn(value).sort()).toEqual(['4242', 'a', 'pin-1234']);
    expect(
      decoderOf(held)
        .secretsIn({ ...value, cards: [] }, [['free']])
        .sort(),
    ).toEqual(['b', 'key-99', 'number']);
  });

  test('appear in no violation, as a value, an allowed value or a key', () => {
    const violations = refusal(schema, { token: 'hunter3', keys: { hunter4: 'hunter5' } });
    expect(Object.keys(violations)).toEqual(['/token', '/keys/***']);
    expect(JSON.stringify(violations)).not.toContain('hunter');
  });

  test('are masked in defaults and examples, wherever those are written', () => {
    const original = read({ ...schema, examples: [{ user: 'ann', password: 'p' }] });
    const masked = maskSchema(original);
    expect(masked.$defs.token).toMatchObject({ default: '***', examples: ['***'] });
    expect(masked.examples).toEqual([{ user: 'ann', password: '***' }]);
    expect(original.$defs.token.default).toBe('hunter2');
  });

  test('are masked in the default of a field that they were renamed from or to', () => {
    const given = { type: 'string', default: 'hunter2' };
    for (const [old, now] of [
      [given, { ...given, ...secret }],
      [{ ...given, ...secret }, given],
    ]) {
      const masked = maskSchema(read(record({ pass: old, password: renamed('pass', now) })));
      expect(JSON.stringify(masked)).not.toContain('hunter2');
    }
  });

  test.each([
    [{ const: 'hunter2' }, 'hunter2'],
    [{ enum: ['hunter2', 'hunter3'], 'x-open-enum': true }, 'hunter3'],
    [{ oneOf: [{ const: 'hunter2' }, { const: 'hunter3' }] }, 'hunter2'],
    [{ oneOf: [{ const: 'hunter2' }, { type: 'string', maxLength: 1 }] }, 'a'],
    [{ type: 'string', not: { const: 'hunter2' } }, 'other'],
    [tagged({ key: { id: { const: 'hunter2' } }, none: {} }), { kind: 'key', id: 'hunter2' }],
  ])('keep the values of %j out of a shown schema, which reads payloads as before', (field, value) => {
    const original = record({ pass: { ...field, 'x-secret': true }, mode: { enum: ['open'] } });
    const shown = maskSchema(read(original));
    expect(JSON.stringify(shown)).not.toContain('hunter');
    expect(shown.properties.mode).toEqual({ enum: ['open'] });
    expect(decode(shown, { pass: value })).toEqual({ pass: value });
    expect(decode(shown, {})).toEqual(decode(original, {}));
  });
});

test.each([
  ['a field', { properties: { key: { 'x-secret': true } } }],
  ['a branch', { anyOf: [{ type: 'string' }, { properties: { key: { 'x-secret': true } } }] }],
  ['a condition', { if: { required: ['key'] }, else: { properties: { key: { 'x-secret': true } } } }],
])('a secret in a long list is found when %s marks it', (_, items) => {
  const list = Array.from({ length: 40 }, () => ({ key: 'hunter2' }));
  const schemas = [{ items }, { type: 'array', not: { minItems: 99, items } }];
  for (const schema of schemas) expect(JSON.stringify(maskValue(read(schema), list))).not.toContain('hunter2');
});

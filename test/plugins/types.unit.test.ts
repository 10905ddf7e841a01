// Contracts from TypeScript types: what the compiler's answers become, and what a handler then gets.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Refusal } from '../../dist/common/problem.js';
import { buildPlugin } from '../../dist/plugins/build/build.js';
import { areUnchanged } from '../../dist/plugins/build/cache.js';
import { compileDecoder } from '../../dist/schema/decoder.js';
import { type Files, project } from '../support/project.ts';
import type { Json } from '../support/riser.ts';

async function built(files: Files) {
  const dir = project(files);
  const build = await buildPlugin(dir.path('p'), {});
  const { activities, workflows } = build.descriptor;
  const named = Object.fromEntries([...activities, ...workflows].map((each) => [each.name, each]));
  const decoder = (name: string, role: 'input' | 'output') =>
    compileDecoder(named[name]!.contract[role], { role, relay: named[name]!.contract.relay, revives: true });
  return {
    dir,
    build,
    named,
    input: (name: string) => named[name]!.contract.input as Json,
    output: (name: string) => named[name]!.contract.output as Json,
    receives: (name: string, json: unknown) =>
      decoder(name, 'input').parse(typeof json === 'string' ? json : JSON.stringify(json)),
    returns: (name: string, value: unknown) => decoder(name, 'output').serialize(value),
  };
}

async function problemsIn(files: Files) {
  const error: unknown = await buildPlugin(project(files).path('p'), {}).catch((thrown: unknown) => thrown);
  expect(error).toBeInstanceOf(Refusal);
  return (error as Refusal).problems;
}

const text = { type: 'string' };

describe('a folder with only its code', () => {
  test('serves each exported function, and nothing else', async () => {
    const { named, dir } = await built({
      'node_modules/kit/package.json': { name: 'kit', main: 'index.js' },
      'node_modules/kit/index.js': 'exports.connect = exports.schema = () => () => {};',
      'node_modules/kit/index.d.ts': `
        export function connect(): { (query: string): unknown; end(): void };
        export function schema(): { (value: unknown): unknown; '~standard': object };`,
      'p/more.ts': 'export const Starred = () => {}; export function inner() {} export type Only = string;',
      'p/index.ts': `import { connect, schema } from 'kit';
        /** Says hello.
         * @deprecated Use Arrow. */
        export function Plain() { const irrelevant: number = 'a type error'; }
        export const Arrow = async () => {};
        export { Starred, inner as renamed } from './more.js';
        export default { Member() {} };
        export function setup() {}
        export function teardown() {}
        export class Thing {}
        export const LIMIT = 3, sql = connect(), Order = schema();
        /** @internal */
        export function helper(callback: () => void) {}`,
    });
    expect(Object.keys(named).sort()).toEqual(['Arrow', 'Member', 'Plain', 'Starred', 'renamed']);
    expect(named.Plain).toMatchObject({
      description: 'Says hello.\n\nDeprecated: Use Arrow.',
      declaredAt: { file: dir.path('p/index.ts'), line: 4 },
      startToCloseMs: 30_000,
      attempts: 3,
    });
  });

  test('adds nothing to an input and shows nothing of a result that its author did not ask for', async () => {
    const { receives, returns } = await built({
      'p/index.ts': `import type { RmOptions } from 'node:fs';
        export function Remove(input: RmOptions & { at?: Date | string }): {} { return input; }
        export async function Later(): Promise<{}> { return {}; }`,
    });
    const at = '2030-01-02T03:04:05+02:00';
    expect(receives('Remove', { at })).toEqual({ at });
    expect([returns('Remove', { hash: 'h' }), returns('Later', { hash: 'h' })]).toEqual(['{}', '{}']);
  });

  test('has the schemas of its types, whatever its tsconfig says of strictness', async () => {
    const { input, output } = await built({
      'tsconfig.json': { extends: './config/base.json' },
      'config/base.json': { compilerOptions: { strict: false, baseUrl: '../lib', paths: { '@shop/*': ['*'] } } },
      'globals.d.ts': 'interface Ambient { g: 1 }',
      'lib/page.ts': 'export interface Page<T> { items: T[]; next: string | null; total: number | undefined }',
      'p/index.ts': `import type { Page } from '@shop/page';
        import { randomUUID } from 'node:crypto';
        enum Color { Red = 'red', Blue = 'blue' }
        interface Tree { kids: Tree[] }
        type Unwrap<T> = T extends (infer Item)[] ? Item : never;
        export function Kinds(input: {
          page: Page<string & { __brand: 'Id' }>;
          color: Color;
          pair: [string, ...boolean[]];
          counts: Record<string, number>;
          picked: Pick<Unwrap<{ a: string; b: 2 }[]>, 'a'> & Ambient;
          id: \`id.\${string}\`;
          tree: Tree;
        }) {
          return Promise.resolve({ id: randomUUID(), link: new URL('x:') });
        }
        export const Loose = ({ name, ...rest }) => JSON.parse(name);`,
    });
    expect(input('Kinds').properties).toEqual({
      page: {
        type: 'object',
        properties: {
          items: { type: 'array', items: text },
          next: { type: ['string', 'null'] },
          total: { type: 'number' },
        },
        required: ['items', 'next'],
      },
      color: { type: 'string', enum: ['red', 'blue'] },
      pair: { type: 'array', prefixItems: [text], minItems: 1, items: { type: 'boolean' } },
      counts: { type: 'object', additionalProperties: { type: 'number' } },
      picked: { type: 'object', properties: { a: text, g: { type: 'number', const: 1 } }, required: ['a', 'g'] },
      id: { type: 'string', pattern: String.raw`^id\.[\s\S]*$` },
      tree: { $ref: '#/$defs/Tree' },
    });
    expect(output('Kinds')).toEqual({ type: 'object', properties: { id: text, link: text }, required: ['id', 'link'] });
    expect([input('Loose'), output('Loose')]).toEqual([undefined, undefined]);
  });

  test('takes comments from properties, aliases and one-line types, and gives a patch no defaults', async () => {
    const { input, receives } = await built({
      'p/index.ts': `
        /** @format email */
        type Email = string;
        /** An order. */
        interface Order {
          /** How many.
           * @integer
           * @minimum 1
           * @default 1 */
          count?: number;
          /** @default 'plain text' */
          note?: string;
          cents?: number; /** About cents. */
          /** @maxItems 2 @maxLength 9 */
          to: Email[];
        }
        interface Change extends Partial<Order> {}
        export function Place(input: Order) {}
        type Edit = Omit<Change, 'to'>;
        type Flat<T> = { [Key in keyof T]: T[Key] } & {};
        type Draft = Omit<Order, 'to'>;
        export function Patch(input: { a: Partial<Order>; b: Edit; c: Flat<Partial<Order>>; draft: Draft }) {}
        /** @secret */
        type Token = string;
        interface Box<T> { value: T }
        export function Login(input: { /** The key. @secret @deprecated */ key: string; box: Box<Token[]>; n: Box<1> }) {}`,
    });
    expect(input('Place')).toMatchObject({
      description: 'An order.',
      properties: { count: { type: 'integer', minimum: 1, description: 'How many.' } },
    });
    expect(input('Place').properties.to).toEqual({
      type: 'array',
      maxItems: 2,
      items: { type: 'string', format: 'email', maxLength: 9 },
    });
    expect(receives('Place', { to: [], extra: 1 })).toStrictEqual({ to: [], count: 1, note: 'plain text' });
    expect(() => receives('Place', {})).toThrow('/to is required');
    const empty = { a: {}, b: {}, c: {}, draft: {} };
    expect(receives('Patch', empty)).toStrictEqual({ ...empty, draft: { count: 1, note: 'plain text' } });
    expect(input('Login').properties.box['x-secret']).toBe(true);
    expect(input('Login').properties.n).not.toHaveProperty('x-secret');
    expect(input('Login').properties.key).toEqual({
      ...text,
      description: 'The key.',
      'x-secret': true,
      deprecated: true,
    });
  });

  test('gets a Date, a bigint and undefined where its types say so, and may return them', async () => {
    const { receives, returns } = await built({
      'p/index.ts': `
        export const When = (input: { at: Date | 'never'; n: bigint }) => input;
        export const Either = (input: { v: Date; a: 1 } | { v: string; b: 2 }) => {};
        export const Find = (input?: { id: string }): { id: string } | undefined => input;`,
    });
    const json = '{"at":"2020-01-02T03:04:05.000Z","n":12345678901234567890}';
    const value = { at: new Date('2020-01-02T03:04:05Z'), n: 12345678901234567890n };
    expect(receives('When', json)).toStrictEqual(value);
    expect(returns('When', value)).toBe(json);
    expect(receives('When', { at: 'never', n: 1 })).toStrictEqual({ at: 'never', n: 1n });
    expect(receives('When', { at: '2016-12-31T23:59:60Z', n: 1 })).toMatchObject({
      at: new Date('2017-01-01T00:00:00Z'),
    });
    expect(() => receives('When', { at: '2020-02-30T00:00:00Z', n: 1 })).toThrow('/at');
    const stamp = value.at.toJSON();
    expect(receives('Either', { v: stamp, a: 1 })).toStrictEqual({ v: value.at, a: 1 });
    expect(receives('Either', { v: stamp, b: 2 })).toStrictEqual({ v: stamp, b: 2 });
    expect(receives('Find', {})).toBeUndefined();
    expect(() => receives('Find', { id: 1 })).toThrow('/id');
    expect(returns('Find', undefined)).toBe('null');
  });

  test('is refused at the line of each type that JSON cannot carry, or that does not resolve', async () => {
    const faults = [
      ['export function A(input: { f: () => void }) {}', 'is a function'],
      ['export function B(input: { m?: Map<string, 1> }) {}', "B's input.m is Map<string, 1>"],
      ['export function C(): Set<1>[] { return []; }', "C's result[] is Set<1>"],
      ['export function D(input: { s: symbol }) {}', 'is a symbol'],
      ['export function E(input: Money) {}', 'with the method add'],
      ['export function F() { return Buffer.of(1); }', 'Buffer'],
      ['export function G(input: { e: Error }) {}', 'is Error'],
      ['export function H(input: Partial<Gone>) {}', 'does not resolve'],
      ['interface Child extends Gone { a: 1 } export function I(input: Partial<Child>) {}', 'Gone does not resolve'],
      ['export function J() { return (null as unknown as Gone).get(); }', 'cannot be worked out'],
      ['export const K: Gone = () => {};', 'cannot be worked out'],
      ['type Deep<T> = { next: Deep<T[]> }; export function L(input: Deep<1>) {}', 'without end'],
      ['export function M(a: number, b: number) {}', 'more than one parameter'],
      ['export function N(ctx: Context) {}', 'takes the context first'],
      ['export function O(input: { /** @minimum lots */ n: number }) {}', '@minimum must be a number'],
      ['export function Q(input: { /** @default process.cwd() */ at?: string }) {}', 'may be code or prose'],
      ['export function Slashed(input: { /** @pattern /^a+$/ */ as?: string }) {}', 'without slashes'],
      ['export function R(input: { /** @default the current user */ by?: string }) {}', 'may be code or prose'],
      ['/** @secrets */ type Key = string; type Box<T> = { v: T }; export function S(input: Box<Key>) {}', '@secret?'],
      ['/** @minLength 1 */ export function Named(name: string) {}', '@minLength applies to no value'],
      ['/** Signs in. @secret */ export const Token = () => "t";', '@secret applies to no value'],
      ['export function P(input: { /** @default soon */ n?: number }) {}', '"default" does not fit'],
    ];
    const head = `import type { Gone } from 'gone'; import type { Context } from 'riser-host/plugin'; class Money { add() {} }`;
    const problems = await problemsIn({ 'p/index.ts': [head, ...faults.map(([code]) => code)].join('\n') });
    expect(problems.map(({ line, message }) => [line, message])).toEqual(
      faults.map(([, message], index) => [index + 2, expect.stringContaining(message!)]),
    );
  });

  const SHAPES = `interface User { id: string } interface Admin extends User { level: number; hash: string } declare const admin: Admin, user: User, maybe: Admin | undefined, full: boolean; declare function wrap<R>(run: () => R): () => R;`;

  test('is refused where an inferred result would lose a field', async () => {
    const faults = [
      'export const A = () => (full ? admin : user);',
      'export async function B() { if (full) return admin; return Promise.resolve(user); }',
      'export const C = () => [admin, user];',
      'export const D = () => ({ found: { user: full ? admin : user } });',
      'export const E = () => maybe ?? user;',
      'export function F() { const found = maybe || user; return { found }; }',
      'async function find() { return full ? admin : user; } export const G = async () => ({ ...(await find()), n: 1 });',
      'export const H = () => Promise.all([1].map(async (n) => (n ? admin : user)));',
      'export function I() { if (full) return { users: [admin] }; return { users: [user] }; }',
      'export const J = wrap(() => (full ? admin : user));',
      'export const K = () => [...[admin], ...[user]].filter(Boolean);',
      'export function L() { let one; one = full ? admin : user; const { ...rest } = one; return rest; }',
      'export default { M: () => ({ one: full ? admin : user }) as const };',
      'export function N() { const all = []; all.push(admin); all.push(user); return all; }',
      'export function O() { let one; if (full) one = admin; else one = user; return one; }',
      'export function P() { let one = user; if (full) one = admin; return one; }',
      'export const Q = () => [user].concat([admin]);',
      'export const R = () => [user].concat(admin);',
      'export function S() { const all = [user]; all.push(admin); return all; }',
      'export function T() { const all = [user]; all.splice(0, 0, ...[admin]); return { all }; }',
      'export function U() { const found = { all: [user] }; found.all[0] = admin; return found; }',
      'export function V() { const found = { one: user }; if (full) found.one = admin; return found; }',
      'export const W = () => [1].reduce((last, n) => (n ? admin : admin), user);',
      'declare function either<T>(a: T, b: T): T; export const X = () => either(user, admin);',
      'export function Y() { const all = []; all[0] = admin; all[1] = user; return all; }',
      'export function Z() { const found = { all: [user] }; found.all.push(admin); return found.all; }',
      'export function Mapped() { const all = new Map([[1, user]]); all.set(2, admin); return [...all.values()]; }',
      'export function Assigned() { const one = { id: "a" }; Object.assign(one, { level: 1 }); return one; }',
      'export function Unchecked() { const one = { id: "a" }; one.level = 1; return one; }',
    ];
    const problems = await problemsIn({ 'p/index.ts': [SHAPES, ...faults].join('\n') });
    expect(problems.map(({ line, message }) => [line, message])).toEqual(
      faults.map((_, index) => [index + 2, expect.stringContaining('can return the field level')]),
    );
  });

  test('keeps the keys of a record that a result spreads, or is refused', async () => {
    const { returns } = await built({
      'p/index.ts': `type Extra = { extra: Record<string, string> };
        export const Spread = ({ extra }: Extra) => ({ id: 1, ...extra });
        export function Twice({ extra }: Extra) { const some = { a: true, ...extra }; return { in: { ...some, id: 1 } }; }
        export const Rest = ({ id, ...rest }: { id: number; [key: string]: unknown }) => ({ id, ...rest });
        export const Keyed = (input: { id: number }) => ({ ...input, [String(input.id)]: 'a' });
        export const Closed = (input: { id: number }) => ({ ...input, ...(input.id ? { n: 1 } : null) });`,
    });
    for (const name of ['Spread', 'Rest', 'Keyed']) expect(returns(name, { id: 1, k: 'b' })).toBe('{"id":1,"k":"b"}');
    expect(JSON.parse(returns('Twice', { in: { a: true, id: 1, k: 'b' } })).in.k).toBe('b');
    expect(returns('Closed', { id: 1, k: 'b' })).toBe('{"id":1}');
    const problems = await problemsIn({
      'p/index.ts': `export const Sum = (keys: string[]) => keys.reduce((all, key) => ({ ...all, [key]: 1 }), { total: 0 });
        export function Set(key: string) { const all = { total: 0 }; all[key] = 1; return all; }`,
    });
    expect(problems.map(({ message }) => message)).toEqual(Array(2).fill(expect.stringContaining('the field [key]')));
  });

  test('keeps secret what a type takes from a secret one, and no more', async () => {
    const { input } = await built({
      'p/index.ts': `/** @secret */
        interface Login { pass: string }
        /** @secret */
        type Token = string;
        interface Box<T> { pass: T }
        interface Heir extends Login { open: string }
        interface Part extends Omit<Login, 'none'> { open: string }
        interface Boxed extends Box<Token> { open: string }
        declare const example: Partial<Login>;
        export function All(input: {
          plain: Record<string, string>;
          heir: Heir;
          part: Part;
          boxed: Boxed;
          keyed: Record<'pass', Token>;
          record: Record<string, Token>;
          mapped: { [K in keyof Login]: Login[K] | null };
          made: { [K in 'pass']: Token };
          indexed: { pass: Login['pass']; open: string };
          queried: typeof example;
        }) {}`,
    });
    const names = Object.keys(input('All').properties);
    const hasOpen = ['heir', 'part', 'boxed', 'indexed'];
    const value = Object.fromEntries(
      names.map((name) => [name, { pass: `of-${name}`, ...(hasOpen.includes(name) && { open: 'in the open' }) }]),
    );
    const found = compileDecoder(input('All'), { role: 'input', relay: false }).secretsIn(value);
    expect(found.filter((each) => each !== 'pass').sort()).toEqual(
      names
        .slice(1)
        .map((name) => `of-${name}`)
        .sort(),
    );
  });

  test('keeps a secret mark however the field is named, declared again or commented', async () => {
    const { input } = await built({
      'p/index.ts': `// @secret
        type Pin = string;
        interface Base { /** @secret */ again: string; /** @maximum 9 @default 1 */ n?: number }
        interface Login extends Base {
          again: string;
          named: Base['again'];
          size?: Base['n'];
          // @secret
          above: string;
          beside: string; // @secret
          open: string;
          after: string; /** @secret @minLength 2 */
          last: string;
          pin: Pin;
        }
        export function Login(input: Login) {}`,
    });
    const { properties } = input('Login');
    const secrets = Object.keys(properties).filter((name) => properties[name]['x-secret']);
    expect(secrets).toEqual(['again', 'named', 'above', 'beside', 'after', 'pin']);
    expect(properties.size).toEqual({ type: 'number', maximum: 9 });
    expect(properties.after.minLength).toBe(2);
  });

  test('keeps the inferred results that lose nothing, and those of an adopted worker', async () => {
    const { returns } = await built({
      'p/index.ts': `${SHAPES}
        const shown = (one: User): User => one;
        export const Part = () => ({ id: (maybe ?? user).id });
        export const Written = (): User => (full ? admin : user);
        export const Passed = () => shown(full ? admin : user);
        export const Cast = () => (full ? admin : user) as User;
        declare function audited<T>(by: User, value: T): T;
        export const Audited = () => audited(admin, user);
        export function Again() { let one = admin; one = { ...one, level: 2 }; const all = [one]; all.push(admin); return all; }
        export function Declared() { const all: User[] = []; all.push(admin); return all; }
        export const Sorted = () => [admin].concat(admin).sort((a: User, b: User) => a.id.length - b.id.length).map((each) => each);
        export const Ids = () => ({ me: user, ids: [user, admin].map(({ id }) => id) });
        export function Counts() { const all = { n: 0, by: {} as Record<string, any> }; all.n = 1; all.by.a = 1; return all; }
        export const Pair = () => Promise.all([admin, user]);
        export const Empty = () => ({ all: full ? [admin] : [], at: full ? new Date() : null, one: maybe ?? null });
        export function Literals() { if (full) return { id: 'a', more: { n: 1 } }; return { id: 'b' }; }`,
    });
    expect(returns('Literals', { id: 'a', more: { n: 1 } })).toBe('{"id":"a","more":{"n":1}}');
    const { output } = await built({
      'p/plugin.yaml': { calling: 'temporal', main: 'index.ts' },
      'p/index.ts': `${SHAPES} export const find = (input: { /** @minimun 1 */ n: number }) => (full ? admin : user);`,
    });
    expect(output('find')).toBeUndefined();
  });

  test('passes only the fields of the members of a union that a value fits', async () => {
    const many = Array.from({ length: 300 }, (_, index) => `{ k${index}: 1 }`).join(' | ');
    const { returns, receives } = await built({
      'p/index.ts': `${SHAPES}
        export const One = (input: Admin | User): Admin | User | undefined => input;
        export const Deep = (): { all: Admin[] | User[]; by: Record<string, { a: 1; u: Admin } | { u: User }> } => null!;
        export const Many = (): Admin | User | ${many} => user;`,
    });
    const [user, stray, admin] = [{ id: 'a' }, { id: 'a', hash: 'h' }, { id: 'a', hash: 'h', level: 1 }];
    for (const name of ['One', 'Many'])
      expect([stray, admin].map((value) => JSON.parse(returns(name, value)))).toEqual([user, admin]);
    expect(receives('One', { ...admin, level: 'high' })).toEqual(user);
    const deep = { all: [admin, stray], by: { x: { u: admin }, y: { a: 1, u: admin } } };
    expect(JSON.parse(returns('Deep', deep))).toEqual({ all: [user, user], by: { x: { u: user }, y: deep.by.y } });
  });

  test('is refused at each tag that would enforce nothing', async () => {
    const faults = [
      ['@minimun 1', 'number', '@minimum?'],
      ['@maxlength 3', 'string', '@maxLength?'],
      ['@min 1', 'number', '@minimum?'],
      ['@max 1', 'string', '@maxLength?'],
      ['@secrets', 'string', '@secret?'],
      ['@defualt 1', 'number', '@default?'],
      ['@format emial', 'string', 'email?'],
      ['@format datetime', 'string', 'date-time?'],
      ['@format email', 'number', 'only to strings'],
      ['@minLength 1', 'number | null', '@minimum?'],
      ['@minLength 1', '{ a: 1 }[]', '@minItems?'],
      ['@minimum 1', 'string', '@minLength?'],
      ['@minItems 1', '{ a: 1 }', 'only to lists'],
      ['@integer', 'string', 'only to numbers'],
    ];
    const fields = faults.map(([tag, type], index) => `/** ${tag}\n */ f${index}: ${type};`);
    for (const type of ['Input', 'Partial<Input>']) {
      const code = ['interface Input {', ...fields, `} export function Run(input: ${type}) {}`];
      const problems = await problemsIn({ 'p/index.ts': code.join('\n') });
      expect(problems.map(({ line, message }) => [line, message])).toEqual(
        faults.map(([, , message], index) => [2 * index + 2, expect.stringContaining(message!)]),
      );
    }
  });

  test("takes other people's tags and formats, and any tag of a package", async () => {
    const tags = 'param see since remarks internal type template file private examples select unique todo table';
    const formats = 'password iri int8 ulid cuid guid idn-email binary double phone int64';
    const { input } = await built({
      'node_modules/kit/index.d.ts': 'export interface Kit { /** @min 1 @minLength 1 */ n: number }',
      'p/index.ts': `export function Run(input: import('kit').Kit & {
        ${tags.replace(/\S+/g, (tag) => `/** @${tag} */ ${tag}: string;\n`)}
        ${formats.replace(/\S+/g, (format) => `/** @format ${format} */ '${format}': string;\n`)}
        /** @minimum 1 @minLength 1 @minItems 1 */ mixed: bigint | string[] | null;
        /** @minLength 1 */ any: unknown;
      }) {}`,
    });
    expect(input('Run').properties.ulid).toEqual({ ...text, format: 'ulid' });
  });

  test('in JavaScript, has the types of its JSDoc and no guessed ones', async () => {
    const { input, output } = await built({
      'p/index.cjs': `
        /** @param {{ name: string }} input
         * @returns {Promise<string>} */
        async function Typed(input) { return input.name; }
        module.exports = { Typed, Plain({ name }) { const result = { name }; result[name] = 1; return result; } };`,
    });
    expect([input('Typed').required, output('Typed')]).toEqual([['name'], text]);
    expect([input('Plain'), output('Plain')]).toEqual([undefined, undefined]);
  });

  test('has the same contract in any folder, and is stale when a file that gave only types changes', async () => {
    const files = {
      'node_modules/ids/package.json': { name: 'ids', types: 'index.d.ts' },
      'node_modules/ids/index.d.ts': 'export type Id = string;',
      'a.ts': `export interface Item { id: import('ids').Id }`,
      'b.ts': 'export interface Item { n: number }',
      'p/index.ts': `import type { Item as A } from '../a.ts'; import type { Item as B } from '../b.ts';
        export function Both(input: { a: [A, A]; b: [B, B] }) {}`,
    };
    const [one, other] = [await built(files), await built(files)];
    expect(Object.keys(one.input('Both').$defs)).toEqual(['Item', 'Item2']);
    expect(one.named.Both!.contract).toEqual(other.named.Both!.contract);
    expect([areUnchanged(one.build.sources), areUnchanged(other.build.sources)]).toEqual([true, true]);
    one.dir.write({ 'b.ts': 'export interface Item { n: string }' });
    other.dir.write({ 'node_modules/ids/index.d.ts': 'export type Id = number;' });
    expect([areUnchanged(one.build.sources), areUnchanged(other.build.sources)]).toEqual([false, false]);
  });

  test('gets back any value of its type that was written as JSON', async () => {
    interface Case {
      type: string;
      values: fc.Arbitrary<unknown>;
    }
    const { any } = fc.letrec<{ any: Case }>((tie) => {
      const inner = tie('any');
      const wrap = (type: (of: string) => string, values: (of: Case['values']) => Case['values']) =>
        inner.map((each): Case => ({ type: type(each.type), values: values(each.values) }));
      const plain = { noNullPrototype: true };
      return {
        any: fc.oneof(
          { maxDepth: 3, depthSize: 'large' },
          fc.constantFrom<Case[]>(
            { type: 'string', values: fc.string() },
            { type: 'number', values: fc.integer().map((whole) => whole / 8) },
            { type: 'bigint', values: fc.bigInt() },
            { type: 'Date', values: fc.date({ min: new Date(0), max: new Date(4e12), noInvalidDate: true }) },
            { type: `'a' | 1 | true`, values: fc.constantFrom('a', 1, true) },
          ),
          wrap(
            (of) => `(${of})[]`,
            (of) => fc.array(of, { maxLength: 3 }),
          ),
          wrap(
            (of) => `[${of} | null, (Date | undefined)[]]`,
            (of) => fc.tuple(fc.option(of), fc.constant([undefined])),
          ),
          wrap(
            (of) => `Record<string, ${of}>`,
            (of) => fc.dictionary(fc.string(), of, { ...plain, maxKeys: 3 }),
          ),
          wrap(
            (of) => `{ a: ${of}; b?: ${of} }`,
            (of) => fc.record({ a: of, b: of }, { ...plain, requiredKeys: ['a'] }),
          ),
          fc.tuple(inner, inner).map(([x, y]) => ({
            type: `{ k: 'x'; v: ${x.type} } | { k: 'y'; v: ${y.type} }`,
            values: fc.oneof(
              fc.record({ k: fc.constant('x'), v: x.values }, plain),
              fc.record({ k: fc.constant('y'), v: y.values }, plain),
            ),
          })),
        ),
      };
    });
    const cases = fc.sample(any, { seed: 18, numRuns: 60 });
    const code = cases.map(({ type }, index) => `export const F${index} = (input: ${type}) => input;`);
    const { receives, returns } = await built({ 'p/index.ts': code.join('\n') });
    for (const [index, { type, values }] of cases.entries()) {
      for (const value of fc.sample(values, { seed: index, numRuns: 10 }))
        expect(receives(`F${index}`, returns(`F${index}`, value)), type).toEqual(value);
    }
  });
});

describe('with a descriptor', () => {
  test('entries add options or replace a schema, and a listener is no activity', async () => {
    const { named, input, output } = await built({
      'p/plugin.yaml': {
        contracts: 'types',
        prefix: 'X',
        activities: { Slow: { startToClose: '5s' }, Own: { input: text } },
        triggers: { Ticks: {} },
      },
      'p/index.ts': `import type { OwnInput } from './types.gen.ts';
        export const Slow = (input: number) => {};
        export const Own = (input: OwnInput): boolean => true;
        export const Ticks = (input: unknown, ctx: { emit(): void }) => {};`,
    });
    expect(Object.keys(named).sort()).toEqual(['XOwn', 'XSlow']);
    expect(named.XSlow).toMatchObject({ startToCloseMs: 5000, contract: { input: { type: 'number' } } });
    expect([input('XOwn'), output('XOwn')]).toEqual([text, { type: 'boolean' }]);
  });

  test.each([
    ['lists activities', { activities: { Run: {} } }, '', ['Run']],
    ['has describe', {}, 'export const describe = () => ({});', []],
    ['has describe in its default export', {}, 'export default { describe() {} };', []],
  ])('types are not read if the plugin %s', async (_, descriptor, more, names) => {
    const code = `export function Run(input: Map<1, 1>) {}\n${more}`;
    const { build } = await built({ 'p/plugin.yaml': descriptor, 'p/index.ts': code });
    expect(build.descriptor.activities.map(({ name, contract }) => [name, contract.input])).toEqual(
      names.map((name) => [name, undefined]),
    );
  });
});

describe('the code of an existing worker', () => {
  test('has lists of arguments, in which what JSON cannot carry is anything', async () => {
    const { named, input, output, build, dir } = await built({
      'tsconfig.json': { extends: '@tsconfig/absent/tsconfig.json' },
      'p/plugin.yaml': { calling: 'temporal', main: '../activities.ts', workflowsPath: '../workflows.ts' },
      'activities.ts': `import type { Gone } from 'gone';
        export async function charge(id: string, bytes: Uint8Array, gone: Gone, at = new Date(), ...tags: string[]) {}
        export const setup = (options: { /** @default 3 @minimum few */ n?: number; m: Map<1, 1> }) => options.n;`,
      'workflows.ts': `import { defineSignal } from '@temporalio/workflow';
        export const stop = defineSignal('stop');
        export async function order(id: string): Promise<number> { return 1; }
        export async function charge(id: string): Promise<number | undefined> { return 1; }`,
    });
    expect(output('charge (workflow)')).toEqual({ anyOf: [{ type: 'number' }, { type: 'null' }] });
    expect(named.charge!.contract).toMatchObject({ calling: 'temporal', relay: true, output: undefined });
    expect(input('charge')).toEqual({
      type: 'array',
      prefixItems: [text, {}, {}, { ...text, format: 'date-time' }],
      minItems: 3,
      items: text,
    });
    expect(input('setup').prefixItems).toEqual([
      { type: 'object', properties: { n: { type: 'number', default: 3 }, m: {} } },
    ]);
    expect(build.descriptor.workflows).toMatchObject([
      { name: 'order', contract: { kind: 'workflow', calling: 'temporal' } },
      { name: 'charge (workflow)', handler: 'charge' },
    ]);
    expect(output('order')).toEqual({ type: 'number' });
    dir.write({ 'node_modules/gone/index.d.ts': 'export type Gone = string;' });
    expect(areUnchanged(build.sources)).toBe(false);
  });

  const FACTORY = `import { Worker as Base, type WorkerOptions } from '@temporalio/worker';
    const make = (db: Map<1, 1>) => ({ async find(id: string) {} });
    class Mail { send(to: string, count: number) {} other() {} }
    const mail = new Mail();
    const all = { ...make(new Map()), send: mail.send.bind(mail, 'me') };`;

  test.each([
    [
      'through a function that gives WorkerOptions',
      `const activities: object = all;
       function options(): WorkerOptions { const base: WorkerOptions = { taskQueue: 'q', activities }; return base; }
       void Base.create({ ...options(), identity: 'me' });`,
      { find: [text], send: [{ type: 'number' }] },
    ],
    ['none, if their type is any', `void Base.create({ taskQueue: 'q', activities: JSON.parse('{}') });`, {}],
  ])("a worker's activities are found %s", async (_, code, expected) => {
    const { named, input } = await built({
      'p/plugin.yaml': { calling: 'temporal', worker: '../worker.ts' },
      'worker.ts': `${FACTORY}\n${code}`,
    });
    expect(Object.fromEntries(Object.keys(named).map((name) => [name, input(name).prefixItems]))).toEqual(expected);
  });
});

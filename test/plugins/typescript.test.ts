import { symlinkSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { type Files, plugin, Project } from '../support/project.ts';
import { type HostProcess, serveForAll } from '../support/riser.ts';

const within = (folder: string, files: Files) =>
  Object.fromEntries(Object.entries(files).map(([name, content]) => [`${folder}/${name}`, content]));

const DECORATED = {
  'base.json': '{ /* shared */ "compilerOptions": { "experimentalDecorators": true, "emitDecoratorMetadata": true, } }',
  'tsconfig.json': { extends: ['@tsconfig/not-installed/tsconfig.json', './base'] },
  'kinds.ts': "export enum Kind { Big = 'big' }\nexport interface Shape { size: number }",
  'ambient.d.ts': 'export interface Ambient { size: number }',
  'clock.ts': 'export class Clock { now() { return 7; } }',
  'user.ts': `import { Post } from './post.js';
    import { Kind, Shape } from './kinds.js';
    import { Ambient } from './ambient';
    import { Absent } from 'types-only';
    export function Mark(...args: unknown[]): any {}
    @Mark export class User {
      @Mark name!: string; @Mark born!: Date; @Mark kind!: Kind; @Mark shape!: Shape; @Mark post!: Post;
      @Mark ambient!: Ambient; @Mark absent!: Absent;
    }`,
  'post.ts': `import { User } from './user.js';
    function Mark(...args: unknown[]): any {}
    @Mark export class Post { @Mark author!: User; }`,
};
const injected = (name: string) => `import 'reflect-metadata';
import { container, injectable } from 'tsyringe';
import { Clock } from './clock.js';
import { User } from './user.js';
@injectable() class Report {
  constructor(readonly clock: Clock) {}
}
export function ${name}() {
  const typeOf = (key: string) => Reflect.getMetadata('design:type', User.prototype, key).name;
  const types = ['name', 'born', 'kind', 'shape', 'post', 'ambient'].map(typeOf);
  return { now: container.resolve(Report).clock.now(), types, stack: new Error().stack };
}`;

const format = (name: string) =>
  `import { seen } from '../state.js';\nseen.push('${name}');\nexport default class Format { static id: string = '${name}'; }`;

const dir = new Project({
  ...plugin(
    'sources',
    `import { once } from 'node:events';
     import { runInNewContext } from 'node:vm';
     import { Worker } from 'node:worker_threads';
     import * as other from './other.ts';
     import { double } from './other.ts';
     const db = 1, text = 2, parentPort = 3;
     class Order { static own = this.name; static make() { return new Order(); } }
     function charge(db: number, { text }: { text: string }) { return (db: number) => db; }
     export const Evaluated = () =>
       runInNewContext(\`(\${() => { const text = (s: string) => s; class Row {} return [text('a'), text.name, Row.name]; }})()\`);
     export async function Threaded() {
       async function work() {
         const { parentPort } = require('node:worker_threads');
         const { sep } = await import(['node', 'path'].join(':'));
         parentPort.postMessage([double(2), sep, typeof require.resolve, typeof __dirname]);
       }
       return (await once(new Worker(\`\${double}; (\${work})()\`, { eval: true }), 'message'))[0];
     }
     export const Names = () => ({
       names: [Order.name, Order.own, other.Order.name, charge.name, other.charge.name],
       words: String(charge).match(/\\w+/g),
     });`,
  ),
  'plugins/sources/other.ts': `export class Order {}
    export const charge = () => {};
    export function double(n: number) { return n * 2; }`,

  ...plugin('injected', injected('Injected')),
  ...within('plugins/injected', DECORATED),
  ...plugin('required', injected('Required')),
  ...within('plugins/required', { ...DECORATED, 'package.json': {} }),

  ...plugin(
    'computed',
    `import { readdirSync } from 'node:fs';
     import { createRequire } from 'node:module';
     import { join } from 'node:path';
     import { pathToFileURL } from 'node:url';
     import { importAll, requireAll } from 'globber';
     import Csv from './formats/csv.js';
     import { seen } from './state.js';
     const folder = join(__dirname, 'formats');
     export const Format = async ({ name }) => (await import(\`./formats/\${name}.js\`)).default.id;
     export const Listed = () => readdirSync(folder);
     export const At = async ({ path }) => (await import(path)).default;
     export async function Shared() {
       const [csv, file] = ['csv', join(folder, 'csv.ts')];
       const all = [
         await import('./formats/' + csv), await import(file), await import(pathToFileURL(file).href),
         await import(\`@formats/\${csv}\`), require(join(folder, csv)), createRequire(import.meta.url)('./formats/csv.js'),
         ...(await importAll(folder + '/c*.ts')), ...requireAll(folder + '/c*.ts'),
       ];
       const first = require(join(folder, 'yaml.js')).default;
       return { same: all.map((each) => each.default === Csv), once: first === (await import(\`./formats/\${'yaml'}.ts\`)).default, seen };
     }`,
  ),
  ...within('plugins/computed', {
    'tsconfig.json': { compilerOptions: { paths: { '@formats/*': ['./formats/*'] } } },
    'state.ts': 'export const seen: string[] = [];',
    'formats/csv.ts': format('csv'),
    'formats/xml.ts': format('xml'),
    'formats/yaml.ts': format('yaml'),
    'formats/broken.ts': 'export default class {',
    'formats/README.md': '# Formats',
    'node_modules/globber/index.js': `const files = (glob) => [glob.replace('c*', 'csv')];
      exports.requireAll = (glob) => files(glob).map((file) => require(file));
      exports.importAll = (glob) => Promise.all(files(glob).map((file) => import(file)));`,
  }),
  'far/late.ts': "const word: string = 'late';\nexport default word;",

  ...plugin(
    'linked',
    `import { count, increment } from 'counter';
     import { type Shape, Shape as Again, size, grow } from './barrel.ts';
     import * as legacy from './legacy.cjs';
     import { createRequire } from 'node:module';
     const require = createRequire(import.meta.url);
     export const Linked = () => (increment(), grow(), { count, size, legacy: legacy.answer, sep: require('path').sep });`,
  ),
  ...within('plugins/linked', {
    'barrel.ts': "export { Shape, size } from './shape.ts';\nexport * from './shape.ts';",
    'shape.ts': 'export interface Shape {}\nexport let size = 0;\nexport const grow = () => size++;',
    'legacy.cjs': "Object.assign(exports, { ['ans' + 'wer']: 42 });",
    'node_modules/counter/package.json': { type: 'module', main: 'index.js' },
    'node_modules/counter/index.js': "export * from './state.js';",
    'node_modules/counter/state.js': 'export let count = 0;\nexport function increment() { count += 1; }',
  }),

  'plugins/outside/plugin.yaml': 'main: ../../shop/src/activities.ts\nactivities: { Outside: {}, Step: {} }',
  ...within('shop', {
    'package.json': { name: 'shop' },
    'tsconfig.json': {
      extends: '@tsconfig/not-installed/tsconfig.json',
      compilerOptions: { module: 'commonjs', esModuleInterop: true, baseUrl: '.', paths: { '~/*': ['src/*'] } },
    },
    'src/env.ts': "process.env.SHOP_ORDER = 'set first';",
    'src/steps/one.ts': "export = { id: 'one' };",
    'src/activities.ts': `import '~/env';
      import compiled from 'compiled';
      import plain from 'plain';
      import path = require('path');
      if (require.main === module) throw new Error('not a program');
      export const Outside = async () => ({
        compiled: compiled(), plain: plain(), lazy: (await import('compiled')).default(),
        here: path.basename(__dirname), found: path.basename(require.resolve('./env')),
      });
      export const Step = ({ name }) => require(path.join(__dirname, 'steps', name)).id;`,
    'node_modules/compiled/index.js':
      "Object.defineProperty(exports, '__esModule', { value: true }); exports.default = () => 'default';",
    'node_modules/plain/index.js': 'const order = process.env.SHOP_ORDER; module.exports = () => order;',
  }),

  ...plugin(
    'deep',
    `const x = { f: () => x };\nexport const Deep = () => 1;\nconst never = () => x${'.f()'.repeat(30_000)};`,
  ),
  ...plugin('typo', "import { nothing } from './other.ts';\nexport const Typo = () => nothing;"),
  'plugins/typo/other.ts': 'export const something = 1;',
});
symlinkSync(fileURLToPath(new URL('../../node_modules', import.meta.url)), dir.path('node_modules'));

let host: HostProcess;
serveForAll(dir, (started) => (host = started), { command: 'dev' });
const output = async (name: string, input?: object) => (await host.call(name, input)).body;

describe("a function's source", () => {
  test('runs in another context', async () => {
    expect(await output('Evaluated')).toEqual(['a', 'text', 'Row']);
  });

  test('runs in a worker, with its `require`, its `import()` and the names that it refers to', async () => {
    expect(await output('Threaded')).toEqual([4, '/', 'function', 'string']);
  });

  test('keeps its name and its parameters, whatever else has those names', async () => {
    expect(await output('Names')).toEqual({
      names: ['Order', 'Order', 'Order', 'charge', 'charge'],
      words: ['function', 'charge', 'db', 'text', 'return', 'db', 'db'],
    });
  });
});

test.for([
  ['Injected', 'ES modules'],
  ['Required', 'CommonJS'],
])('%s has decorator metadata, in %s', async ([name]) => {
  expect(await output(name!)).toEqual({
    now: 7,
    types: ['String', 'Date', 'String', 'Object', 'Post', 'Object'],
    stack: expect.stringContaining(`${dir.path('plugins', name!.toLowerCase(), 'index.ts')}:11:70`),
  });
});

test('imports are live, and a type may be passed on as if it were a value', async () => {
  expect(await output('Linked')).toEqual({ count: 1, size: 1, legacy: 42, sep: '/' });
});

test('a CommonJS project outside the folder runs as under ts-node', async () => {
  const expected = { compiled: 'default', plain: 'set first', lazy: 'default', here: 'src', found: 'env.ts' };
  expect(await output('Outside')).toEqual(expected);
});

test('code that crashes the compiler costs no other plugin, and a missing export is refused at its line', async () => {
  expect(await host.plugin('deep')).toBeDefined();
  expect((await host.plugin('typo')).problems).toMatchObject([
    { line: 1, message: expect.stringContaining('"nothing"') },
  ]);
});

describe('a file that is loaded by a computed path', () => {
  test('is the one that an import gives, and runs only when it is asked for', async () => {
    expect(await output('Shared')).toEqual({ same: Array(8).fill(true), once: true, seen: ['csv', 'yaml'] });
  });

  test('fails only the call that needs it, if it is broken or absent', async () => {
    expect((await output('Format', { name: 'broken' })).detail).toMatch(/formats\/broken\.ts:1:\d+/);
    expect((await output('Format', { name: 'absent' })).detail).toMatch(/Cannot find module .*absent\.js/);
  });

  test('may be anywhere', async () => {
    expect(await output('At', { path: dir.path('far/late.js') })).toBe('late');
  });

  test('is reloaded when it is changed or added, also outside the folder', async () => {
    dir.write({ 'shop/src/steps/two.ts': "export const id = 'two';" });
    await host.logged(({ plugin, msg }) => plugin === 'outside' && msg === 'reloaded', host.logs.length);
    expect(await output('Step', { name: 'two' })).toBe('two');
    dir.write({ 'shop/src/steps/two.ts': "export const id = 'changed';" });
    await expect.poll(() => output('Step', { name: 'two' })).toBe('changed');
  });

  test('belongs to its version, whatever happens to the folder', async () => {
    dir.write({ 'plugins/computed/index.ts': 'export {' });
    dir.remove('plugins/computed/formats');
    expect(await output('Format', { name: 'xml' })).toBe('xml');
  });
});

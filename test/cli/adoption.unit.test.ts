import { basename } from 'node:path';
import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { planFor } from '../../src/cli/adoption/plan.ts';
import { readWorkerProject } from '../../src/cli/adoption/workers.ts';
import { type Files, project } from '../support/project.ts';

const SDK = `import { Worker } from '@temporalio/worker';\nimport * as activities from './activities';\n`;
const FILES = {
  'package.json': {},
  'src/activities.ts': 'export async function charge(cents: number) {}\nexport async function connect() {}',
  'src/workflows/index.ts': 'export async function order() {}',
  'src/trace.ts': 'export const interceptors = () => ({});',
  'src/codec.ts': `export class Zip {}
    export class Seal { static async create(key: string) {} }
    export const seal = new Seal();
    export const late = [];
    export function init() { late.push(new Zip()); }
    let made;
    export async function getConverter() {
      if (!made) made = make();
      return await made;
    }
    const make = async () => ({ payloadConverterPath: require.resolve('./trace'), payloadCodecs: [await Seal.create('id')] });`,
};
const MAIN = { calling: 'temporal', main: '../../src/activities.ts' };
const PROGRAM = { calling: 'temporal', worker: '../../src/worker.ts' };
const WORKFLOWS = { workflowsPath: '../../src/workflows/index.ts' };

const creating = (options: string, before = '') =>
  `${SDK}${before}\nasync function run() {\n  const worker = await Worker.create({ taskQueue: 'q', ${options} });\n  await worker.run();\n}\nrun().catch(console.error);`;

async function adopt(source: string, others: Files = {}, file = 'src/worker.ts') {
  const files = project({ ...FILES, [file]: source, ...others });
  const found = await readWorkerProject(files.dir);
  const plan = planFor(found.workers[0], found, files.path('plugins/shop'), 'q');
  const lines = (problems) => problems.map(({ file, line, message }) => `${basename(file)}:${line} ${message}`);
  const [descriptor, ...texts] = plan.files.values();
  const queues = found.workers.map(({ queue }) => queue);
  return {
    descriptor: parse(descriptor),
    texts,
    queues,
    omissions: lines(plan.omissions),
    blockers: lines(plan.blockers),
  };
}

test.for([
  [`require.resolve('./workflows')`],
  [`path.join(__dirname, 'workflows', 'index.js')`, `import path from 'node:path';`],
  [`resolve('src/workflows')`, `import { resolve } from 'path';`],
  ['`${import.meta.dirname}/workflows`'],
  [`new URL('./workflows/index.js', import.meta.url).pathname`],
  [
    'fileURLToPath(new URL(`./workflows/index${path.extname(import.meta.url)}`, import.meta.url).toString())',
    `import { fileURLToPath, URL } from 'url'; import * as path from 'path';`,
  ],
  [`own.resolve('./workflows')`, `import { createRequire } from 'module'; const own = createRequire(import.meta.url);`],
])('workflowsPath: %s', async ([path, before]) => {
  const { descriptor, omissions } = await adopt(creating(`activities, workflowsPath: ${path}`, before));
  expect([descriptor, omissions]).toEqual([{ ...MAIN, ...WORKFLOWS }, []]);
});

test.for<[string, string, Files?]>([
  [`process.env.NOT_SET_ANYWHERE || 'orders'`, ''],
  ['QUEUE', `const { NOT_SET_ANYWHERE: QUEUE = 'orders' } = process.env;`],
  [`process.env.FROM_FILE ?? 'other'`, '', { '.env': 'FROM_FILE=orders' }],
  [
    'Queue.Orders',
    `import { Queue } from './all.js';`,
    { 'src/all.ts': `export * from './q';`, 'src/q.ts': `export enum Queue { A = 'a', Orders = 'orders' }` },
  ],
  [
    'config.temporal.queue',
    `import config from '@/config';`,
    {
      'tsconfig.json': { compilerOptions: { paths: { '@/*': ['./src/*'] } } },
      'src/config.ts': `export default Object.freeze({ temporal: { queue: 'ord' + 'ers' } } as const);`,
    },
  ],
  ['settings.queue', `import settings from './s.json';`, { 'src/s.json': { queue: 'orders' } }],
])('taskQueue: %s', async ([queue, before, files]) => {
  expect((await adopt(creating(`taskQueue: ${queue}`, before), files)).queues).toEqual(['orders']);
});

test.for<[string, string, string, object]>([
  ['a copy of a module', 'activities: { ...activities }', '', MAIN],
  ['merged modules', 'activities: { ...activities, ...more }', `import * as more from './trace';`, PROGRAM],
  ['a factory', 'activities: activities.create(1)', '', PROGRAM],
  ['interceptors', 'activities, interceptors: { activity: [() => ({})] }', '', PROGRAM],
  ['options of a package', 'activities, ...defaults()', `import { defaults } from 'ours';`, PROGRAM],
  ['a module that is prepared', 'activities', 'await activities.connect();', PROGRAM],
  ['no activities', `workflowsPath: require.resolve('./workflows')`, '', { calling: 'temporal', ...WORKFLOWS }],
  [
    'a bundle in production',
    'activities, ...workflows()',
    `const workflows = () => process.env.NODE_ENV === 'production'
      ? { workflowBundle: { codePath: '/app/bundle.js' } } : { workflowsPath: require.resolve('./workflows') };`,
    { ...MAIN, ...WORKFLOWS },
  ],
  [
    'modules that workflows do without',
    `activities, bundlerOptions: { ignoreModules: ['pg'] }`,
    '',
    { ...MAIN, ignoreModules: ['pg'] },
  ],
  [
    'options that are set later',
    '...options',
    `const options = { activities, maxConcurrentActivityTaskExecutions: Number(process.env.NOT_SET_ANYWHERE ?? '7') };
     options.interceptors = { workflowModules: [require.resolve('./trace')] };
     Object.assign(options, { workflowsPath: require.resolve('./workflows') });`,
    { ...MAIN, ...WORKFLOWS, concurrency: 7, workflowInterceptors: ['../../src/trace.ts'] },
  ],
])('%s', async ([, options, before, descriptor]) => {
  expect((await adopt(creating(options, before))).descriptor).toEqual(descriptor);
});

test('a bundle is traced to the script that builds it', async () => {
  const script = `import { bundleWorkflowCode } from '@temporalio/worker';
    bundleWorkflowCode({ workflowsPath: require.resolve('../src/workflows'), workflowInterceptorModules: [require.resolve('../src/trace')] });`;
  const worker = creating(`activities, workflowBundle: { codePath: 'bundle.js' }`);
  expect((await adopt(worker, { 'scripts/bundle.ts': script })).descriptor).toEqual({
    ...MAIN,
    ...WORKFLOWS,
    workflowInterceptors: ['../../src/trace.ts'],
  });
  expect((await adopt(worker)).blockers).toEqual(['worker.ts:5 the source of workflowBundle cannot be found']);
});

test('a default export that holds the activities is a main', async () => {
  const source = creating('activities: all', `import all from './all';`);
  const { descriptor } = await adopt(source, { 'src/all.ts': 'export default { async charge() {} };' });
  expect(descriptor).toEqual({ ...MAIN, main: '../../src/all.ts' });
});

test('the queue that is read is the one that running the code gives', async () => {
  const text = fc.constantFrom(
    `'a'`,
    '`b`',
    `'c' + 'd'`,
    `process.env.NOT_SET_ANYWHERE ?? 'e'`,
    'base.taskQueue',
    'name',
  );
  const member = fc.oneof(
    text.map((each) => `taskQueue: ${each}`),
    fc.constantFrom('...base', '...{}', '...undefined', '...make(name)', `...make('f')`, 'identity: name'),
  );
  const object = fc.array(member, { maxLength: 3 }).map((members) => `{ ${members.join()} }`);
  const change = fc.oneof(
    text.map((each) => `options.taskQueue = ${each};`),
    object.map((each) => `Object.assign(options, ${each});`),
  );
  const property = fc.asyncProperty(object, fc.array(change, { maxLength: 2 }), async (first, changes) => {
    const code = `const base = { taskQueue: 'g' }, { name = 'h' } = {}, make = (taskQueue) => ({ taskQueue });
      const options = ${first}; ${changes.join(' ')} Worker.create(options);`;
    const queue = runInNewContext(code, { process: { env: {} }, Worker: { create: ({ taskQueue }) => taskQueue } });
    expect((await adopt(SDK + code)).queues).toEqual([queue]);
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});

test('CommonJS', async () => {
  const source = `#!/usr/bin/env node
    require('dotenv').config();
    const temporal = require('@temporalio/worker');
    const { QUEUE } = require('./shared');
    temporal.Worker.create({ taskQueue: QUEUE, activities: require('./old') }).then((worker) => worker.run());`;
  const files = {
    'src/shared.js': `exports.QUEUE = 'orders';`,
    'src/old.js': 'module.exports = { async charge() {} };',
  };
  expect(await adopt(source, files, 'src/worker.js')).toMatchObject({
    descriptor: { main: '../../src/old.js' },
    queues: ['orders'],
    omissions: ['worker.js:2 require().config() is not run'],
  });
});

test('a helper makes a worker for each of its callers, whose file is the program', async () => {
  const helper = `${SDK}export const start = ({ queue }, made) => Worker.create({ taskQueue: queue, activities: made });`;
  const main = `import { start } from './start';\nawait start({ queue: 'a' }, {  x() {} });\nawait start({ queue: 'b' });`;
  expect(await adopt(helper, { 'src/main.ts': main }, 'src/start.ts')).toMatchObject({
    descriptor: { worker: '../../src/main.ts' },
    queues: ['a', 'b'],
  });
});

const CODECS = `import { getConverter, late, Seal, seal, Zip } from './codec';`;

test.for<[string, object]>([
  ['await getConverter()', { payloadCodec: '../../src/codec.ts#getConverter', payloadConverter: '../../src/trace.ts' }],
  ['{ payloadCodecs: [new Zip()] }', { payloadCodec: '../../src/codec.ts#Zip' }],
  ['{ payloadCodecs: [new Zip(), seal] }', { payloadCodec: './codecs.mjs#payloadCodecs' }],
])('dataConverter: %s', async ([converter, keys]) => {
  const { descriptor, blockers } = await adopt(creating(`activities, dataConverter: ${converter}`, CODECS));
  expect([descriptor, blockers]).toMatchObject([keys, []]);
});

test.for([
  `dataConverter: { payloadCodecs: [await Seal.create('id')] }`,
  'dataConverter: { payloadCodecs: [seal, new Zip(1)] }',
  'dataConverter: { payloadCodecs: late }',
  'dataConverter: { payloadCodecs: process.env.KEY ? [seal] : [] }',
  '...(process.env.KEY && { dataConverter: { payloadCodecs: [seal] } })',
  'dataConverter: globalThis.converter',
  'dataConverter: { ...globalThis.converter, payloadCodecs: [] }',
])('a codec that cannot be named keeps the plugin refused: %s', async (options) => {
  const { descriptor, blockers } = await adopt(creating(`activities, ${options}`, CODECS));
  expect([descriptor.payloadCodec, blockers]).toEqual(['TO-BE-NAMED', [expect.stringMatching(/^worker\.ts:5 /)]]);
});

test('a codec that another function adds is left to the host to find', async () => {
  const source = `${SDK}import { secure } from './secure';
    const options = { taskQueue: 'q', activities };
    secure(options);
    await Worker.create(options);`;
  const secure = 'export function secure(options) { options.dataConverter = { payloadCodecs: [{}] }; }';
  expect((await adopt(source, { 'src/secure.ts': secure })).descriptor).toEqual(PROGRAM);
});

test('what is left behind is named at its line', async () => {
  const source = `${SDK}import './tracing';
    import { createServer } from 'node:http';
    interface Erased {
      lines: number;
    }
    const server = createServer().listen(8080);
    setInterval(() => {}, 1000);
    const worker = await Worker.create({
      taskQueue: 'q', activities, namespace: 'default',
      sinks: { audit: {} },
      maxActivitiesPerSecond: 5,
    });
    console.log('started');
    await worker.run();`;
  expect((await adopt(source, { 'src/tracing.ts': '' })).omissions).toEqual([
    'worker.ts:12 sinks is not carried over',
    'worker.ts:13 maxActivitiesPerSecond is not carried over',
    'worker.ts:3 the import of "./tracing" is not run',
    'worker.ts:8 this server is not started',
    'worker.ts:9 setInterval() is not run',
  ]);
});

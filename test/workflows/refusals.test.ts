import { readFileSync, writeFileSync } from 'node:fs';
import { Connection } from '@temporalio/client';
import { beforeAll, expect, test } from 'vitest';
import { plugin, Project, project } from '../support/project.ts';
import { type Json, riser, serve } from '../support/riser.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';
import { workflowPlugin } from './support.ts';

let report: Json;

beforeAll(async () => {
  const files = new Project({
    ...workflowPlugin('node', `import { readFileSync } from 'node:fs';\nexport const A = () => readFileSync('x');`),
    ...workflowPlugin('client', `export { Client } from '@temporalio/client';`),
    ...workflowPlugin('indirect', `export { roll as B } from 'dice';`),
    'plugins/indirect/node_modules/dice/package.json': { main: 'index.js' },
    'plugins/indirect/node_modules/dice/index.js': `exports.roll = () => require('crypto').randomInt(6);`,
    ...workflowPlugin('throws', `\nconst home = process.env.HOME;\nexport const C = () => home;`),
    ...workflowPlugin('loops', `for (;;);`),
    ...workflowPlugin('chains', `new AsyncLocalStorage().run(1, async () => { for (;;) await null; });`),
    ...workflowPlugin('hoards', `for (const all = []; ; ) all.push(new Array(1e5).fill(0.5));`),
    ...workflowPlugin('missing', `export const Shipp = async () => {};`, { workflows: { Ship: {} } }),
    ...plugin('no-code', `export const D = () => {};`, { workflows: { E: {} } }),
    ...workflowPlugin('twice', `export const F = async () => {};`, { workflows: { F: {} }, hooks: { F: {} } }),
    ...workflowPlugin('slip', ``, { hooks: { G: { requird: true } } }),
    ...workflowPlugin('one', `export const helper = async () => {};`),
    ...workflowPlugin('two', `export const helper = async () => {};`),
    ...workflowPlugin(
      'fine',
      `import assert from 'node:assert';\nimport type {} from 'node:fs';\nexport const H = async () => assert(true);`,
      {
        workflows: { H: null },
        hooks: { I: null },
      },
    ),
  });
  report = (await riser(['check', '--write', '--json', '--dir', files.dir])).json();
  files.remove();
});

const problemsOf = (name: string) => report.plugins.find((each: Json) => each.name === name).problems;

test.each([
  ['node', 'Workflow code imports "node:fs", which is not deterministic', 'workflows.ts', 2],
  ['client', 'Workflow code imports "@temporalio/client"', 'workflows.ts', 2],
  ['indirect', 'Workflow code imports "crypto"', 'dice/index.js', 1],
  ['throws', 'cannot load: process is not defined', 'workflows.ts', 3],
  ['loops', 'cannot load: Script execution timed out', 'workflows.ts', undefined],
  ['chains', 'cannot load: Script execution timed out', 'workflows.ts', undefined],
  ['hoards', 'cannot load: Worker terminated due to reaching memory limit', 'workflows.ts', undefined],
  ['missing', 'The workflow Ship has no code', 'plugin.yaml', 3],
  ['no-code', 'declares workflows, and has no workflows.ts', 'plugin.yaml', 2],
  ['twice', 'uses the name F twice', 'plugin.yaml', 6],
  ['slip', 'Unknown key "requird" in hooks.G', 'plugin.yaml', 4],
  ['one', 'The name helper is also claimed by the plugin "two"', 'workflows.ts', undefined],
])('riser check refuses %s with no server', (name, message, file, line) => {
  const [problem] = problemsOf(name);
  expect([problem.message, problem.file, problem.line]).toEqual([
    expect.stringContaining(message),
    expect.stringContaining(file),
    line,
  ]);
  expect(problem.remedy).toMatch(/\w/);
});

test('a plugin beside them loads, and has its contracts recorded', () => {
  expect(report.plugins.find((each: Json) => each.name === 'fine')).toMatchObject({
    problems: [],
    workflows: ['H'],
    hooks: ['I'],
  });
});

test('a host with no workflows loads none of their code, and polls for no workflow task', async () => {
  const { dir } = project(plugin('plain', `export const Plain = () => ({});`));
  const path = (name: string) => `${dir}/${name}`;
  const onLoad = `import { appendFileSync } from 'node:fs';
    export const load = (url, context, next) => (appendFileSync(${JSON.stringify(path('loaded'))}, url + '\\n'), next(url, context));`;
  writeFileSync(path('hooks.mjs'), onLoad);
  writeFileSync(
    path('register.mjs'),
    `import { register } from 'node:module'; register('./hooks.mjs', import.meta.url);`,
  );
  const service = uniqueQueue();
  const host = await serve(dir, {
    temporal: temporalAddress(),
    service,
    env: { NODE_OPTIONS: `--import ${path('register.mjs')}` },
  });
  expect((await host.run('Plain')).status).toBe(200);

  // A bundle names each of its modules in a comment.
  const modulesIn = (url: string) =>
    readFileSync(new URL(url), 'utf8').match(/(?<=^\/\/ ?(?:#region )?)dist\/.*/gm) ?? [];
  const loaded = readFileSync(path('loaded'), 'utf8')
    .split('\n')
    .flatMap((url) => (url.includes('/dist/bundled/') ? modulesIn(url) : url));
  expect(loaded.some((url) => url.endsWith('dist/app/wiring.js'))).toBe(true);
  const ofWorkflows = loaded.flatMap((url) => /dist\/((?:plugins\/)?workflows?\/.*|.*sandbox.*)/.exec(url)?.[1] ?? []);
  expect([...new Set(ofWorkflows)]).toEqual([]);

  const connection = await Connection.connect({ address: temporalAddress() });
  const request = { namespace: 'default', taskQueue: { name: service }, taskQueueType: 1 };
  expect((await connection.workflowService.describeTaskQueue(request)).pollers).toEqual([]);
  await connection.close();
});

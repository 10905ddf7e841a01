import { readFileSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { plugin, Project } from '../support/project.ts';
import { HostProcess } from '../support/riser.ts';

/** A real native addon for this platform, borrowed from one of Piscina's dependencies. */
function addon() {
  const require = createRequire(import.meta.resolve('piscina'));
  require('@napi-rs/nice');
  return readFileSync(Object.keys(require.cache).find((path) => /nice.*\.node$/.test(path))!);
}

const YAML =
  'version: 1.10\nactivities:\n  NAME:\n    input:\n      properties:\n        n: { type: integer, default: 7 }\n';
const saved = (name: string, folder: string, file: string, change: (yaml: string) => string) => ({
  [`plugins/${folder}/${file}`]: change(YAML).replace('NAME', name),
  [`plugins/${folder}/index.ts`]: `\ufeffexport const ${name} = (input: unknown) => input;\r\n`,
});
const JSON_FILE = `{
\t// as an editor allows it
\t"version": "1.10",
\t"activities": { "NAME": { "input": { "properties": { "n": { "type": "integer", "default": 7 }, } } } }, /* end */
}`;

const dir = new Project({
  ...saved('Bom', 'bom', 'plugin.yaml', (yaml) => `\ufeff${yaml}`),
  ...saved('Crlf', 'crlf', 'plugin.yaml', (yaml) => yaml.replaceAll('\n', '\r\n')),
  ...saved('Cr', 'cr', 'plugin.yaml', (yaml) => yaml.replaceAll('\n', '\r')),
  ...saved(
    'Comments',
    'comments',
    'plugin.yaml',
    (yaml) => `---\n# top\n${yaml.replaceAll('\n', ' # note\n\n')}config:\n`,
  ),
  ...saved('Yml', 'yml', 'plugin.yml', (yaml) => yaml),
  ...saved('Json', 'json', 'plugin.json', () => `\ufeff${JSON_FILE}`),
  ...saved('Spaced', 'my plugin (50% é) #1', 'plugin.yaml', (yaml) => yaml),
  'plugins/my plugin (50% é) #1/index.ts':
    'export function Spaced(input) {\n  return input.n < 0 ? new Error().stack : input;\n}',

  ...plugin(
    'packages',
    `import dual from 'dual';
     import legacy from 'legacy';
     import { greet } from './lib/greet.js';
     import table from './table.json';
     export const Packages = async () => {
       const name = ['leg', 'acy'].join('');
       return { dual, legacy, greeting: greet(), table, computed: (await import(name)).default };
     };`,
  ),
  'plugins/packages/lib/greet.ts': "enum Word { Hi = 'hi' }\nexport const greet = (): string => Word.Hi;",
  'plugins/packages/table.json': '[1, 2]',
  'plugins/packages/node_modules/dual/package.json': {
    exports: { module: './bundler.js', import: './esm.mjs', require: './cjs.js' },
  },
  'plugins/packages/node_modules/dual/esm.mjs': "export default 'esm';",
  'plugins/packages/node_modules/dual/bundler.js': "export default 'bundler';",
  'plugins/packages/node_modules/legacy/index.js':
    "module.exports = require('fs').readFileSync(__dirname + '/data.txt', 'utf8');",
  'plugins/packages/node_modules/legacy/data.txt': 'beside the package',

  ...plugin(
    'neighbours',
    `import { readFileSync } from 'node:fs';
     import { inner } from './deep/inner.ts';
     const top = await Promise.resolve(readFileSync(new URL('./note.txt', import.meta.url), 'utf8'));
     export const Neighbours = async () => ({ top, ...(await inner()) });`,
  ),
  'plugins/neighbours/note.txt': 'top',
  'plugins/neighbours/deep/note.txt': 'deep',
  'plugins/neighbours/deep/late.mjs': "export default 'late';",
  'plugins/neighbours/deep/inner.ts': `import { readFileSync } from 'node:fs';
    const read = (folder: string) => readFileSync(folder + '/note.txt', 'utf8');
    export async function inner() {
      const file = ['.', 'late.mjs'].join('/');
      return { meta: read(import.meta.dirname), dirname: read(__dirname), late: (await import(file)).default };
    }`,

  ...plugin('native', "import nice from './nice.node';\nexport const Native = () => typeof nice.nice(0);"),
  'plugins/native/nice.node': addon(),

  'plugins/common/plugin.yaml': 'activities: { Common: {}, CommonFinal: {} }',
  'plugins/common/index.cjs': `'use strict';
    const path = require('node:path');
    const { nonRetryable } = require('riser-host/plugin');
    exports.Common = () => ({ file: path.basename(__filename), helper: require('./helper.cjs'), found: path.basename(require.resolve('./helper.cjs')) });
    exports.CommonFinal = () => { throw nonRetryable(new Error('final')); };`,
  'plugins/common/helper.cjs': 'module.exports = 42;',

  'elsewhere/linked/plugin.yaml': 'main: src/main.mjs\nactivities: { First: {}, Second: {} }',
  'elsewhere/linked/src/main.mjs':
    "export const First = () => 'own';\nexport const handle = (name, input) => ({ name, input });",

  ...plugin(
    'configured',
    `export function Configured({ fail, pin }, ctx) {
       ctx.log.info('using ' + ctx.config.header, { nested: { token: ctx.config.token }, pin, level: 'mine' });
       console.log('printed', ctx.config.token);
       if (fail) throw new Error('rejected ' + encodeURIComponent(ctx.config.token) + ' and ' + pin);
       return { config: ctx.config, env: [process.env.RISER_PRIVATE, process.env.TEMPORAL_API_KEY, process.env.PORT_NUMBER] };
     }`,
    {
      config: {
        token: '${file:token.txt}',
        header: 'Bearer ${env:API_KEY}',
        port: '${env:PORT_NUMBER}',
        literal: '$${env:HOME}',
      },
      configSchema: {
        properties: {
          token: {},
          header: {},
          literal: {},
          port: { type: 'integer' },
          retries: { type: 'integer', default: 2 },
        },
      },
      activities: {
        Configured: { input: { properties: { fail: { type: 'boolean' }, pin: { type: 'string', 'x-secret': true } } } },
      },
    },
  ),
  'plugins/configured/token.txt': 'file/secret\r\n',
});
symlinkSync(dir.path('elsewhere/linked'), dir.path('plugins/linked'));

const env = { API_KEY: 'env-secret', PORT_NUMBER: '5432', RISER_PRIVATE: 'host only', TEMPORAL_API_KEY: 'host only' };
afterAll(() => dir.remove());

describe.for(['a first start', 'a start from the cache'])('on %s', () => {
  let host: HostProcess;
  beforeAll(async () => {
    host = await HostProcess.start(dir.dir, { env, args: ['--strict'] });
  });
  afterAll(() => host.stop());
  const output = async (name: string, input?: object) => (await host.call(name, input)).body;

  test.for(['Bom', 'Crlf', 'Cr', 'Comments', 'Yml', 'Json', 'Spaced'])(
    'a descriptor saved as %s loads like a clean one',
    async (name) => {
      expect(await output(name, { other: 1 })).toEqual({ n: 7 });
      const { plugin: owner } = (await host.request(`/v1/activities/${name}`)).body;
      expect((await host.plugin(owner)).version).toBe('1.10');
    },
  );

  test("a stack trace has the author's file and line", async () => {
    expect(await output('Spaced', { n: -1 })).toContain(`(${dir.path('plugins/my plugin (50% é) #1/index.ts')}:2:24)`);
  });

  test("a plugin's own packages resolve as in Node", async () => {
    const legacy = 'beside the package';
    expect(await output('Packages')).toEqual({ dual: 'esm', legacy, greeting: 'hi', table: [1, 2], computed: legacy });
  });

  test('each file finds its own neighbours', async () => {
    expect(await output('Neighbours')).toEqual({ top: 'top', meta: 'deep', dirname: 'deep', late: 'late' });
  });

  test('a native addon loads', async () => {
    expect(await output('Native')).toBe('number');
  });

  test('CommonJS works', async () => {
    expect(await output('Common')).toEqual({ file: 'index.cjs', helper: 42, found: 'helper.cjs' });
    expect(await output('CommonFinal')).toMatchObject({ status: 422 });
  });

  test('a linked folder loads, and handle takes what has no export', async () => {
    expect(await output('First')).toBe('own');
    expect(await output('Second', { a: 1 })).toEqual({ name: 'Second', input: { a: 1 } });
  });

  test("config has its secrets and its schema's types, and the environment lacks the host's own settings", async () => {
    expect(await output('Configured')).toEqual({
      config: { token: 'file/secret', header: 'Bearer env-secret', port: 5432, literal: '${env:HOME}', retries: 2 },
      env: [null, null, '5432'],
    });
  });

  test('no secret reaches the log, an error or the disk', async () => {
    expect(await output('Configured', { fail: true, pin: 'input-secret' })).toMatchObject({
      detail: 'rejected *** and ***',
    });
    expect(await host.logged(({ pin }) => pin === '***')).toMatchObject({
      level: 'info',
      _level: 'mine',
      msg: 'using Bearer ***',
      nested: { token: '***' },
    });
    await host.logged('printed ***');
    await host.logged(/Configured failed/);
    expect(JSON.stringify(host.logs) + dir.contentsOf('.riser')).not.toMatch(/(env|file|input).{1,3}secret/);
  });
});

test('a plugin that was loaded before gets no thread until it is called', async () => {
  const host = await HostProcess.start(dir.dir, { env });
  try {
    expect((await host.plugin('packages')).threads).toBe(0);
    await host.call('Packages');
    // A thread that is slow to begin gets a second beside it.
    expect((await host.plugin('packages')).threads).toBeGreaterThan(0);
  } finally {
    await host.stop();
  }
});

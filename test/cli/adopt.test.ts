import { existsSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { type Files, project } from '../support/project.ts';
import { riser, serve } from '../support/riser.ts';

const worker = (options: string) => `import { Worker } from '@temporalio/worker';
import { writeFileSync } from 'node:fs';
import * as activities from './activities';
writeFileSync(__dirname + '/ran', '');
Worker.create({ activities, ${options} }).then((worker) => worker.run());`;

function shop(files: Files, isInstalled = true) {
  const made = project({
    'shop/package.json': {},
    'shop/src/activities.ts': `import { EventEmitter } from 'node:events';
      export const events = new EventEmitter();
      export async function add(a: number, b: number) { return a + b; }`,
    ...files,
  });
  if (isInstalled)
    symlinkSync(fileURLToPath(new URL('../../node_modules', import.meta.url)), made.path('shop/node_modules'));
  return made;
}

test('a worker is adopted in its own project, recorded, and served as its files change', async () => {
  const files = shop({
    'shop/.env': 'KEY=1\r\nLAST=2',
    'shop/src/worker.ts': worker(`taskQueue: 'Orders #2'`),
    'shop/src/mail.ts': worker(`taskQueue: 'mail'`),
  });
  const cwd = files.path('shop');
  const { status, stdout } = await riser(['adopt', '.'], { cwd });
  expect([status, stdout]).toEqual([0, expect.stringContaining("riser dev\n  riser serve --service 'Orders #2'")]);
  expect(stdout).toContain('src/worker.ts:4: writeFileSync() is not run');
  expect(stdout).toContain('riser adopt src/mail.ts --service mail --dir riser-mail');
  expect(readFileSync(files.path('shop/.env'), 'utf8')).toBe("KEY=1\r\nLAST=2\r\nRISER_SERVICE='Orders #2'\r\n");
  expect(readFileSync(files.path('shop/.gitignore'), 'utf8')).toContain('.riser/');
  expect(readdirSync(files.path('shop/contracts'))).toEqual(['add']);
  expect(existsSync(files.path('shop/src/ran'))).toBe(false);
  expect(await riser(['adopt', 'src/worker.ts'], { cwd })).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('exists already'),
  });

  const host = await serve(cwd, { command: 'dev' });
  expect((await host.call('add', [1, 2])).body).toBe(3);
  files.write({ 'shop/src/activities.ts': 'export async function add(a: number, b: number) { return a * b; }' });
  await host.logged('reloaded');
  expect((await host.call('add', [1, 2])).body).toBe(2);
});

test('a codec that cannot be named fails the command, and no host serves the plugin', async () => {
  const codec = '{ encode: async (all) => all, decode: async (all) => all }';
  const files = shop({ 'shop/src/worker.ts': worker(`taskQueue: 'q', dataConverter: { payloadCodecs: [${codec}] }`) });
  const { status, stdout } = await riser(['adopt', 'shop', '--dir', 'host'], { cwd: files.dir });
  expect([status, stdout]).toEqual([1, expect.stringContaining('shop/src/worker.ts:5: the codecs are no export')]);
  const host = await serve(files.path('host'));
  expect(await host.plugin('shop')).toMatchObject({
    status: 'refused',
    problems: [{ message: expect.stringContaining('payloadCodec') }],
  });
});

test('it asks for a queue that the source does not tell, and for packages that are not installed', async () => {
  const files = shop({ 'shop/src/worker.ts': worker('taskQueue: process.env.NOT_SET_ANYWHERE!') }, false);
  const adopt = (...args: string[]) => riser(['adopt', 'shop', ...args], { cwd: files.dir });
  expect((await adopt()).stderr).toMatch(/worker\.ts:5: .*NOT_SET_ANYWHERE is not set\n.*--service/);
  expect(existsSync(files.path('plugins'))).toBe(false);
  expect((await adopt('--service', 'q')).stdout).toMatch(
    /\(cd shop && npm install\).*@temporalio\/worker\n {2}riser check --write/,
  );
});

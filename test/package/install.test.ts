import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { project } from '../support/project.ts';
import { CHECKOUT, freshCopy, INSTALL_LIMIT_MS, run, startDev } from './outside.ts';

/** Packs a copy, because packing builds, and other tests are running the checkout's build. */
async function packedTarball() {
  const copy = freshCopy();
  symlinkSync(join(CHECKOUT, 'node_modules'), join(copy, 'node_modules'));
  const output = await run(copy, 'npm', 'pack', '--silent');
  return join(copy, output.trim());
}

async function gitUrl() {
  const copy = freshCopy();
  const identity = ['-c', 'user.name=test', '-c', 'user.email=test@example.com', '-c', 'commit.gpgsign=false'];
  await run(copy, 'git', 'init');
  await run(copy, 'git', 'add', '--all');
  await run(copy, 'git', ...identity, 'commit', '--quiet', '--message=Copy');
  return `git+${pathToFileURL(copy).href}`;
}

/** A module that imports every entry point of the package, and prints the names of those that export something. */
function entryPointCheck() {
  const { name, exports } = JSON.parse(readFileSync(join(CHECKOUT, 'package.json'), 'utf8'));
  const entries = Object.keys(exports).map((subpath) => name + subpath.slice(1));
  const script = `for (const entry of ${JSON.stringify(entries)}) {
    const module = await import(entry, entry.endsWith('.json') ? { with: { type: 'json' } } : {});
    if (Object.keys(module).length > 0) console.log(entry);
  }`;
  return { entries, script };
}

test.each([
  ['npm pack', packedTarball],
  ['a git URL', gitUrl],
])(
  'installed from %s, riser init and riser dev run the main job',
  async (_, makeSource) => {
    const { entries, script } = entryPointCheck();
    const { dir } = project({ 'package.json': { private: true, type: 'module' }, 'entries.js': script });
    await run(dir, 'npm', 'install', await makeSource());
    expect((await run(dir, 'node', 'entries.js')).trim().split('\n')).toEqual(entries);

    const riser = join(dir, 'node_modules/.bin/riser');
    await run(dir, riser, 'init');
    expect(await run(dir, 'node', '--test', '--test-reporter=tap')).toMatch(/^# pass [1-9]/m);

    const dev = await startDev(dir, riser, 'dev', '--port', '0');
    const output = await run(dir, riser, 'call', 'Hello', '{"name":"world"}', '--url', dev.url);
    expect(JSON.parse(output)).toEqual({ message: 'Hello, world!' });
    await dev.expectRanThroughTemporal('Hello');
    expect(await (await fetch(dev.url)).text()).toMatch(/<script type="module" src="\/assets\/main-/);
    await dev.expectCtrlCToEndEverything();
  },
  INSTALL_LIMIT_MS,
);

// Usage: PATH="$(node scripts/node-24.js):$PATH" npm test
//
// Prints a folder that holds Node 24, which it installs once from npm's `node` package. The checkout must be built.
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inCache } from './setup/cache.js';
import { npm } from './setup/packages.js';

const VERSION = '24.24.0';
// The program is moved out of node_modules, because the package tests take such folders off PATH.
const FOLDER = inCache(`node-${VERSION}`);

if (!existsSync(join(FOLDER, 'node'))) {
  console.error(`Installing Node ${VERSION} in ${FOLDER}`);
  mkdirSync(FOLDER, { recursive: true });
  const draft = mkdtempSync(`${FOLDER}-`);
  try {
    // The package's install script fetches the build for this platform, which is another npm package.
    const manifest = { dependencies: { node: VERSION }, allowScripts: { node: true } };
    writeFileSync(join(draft, 'package.json'), JSON.stringify(manifest));
    await npm('install', '--prefix', draft, '--no-audit', '--no-fund');
    renameSync(join(draft, 'node_modules/node/bin/node'), join(FOLDER, 'node'));
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}
console.log(FOLDER);

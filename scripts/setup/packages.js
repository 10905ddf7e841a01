import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkout, step } from './run.js';

/** Installs the locked packages, unless npm's own record shows them all in place. */
export async function ensurePackages() {
  const installed = lockedPackages('node_modules/.package-lock.json');
  const isMissing = ([path, { version, optional }]) => path !== '' && !optional && installed[path]?.version !== version;
  if (!Object.entries(lockedPackages('package-lock.json')).some(isMissing)) return;
  console.error('Installing packages');
  await installPackages(checkout);
}

export function installPackages(folder) {
  return npm('ci', '--prefix', folder, '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund');
}

export function build(folder = checkout) {
  return npm('run', '--prefix', folder, '--silent', 'build');
}

function lockedPackages(file) {
  const path = join(checkout, file);
  return existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')).packages : {};
}

export function npm(...args) {
  const script = process.env.npm_execpath;
  return script ? step(process.execPath, [script, ...args]) : step('npm', args);
}

import { existsSync } from 'node:fs';
import { findOnPath } from '../../dist/cli/local-temporal/find-cli.js';
import { inCache } from './cache.js';
import { ensureChromium } from './chromium.js';
import { installFromCondaForge, usableConda } from './conda.js';
import { canInstallDebianPackages, installDebianPackages } from './debian.js';
import { ensureRelease } from './release.js';

const VERSIONS = { consul: '1.7.3', 'docker-compose': '5.5.1', rclone: '1.73.3' };

/** Installs Chromium, a C compiler, Consul, Compose, rclone and the last release. Where one is not to be had, only its tests fail. */
export async function ensureTestPrograms() {
  // Each spends much of its time waiting for a registry. Neither is left running when the other fails.
  for (const outcome of await Promise.allSettled([ensureRelease(), installPrograms()]))
    if (outcome.status === 'rejected') throw outcome.reason;
}

async function installPrograms() {
  await ensureChromium();
  if (!findOnPath('cc') && canInstallDebianPackages()) await installDebianPackages('gcc');
  const conda = usableConda();
  for (const [name, version] of Object.entries(VERSIONS)) {
    if (!conda || installed(name)) continue;
    await installFromCondaForge(conda, { name, version, program: `bin/${name}`, launcher: launcherOf(name) });
  }
}

/** The path of the program on PATH, else of the one that was installed for the tests. */
export function testProgram(name) {
  const path = installed(name);
  if (!path) throw new Error(`This test needs ${name}. Put it or micromamba on PATH, then run "npm test".`);
  return path;
}

function installed(name) {
  return findOnPath(name) ?? [launcherOf(name)].find(existsSync);
}

function launcherOf(name) {
  return inCache(`${name}-${VERSIONS[name]}`, name);
}

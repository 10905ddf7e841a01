import { findOnPath } from '../../dist/cli/local-temporal/find-cli.js';
import { step } from './run.js';

export function canInstallDebianPackages() {
  return process.getuid?.() === 0 && findOnPath('apt-get') !== undefined;
}

export async function installDebianPackages(...names) {
  await step('apt-get', ['update', '-qq']);
  await step('apt-get', ['install', '-qq', '--yes', '--no-install-recommends', ...names], {
    DEBIAN_FRONTEND: 'noninteractive',
  });
}

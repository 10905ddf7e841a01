import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { CLI_VERSION } from '../../dist/cli/local-temporal/download.js';
import {
  cachedCliPath,
  findOnPath,
  findTemporalCli,
  INSTALL_ADVICE,
  installedTemporalCli,
} from '../../dist/cli/local-temporal/find-cli.js';
import { step } from './run.js';

const EMULATOR = 'qemu-x86_64-static';
const EMULATED_LIBRARIES = '/usr/x86_64-linux-gnu';

/**
 * Leaves a Temporal CLI where `riser dev` looks for one. conda-forge comes before Temporal's own site, and does not
 * fall back to it, so that a machine that reaches only package registries never asks for anything else.
 */
export async function ensureTemporalCli() {
  if (installedTemporalCli()) return;
  const conda = ['micromamba', 'mamba', 'conda'].map(findOnPath).find(Boolean);
  if (!conda || !canRunCondaBuild()) {
    await findTemporalCli({ log: console.error });
    return;
  }
  try {
    await installFromCondaForge(conda);
  } catch (error) {
    throw new Error(`Installing Temporal from conda-forge failed: ${error.message} ${INSTALL_ADVICE}`, {
      cause: error,
    });
  }
}

/** The build used is the one for x86-64 Linux; other Linux machines emulate it. */
function canRunCondaBuild() {
  if (process.platform !== 'linux') return false;
  return process.arch === 'x64' || hasEmulator() || (process.getuid() === 0 && findOnPath('apt-get') !== undefined);
}

function hasEmulator() {
  return findOnPath(EMULATOR) !== undefined && existsSync(join(EMULATED_LIBRARIES, 'lib/libc.so.6'));
}

async function installFromCondaForge(conda) {
  const launcher = cachedCliPath();
  const prefix = join(dirname(launcher), 'conda');
  console.error(`Installing Temporal CLI ${CLI_VERSION} from conda-forge in ${prefix}`);
  mkdirSync(dirname(launcher), { recursive: true });
  rmSync(prefix, { recursive: true, force: true });
  const source = ['--override-channels', '--channel', 'conda-forge', '--no-deps', `temporalio-cli=${CLI_VERSION}`];
  await step(conda, ['create', '--yes', '--quiet', '--prefix', prefix, ...source], { CONDA_SUBDIR: 'linux-64' });

  const emulator = process.arch === 'x64' ? [] : await emulatorCommand();
  await writeLauncher(launcher, [...emulator, join(prefix, 'bin/temporal')]);
}

async function emulatorCommand() {
  if (!hasEmulator()) {
    console.error('Installing qemu, to run that x86-64 build here');
    await step('apt-get', ['update', '-qq']);
    await step('apt-get', ['install', '-qq', '--yes', 'qemu-user-static', 'libc6-amd64-cross'], {
      DEBIAN_FRONTEND: 'noninteractive',
    });
  }
  return [findOnPath(EMULATOR), '-L', EMULATED_LIBRARIES];
}

/** The launcher gets its real name only after it has run, so an interrupted install is never taken for a good one. */
async function writeLauncher(launcher, command) {
  const quoted = command.map((word) => `'${word.replaceAll("'", String.raw`'\''`)}'`);
  const draft = `${launcher}.draft`;
  writeFileSync(draft, `#!/bin/sh\nexec ${quoted.join(' ')} "$@"\n`, { mode: 0o755 });
  await step(draft, ['--version']);
  renameSync(draft, launcher);
}

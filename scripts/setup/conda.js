import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { findOnPath } from '../../dist/cli/local-temporal/find-cli.js';
import { canInstallDebianPackages, installDebianPackages } from './debian.js';
import { step } from './run.js';

const EMULATOR = 'qemu-x86_64-static';
const EMULATED_LIBRARIES = '/usr/x86_64-linux-gnu';

/** A conda client, if this machine has one and can run what it installs. */
export function usableConda() {
  return canRunCondaBuild() ? ['micromamba', 'mamba', 'conda'].map(findOnPath).find(Boolean) : undefined;
}

/** The build used is the one for x86-64 Linux; other Linux machines emulate it. */
function canRunCondaBuild() {
  if (process.platform !== 'linux') return false;
  return process.arch === 'x64' || hasEmulator() || canInstallDebianPackages();
}

function hasEmulator() {
  return findOnPath(EMULATOR) !== undefined && existsSync(join(EMULATED_LIBRARIES, 'lib/libc.so.6'));
}

/** Leaves at `launcher` a script that runs one program of a conda-forge package. */
export async function installFromCondaForge(conda, { name, version, program, launcher }) {
  const prefix = join(dirname(launcher), 'conda');
  console.error(`Installing ${name} ${version} from conda-forge in ${prefix}`);
  mkdirSync(dirname(launcher), { recursive: true });
  rmSync(prefix, { recursive: true, force: true });
  const source = ['--override-channels', '--channel', 'conda-forge', '--no-deps', `${name}=${version}`];
  await step(conda, ['create', '--yes', '--quiet', '--prefix', prefix, ...source], { CONDA_SUBDIR: 'linux-64' });

  const emulator = process.arch === 'x64' ? [] : await emulatorCommand();
  await writeLauncher(launcher, [...emulator, join(prefix, program)]);
}

async function emulatorCommand() {
  if (!hasEmulator()) {
    console.error('Installing qemu, to run that x86-64 build here');
    await installDebianPackages('qemu-user-static', 'libc6-amd64-cross');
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

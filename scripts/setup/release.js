// The last release, built from its commit, for the tests that run it before or beside today's host.
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { inCache } from './cache.js';
import { build, installPackages } from './packages.js';
import { run, step } from './run.js';

const COMMIT = '581ae0c5f24b5403abc04aea899b0da9adc1ded1';
const NAME = COMMIT.slice(0, 7);
const FOLDER = inCache(`release-${NAME}`);
const REMEDY =
  'Use a clone with the whole history ("git fetch --unshallow" completes a shallow one), and run "npm test".';

/** Builds it once for a machine, with the packages of its own lock file. Without its commit, only its tests fail. */
export async function ensureRelease() {
  if (existsSync(FOLDER)) return;
  if ((await run('git', ['cat-file', '-e', COMMIT], { stdio: 'ignore' })) !== 0) {
    console.error(`The upgrade tests will fail, since this checkout lacks the released commit ${NAME}. ${REMEDY}`);
    return;
  }
  console.error(`Building the release ${NAME} in ${FOLDER}`);
  mkdirSync(dirname(FOLDER), { recursive: true });
  // The folder gets its name last, so a build that is interrupted is not taken for a whole one.
  const draft = mkdtempSync(`${FOLDER}-`);
  try {
    const archive = join(draft, 'source.tar');
    await step('git', ['archive', '--output', archive, COMMIT]);
    await step('tar', ['-xf', archive, '-C', draft]);
    await installPackages(draft);
    await build(draft);
    // Another checkout may have built it meanwhile.
    if (!existsSync(FOLDER)) renameSync(draft, FOLDER);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

/** The path of the release's `riser` command. */
export function releasedRiser() {
  if (!existsSync(FOLDER)) throw new Error(`This test needs a build of the released commit ${NAME}. ${REMEDY}`);
  return join(FOLDER, 'bin/riser.js');
}

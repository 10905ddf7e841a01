// Usage: node scripts/with-setup.js [--for-tests] [ARGUMENTS FOR NODE]
//
// Makes a checkout runnable (packages, build, a Temporal CLI), then runs Node with the arguments, if there are any.
// --for-tests adds the programs that only tests need.
// This is plain JavaScript on Node's own modules, because it runs before anything is installed.
import { build, ensurePackages } from './setup/packages.js';
import { run } from './setup/run.js';

const forTests = process.argv[2] === '--for-tests';

try {
  await ensurePackages();
  await build();
  // It imports from the build.
  const { ensureTemporalCli } = await import('./setup/temporal.js');
  await ensureTemporalCli();
  if (forTests) await (await import('./setup/test-programs.js')).ensureTestPrograms();
} catch (error) {
  console.error(`Set-up failed. ${error.message}`);
  process.exit(1);
}

const command = process.argv.slice(forTests ? 3 : 2);
if (command.length > 0) process.exitCode = await run(process.execPath, command);

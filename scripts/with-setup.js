// Usage: node scripts/with-setup.js [ARGUMENTS FOR NODE]
//
// Makes a checkout runnable (packages, build, a Temporal CLI), then runs Node with the arguments, if there are any.
// This is plain JavaScript on Node's own modules, because it runs before anything is installed.
import { build, ensurePackages } from './setup/packages.js';
import { run } from './setup/run.js';

try {
  await ensurePackages();
  await build();
  // It imports from the build.
  const { ensureTemporalCli } = await import('./setup/temporal.js');
  await ensureTemporalCli();
} catch (error) {
  console.error(`Set-up failed. ${error.message}`);
  process.exit(1);
}

const command = process.argv.slice(2);
if (command.length > 0) process.exitCode = await run(process.execPath, command);

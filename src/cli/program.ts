import { Command, CommanderError } from 'commander';
import { VERSION } from '../host/version.ts';
import { addAudit } from './commands/audit.ts';
import { addCall } from './commands/call.ts';
import { addCheck } from './commands/check.ts';
import { addContracts } from './commands/contracts.ts';
import { addDev } from './commands/dev.ts';
import { addFlowCommands } from './commands/flows.ts';
import { addDiff } from './commands/diff.ts';
import { addInit, addNew } from './commands/init.ts';
import { addLs } from './commands/ls.ts';
import { addRuns } from './commands/runs.ts';
import { addSchedules } from './commands/schedules.ts';
import { addServe } from './commands/serve.ts';
import { addShow } from './commands/show.ts';
import { addTypes } from './commands/types.ts';
import { addWorkflows } from './commands/workflows.ts';
import { printError } from './output.ts';

// A command's module only declares it. What the command needs is imported when it runs, so that each starts quickly.
const COMMANDS = [
  addInit,
  addNew,
  addDev,
  addServe,
  addCheck,
  addDiff,
  addContracts,
  addTypes,
  addLs,
  addShow,
  addCall,
  addFlowCommands,
  addWorkflows,
  addRuns,
  addSchedules,
  addAudit,
];

/** Runs the `riser` command. The exit status is 0 for success, 1 for a refusal or failure, and 2 for wrong usage. */
export async function main(argv: string[]): Promise<void> {
  const program = new Command('riser')
    .description('A plugin host for Temporal: folders of handlers become schema-typed activities.')
    .version(VERSION)
    .showHelpAfterError('(add --help for usage)')
    .exitOverride();
  for (const add of COMMANDS) add(program);

  // A reader that has seen enough, such as `head`, is no failure.
  process.stdout.on('error', (error: NodeJS.ErrnoException) =>
    process.exit(error.code === 'EPIPE' ? process.exitCode : 1),
  );
  try {
    await program.parseAsync(argv);
  } catch (error) {
    if (!(error instanceof CommanderError)) printError(error);
    process.exitCode = error instanceof CommanderError ? (error.exitCode === 0 ? 0 : 2) : 1;
  }
}

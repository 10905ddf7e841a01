import { Command, CommanderError } from 'commander';
import { VERSION } from '../common/version.ts';
import { addServe } from './commands/serve.ts';
import { loadEnvFile } from './env-file.ts';
import { printError } from './output.ts';

/** Runs the `riser` command. The exit status is 0 for success, 1 for a refusal or failure, and 2 for wrong usage. */
export async function main(argv: string[]): Promise<void> {
  const program = new Command('riser')
    .description('A plugin host for Temporal: folders of handlers become schema-typed activities.')
    .version(VERSION)
    .showHelpAfterError('(add --help for usage)')
    .exitOverride();
  // A host's start does not wait for the other commands' modules.
  const commands = argv[2] === 'serve' ? [addServe] : (await import('./catalogue.ts')).COMMANDS;
  for (const add of commands) add(program);
  // A production host has only the variables that its deployment gives it.
  if (argv[2] !== 'serve')
    program.hook('preAction', (_, command) => loadEnvFile(command.opts<{ dir?: string }>().dir ?? '.'));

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

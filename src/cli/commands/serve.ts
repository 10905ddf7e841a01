import type { Command } from 'commander';
import { type HostFlags, hostOptionsOf, withHostFlags } from '../options.ts';

export function addServe(program: Command): void {
  withHostFlags(program.command('serve'))
    .description('run the production host; SIGHUP reloads it')
    .option('--strict', 'exit if anything is refused')
    .action(async (flags: HostFlags) => {
      const { Supervisor } = await import('../../app/supervision/supervisor.ts');
      process.exitCode = await new Supervisor(hostOptionsOf(flags)).run();
    });
}

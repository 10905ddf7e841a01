import type { Command } from 'commander';
import type { AdoptOptions } from '../adoption/adopt.ts';
import { dirOption } from '../options.ts';

export function addAdopt(program: Command): void {
  program
    .command('adopt')
    .description('write a plugin that serves an existing Temporal worker, and say what it leaves behind')
    .argument('<path>', "the worker's project, or its file")
    .addOption(dirOption())
    .option('--name <name>', "the plugin's folder (default: that of the worker's project)")
    .option('--service <name>', 'the task queue, to choose among workers or where the source does not tell')
    .action(async (path: string, options: AdoptOptions) => (await import('../adoption/adopt.ts')).adopt(path, options));
}

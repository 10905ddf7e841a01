import type { Command } from 'commander';
import { jsonOption, urlOption } from '../options.ts';
import { counted, print, printJson, refusalLines } from '../output.ts';

export function addReload(program: Command): void {
  program
    .command('reload')
    .description('have a host load its project again; exits 1 if a plugin is refused')
    .addOption(urlOption())
    .addOption(jsonOption())
    .action(reload);
}

async function reload({ url, json }: { url?: string; json?: boolean }): Promise<void> {
  const { createClient } = await import('../../client/client.ts');
  const plugins = await createClient({ url }).reload();
  const loaded = plugins.filter(({ status }) => status === 'loaded');
  if (loaded.length < plugins.length) process.exitCode = 1;
  if (json) return printJson({ plugins });
  print(`${counted(loaded.length, 'plugin')} loaded`, ...plugins.flatMap(refusalLines));
}

import { mkdirSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { type Command, Option } from 'commander';
import type { TypesReport } from '../../app/types/type-files.ts';
import { shortPath } from '../../common/problem.ts';
import { dirOption, jsonOption, stateDirOption } from '../options.ts';
import { paint, plain, print, printJson, problemLines } from '../output.ts';

interface TypesFlags {
  dir: string;
  stateDir?: string;
  url?: string;
  out?: string;
  json?: boolean;
}

export function addTypes(program: Command): void {
  program
    .command('types')
    .description("write TypeScript types for the project's handlers, and a typed client")
    .addOption(dirOption())
    .addOption(stateDirOption())
    .addOption(new Option('--url <url>', 'write only the client, from the contracts that this host serves'))
    .option('--out <file>', 'where the client goes (default: client.gen.ts in the project)')
    .addOption(jsonOption())
    .action(types);
}

async function types(flags: TypesFlags): Promise<void> {
  const { files, problems } = await write(flags);
  if (problems.length > 0) process.exitCode = 1;
  if (flags.json) return printJson({ ok: problems.length === 0, files, problems });
  print(
    ...files.map(
      ({ file, changed }) =>
        `${changed ? paint('green', 'written  ') : paint('dim', 'unchanged')}  ${plain(shortPath(file))}`,
    ),
  );
  if (problems.length > 0) print(`${paint('red', '✗')} Some types cannot be written:`, ...problemLines(problems));
}

async function write({ dir, stateDir, url, out }: TypesFlags): Promise<TypesReport> {
  const { CLIENT_FILE, TypeFiles } = await import('../../app/types/type-files.ts');
  const clientFile = resolve(out ?? join(dir, CLIENT_FILE));
  if (out !== undefined) mkdirSync(dirname(clientFile), { recursive: true });
  if (url !== undefined) {
    const { createClient } = await import('../../client/client.ts');
    const listings = await createClient({ url }).activities();
    const activities = listings.map(({ name, description, input, output, relay, raw }) => {
      return { name, description, contract: { input, output, relay, raw } };
    });
    return { files: [await new TypeFiles().writeClient(activities, clientFile)], problems: [] };
  }
  const { checkProject } = await import('../../app/check.ts');
  const { plugins, problems } = await checkProject({ dir, stateDir });
  if (plugins.length === 0 && problems.length > 0) return { files: [], problems };
  return new TypeFiles().writeProject(plugins, clientFile);
}

import { resolve } from 'node:path';
import type { Command } from 'commander';
import { shortPath } from '../../plugins/problem.ts';
import { dirOption } from '../options.ts';
import { paint, print } from '../output.ts';

export function addInit(program: Command): void {
  program
    .command('init')
    .description('make a working project, keeping any file that is already there')
    .argument('[dir]', 'the folder to make it in')
    .addOption(dirOption())
    .action(async (named: string | undefined, { dir }: { dir: string }) => {
      const { scaffoldProject } = await import('../scaffold.ts');
      const project = resolve(named ?? dir);
      const written = scaffoldProject(project);
      const enter = project === process.cwd() ? [] : [`cd ${shortPath(project)}`];
      report(written, [...enter, 'riser dev', `riser call Hello '{"name":"world"}'    # in a second terminal`]);
    });
}

export function addNew(program: Command): void {
  program
    .command('new')
    .description('add a working plugin, with a test')
    .argument('<name>', "the plugin's folder")
    .addOption(dirOption())
    .action(async (name: string, { dir }: { dir: string }) => {
      const { scaffoldPlugin } = await import('../scaffold.ts');
      const { activity, written, test } = scaffoldPlugin(resolve(dir), name);
      report(written, [`riser call ${activity} '{"name":"world"}'`, `node --test ${shortPath(test)}`]);
    });
}

function report(written: string[], next: string[]): void {
  const files = written.map((file) => `${paint('green', '+')} ${shortPath(file)}`);
  print(
    ...(files.length > 0 ? files : ['The project has all its files already.']),
    '',
    'Next:',
    ...next.map((line) => `  ${line}`),
  );
}

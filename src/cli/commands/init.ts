import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Command } from 'commander';
import { shortPath } from '../../common/problem.ts';
import { VERSION } from '../../common/version.ts';
import { discoverPlugins } from '../../plugins/build/folders.ts';
import { pascalCase } from '../../plugins/plugin.ts';
import { dirOption } from '../options.ts';
import { paint, print } from '../output.ts';

const TEMPLATES = fileURLToPath(new URL('../../../templates', import.meta.url));
const PLUGIN_NAME = /^[A-Za-z][A-Za-z0-9_-]{0,63}$/;
const IGNORED = ['node_modules/', '.riser/'];

export function addInit(program: Command): void {
  program
    .command('init')
    .description('make a working project, keeping any file that is already there')
    .argument('[dir]', 'the folder to make it in')
    .addOption(dirOption())
    .action((named: string | undefined, { dir }: { dir: string }) => {
      const project = resolve(named ?? dir);
      const written = scaffoldProject(project);
      const enter = project === process.cwd() ? [] : [`cd ${shortPath(project)}`];
      report(written, [
        ...enter,
        'node --test',
        'riser dev',
        `riser call Hello '{"name":"world"}'    # in a second terminal`,
      ]);
    });
}

export function addNew(program: Command): void {
  program
    .command('new')
    .description('add a working plugin, with a test')
    .argument('<name>', "the plugin's folder")
    .addOption(dirOption())
    .action((name: string, { dir }: { dir: string }) => {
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

/** Adds whatever a folder lacks to be a project, and gives the files that were written. */
function scaffoldProject(dir: string): string[] {
  const written = [...copyTemplate('project', dir, { VERSION }), ...ignoreState(dir)];
  if (discoverPlugins(join(dir, 'plugins')).length > 0) return written;
  const flows = join(dir, 'flows');
  const hasFlows = existsSync(flows) && readdirSync(flows).length > 0;
  return [...written, ...scaffoldPlugin(dir, 'hello').written, ...(hasFlows ? [] : copyTemplate('flow', flows, {}))];
}

/** The folder of a plugin that a project does not have yet. */
export function newPluginFolder(dir: string, name: string): string {
  if (!PLUGIN_NAME.test(name)) {
    throw new Error(`"${name}" cannot name a new plugin: start with a letter, and use letters, digits, "-" and "_".`);
  }
  const folder = join(dir, 'plugins', name);
  if (existsSync(folder)) throw new Error(`${shortPath(folder)} exists already. Choose another name.`);
  return folder;
}

function scaffoldPlugin(dir: string, name: string): { activity: string; written: string[]; test: string } {
  const folder = newPluginFolder(dir, name);
  const activity = pascalCase(name);
  const written = copyTemplate('plugin', folder, { ACTIVITY: activity });
  return { activity, written, test: join(folder, 'index.test.mjs') };
}

function copyTemplate(template: string, target: string, values: Record<string, string>): string[] {
  return readdirSync(join(TEMPLATES, template)).flatMap((name) => {
    const file = join(target, name.replace(/\.template$/, ''));
    if (existsSync(file)) return [];
    const text = readFileSync(join(TEMPLATES, template, name), 'utf8');
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(
      file,
      text.replace(/__([A-Z]+)__/g, (_match, key: string) => values[key] ?? ''),
    );
    return [file];
  });
}

export function ignoreState(dir: string): string[] {
  const file = join(dir, '.gitignore');
  const text = existsSync(file) ? readFileSync(file, 'utf8') : '';
  const present = text.split('\n').map((line) => line.trim().replace(/^\/|\/$/g, ''));
  const missing = IGNORED.filter((entry) => !present.includes(entry.slice(0, -1)));
  // A project that has the file has decided about its .env.
  if (text === '') missing.push('.env');
  if (missing.length === 0) return [];
  appendFileSync(file, `${text === '' || text.endsWith('\n') ? '' : '\n'}${missing.join('\n')}\n`);
  return [file];
}

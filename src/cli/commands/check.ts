import { mkdirSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { Command } from 'commander';
import type { CheckedFlow, CheckedPlugin, CheckOptions, CheckReport } from '../../app/check.ts';
import { useCompileCache } from '../../app/compile-cache.ts';
import type { TypesReport } from '../../app/type-files.ts';
import { type Problem, shortPath } from '../../common/problem.ts';
import { resolveSettings } from '../../settings/settings.ts';
import { dirOption, jsonOption, stateDirOption } from '../options.ts';
import { counted, indent, paint, plain, print, printJson, problemLines, skippedLines } from '../output.ts';

export function addCheck(program: Command): void {
  program
    .command('check')
    .description('load everything with no server, and report every problem')
    .addOption(dirOption())
    .addOption(stateDirOption())
    .option('--service <name>', 'the task queue, for flows that name it (default: $RISER_SERVICE, or riser)')
    .option('--write', 'record new contracts in contracts/')
    .addOption(jsonOption())
    .action(check);
}

async function checkProject(options: CheckOptions): Promise<CheckReport> {
  useCompileCache(options);
  return (await import('../../app/check.ts')).checkProject(options);
}

async function check({ json, ...options }: CheckOptions & { json?: boolean }): Promise<void> {
  const report = await checkProject(options);
  const count = [report, ...report.plugins, ...report.flows].flatMap(({ problems }) => problems).length;
  if (count > 0) process.exitCode = 1;
  if (!json) return print(...reportLines(report, count));
  const plugins = report.plugins.map((plugin) => ({
    ...plugin,
    activities: plugin.activities.map(({ name }) => name),
    workflows: plugin.workflows.map(({ name }) => name),
    hooks: plugin.hooks.map(({ name }) => name),
  }));
  const flows = report.flows.map(({ name, file, problems, notes }) => ({ name, file, problems, notes }));
  printJson({ ok: count === 0, plugins, flows, problems: report.problems });
}

function reportLines({ plugins, flows, problems }: CheckReport, count: number): string[] {
  const activities = plugins.flatMap((plugin) => plugin.activities).length;
  const counts = [counted(plugins.length, 'plugin'), counted(activities, 'activity', 'activities')];
  const checked = [...counts, ...(flows.length > 0 ? [counted(flows.length, 'flow')] : [])].join(', ');
  return [
    ...plugins.flatMap(pluginLines),
    ...flows.flatMap(flowLines),
    ...(problems.length > 0 ? [`${paint('red', '✗')} ${paint('bold', 'the project')}`, ...problemLines(problems)] : []),
    '',
    `${checked}: ${count === 0 ? paint('green', 'no problems') : paint('red', counted(count, 'problem'))}`,
  ];
}

export function pluginLines(plugin: CheckedPlugin): string[] {
  const members = [...plugin.activities, ...plugin.workflows, ...plugin.hooks, ...plugin.triggers];
  return [...partLines(plugin.name, members, plugin.problems, plugin.notes), ...skippedLines(plugin.skipped)];
}

function flowLines({ name, program, problems, notes }: CheckedFlow): string[] {
  return partLines(`flow ${name}`, program?.triggers ?? [], problems, notes, program !== undefined);
}

function partLines(
  title: string,
  members: readonly { name: string }[],
  problems: readonly Problem[],
  notes: readonly string[],
  isChecked = true,
): string[] {
  const mark = problems.length > 0 ? paint('red', '✗') : isChecked ? paint('green', '✓') : paint('yellow', '?');
  const names = members.map(({ name }) => name).join(', ');
  return [
    `${mark} ${paint('bold', plain(title))}  ${paint('dim', names)}`.trimEnd(),
    ...problemLines(problems),
    ...notes.map((note) => indent(`${paint('yellow', 'note:')} ${plain(note)}`)),
  ];
}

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
    .option('--url <url>', 'write only the client, from the contracts that this host serves')
    .option('--out <file>', 'where the client goes (default: client.gen.ts in the project)')
    .addOption(jsonOption())
    .action(types);
}

async function types(flags: TypesFlags): Promise<void> {
  const { files, problems } = await write(flags);
  if (problems.length > 0) process.exitCode = 1;
  if (flags.json) return printJson({ ok: problems.length === 0, files, problems });
  for (const { file, changed } of files)
    print(`${changed ? paint('green', 'written  ') : paint('dim', 'unchanged')}  ${plain(shortPath(file))}`);
  if (problems.length > 0) print(`${paint('red', '✗')} Some types cannot be written:`, ...problemLines(problems));
}

async function write({ dir, stateDir, url, out }: TypesFlags): Promise<TypesReport> {
  const { CLIENT_FILE, TypeFiles } = await import('../../app/type-files.ts');
  const clientFile = resolve(out ?? join(dir, CLIENT_FILE));
  if (out !== undefined) mkdirSync(dirname(clientFile), { recursive: true });
  if (url !== undefined) {
    const { HostClient } = await import('../../client/client.ts');
    const listings = await new HostClient({ url }).activities();
    const activities = listings.map(({ name, description, calling, input, output, relay, raw }) => {
      return { name, description, contract: { calling, input, output, relay, raw } };
    });
    return { files: [await new TypeFiles().writeClient(activities, clientFile)], problems: [] };
  }
  const { plugins, problems } = await checkProject({ dir, stateDir });
  if (plugins.length === 0 && problems.length > 0) return { files: [], problems };
  return new TypeFiles(resolveSettings({ dir, stateDir }).cacheDir).writeProject(plugins, clientFile);
}

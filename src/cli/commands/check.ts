import type { Command } from 'commander';
import type { CheckedPlugin, CheckOptions, CheckReport } from '../../app/check.ts';
import { dirOption, jsonOption, stateDirOption } from '../options.ts';
import { counted, indent, paint, plain, print, printJson, problemLines, skippedLines } from '../output.ts';

export function addCheck(program: Command): void {
  program
    .command('check')
    .description('load everything with no server, and report every problem')
    .addOption(dirOption())
    .addOption(stateDirOption())
    .option('--write', 'record new contracts in contracts/')
    .addOption(jsonOption())
    .action(check);
}

async function check({ json, ...options }: CheckOptions & { json?: boolean }): Promise<void> {
  const { checkProject } = await import('../../app/check.ts');
  const report = await checkProject(options);
  const count = report.plugins.reduce((total, { problems }) => total + problems.length, report.problems.length);
  if (count > 0) process.exitCode = 1;
  if (!json) return print(...reportLines(report, count));
  const plugins = report.plugins.map((plugin) => ({
    ...plugin,
    activities: plugin.activities.map(({ name }) => name),
    workflows: plugin.workflows.map(({ name }) => name),
    hooks: plugin.hooks.map(({ name }) => name),
  }));
  printJson({ ok: count === 0, plugins, problems: report.problems });
}

function reportLines({ plugins, problems }: CheckReport, count: number): string[] {
  const activities = plugins.reduce((total, plugin) => total + plugin.activities.length, 0);
  const checked = `${counted(plugins.length, 'plugin')}, ${counted(activities, 'activity', 'activities')}`;
  return [
    ...plugins.flatMap(pluginLines),
    ...(problems.length > 0 ? [`${paint('red', '✗')} ${paint('bold', 'the project')}`, ...problemLines(problems)] : []),
    '',
    `${checked}: ${count === 0 ? paint('green', 'no problems') : paint('red', counted(count, 'problem'))}`,
  ];
}

function pluginLines({ name, activities, workflows, hooks, problems, notes, skipped }: CheckedPlugin): string[] {
  const mark = problems.length === 0 ? paint('green', '✓') : paint('red', '✗');
  const names = [...activities, ...workflows, ...hooks].map((operation) => operation.name).join(', ');
  return [
    `${mark} ${paint('bold', plain(name))}  ${paint('dim', names)}`.trimEnd(),
    ...problemLines(problems),
    ...notes.map((note) => indent(`${paint('yellow', 'note:')} ${plain(note)}`)),
    ...skippedLines(skipped),
  ];
}

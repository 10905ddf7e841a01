import { randomUUID } from 'node:crypto';
import type { Command } from 'commander';
import type { Client, StartOptions } from '../../client/client.ts';
import { type Answer, factLines, INPUT_HELP, inputOf, jsonLines, onHost, section } from '../operator.ts';
import { firstLine, heading, paint, plain, table } from '../output.ts';
import { contractLines } from './host.ts';

export function addWorkflows(program: Command): void {
  const group = program.command('workflows').description("list, inspect and start plugins' workflows");
  onHost(
    group
      .command('list', { isDefault: true })
      .description('list the workflows and hooks that plugins declare')
      .allowExcessArguments(false),
    list,
  );
  onHost(
    group
      .command('show')
      .description("show a workflow's contract, and the schedules and open runs that use it")
      .argument('<name>'),
    show,
  );
  addStart(group);
}

/** It is both `riser workflows start` and `riser runs start`. */
export function addStart(group: Command): void {
  const command = group
    .command('start')
    .description('start a run of a workflow')
    .argument('<workflow>')
    .argument('[json]', `the input: ${INPUT_HELP}`)
    .option('--input <json>', 'the input, as an option')
    .option('--id <id>', "the run's id: a repeat finds the first run, and starts no second one")
    .option('--timeout <time>', 'the most that the run may take (default: no limit)')
    .option('--wait', 'wait for the run to end, and print its result');
  onHost(command, start);
}

async function list(client: Client): Promise<Answer> {
  const [workflows, hooks] = await Promise.all([client.workflows.list(), client.workflows.hooks()]);
  const rowsOf = (title: string, listed: { name: string; plugin: string; description?: string }[]): string[][] => {
    const rows = listed.map(({ name, plugin, description }) => [
      paint('bold', name),
      plain(plugin),
      firstLine(description),
    ]);
    return rows.length === 0 ? [] : [[], heading(title, 'PLUGIN', 'DESCRIPTION'), ...rows];
  };
  const lines = table([...rowsOf('WORKFLOW', workflows), ...rowsOf('HOOK', hooks)]).slice(1);
  return {
    data: { workflows, hooks },
    lines: lines.length > 0 ? lines : ['No plugin of the host declares a workflow.'],
  };
}

async function show(client: Client, _flags: object, name: string): Promise<Answer> {
  const workflow = await client.workflows.get(name);
  const { plugin, revision, exposed, schedules = [], openRuns = [] } = workflow;
  const facts = factLines({ plugin, revision, exposed: exposed ? 'as an activity' : undefined });
  const uses = [...section('Schedules', schedules.map(plain)), ...section('Open runs', openRuns.map(plain))];
  return { data: workflow, lines: [...(await contractLines(workflow, facts)), ...uses] };
}

async function start(
  client: Client,
  flags: StartOptions & { input?: string; wait?: boolean },
  name: string,
  json?: string,
): Promise<Answer> {
  // The id is chosen here, so that it is known even when the host's answer is lost.
  const { input = json, wait, timeout, id = `${name}-${randomUUID()}` } = flags;
  const run = await client.workflows.start(name, await inputOf(input), { id, timeout }).catch((error: Error) => {
    if (error.name === 'ConnectionError')
      error.message += `. If it was there, the run may have started: repeat this with --id ${id}`;
    throw error;
  });
  if (!wait) return { data: run, lines: [`${run.started ? 'Started' : 'Already started:'} ${plain(id)}`] };
  const result = await client.runs.result(id);
  return { data: { ...run, result }, lines: await jsonLines(result) };
}

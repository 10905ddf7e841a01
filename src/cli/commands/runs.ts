import { type Command, Option } from 'commander';
import type { Client } from '../../client/client.ts';
import type { WhichRun } from '../../client/operations.ts';
import { RUN_STATUSES, type RunFilter } from '../../resources/runs.ts';
import { parseDuration } from '../../plugins/quantities.ts';
import { type Answer, asCount, INPUT_HELP, inputOf, jsonLines, moreLines, onHost } from '../operator.ts';
import { toTheSecond } from '../operator.ts';
import { heading, plain, table } from '../output.ts';
import { flowOf, painted, runLines, took } from '../run-output.ts';
import { addStart } from './workflows.ts';

export function addRuns(program: Command): void {
  const group = program.command('runs').description('list, inspect and stop the runs of workflows and flows');
  const onRun = (name: string, description: string): Command =>
    group
      .command(name)
      .description(description)
      .argument('<id>')
      .option('--run-id <id>', 'an earlier run of that id (default: the latest)');
  const withMessage = (command: Command): Command =>
    command.argument('<name>').argument('[json]', `its argument: ${INPUT_HELP}`);

  const listing = group
    .command('list', { isDefault: true })
    .description('list runs: open ones, then the latest to end')
    .option('--workflow <name>', 'only of this workflow')
    .addOption(new Option('--status <status>', 'only in this state').choices(RUN_STATUSES))
    .option('--prefix <text>', 'only those whose id begins so')
    .option('--since <time>', 'only those started since a moment, or within a time such as 2h', asMoment)
    .option('--until <time>', 'only those started before then', asMoment)
    .option('--limit <count>', 'how many (default: 50)', asCount)
    .option('--page <token>', 'go on from an earlier list');
  onHost(listing, list);
  addStart(group);
  onHost(
    onRun('show', "show a run's input, result, failure, pending attempts and steps").option(
      '--events',
      'list every event',
    ),
    show,
  );
  onHost(group.command('result').description('wait for a run to end, and print its result').argument('<id>'), result);
  onHost(onRun('cancel', 'ask a run to stop, which lets it clean up'), (client, which: WhichRun, id) =>
    done(client.runs.cancel(id, which), id, 'Asked to cancel'),
  );
  onHost(
    onRun('terminate', 'end a run at once, with no clean-up').option('--reason <text>', 'why'),
    (client, flags: WhichRun, id) => done(client.runs.terminate(id, flags), id, 'Terminated'),
  );
  onHost(withMessage(onRun('signal', 'send a signal to a run')), async (client, which: WhichRun, id, name, json) =>
    done(client.runs.signal(id, name, await inputOf(json), which), id, 'Signalled'),
  );
  onHost(withMessage(onRun('query', 'ask a run a question')), async (client, which: WhichRun, id, name, json) => {
    const data = await client.runs.query(id, name, await inputOf(json), which);
    return { data, lines: await jsonLines(data) };
  });
}

function asMoment(text: string): string {
  const ago = parseDuration(text);
  return ago === undefined ? text : new Date(Date.now() - ago).toISOString();
}

async function done(command: Promise<void>, id: string, what: string): Promise<Answer> {
  await command;
  return { data: { id }, lines: [`${what} ${plain(id)}`] };
}

async function list(client: Client, filter: RunFilter): Promise<Answer> {
  const page = await client.runs.list(filter);
  const rows = page.runs.map(({ id, workflow, status, startedAt, endedAt }) => {
    return [plain(id), plain(workflow), painted(status), toTheSecond(startedAt), took(startedAt, endedAt)];
  });
  const lines =
    rows.length === 0
      ? ['There are no such runs.']
      : table([heading('RUN', 'WORKFLOW', 'STATUS', 'STARTED', 'TOOK'), ...rows]);
  return { data: page, lines: [...lines, ...moreLines(page.next)] };
}

async function result(client: Client, _flags: object, id: string): Promise<Answer> {
  const data = await client.runs.result(id);
  return { data, lines: await jsonLines(data) };
}

async function show(client: Client, { runId, events }: WhichRun & { events?: boolean }, id: string): Promise<Answer> {
  const run = await client.runs.get(id, { runId });
  while (events && run.next !== undefined) {
    const { history, next } = await client.runs.history(id, { runId: run.runId, after: run.next });
    Object.assign(run, { history: run.history.concat(history), next });
  }
  // The steps are asked of the id's latest run, which cannot tell them while it is stuck. Its history then stands in.
  const hasPath = flowOf(run) !== undefined && !events && runId === undefined && !run.stuckOn;
  const path = hasPath ? await client.flows.path(id).catch(() => undefined) : undefined;
  return { data: run, lines: await runLines(run, { events, path }) };
}

// `riser workflows` and `riser runs`.
import { randomUUID } from 'node:crypto';
import type { Command } from 'commander';
import type { HostClient, StartOptions, WhichRun } from '../../client/client.ts';
import type { PathEntry, RunPath } from '../../resources/flows.ts';
import {
  eventOfRun,
  type FailureListing,
  flowOfRun,
  type OperationListing,
  type PendingAttempt,
  RUN_STATUSES,
  type RunDetail,
  type RunEvent,
  type RunFilter,
  type RunListing,
  type RunStatus,
  type RunStep,
  turnOfRun,
  turnText,
  type WaitListing,
} from '../../resources/runs.ts';
import { tellsOfStore } from '../../store/store.ts';
import { type FileFlags, saveFiles, withFileOption, withFiles, withSaveOption } from '../files.ts';
import {
  type Answer,
  factLines,
  INPUT_HELP,
  inputOf,
  jsonLines,
  listLines,
  moreLines,
  onHost,
  section,
  took,
  toTheSecond,
  withPaging,
  withRunFilters,
} from '../operator.ts';
import { counted, firstLine, heading, paint, plain, type Style, table } from '../output.ts';
import { contractLines, declarationRow } from './host.ts';
import { addRetry } from './retry.ts';

/** Of runs and of steps. Any other status is a failure. */
const STATUS_STYLES: Record<string, Style> = {
  running: 'cyan',
  completed: 'green',
  continued: 'green',
  done: 'green',
  skipped: 'dim',
  stopped: 'yellow',
  undone: 'yellow',
};

export function addWorkflows(program: Command): void {
  const group = program.command('workflows').description("list, inspect and start plugins' workflows");
  const listing = group.command('list', { isDefault: true });
  onHost(listing.description('list the workflows and hooks that plugins declare'), listWorkflows);
  const showing = group.command('show <name>');
  onHost(showing.description("show a workflow's contract, and the schedules and open runs that use it"), showWorkflow);
  addStart(group);
}

export function addRuns(program: Command): void {
  const group = program.command('runs').description('list, inspect, stop and retry the runs of workflows and flows');
  const onRun = (name: string, description: string): Command =>
    group
      .command(`${name} <id>`)
      .description(description)
      .option('--run-id <id>', 'an earlier run of that id (default: the latest)');
  const withMessage = (command: Command): Command =>
    command.argument('<name>').argument('[json]', `its argument: ${INPUT_HELP}`);

  const listing = group
    .command('list', { isDefault: true })
    .description('list runs: open ones, then the latest to end');
  onHost(withPaging(withRunFilters(listing, RUN_STATUSES)), list);
  addStart(group);
  const showing = onRun('show', "show a run's input, result, failure, pending attempts and steps");
  onHost(showing.option('--events', 'list every event'), show);
  const waiting = group.command('result <id>').description('wait for a run to end, and print its result');
  onHost(withSaveOption(waiting), result);
  onHost(onRun('cancel', 'ask a run to stop, which lets it clean up'), (client, which: WhichRun, id) =>
    done(client.runs.cancel(id, which), id, 'Asked to cancel'),
  );
  onHost(
    onRun('terminate', 'end a run at once, with no clean-up').option('--reason <text>', 'why'),
    (client, flags: WhichRun, id) => done(client.runs.terminate(id, flags), id, 'Terminated'),
  );
  addRetry(group);
  onHost(withMessage(onRun('signal', 'send a signal to a run')), async (client, which: WhichRun, id, name, json) =>
    done(client.runs.signal(id, name, await inputOf(json), which), id, 'Signalled'),
  );
  onHost(withMessage(onRun('query', 'ask a run a question')), async (client, which: WhichRun, id, name, json) => {
    const data = await client.runs.query(id, name, await inputOf(json), which);
    return { data, lines: jsonLines(data) };
  });
}

/** It is both `riser workflows start` and `riser runs start`. */
function addStart(group: Command): void {
  const command = group
    .command('start <workflow>')
    .description('start a run of a workflow')
    .argument('[json]', `the input: ${INPUT_HELP}`)
    .option('--input <json>', 'the input, as an option')
    .option('--id <id>', "the run's id: a repeat finds the first run, and starts no second one")
    .option('--timeout <time>', 'the most that the run may take (default: no limit)')
    .option('--wait', 'wait for the run to end, and print its result');
  onHost(withSaveOption(withFileOption(command)), start);
}

async function done(command: Promise<void>, id: string, what: string): Promise<Answer> {
  await command;
  return { data: { id }, lines: [`${what} ${plain(id)}`] };
}

async function listWorkflows(client: HostClient): Promise<Answer> {
  const [workflows, hooks] = await Promise.all([client.workflows.list(), client.workflows.hooks()]);
  const rowsOf = (title: string, listed: OperationListing[]): string[][] =>
    listed.length === 0 ? [] : [[], heading(title, 'PLUGIN', 'DESCRIPTION'), ...listed.map(declarationRow)];
  const lines = table([...rowsOf('WORKFLOW', workflows), ...rowsOf('HOOK', hooks)]).slice(1);
  return {
    data: { workflows, hooks },
    lines: lines.length > 0 ? lines : ['No plugin of the host declares a workflow.'],
  };
}

async function showWorkflow(client: HostClient, _flags: object, name: string): Promise<Answer> {
  const workflow = await client.workflows.get(name);
  const { plugin, revision, exposed, schedules = [], openRuns = [] } = workflow;
  const facts = factLines({ plugin, revision, exposed: exposed ? 'as an activity' : undefined });
  const uses = [...section('Schedules', schedules.map(plain)), ...section('Open runs', openRuns.map(plain))];
  return { data: workflow, lines: [...(await contractLines(workflow, facts)), ...uses] };
}

async function start(
  client: HostClient,
  flags: StartOptions & FileFlags & { input?: string; wait?: boolean },
  name: string,
  json?: string,
): Promise<Answer> {
  // The id is chosen here, so that it is known even when the host's answer is lost.
  const { input = json, wait = flags.save !== undefined, timeout, id = `${name}-${randomUUID()}` } = flags;
  const given = await withFiles(client, await inputOf(input), flags);
  const run = await client.workflows.start(name, given, { id, timeout }).catch((error: Error) => {
    if (error.name === 'ConnectionError')
      error.message += `. If it was there, the run may have started: repeat this with --id ${id}`;
    throw error;
  });
  if (!wait) return { data: run, lines: [`${run.started ? 'Started' : 'Already started:'} ${plain(id)}`] };
  const result = await client.runs.result(id);
  await saveFiles(client, result, flags);
  return { data: { ...run, result }, lines: jsonLines(result) };
}

async function list(client: HostClient, filter: RunFilter): Promise<Answer> {
  const page = await client.runs.list(filter);
  const rows = page.runs.map((run) => {
    const { id, workflow, startedAt, endedAt } = run;
    return [plain(id), plain(workflow), statusOf(run), toTheSecond(startedAt), took(startedAt, endedAt)];
  });
  const lines = listLines(['RUN', 'WORKFLOW', 'STATUS', 'STARTED', 'TOOK'], rows, 'There are no such runs.');
  return { data: page, lines: [...lines, ...moreLines(page.next)] };
}

async function result(client: HostClient, flags: FileFlags, id: string): Promise<Answer> {
  const data = await client.runs.result(id);
  await saveFiles(client, data, flags);
  return { data, lines: jsonLines(data) };
}

async function show(
  client: HostClient,
  { runId, events }: WhichRun & { events?: boolean },
  id: string,
): Promise<Answer> {
  const run = await client.runs.get(id, { runId });
  while (events && run.next !== undefined) {
    const { history, next } = await client.runs.history(id, { runId: run.runId, after: run.next });
    Object.assign(run, { history: run.history.concat(history), next });
  }
  // The steps come from a query, which a stuck run cannot answer. Its history is shown instead.
  const hasPath = flowOfRun(run) !== undefined && !events && !run.stuckOn;
  const path = hasPath ? await client.flows.path(id, { runId: run.runId }).catch(() => undefined) : undefined;
  return { data: run, lines: runLines(run, path ? pathLines(path) : historyLines(run, events)) };
}

/** The input of a flow's run is mostly its compiled plan, so only the event in it is shown. */
function runLines(run: RunDetail, steps: string[]): string[] {
  const flow = flowOfRun(run);
  const head = [`${paint('bold', plain(run.id))}  ${statusOf(run)}`, '', ...factsOf(run)];
  const waitsForStore = failureLines(run.stuckOn).some(tellsOfStore);
  const stuck = flow || waitsForStore ? 'Stuck, and Temporal keeps trying it' : 'Stuck, until a reload mends its code';
  const progress = [
    ...section('Turn', turnLines(run)),
    ...section('Failure', failureLines(run.failure)),
    ...section(stuck, failureLines(run.stuckOn)),
    ...section('Pending attempts', table(run.pending.map(attemptRow))),
    ...section('Waiting for', table(run.waits?.map(waitRow) ?? [])),
    ...steps,
  ];
  const result = section('Result', jsonLines(run.result));
  if (!flow) return [...head, ...section('Input', jsonLines(run.input)), ...result, ...progress];
  return [...head, ...progress, ...section('Event', jsonLines(eventOfRun(run))), ...result];
}

function pathLines({ trail }: RunPath): string[] {
  return section('Steps', [...table(trail.map(flowStepRow)), ...trail.flatMap(leftOutLines)]);
}

function historyLines({ history, timeline, next }: RunDetail, events?: boolean): string[] {
  const lines = events
    ? section('Events', table(history.map(eventRow)))
    : section('History', table(timeline.map(stepRow)));
  return next === undefined ? lines : [...lines, paint('dim', 'The history goes on: --events lists all of it.')];
}

function flowStepRow({ label, status, startedAt, endedAt, error, isKept }: PathEntry): string[] {
  const [from, to] = [startedAt, endedAt].map((ms) => (ms === undefined ? undefined : new Date(ms).toISOString()));
  return [toTheSecond(from), plain(label), painted(status), isKept ? 'kept' : took(from!, to), firstLine(error)];
}

function leftOutLines({ label, leftOut }: PathEntry): string[] {
  if (!leftOut) return [];
  const omitted = `${counted(leftOut, 'more row')} of ${plain(label)}`;
  return [paint('dim', `Not shown: ${omitted}. --events lists every call of a recorded run.`)];
}

function factsOf(run: RunDetail): string[] {
  const { workflow, runId, startedAt, endedAt, parent, continuedAs, retryOf } = run;
  const flow = flowOfRun(run);
  const times = { started: toTheSecond(startedAt), took: took(startedAt, endedAt) };
  const subject = flow ? { flow: flow.name, trigger: flow.trigger } : { workflow };
  const related = { parent: parent?.id, 'retry of': retryOf, 'continued as': continuedAs };
  return factLines({ ...subject, 'run id': runId, ...times, ...related });
}

function failureLines(failure: FailureListing | undefined, lead = ''): string[] {
  if (!failure) return [];
  const { type, message, stack = '', cause } = failure;
  const frames = stack.split('\n').filter((line) => /^\s+at /.test(line) && !/node_modules|\/dist\/|node:/.test(line));
  return [
    plain(`${lead}${message}${type ? ` [${type}]` : ''}`),
    ...frames.map(plain),
    ...failureLines(cause, 'caused by: '),
  ];
}

function attemptRow(pending: PendingAttempt): string[] {
  const { activity, state, waitsFor, attempt, maxAttempts, nextAttemptAt, lastFailure } = pending;
  const count = `attempt ${attempt}${maxAttempts ? ` of ${maxAttempts}` : ''}`;
  const progress = nextAttemptAt
    ? `next at ${toTheSecond(nextAttemptAt)}`
    : waitsFor
      ? plain(`waits for ${waitsFor}`)
      : state;
  return [plain(activity), count, progress, firstLine(lastFailure?.message)];
}

function statusOf(run: RunListing): string {
  const turn = turnOfRun(run);
  if (!turn) return painted(run.status);
  return `${painted(run.status)} (${turn.state === 'waiting' ? `waits for ${turn.limit}` : turn.state})`;
}

function turnLines(run: RunDetail): string[] {
  const turn = turnOfRun(run);
  const { running = [], ahead, until } = run.line ?? {};
  const facts = {
    running: running.join(', ') || undefined,
    'waiting before it': ahead || undefined,
    until: until && toTheSecond(until),
  };
  return turn ? [plain(turnText(turn)), ...factLines(facts)] : [];
}

function waitRow({ label, event, key = '(a long key)', until }: WaitListing): string[] {
  return [plain(label), plain(event), plain(key), until === undefined ? '' : `until ${toTheSecond(until)}`];
}

function stepRow({ scheduledAt, endedAt, kind, name, label, status, failure }: RunStep): string[] {
  const title = plain(label ? `${name} (${label})` : name);
  const duration = took(scheduledAt, endedAt);
  return [toTheSecond(scheduledAt), kind, title, painted(status), duration, firstLine(failure?.message)];
}

function eventRow({ id, at, type, failure }: RunEvent): string[] {
  return [String(id), at, type, firstLine(failure?.message)];
}

function painted(status: RunStatus | PathEntry['status']): string {
  return paint(STATUS_STYLES[status] ?? 'red', status);
}

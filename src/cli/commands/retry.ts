// `riser runs retry`: it plans every retry, shows the plans, asks, and then starts those very retries.
import { createInterface } from 'node:readline/promises';
import type { Command } from 'commander';
import type { HostClient, RetryOptions } from '../../client/client.ts';
import { CallError, type ProblemDetails, toProblemDetails } from '../../common/failure.ts';
import { RETRIED_STATUSES, RETRY_ACTIONS, type RunFilter, type RunRetry } from '../../resources/runs.ts';
import { asCount, type JsonFlag, reportFailure, withClient, withRunFilters } from '../operator.ts';
import { counted, indent, paint, plain, print, printJson, table } from '../output.ts';

interface Flags extends JsonFlag, RetryOptions, RunFilter {
  yes?: boolean;
  dryRun?: boolean;
}

interface Refused {
  id: string;
  runId?: string;
  state: 'refused';
  problem: ProblemDetails;
}

type Answer = RunRetry | Refused;

const PAGE_SIZE = 500;

export function addRetry(group: Command): void {
  const command = group
    .command('retry [id]')
    .description('go on from the failure of a run, or of the failed runs that match the filters')
    .option('--run-id <id>', 'that run of the id, so that a repeat never retries the retry (default: the latest)')
    .option('--latest', 'use the flow as its file now stands')
    .option('--dry-run', 'only show what it would do')
    .option('-y, --yes', 'do not ask first');
  withRunFilters(command, RETRIED_STATUSES).option('--limit <count>', 'the most runs to retry (default: all)', asCount);
  withClient(command, (client, flags: Flags, id?: string) =>
    retry(client, flags, id).catch((error: unknown) => reportFailure(error, flags.json)),
  );
}

async function retry(client: HostClient, flags: Flags, id: string | undefined): Promise<void> {
  const { json, yes, dryRun, latest, runId, ...filter } = flags;
  const say = json ? (): void => {} : print;
  const hasFilter = Object.values(filter).some(Boolean);
  if (id === undefined ? !hasFilter || runId !== undefined : hasFilter)
    throw new Error("give either a run's id or filters; --status failed stands for every failed run");

  const answers: Answer[] = [];
  const plans =
    id === undefined ? plansFor(client, filter, latest) : [await client.runs.planRetry(id, { runId, latest })];
  for await (const plan of plans) {
    answers.push(plan);
    say(...linesOf(plan), '');
  }

  const count = answers.filter(({ state }) => state === 'planned').length;
  const mayStart = count > 0 && !dryRun && (yes || (!json && (await agrees(`Retry ${counted(count, 'run')}?`))));
  for (const [index, plan] of answers.entries()) {
    if (!mayStart || plan.state !== 'planned') continue;
    const started = client.runs.retry(plan.id, { runId: plan.runId, latest });
    const answer = (answers[index] = await (id === undefined ? orRefused(plan, started) : started));
    say(...linesOf(answer));
  }

  if (json) printJson(id === undefined ? { retries: answers } : answers[0]);
  else if (id === undefined) print(summaryOf(answers));
  if (count > 0 && !dryRun && !mayStart) throw new Error('nothing was retried; --yes goes ahead without asking');
  if (answers.some(({ state }) => state === 'refused')) process.exitCode = 1;
}

/** Oldest first, as they came. A child is left to its parent, and of an id's runs only the last to end counts. */
async function* plansFor(
  client: HostClient,
  { limit = Infinity, ...filter }: RunFilter,
  latest?: boolean,
): AsyncGenerator<Answer> {
  const runIds = new Map<string, string>();
  let page: string | undefined;
  do {
    const { runs, next } = await client.runs.list({ status: 'failed', ...filter, limit: PAGE_SIZE, page });
    for (const { id, runId, parent } of runs) if (!parent && !runIds.has(id)) runIds.set(id, runId);
    page = next;
  } while (page);

  let planned = 0;
  for (const [id, runId] of [...runIds].reverse()) {
    const plan = await orRefused({ id, runId }, client.runs.planRetry(id, { runId, latest }));
    yield plan;
    if (plan.state === 'planned' && ++planned === limit) return;
  }
}

function orRefused({ id, runId }: Pick<Refused, 'id' | 'runId'>, answer: Promise<RunRetry>): Promise<Answer> {
  return answer.catch((error: unknown) => {
    if (!(error instanceof CallError)) throw error;
    return { id, runId, state: 'refused', problem: toProblemDetails(error) };
  });
}

async function agrees(question: string): Promise<boolean> {
  if (!process.stdin.isTTY) return false;
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const closed = new Promise<string>((resolve) => terminal.once('close', () => resolve('')));
  const answer = await Promise.race([terminal.question(`${question} [y/N] `).catch(() => ''), closed]);
  terminal.close();
  return /^y(?:es)?$/i.test(answer.trim());
}

function linesOf(answer: Answer): string[] {
  const id = plain(answer.id);
  switch (answer.state) {
    case 'refused':
      return [`${paint('red', 'Refused')} ${id}`, indent(plain(`${answer.problem.detail} [${answer.problem.code}]`))];
    case 'already-retried':
      return [`Already retried: ${id} (its latest run: ${answer.retry!.status})`];
    case 'started':
      return [`Retried ${id}`];
    case 'planned':
      return [paint('bold', id), ...planLines(answer).map((line) => indent(line))];
  }
}

function planLines({ flow, steps, notes }: RunRetry): string[] {
  const rows = steps.map(({ step, action, count }) => [
    plain(step.includes('[]') ? `${step} (${counted(count, 'item')})` : step),
    RETRY_ACTIONS[action],
  ]);
  return [
    ...(flow ? [paint('dim', plain(`goes on in version ${flow.version} of the flow ${flow.name}`))] : []),
    ...table(rows),
    ...notes.map((note) => `${paint('yellow', 'note:')} ${plain(note)}`),
  ];
}

function summaryOf(answers: readonly Answer[]): string {
  const words = { started: 'retried', planned: 'to retry', 'already-retried': 'already retried', refused: 'refused' };
  const parts = Object.entries(words).flatMap(([state, word]) => {
    const { length } = answers.filter((answer) => answer.state === state);
    return length > 0 ? `${length} ${word}` : [];
  });
  return parts.length > 0 ? `${parts.join(', ')}.` : 'There are no such runs.';
}

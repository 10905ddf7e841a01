// Commands on a running host as a whole, and on its activities.
import { type Command, Option } from 'commander';
import type { HostClient } from '../../client/client.ts';
import { parseExactly, readVerbatim, writeExactly } from '../../common/exact-json.ts';
import type { CallError } from '../../common/failure.ts';
import { AUDIT_OUTCOMES, type AuditFilter, type AuditOutcome } from '../../resources/audit.ts';
import {
  type ActivityDetail,
  type ActivityListing,
  type ActivityStats,
  type HostStatus,
  limitsText,
  type PluginListing,
  type RevisionListing,
} from '../../resources/listings.ts';
import { ROUTES } from '../../resources/routes.ts';
import type { OperationListing, WorkflowDetail } from '../../resources/runs.ts';
import type { Schema } from '../../schema/contract.ts';
import { type FileFlags, saveFiles, textWithFiles, withFileOption, withSaveOption } from '../files.ts';
import {
  type Answer,
  bodyOf,
  factLines,
  INPUT_HELP,
  type JsonFlag,
  listLines,
  moreLines,
  onHost,
  reportFailure,
  section,
  toTheSecond,
  withClient,
  withPaging,
} from '../operator.ts';
import { asMilliseconds, asPriority } from '../options.ts';
import { counted, firstLine, paint, plain, print, printJson, problemLines, skippedLines, table } from '../output.ts';
import { backlogLines } from './backlogs.ts';
import { flowLines } from './flows.ts';

type Body = string | Uint8Array;

interface CallFlags extends JsonFlag, FileFlags {
  direct?: boolean;
  timeout?: number;
  priority?: number;
  key?: string;
}

const OUTCOME_COLOURS = {
  succeeded: 'green',
  partial: 'yellow',
  unknown: 'yellow',
  rejected: 'red',
  failed: 'red',
} as const satisfies Record<AuditOutcome, string>;

export function addHostCommands(program: Command): void {
  withClient(
    program.command('ls').description("list a host's activities, flows and backlogs, and what it has refused"),
    ls,
  );

  const showing = program
    .command('show')
    .description("show an activity's contract, defaults and history")
    .argument('<name>', 'the activity');
  withClient(showing, show);

  const calling = program
    .command('call')
    .description('call an activity through Temporal, and print its output')
    .argument('<name>', 'the activity')
    .argument('[json]', `the input: ${INPUT_HELP}`)
    .option('--direct', 'make one attempt in the host, without Temporal')
    .option('--timeout <time>', "how long one attempt may take (default: the activity's own)", asMilliseconds)
    .option('--priority <1-5>', "among calls that wait, 1 goes first (default: the activity's own)", asPriority)
    .option('--key <key>', 'an idempotency key: a repeat with the same input gets the first result');
  withClient(withSaveOption(withFileOption(calling)), call);

  const reloading = program
    .command('reload')
    .description('have a host load its project again; exits 1 if a plugin is refused');
  withClient(reloading, reload);
}

export function addAudit(program: Command): void {
  const command = program
    .command('audit')
    .description("list operators' commands on every host that shares the store, newest first")
    .option('--action <action>', 'only this action, such as schedule.delete, or this group, such as schedule')
    .option('--target <name>', 'only those on this activity, run, schedule, flow or contract')
    .addOption(new Option('--outcome <outcome>', 'only those that ended so').choices(AUDIT_OUTCOMES));
  onHost(withPaging(command), audit);
}

async function ls(client: HostClient, { json }: JsonFlag): Promise<void> {
  const [activities, plugins, flows, backlogs, store] = await Promise.all([
    client.activities(),
    client.plugins().catch(noneIfForbidden),
    client.flows.list().catch(noneIfForbidden),
    client.backlogs().catch(unlessWithheld),
    storeOf(client),
  ]);
  if (json) return printJson({ activities, plugins, flows, backlogs, store });
  print(...activityLines(activities, plugins), ...plugins.flatMap(refusalLines), ...plugins.flatMap(omissionLines));
  if (flows.length > 0) print('', ...flowLines(flows));
  if (backlogs) print(...backlogLines(backlogs));
  for (const { message } of store?.problems ?? []) print('', `${paint('red', '✗')} ${plain(message)}`);
}

/** Only a store that has a problem is listed. An older host does not report on its store. */
async function storeOf(client: HostClient): Promise<HostStatus['store'] | undefined> {
  const asked: Promise<Partial<HostStatus>> = client.connection.request(ROUTES.reports.status);
  const store = (await asked.catch(unlessWithheld))?.store;
  return store?.problems.length ? store : undefined;
}

/** The call token may list activities but not plugins or flows. */
function noneIfForbidden(error: CallError): never[] {
  if (error.code !== 'forbidden') throw error;
  return [];
}

/** Nor the status, nor backlogs, which an older host does not have. */
function unlessWithheld(error: CallError): undefined {
  if (error.code !== 'forbidden' && error.code !== 'not-found') throw error;
}

function activityLines(activities: ActivityListing[], plugins: PluginListing[]): string[] {
  const none = `The host has no activities.${plugins.length === 0 ? ' Add a plugin with "riser new NAME".' : ''}`;
  const [titles, rows] = [['ACTIVITY', 'PLUGIN', 'DESCRIPTION'], activities.map(declarationRow)];
  const limits = activities.map(limitsCell);
  if (limits.every((cell) => cell === '')) return listLines(titles, rows, none);
  const withLimits = rows.map((row, index) => row.toSpliced(2, 0, limits[index]!));
  return listLines(titles.toSpliced(2, 0, 'LIMITS'), withLimits, none);
}

/** "riser show" has them in full. */
function limitsCell({ paused, limits = [], priority, fairness }: ActivityListing): string {
  const parts = [
    paused && paint('yellow', 'paused'),
    ...limits.map(({ calls, per, key, plugin }) =>
      [calls, per ? `per ${per}` : 'at once', key && 'by key', plugin && 'shared'].filter(Boolean).join(' '),
    ),
    priority && `priority ${priority}`,
    fairness !== undefined && 'fairness',
  ];
  return parts.filter(Boolean).join(', ');
}

export function declarationRow({ name, plugin, description }: OperationListing): string[] {
  return [paint('bold', name), plain(plugin), firstLine(description)];
}

function refusalLines({ name, status, problems }: PluginListing): string[] {
  if (status === 'loaded') return [];
  const state = status === 'stale' ? 'is refused, and its last good version serves' : 'is refused';
  return ['', `${paint('red', '✗')} ${paint('bold', plain(name))} ${state}`, ...problemLines(problems)];
}

function omissionLines({ name, skipped }: PluginListing): string[] {
  if (skipped.length === 0) return [];
  return [
    '',
    `${paint('bold', plain(name))} leaves out ${counted(skipped.length, 'operation')}`,
    ...skippedLines(skipped),
  ];
}

async function show(client: HostClient, { json }: JsonFlag, name: string): Promise<void> {
  const activity = await client.activity(name);
  if (json) return printJson(activity);
  const { mismatches }: ActivityStats = await client.connection.request(ROUTES.reports.activityStats, {
    params: { name },
  });
  const rows = mismatches.map(({ role, path, kind, types, count }) => [
    role,
    plain(path),
    kind,
    types.join(', '),
    counted(count, 'time'),
  ]);
  print(
    ...(await contractLines(activity, factsOf(activity))),
    ...(rows.length > 0 ? section('Mismatches', table(rows)) : []),
  );
}

/** An activity or a workflow: its name, some facts, its schemas and its history. */
export async function contractLines(
  { name, description, input, output, revisions }: ActivityDetail | WorkflowDetail,
  facts: string[],
): Promise<string[]> {
  const { stringify } = await import('yaml');
  const schemaLines = (schema: Schema | undefined): string[] => [
    schema === undefined ? 'any JSON' : plain(stringify(schema, { aliasDuplicateObjects: false })).trimEnd(),
  ];
  return [
    paint('bold', name),
    ...(description ? [plain(description).trimEnd()] : []),
    '',
    ...facts,
    ...section('Input', schemaLines(input)),
    ...section('Output', schemaLines(output)),
    ...section('History', revisions.length > 0 ? table(revisions.map(revisionRow)) : ['not recorded yet']),
  ];
}

function factsOf(activity: ActivityDetail): string[] {
  const { kind, plugin, startToClose, heartbeat, retry, raw, relay, revision, limits, priority, fairness } = activity;
  return factLines({
    plugin,
    kind: kind === 'workflow' ? kind : undefined,
    revision,
    startToClose,
    heartbeat,
    attempts: retry.attempts,
    throttle: limitsText(limits, 'throttle'),
    maxRunning: limitsText(limits, 'maxRunning'),
    priority,
    fairness,
    paused: activity.paused && 'durable calls wait until "riser resume"',
    mode: raw ? 'raw' : relay ? 'relay' : undefined,
  });
}

function revisionRow({ revision, recordedAt, version, verdict, acceptedBreak, retired }: RevisionListing): string[] {
  const change = retired ? `retired: ${retired}` : acceptedBreak ? `accepted break: ${acceptedBreak}` : verdict;
  return [
    String(revision),
    recordedAt.slice(0, 10),
    plain(version ?? ''),
    plain(revision === 1 ? 'new' : (change ?? '')),
  ];
}

async function call(client: HostClient, flags: CallFlags, name: string, input = ''): Promise<void> {
  const { json, direct, timeout, priority, key: idempotencyKey } = flags;
  try {
    const given = await textWithFiles(client, await bodyOf(input), flags);
    const { body, mustUnderstand } = direct ? { body: given } : await forAnyHost(client, name, given);
    const options = { timeout, priority, idempotencyKey, mustUnderstand };
    const output = await client.send(direct ? 'call' : 'run', name, body, options);
    // Every digit is kept.
    const value = readVerbatim(output);
    print(writeExactly(value, 2));
    await saveFiles(client, value, flags);
  } catch (error) {
    reportFailure(error, json);
  }
}

/** A durable call may reach an older host, so renamed fields get both their names and critical ones are listed. */
async function forAnyHost(
  client: HostClient,
  name: string,
  body: Body,
): Promise<{ body: Body; mustUnderstand?: readonly string[] }> {
  const { input: schema } = await client.activity(name);
  const { compileWriter, needsWriter } = await import('../../schema/writer.ts');
  if (!needsWriter(schema)) return { body };
  const json = typeof body === 'string' ? body : new TextDecoder('utf-8', { fatal: true }).decode(body);
  const { text, critical } = compileWriter(schema)(parseExactly(json || '{}', true));
  return { body: text, mustUnderstand: critical };
}

async function reload(client: HostClient, { json }: JsonFlag): Promise<void> {
  const plugins = await client.reload();
  const loaded = plugins.filter(({ status }) => status === 'loaded');
  if (loaded.length < plugins.length) process.exitCode = 1;
  if (json) return printJson({ plugins });
  print(`${counted(loaded.length, 'plugin')} loaded`, ...plugins.flatMap(refusalLines));
}

async function audit(client: HostClient, filter: AuditFilter): Promise<Answer> {
  const page = await client.audit.list(filter);
  const rows = page.records.map(({ at, action, target, outcome, code, host, note }) => {
    const ending = paint(OUTCOME_COLOURS[outcome], code ? `${outcome} (${code})` : outcome);
    return [toTheSecond(at), action, firstLine(target), ending, host, firstLine(note)];
  });
  const lines = listLines(['TIME', 'ACTION', 'TARGET', 'OUTCOME', 'HOST', 'NOTE'], rows, 'There are no such commands.');
  if (page.unreadableLines > 0)
    lines.push(paint('yellow', `${counted(page.unreadableLines, 'line')} of the audit cannot be read.`));
  return { data: page, lines: [...lines, ...moreLines(page.next)] };
}

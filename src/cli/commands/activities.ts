import type { Command } from 'commander';
import type { Client } from '../../client/client.ts';
import { CallError, toProblemDetails } from '../../envelope/failure.ts';
import type { ActivityDetail, ActivityListing, PluginListing, RevisionListing } from '../../resources/listings.ts';
import type { Schema } from '../../schema/contract.ts';
import { bodyOf, factLines, section } from '../operator.ts';
import { asMilliseconds, jsonOption, urlOption } from '../options.ts';
import {
  counted,
  firstLine,
  heading,
  paint,
  plain,
  print,
  printJson,
  refusalLines,
  skippedLines,
  table,
} from '../output.ts';
import { flowLines } from './flows.ts';

export function addLs(program: Command): void {
  program
    .command('ls')
    .description("list a host's activities and flows, and what it has refused")
    .addOption(urlOption())
    .addOption(jsonOption())
    .action(ls);
}

async function ls({ url, json }: { url?: string; json?: boolean }): Promise<void> {
  const { createClient } = await import('../../client/client.ts');
  const client = createClient({ url });
  const activities = await client.activities();
  const plugins = await ifVisible(client.plugins());
  const flows = await ifVisible(client.flows.list());
  if (json) return printJson({ activities, plugins, flows });
  print(...activityLines(activities), ...plugins.flatMap(refusalLines), ...plugins.flatMap(omissionLines));
  if (flows.length > 0) print('', ...flowLines(flows));
}

/** The call token may list activities but not plugins or flows. */
async function ifVisible<T>(listing: Promise<T[]>): Promise<T[]> {
  try {
    return await listing;
  } catch (error) {
    if ((error as { code?: string }).code === 'forbidden') return [];
    throw error;
  }
}

function activityLines(activities: ActivityListing[]): string[] {
  if (activities.length === 0) return ['The host has no activities. Add a plugin with "riser new NAME".'];
  const rows = activities.map(({ name, plugin, description }) => [
    paint('bold', name),
    plain(plugin),
    firstLine(description),
  ]);
  return table([heading('ACTIVITY', 'PLUGIN', 'DESCRIPTION'), ...rows]);
}

function omissionLines({ name, skipped }: PluginListing): string[] {
  if (skipped.length === 0) return [];
  return [
    '',
    `${paint('bold', plain(name))} leaves out ${counted(skipped.length, 'operation')}`,
    ...skippedLines(skipped),
  ];
}

export function addShow(program: Command): void {
  program
    .command('show')
    .description("show an activity's contract, defaults and history")
    .argument('<name>', 'the activity')
    .addOption(urlOption())
    .addOption(jsonOption())
    .action(show);
}

async function show(name: string, { url, json }: { url?: string; json?: boolean }): Promise<void> {
  const { createClient } = await import('../../client/client.ts');
  const activity = await createClient({ url }).activity(name);
  if (json) return printJson(activity);
  print(...(await contractLines(activity, factsOf(activity))));
}

type Contracted = Pick<ActivityDetail, 'name' | 'description' | 'input' | 'output' | 'revisions'>;

/** An activity or a workflow: its name, some facts, its schemas and its history. */
export async function contractLines(
  { name, description, input, output, revisions }: Contracted,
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

function factsOf({ kind, plugin, startToClose, heartbeat, retry, raw, relay, revision }: ActivityDetail): string[] {
  return factLines({
    plugin,
    kind: kind === 'workflow' ? kind : undefined,
    revision,
    startToClose,
    heartbeat,
    attempts: retry.attempts,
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

type Body = string | Uint8Array;

interface CallFlags {
  url?: string;
  json?: boolean;
  direct?: boolean;
  timeout?: number;
  key?: string;
}

export function addCall(program: Command): void {
  program
    .command('call')
    .description('call an activity through Temporal, and print its output')
    .argument('<name>', 'the activity')
    .argument('[json]', 'the input: JSON, @FILE, or - for standard input', '{}')
    .option('--direct', 'make one attempt in the host, without Temporal')
    .option('--timeout <time>', "how long one attempt may take (default: the activity's own)", asMilliseconds)
    .option('--key <key>', 'an idempotency key: a repeat with the same input gets the first result')
    .addOption(urlOption())
    .addOption(jsonOption())
    .action(call);
}

async function call(name: string, input: string, { url, json, direct, timeout, key }: CallFlags): Promise<void> {
  const { createClient } = await import('../../client/client.ts');
  const client = createClient({ url });
  try {
    const given = await bodyOf(input);
    const { body, mustUnderstand } = direct ? { body: given } : await forAnyHost(client, name, given);
    const output = await client.send(direct ? 'call' : 'run', name, body, {
      timeout,
      idempotencyKey: key,
      mustUnderstand,
    });
    print(await indented(output));
  } catch (error) {
    if (!(error instanceof CallError)) throw error;
    if (!json) throw new Error(`${error.message} [${error.code}]`);
    printJson(toProblemDetails(error));
    process.exitCode = 1;
  }
}

/** A durable call may reach an older host, so renamed fields get both their names and critical ones are listed. */
async function forAnyHost(
  client: Client,
  name: string,
  body: Body,
): Promise<{ body: Body; mustUnderstand?: readonly string[] }> {
  const { input: schema } = await client.activity(name);
  const { compileWriter, needsWriter } = await import('../../schema/writer.ts');
  if (!needsWriter(schema)) return { body };
  const { parseExactly } = await import('../../common/exact-json.ts');
  const json = typeof body === 'string' ? body : new TextDecoder('utf-8', { fatal: true }).decode(body);
  const { text, critical } = compileWriter(schema)(parseExactly(json, true));
  return { body: text, mustUnderstand: critical };
}

/** Every digit is kept. */
async function indented(json: string): Promise<string> {
  const { parse, stringify } = await import('lossless-json');
  return stringify(parse(json), undefined, 2) ?? json;
}

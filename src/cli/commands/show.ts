import type { Command } from 'commander';
import type { ActivityDetail, RevisionListing } from '../../resources/listings.ts';
import type { Schema } from '../../schema/contract.ts';
import { factLines, section } from '../operator.ts';
import { jsonOption, urlOption } from '../options.ts';
import { paint, plain, print, printJson, table } from '../output.ts';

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

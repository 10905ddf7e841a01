import type { Command } from 'commander';
import type { ActivityDetail, RevisionListing } from '../../client/listings.ts';
import type { Schema } from '../../schema/contract.ts';
import { jsonOption, urlOption } from '../options.ts';
import { indent, paint, plain, print, printJson, table } from '../output.ts';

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

  const { stringify } = await import('yaml');
  const schemaLines = (title: string, schema: Schema | undefined): string[] =>
    section(
      title,
      schema === undefined ? 'any JSON' : plain(stringify(schema, { aliasDuplicateObjects: false })).trimEnd(),
    );
  print(
    paint('bold', activity.name),
    ...(activity.description ? [plain(activity.description).trimEnd()] : []),
    '',
    ...table(factsOf(activity)),
    ...schemaLines('Input', activity.input),
    ...schemaLines('Output', activity.output),
    ...section('History', table(activity.revisions.map(revisionRow)).join('\n') || 'not recorded yet'),
  );
}

function factsOf({ plugin, startToClose, heartbeat, retry, raw, relay, revision }: ActivityDetail): string[][] {
  const facts = {
    plugin: plain(plugin),
    revision,
    startToClose,
    heartbeat,
    attempts: retry.attempts,
    mode: raw ? 'raw' : relay ? 'relay' : undefined,
  };
  return Object.entries(facts).flatMap(([label, value]) =>
    value === undefined ? [] : [[paint('dim', label), String(value)]],
  );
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

function section(title: string, body: string): string[] {
  return ['', paint('cyan', title), indent(body)];
}

import type { Command } from 'commander';
import type { ActivityListing, PluginListing } from '../../resources/listings.ts';
import { flowLines } from '../flow-output.ts';
import { jsonOption, urlOption } from '../options.ts';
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

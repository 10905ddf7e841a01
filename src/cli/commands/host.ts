import { type Command, Option } from 'commander';
import type { Client } from '../../client/client.ts';
import { AUDIT_OUTCOMES, type AuditFilter, type AuditOutcome } from '../../resources/audit.ts';
import { type Answer, asCount, moreLines, onHost, toTheSecond } from '../operator.ts';
import { jsonOption, urlOption } from '../options.ts';
import { counted, firstLine, heading, paint, print, printJson, refusalLines, table } from '../output.ts';

export function addReload(program: Command): void {
  program
    .command('reload')
    .description('have a host load its project again; exits 1 if a plugin is refused')
    .addOption(urlOption())
    .addOption(jsonOption())
    .action(reload);
}

async function reload({ url, json }: { url?: string; json?: boolean }): Promise<void> {
  const { createClient } = await import('../../client/client.ts');
  const plugins = await createClient({ url }).reload();
  const loaded = plugins.filter(({ status }) => status === 'loaded');
  if (loaded.length < plugins.length) process.exitCode = 1;
  if (json) return printJson({ plugins });
  print(`${counted(loaded.length, 'plugin')} loaded`, ...plugins.flatMap(refusalLines));
}

const COLOURS = {
  succeeded: 'green',
  partial: 'yellow',
  unknown: 'yellow',
  rejected: 'red',
  failed: 'red',
} as const satisfies Record<AuditOutcome, string>;

export function addAudit(program: Command): void {
  const command = program
    .command('audit')
    .description("list operators' commands on every host that shares the state folder, newest first")
    .option('--action <action>', 'only this action, such as schedule.delete, or this group, such as schedule')
    .option('--target <name>', 'only those on this run, schedule, flow or contract')
    .addOption(new Option('--outcome <outcome>', 'only those that ended so').choices(AUDIT_OUTCOMES))
    .option('--limit <count>', 'how many (default: 50)', asCount)
    .option('--page <token>', 'go on from an earlier list');
  onHost(command, audit);
}

async function audit(client: Client, filter: AuditFilter): Promise<Answer> {
  const page = await client.audit.list(filter);
  const rows = page.records.map(({ at, action, target, outcome, code, host, note }) => {
    const ending = paint(COLOURS[outcome], code ? `${outcome} (${code})` : outcome);
    return [toTheSecond(at), action, firstLine(target), ending, host, firstLine(note)];
  });
  const lines =
    rows.length === 0
      ? ['There are no such commands.']
      : table([heading('TIME', 'ACTION', 'TARGET', 'OUTCOME', 'HOST', 'NOTE'), ...rows]);
  if (page.unreadableLines > 0)
    lines.push(paint('yellow', `${counted(page.unreadableLines, 'line')} of the audit cannot be read.`));
  return { data: page, lines: [...lines, ...moreLines(page.next)] };
}

// `riser pause` and `riser resume`, and what `riser ls` says of pauses and backlogs.
import { hostname } from 'node:os';
import type { Command } from 'commander';
import type { HostClient, PauseOptions } from '../../client/client.ts';
import { backlogRows, type Backlogs, groupPauses, type PauseChange } from '../../resources/backlogs.ts';
import { type Answer, onHost, took, toTheSecond } from '../operator.ts';
import { counted, firstLine, heading, paint, plain, table } from '../output.ts';

const NAMES_SHOWN = 3;
const OLD_MS = 15_000;

export function addPauses(program: Command): void {
  const named = (verb: string, description: string): Command =>
    program
      .command(verb)
      .description(description)
      .argument('<name>', 'an activity, or a plugin for all its activities')
      .option('--plugin', 'the plugin, if an activity has the same name')
      .option('--note <text>', 'why');
  onHost(named('pause', "make an activity's durable calls wait, on every host"), pause);
  onHost(named('resume', 'let the calls of a paused activity go on'), resume);
}

async function pause(client: HostClient, flags: PauseOptions, name: string): Promise<Answer> {
  const { USER, USERNAME } = process.env;
  const data = await client.pause(name, { ...flags, by: [USER || USERNAME, hostname()].filter(Boolean).join('@') });
  const meaning =
    'Durable calls wait until "riser resume". Direct calls, and attempts that have begun, are not paused.';
  return { data, lines: [outcomeOf(data, 'Paused', 'Already paused:'), meaning] };
}

async function resume(client: HostClient, flags: PauseOptions, name: string): Promise<Answer> {
  const data = await client.resume(name, flags);
  return { data, lines: [outcomeOf(data, 'Resumed', 'Not paused:')] };
}

function outcomeOf({ activities, changed }: PauseChange, done: string, repeated: string): string {
  return changed.length > 0 ? `${done} ${some(changed)}` : `${repeated} ${some(activities)}`;
}

function some(names: readonly string[]): string {
  const shown = plain(names.slice(0, NAMES_SHOWN).join(', '));
  return names.length > NAMES_SHOWN ? `${shown} and ${counted(names.length - NAMES_SHOWN, 'other')}` : shown;
}

/** None while nothing is paused and nothing waits. */
export function backlogLines(backlogs: Backlogs): string[] {
  const { at, queues, limits, pauses } = backlogs;
  const paused = groupPauses(pauses).map((group) => [
    paint('yellow', some(group.activities)),
    plain(group.plugin),
    toTheSecond(group.at),
    firstLine(group.by),
    firstLine(group.note),
  ]);
  const waiting = backlogRows(backlogs).map((row) => [
    paint('bold', plain(row.name)),
    row.waitsFor,
    String(row.waiting),
    row.oldestAt ? took(row.oldestAt, row.oldestAt > at ? row.oldestAt : at) : '',
  ]);
  const titled = (titles: string[], rows: string[][]): string[] =>
    rows.length > 0 ? ['', ...table([heading(...titles), ...rows])] : [];
  const isOld = waiting.length > 0 && Date.now() - Date.parse(at) > OLD_MS;
  return [
    ...titled(['PAUSED', 'PLUGIN', 'SINCE', 'BY', 'NOTE'], paused),
    ...titled(['BACKLOG', 'WAITS FOR', 'CALLS', 'OLDEST'], waiting),
    ...(isOld ? [paint('dim', `As of ${toTheSecond(at)}, since Temporal is slow to answer.`)] : []),
    ...(queues && limits ? [] : ['', paint('dim', 'Temporal has not answered in time, so backlogs may be missing.')]),
  ];
}

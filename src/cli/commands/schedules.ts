import { type Command, Option } from 'commander';
import type { HostClient } from '../../client/client.ts';
import type { NewSchedule, ScheduleListing } from '../../resources/schedules.ts';
import {
  type Answer,
  factLines,
  INPUT_HELP,
  inputOf,
  jsonLines,
  listLines,
  onHost,
  section,
  toTheSecond,
} from '../operator.ts';
import { paint, plain, table } from '../output.ts';

type DefinitionFlags = Omit<NewSchedule, 'input'> & { input?: string; revision?: string };

export function addSchedules(program: Command): void {
  const group = program.command('schedules').description('start workflows and activities at set times');
  const named = (name: string, description: string): Command =>
    group.command(name).description(description).argument('<name>');

  onHost(group.command('list', { isDefault: true }).description('list schedules'), list);
  onHost(named('show', 'show a schedule, with its next times and last runs'), async (client, _flags, name) =>
    shown(await client.schedules.get(name)),
  );

  const create = withDefinition(named('create', 'create a schedule')).option(
    '--paused',
    'start nothing until it is resumed',
  );
  create.hook('preAction', () => {
    const { workflow, activity, cron, every, at } = create.opts<DefinitionFlags>();
    if (!workflow && !activity) create.error('error: give --workflow or --activity');
    if (!cron && !every && !at) create.error('error: give --cron, --every or --at');
  });
  onHost(create, async (client, flags: DefinitionFlags, name) =>
    shown(await client.schedules.create(name, { ...flags, input: await inputOf(flags.input) })),
  );

  const update = withDefinition(named('update', 'change a schedule; what is not given stays'));
  update.option(
    '--revision <revision>',
    'change it only if it still has this revision (default: the one read just before)',
  );
  onHost(update, async (client, { revision, ...flags }: DefinitionFlags, name) => {
    const changes = { ...flags, input: await inputOf(flags.input) };
    return shown(await client.schedules.update(name, revision ?? (await client.schedules.get(name)).revision, changes));
  });

  for (const [verb, description, past] of [
    ['pause', 'stop starting runs', 'Paused'],
    ['resume', 'start runs again', 'Resumed'],
  ] as const) {
    const command = named(verb, description).option('--note <text>', 'why');
    onHost(command, async (client, { note }: { note?: string }, name) => ({
      data: await client.schedules[verb](name, note),
      lines: [`${past} ${plain(name)}`],
    }));
  }
  for (const [verb, description, past] of [
    ['trigger', 'start a run now', 'Triggered'],
    ['delete', 'delete a schedule; its open runs go on', 'Deleted'],
  ] as const) {
    onHost(named(verb, description), async (client, _flags, name) => {
      await client.schedules[verb](name);
      return { data: { name }, lines: [`${past} ${plain(name)}`] };
    });
  }
}

function withDefinition(command: Command): Command {
  const cron = new Option('--cron <expression>', 'when, such as "0 9 * * MON-FRI"; may be repeated');
  return command
    .addOption(new Option('--workflow <name>', 'the workflow to start').conflicts('activity'))
    .option('--activity <name>', 'the activity to call')
    .option('--input <json>', INPUT_HELP)
    .addOption(
      cron.argParser((line, earlier: string[] | undefined) => [...(earlier ?? []), line]).conflicts(['every', 'at']),
    )
    .option('--timezone <zone>', 'the IANA zone of --cron (default: UTC)')
    .addOption(new Option('--every <time>', 'an interval, such as 1h').conflicts('at'))
    .option('--at <moment>', 'once, such as 2030-01-31T09:30:00Z');
}

async function list(client: HostClient): Promise<Answer> {
  const schedules: ScheduleListing[] = [];
  let page: string | undefined;
  do {
    const listed = await client.schedules.list({ page, limit: 100 });
    schedules.push(...listed.schedules);
    page = listed.next;
  } while (page !== undefined);
  const rows = schedules.map((schedule) => {
    const { name, workflow, activity, paused, next } = schedule;
    const state = paused ? paint('yellow', 'paused') : toTheSecond(next[0]);
    return [paint('bold', plain(name)), plain(workflow ?? activity ?? ''), whenOf(schedule), state];
  });
  const lines = listLines(['SCHEDULE', 'STARTS', 'WHEN', 'NEXT'], rows, 'There are no schedules.');
  return { data: { schedules }, lines };
}

function shown(schedule: ScheduleListing): Answer {
  const { name, workflow, activity, paused, note, revision, counts, input, next, recent, timezone } = schedule;
  const runs = `${counts.started} started, ${counts.skipped} skipped, ${counts.missed} missed`;
  const nextTimes = next.map((time) => [toTheSecond(time), timezone ? localTime(time, timezone) : '']);
  const lines = [
    `${paint('bold', plain(name))}  ${paused ? paint('yellow', 'paused') : paint('green', 'active')}`,
    '',
    ...factLines({ workflow, activity, when: whenOf(schedule), note, revision, runs }),
    ...section('Input', jsonLines(input)),
    ...section(paused ? 'Next times, once resumed' : 'Next times', next.length > 0 ? table(nextTimes) : ['none']),
    ...section('Last runs', table(recent.map(({ startedAt, id }) => [toTheSecond(startedAt), plain(id)]))),
  ];
  return { data: schedule, lines };
}

function whenOf({ cron, timezone = 'UTC', every, at }: ScheduleListing): string {
  return plain(cron ? `${cron.join('; ')} (${timezone})` : every ? `every ${every}` : `at ${toTheSecond(at)}`);
}

function localTime(time: string, timeZone: string): string {
  return new Date(time).toLocaleString('en-GB', { timeZone, dateStyle: 'medium', timeStyle: 'long' });
}

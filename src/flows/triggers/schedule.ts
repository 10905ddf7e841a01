import * as z from 'zod';
import { formatDuration } from '../../common/quantities.ts';
import { duration, text } from '../../plugins/descriptor/format.ts';
import { flowQueueOf } from '../../temporal/names.ts';
import type { ScheduleSettings } from '../../temporal/schedules/schedules.ts';
import { specOf, type Timing } from '../../temporal/schedules/timing.ts';
import { FaultError, keyed } from '../problems.ts';
import { runMemoOf, toPayload, WORKFLOWS } from '../runs/recorded/protocol.ts';
import { eventSchemaOf, TEXT } from './event-schema.ts';
import type { LiveTrigger, TriggerKind } from './trigger.ts';

const scheduleFormat = keyed({
  cron: z
    .union([text, z.array(text).min(1)], 'must be a cron expression, or a list of them')
    .transform((given) => [given].flat())
    .optional(),
  timezone: text.refine(isZone, 'must be an IANA zone, such as Europe/Oslo').optional().describe('Default: UTC.'),
  every: duration.optional().describe('In place of cron. It counts from 1970, so 1h fires on the hour.'),
}).describe('Fires by a cron expression, or at an interval.');

const timerFormat = keyed({
  at: z.iso.datetime({ offset: true, error: 'must be a moment with its offset, such as 2030-01-31T09:30:00Z' }),
}).describe('Fires at one moment.');

type Settings = Partial<z.output<typeof scheduleFormat> & z.output<typeof timerFormat>>;

/** For the settings that the bake supplies, whose real values are checked before an activation is stored. */
const STAND_INS: Settings = { cron: ['@daily'], timezone: 'UTC', every: 1000, at: '2030-01-01T00:00:00Z' };

/** Temporal starts the runs, so no host listens, and a tick is one run however many hosts there are. */
const onSchedule: Omit<TriggerKind<Settings>, 'format'> = {
  declare(settings, _catalog, supplied) {
    const standIns = Object.entries(STAND_INS).filter(([key]) => supplied.includes(key));
    checkTiming({ ...settings, ...Object.fromEntries(standIns) });
    const refusedLimits = { debounce: 'ticks come in no bursts', key: 'ticks differ only in their time' };
    return { event: eventSchemaOf({ scheduledAt: TEXT }, ['scheduledAt']), refusedLimits };
  },
  summary: ({ cron, timezone = 'UTC', every, at }) =>
    cron ? `${cron.join('; ')} (${timezone})` : every ? `every ${formatDuration(every)}` : at && `at ${at}`,
  schedule: scheduleOf,
};

export const scheduleTrigger: TriggerKind<Settings> = { ...onSchedule, format: scheduleFormat, shorthand: 'cron' };
export const timerTrigger: TriggerKind<Settings> = { ...onSchedule, format: timerFormat, shorthand: 'at' };

function timingOf({ every, ...timing }: Settings): Timing {
  return { ...timing, everyMs: every };
}

function checkTiming(settings: Settings): void {
  const remedy = 'Write one such as { cron: 30 9 * * MON-FRI, timezone: Europe/Oslo }, or { every: 15m }.';
  if ([settings.cron, settings.every, settings.at].filter(Boolean).length !== 1) {
    throw new FaultError({ code: 'invalid-value', message: 'a schedule needs exactly one of cron and every', remedy });
  }
  try {
    specOf(timingOf(settings));
  } catch (error) {
    const fault = { code: 'invalid-value', message: (error as Error).message, remedy } as const;
    throw new FaultError(fault, [settings.cron ? 'cron' : 'every']);
  }
}

/** Unlike Temporal, `Intl` also takes an offset, and a name in any case. */
function isZone(timeZone: string): boolean {
  try {
    const known = new Intl.DateTimeFormat('en', { timeZone }).resolvedOptions().timeZone;
    const isMiscased = known !== timeZone && known.toLowerCase() === timeZone.toLowerCase();
    return !isMiscased && timeZone.split('/').every((part) => /^[A-Z]/.test(part));
  } catch {
    return false;
  }
}

function scheduleOf({ settings, launcher }: LiveTrigger<Settings>): ScheduleSettings {
  const argument = launcher.argumentFor({});
  const action = {
    workflowType: WORKFLOWS.run,
    workflowId: `${launcher.idPrefix}at`,
    taskQueue: flowQueueOf(argument.service),
    args: [toPayload({ ...argument, isScheduled: true })],
    memo: runMemoOf(argument),
    mayOverlap: launcher.plan.maxRunning !== undefined,
  };
  return { timing: timingOf(settings), action };
}

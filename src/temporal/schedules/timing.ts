import type { ScheduleDescription } from '@temporalio/client';
import { msToTs, optionalTsToMs } from '@temporalio/common/time';
import { refuse } from '../../common/failure.ts';
import { type ClockChange, clockChangesOf, firingTimesOf } from './clock-changes.ts';
import { allOf, type Calendar, fromTemporalCron, PARTS, readCron } from './cron.ts';

/** When a schedule fires: by one of `cron`, `everyMs` and `at`. */
export interface Timing {
  readonly cron?: readonly string[];
  /** The IANA zone of `cron`. Default: UTC. */
  readonly timezone?: string;
  /** Counted from the epoch, so an hourly schedule fires on the hour. */
  readonly everyMs?: number;
  /** One moment, in ISO 8601. */
  readonly at?: string;
}

export type Spec = NonNullable<NonNullable<ScheduleDescription['raw']['schedule']>['spec']>;
type StoredCalendar = NonNullable<Spec['structuredCalendar']>[number];
type Range = NonNullable<StoredCalendar['hour']>[number];

const MOMENT = 'at ';
const MAX_MOMENTS = 10_000;

/** An interval this long stands for the one moment that is so long after 1970. */
const MOMENT_INTERVAL_MS = Date.UTC(2020);

export function specOf({ cron = [], timezone, everyMs, at }: Timing): Spec {
  const given = [cron.length > 0, everyMs !== undefined, at !== undefined].filter(Boolean).length;
  if (given !== 1) refuse('bad-request', 'a schedule takes exactly one of cron, every and at');
  if (timezone !== undefined && cron.length === 0) refuse('bad-request', 'a timezone applies only to cron');
  if (everyMs !== undefined && (everyMs < 1000 || everyMs % 1000 !== 0))
    refuse('bad-request', 'every must be a whole number of seconds, at least 1s');
  if (everyMs !== undefined) return { interval: [{ interval: msToTs(everyMs) }] };
  if (at !== undefined) return { cronString: [cronOfMoment(at)] };
  const odd = cron.find((line) => /#|TZ=/.test(line));
  if (odd !== undefined)
    refuse('bad-request', `the cron expression "${odd}" may hold no "#" and no zone; give the zone as timezone`);
  return cronSpecOf([...new Set(cron)], timezone);
}

export function timingOf({ structuredCalendar, interval, timezoneName }: Spec): Timing {
  const calendars = structuredCalendar ?? [];
  const comment = calendars[0]?.comment;
  if (comment?.startsWith(MOMENT)) return { at: comment.slice(MOMENT.length) };
  const cron = [...new Set(calendars.map((calendar) => lineOf(calendar, calendars)))];
  const everyMs = interval?.map((each) => optionalTsToMs(each.interval) ?? 0).find((ms) => ms < MOMENT_INTERVAL_MS);
  return cron.length > 0 ? { cron, timezone: timezoneName || undefined, everyMs } : { everyMs };
}

/** The second at which a timer fires. */
export function momentOf({ at }: Timing): number | undefined {
  return at === undefined ? undefined : Math.ceil(Date.parse(at) / 1000) * 1000;
}

/** Temporal keeps only sets of numbers, so an expression's text is the comment of each of its calendars. */
function cronSpecOf(lines: readonly string[], timezone: string | undefined): Spec {
  const changes = timezone === undefined ? [] : changesIn(timezone);
  // The interval of `@every` is left to Temporal.
  const cronString = lines.filter((line) => /^\s*@every\s/.test(line));
  const fired = lines
    .filter((line) => !cronString.includes(line))
    .map((line) => {
      const cron = readCron(line);
      if (typeof cron === 'string') return refuse('bad-request', `the cron expression "${line}" ${cron}`);
      return { comment: line.trim(), ...firingTimesOf(cron, changes) };
    });
  const structuredCalendar = fired.flatMap(({ calendars, comment }) =>
    calendars.map((calendar) => ({ ...storedCalendarOf(calendar), comment })),
  );
  const moments = fired.flatMap((each) => each.moments);
  return { cronString, structuredCalendar, timezoneName: timezone, ...(moments.length > 0 && momentsSpecOf(moments)) };
}

/**
 * A calendar cannot tell the two comings of a repeated time apart, and an interval from 1970 can. The schedule ends before
 * the shortest of them comes round again, which is over fifty years from now.
 */
function momentsSpecOf(moments: readonly number[]): Spec {
  const end = 2 * moments.reduce((first, moment) => Math.min(first, moment)) - 1000;
  const listed = [...new Set(moments)].filter((moment) => moment <= end);
  if (listed.length <= MAX_MOMENTS)
    return { interval: listed.map((moment) => ({ interval: msToTs(moment) })), endTime: msToTs(end) };
  return refuse(
    'bad-request',
    'the cron expression fires too often in an hour in which the clocks of its zone change: Temporal cannot be made to ' +
      'fire each of those times once. Choose another hour, or UTC, or use every',
  );
}

function changesIn(timezone: string): readonly ClockChange[] {
  try {
    return clockChangesOf(timezone);
  } catch {
    return refuse('bad-request', `"${timezone}" is not a time zone that this host knows, such as Europe/Oslo`);
  }
}

function storedCalendarOf(calendar: Calendar): StoredCalendar {
  const ranges = Object.fromEntries(PARTS.map((part) => [part, rangesOf(calendar[part])]));
  return calendar.year.length === allOf('year').length ? { ...ranges, year: [] } : ranges;
}

function rangesOf(values: readonly number[]): Range[] {
  const ranges: { start: number; end: number; step: number }[] = [];
  for (const value of values) {
    const last = ranges.at(-1);
    if (last?.end === value - 1) last.end = value;
    else ranges.push({ start: value, end: value, step: 1 });
  }
  return ranges;
}

/** One calendar alone needs both of its days to match, whatever its comment would mean to Unix cron. */
function lineOf(calendar: StoredCalendar, all: readonly StoredCalendar[]): string {
  const { comment } = calendar;
  if (comment && all.filter((each) => each.comment === comment).length > 1) return comment;
  return fromTemporalCron(comment || cronOf(calendar));
}

function cronOfMoment(at: string): string {
  const time = new Date(momentOf({ at })!);
  if (Number.isNaN(time.getTime())) refuse('bad-request', `"${at}" is not a moment such as 2030-01-31T09:30:00Z`);
  const [year, month, day, hour, minute, second] = time.toISOString().split(/\D/).map(Number);
  return `${second} ${minute} ${hour} ${day} ${month} * ${year} # ${MOMENT}${time.toISOString()}`;
}

/** For a calendar that another tool wrote. */
function cronOf({ second, minute, hour, dayOfMonth, month, dayOfWeek, year }: StoredCalendar): string {
  const fields = [second, minute, hour, dayOfMonth, month, dayOfWeek, year].map((ranges) =>
    (ranges ?? []).map(({ start, end, step }) => ((end ?? 0) > (start ?? 0) ? `${start}-${end}/${step || 1}` : start)),
  );
  return fields.map((field) => field.join().replace(/\/1\b/g, '') || '*').join(' ');
}

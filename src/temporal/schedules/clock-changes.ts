/*
 * Makes a cron expression fire once for each of its times on the days when a zone's clocks change. Left to itself, Temporal
 *
 * - never fires at a time that the clocks skip, and may fire twice at one that they repeat;
 * - in a zone at or east of UTC, fires a time of the hour before the repeated one again an hour later;
 * - takes a day whose midnight is skipped for the weekday before.
 *
 * So those hours are taken out of the calendars, and their times are listed as moments. On all other days Temporal goes on
 * reading the zone's rules itself, so a change of law that this host does not know of affects the days of change alone.
 */
import { remember } from '../../common/memo.ts';
import { allOf, type Calendar, type Cron, hasDate } from './cron.ts';

const HOUR = 3_600_000;
const DAY = 24 * HOUR;
/** No zone changes its clocks twice in this time. */
const SCAN_STEP = 6 * DAY;
const LAST_YEAR = allOf('year').at(-1)!;

/** Offsets are from UTC. All three are in milliseconds. */
export interface ClockChange {
  readonly at: number;
  readonly before: number;
  readonly after: number;
}

export interface FiringTimes {
  readonly calendars: readonly Calendar[];
  /** Milliseconds since 1970. */
  readonly moments: readonly number[];
}

/** A date that is taken out of the calendars. */
interface ChangeDay {
  readonly date: Date;
  readonly change: ClockChange;
  /** The hours whose times become moments. */
  readonly hours: readonly number[];
}

const changesByZone = new Map<string, readonly ClockChange[]>();

/** From this year on. Throws a `RangeError` for a zone that is not known. */
export function clockChangesOf(zone: string): readonly ClockChange[] {
  return remember(changesByZone, zone, () => findChanges(offsetReader(zone)));
}

/** A skipped time fires as long after the change as it would have without it, and a repeated one at its first coming. */
export function firingTimesOf(cron: Cron, changes: readonly ClockChange[]): FiringTimes {
  const [times] = cron.calendars;
  const days = changes.flatMap((change) => changeDaysOf(cron, change));
  const firing = days.filter(({ date }) => firesOn(cron, date));
  const moments = firing.flatMap(({ date, change: { at, before, after }, hours }) => {
    const offsets = times.minute.flatMap((minute) => times.second.map((second) => (minute * 60 + second) * 1000));
    const wallTimes = hours.flatMap((hour) => offsets.map((offset) => date.getTime() + hour * HOUR + offset));
    return wallTimes.map((wall) => wall - (wall < at + Math.max(before, after) ? before : after));
  });
  const otherHours = firing.map(({ date, hours }) => ({
    ...times,
    hour: without(times.hour, hours),
    dayOfMonth: [date.getUTCDate()],
    month: [date.getUTCMonth() + 1],
    dayOfWeek: allOf('dayOfWeek'),
    year: [date.getUTCFullYear()],
  }));
  const otherDays = cron.calendars.flatMap((calendar) => withoutDays(calendar, days));
  return { calendars: [...otherDays, ...joinedByYear(otherHours)], moments };
}

function changeDaysOf(cron: Cron, change: ClockChange): ChangeDay[] {
  const { at, before, after } = change;
  const [from, to] = [at + Math.min(before, after), at + Math.max(before, after)];
  const first = Math.floor(from / HOUR);
  const last = Math.ceil(to / HOUR) - 1;
  const firesIn = (hour: number): boolean => cron.calendars[0].hour.includes(hour % 24);
  // An expression that fires all through the change loses no run of the day by going on with the clock.
  const followsClock =
    cron.calendars[0].hour.length === 24 ||
    (cron.isPeriodic && firesIn(first) && (firesIn(first - 1) || firesIn(last + 1)));
  const earliest = after < before && after >= 0 ? first - 1 : first;
  const listed = followsClock ? [] : range(earliest, last).filter(firesIn);
  const hasWrongWeekday =
    after > before && from % DAY === 0 && cron.calendars.some(({ dayOfWeek }) => dayOfWeek.length < 7);

  return range(Math.floor(earliest / 24), Math.floor(last / 24)).flatMap((day) => {
    const date = new Date(day * DAY);
    const hours = listed.filter((hour) => Math.floor(hour / 24) === day).map((hour) => hour % 24);
    return hasWrongWeekday || (hours.length > 0 && firesOn(cron, date)) ? [{ date, change, hours }] : [];
  });
}

function firesOn({ calendars }: Cron, date: Date): boolean {
  return calendars.some((calendar) => hasDate(calendar, date));
}

/** The first of these has the months without such a day. It is there even if there are none, to carry the expression's text. */
function withoutDays(calendar: Calendar, days: readonly ChangeDay[]): Calendar[] {
  const months = calendar.month.filter((month) => days.some(({ date }) => date.getUTCMonth() + 1 === month));
  const rest = months.flatMap((month) =>
    calendar.year.map((year) => {
      const taken = days.filter(({ date }) => date.getUTCFullYear() === year && date.getUTCMonth() + 1 === month);
      const dates = taken.map(({ date }) => date.getUTCDate());
      return { ...calendar, dayOfMonth: without(calendar.dayOfMonth, dates), month: [month], year: [year] };
    }),
  );
  return [{ ...calendar, month: without(calendar.month, months) }, ...joinedByYear(rest)];
}

/** Makes one calendar of those that differ only in their years, and leaves out those that match nothing. */
function joinedByYear(calendars: readonly Calendar[]): Calendar[] {
  const joined = new Map<string, Calendar>();
  for (const calendar of calendars) {
    const { hour, dayOfMonth, month, year } = calendar;
    if (hour.length === 0 || dayOfMonth.length === 0) continue;
    const key = JSON.stringify([hour, dayOfMonth, month]);
    joined.set(key, { ...calendar, year: [...(joined.get(key)?.year ?? []), ...year] });
  }
  return [...joined.values()];
}

function findChanges(offsetAt: (time: number) => number): ClockChange[] {
  const changes: ClockChange[] = [];
  let time = Date.UTC(new Date().getUTCFullYear());
  for (let before = offsetAt(time); time < Date.UTC(LAST_YEAR + 1); time += SCAN_STEP) {
    const after = offsetAt(time + SCAN_STEP);
    if (after === before) continue;
    let [early, at] = [time, time + SCAN_STEP];
    while (at - early > 60_000) {
      const middle = early + Math.floor((at - early) / 120_000) * 60_000;
      if (offsetAt(middle) === before) early = middle;
      else at = middle;
    }
    changes.push({ at, before, after });
    before = after;
  }
  return changes;
}

function offsetReader(timeZone: string): (time: number) => number {
  const format = new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset', year: 'numeric' });
  return (time) => {
    const [, sign = '+', hours = 0, minutes = 0] = /GMT([+-])(\d\d):(\d\d)/.exec(format.format(time)) ?? [];
    return (sign === '+' ? 1 : -1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
  };
}

function range(first: number, last: number): number[] {
  return Array.from({ length: last - first + 1 }, (_, index) => first + index);
}

function without(values: readonly number[], taken: readonly number[]): number[] {
  return values.filter((value) => !taken.includes(value));
}

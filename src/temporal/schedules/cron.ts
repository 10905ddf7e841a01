// Cron expressions, read as Unix cron reads them. Temporal's own reading differs, so it is given sets of numbers.

/** The times that match in every part. */
export type Calendar = Readonly<Record<Part, readonly number[]>>;

export interface Cron {
  /** It fires at the times of any of these, which have the same hours, minutes and seconds. */
  readonly calendars: readonly [Calendar, ...Calendar[]];
  /** Its minutes are written as `*` or `*` with a step. */
  readonly isPeriodic: boolean;
}

export const PARTS = ['second', 'minute', 'hour', 'dayOfMonth', 'month', 'dayOfWeek', 'year'] as const;
export type Part = (typeof PARTS)[number];

interface Field {
  readonly name: string;
  readonly least: number;
  readonly most: number;
  /** The names of its values from `least` on, and the shortest start of one that is understood. */
  readonly words?: { readonly all: readonly string[]; readonly shortest: number };
}

const MONTHS = 'january february march april may june july august september october november december'.split(' ');
const WEEKDAYS = 'sunday monday tuesday wednesday thursday friday saturday'.split(' ');

const NAMED = new Map([
  ['@yearly', '0 0 1 1 *'],
  ['@annually', '0 0 1 1 *'],
  ['@monthly', '0 0 1 * *'],
  ['@weekly', '0 0 * * 0'],
  ['@daily', '0 0 * * *'],
  ['@midnight', '0 0 * * *'],
  ['@hourly', '0 * * * *'],
]);

const FIELDS: Readonly<Record<Part, Field>> = {
  second: { name: 'second', least: 0, most: 59 },
  minute: { name: 'minute', least: 0, most: 59 },
  hour: { name: 'hour', least: 0, most: 23 },
  dayOfMonth: { name: 'day of the month', least: 1, most: 31 },
  month: { name: 'month', least: 1, most: 12, words: { all: MONTHS, shortest: 3 } },
  dayOfWeek: { name: 'day of the week', least: 0, most: 7, words: { all: WEEKDAYS, shortest: 2 } },
  year: { name: 'year', least: 2000, most: 2100 },
};

const RANGE = /^(?:\*|(\w+)(?:-(\w+))?)(?:\/(0*[1-9]\d*))?$/;

/** Before the day of the week, it says that the day of the month must match too. */
const BOTH = '+';

/** `L` is a month's last day, and `L-2` is two days before that. Every month has a day that is 27 before its last. */
const LAST_DAY = /^L(?:-(1?\d|2[0-7]))?$/i;

/** What the expression means, or what is wrong with it. */
export function readCron(line: string): Cron | string {
  const written = (NAMED.get(line.trim()) ?? line).trim().split(/\s+/);
  if (written.length < 5 || written.length > PARTS.length) {
    return `must have five fields (minute, hour, day, month, weekday), or be one of ${[...NAMED.keys()].join(', ')}`;
  }
  if (written.length === 6 && !/^\d{4}/.test(written[5]!)) {
    const meant = written[0] === '0' ? written.slice(1) : [...written, '*'];
    return `has six fields, so it could start with seconds or end with a year; for seconds, write "${meant.join(' ').replaceAll('?', '*')}"`;
  }

  const texts = textsOf(written);
  const isEitherDay = namesBothDays(texts);
  const values: Partial<Record<Part, number[]>> = {};
  for (const part of PARTS) {
    const isMarked = part === 'dayOfWeek' && texts[part].startsWith(BOTH);
    values[part] = valuesOf(texts[part].slice(isMarked ? BOTH.length : 0), part);
    if (values[part]) continue;
    const { name, least, most } = FIELDS[part];
    const takes = `${least} to ${most}, *, ${part === 'dayOfMonth' ? 'L, L-1 to L-27, ' : ''}`;
    return `has ${texts[part]} for the ${name}, which takes ${takes}and rising ranges, steps and lists`;
  }

  const calendar = values as Calendar;
  const byDate = withLastDays(
    isEitherDay ? { ...calendar, dayOfWeek: allOf('dayOfWeek') } : calendar,
    texts.dayOfMonth,
  );
  const calendars = isEitherDay ? [...byDate, { ...calendar, dayOfMonth: allOf('dayOfMonth') }] : byDate;
  return calendars.some((each) => hasAnyDate(each))
    ? { calendars: calendars as [Calendar, ...Calendar[]], isPeriodic: texts.minute.startsWith('*') }
    : 'names a date that never comes';
}

/** Adds the days that `text` counts from a month's end. Temporal has no such days, so each length of month gets a calendar. */
function withLastDays(calendar: Calendar, text: string): Calendar[] {
  const offsets = text.split(',').flatMap((range) => (LAST_DAY.test(range) ? Number(range.slice(2)) : []));
  if (offsets.length === 0) return [calendar];
  return [31, 30, 29, 28].flatMap((length) => {
    const hasLength = (year: number, month: number): boolean =>
      new Date(Date.UTC(year, month, 0)).getUTCDate() === length;
    const month = calendar.month.filter((each) => calendar.year.some((year) => hasLength(year, each)));
    const year = calendar.year.filter((each) => month.some((one) => hasLength(each, one)));
    const days = new Set([...calendar.dayOfMonth, ...offsets.map((offset) => length - offset)]);
    return month.length === 0 ? [] : { ...calendar, dayOfMonth: [...days].sort((a, b) => a - b), month, year };
  });
}

/** Writes an expression that Temporal has read by its own rules so that `readCron` gives it the same meaning. */
export function fromTemporalCron(line: string): string {
  const written = line.trim().split(/\s+/);
  if (written.length < 5) return line;
  if (namesBothDays(textsOf(written))) {
    const weekday = written.length === PARTS.length ? 5 : 4;
    written[weekday] = BOTH + written[weekday]!;
  }
  if (written.length !== 6 || /^\d{4}/.test(written[5]!)) return written.join(' ');
  return (written[5] === '*' ? written.slice(0, 5) : ['0', ...written]).join(' ');
}

export function allOf(part: Part): number[] {
  return valuesOf('*', part)!;
}

/** `date` is read in UTC. */
export function hasDate({ year, month, dayOfMonth, dayOfWeek }: Calendar, date: Date): boolean {
  return (
    year.includes(date.getUTCFullYear()) &&
    month.includes(date.getUTCMonth() + 1) &&
    dayOfMonth.includes(date.getUTCDate()) &&
    dayOfWeek.includes(date.getUTCDay())
  );
}

function textsOf(written: readonly string[]): Record<Part, string> {
  const texts = written.length === PARTS.length ? written : ['0', ...written];
  return Object.fromEntries(PARTS.map((part, index) => [part, texts[index] ?? '*'])) as Record<Part, string>;
}

function namesBothDays({ dayOfMonth, dayOfWeek }: Record<Part, string>): boolean {
  return !dayOfMonth.startsWith('*') && !dayOfWeek.startsWith('*') && !dayOfWeek.startsWith(BOTH);
}

/** Whether its last day is over in every zone. */
export function hasPassed(line: string): boolean {
  const cron = readCron(line);
  return typeof cron !== 'string' && !cron.calendars.some((each) => hasAnyDate(each, Date.now() - 36 * 3_600_000));
}

function hasAnyDate(calendar: Calendar, since = 0): boolean {
  const comes = (year: number, month: number, day: number): boolean => {
    const date = new Date(Date.UTC(year, month - 1, day));
    return date.getTime() >= since && date.getUTCDate() === day && hasDate(calendar, date);
  };
  const { year: years, month: months, dayOfMonth: days } = calendar;
  return years.some((year) => months.some((month) => days.some((day) => comes(year, month, day))));
}

/** In rising order. Sunday may be written as 0 or 7, and is given as 0. Days from a month's end are left out. */
function valuesOf(text: string, part: Part): number[] | undefined {
  const field = FIELDS[part];
  const isWeekday = part === 'dayOfWeek';
  const values = new Set<number>();
  for (const range of text.split(',')) {
    if (part === 'dayOfMonth' && LAST_DAY.test(range)) continue;
    const [whole, from, to, step] = RANGE.exec(range) ?? [];
    const first = from === undefined ? field.least : numberOf(from, field);
    const end = to !== undefined ? numberOf(to, field) : from === undefined || step ? field.most : first;
    const last = isWeekday && end === 0 && first > 0 ? 7 : end;
    if (!whole || !(field.least <= first && first <= last && last <= field.most)) return undefined;
    for (let value = first; value <= last; value += Number(step ?? 1)) values.add(isWeekday ? value % 7 : value);
  }
  return [...values].sort((a, b) => a - b);
}

function numberOf(text: string, { least, words }: Field): number {
  if (/^\d+$/.test(text)) return Number(text);
  const index = words?.all.findIndex((word) => text.length >= words.shortest && word.startsWith(text.toLowerCase()));
  return index === undefined || index < 0 ? NaN : least + index;
}

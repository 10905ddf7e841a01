// Cron as Temporal reads it. Temporal takes a date that never comes, and is not there to be asked when files are checked.

interface Field {
  readonly name: string;
  readonly least: number;
  readonly most: number;
  /** The names of its values from `least` on, and the shortest start of one that is understood. */
  readonly words?: { readonly all: readonly string[]; readonly shortest: number };
}

const MONTHS = 'january february march april may june july august september october november december'.split(' ');
const WEEKDAYS = 'sunday monday tuesday wednesday thursday friday saturday'.split(' ');
const NAMED = ['@yearly', '@annually', '@monthly', '@weekly', '@daily', '@midnight', '@hourly'];

const FIELDS: readonly Field[] = [
  { name: 'second', least: 0, most: 59 },
  { name: 'minute', least: 0, most: 59 },
  { name: 'hour', least: 0, most: 23 },
  { name: 'day of the month', least: 1, most: 31 },
  { name: 'month', least: 1, most: 12, words: { all: MONTHS, shortest: 3 } },
  { name: 'day of the week', least: 0, most: 7, words: { all: WEEKDAYS, shortest: 2 } },
  { name: 'year', least: 2000, most: 2100 },
];

const RANGE = /^(?:\*|(\w+)(?:-(\w+))?)(?:\/(0*[1-9]\d*))?$/;

/** What is wrong with an expression, if anything. The interval of `@every` is left to Temporal. */
export function cronFault(line: string): string | undefined {
  const written = line.trim().split(/\s+/);
  if (written[0] === '@every' || NAMED.includes(line.trim())) return undefined;
  if (written.length < 5 || written.length > FIELDS.length) {
    return `must have five fields (minute, hour, day, month, weekday), or be one of ${NAMED.join(', ')}`;
  }
  const texts = written.length === FIELDS.length ? written : ['0', ...written];
  const sets = FIELDS.map((field, index) => valuesOf(texts[index] ?? '*', field));
  const unread = sets.indexOf(undefined);
  if (unread >= 0) {
    const { name, least, most } = FIELDS[unread]!;
    return `has ${texts[unread]} for the ${name}, which takes ${least} to ${most}, *, and rising ranges, steps and lists`;
  }
  const [days, months, weekdays, years] = sets.slice(3) as [number[], number[], number[], number[]];
  const comes = (year: number, month: number, day: number): boolean => {
    const date = new Date(Date.UTC(year, month - 1, day));
    return date.getUTCDate() === day && weekdays.some((weekday) => weekday % 7 === date.getUTCDay());
  };
  const fires = years.some((year) => months.some((month) => days.some((day) => comes(year, month, day))));
  return fires ? undefined : 'names a date that never comes';
}

function valuesOf(text: string, field: Field): number[] | undefined {
  const values = new Set<number>();
  for (const part of text.split(',')) {
    const [whole, from, to, step] = RANGE.exec(part) ?? [];
    const first = from === undefined ? field.least : numberOf(from, field);
    const last = to !== undefined ? numberOf(to, field) : from === undefined || step ? field.most : first;
    if (!whole || !(field.least <= first && first <= last && last <= field.most)) return undefined;
    for (let value = first; value <= last; value += Number(step ?? 1)) values.add(value);
  }
  return [...values];
}

function numberOf(text: string, { least, words }: Field): number {
  if (/^\d+$/.test(text)) return Number(text);
  const index = words?.all.findIndex((word) => text.length >= words.shortest && word.startsWith(text.toLowerCase()));
  return index === undefined || index < 0 ? NaN : least + index;
}

// Reads and orders the cursors of polled items.

/** ISO 8601, or the date of a mail, an RSS item or an HTTP header. */
const MOMENT = /^(?:\d{4}-\d\d-\d\d[T ]|(?:[A-Za-z]{3}, )?\d\d? [A-Za-z]{3} \d{4} )\d\d:/;
const DAY = /^\d{4}-\d\d-\d\d$/;
const ZONE = /(?:[A-Za-z)]|[+-]\d\d(?::?\d\d)?)$/;
const NUMBER = /^-?\d+(?:\.\d+)?$/;

/** The first and the last time that many languages have, which stand for none. */
const NO_TIME = /^(?:0001-01-01|9999-12-31)/;

/** Further ahead than two clocks differ. A position in the future would hide the items that come before it. */
const AHEAD_MS = 2000;

export type Cursor = string | number | bigint;

/** A cursor by what it means. Only positions of one kind can be compared. */
export interface Position {
  readonly cursor: Cursor;
  readonly kind: 'time' | 'number' | 'text';
  readonly rank: Cursor;
}

/**
 * Undefined for what gives an item no place: nothing, a time that does not exist, or a zero, which is how a missing
 * number reads. A time with no zone is UTC on every host.
 */
export function positionOf(cursor: unknown): Position | undefined {
  if (typeof cursor === 'number' || typeof cursor === 'bigint')
    return cursor ? { cursor, kind: 'number', rank: cursor } : undefined;
  if (typeof cursor !== 'string' || cursor === '') return undefined;
  if (NUMBER.test(cursor)) {
    const rank = cursor.includes('.') ? Number(cursor) : BigInt(cursor);
    return rank ? { cursor, kind: 'number', rank } : undefined;
  }
  const isDay = DAY.test(cursor);
  if (!isDay && !MOMENT.test(cursor)) return { cursor, kind: 'text', rank: cursor };
  const rank = Date.parse(isDay || ZONE.test(cursor) ? cursor : `${cursor}Z`);
  return rank && !NO_TIME.test(cursor) ? { cursor, kind: 'time', rank } : undefined;
}

export function compare({ rank: one }: Position, { rank: other }: Position): number {
  return one < other ? -1 : one > other ? 1 : 0;
}

/**
 * Where a poll stands after a listing. One odd item must not put it where no later item can pass it, so it goes by the
 * poll's kind of cursor, and not by a time in the future.
 */
export function highestOf(listed: readonly Position[], before: Position | undefined): Position | undefined {
  const all = before ? [before, ...listed] : listed;
  const kind = kindOf(all, before);
  const fitting = all.filter((each) => each.kind === kind);
  const latest = Date.now() + AHEAD_MS;
  const near = fitting.filter((each) => kind !== 'time' || Number(each.rank) <= latest);
  // Some lists, such as a calendar, lie ahead as a whole.
  const isAhead = before?.kind === 'time' ? !near.includes(before) : near.length === 0 && fitting.length > 1;
  return (isAhead ? fitting : near).reduce<Position | undefined>(
    (highest, each) => (highest && compare(each, highest) <= 0 ? highest : each),
    undefined,
  );
}

/** The kind with the most values. A poll changes only from text to numbers, and from either to times. */
function kindOf(all: readonly Position[], before: Position | undefined): Position['kind'] | undefined {
  const count = (kind: Position['kind'], pattern = /(?:)/): number =>
    new Set(all.flatMap((each) => (each.kind === kind && pattern.test(String(each.cursor)) ? each.cursor : []))).size;
  const [times, numbers] = [count('time'), count('number')];
  if (before?.kind === 'time' || times > (before?.kind === 'number' ? numbers : Math.max(numbers - 1, 0)))
    return 'time';
  // Words such as "unknown" do not outvote numbers, and one of them alone is not yet a cursor.
  const texts = count('text', /\d/);
  if (before?.kind === 'number' || numbers > texts) return 'number';
  return before || texts > 0 || count('text') > 1 ? 'text' : undefined;
}

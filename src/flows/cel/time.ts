// Timestamps and durations, exact to the nanosecond. Nothing here reads the host's own time zone.
import { cached } from '../../common/memo.ts';

const MILLISECOND = 1_000_000n;
export const SECOND = 1000n * MILLISECOND;
const DAY_MS = 86_400_000;

/** The start of the year 1, and of the year 10000. */
const [FIRST, END] = [-62_135_596_800n * SECOND, 253_402_300_800n * SECOND];

export const UNITS = {
  h: 3600n * SECOND,
  m: 60n * SECOND,
  s: SECOND,
  ms: MILLISECOND,
  us: 1000n,
  '\u00b5s': 1000n,
  '\u03bcs': 1000n,
  ns: 1n,
};

const RFC_3339 = /^(\d{4})-(\d\d)-(\d\d)T([01]\d|2[0-3]):([0-5]\d):([0-5]\d)(?:\.(\d+))?(Z|[+-]\d\d:\d\d)$/i;
const OFFSET = /^(?:GMT)?(?:([+-]?)([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?)?$/;
const DURATION_PART = /(?=\.?\d)(\d{0,30})(?:\.(\d*))?([hm]|[mnu\u00b5\u03bc]?s)(?![a-z])/y;

const MAX_ZONES = 1000;
const formatIn = cached(MAX_ZONES, (timeZone: string) => {
  return new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' });
});

export class Timestamp {
  readonly kind = 'timestamp';
  /** Since 1970. */
  readonly nanos: bigint;

  constructor(nanos: bigint) {
    if (nanos < FIRST || nanos >= END) throw new Error('a timestamp must lie in the years 1 to 9999');
    this.nanos = nanos;
  }

  /** The whole units since 1970, rounded down. */
  count(unit: bigint): bigint {
    return (this.nanos < 0 ? this.nanos - unit + 1n : this.nanos) / unit;
  }

  /** The wall clock of an IANA zone or of an offset such as `+05:30`, as a date in UTC. */
  wallClock(zone?: string): Date {
    const ms = Number(this.count(MILLISECOND));
    return new Date(zone === undefined ? ms : ms + offsetMsAt(zone, ms));
  }

  /** With 0, 3, 6 or 9 digits of a second. */
  toString(): string {
    const fraction = fractionOf(this.nanos - FIRST).replace(/(?:000)+$/, '');
    return `${this.wallClock().toISOString().slice(0, 19)}${fraction}Z`;
  }
}

export class Duration {
  readonly kind = 'duration';
  readonly nanos: bigint;

  constructor(nanos: bigint) {
    if (nanos !== BigInt.asIntN(64, nanos)) throw new Error('a duration may be about 292 years at most');
    this.nanos = nanos;
  }

  toString(): string {
    const length = this.nanos < 0 ? -this.nanos : this.nanos;
    return `${this.nanos < 0 ? '-' : ''}${length / SECOND}${fractionOf(length).replace(/0+$/, '')}s`;
  }
}

/** Each reads a date whose UTC fields are those of the wall clock. */
export const DATE_PARTS: Readonly<Record<string, (date: Date) => number>> = {
  getFullYear: (date) => date.getUTCFullYear(),
  getMonth: (date) => date.getUTCMonth(),
  getDate: (date) => date.getUTCDate(),
  getDayOfMonth: (date) => date.getUTCDate() - 1,
  getDayOfWeek: (date) => date.getUTCDay(),
  getDayOfYear: (date) => Math.round((date.getTime() - new Date(date).setUTCMonth(0, 1)) / DAY_MS),
  getHours: (date) => date.getUTCHours(),
  getMinutes: (date) => date.getUTCMinutes(),
  getSeconds: (date) => date.getUTCSeconds(),
  getMilliseconds: (date) => date.getUTCMilliseconds(),
};

export function parseTimestamp(text: string): Timestamp {
  const [, year, month, day, hours, minutes, seconds, fraction = '', zone] = RFC_3339.exec(text) ?? [];
  const offsetMs = zone === undefined ? undefined : zone.length === 1 ? 0 : offsetMsOf(zone);
  if (offsetMs === undefined) throw new Error('timestamp() needs a time with its zone, such as 2030-01-31T09:00:00Z');
  const date = new Date(0);
  date.setUTCFullYear(Number(year), Number(month) - 1, Number(day));
  if (date.getUTCMonth() !== Number(month) - 1) throw new Error('timestamp() needs a date that the calendar has');
  const ms = date.getTime() + millisecondsOf(hours, minutes, seconds) - offsetMs;
  return new Timestamp(BigInt(ms) * MILLISECOND + nanosIn(fraction, SECOND));
}

export function parseDuration(text: string): Duration {
  if (/^[+-]?0$/.test(text)) return new Duration(0n);
  let nanos = 0n;
  DURATION_PART.lastIndex = Number(text.startsWith('-') || text.startsWith('+'));
  do {
    const [, whole, fraction = '', name] = DURATION_PART.exec(text) ?? [];
    if (name === undefined) throw new Error('duration() needs numbers with h, m, s, ms, us or ns, such as 1h30m');
    const unit = UNITS[name as keyof typeof UNITS];
    nanos += BigInt(whole!) * unit + nanosIn(fraction, unit);
  } while (DURATION_PART.lastIndex < text.length);
  return new Duration(text.startsWith('-') ? -nanos : nanos);
}

/** A zone's offset at a moment, such as `GMT+05:30`. */
export function offsetIn(timeZone: string, ms: number): string {
  const parts = formatIn(timeZone).formatToParts(ms);
  return parts.find(({ type }) => type === 'timeZoneName')!.value;
}

function offsetMsAt(zone: string, ms: number): number {
  const written = offsetMsOf(zone);
  if (written !== undefined) return written;
  // Some versions of Node take an offset such as +0530 for a zone, and some do not.
  if (!/^[a-z]/i.test(zone)) throw new Error('a time zone is a name such as Europe/Oslo, or an offset such as +05:30');
  return offsetMsOf(offsetIn(zone, ms))!;
}

function offsetMsOf(text: string): number | undefined {
  const [offset, sign, hours, minutes, seconds] = OFFSET.exec(text) ?? [];
  return offset === undefined ? undefined : (sign === '-' ? -1 : 1) * millisecondsOf(hours, minutes, seconds);
}

export function millisecondsOf(hours = '0', minutes = '0', seconds = '0'): number {
  return (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds)) * 1000;
}

/** The digits after a point, in a unit. What is below a nanosecond is dropped. */
function nanosIn(fraction: string, unit: bigint): bigint {
  return fraction === '' ? 0n : (BigInt(fraction.slice(0, 18).padEnd(18, '0')) * unit) / 10n ** 18n;
}

function fractionOf(nanos: bigint): string {
  const rest = nanos % SECOND;
  return rest === 0n ? '' : `.${String(rest).padStart(9, '0')}`;
}

// The library reads a date's parts through the host's own time zone, so two hosts could disagree. These do not.

const DAY_MS = 86_400_000;
const OFFSET = /^(?:GMT)?(?:([+-]?)(\d\d):(\d\d)(?::(\d\d))?)?$/;
const RFC_3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)$/i;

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
};

/** The wall clock of an IANA zone or of an offset such as `+05:30`, as a date in UTC. */
export function wallClock(date: Date, zone: string): Date {
  const [, sign, hours = 0, minutes = 0, seconds = 0] = OFFSET.exec(zone) ?? OFFSET.exec(offsetIn(zone, date)) ?? [];
  const offsetMs = (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds)) * 1000;
  return new Date(date.getTime() + (sign === '-' ? -offsetMs : offsetMs));
}

export function parseTimestamp(text: string): Date {
  const date = new Date(text);
  if (RFC_3339.test(text) && !Number.isNaN(date.getTime())) return date;
  throw new Error('timestamp() needs a time with its zone, such as 2030-01-31T09:00:00Z');
}

export function formatTimestamp(date: Date): string {
  return date.toISOString().replace('.000Z', 'Z');
}

function offsetIn(timeZone: string, date: Date): string {
  const parts = new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' }).formatToParts(date);
  return parts.find(({ type }) => type === 'timeZoneName')?.value ?? '';
}

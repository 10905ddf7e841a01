import type { ScheduleDescription } from '@temporalio/client';
import { msToTs, optionalTsToMs } from '@temporalio/common/time';
import { refuse } from '../temporal-requests.ts';
import { cronFault } from './cron.ts';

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
type Calendar = NonNullable<Spec['structuredCalendar']>[number];

const MOMENT = 'at ';

/** Temporal keeps a cron expression only as sets of numbers, so its text rides along as the calendar's comment. */
export function specOf({ cron = [], timezone, everyMs, at }: Timing): Spec {
  const given = [cron.length > 0, everyMs !== undefined, at !== undefined].filter(Boolean).length;
  if (given !== 1) refuse('bad-request', 'a schedule takes exactly one of cron, every and at');
  if (timezone !== undefined && cron.length === 0) refuse('bad-request', 'a timezone applies only to cron');
  if (everyMs !== undefined && (everyMs < 1000 || everyMs % 1000 !== 0))
    refuse('bad-request', 'every must be a whole number of seconds, at least 1s');
  if (everyMs !== undefined) return { interval: [{ interval: msToTs(everyMs) }] };
  if (at !== undefined) return { cronString: [momentOf(at)] };
  const odd = cron.find((line) => /#|TZ=/.test(line));
  if (odd !== undefined)
    refuse('bad-request', `the cron expression "${odd}" may hold no "#" and no zone; give the zone as timezone`);
  for (const line of cron) {
    const fault = cronFault(line);
    if (fault) refuse('bad-request', `the cron expression "${line}" ${fault}`);
  }
  return { cronString: cron.map((line) => `${line} # ${line}`), timezoneName: timezone };
}

export function timingOf({ structuredCalendar, interval, timezoneName }: Spec): Timing {
  const lines = (structuredCalendar ?? []).map((calendar) => calendar.comment || cronOf(calendar));
  if (lines[0]?.startsWith(MOMENT)) return { at: lines[0].slice(MOMENT.length) };
  const everyMs = optionalTsToMs(interval?.[0]?.interval);
  return lines.length > 0 ? { cron: lines, timezone: timezoneName || undefined, everyMs } : { everyMs };
}

function momentOf(at: string): string {
  const time = new Date(Math.ceil(Date.parse(at) / 1000) * 1000);
  if (Number.isNaN(time.getTime())) refuse('bad-request', `"${at}" is not a moment such as 2030-01-31T09:30:00Z`);
  const [year, month, day, hour, minute, second] = time.toISOString().split(/\D/).map(Number);
  return `${second} ${minute} ${hour} ${day} ${month} * ${year} # ${MOMENT}${time.toISOString()}`;
}

/** For a calendar that another tool wrote. */
function cronOf({ second, minute, hour, dayOfMonth, month, dayOfWeek, year }: Calendar): string {
  const fields = [second, minute, hour, dayOfMonth, month, dayOfWeek, year].map((ranges) =>
    (ranges ?? []).map(({ start, end, step }) => ((end ?? 0) > (start ?? 0) ? `${start}-${end}/${step || 1}` : start)),
  );
  return fields.map((field) => field.join().replace(/\/1\b/g, '') || '*').join(' ');
}

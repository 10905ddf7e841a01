import { randomUUID } from 'node:crypto';
import { Connection } from '@temporalio/client';
import { msToTs, tsToMs } from '@temporalio/common/time';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { clockChangesOf } from '../../src/temporal/schedules/clock-changes.ts';
import { type Spec, specOf, timingOf } from '../../src/temporal/schedules/timing.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';

const DAY = 86_400_000;
let connection: Connection;

beforeAll(async () => {
  connection = await Connection.connect({ address: temporalAddress() });
});
afterAll(() => connection.close());

/** What Temporal makes of a spec: its times between each pair of moments, and the timing that is read back. */
async function ask(spec: Spec, ...spans: (readonly [number, number])[]) {
  const api = connection.workflowService;
  const id = { namespace: 'default', scheduleId: uniqueQueue() };
  const action = { startWorkflow: { workflowId: 'none', workflowType: { name: 'None' }, taskQueue: { name: 'none' } } };
  await api.createSchedule({ ...id, requestId: randomUUID(), schedule: { spec, action, state: { paused: true } } });
  const times = [];
  for (const [from, to] of spans) {
    const { startTime } = await api.listScheduleMatchingTimes({ ...id, startTime: msToTs(from), endTime: msToTs(to) });
    times.push(...startTime.map(tsToMs));
  }
  const { schedule } = await api.describeSchedule(id);
  await api.deleteSchedule(id);
  return { times, timing: timingOf(schedule!.spec!) };
}

const between = (from: string, to: string) => [Date.parse(from), Date.parse(to)] as const;
const inUtc = (time: number) => new Date(time).toISOString().slice(5, 16).replace('T', ' ');
const MARCH = between('2040-03-01', '2040-04-01');

test.for([
  ['0 8 13 * WED', [7, 13, 14, 21, 28]],
  ['0 8 1,2 * SAT-SUN', [1, 2, 3, 4, 10, 11, 17, 18, 24, 25, 31]],
  ['0 8 30 2,3 WED', [7, 14, 21, 28, 30]],
  ['0 8 1-7 * +WED', [7]],
  ['0 8 */2 * WED', [7, 21]],
  ['0 8 13 * *', [13]],
  ['0 8 L * *', [31]],
  ['0 8 15,l,L-2 * *', [15, 29, 31]],
  ['0 8 L 3 WED', [7, 14, 21, 28, 31]],
  ['0 8 L 3 +SAT', [31]],
  ['0 8 L * +WED', []],
  ['0 8 * * 7', [4, 11, 18, 25]],
] as const)('%s fires on the days %j of March 2040', async ([line, days]) => {
  const { times, timing } = await ask(specOf({ cron: [line] }), MARCH);
  expect(times).toEqual(days.map((day) => Date.UTC(2040, 2, day, 8)));
  expect(timing).toEqual({ cron: [line] });
});

test.for([
  ['0 8 1-7 * WED', '0 8 1-7 * +WED'],
  ['0 0 8 1-7 * WED 2040', '0 0 8 1-7 * +WED 2040'],
  ['0 0 9 * * *', '0 0 9 * *'],
  ['0 0 9 * * */2', '0 0 0 9 * * */2'],
])('%s, as the first release stored it, is shown as %s, which means the same', async ([line, shown]) => {
  const stored = await ask({ cronString: [`${line} # ${line}`] }, MARCH);
  expect(stored.timing).toEqual({ cron: [shown] });
  expect(stored.times).toHaveLength(1);
  expect(await ask(specOf(stored.timing), MARCH)).toEqual(stored);
});

test.for([
  [{ cron: ['0 0 9 * * *'] }, 'for seconds, write "0 9 * * *"'],
  [{ cron: ['0 0 0 L * ?'] }, 'for seconds, write "0 0 L * *"'],
  [{ cron: ['30 0 9 * * MON'] }, 'for seconds, write "30 0 9 * * MON *"'],
  [{ cron: ['0 8 30 2 +WED'] }, 'never comes'],
  [{ cron: ['0 8 L-28 * *'] }, 'L, L-1 to L-27'],
  [{ cron: ['0 8 20-L * *'] }, 'has 20-L for the day of the month'],
  [{ cron: ['0 8 * * 5L'] }, 'has 5L for the day of the week'],
  [{ cron: ['0 8 L 2 +MON 2040'] }, 'never comes'],
  [{ cron: ['* * 2 * * * *'], timezone: 'Europe/Oslo' }, 'in which the clocks of its zone change'],
  [{ cron: ['@daily'], timezone: 'Mars/Base' }, 'not a time zone'],
] as const)('%j is refused', ([timing, cause]) => {
  expect(() => specOf(timing)).toThrow(cause);
});

// In 2040 Europe's clocks change on 25 March and 28 October, New York's on 4 November, and Santiago's on 2 September.
test.for([
  ['30 2 * * *', 'Europe/Oslo', '03-24', '03-27', ['03-24 01:30', '03-25 01:30', '03-26 00:30']],
  ['30 2 * * *', 'Europe/Oslo', '10-27', '10-30', ['10-27 00:30', '10-28 00:30', '10-29 01:30']],
  ['30 1 * * *', 'America/New_York', '11-03', '11-06', ['11-03 05:30', '11-04 05:30', '11-05 06:30']],
  ['@daily', 'Europe/London', '10-27', '10-30', ['10-27 23:00', '10-29 00:00', '10-30 00:00']],
  ['0 9 * * SUN', 'America/Santiago', '09-01', '09-04', ['09-02 12:00']],
  ['0 9 * * SAT', 'America/Santiago', '09-01', '09-04', ['09-01 13:00']],
  ['0 30 1 4 11 * 2040', 'America/New_York', '01-01', '12-31', ['11-04 05:30']],
  ['*/30 0-1 * * *', 'America/New_York', '11-04T05:10Z', '11-05', ['11-04 05:30', '11-04 06:00', '11-04 06:30']],
] as const)('%s in %s fires once for each time from %s', async ([line, timezone, from, to, expected]) => {
  const { times, timing } = await ask(specOf({ cron: [line], timezone }), between(`2040-${from}`, `2040-${to}`));
  expect(times.map(inUtc)).toEqual(expected);
  expect(timing).toEqual({ cron: [line], timezone });
});

// Oslo's clocks skip 02:30 on 31 March 2041, and repeat it on 31 October 2038. 2100 is not a leap year.
test.for([
  ['30 2 L * *', 'Europe/Oslo', 2038, 2041, 0],
  ['0 0 L * *', 'Pacific/Kiritimati', 2039, 2040, 0],
  ['59 23 L-1 * *', 'America/Los_Angeles', 2039, 2040, 1],
  ['0 12 L * *', 'UTC', 2099, 2100, 0],
] as const)('%s in %s fires once in each month from %i to %i', async ([line, timezone, from, to, before]) => {
  const span = between(`${from}-01-15`, `${to}-12-15`);
  const { times, timing } = await ask(specOf({ cron: [line], timezone }), span);
  const dates = Array.from({ length: (to - from) * 12 + 11 }, (_, month) => Date.UTC(from, month + 1, -before));
  expect(times.map((time) => new Date(time).toLocaleDateString('sv', { timeZone: timezone }))).toEqual(
    dates.map((date) => new Date(date).toISOString().slice(0, 10)),
  );
  expect(timing).toEqual({ cron: [line], timezone });
});

test('the last day of February in one leap year is the 29th alone', async () => {
  const { times } = await ask(specOf({ cron: ['0 0 L FEB * 2040'] }), between('2039-01-01', '2045-01-01'));
  expect(times).toEqual([Date.UTC(2040, 1, 29)]);
});

test('a schedule for one year has no times after it', async () => {
  const spec = specOf({ cron: ['0 30 1 4 11 * 2040'], timezone: 'America/New_York' });
  expect((await ask(spec, between('2041-01-01', '2200-01-01'))).times).toEqual([]);
});

test('around any change of the clocks, each day has one run at its time, or just after a time that is skipped', async () => {
  const zones = ['Europe/Oslo', 'Europe/London', 'America/New_York', 'America/Santiago', 'America/Havana'];
  const odd = ['Australia/Lord_Howe', 'Pacific/Chatham', 'Asia/Beirut', 'Africa/Cairo', 'Antarctica/Troll'];
  const cases = fc.record({
    timezone: fc.constantFrom(...zones, ...odd),
    hour: fc.constantFrom(0, 1, 2, 3, 22, 23),
    minute: fc.constantFrom(0, 15, 30, 59),
    weekdays: fc.constantFrom('*', 'FRI-SUN', 'SUN'),
    first: fc.nat(60),
  });
  const property = fc.asyncProperty(cases, async ({ timezone, hour, minute, weekdays, first }) => {
    const wall = (time: number) => Date.parse(`${new Date(time).toLocaleString('sv', { timeZone: timezone })}Z`);
    const changes = clockChangesOf(timezone).slice(first, first + 2);
    const days = changes.flatMap(({ at }) => [-2, -1, 0, 1, 2].map((day) => (Math.floor(at / DAY) + day) * DAY));
    const wanted = days
      .filter(
        (day) => ({ 'FRI-SUN': [5, 6, 0], SUN: [0] })[weekdays as string]?.includes(new Date(day).getUTCDay()) ?? true,
      )
      .map((day) => {
        const time = day + (hour * 60 + minute) * 60_000;
        const [early, late] = [time - DAY, time + DAY].map((near) => time - (wall(near) - near));
        return [early, late].find((moment) => wall(moment) === time) ?? early;
      });
    const spec = specOf({ cron: [`${minute} ${hour} * * ${weekdays}`], timezone });
    const { times } = await ask(spec, ...changes.map(({ at }) => [at - DAY, at + DAY] as const));
    expect(times).toEqual(wanted.filter((time) => changes.some(({ at }) => at - DAY < time && time <= at + DAY)));
  });
  await fc.assert(property, { seed: 7, endOnFailure: true, numRuns: 15 });
});

import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import type { LeasedWork } from '../../../src/flows/leases/leases.ts';
import { pluginTrigger } from '../../../src/flows/triggers/plugin.ts';
import { type Checkpoint, entryOf, newEntriesIn } from '../../../src/flows/triggers/poll/checkpoint.ts';
import { pollTrigger } from '../../../src/flows/triggers/poll/poll.ts';
import type { Services } from '../../../src/flows/triggers/trigger.ts';
import { modelOf } from '../../../src/schema/model/model.ts';
import { compile } from '../support/compile.ts';

test.for([undefined, 'at'])('a poll with the cursor %s finds each item once, however they tie and arrive', (cursor) => {
  const rounds = fc.array(fc.array(fc.nat(2), { maxLength: 5 }), { maxLength: 12 });
  const property = fc.property(rounds, (batches) => {
    const items: { id: number; at: string }[] = [];
    const found: unknown[] = [];
    let mark: Checkpoint = { seen: [] };
    let at = 5;
    for (const rises of batches) {
      for (const rise of rises) items.push({ id: items.length, at: String((at += rise)) });
      const listing = [...items.slice(-6).reverse(), ...items.slice(-1)].map((item) =>
        entryOf(item, { id: 'id', cursor }),
      );
      const result = newEntriesIn(listing, JSON.parse(JSON.stringify(mark)));
      found.push(...result.added.map(({ item }) => item));
      mark = result.checkpoint;
    }
    expect(found).toHaveLength(items.length);
    expect(new Set(found).size).toBe(items.length);
  });
  fc.assert(property, { seed: 9 });
});

test.for([
  ['Wed, 28 Jan 2026 10:00:00 GMT', 'Mon, 02 Feb 2026 10:00:00 GMT'],
  ['9 Feb 2026 10:00:00 +0100', '10 Feb 2026 08:00:00'],
  ['2026-10-25 02:30:00+02', '2026-10-25 02:10:00+01'],
  ['2026-01-01T10:00:00Z', '2026-01-01T09:00:00-05:00'],
  // Oslo's clocks skip the first of these.
  ['2026-03-29T02:30:00', '2026-03-29T03:10:00'],
] as const)('the cursor %s comes before %s', ([earlier, later]) => {
  vi.stubEnv('TZ', 'Europe/Oslo');
  onTestFinished(() => void vi.unstubAllEnvs());
  const newsAfter = (cursor: string, at: string) =>
    newEntriesIn([entryOf({ at }, { id: 'id', cursor: 'at' })], { cursor, seen: [] }).added;
  expect(newsAfter(earlier, later)).toHaveLength(1);
  expect(newsAfter(later, earlier)).toHaveLength(0);
});

test.for([{ timer: '2040-01-01T00:00:00Z' }, { schedule: { every: '1h' } }])('an event of %j needs its time', (t) => {
  const { program } = compile({ triggers: { t } });
  expect(program!.triggers[0]!.event).toMatchObject({ required: ['scheduledAt'] });
});

test("a poll's mark stops growing", () => {
  let mark: Checkpoint = { seen: [] };
  for (let round = 0; round < 15; round++) {
    const listing = Array.from({ length: 1000 }, (_, index) => entryOf({ id: round * 1000 + index }, { id: 'id' }));
    mark = newEntriesIn(listing, mark).checkpoint;
  }
  expect(mark.seen).toHaveLength(10_000);
});

test.for([
  { schedule: '0 9 29 2 *' },
  { schedule: '*/15 9-17/2 30,31 feb-March 7' },
  { schedule: '30 0 9 1/10 * MON-FRI 2040' },
  { schedule: '@hourly' },
  { schedule: { timezone: 'Europe/Oslo' }, input: { cron: "'@daily'" } },
  { timer: {}, input: { at: "'2040-01-01T00:00:00Z'" } },
])('%j is a timing', (t) => {
  expect(compile({ triggers: { t } }).problems).toEqual([]);
});

test("a poll finds its list and its items' fields through allOf, references and nulls", () => {
  const post = { type: 'object', properties: { id: { type: 'integer' }, replyTo: { $ref: '#/$defs/post' } } };
  const posts = { anyOf: [{ type: 'array', items: { $ref: '#/$defs/post' } }, { type: 'null' }] };
  const output = { allOf: [{ properties: { posts } }], properties: { next: { type: 'string' } }, $defs: { post } };
  const catalog = { service: 'shop', activities: new Map([['List', { name: 'List', contract: { output } }]]) };
  const declare = (id: string) => pollTrigger.declare({ activity: 'List', id }, catalog as never, []);
  const item = modelOf(declare('replyTo.id').event!).root.object.child('item')!;
  expect([...item.object.child('replyTo')!.object.fields.keys()]).toEqual(['id', 'replyTo']);
  expect(() => declare('replyTo.key')).toThrow('id names key, which the activity does not declare there');
});

test('a listener that keeps failing is called again after ever longer waits, up to a limit', async () => {
  let work!: LeasedWork;
  const served = { activity: { name: 'Feed', contract: {} } };
  const dispatcher = { call: async () => ({ code: 'handler-error', message: 'the line is down' }) };
  const registry = { triggers: new Map([['Feed', served]]) };
  const holders = { offer: (_trigger: unknown, offered: LeasedWork) => (work = offered) };
  const services: { [Key in keyof Services]?: unknown } = { registry, dispatcher, leases: holders };
  (await pluginTrigger.prepare!({ settings: { name: 'Feed', with: {} } } as never, services as Services))();
  const waits = [];
  for (let mark: unknown; waits.length < 8;) {
    const ended = await work(mark, new AbortController().signal);
    waits.push(ended.waitMs);
    mark = ended.mark;
  }
  expect(waits).toEqual([500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000]);
});

const loop = { forEach: 't.messages', reply: { body: 'item' } };

test.for([
  [{ webhook: { path: 'a', provider: 'gitlub', secret: '${env:A}' } }, 'must be one of github'],
  [{ webhook: { path: 'a', provider: 'github', secret: 'plain' } }, 'must be a reference'],
  [{ schedule: { cron: '* * * * *', timezone: 'Mars/Base' } }, 'IANA'],
  [{ schedule: { cron: '* * * * *', every: '1h' } }, 'exactly one'],
  [{ schedule: { cron: '@daily', timezone: 'europe/oslo' } }, 'IANA'],
  [{ schedule: { cron: '@daily', timezone: '+01:00' } }, 'IANA'],
  [{ schedule: {} }, 'exactly one'],
  [{ schedule: { timezone: 'UTC' } }, 'exactly one'],
  [{ schedule: { every: '1h' }, input: { cron: "'@daily'" } }, 'exactly one'],
  [{ schedule: '0 9 30 2 *' }, 'never comes'],
  [{ schedule: '0 9 31 apr,JUN *' }, 'never comes'],
  [{ schedule: '0 9 29 2 * 2031' }, 'never comes'],
  [{ schedule: '0 9 1 1 +mon 2030' }, 'never comes'],
  [{ schedule: '0 24 * * *' }, 'has 24 for the hour'],
  [{ schedule: '*/0 * * * *' }, 'for the minute'],
  [{ schedule: '0 9 * * FRI-MON' }, 'for the day of the week'],
  [{ schedule: '0 9 *' }, 'five fields'],
  [{ timer: '2030-02-30T09:00:00Z' }, 'must be a moment'],
  [{ timer: '2030-01-01T09:00:00' }, 'with its offset'],
  [{ poll: { activity: 'Get', every: '1s' } }, '2 lists'],
  [{ poll: { activity: 'Get', every: '1s', items: 'tag' } }, 'names tag'],
  [{ poll: { activity: 'Save', every: '1s', items: 'tags', with: { titel: 'a' } } }, 'names titel'],
  [{ poll: { activity: 'Save', every: '1s', items: 'tags' } }, '/title is required'],
  [{ poll: { activity: 'Save', every: '1s', items: 'tags', with: { title: 1 } } }, '/title must be'],
  [
    { poll: { activity: 'Save', every: '1s', items: 'tags' }, input: { with: { title: "'a'", vote: 1 } } },
    'no field vote',
  ],
  [{ poll: { activity: 'Save', every: '1s', items: 'tags' }, input: { with: { title: 1 } } }, 'must be a string'],
  [{ form: { schema: { type: 'object', properties: { a: { type: 'object' } } } } }, 'cannot ask for a'],
  [{ plugin: 'Nothing' }, 'declares the trigger Nothing'],
  [{ socket: { path: 'a' } }, 'only one loop', { one: loop, two: loop }],
] as const)('%j is refused', ([t, message, steps]) => {
  expect(compile({ triggers: { t }, steps }).problems).toMatchObject([{ message: expect.stringContaining(message) }]);
});

import { hash } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Checkpoint } from '../../../src/flows/triggers/poll/checkpoint.ts';
import { newItemsIn } from '../../../src/flows/triggers/poll/pages.ts';

const day = (n: number) => new Date(Date.UTC(2020, 0, n)).toISOString();

/** A poll that stores its checkpoint as JSON, and refuses to give two items one run. */
function poller(cursor?: string, checkpoint?: Checkpoint) {
  const keys = new Set<string>();
  const warnings: string[] = [];
  const poll = (...items: unknown[]) => {
    const found = newItemsIn([Buffer.from(JSON.stringify(items))], { activity: 'List', id: 'id', cursor }, checkpoint);
    checkpoint = JSON.parse(JSON.stringify(found.checkpoint ?? checkpoint));
    if (found.warning) warnings.push(found.warning);
    for (const { key } of found.added) expect(keys.size + 1, key).toBe(keys.add(key).size);
    return found.added.map(({ json }) => JSON.parse(json));
  };
  return { poll, warnings, since: () => checkpoint?.cursor };
}

const ODD_DATES = [
  undefined,
  null,
  '',
  0,
  7,
  true,
  {},
  'unknown',
  '3 minutes ago',
  '2020-13-45T00:00:00Z',
  '0000-00-00 00:00:00',
  '0001-01-01T00:00:00Z',
  '1970-01-01T00:00:00Z',
  '2999-01-01T00:00:00Z',
  '9999-12-31T00:00:00Z',
];

test.for([undefined, 'at'])('with the cursor %s, each item fires once, whatever it lacks', (cursor) => {
  const item = fc.record({
    id: fc.constantFrom('own', 'own', undefined, null, '', 0),
    at: fc.oneof(
      fc.nat(1),
      fc.constantFrom(...ODD_DATES).map((odd) => ({ odd })),
    ),
  });
  const rounds = fc.array(fc.array(fc.option(item), { maxLength: 4 }), { maxLength: 8 });
  const property = fc.property(rounds, fc.boolean(), (batches, isNewestFirst) => {
    const { poll, since } = poller(cursor);
    const listed: unknown[] = [{ id: 'first', at: day(1) }];
    let latest = 1;
    poll(...listed);
    for (const batch of batches) {
      const fresh = batch.map((each, index) => {
        const n = listed.length + index;
        const at = typeof each?.at === 'number' ? day((latest += each.at)) : each?.at.odd;
        return each && JSON.parse(JSON.stringify({ n, id: each.id === 'own' ? `i${n}` : each.id, at }));
      });
      listed.push(...fresh);
      const fired = poll(...(isNewestFirst ? listed.toReversed() : listed));
      expect(fired.sort((a, b) => a.n - b.n)).toEqual(fresh.filter(Boolean));
    }
    expect(poll(...listed)).toEqual([]);
    expect(since()).toBe(cursor && day(latest));
  });
  fc.assert(property, { seed: 19, numRuns: 300 });
});

test.for(ODD_DATES)('the date %j in the first listing holds no later item back', (at) => {
  const { poll, since } = poller('at');
  poll({ id: 'odd', at });
  const dated = [1, 2].map((n) => ({ id: `d${n}`, at: day(n) }));
  expect(poll({ id: 'odd', at }, ...dated)).toEqual(dated);
  expect(since()).toBe(day(2));
});

test('an undated item fires again when it gets its date, and not when its words for one change', () => {
  const { poll } = poller('at');
  poll({ id: 'a', at: day(1) });
  expect(poll({ id: 'b', at: '1 minute ago' })).toHaveLength(1);
  expect(poll({ id: 'b', at: '2 minutes ago' })).toEqual([]);
  expect(poll()).toEqual([]);
  expect(poll({ id: 'b' })).toEqual([]);
  expect(poll({ id: 'b', at: day(2) })).toHaveLength(1);
});

test.for([
  ['a1', 'a2', 'b0'],
  ['apple', 'banana', 'cherry'],
  ['2020-01-01', '2020-01-02T10:00:00Z', '2020-01-03'],
  ['9', 10, '11.5'],
  [day(100_000), day(100_001), day(100_002)],
])('the cursors %j, %j and %j rise', ([low, middle, high]) => {
  const { poll, since } = poller('at');
  poll({ id: 1, at: low }, { id: 2, at: middle });
  expect(poll({ id: 3, at: low }, { id: 4, at: high })).toEqual([{ id: 4, at: high }]);
  expect(since()).toBe(high);
});

test('an item without an id does not fire again for a change that leaves its cursor', () => {
  const { poll } = poller('at');
  poll({ at: day(1), views: 1 });
  expect(poll({ at: day(1), views: 2 })).toEqual([]);
});

test.for([undefined, 'at'])('with the cursor %s, records that have no id and read the same each fire', (cursor) => {
  const { poll } = poller(cursor);
  const item = { at: 1, kind: 'sale' };
  poll();
  expect([1, 3, 3, 2, 4].map((count) => poll(...Array(count).fill(item)).length)).toEqual([1, 2, 0, 0, 1]);
});

test('an answer that strays where its list should be is no listing', () => {
  const poll = (body: unknown, path: string) => () => {
    const page = Buffer.from(JSON.stringify({ body, mismatches: [{ path, message: 'does not fit' }] }));
    return newItemsIn([page], { activity: 'List', id: 'id', items: 'body.items' }, undefined);
  };
  expect(poll('<html>', '/body')).toThrow('is no listing: /body does not fit');
  expect(poll({}, '/body/items')).toThrow('is no listing');
  expect(poll({ items: [{ id: 1 }] }, '/body/items/0/id')).not.toThrow();
  expect(poll({}, '/body/item')).not.toThrow();
});

test('an odd item is named once, without its other values', () => {
  const { poll, warnings } = poller('at');
  const items = [{ id: 16, at: 1 }, { id: 17, title: 'private', at: null }, null];
  for (const count of [1, 2, 2, 3, 3]) poll(...items.slice(0, count));
  expect(warnings).toEqual([
    'item 2 from List, whose id is 17, has no usable at (it has id, title), and is told apart by its id',
    'item 3 from List is null, and starts no run',
  ]);
});

test('a first listing in which no item has the id is taken for a wrong setting', () => {
  expect(() => poller().poll({ key: 1 }, { key: 2 })).toThrow('no item from List has id (it has key); name the field');
});

test('a checkpoint of release 0.1.0 goes on where it stood', () => {
  const seen = ['b@5', '5'].map((key) => hash('sha256', key, 'base64url').slice(0, 12));
  const { poll } = poller('at', { cursor: 5, seen });
  const old = [{ id: 'zero', at: 0 }, { id: 'a', at: 4 }, { id: 'b', at: 5 }, { at: 5 }];
  expect(poll(...old, { id: 'c', at: 5 }, { id: 'undated' })).toEqual([{ id: 'c', at: 5 }, { id: 'undated' }]);
  expect(poll(...old)).toEqual([]);
});

test('an item that is dated an hour ahead hides none that come before then', () => {
  const { poll } = poller('at');
  const inMinutes = (minutes: number) => new Date(Date.now() + minutes * 60_000).toISOString();
  const [old, soon, late] = [-10, 60, -1].map((minutes) => ({ id: `i${minutes}`, at: inMinutes(minutes) }));
  poll(old);
  expect([poll(old, soon), poll(old, soon, late), poll(old, soon, late)]).toEqual([[soon], [late], []]);
});

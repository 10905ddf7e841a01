import fc from 'fast-check';
import { expect, test } from 'vitest';
import { chooseLane, LaneUse } from '../../../src/host/lanes/choice.ts';

const MINUTE = 60_000;

/** One host's view of its lanes. A plugin in `full` stops each lane that it has been given a task from. */
function view(count: number) {
  const full = new Set<string>();
  const taken = Array.from({ length: count }, () => new Set<string>());
  const lanes = taken.map((groups) => new LaneUse((group) => full.has(group) && groups.has(group)));
  const take = (position: number, group: string, now: number, waitedMs = 0) => {
    taken[position]!.add(group);
    lanes[position]!.noteTaken(group, waitedMs, now);
  };
  const call = (group: string, home: number, now: number) => {
    const position = chooseLane(lanes, group, home, now);
    lanes[position]!.noteScheduled(group, now);
    return position;
  };
  return { full, lanes, take, call };
}

test('a group takes its home lane, or the next that is free, and keeps it while it calls', () => {
  const { call } = view(3);
  expect([call('c', 2, 0), call('f', 5, 0), call('a', 0, 0)]).toEqual([2, 0, 1]);
  expect(call('a', 0, 9000)).toBe(1);
  expect(call('a', 0, 18_000)).toBe(1);
  expect(call('a', 0, 18_000 + MINUTE)).toBe(0);
});

test('a backlog that another host began, and that has not moved for an hour, keeps its lane to itself', () => {
  const { full, take, call } = view(2);
  take(1, 'slow', 0);
  full.add('slow');
  expect([call('quick', 1, 60 * MINUTE), call('slow', 0, 60 * MINUTE)]).toEqual([0, 1]);
});

test('with no lane free, a group leaves one whose calls wait long, although nobody is full', () => {
  const { take, call } = view(2);
  for (let each = 0; each < 50; each++) take(0, 'busy', 0);
  for (let each = 0; each < 5; each++) take(1, 'flood', 0, 30_000);
  take(1, 'quick', 0, 30_000);
  expect([call('quick', 1, 0), call('flood', 0, 0)]).toEqual([0, 1]);
});

test('hosts that began a group on two lanes go on with the same one', () => {
  const choices = [1, 3].map((own) => {
    const { take, call } = view(4);
    call('a', own, 0);
    for (const position of [1, 3]) take(position, 'a', 0);
    return call('a', own, 0);
  });
  expect(choices).toEqual([1, 1]);
});

test('among 200 groups, 15 backlogs each stay on one lane, and no other call joins them', () => {
  const groups = fc.shuffledSubarray([...Array(200).keys()], { minLength: 60, maxLength: 60 });
  const property = fc.property(groups, fc.nat(20_000), (homes, gapMs) => {
    const { full, lanes, take, call } = view(16);
    const stopped = new Set<number>();
    let now = 0;
    for (const home of homes.slice(0, 15)) {
      now += gapMs;
      for (const other of homes.slice(15)) {
        const position = call(`g${other}`, other, now);
        expect(stopped.has(position)).toBe(false);
        take(position, `g${other}`, now);
        lanes[position]!.noteAnswered(`g${other}`, now);
      }
      const position = call(`g${home}`, home, now);
      take(position, `g${home}`, now);
      full.add(`g${home}`);
      for (let each = 0; each < 20; each++) expect(call(`g${home}`, home, now)).toBe(position);
      stopped.add(position);
    }
    expect(stopped.size).toBe(15);
  });
  fc.assert(property, { seed: 1, numRuns: 10 });
});

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { InFlight } from '../../src/common/in-flight.ts';

const sorted = (values: Iterable<{ id: number }>) => [...values].sort((a, b) => a.id - b.id);

test('it holds what a Map would, also where numbers meet in the ring', () => {
  const id = fc.tuple(fc.constantFrom(0, 1024, 4096, 2 ** 31, 2 ** 40), fc.nat(2)).map(([lap, place]) => lap + place);
  const property = fc.property(fc.array(id, { maxLength: 60, size: 'max' }), (ids) => {
    const held = new InFlight<{ id: number }>();
    const model = new Map<number, { id: number }>();
    for (const each of ids) {
      expect(held.get(each)).toBe(model.get(each));
      expect(held.take(each)).toBe(model.get(each));
      if (!model.delete(each)) held.add(each, model.set(each, { id: each }).get(each)!);
      expect([held.size, sorted(held)]).toEqual([model.size, sorted(model.values())]);
    }
  });
  fc.assert(property, { seed: 1 });
});

test('a value that is taken during a walk is passed over', () => {
  const held = new InFlight<{ id: number }>();
  for (const id of [1, 2, 1025]) held.add(id, { id });
  const seen = [];
  for (const value of held) {
    seen.push(value);
    for (const id of [1, 2, 1025]) held.take(id);
  }
  expect(seen).toHaveLength(1);
});

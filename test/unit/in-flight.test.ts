import fc from 'fast-check';
import { expect, test } from 'vitest';
import { InFlight } from '../../src/plugins/runtime/in-flight.ts';

test('it holds what a Map would, in the same order', () => {
  const property = fc.property(fc.array(fc.nat(12), { maxLength: 100 }), (ids) => {
    const held = new InFlight<string>();
    const model = new Map<number, string>();
    for (const [turn, id] of ids.entries()) {
      expect(held.get(id)).toBe(model.get(id));
      expect(held.take(id)).toBe(model.get(id));
      if (!model.delete(id)) {
        held.add(id, `value ${turn}`);
        model.set(id, `value ${turn}`);
      }
      expect([held.size, [...held]]).toEqual([model.size, [...model.values()]]);
    }
  });
  fc.assert(property, { seed: 1 });
});

test('a value that is taken during a walk is passed over', () => {
  const held = new InFlight<number>();
  for (const id of [1, 2, 3]) held.add(id, id);
  const seen = [];
  for (const id of held) {
    seen.push(id);
    held.take(id + 1);
  }
  expect(seen).toEqual([1, 3]);
});

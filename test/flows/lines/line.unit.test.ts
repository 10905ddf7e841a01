import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FULL, Line } from '../../../src/flows/lines/line.ts';
import type { Entry } from '../../../src/flows/lines/protocol.ts';

const entry = (n: number, terms: Entry['terms'], at = n): Entry => ({ id: `${n}`, runId: `${n}`, at, terms });
const verdicts = (line: Line, now = 0) => line.settle(now).map(({ to, turn }) => `${to.id} ${turn.state}`);
const continued = (line: Line) => new Line(JSON.parse(JSON.stringify(line.state)));

const action = fc.record({ is: fc.constantFrom('enter', 'repeat', 'end', 'continue'), which: fc.nat(20) });

test.each(['queue', 'skip', 'cancel'] as const)(
  'with %s, the limit and the order hold, and each run is answered',
  (overlap) => {
    const actions = fc.array(fc.array(action, { maxLength: 4 }), { maxLength: 40, size: 'max' });
    const property = fc.property(fc.integer({ min: 1, max: 3 }), actions, (calls, batches) => {
      let line = new Line();
      let entered = 0;
      const first = new Map<number, string>();
      const running = new Set<number>();
      const started: number[] = [];
      const end = (n: number) => running.delete(n) && line.leave(`${n}`);
      const settle = () => {
        for (const { to, turn, isCancelled = false } of line.settle(0)) {
          const n = Number(to.id);
          expect(first.has(n)).toBe(isCancelled);
          if (turn.state === 'replaced') expect(Number(turn.by)).toBeGreaterThan(n);
          if (!isCancelled) first.set(n, turn.state);
          if (turn.state === 'started') started.push(n);
          if (turn.state === 'started') running.add(n);
        }
        expect(running.size).toBeLessThanOrEqual(calls);
        if (running.size < calls) expect(line.state.waiting).toEqual([]);
      };
      for (const batch of batches) {
        for (const { is, which } of batch) {
          const members = [...line.state.running, ...line.state.waiting];
          if (is === 'enter') line.enter(entry(entered++, { calls, overlap }));
          if (is === 'repeat' && members[which]) line.enter({ ...members[which], terms: { calls, overlap } });
          if (is === 'end') end([...running][which % running.size]!);
        }
        settle();
        if (batch.some(({ is }) => is === 'continue')) line = continued(line);
      }
      for (const n of running) {
        end(n);
        settle();
      }
      expect(line.isEmpty).toBe(true);
      expect(first.size).toBe(entered);
      expect(started).toEqual(started.toSorted((a, b) => a - b));
      if (overlap === 'queue') expect(started).toHaveLength(entered);
      if (overlap === 'cancel' && entered > 0) expect(started.at(-1)).toBe(entered - 1);
    });
    fc.assert(property, { seed: 22 });
  },
);

test('a debounce starts the last run of each burst, however late it reads the entries', () => {
  const property = fc.property(
    fc.array(fc.integer({ min: 1, max: 15 }), { minLength: 1 }),
    fc.boolean(),
    (gaps, isLate) => {
      const terms = { periodMs: 10, maxWaitMs: 25 };
      const times = gaps.map((_, n) => gaps.slice(0, n + 1).reduce((sum, gap) => sum + gap));
      let line = new Line();
      const heard = times.flatMap((at, n) => {
        const before = isLate ? [] : verdicts(line, at);
        line = continued(line);
        line.enter(entry(n, terms, at));
        return [...before, ...verdicts(line)];
      });
      let since = times[0]!;
      const expected = times.map((at, n) => {
        const next = times[n + 1] ?? Infinity;
        if (next < at + 10 && next < since + 25) return `${n} replaced`;
        since = next;
        return `${n} started`;
      });
      expect([...heard, ...verdicts(line, 1e9)]).toEqual(expected);
      expect(line.isEmpty).toBe(true);
    },
  );
  fc.assert(property, { seed: 22 });
});

test('a run that enters late takes its place by its start, and replaces no newer one', () => {
  const after = (terms: Entry['terms'], ...order: number[]) => {
    const line = new Line();
    return order.flatMap((n) => (line.enter(entry(n, terms)), verdicts(line)));
  };
  expect(after({ calls: 1, overlap: 'cancel' }, 2, 1)).toEqual(['2 started', '1 replaced']);
  expect(after({ periodMs: 10 }, 30, 29, 5)).toEqual(['29 replaced', '5 started']);
  const line = new Line();
  for (const n of [3, 1, 2]) line.enter(entry(n, { calls: 2, overlap: 'queue' }));
  expect(verdicts(line)).toEqual(['1 started', '2 started']);
});

test('a line says when it is full, and never outgrows a payload', () => {
  const terms = { calls: 1, overlap: 'queue' } as const;
  const line = new Line({ waiting: Array.from({ length: FULL.runs - 1 }, (_, n) => entry(n, terms)) });
  expect(line.isFull).toBe(false);
  line.enter(entry(FULL.runs, terms));
  expect(line.isFull).toBe(true);

  const long = new Line();
  for (let n = 0; n < 2000; n++) long.enter({ ...entry(n, terms), id: 'x'.repeat(1000) });
  expect(JSON.stringify(long.state).length).toBeLessThan(1_300_000);
});

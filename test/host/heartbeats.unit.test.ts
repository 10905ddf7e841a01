import fc from 'fast-check';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { payloadText } from '../../src/envelope/payload-text.ts';
import { Heartbeats } from '../../src/host/attempts/heartbeats.ts';
import type { Task } from '../../src/temporal/tasks.ts';

const HOUR_MS = 3_600_000;

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function attempt(heartbeatTimeoutMs?: number) {
  const sent: { at: number; details: string }[] = [];
  const heartbeat: Task['heartbeat'] = (payload) => void sent.push({ at: Date.now(), details: payloadText(payload) });
  return { sent, heartbeats: new Heartbeats({ info: { heartbeatTimeoutMs }, heartbeat } as Task, 24 * HOUR_MS) };
}

test('an attempt that ends within a second sends no empty heartbeat', () => {
  const { sent, heartbeats } = attempt();
  heartbeats.beat('[]');
  vi.advanceTimersByTime(900);
  heartbeats.stop();
  vi.runAllTimers();
  expect(sent).toEqual([]);
});

test('the same heartbeat is sent less often as the attempt grows older, and new details at once', () => {
  const { sent, heartbeats } = attempt();
  const beatFor = (ms: number) => {
    for (let left = ms; left > 0; left -= 500) {
      heartbeats.beat('[]');
      vi.advanceTimersByTime(500);
    }
    return sent.splice(0);
  };
  expect(beatFor(10_000)).toHaveLength(10);
  beatFor(110_000);
  expect(beatFor(60_000)).toHaveLength(6);
  heartbeats.beat('[1]');
  expect(sent).toEqual([{ at: Date.now(), details: '[1]' }]);
});

test('a handler that keeps to its heartbeat time-out is never silent for longer towards Temporal', () => {
  const pauses = fc.array(fc.integer({ min: 1, max: 100 }), { minLength: 1, maxLength: 60 });
  const property = fc.property(fc.integer({ min: 1, max: 600 }), pauses, (tenths, percents) => {
    const limitMs = tenths * 100;
    const { sent, heartbeats } = attempt(limitMs);
    let last = Date.now();
    for (const percent of percents) {
      vi.advanceTimersByTime(percent * tenths);
      heartbeats.beat();
    }
    const beatAt = Date.now();
    vi.runAllTimers();
    for (const { at } of sent) {
      expect(at - last).toBeLessThanOrEqual(limitMs);
      last = at;
    }
    expect(last).toBeGreaterThanOrEqual(beatAt);
    expect(last - beatAt).toBeLessThan(heartbeats.lagMs);
  });
  fc.assert(property, { seed: 1 });
});

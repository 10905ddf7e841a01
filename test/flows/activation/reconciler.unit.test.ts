import { expect, onTestFinished, test, vi } from 'vitest';
import { Reconciler } from '../../../src/flows/activation/reconciler.ts';

test('a command is not finished while a routine pass may still act on what it saw before', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const passes: ((isDone: boolean) => void)[] = [];
  const schedules = { align: () => new Promise((end) => passes.push(end)) };
  const services = {
    stopping: new AbortController().signal,
    temporal: { link: { capabilities: {} } },
    leases: { running: async () => [] },
  };
  const reconciler = new Reconciler({} as never, schedules as never, services as never);
  reconciler.soon();
  await vi.runOnlyPendingTimersAsync();

  const finished = reconciler.finish(['daily'], []);
  await vi.advanceTimersByTimeAsync(1000);
  expect(passes).toHaveLength(1);
  passes[0]!(true);
  await vi.advanceTimersByTimeAsync(0);
  expect(passes).toHaveLength(2);
  passes[1]!(true);
  await finished;
});

import { percentile } from '../support/statistics.ts';
import type { Load, LoadResult } from './load.ts';

/** Runs a load from this process. The calls in flight when the time is up are finished and counted. */
export async function runCallers({ callers, seconds }: Load, call: () => Promise<void>): Promise<LoadResult> {
  const latencies: number[] = [];
  const start = performance.now();
  const caller = async (): Promise<void> => {
    for (let sent = start; sent < start + seconds * 1000; sent = performance.now()) {
      await call();
      latencies.push(performance.now() - sent);
    }
  };
  await Promise.all(Array.from({ length: callers }, caller));
  return {
    calls: latencies.length,
    perSecond: (latencies.length / (performance.now() - start)) * 1000,
    p50Ms: percentile(latencies, 50),
    p99Ms: percentile(latencies, 99),
  };
}

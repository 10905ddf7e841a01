import { setTimeout as sleep } from 'node:timers/promises';

const POLL_MS = 5;

/** Polls until the condition holds, and returns how many milliseconds that took. */
export async function until(
  what: string,
  holds: () => boolean | Promise<boolean>,
  limitMs = 60_000,
  pollMs = POLL_MS,
): Promise<number> {
  const start = performance.now();
  while (!(await holds())) {
    if (performance.now() - start > limitMs) throw new Error(`Gave up after ${limitMs / 1000} s on: ${what}`);
    await sleep(pollMs);
  }
  return performance.now() - start;
}

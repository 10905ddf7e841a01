import { needsOf } from '../needs.ts';
import type { Step } from '../plan.ts';
import type { Domain } from './domain.ts';

/** For each step, by position: how many siblings it waits for, and which wait for it. */
interface Graph {
  readonly waits: readonly number[];
  readonly dependents: readonly (readonly number[])[];
}

const graphs = new WeakMap<readonly Step[], Graph>();

/**
 * Starts each step as soon as the siblings that it needs have ended, and none once the domain has stopped. Resolves
 * when none is running. `start` never rejects.
 */
export function runInOrder(
  steps: readonly Step[],
  domain: Domain,
  start: (step: Step) => Promise<void>,
): Promise<void> {
  const { waits, dependents } = graphOf(steps);
  const waiting = waits.slice();
  return new Promise((resolve) => {
    let running = 1;
    const release = (): void => {
      if (--running === 0) resolve();
    };
    const launch = (index: number): void => {
      if (domain.isStopped) return;
      running += 1;
      void start(steps[index]!).then(() => {
        for (const next of dependents[index]!) if (--waiting[next]! === 0) launch(next);
        release();
      });
    };
    for (let index = 0; index < steps.length; index++) if (waits[index] === 0) launch(index);
    release();
  });
}

/** Works through positions in order, so many at a time, until the domain stops. `work` never rejects. */
export async function runEach(
  count: number,
  concurrency: number,
  domain: Domain,
  work: (index: number) => Promise<void>,
): Promise<void> {
  let next = 0;
  const lane = async (): Promise<void> => {
    while (next < count && !domain.isStopped) await work(next++);
  };
  await Promise.all(Array.from({ length: Math.min(concurrency, count) }, lane));
}

function graphOf(steps: readonly Step[]): Graph {
  const known = graphs.get(steps);
  if (known) return known;
  const positions = new Map(steps.map(({ name }, index) => [name, index]));
  const dependents = steps.map((): number[] => []);
  const waits = steps.map((step, index) => {
    const needed = needsOf(step).flatMap((name) => positions.get(name) ?? []);
    for (const position of needed) dependents[position]!.push(index);
    return needed.length;
  });
  graphs.set(steps, { waits, dependents });
  return { waits, dependents };
}

import { needsOf } from '../needs.ts';
import type { Step } from '../plan.ts';
import type { Domain } from './domain.ts';

/** Steps by their positions: those that wait for no sibling, how many each waits for, and which wait for it. */
interface Graph {
  readonly first: readonly number[];
  readonly waits: readonly number[];
  readonly dependents: readonly (readonly number[])[];
}

const graphs = new WeakMap<readonly Step[], Graph>();

/**
 * Starts each step as soon as the siblings that it needs have ended, and none once the domain has stopped. Resolves
 * when none is running. `start` calls `onEnd` once, perhaps before it returns.
 */
export function runInOrder(
  steps: readonly Step[],
  domain: Domain,
  start: (step: Step, onEnd: () => void) => void,
): Promise<void> {
  const { first, waits, dependents } = graphOf(steps);
  const waiting = waits.slice();
  const ready = first.slice();
  let [started, ended, isStarting] = [0, 0, false];
  return new Promise((resolve) => {
    // A step that ends at once only adds to `ready`, so a long chain of them takes no deep recursion.
    const startReady = (): void => {
      isStarting = true;
      while (started < ready.length && !domain.isStopped) {
        const index = ready[started++]!;
        start(steps[index]!, () => onEnd(index));
      }
      isStarting = false;
      if (ended === started) resolve();
    };
    const onEnd = (index: number): void => {
      ended += 1;
      for (const next of dependents[index]!) if (--waiting[next]! === 0) ready.push(next);
      if (!isStarting) startReady();
    };
    startReady();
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
  const graph = { first: waits.flatMap((count, index) => (count === 0 ? index : [])), waits, dependents };
  graphs.set(steps, graph);
  return graph;
}

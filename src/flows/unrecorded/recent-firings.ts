// Temporal knows nothing of an unrecorded run, so a repeat of one that was fired by hand is answered from memory.
import type { FiredRun } from '../../resources/flows.ts';
import { remember } from '../../schema/memo.ts';

const FIRINGS_KEPT = 100;
const firings = new Map<string, Promise<FiredRun>>();

export function fireOnce(key: string, fire: () => Promise<FiredRun>): Promise<FiredRun> {
  const fired = remember(firings, key, fire);
  if (firings.size > FIRINGS_KEPT) firings.delete(firings.keys().next().value!);
  return fired;
}

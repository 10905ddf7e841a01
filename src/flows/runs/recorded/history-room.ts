import { workflowInfo } from '@temporalio/workflow';

/** Temporal's limits, less room for what is in flight, and for the undos that end a run. */
const MAX_EVENTS = 46_000;
const MAX_BYTES = 40 * 1024 * 1024;

/** Throws if the history is nearly full. Temporal would terminate the run, with no undo and without naming the step. */
export function needRoom(): void {
  const { historyLength, historySize } = workflowInfo();
  if (historyLength < MAX_EVENTS && historySize < MAX_BYTES) return;
  throw new Error(
    "the run's history is full; give each item less, split the work between runs, or use recorded: false",
  );
}

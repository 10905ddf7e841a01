export type StepStatus = 'running' | 'done' | 'skipped' | 'failed' | 'stopped' | 'undone' | 'undo-failed' | 'unknown';

/** What became of one step, or of one item of a loop. */
export interface StepRecord {
  readonly label: string;
  status: StepStatus;
  readonly startedAt: number;
  endedAt?: number;
  error?: string;
  input?: unknown;
  output?: unknown;
  /** The message that an item of a conversation was stopped at. */
  heard?: unknown;
  /** In an outline, how many marks inside this step are left out. */
  leftOut?: number;
}

/** Whether a label is that of an item of a step, or of a step in its body. */
export function isInside(label: string, outer: string): boolean {
  return label.startsWith(`${outer}[`) || label.startsWith(`${outer}.`);
}

const MAX_SHOWN = 2000;
const MAX_SHOWN_OF_A_STATUS = 100;

/**
 * A trail without its values, of a size that a payload holds. Of long loops it keeps the beginning, and the first items
 * of each status that an operator looks for. A loop's own mark counts the rest.
 */
export function outline(trail: readonly StepRecord[]): StepRecord[] {
  const shown = new Map<StepStatus, number>();
  const kept = new Map<string, StepRecord>();
  for (const [index, { label, status, startedAt, endedAt, error, leftOut }] of trail.entries()) {
    const [step = label] = label.split('[', 1);
    const isNotable = error !== undefined || status === 'running';
    if (isNotable && step !== label) shown.set(status, (shown.get(status) ?? 0) + 1);
    const isEarly = error === undefined && index < MAX_SHOWN;
    const loop = kept.get(step);
    if (!loop || step === label || isEarly || (isNotable && shown.get(status)! <= MAX_SHOWN_OF_A_STATUS)) {
      kept.set(label, { label, status, startedAt, endedAt, error, leftOut });
    } else loop.leftOut = (loop.leftOut ?? 0) + 1;
  }
  return [...kept.values()];
}

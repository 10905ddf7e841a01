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
  /** The socket's message that this item was handling when the run stopped. */
  heard?: unknown;
  /** In an outline, how many records inside this step are left out. */
  leftOut?: number;
}

const MAX_SHOWN = 2000;
const MAX_SHOWN_OF_A_STATUS = 100;

/** Whether a label is that of an item of a step, or of a step in its body. */
export function isInside(label: string, outer: string): boolean {
  return label.startsWith(`${outer}[`) || label.startsWith(`${outer}.`);
}

/**
 * The records without their values, few enough to fit a payload. Of long loops it keeps the first items, and the first
 * that are running or have an error. A loop's own record counts the rest.
 */
export function outline(records: readonly StepRecord[]): StepRecord[] {
  const shown = new Map<StepStatus, number>();
  const kept = new Map<string, StepRecord>();
  for (const [index, { label, status, startedAt, endedAt, error, leftOut }] of records.entries()) {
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

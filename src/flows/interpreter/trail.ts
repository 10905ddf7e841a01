export type StepStatus = 'running' | 'done' | 'skipped' | 'failed' | 'stopped' | 'undone' | 'undo-failed';

/** What became of one step, or of one item of a loop. */
export interface Mark {
  readonly label: string;
  status: StepStatus;
  readonly startedAt: number;
  endedAt?: number;
  error?: string;
  input?: unknown;
  output?: unknown;
  /** The message that an item of a conversation was stopped at. */
  heard?: unknown;
}

const MAX_SHOWN = 2000;
const MAX_SHOWN_ERRORS = 100;

/** A trail without its values, of a size that a payload holds. The items of long loops that went well are left out. */
export function outline(trail: readonly Mark[]): Mark[] {
  let errors = 0;
  const kept = trail.filter(({ label, error }, index) => {
    if (!label.includes('[')) return true;
    return error === undefined ? index < MAX_SHOWN : (errors += 1) <= MAX_SHOWN_ERRORS;
  });
  return kept.map(({ label, status, startedAt, endedAt, error }) => ({ label, status, startedAt, endedAt, error }));
}

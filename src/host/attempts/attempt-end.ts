// What is known of an attempt at a flow's step that has an undo. Workflows import this, and histories hold it.

/** How long the handler of such a step may go on after it is told to stop, and still be heard. */
export const LATE_MS = 20_000;

/** The key in the metadata of an activity's argument by which a workflow asks for `AttemptReport`s. */
export const WANTS_REPORTS = 'riser-undo';
export const REPORT_SIGNAL = 'attempt';

export type AttemptState =
  /** It was given up, and its handler has not been seen to end. */
  | 'running'
  /** Its handler had not ended after `LATE_MS`. */
  | 'abandoned'
  /** It never began, or its handler failed by itself. */
  | 'failed'
  | 'done'
  /** Its handler returned, and the output is lost. */
  | 'unread'
  /** Its handler failed on being told to stop, or its thread ended. What it had sent may still take effect. */
  | 'interrupted'
  /** It was given up where no host of this service sees its handler. */
  | 'unseen';

export interface AttemptEnd<Output = unknown> {
  readonly state: AttemptState;
  /** Set when it is `done`. */
  readonly output?: Output;
}

/** What a host signals to a recorded run, since Temporal tells it only of the last attempt. */
export interface AttemptReport<Output = unknown> extends AttemptEnd<Output> {
  /** The step's, as in `ctx.info.step`. */
  readonly label: string;
  readonly activity: string;
  readonly attempt: number;
}

const STATES: Readonly<Record<string, AttemptState>> = {
  'bad-output': 'unread',
  'output-too-large': 'unread',
  'plugin-crashed': 'interrupted',
};

/** What the code of a failure shows of an attempt that was not told to stop. */
export function stateOf(code: string): AttemptState {
  return STATES[code] ?? 'failed';
}

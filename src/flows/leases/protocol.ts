// What a holder workflow and the host that takes its turn say to each other.
export const HOLDER = {
  format: 1,
  workflow: 'RiserTrigger',
  turn: 'RiserTriggerTurn',
  wake: 'wake',
  rest: 'rest',
} as const;

export interface Holding {
  readonly format: number;
  readonly flow: string;
  readonly name: string;
  /** Where its turns are taken. */
  readonly queue: string;
  /** What the last turn has left for the next. */
  readonly mark?: unknown;
}

export interface TurnResult {
  /** Unset when it has not changed. */
  readonly mark?: unknown;
  readonly waitMs: number;
  readonly error?: string;
  /** The trigger is no longer active. */
  readonly isOver?: boolean;
}

/** The time between two turns. */
export interface Rest {
  readonly until?: number;
  readonly error?: string;
}

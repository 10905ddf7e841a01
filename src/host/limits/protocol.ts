// What hosts and the `RiserLimit` workflow send each other. Histories hold all of it.

export const LIMIT = {
  format: 1,
  workflow: 'RiserLimit',
  update: 'sync',
  query: 'summary',
  /** The type of the failure that asks a host to send its update again. */
  busy: 'riser.LimitBusy',
} as const;

/** A session that has not been heard from for this long loses its places. */
export const LEASE_MS = 30_000;
export const RENEW_MS = 8000;

/** A throttle has `perMs`. */
export interface Rule {
  readonly calls: number;
  readonly perMs?: number;
}

/** Joins a line. Asked again, it keeps its place and learns anew whether it should go away for a while. */
export interface Ask {
  readonly type: 'ask';
  /** Its number within the session. */
  readonly ticket: number;
  readonly key: string;
  /** When the call was first made. */
  readonly at: number;
  readonly priority: number;
  readonly tenant?: string;
  /** Names a call that can come back, on any host. Its place in line is kept while it is away. */
  readonly call?: string;
  /** The longest wait for which the host would hold it. */
  readonly holdMs: number;
}

export type Change =
  | Ask
  /** With `backInMs`, it gives up what it was granted, and keeps its place in line. */
  | { readonly type: 'leave'; readonly ticket: number; readonly isUsed?: boolean; readonly backInMs?: number }
  | { readonly type: 'slow'; readonly key: string; readonly ms: number };

/** Every time is relative, so no two clocks need agree, and a message that is late only makes a call later. */
export type Notice =
  | { readonly type: 'go' | 'away'; readonly ticket: number; readonly inMs: number }
  | { readonly type: 'slow'; readonly key: string; readonly inMs: number };

/** A session is one host's use of one workflow. A sync may arrive twice, and its answer may be lost. */
export interface Sync {
  readonly session: string;
  readonly rule: Rule;
  /** How many changes the session sent before these. */
  readonly sent: number;
  readonly changes: readonly Change[];
  /** How many notices it has had. */
  readonly heard: number;
  /** The answer may wait until there is a notice, or until the session's next sync. */
  readonly isListening: boolean;
}

export interface Answer {
  /** How many notices came before these. */
  readonly from: number;
  readonly notices: readonly Notice[];
  /** The session's lease had run out. */
  readonly isLost?: true;
  /** Too many hosts are listening, so this one is to ask again in a moment. */
  readonly isCrowded?: true;
}

export interface Summary {
  readonly waiting: number;
  readonly running: number;
  /** When the oldest call that waits was made. */
  readonly oldestAt?: number;
}

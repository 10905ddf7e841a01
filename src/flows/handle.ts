import type { TraceContext } from '../envelope/trace.ts';
import type { Metadata } from './interpreter/input.ts';
import type { Ending } from './interpreter/run.ts';
import type { Received, Reply } from './interpreter/world.ts';

/** Whoever takes a run's replies. Their bodies are plain values, never stored ones. */
export interface Caller {
  /** A promise holds the run back until the caller has caught up. */
  reply(reply: Reply): Promise<void> | undefined;
  /** The next message of a caller who sends any. Undefined ends them. */
  receive?(): Received | undefined | Promise<Received | undefined>;
  /** The longest that `receive` takes. */
  readonly patienceMs?: number;
}

export interface StartOptions {
  /** Ends the run's id. A recorded run with a key that was used before is not started again. */
  readonly key?: string;
  /** It may be given a reply before `start` returns. */
  readonly caller?: Caller;
  /** Passed on to every step. */
  readonly metadata?: Metadata;
  readonly trace?: TraceContext;
}

/** A run, in either mode, as the trigger that started it sees it. */
export interface RunHandle {
  readonly id: string;
  /** Resolves once the run is safe, with false if its key had been used. Rejects with a `CallError`. */
  readonly started: Promise<boolean>;
  /** Waits for the end, and meanwhile gives the replies to the caller. Rejects with a `CallError` if it cannot tell. */
  ended(): Promise<Ending>;
  /** Stops waiting. The run goes on, unless it is cancelled, which undoes its finished steps. */
  leave(cancel: boolean): void;
}

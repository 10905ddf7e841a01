import type { CallError } from '../../common/failure.ts';
import type { TraceContext } from '../../envelope/trace.ts';
import type { Received, Reply } from '../interpreter/environment.ts';
import type { Ending } from '../interpreter/run.ts';
import type { Metadata } from '../interpreter/value-refs.ts';
import type { UncheckedBody } from './unrecorded/unchecked-body.ts';

/** Whoever takes a run's replies. Their bodies are plain values, never deferred ones. */
export interface Caller {
  /** A promise holds the run back until the caller has caught up. */
  reply(reply: Reply): Promise<void> | undefined;
  /** The next message of a caller who sends any. Undefined ends them. */
  receive?(): Received | undefined | Promise<Received | undefined>;
  readonly hasLargeMessages?: boolean;
  /** The longest that `receive` takes. */
  readonly patienceMs?: number;
  /** Read when a run ends: whether the caller has been told its id, or is about to be. */
  readonly isGivenRunId?: boolean;
  /** The body in its event, if the run starts before that is checked. */
  readonly uncheckedBody?: UncheckedBody;
}

export interface StartOptions {
  /** Ends the run's id. A recorded run with a key that was used before is not started again. */
  readonly key?: string;
  /** It may be given a reply before `start` returns. */
  readonly caller?: Caller;
  /** Passed on to every step. */
  readonly metadata?: Metadata;
  readonly trace?: TraceContext;
  /** As in a run's `Provenance`. */
  readonly calledBy?: string;
}

/** Exactly one of its methods is called, once. */
export interface Watcher {
  onEnd(ending: Ending): void;
  /** This host cannot tell how the run ends. */
  onLost(error: Partial<CallError>): void;
}

/** A run, in either mode, as the trigger that started it sees it. */
export interface RunHandle {
  readonly id: string;
  /** Resolves once the run is safe, with false if its key had been used. Rejects with a `CallError`. */
  readonly started: Promise<boolean>;
  /** Waits for the end, and meanwhile gives the replies to the caller. A run that has ended says so at once. */
  watch(watcher: Watcher): void;
  /** Stops waiting. The run goes on, unless it is cancelled, which undoes its finished steps. */
  leave(cancel: boolean): void;
}

/** `watch`, for callers that are not on the hot path. */
export function endOf(run: RunHandle): Promise<Ending> {
  return new Promise((onEnd, onLost) => run.watch({ onEnd, onLost }));
}

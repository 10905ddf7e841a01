import type { AttemptEnd } from '../../host/attempt-end.ts';
import type { Attempts, StreamKind, Target, Value } from '../plan.ts';
import type { OpenForm, Question } from './form.ts';
import type { Parcel } from './parcels.ts';

export interface StepCall {
  readonly target: Target;
  readonly attempts: Attempts;
  /** A value, or a `Remote`. */
  readonly input: unknown;
  /** `send`, `send[2]` or `outer[2].inner`. An undo has that of the step that it undoes. */
  readonly label: string;
  /** An undo runs even when the run is cancelled. */
  readonly isUndo: boolean;
  /** The run must learn whether such a call took effect, even if it is cancelled or given up. */
  readonly hasUndo?: true;
}

/** Hears one of the two, once, and never before `call` has returned. */
export interface CallListener {
  onOutput(output: unknown): void;
  /** The last attempt's. */
  onError(error: unknown): void;
}

export interface ReplyHead {
  readonly status?: number;
  readonly headers?: Readonly<Record<string, string>>;
  /** The name and id of a server-sent event. */
  readonly event?: string;
  readonly id?: string;
}

/** An answer, or one item of a stream. */
export interface Reply {
  readonly head: ReplyHead;
  readonly body: unknown;
  readonly stream: StreamKind | undefined;
}

export interface Received {
  readonly message: unknown;
}

/** What `World.evaluate` gives for a value that `resolve` is to work out. */
export const DEFERRED = Symbol('deferred');

/** All that a run does to the outside. A recorded run and an unrecorded one differ in this alone. */
export interface World {
  /** Makes every attempt. */
  call(call: StepCall, listener: CallListener): void;
  /**
   * Of a call with an undo that has ended: waits for the attempts that were given up, and never rejects. Undefined when
   * none of them can have taken effect.
   */
  lateAttempts?(label: string): Promise<AttemptEnd[]> | undefined;
  /** Parks the run. It rejects where a run cannot be parked. */
  sleep(ms: number): Promise<void>;
  /** For the trail. It stands still while the run works without waiting. */
  now(): number;
  /** Lets other runs work for a moment. */
  pause(): Promise<void>;
  /** A promise holds the step back until the caller has caught up. */
  reply(reply: Reply): Promise<void> | undefined;
  /** The caller's next message. Undefined ends them. Unset when the caller sends none. */
  readonly receive?: () => Received | undefined | Promise<Received | undefined>;
  /** Opens a form. Unset where a run cannot be parked. */
  ask?(question: Question): Promise<OpenForm>;
  /** Set where an expression must not take long. */
  evaluate?(value: Value, variables: ReadonlyMap<string, unknown>): unknown;
  /** Gives a promise of the items of a value that is too large to go through at once. */
  split?(value: unknown, maxItems: number): Promise<unknown> | undefined;
  /** Works out a value that is deferred, or depends on stored ones. A recorded run's is stored if it is large itself. */
  resolve(parcel: Parcel): Promise<Parcel>;
}

/** Names a call within its run. With the run's id before it, it is the handler's `ctx.info.key`. */
export function callIdOf({ label, isUndo }: StepCall): string {
  return isUndo ? `${label}/undo` : label;
}

/** `World.call`, for callers that are not on the hot path. */
export function called(world: World, call: StepCall): Promise<unknown> {
  return new Promise((onOutput, onError) => world.call(call, { onOutput, onError }));
}

/** For a world whose calls are promises. */
export function passOn(output: Promise<unknown>, listener: CallListener): void {
  output.then(
    (value) => listener.onOutput(value),
    (error: unknown) => listener.onError(error),
  );
}

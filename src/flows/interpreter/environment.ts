import type { Failure } from '../../common/failure.ts';
import type { Upstream } from '../../common/upstream.ts';
import type { AttemptEnd } from '../../host/attempts/attempt-end.ts';
import type { Schema } from '../../schema/contract.ts';
import type { Attempts, StreamKind, Target, Value } from '../plan.ts';
import type { ValueRef } from './value-refs.ts';

export interface StepCall {
  readonly target: Target;
  readonly attempts: Attempts;
  /** A value, or a `DeferredValue`. */
  readonly input: unknown;
  /** `send`, `send[2]` or `outer[2].inner`. An undo has that of the step that it undoes. */
  readonly label: string;
  /** In a retry, what names the call in place of its label. */
  readonly id?: string;
  /** An undo runs even when the run is cancelled. */
  readonly isUndo: boolean;
  /** The run must learn whether such a call took effect, even if it is cancelled or given up. */
  readonly hasUndo?: true;
}

/** What a flow reads as `steps.<name>.error`. */
export interface Reason {
  /** The handler's own, without the name of its activity. */
  readonly message: string;
  /** That of the error which the handler threw, or else the code of the failure. */
  readonly type: string;
  readonly details: readonly unknown[];
  readonly upstream?: Upstream;
}

export function reasonOf({ code, message, type, application, violations, upstream }: Failure): Reason {
  const details = application?.details ?? violations ?? [];
  const unnamed = code === 'handler-error' || code === 'non-retryable' ? 'Error' : code;
  return { message, type: application?.type || type || unnamed, details, ...(upstream && { upstream }) };
}

/** The error of a call's last attempt. */
export class StepError extends Error {
  readonly reason: Reason | undefined;

  constructor(message: string, reason: Reason | undefined) {
    super(message);
    this.reason = reason;
  }
}

/** Exactly one of its methods is called, once, and never before `RunEnvironment.call` has returned. */
export interface CallListener {
  onOutput(output: unknown): void;
  /** Gets the last attempt's error. */
  onError(error: unknown): void;
}

export interface ReplyHead {
  readonly status?: number;
  readonly headers?: Readonly<Record<string, string>>;
  /** The name and id of a server-sent event. */
  readonly event?: string;
  readonly id?: string;
  /** The body is what `asReplyFile` takes. */
  readonly isFile?: true;
  /** The body gives the run's id, so somebody may look for the run. */
  readonly namesRun?: true;
}

export function isJsonType(contentType: string): boolean {
  return /\bjson\b/.test(contentType);
}

/** An answer, or one item of a stream. */
export interface Reply {
  readonly head: ReplyHead;
  readonly body: unknown;
  readonly stream: StreamKind | undefined;
}

/** A caller's message or, for a loop that `sendsRefusals`, why it was not taken. */
export interface Received {
  readonly message?: unknown;
  readonly refusal?: Pick<Failure, 'code' | 'message' | 'violations'>;
}

/** What a form's pages say. */
export interface FormText {
  readonly title?: string;
  readonly description?: string;
  /** Labels and their values. */
  readonly details?: unknown;
  readonly afterwards?: string;
}

export interface Question extends FormText {
  readonly label: string;
  readonly schema: Schema;
  readonly maxBodyBytes?: number;
}

/** Why a form takes no more answers. It is `withdrawn` when its run fails or is stopped. */
export type FormEnd = 'answered' | 'timed-out' | 'withdrawn';

export interface OpenForm {
  readonly url: string;
  readonly answer: Promise<unknown>;
  /** Takes no more answers, and says whether one has come. */
  close(why: Exclude<FormEnd, 'answered'>): boolean;
}

export interface AwaitedEvent {
  readonly label: string;
  readonly event: string;
  readonly key: string;
  readonly schema?: Schema;
  readonly timeoutMs?: number;
}

export interface SentEvent extends Pick<AwaitedEvent, 'label' | 'event' | 'key'> {
  /** A value, or a `DeferredValue`. */
  readonly body: unknown;
}

/** What `RunEnvironment.evaluate` gives for a value that it leaves to `resolve`. */
export const DEFERRED = Symbol('deferred');

/** All that a run does to the outside. A recorded run and an unrecorded one differ in this alone. */
export interface RunEnvironment {
  /** The run's. */
  readonly id: string;
  /** Makes every attempt. */
  call(call: StepCall, listener: CallListener): void;
  /**
   * For an ended call that has an undo: waits for the attempts that were given up, and never rejects. Gives undefined
   * if none of them can have taken effect.
   */
  lateAttempts?(label: string): Promise<AttemptEnd[]> | undefined;
  /** Rejects in an unrecorded run, which cannot wait. */
  sleep(ms: number): Promise<void>;
  /** The time in step records. It stands still while the run works without waiting. */
  now(): number;
  /** Lets other runs work for a moment. */
  pause(): Promise<void>;
  /** If it gives a promise, the step waits until the caller has read earlier replies. */
  reply(reply: Reply): Promise<void> | undefined;
  /** Gives the caller's next message, or undefined after the last. Unset if the caller sends none. */
  readonly receive?: () => Received | undefined | Promise<Received | undefined>;
  /** Opens a form. Unset in an unrecorded run. */
  ask?(question: Question): Promise<OpenForm>;
  /** Gives undefined at the time-out, or once `stopped` resolves. Unset in an unrecorded run. */
  wait?(awaited: AwaitedEvent, stopped: Promise<void>): Promise<{ readonly body: unknown } | undefined>;
  send?(sent: SentEvent): Promise<void>;
  /** Decodes the input of a flow that a step calls. It may be given a `DeferredValue`, and may give a promise. */
  decode(schema: Schema, value: unknown): unknown;
  /** Replaces the default evaluation on the main thread, where it gives `DEFERRED` for a costly expression. */
  evaluate?(value: Value, variables: ReadonlyMap<string, unknown>): unknown;
  /** Gives a promise of the items of a value that is too large to go through at once. */
  split?(value: unknown, maxItems: number): Promise<unknown> | undefined;
  /** For a retry: gives each item of a list a name that depends on its value, and not on its position. */
  identify?(list: ValueRef): Promise<string[]>;
  /** Evaluates a deferred value. */
  resolve(ref: ValueRef): Promise<ValueRef>;
}

/** Names a call within its run. With the run's id before it, it is the handler's `ctx.info.key`. */
export function callIdOf({ label, id = label, isUndo }: StepCall): string {
  return isUndo ? `${id}/undo` : id;
}

/** `RunEnvironment.call`, for callers that are not on the hot path. */
export function callAsync(environment: RunEnvironment, call: StepCall): Promise<unknown> {
  return new Promise((onOutput, onError) => environment.call(call, { onOutput, onError }));
}

/** Reports a promise's outcome to a listener, for an environment whose calls are promises. */
export function forwardTo(output: Promise<unknown>, listener: CallListener): void {
  output.then(
    (value) => listener.onOutput(value),
    (error: unknown) => listener.onError(error),
  );
}

/** Calls `next` at once, unless the value is a promise. Most values are known at once, and a promise is costly. */
export function whenKnown(value: unknown, next: (known: unknown) => unknown): unknown {
  return value instanceof Promise ? value.then(next) : next(value);
}

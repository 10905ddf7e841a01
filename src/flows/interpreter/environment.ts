import type { AttemptEnd } from '../../host/attempts/attempt-end.ts';
import type { Schema } from '../../schema/contract.ts';
import { unwrap } from '../json.ts';
import type { Attempts, FormAction, StreamKind, Target, Value } from '../plan.ts';
import type { ValueRef } from './value-refs.ts';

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

/** What `RunEnvironment.evaluate` gives for a value that `resolve` is to work out. */
export const DEFERRED = Symbol('deferred');

/** All that a run does to the outside. A recorded run and an unrecorded one differ in this alone. */
export interface RunEnvironment {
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
  resolve(ref: ValueRef): Promise<ValueRef>;
}

/** Names a call within its run. With the run's id before it, it is the handler's `ctx.info.key`. */
export function callIdOf({ label, isUndo }: StepCall): string {
  return isUndo ? `${label}/undo` : label;
}

/** `RunEnvironment.call`, for callers that are not on the hot path. */
export function called(environment: RunEnvironment, call: StepCall): Promise<unknown> {
  return new Promise((onOutput, onError) => environment.call(call, { onOutput, onError }));
}

/** For a environment whose calls are promises. */
export function passOn(output: Promise<unknown>, listener: CallListener): void {
  output.then(
    (value) => listener.onOutput(value),
    (error: unknown) => listener.onError(error),
  );
}

/** What a form's page shows. */
export interface Question {
  readonly label: string;
  readonly schema: Schema;
  readonly title?: string;
  readonly description?: string;
}

export interface OpenForm {
  readonly url: string;
  readonly answer: Promise<unknown>;
  /** Takes no more answers, and says whether one has come. */
  close(): boolean;
}

export interface Asking {
  readonly label: string;
  /** The title and the description, evaluated. */
  readonly text: unknown;
  readonly stopped: Promise<void>;
  readonly notify: (url: string) => Promise<void>;
  /** Stands for the values if no answer comes. */
  readonly noValues: object;
}

/** Parks a run on a form. An answer that was accepted always counts, even one that ties with the time limit. */
export async function ask(
  environment: RunEnvironment,
  { schema, timeoutMs }: FormAction,
  asking: Asking,
): Promise<unknown> {
  if (!environment.ask)
    throw new Error('only a recorded run can wait for a form; remove "recorded: false" from the trigger');
  const { title, description } = unwrap(asking.text) as Record<string, unknown>;
  const form = await environment.ask({
    label: asking.label,
    schema,
    title: asText(title),
    description: asText(description),
  });
  try {
    await asking.notify(form.url);
    await Promise.race([
      form.answer,
      asking.stopped,
      ...(timeoutMs === undefined ? [] : [environment.sleep(timeoutMs)]),
    ]);
  } catch (error) {
    form.close();
    throw error;
  }
  return form.close() ? { answered: true, values: await form.answer } : { answered: false, values: asking.noValues };
}

function asText(wrapped: unknown): string | undefined {
  const value = unwrap(wrapped);
  return typeof value === 'string' ? value : undefined;
}

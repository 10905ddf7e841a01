import { base64Decode } from '@bufbuild/protobuf/wire';
import {
  ActivityFailure,
  type ActivityOptions,
  ApplicationFailure,
  CancellationScope,
  CancelledFailure,
  ChildWorkflowFailure,
  condition,
  executeChild,
  patched,
  type Payload,
  rootCause,
  scheduleActivity,
  TerminatedFailure,
  TimeoutFailure,
  workflowInfo,
} from '@temporalio/workflow';
import { isObject } from '../../../common/json.ts';
import { formatBytes } from '../../../common/quantities.ts';
import { callPayload } from '../../../envelope/call-writer.ts';
import {
  type AttemptEnd,
  type AttemptReport,
  type AttemptState,
  LATE_MS,
  stateOf,
  WANTS_REPORTS,
} from '../../../host/attempts/attempt-end.ts';
import type { RerunMemo } from '../../../host/durable/calls.ts';
import { callIdOf, type StepCall } from '../../interpreter/environment.ts';
import { AttemptEnds } from '../../interpreter/undoing.ts';
import { DeferredValue, valueIn, type ValueRef, writeInput } from '../../interpreter/value-refs.ts';
import { Raw } from '../../json.ts';
import type { Attempts } from '../../plan.ts';
import { needRoom } from './history-room.ts';
import { ACTIVITIES, type CallArgument, fromPayload, type Provenance, toPayload } from './protocol.ts';

/** Temporal's limit, less room for what is around a payload. */
export const MAX_TEMPORAL_PAYLOAD_BYTES = 2 * 1024 * 1024 - 4096;

const PIECE_BYTES = 1024 * 1024;
const CHORE = { startToCloseTimeout: '1m', retry: { maximumAttempts: 5 } } as const;

const utf8 = new TextEncoder();
const BINARY = { encoding: utf8.encode('binary/plain') };
const REPORTED = { [WANTS_REPORTS]: utf8.encode('true') };

/** The calls of one workflow. It makes them as the platform's bindings do, in envelopes. */
export class Calls {
  readonly late = new LateAttempts();
  readonly #provenance: Provenance;
  readonly #gate = new Gate();

  constructor({ service, flow, metadata, trace }: Provenance) {
    this.#provenance = { service, flow, metadata, trace };
  }

  /** Rejects with a plain error that says what the last attempt did. */
  call(call: StepCall): Promise<unknown> {
    const made = call.isUndo ? CancellationScope.nonCancellable(() => this.#call(call)) : this.#call(call);
    const startedAt = Date.now();
    return made.catch((error: unknown) => {
      if (call.hasUndo) this.late.noteFailure(call, error, Date.now() - startedAt);
      rethrowPlainly(error);
    });
  }

  async resolve(ref: ValueRef, isUndo = false): Promise<ValueRef> {
    const whole = toPayload(ref);
    const argument = fits(whole) ? whole : toPayload(await this.store(ref, isUndo));
    const send = (): Promise<Payload> => scheduleActivity(ACTIVITIES.resolve, [argument], CHORE);
    return fromPayload(await this.#send(argument, isUndo, send).catch(rethrowPlainly));
  }

  /** Ends the workflow's task. A timer would too, but may take a second however short it is. */
  async pause(): Promise<void> {
    const argument = toPayload(null);
    await this.#send(argument, false, () => scheduleActivity(ACTIVITIES.pause, [argument], CHORE)).catch(
      rethrowPlainly,
    );
  }

  /** Moves a value reference to the state folder, in pieces that a payload holds, and gives the one that stands for it. */
  async store(ref: ValueRef, isUndo = false): Promise<ValueRef> {
    const json = toPayload(ref).data!;
    const kept = Array.from({ length: Math.ceil(json.length / PIECE_BYTES) }, (_, index) => {
      const piece = { metadata: BINARY, data: json.slice(index * PIECE_BYTES, (index + 1) * PIECE_BYTES) };
      return this.#send(piece, isUndo, () => scheduleActivity(ACTIVITIES.keep, [piece], CHORE));
    });
    return { pieces: (await Promise.all(kept).catch(rethrowPlainly)).map(fromPayload<string>) };
  }

  async #call(call: StepCall): Promise<unknown> {
    const { target, input, attempts } = call;
    const isLocal = target.queue === undefined && !target.isWorkflow;
    if (input instanceof DeferredValue && isLocal) return this.#relay(call, input.ref);
    const known = input instanceof DeferredValue ? valueIn(await this.resolve(input.ref, call.isUndo)) : input;
    if (known instanceof DeferredValue)
      throw new Error('a stored value this large can only go to an activity of this service');

    const argument = this.#envelope(call, known);
    if (isLocal && !fits(argument)) return this.#relay(call, { value: known });
    const taskQueue = target.queue ?? this.#provenance.service;
    const { retry, startToCloseTimeout, ...options } = optionsOf(attempts);
    const result = await this.#send(argument, call.isUndo, () =>
      target.isWorkflow
        ? executeChild<(argument: Payload) => Promise<Payload>>(target.activity, {
            args: [argument],
            workflowId: `${workflowInfo().workflowId}/${recordedIdOf(call)}`,
            taskQueue,
            workflowRunTimeout: startToCloseTimeout,
            retry,
          })
        : scheduleActivity(target.activity, [argument], {
            ...options,
            retry,
            startToCloseTimeout,
            taskQueue,
            activityId: recordedIdOf(call),
          }),
    );
    // An output that no envelope holds comes as a value reference.
    if (isLocal && new TextDecoder().decode(result?.metadata?.encoding) === 'json/plain')
      return valueIn(fromPayload(result));
    const output = result?.data?.length ? fromPayload<{ payload?: string }>(result).payload : undefined;
    return output ? new Raw(base64Decode(output)) : {};
  }

  /** A host of this service reads the stored values, makes the input and calls the handler. */
  async #relay(call: StepCall, ref: ValueRef): Promise<unknown> {
    const argumentWith = (input: ValueRef): Payload =>
      toPayload({ ...this.#provenance, ...call, input } satisfies CallArgument);
    const whole = argumentWith(ref);
    const argument = fits(whole) ? whole : argumentWith(await this.store(ref, call.isUndo));
    const options = { ...optionsOf(call.attempts), activityId: recordedIdOf(call), summary: call.target.activity };
    const result = await this.#send(argument, call.isUndo, () =>
      scheduleActivity(ACTIVITIES.call, [argument], options),
    );
    return valueIn(fromPayload(result));
  }

  #envelope({ target, label, hasUndo }: StepCall, input: unknown): Payload {
    const { service, flow, trace } = this.#provenance;
    const { json, metadata } = writeInput(target, input, this.#provenance.metadata);
    const activity = `${target.queue ?? service}.${target.activity}`;
    const envelope = callPayload({ activity, payload: json, binding: flow, step: label, metadata, trace });
    const isReported = hasUndo && target.queue === undefined && !target.isWorkflow;
    return isReported ? { ...envelope, metadata: { ...envelope.metadata, ...REPORTED } } : envelope;
  }

  /** Left to the server, either limit would end the run with no undo and no word of which step it was. */
  async #send(argument: Payload, isUndo: boolean, send: () => Promise<Payload>): Promise<Payload> {
    const bytes = argument.data?.length ?? 0;
    if (!fits(argument)) {
      const remedy = 'only an activity of this service can take it by reference, so pass less to the step';
      throw new Error(`the input is ${formatBytes(bytes)} as a payload, over Temporal's limit; ${remedy}`);
    }
    return this.#gate.pass(bytes, () => {
      if (!isUndo) needRoom();
      return send();
    });
  }
}

export function fits({ data }: Payload): boolean {
  return (data?.length ?? 0) <= MAX_TEMPORAL_PAYLOAD_BYTES;
}

function optionsOf({ startToCloseMs, heartbeatMs, count, initialMs, maxMs, backoff }: Attempts): ActivityOptions {
  return {
    startToCloseTimeout: startToCloseMs,
    heartbeatTimeout: heartbeatMs,
    // A handler with no heartbeats never hears of a cancellation. It must end before any undo, and be undone itself.
    cancellationType: 'WAIT_CANCELLATION_COMPLETED',
    retry: { maximumAttempts: count, initialInterval: initialMs, maximumInterval: maxMs, backoffCoefficient: backoff },
  };
}

function rethrowPlainly(error: unknown): never {
  throw new Error(rootCause(error) ?? String(error));
}

/** Ids are checked on a replay, and an older host passes over the memo. */
const PATCH = 'riser-new-id-after-undo';

const undoneByMemo = new WeakMap<object, ReadonlySet<string>>();

/** The id of a call in the history. A step that earlier runs with this workflow id have undone gets a new one. */
function recordedIdOf(call: StepCall): string {
  const { undone } = (workflowInfo().memo ?? {}) as RerunMemo;
  if (!undone || !patched(PATCH)) return callIdOf(call);
  if (!undoneByMemo.has(undone)) undoneByMemo.set(undone, new Set(fromPayload<string[]>(undone)));
  let { label } = call;
  for (let round = 2; undoneByMemo.get(undone)?.has(label); round++) label = `${call.label}/${round}`;
  return callIdOf({ ...call, label });
}

/** Temporal takes 4 MB in a message and 2,000 pending activities in a run. */
const MAX_BYTES = 2 * 1024 * 1024;
const MAX_CALLS = 1000;

/**
 * Bounds the calls in flight by their size and their number, and lets them through in the order of their coming. The
 * calls that one workflow task starts travel in one message, and all of them are in flight when it is sent.
 */
class Gate {
  readonly #waiting: { bytes: number; admit: () => void }[] = [];
  #bytes = 0;
  #calls = 0;

  async pass<T>(bytes: number, call: () => Promise<T>): Promise<T> {
    await new Promise<void>((admit) => {
      this.#waiting.push({ bytes, admit });
      this.#admit();
    });
    try {
      return await call();
    } finally {
      this.#bytes -= bytes;
      this.#calls -= 1;
      this.#admit();
    }
  }

  #admit(): void {
    for (let next = this.#waiting[0]; next; next = this.#waiting[0]) {
      if (this.#calls > 0 && (this.#calls >= MAX_CALLS || this.#bytes + next.bytes > MAX_BYTES)) return;
      this.#bytes += next.bytes;
      this.#calls += 1;
      this.#waiting.shift()?.admit();
    }
  }
}

/** A host reports a handler that has not ended after `LATE_MS`. Past this much more, the host has died. */
const MARGIN_MS = 5000;

/** The types of failure by which the platform's services say that a handler was given up, or has crashed. */
const GIVEN_UP_TYPES = ['backplane.Timeout', 'backplane.Panic', 'riser.Stopping'];

/** What a workflow knows of the attempts at its calls with an undo, from the hosts' reports and from failures. */
export class LateAttempts {
  readonly #calls = new Map<string, AttemptEnds>();

  /** Any client can send a signal, and an error here would leave the run stuck. */
  report(payload: Payload | undefined): void {
    const report = jsonIn(payload) as Partial<AttemptReport<ValueRef>> | undefined;
    const { label, attempt, state, output } = report ?? {};
    if (typeof label !== 'string' || typeof attempt !== 'number' || typeof state !== 'string') return;
    this.#of(label).note(attempt, { state, output: isObject(output) ? valueIn(output) : undefined });
  }

  /** Notes what the failure of a call shows, and its reports have not. */
  noteFailure({ label, target, attempts }: StepCall, error: unknown, tookMs: number): void {
    if (!(error instanceof ActivityFailure || error instanceof ChildWorkflowFailure)) return;
    const { cause, retryState } = error;
    const latest = this.#calls.get(label)?.latest;
    const limitMs = Math.min(attempts.startToCloseMs, (!target.isWorkflow && attempts.heartbeatMs) || Infinity);
    const mayHaveRetried = attempts.count > 1 && tookMs >= limitMs;
    const isReported = target.queue === undefined && !target.isWorkflow;
    if (cause instanceof TimeoutFailure || cause instanceof TerminatedFailure) {
      const attempt = retryState === 'MAXIMUM_ATTEMPTS_REACHED' ? attempts.count : (latest ?? 1);
      return this.#of(label).note(attempt, { state: isReported ? 'running' : 'unseen' });
    }
    if (latest !== undefined) return;
    const state = cause instanceof ApplicationFailure ? stateIn(cause, target.isWorkflow) : 'failed';
    if (state !== 'failed') this.#of(label).note(1, { state });
    // Temporal does not say how the attempts before the last ended, and no later attempt has reported them.
    else if (mayHaveRetried && !isReported) this.#of(label).note(1, { state: 'unseen' });
    else if (mayHaveRetried && cause instanceof CancelledFailure) this.#of(label).note(1, { state: 'running' });
  }

  /** As `RunEnvironment.lateAttempts`. */
  endsOf(label: string): Promise<AttemptEnd[]> | undefined {
    const ends = this.#calls.get(label);
    if (!ends || ends.haveAllFailed || !patched('late-attempts')) return undefined;
    return CancellationScope.nonCancellable(async () => {
      if (ends.isRunning) await condition(() => !ends.isRunning, LATE_MS + MARGIN_MS);
      return ends.all;
    });
  }

  #of(label: string): AttemptEnds {
    if (!this.#calls.has(label)) this.#calls.set(label, new AttemptEnds());
    return this.#calls.get(label)!;
  }
}

/** A workflow may pass on the failure of one of its activities, and has then had its own chance to undo. */
function stateIn({ type, details }: ApplicationFailure, isWorkflow = false): AttemptState {
  if (isWorkflow) return 'failed';
  if (GIVEN_UP_TYPES.includes(type ?? '')) return 'unseen';
  return stateOf(String(jsonIn(details?.[0] as Payload | undefined)?.code));
}

function jsonIn(payload: Payload | undefined): Record<string, unknown> | undefined {
  try {
    const value = fromPayload(payload!);
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

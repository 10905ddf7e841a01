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
  sleep,
  TerminatedFailure,
  TimeoutFailure,
  workflowInfo,
} from '@temporalio/workflow';
import { backoffMs, type BackoffPolicy } from '../../../common/backoff.ts';
import { isObject } from '../../../common/json.ts';
import { remember } from '../../../common/memo.ts';
import { formatBytes } from '../../../common/quantities.ts';
import { binaryCallPayload, callPayload, outputInBinary } from '../../../envelope/call-writer.ts';
import {
  type AttemptEnd,
  type AttemptReport,
  type AttemptState,
  LATE_MS,
  stateOf,
  WANTS_REPORTS,
} from '../../../host/attempts/attempt-end.ts';
import type { RerunMemo } from '../../../host/durable/calls.ts';
import type { Schema } from '../../../schema/contract.ts';
import { childIdOf, excessOf } from '../../../temporal/id-limit.ts';
import { callIdOf, type Reason, type StepCall, StepError } from '../../interpreter/environment.ts';
import { AttemptEnds } from '../../interpreter/undoing.ts';
import { DeferredValue, packedRefOf, valueIn, type ValueRef, writeInput } from '../../interpreter/value-refs.ts';
import { LARGE_BYTES, Raw } from '../../json.ts';
import { type Attempts, isLocalActivity } from '../../plan.ts';
import { goesWhole, piecesOf, refInPieces, RELEASED_LIMIT_BYTES, sendsWhole } from '../released/commands.ts';
import { plainArguments, plainFailure, plainResult, UnreadableResult } from './plain-calls.ts';
import {
  ACTIVITIES,
  type CallArgument,
  type DecodeArgument,
  fromPayload,
  MAX_HELD_BYTES,
  type Provenance,
  type RunArgument,
  stepWorkflowIdOf,
  toPayload,
  WORKFLOWS,
} from './protocol.ts';
import { jsonIn, reasonIn } from './reasons.ts';

/** Temporal's limits on a history, less room for what is in flight, and for the undos that end a run. */
const MAX_HISTORY_EVENTS = 46_000;
const MAX_HISTORY_BYTES = 40 * 1024 * 1024;

/** Temporal does not count what is in the store. A replay writes each input again, and this much takes it some seconds. */
const MAX_SENT_BYTES = 2 * 1024 * 1024 * 1024;

/** The attempts last through some minutes in which the store is down. */
const HOST_WORK: ActivityOptions = {
  startToCloseTimeout: '1m',
  retry: { maximumAttempts: 20, maximumInterval: '30s' },
};

/** A deploy may leave a plugin refused. A call of it then waits for the repair, about a day in all, and is made anew. */
const WHILE_REFUSED: BackoffPolicy = { initialMs: 2000, maxMs: 300_000 };
const REFUSED_WAITS = 300;
const REFUSED_PATCH = 'riser-wait-while-refused';

const utf8 = new TextEncoder();
const REPORTED = { [WANTS_REPORTS]: utf8.encode('true') };

/** The calls of one workflow. It makes them as the platform's bindings do, in envelopes. */
export class Calls {
  readonly late = new LateAttempts();
  readonly #provenance: Provenance;
  readonly #gate = new Gate();
  readonly #wasUnrecorded: boolean;
  #receivedBytes = 0;
  #sentBytes = 0;

  constructor({ service, flow, metadata, trace, idLimit, retry }: Provenance & Pick<RunArgument, 'retry'>) {
    this.#wasUnrecorded = retry?.wasUnrecorded === true;
    this.#provenance = { service, flow, metadata, trace, idLimit };
  }

  /** Rejects with a plain error that says what the last attempt did. */
  call(call: StepCall, round = 1): Promise<unknown> {
    const made = call.isUndo ? CancellationScope.nonCancellable(() => this.#call(call)) : this.#call(call);
    const startedAt = Date.now();
    return made.catch((error: unknown) => {
      if (call.hasUndo) this.late.noteFailure(call, error, Date.now() - startedAt);
      if (round > REFUSED_WAITS || !isRefused(error) || !patched(REFUSED_PATCH)) {
        if (call.target.calling && isOfCall(error))
          throw new StepError(plainFailure(call.target, error), reasonIn(error));
        rethrowPlainly(error);
      }
      const wait = (): Promise<void> => sleep(backoffMs(WHILE_REFUSED, round));
      const waited = call.isUndo ? CancellationScope.nonCancellable(wait) : wait();
      return waited.then(() => this.call(call, round + 1), rethrowPlainly);
    });
  }

  async resolve(ref: ValueRef, isUndo = false): Promise<ValueRef> {
    const whole = toPayload(ref);
    const argument = goesWhole(whole) ? whole : toPayload(await this.store(ref, isUndo));
    return fromPayload(await this.#askHost(ACTIVITIES.resolve, argument, isUndo).catch(rethrowPlainly));
  }

  async decode(schema: Schema, value: unknown): Promise<unknown> {
    const argumentWith = (input: ValueRef): Payload => toPayload({ schema, input } satisfies DecodeArgument);
    const ref = packedRefOf(value);
    const whole = argumentWith(ref);
    const argument = goesWhole(whole) ? whole : argumentWith(await this.store(ref));
    return valueIn(fromPayload(await this.#askHost(ACTIVITIES.decode, argument, false).catch(rethrowPlainly)));
  }

  async identify(list: ValueRef): Promise<string[]> {
    const whole = toPayload(packedRefOf(valueIn(list)));
    const argument = goesWhole(whole) ? whole : toPayload(await this.store(list));
    return fromPayload(await this.#askHost(ACTIVITIES.identify, argument, false).catch(rethrowPlainly));
  }

  /** The reverse of `store`, for a value that the workflow itself must know. */
  async load(ref: ValueRef): Promise<unknown> {
    if (!('pieces' in ref)) return valueIn(ref);
    const pieces: Payload[] = [];
    for (const id of ref.pieces)
      pieces.push(await this.#askHost(ACTIVITIES.read, toPayload(id), false).catch(rethrowPlainly));
    return valueIn(refInPieces(pieces));
  }

  /** Counts a payload that the run is given. */
  noteReceived(payload: Payload | undefined): void {
    this.#receivedBytes += payload?.data?.length ?? 0;
  }

  noteSent(bytes: number): void {
    this.#sentBytes += bytes;
  }

  /** Throws if the run is nearly full. Temporal would terminate it, with no undo and without naming the step. */
  needRoom(): void {
    const { historyLength, historySize } = workflowInfo();
    if (historyLength >= MAX_HISTORY_EVENTS || historySize >= MAX_HISTORY_BYTES)
      throw new Error(
        "the run's history is full; give each item less, split the work between runs, or use recorded: false",
      );
    const remedy = 'pass large data as files, or split the work between runs';
    if (this.#receivedBytes > MAX_HELD_BYTES)
      throw new Error(`the run has been given more than ${formatBytes(MAX_HELD_BYTES)} of values; ${remedy}`);
    if (this.#sentBytes > MAX_SENT_BYTES)
      throw new Error(`the run's inputs and replies come to more than ${formatBytes(MAX_SENT_BYTES)}; ${remedy}`);
  }

  /** Runs one of Riser's own activities for a step. */
  ask(activity: string, argument: Payload, options: ActivityOptions): Promise<Payload> {
    return this.#askHost(activity, argument, false, options).catch(rethrowPlainly);
  }

  /** Ends the workflow's task. A timer would too, but may take a second however short it is. */
  async pause(): Promise<void> {
    await this.#askHost(ACTIVITIES.pause, toPayload(null), false).catch(rethrowPlainly);
  }

  /** Only for a replay: see released/commands.ts. */
  async store(ref: ValueRef, isUndo = false): Promise<ValueRef> {
    const kept = piecesOf(ref).map((piece) => this.#askHost(ACTIVITIES.keep, piece, isUndo));
    return { pieces: (await Promise.all(kept).catch(rethrowPlainly)).map(fromPayload<string>) };
  }

  async #call(call: StepCall): Promise<unknown> {
    const { target, input, attempts } = call;
    const isLocal = isLocalActivity(target);
    this.#refuseLongNames(call);
    if (input instanceof DeferredValue && isLocal) return this.#relay(call, input.ref);
    const known = input instanceof DeferredValue ? valueIn(await this.resolve(input.ref, call.isUndo)) : input;
    if (known instanceof DeferredValue)
      throw new Error('a stored value this large can only go to an activity of this service');

    if (!isLocal && this.#wasUnrecorded && call.id === call.label) return this.#callAsUnrecorded(call, known);
    const args = target.calling ? plainArguments(known) : [this.#envelope(call, known)];
    if (isLocal && !args.every(goesWhole)) return this.#relay(call, { value: known });
    const taskQueue = target.queue ?? this.#provenance.service;
    const options = optionsOf(attempts);
    const start = (): Promise<Payload> =>
      target.isWorkflow
        ? executeChild<(...args: Payload[]) => Promise<Payload>>(target.activity, {
            args,
            workflowId: childIdOf(workflowInfo().workflowId, recordedIdOf(call), this.#provenance.idLimit),
            taskQueue,
            workflowRunTimeout: options.startToCloseTimeout,
            retry: options.retry,
            priority: options.priority,
          })
        : scheduleActivity(target.activity, args, { ...options, taskQueue, activityId: recordedIdOf(call) });
    const result = await this.#send(args, call.isUndo, start, taskQueue === this.#provenance.service);
    if (target.calling) return plainResult(target, result);
    const encoding = new TextDecoder().decode(result?.metadata?.encoding);
    if (isLocal && encoding === 'binary/protobuf') return new Raw(outputInBinary(result.data!));
    // An earlier release gave a large output as a `ReleasedRef`.
    if (isLocal && encoding === 'json/plain') return valueIn(fromPayload(result));
    const output = result?.data?.length ? fromPayload<{ payload?: string }>(result).payload : undefined;
    return output ? new Raw(base64Decode(output)) : {};
  }

  /** Temporal would fail the workflow's task, again and again. Its database has no column for these. */
  #refuseLongNames(call: StepCall): void {
    const { idLimit } = this.#provenance;
    if (idLimit?.unit !== 'bytes') return;
    const excess =
      excessOf("the step's name, with those of the loops around it,", recordedIdOf(call), idLimit) ??
      excessOf("the activity's name", call.target.activity, idLimit) ??
      excessOf("the queue's name", call.target.queue ?? '', idLimit);
    if (excess) throw new Error(excess);
  }

  /** Makes again a call that an unrecorded run made through a workflow of its own, whose id is a part of the call's key. */
  async #callAsUnrecorded(call: StepCall, value: unknown): Promise<unknown> {
    const args = [toPayload({ ...this.#provenance, ...call, input: { value } } satisfies CallArgument)];
    const options = { args, workflowId: stepWorkflowIdOf(workflowInfo().workflowId, call, this.#provenance.idLimit) };
    const start = (): Promise<Payload> =>
      executeChild<(...args: Payload[]) => Promise<Payload>>(WORKFLOWS.step, options);
    try {
      return new Raw((await this.#send(args, call.isUndo, start)).data!);
    } catch (error) {
      const { cause } = error as Error;
      if (!(cause instanceof ApplicationFailure)) throw error;
      const [ends, reason] = (cause.details ?? []).map((detail) => fromPayload(detail as Payload));
      if (call.hasUndo) this.late.noteEnds(call.label, ends as AttemptEnd[]);
      throw new StepError(cause.message, reason as Reason | undefined);
    }
  }

  /** For an input that reads a `ReleasedRef`: a host of this service makes it, and calls the handler. */
  async #relay(call: StepCall, ref: ValueRef): Promise<unknown> {
    const argumentWith = (input: ValueRef): Payload =>
      toPayload({ ...this.#provenance, ...call, input } satisfies CallArgument);
    const whole = argumentWith(ref);
    const argument = goesWhole(whole) ? whole : argumentWith(await this.store(ref, call.isUndo));
    // The host routes the call by its summary. The converter of these workflows takes only payloads.
    const summary = toPayload(call.target.activity) as unknown as string;
    const options = { ...optionsOf(call.attempts), activityId: recordedIdOf(call), summary };
    return valueIn(fromPayload(await this.#askHost(ACTIVITIES.call, argument, call.isUndo, options)));
  }

  #envelope({ target, label, hasUndo }: StepCall, input: unknown): Payload {
    const { service, flow, trace } = this.#provenance;
    const { json, metadata } = writeInput(target, input, this.#provenance.metadata);
    const activity = `${target.queue ?? service}.${target.activity}`;
    // Base64 would cost more than all else that a run does with a large input.
    const write =
      isLocalActivity(target) && json.length > LARGE_BYTES && sendsWhole() ? binaryCallPayload : callPayload;
    const envelope = write({ activity, payload: json, binding: flow, step: label, metadata, trace });
    const isReported = hasUndo && isLocalActivity(target);
    return isReported ? { ...envelope, metadata: { ...envelope.metadata, ...REPORTED } } : envelope;
  }

  /** Runs one of Riser's own activities. */
  #askHost(activity: string, argument: Payload, isUndo: boolean, options = HOST_WORK): Promise<Payload> {
    return this.#send([argument], isUndo, () => scheduleActivity(activity, [argument], options));
  }

  /** What goes to this service itself (`isOwn`) is in the store if it is large, and takes little of Temporal's message. */
  async #send(args: Payload[], isUndo: boolean, send: () => Promise<Payload>, isOwn = true): Promise<Payload> {
    const bytes = args.reduce((sum, { data }) => sum + (data?.length ?? 0), 0);
    if (bytes > RELEASED_LIMIT_BYTES && !sendsWhole())
      throw new Error(`the input is ${formatBytes(bytes)} as a payload, over Temporal's limit`);
    const isStored = isOwn && bytes > LARGE_BYTES && sendsWhole();
    const start = (): Promise<Payload> => {
      if (!isUndo) this.needRoom();
      this.noteSent(bytes);
      return send();
    };
    return this.#gate.pass(isStored ? Math.ceil(bytes / STORED_PER_BYTE) : bytes, start, (result) =>
      this.noteReceived(result),
    );
  }
}

function optionsOf(attempts: Attempts): ActivityOptions {
  const { startToCloseMs, heartbeatMs, count, initialMs, maxMs, backoff, priority } = attempts;
  return {
    startToCloseTimeout: startToCloseMs,
    heartbeatTimeout: heartbeatMs,
    // A handler with no heartbeats never hears of a cancellation. It must end before any undo, and be undone itself.
    cancellationType: 'WAIT_CANCELLATION_COMPLETED',
    retry: { maximumAttempts: count, initialInterval: initialMs, maximumInterval: maxMs, backoffCoefficient: backoff },
    priority: priority === undefined ? undefined : { priorityKey: priority },
  };
}

function isOfCall(error: unknown): error is ActivityFailure | ChildWorkflowFailure {
  return error instanceof ActivityFailure || error instanceof ChildWorkflowFailure;
}

function isRefused(error: unknown): boolean {
  const cause = error instanceof ActivityFailure ? error.cause : undefined;
  return cause instanceof ApplicationFailure && jsonIn(cause.details?.[0] as Payload | undefined)?.isRefused === true;
}

function rethrowPlainly(error: unknown): never {
  if (error instanceof StepError) throw error;
  throw new StepError(rootCause(error) ?? String(error), reasonIn(error));
}

/** A replay checks the calls' ids, and a run that an older host began has ignored the memo `undone`. */
const PATCH = 'riser-new-id-after-undo';

const undoneByMemo = new WeakMap<object, ReadonlySet<string>>();

/** The id of a call in the history. A step that earlier runs with this workflow id have undone gets a new one. */
function recordedIdOf(call: StepCall): string {
  const { undone } = (workflowInfo().memo ?? {}) as RerunMemo;
  if (!undone || !patched(PATCH)) return callIdOf(call);
  const labels = remember(undoneByMemo, undone, () => new Set(fromPayload<string[]>(undone)));
  let { label } = call;
  for (let round = 2; labels.has(label); round++) label = `${call.label}/${round}`;
  return callIdOf({ ...call, label });
}

/** Temporal takes 4 MB in a message and 2,000 pending activities in a run. */
const MAX_BYTES = 2 * 1024 * 1024;
const MAX_CALLS = 1000;
/** So the inputs in flight that are in the store come to 128 MB at most. */
const STORED_PER_BYTE = 64;

/**
 * Bounds the calls in flight by their size and their number, and lets them through in the order of their coming. The
 * calls that one workflow task starts travel in one message, and all of them are in flight when it is sent.
 */
class Gate {
  readonly #waiting: { bytes: number; admit: () => void }[] = [];
  #bytes = 0;
  #calls = 0;

  async pass<T>(bytes: number, call: () => Promise<T>, onResult: (result: T) => void): Promise<T> {
    await new Promise<void>((admit) => {
      this.#waiting.push({ bytes, admit });
      this.#admit();
    });
    try {
      const result = await call();
      onResult(result);
      return result;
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
class LateAttempts {
  readonly #ends = new AttemptEnds();

  /** Any client can send a signal, and an error here would leave the run stuck. */
  report(payload: Payload | undefined): void {
    const report = jsonIn(payload) as Partial<AttemptReport<ValueRef>> | undefined;
    const { label, attempt, state, output } = report ?? {};
    if (typeof label !== 'string' || typeof attempt !== 'number' || typeof state !== 'string') return;
    this.#ends.note(label, attempt, { state, output: isObject(output) ? valueIn(output) : undefined });
  }

  noteEnds(label: string, ends: readonly AttemptEnd[]): void {
    for (const [attempt, end] of ends.entries()) this.#ends.note(label, attempt, end);
  }

  /** Notes what the failure of a call shows, and its reports have not. */
  noteFailure({ label, target, attempts }: StepCall, error: unknown, tookMs: number): void {
    if (error instanceof UnreadableResult) return this.#ends.note(label, 1, { state: 'unread' });
    if (!isOfCall(error)) return;
    const { cause, retryState } = error;
    const latest = this.#ends.latest(label);
    const limitMs = Math.min(attempts.startToCloseMs, (!target.isWorkflow && attempts.heartbeatMs) || Infinity);
    const mayHaveRetried = attempts.count > 1 && tookMs >= limitMs;
    const isReported = isLocalActivity(target);
    if (cause instanceof TimeoutFailure || cause instanceof TerminatedFailure) {
      const attempt = retryState === 'MAXIMUM_ATTEMPTS_REACHED' ? attempts.count : (latest ?? 1);
      return this.#ends.note(label, attempt, { state: isReported ? 'running' : 'unseen' });
    }
    // A host that lacks the activity reports nothing. Number 0 keeps this apart from the attempts of a call made anew.
    if (mayHaveRetried && cause instanceof ApplicationFailure && cause.type === 'riser.UnknownActivity')
      return this.#ends.note(label, 0, { state: 'unseen' });
    if (latest !== undefined) return;
    const state = cause instanceof ApplicationFailure ? stateIn(cause, target.isWorkflow) : 'failed';
    if (state !== 'failed') this.#ends.note(label, 1, { state });
    // Temporal does not say how the attempts before the last ended, and no later attempt has reported them.
    else if (mayHaveRetried && !isReported) this.#ends.note(label, 1, { state: 'unseen' });
    else if (mayHaveRetried && cause instanceof CancelledFailure) this.#ends.note(label, 1, { state: 'running' });
  }

  /** As `RunEnvironment.lateAttempts`. */
  endsOf(label: string): Promise<AttemptEnd[]> | undefined {
    const ends = this.#ends;
    if (ends.haveAllFailed(label) || !patched('late-attempts')) return undefined;
    return CancellationScope.nonCancellable(async () => {
      if (ends.isRunning(label)) await condition(() => !ends.isRunning(label), LATE_MS + MARGIN_MS);
      return ends.of(label);
    });
  }
}

/** A workflow may pass on the failure of one of its activities, and has then had its own chance to undo. */
function stateIn({ type, details }: ApplicationFailure, isWorkflow = false): AttemptState {
  if (isWorkflow) return 'failed';
  if (GIVEN_UP_TYPES.includes(type ?? '')) return 'unseen';
  return stateOf(String(jsonIn(details?.[0] as Payload | undefined)?.code));
}

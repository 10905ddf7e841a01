import { backoffMs } from '../../../common/backoff.ts';
import { type Failure, FAILURES, isFailure, type Outcome } from '../../../common/failure.ts';
import { soon } from '../../../common/soon.ts';
import { REAL_TIMERS, type Timers } from '../../../common/timers.ts';
import type { AttemptEnd } from '../../../host/attempts/attempt-end.ts';
import { HeartbeatLimit } from '../../../host/attempts/heartbeats.ts';
import { type EndListener, UndoableAttempt } from '../../../host/attempts/undoable-attempt.ts';
import { type CallRequest, type Dispatcher, type Gate, refusalOf } from '../../../host/dispatcher.ts';
import type { Served } from '../../../host/registry.ts';
import type { CallHandle } from '../../../plugins/threads/pool.ts';
import { type BodyCheck, type CallOrigin, UNCHECKED } from '../../../plugins/threads/protocol.ts';
import { callIdOf, type CallListener, reasonOf, type StepCall, StepError } from '../../interpreter/environment.ts';
import { type Metadata, writeInput, type WrittenInput } from '../../interpreter/value-refs.ts';
import { bytesOf, jsonOf, Raw } from '../../json.ts';
import type { Provenance } from '../recorded/protocol.ts';
import type { UncheckedBody } from './unchecked-body.ts';

type Writable<Type> = { -readonly [Key in keyof Type]: Type[Key] };

const CANCELLED: Failure = { code: 'cancelled', message: 'the run was cancelled' };

export interface CallingRun {
  readonly id: string;
  readonly dispatcher: Pick<Dispatcher, 'find' | 'dispatch'> & Partial<Pick<Dispatcher, 'gate'>>;
  readonly timers?: Timers;
  readonly provenance: Provenance;
  readonly calls: OpenCalls;
  readonly uncheckedBody: UncheckedBody | undefined;
  noteOutput(bytes: number): void;
  noteAttempt(label: string, attempt: number, end: AttemptEnd): void;
}

/** One call of an unrecorded run, retried as Temporal would retry it. */
export class Attempts {
  readonly #run: CallingRun;
  readonly #call: StepCall;
  #input: Uint8Array;
  /** Set while `#input` is a body as it was sent. */
  #unchecked: { readonly body: UncheckedBody; readonly check: BodyCheck } | undefined;
  readonly #metadata: Metadata | undefined;
  readonly #listener: CallListener;
  #heartbeats: HeartbeatLimit | undefined;
  #attempt = 0;
  /** The details of the last heartbeat, for the next attempt. */
  #lastBeat: string | undefined;
  #isCancelled = false;
  #handle: CallHandle | undefined;
  /** Set during a back-off or a wait for a limit, which it cancels. */
  #retry: (() => void) | undefined;

  constructor(run: CallingRun, call: StepCall, listener: CallListener, written?: WrittenInput) {
    const { target, input, hasUndo } = call;
    const body = written || hasUndo || target.writeBy !== undefined ? undefined : run.uncheckedBody;
    const check = body?.checkFor(input);
    if (body && check) this.#unchecked = { body, check };
    const sent = this.#unchecked ? new Raw(this.#unchecked.body.sent) : input;
    const { json, metadata } = written ?? writeInput(target, sent, run.provenance.metadata);
    this.#run = run;
    this.#call = call;
    this.#input = bytesOf(json);
    this.#metadata = metadata;
    this.#listener = listener;
    if (!call.isUndo) run.calls.add(this);
  }

  /** An attempt that can be undone is left to finish: a handler that is told to stop may still take effect, unheard. */
  cancel(isUrgent: boolean): void {
    this.#isCancelled = true;
    if (this.#retry) this.#settle(CANCELLED);
    else if (isUrgent || !this.#call.hasUndo) this.#handle?.cancel(CANCELLED);
  }

  start(): void {
    const { dispatcher } = this.#run;
    this.#retry = undefined;
    this.#attempt += 1;
    // Another part of the input may have read the body.
    if (this.#run.uncheckedBody?.refusal) return this.#settle(CANCELLED);
    const served = dispatcher.find(this.#call.target.activity);
    if ('code' in served) return this.#settle(served);
    const gate = served.limits?.limits.length ? dispatcher.gate : undefined;
    // A bad body must not wait for a place in order to be refused.
    if (this.#unchecked && (gate || served.plugin.held >= served.plugin.descriptor.bounds.concurrency))
      return this.#settle(UNCHECKED);
    if (gate) void this.#awaitTurn(gate, served);
    else this.#dispatch(dispatcher, served);
  }

  /** As for a recorded run, the attempt's time begins with its turn. */
  async #awaitTurn(gate: Gate, served: Served): Promise<void> {
    const waiting = new AbortController();
    this.#retry = () => waiting.abort();
    const turn = await gate.wait(served, {
      input: this.#input,
      at: Date.now(),
      priority: this.#call.attempts.priority,
      signal: waiting.signal,
    });
    if (waiting.signal.aborted) return 'giveUp' in turn ? turn.giveUp() : undefined;
    this.#retry = undefined;
    if ('dispatch' in turn) this.#dispatch(turn, served);
    else this.#settle('code' in turn ? turn : refusalOf(turn));
  }

  #dispatch(dispatcher: Pick<Dispatcher, 'dispatch'>, served: Served): void {
    const { id, provenance } = this.#run;
    const { label, attempts } = this.#call;
    const origin: Writable<CallOrigin> = {
      binding: provenance.flow,
      step: label,
      key: `${id}/${callIdOf(this.#call)}`,
    };
    // Each field that is set is copied to the thread, so defaults stay unset.
    if (this.#attempt > 1) origin.attempt = this.#attempt;
    if (this.#metadata) origin.metadata = this.#metadata;
    if (provenance.trace) origin.trace = provenance.trace;
    const request: Writable<CallRequest> = { input: this.#input, timeoutMs: attempts.startToCloseMs, origin };
    if (attempts.priority) request.priority = attempts.priority;
    if (this.#lastBeat !== undefined) origin.heartbeatDetails = this.#lastBeat;
    if (this.#unchecked) {
      const { body, check } = this.#unchecked;
      origin.body = check;
      request.isVoid = ({ isUnchecked }) => isUnchecked ?? body.check() !== undefined;
    }
    const attempt = this.#attempt;
    if (attempts.heartbeatMs !== undefined) {
      this.#heartbeats = new HeartbeatLimit(attempts.heartbeatMs, (failure) => this.#handle?.cancel(failure));
      request.beatEveryMs = this.#heartbeats.beatEveryMs;
    }
    request.onHeartbeat = (details) => {
      // A handler that has run out of time may beat on beside its retry.
      if (attempt !== this.#attempt) return;
      this.#lastBeat = details ?? this.#lastBeat;
      this.#heartbeats?.beat();
    };
    if (this.#call.hasUndo) this.#handle = this.#follow(dispatcher, served, request);
    else this.#handle = dispatcher.dispatch(served, request, (outcome) => this.#settle(outcome));
  }

  #follow(dispatcher: Pick<Dispatcher, 'dispatch'>, served: Served, request: CallRequest): CallHandle {
    const attempt = this.#attempt;
    const note = ({ state, output }: AttemptEnd<Uint8Array>): void =>
      this.#run.noteAttempt(this.#call.label, attempt, { state, output: output && new Raw(output) });
    const listener: EndListener = {
      onLateEnd: note,
      onOutcome: (outcome, end) => {
        if (isFailure(outcome) && end.state !== 'failed') note(end);
        this.#settle(outcome);
      },
    };
    return new UndoableAttempt(dispatcher, served, request, listener, this.#run.timers);
  }

  #settle(outcome: Outcome): void {
    this.#retry?.();
    this.#heartbeats?.stop();
    if (this.#unchecked && isFailure(outcome)) return this.#checkBody(this.#unchecked.body, outcome);
    if (isFailure(outcome) && this.#mayRetry(outcome)) {
      const delayMs = backoffMs(this.#call.attempts, this.#attempt);
      const { timers = REAL_TIMERS } = this.#run;
      this.#retry = timers.after(Math.max(delayMs, outcome.retryAfterMs ?? 0), () => this.start());
      return;
    }
    this.#run.calls.delete(this);
    if (!isFailure(outcome)) this.#run.noteOutput(outcome.length);
    // The run must not go on inside the pool that has settled its call.
    soon(() => {
      if (!isFailure(outcome)) return this.#listener.onOutput(new Raw(outcome));
      const { service } = this.#run.provenance;
      this.#listener.onError(
        new StepError(`${service}.${this.#call.target.activity}: ${outcome.message}`, reasonOf(outcome)),
      );
    });
  }

  /** Goes on as if the body had been checked before the attempt that has failed. */
  #checkBody(body: UncheckedBody, failure: Failure): void {
    this.#unchecked = undefined;
    if (body.check() || (failure.isUnchecked && this.#isCancelled)) return this.#settle(CANCELLED);
    this.#input = bytesOf(jsonOf(this.#call.input));
    if (!failure.isUnchecked) return this.#settle(failure);
    this.#attempt -= 1;
    this.start();
  }

  #mayRetry({ code }: Failure): boolean {
    const mayPass =
      (FAILURES[code].retryable && code !== 'cancelled' && code !== 'stopping') || code === 'unknown-activity';
    return mayPass && !this.#isCancelled && this.#attempt < this.#call.attempts.count;
  }
}

export interface OpenCall {
  cancel(isUrgent: boolean): void;
}

/** The calls that a run's cancellation ends. Most runs have one at a time, and for that no set is made. */
export class OpenCalls {
  #first: OpenCall | undefined;
  #others: Set<OpenCall> | undefined;

  add(call: OpenCall): void {
    if (this.#first) (this.#others ??= new Set()).add(call);
    else this.#first = call;
  }

  delete(call: OpenCall): void {
    if (this.#first === call) this.#first = undefined;
    else this.#others?.delete(call);
  }

  cancel(isUrgent: boolean): void {
    for (const call of [this.#first, ...(this.#others ?? [])]) call?.cancel(isUrgent);
  }
}

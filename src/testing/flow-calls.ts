// The calls of a flow's steps in a test. The host's `Attempts` makes and repeats them, on the virtual clock, and each
// attempt goes to a stub or to the plugin's thread.
import { rootCause } from '@temporalio/common';
import { type Failure, isFailure, type Outcome } from '../common/failure.ts';
import { MAX_PAYLOAD_BYTES } from '../common/limits.ts';
import { MAX_TIMER_MS } from '../common/timers.ts';
import { type CallListener, type StepCall, StepError } from '../flows/interpreter/environment.ts';
import { asText, parseValue } from '../flows/json.ts';
import { isLocalActivity, type Target } from '../flows/plan.ts';
import { plainFailure } from '../flows/runs/recorded/plain-calls.ts';
import { reasonIn } from '../flows/runs/recorded/reasons.ts';
import { Attempts, type CallingRun } from '../flows/runs/unrecorded/attempts.ts';
import { LATE } from '../host/attempts/undoable-attempt.ts';
import { type CallRequest, inputTooLarge } from '../host/dispatcher.ts';
import type { Served } from '../host/registry.ts';
import type { CallHandle } from '../plugins/threads/pool.ts';
import { toTemporalFailure } from '../temporal/failures.ts';
import { type Callee, type Stub, type StubbedPlugin, StubCall, stubOf } from './stubs.ts';
import type { TestHost } from './test-host.ts';
import type { VirtualClock } from './virtual-clock.ts';

// oxlint-disable-next-line typescript/no-explicit-any -- a test reads into the values that it knows
export type Json = any;

/** One attempt at an activity. */
export interface TestAttempt {
  readonly activity: string;
  /** As the step sent it. */
  readonly input: Json;
  /** The label of the step, which an undo shares. */
  readonly step: string;
  readonly isUndo: boolean;
  /** Counts from 1. */
  readonly attempt: number;
  readonly at: Date;
  /** Set once it has failed. */
  error?: string;
}

export interface CallParts {
  readonly host: TestHost;
  readonly clock: VirtualClock;
}

export interface TestCaller extends Omit<CallingRun, 'dispatcher' | 'timers'> {
  readonly isRecorded: boolean;
  readonly attempts: TestAttempt[];
}

type TestServed = Served & { readonly plugin: StubbedPlugin };

/** The name under which a target is stubbed. */
export function stubNameOf({ queue, activity }: Target): string {
  return queue === undefined ? activity : `${queue}.${activity}`;
}

/** One call of a step, with all its attempts. */
export class TestCall {
  readonly #parts: CallParts;
  readonly #run: TestCaller;
  readonly #call: StepCall;
  readonly #name: string;
  /** How the latest attempt ended. One that has not ended is heard of only at its deadline. */
  #last: { failure?: Failure } = {};

  constructor(parts: CallParts, run: TestCaller, call: StepCall) {
    this.#parts = parts;
    this.#run = run;
    this.#call = call;
    this.#name = stubNameOf(call.target);
  }

  start(listener: CallListener): void {
    const { clock, host } = this.#parts;
    const { target, attempts } = this.#call;
    const served = this.#served();
    const dispatcher: CallingRun['dispatcher'] = {
      find: () => served,
      dispatch: (_, request, onOutcome) => this.#attempt(served, request, onOutcome),
    };
    const isStubbed = stubOf(host.stubs, this.#name) !== undefined;
    // A stub need not beat.
    const call = isStubbed ? { ...this.#call, attempts: { ...attempts, heartbeatMs: undefined } } : this.#call;
    const calling = new Attempts({ ...this.#run, dispatcher, timers: clock }, call, {
      onOutput: (output) => listener.onOutput(output),
      onError: (error) => listener.onError(this.#errorOf(error)),
    });
    if (!isLocalActivity(target)) return calling.start();
    // The start of a plugin is not the attempt's time. If it fails, the attempt says so.
    const starting = isStubbed ? served.plugin.startChecker() : host.start(served.plugin);
    void clock.during(Promise.allSettled([starting])).then(() => calling.start());
  }

  /** Another service's activity has no plugin here, and no contract. */
  #served(): TestServed {
    const { queue, activity: name, calling } = this.#call.target;
    if (queue === undefined) return this.#parts.host.parts.registry.find(name) as TestServed;
    return { activity: { name, contract: { calling, relay: true, raw: false, private: false } } } as TestServed;
  }

  #attempt(served: TestServed, request: CallRequest, onOutcome: (outcome: Outcome) => void): CallHandle {
    const { clock, host } = this.#parts;
    const { label: step, isUndo, target } = this.#call;
    const attempt: TestAttempt = {
      activity: this.#name,
      input: parseValue(asText(request.input)),
      step,
      isUndo,
      attempt: request.origin?.attempt ?? 1,
      at: new Date(clock.now()),
    };
    this.#run.attempts.push(attempt);
    const deadline = clock.now() + request.timeoutMs!;
    const last = (this.#last = { failure: LATE as Failure | undefined });
    const end = (outcome: Outcome): void => {
      if (clock.now() < deadline) last.failure = isFailure(outcome) ? outcome : undefined;
      if (last.failure) attempt.error = last.failure.message;
      onOutcome(outcome);
    };
    const stub = stubOf(host.stubs, this.#name);
    if (stub) return attemptStub(this.#parts, stub, served, request, end);
    if (isLocalActivity(target)) return this.#attemptHandler(served, request, end);
    const kind = target.queue === undefined ? 'a workflow, which needs Temporal' : "another worker's";
    return this.#failTest(new Error(`the step ${step} calls ${this.#name}, which is ${kind}; give it a stub`));
  }

  #attemptHandler(served: TestServed, request: CallRequest, end: (outcome: Outcome) => void): CallHandle {
    const { clock, host } = this.#parts;
    const stopping = new AbortController();
    const dispatch = (): void => {
      const release = holdUntil(clock, clock.now() + request.timeoutMs!);
      const origin = { ...request.origin, durable: this.#run.isRecorded };
      const handle = host.parts.dispatcher.dispatch(served, { ...request, origin }, (outcome) => {
        release();
        end(outcome);
      });
      const cancel = (): void => handle.cancel(stopping.signal.reason as Failure);
      if (stopping.signal.aborted) cancel();
      else stopping.signal.addEventListener('abort', cancel);
    };
    const refuse = ({ message }: Error): void => {
      const lead = `the step ${this.#call.label} calls ${this.#name}, which has no stub, and its plugin cannot start`;
      this.#failTest(new Error(`${lead}:\n${message}`));
    };
    void clock.during(host.start(served.plugin)).then(dispatch, refuse);
    return { cancel: (reason) => stopping.abort(reason) };
  }

  /** The attempt never ends. */
  #failTest(error: Error): CallHandle {
    this.#parts.clock.fail(error);
    return { cancel() {} };
  }

  /** A call that goes through Temporal comes back as Temporal's failure. */
  #errorOf(error: unknown): unknown {
    const { target } = this.#call;
    const { failure } = this.#last;
    if (!failure || (!this.#run.isRecorded && isLocalActivity(target))) return error;
    const { activity, queue = this.#run.provenance.service, calling } = target;
    const application = { message: failure.message, type: failure.type };
    const thrown = calling ? { application, ...failure } : failure;
    const cause = toTemporalFailure(thrown, { service: queue, activity, attempt: 1 });
    return new StepError(calling ? plainFailure(target, { cause }) : rootCause(cause)!, reasonIn(cause));
  }
}

/** Holds the clock for an attempt. One that really runs out of time moves the clock to its deadline. */
function holdUntil(clock: VirtualClock, deadline: number): () => void {
  const release = clock.hold();
  const ms = deadline - clock.now();
  const timer = ms > 0 && ms <= MAX_TIMER_MS ? setTimeout(() => clock.jumpTo(deadline), ms) : undefined;
  return () => {
    clearTimeout(timer);
    release();
  };
}

/** As a pool runs a handler: it is told to stop at its deadline, and is given up then or after its grace. */
function attemptStub(
  { clock, host }: CallParts,
  stub: Stub,
  callee: Callee,
  { input, origin, timeoutMs, graceMs }: CallRequest,
  onOutcome: (outcome: Outcome) => void,
): CallHandle {
  const deadline = clock.now() + timeoutMs!;
  let release = holdUntil(clock, deadline);
  let sleeps = 0;
  let hasEnded = false;
  const end = (outcome: Outcome): void => {
    if (hasEnded) return;
    hasEnded = true;
    release();
    cancelDeadline();
    onOutcome(outcome);
  };
  const sleep = (ms: number, signal: AbortSignal): Promise<void> =>
    new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const wake = (): void => {
        cancelTimer();
        signal.removeEventListener('abort', wake);
        if (--sleeps === 0 && !hasEnded) release = holdUntil(clock, deadline);
        if (signal.aborted) reject(signal.reason as Error);
        else resolve();
      };
      const cancelTimer = clock.after(ms, wake);
      signal.addEventListener('abort', wake);
      if (sleeps++ === 0) release();
    });
  const call = new StubCall(callee, origin, {
    files: host.parts.files,
    deadline,
    sleep,
    onAssertion: (error) => clock.fail(error),
  });
  const cancel = (reason: Failure): void => {
    call.abort(reason);
    // A stub that heeds its signal has ended by the next turn.
    if (graceMs === undefined) end(reason);
    else setImmediate(() => end({ ...reason, handler: 'abandoned' }));
  };
  const cancelDeadline = clock.after(timeoutMs!, () => cancel(LATE));
  if (input.length > MAX_PAYLOAD_BYTES) end(inputTooLarge(input.length, MAX_PAYLOAD_BYTES));
  else void clock.inStub(() => call.run(stub, input)).then(end);
  return { cancel };
}

import type { Info } from '@temporalio/activity';
import { DEBUG_TIMEOUT_MS, debugging } from '../common/debugging.ts';
import { type Failure, type FailureCode, isFailure, type Outcome } from '../common/failure.ts';
import { MAX_PAYLOAD_BYTES } from '../common/limits.ts';
import { likelyMeant } from '../common/nearest.ts';
import { formatBytes } from '../common/quantities.ts';
import { type TraceContext, traceFields } from '../envelope/trace.ts';
import type { Descriptor } from '../plugins/plugin.ts';
import type { Call, CallHandle } from '../plugins/threads/pool.ts';
import { type CallOrigin, EMIT, type HookRequest, THROTTLE } from '../plugins/threads/protocol.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import type { OpenSpan, Tracer } from '../telemetry/tracer.ts';
import type { LifeCycle } from './life-cycle.ts';
import { NOT_IN_A_POOL, type Registry, type Served } from './registry.ts';

/** One attempt, as any transport asks for it. */
export interface CallRequest {
  /** JSON bytes, which the main thread never looks into. */
  readonly input: Uint8Array;
  /** By default the activity's `startToClose`. */
  readonly timeoutMs?: number;
  /** As `Call.graceMs`. */
  readonly graceMs?: number;
  /** As `Call.beatEveryMs`. */
  readonly beatEveryMs?: number;
  /** Its place among the calls that wait for a limit. By default the activity's. */
  readonly priority?: number;
  readonly origin?: CallOrigin;
  /** The Temporal task that this is, and the trace context in its header. */
  readonly task?: { readonly info: Info; readonly header: TraceContext | undefined };
  /** The most that the transport can carry back, where that is less than the host allows. */
  readonly checkOutput?: (output: Uint8Array) => Failure | undefined;
  /** Whether a call that has failed should never have been made. It then leaves no count, span or log line. */
  readonly isVoid?: (failure: Failure) => boolean;
  readonly onHeartbeat?: (details?: string) => void;
  /** Takes what a listener emits. */
  readonly onEmit?: (emitted: HookRequest) => Promise<Outcome>;
  /** Serves a handler's `waitForThrottle`. */
  readonly onThrottle?: (slowMs: number, signal: AbortSignal) => Promise<void>;
}

/** A call that asks for its turn. */
export interface Arrival extends Pick<CallRequest, 'input' | 'priority'> {
  /** When it was first made. */
  readonly at: number;
  /** Set for a Temporal task, which can be handed back and paused. It `isHeld` if its clock does not run meanwhile. */
  readonly task?: { readonly id: string; readonly isHeld: boolean };
  readonly maxWaitMs?: number;
  readonly signal: AbortSignal;
  /** Hears what it waits for. */
  readonly onWait?: (waitsFor: string) => void;
}

/** A call's turn. It must be used once, in place of the dispatcher, or given up. */
export interface Permit extends Pick<Dispatcher, 'dispatch'> {
  /** It does nothing once the permit has been used. */
  giveUp(): void;
}

/** A call's turn is too far off to hold it. */
export interface Delay {
  /** Such as `the throttle of Charge`. */
  readonly waitsFor: string;
  /** When to come back. */
  readonly inMs: number;
}

/** Where calls wait for their limits. Its `dispatch` is for one whose caller's time is running. */
export interface Gate extends Pick<Dispatcher, 'dispatch'> {
  wait(served: Served, arrival: Arrival): Promise<Permit | Delay | Failure>;
  isPaused(activity: string): boolean;
}

export type HookAnswerer = (plugin: Descriptor, request: HookRequest, signal: AbortSignal) => Promise<Outcome>;

/** These are the caller's doing, and may come in floods. */
export const QUIET: ReadonlySet<FailureCode> = new Set(['bad-input', 'too-large', 'overloaded', 'cancelled']);

const WORKFLOW_ONLY: Failure = {
  code: 'workflow-only',
  message: 'the activity is a workflow: call it through Temporal with `run`, or from a workflow as a child',
};

export const CANCELLED: Failure = { code: 'cancelled', message: 'the caller cancelled the call' };

const TRUE = Buffer.from('true');

const SETTLED: CallHandle = { cancel() {} };

export interface DispatcherParts {
  readonly registry: Registry;
  readonly lifeCycle: LifeCycle;
  readonly metrics: Metrics;
  readonly tracer?: Tracer;
  /** Where a handler's `callHook` goes. */
  readonly answerHook: HookAnswerer;
  /** It gives nothing where limits do not apply, as in the test kit. */
  readonly gate: () => Gate | undefined;
}

/** The one way to a handler. Whatever the transport, limits, errors, spans and metrics are applied here. */
export class Dispatcher {
  readonly #parts: DispatcherParts;

  constructor(parts: DispatcherParts) {
    this.#parts = parts;
  }

  get gate(): Gate | undefined {
    return this.#parts.gate();
  }

  /** The activity that an outside caller means, or why it cannot be called. */
  resolve(name: string): Served | Failure {
    const { state } = this.#parts.lifeCycle;
    if (state === 'serving') return this.find(name);
    if (state === 'loading') return { code: 'starting', message: 'the host is still loading its plugins' };
    return { code: 'stopping', message: 'the host is stopping' };
  }

  /** The same for a run that has started, which goes on while the host drains. */
  find(name: string): Served | Failure {
    const served = this.#parts.registry.find(name);
    return served && !served.activity.contract.private ? served : this.unknown(name);
  }

  unknown(name: string): Failure {
    const { entries, listed, history } = this.#parts.registry;
    const owner = history?.ownerOf(name);
    const refused = entries.find(
      (entry) => entry.refusedActivities.includes(name) || (entry.problems.length > 0 && entry.name === owner),
    );
    const names = listed.map(({ activity }) => activity.name);
    const meant = likelyMeant(name.slice(0, 100), names);
    const hint = refused ? `: its plugin "${refused.name}" is refused` : meant ? `; did you mean ${meant}?` : '';
    const message = `this host has no activity named ${JSON.stringify(name)}${hint}`;
    return { code: 'unknown-activity', message, isRefused: refused && true };
  }

  /** Calls `onOutcome` exactly once, perhaps before it returns. */
  dispatch(served: Served, request: CallRequest, onOutcome: (outcome: Outcome) => void): CallHandle {
    const { length } = request.input;
    if (length > MAX_PAYLOAD_BYTES || served.operation === NOT_IN_A_POOL) {
      const refusal = length > MAX_PAYLOAD_BYTES ? inputTooLarge(length, MAX_PAYLOAD_BYTES) : WORKFLOW_ONLY;
      this.#parts.metrics.ofActivity(served.activity.name).recordFailure(refusal.code);
      onOutcome(refusal);
      return SETTLED;
    }
    if (served.limits?.limits.length && this.gate) return this.gate.dispatch(served, request, onOutcome);
    return served.plugin.submit(new DispatchedCall(this.#parts, served, request, onOutcome));
  }

  /** `dispatch`, for callers that are not on the hot path. */
  call(served: Served, request: CallRequest, signal?: AbortSignal): Promise<Outcome> {
    if (signal?.aborted) return Promise.resolve(CANCELLED);
    return new Promise((resolve) => {
      let handle = SETTLED;
      const cancel = (): void => handle.cancel(CANCELLED);
      signal?.addEventListener('abort', cancel);
      handle = this.dispatch(served, request, (outcome) => {
        signal?.removeEventListener('abort', cancel);
        resolve(outcome);
      });
    });
  }
}

/** Only a task can be completed from outside. A flow could not read such a result, which comes in no envelope. */
export function mayCompleteLater(origin: CallOrigin | undefined): boolean {
  return origin?.task !== undefined && !origin.step;
}

/** For a call that nothing would bring back. */
export function refusalOf({ waitsFor, inMs }: Delay): Failure {
  const message = `the call would wait too long for ${waitsFor}; a durable call waits for as long as it takes`;
  return { code: 'rate-limited', message, retryAfterMs: Math.ceil(inMs) };
}

export function inputTooLarge(size: number | undefined, limit: number): Failure {
  const amount = size === undefined ? '' : `${formatBytes(size)}, `;
  return { code: 'too-large', message: `the input is ${amount}over the limit of ${formatBytes(limit)}` };
}

class DispatchedCall implements Call {
  readonly operation: number;
  readonly input: Uint8Array;
  readonly deadline: number;
  readonly graceMs: number | undefined;
  readonly beatEveryMs: number | undefined;
  readonly origin: CallOrigin | undefined;
  readonly #startedAt = performance.now();
  readonly #queuedAt = Date.now();
  readonly #served: Served;
  readonly #request: CallRequest;
  readonly #onOutcome: (outcome: Outcome) => void;
  readonly #parts: DispatcherParts;
  readonly #span: OpenSpan | undefined;

  constructor(parts: DispatcherParts, served: Served, request: CallRequest, onOutcome: (outcome: Outcome) => void) {
    const span = parts.tracer?.attempt(served.activity.name, served.plugin.descriptor, request);
    this.operation = served.operation;
    this.input = request.input;
    this.deadline =
      this.#queuedAt +
      (debugging.isAttached ? DEBUG_TIMEOUT_MS : (request.timeoutMs ?? served.activity.startToCloseMs));
    this.graceMs = request.graceMs;
    this.beatEveryMs = request.beatEveryMs;
    this.origin = span ? { ...request.origin, trace: span.trace } : request.origin;
    this.#served = served;
    this.#request = request;
    this.#onOutcome = onOutcome;
    this.#parts = parts;
    this.#span = span;
  }

  callHook(request: HookRequest, signal: AbortSignal): Promise<Outcome> {
    if (request.hook === THROTTLE) return this.#request.onThrottle!(Number(request.input), signal).then(() => TRUE);
    const { trace, binding, key } = this.origin ?? {};
    const calledBy = this.#request.task?.info.workflowExecution?.workflowId ?? (binding ? key : undefined);
    const traced = { ...request, trace, calledBy };
    const emitted = request.hook === EMIT ? this.#request.onEmit?.(traced) : undefined;
    return (emitted ?? this.#parts.answerHook(this.#served.plugin.descriptor, traced, signal)).catch((error: Error) => {
      return { code: 'handler-error', message: error.message } as const;
    });
  }

  heartbeat(details?: string): void {
    this.#request.onHeartbeat?.(details);
  }

  settle(outcome: Outcome, sentAt: number): void {
    const refusal = isFailure(outcome) ? outcome : this.#request.checkOutput?.(outcome);
    const failure = refusal?.isCompletedLater && mayCompleteLater(this.origin) ? undefined : refusal;
    if (!failure || !this.#request.isVoid?.(failure)) this.#record(failure, sentAt);
    this.#onOutcome(refusal ?? outcome);
    this.#served.plugin.release();
  }

  #record(failure: Failure | undefined, sentAt: number): void {
    const { activity, plugin } = this.#served;
    const counts = this.#parts.metrics.ofActivity(activity.name);
    (failure ? counts.error : counts.ok).record((performance.now() - this.#startedAt) / 1000);
    if (sentAt > 0) plugin.metrics.waits.host.record(Math.max(0, sentAt - this.#queuedAt) / 1000);
    this.#span?.end(failure);
    if (failure) {
      counts.recordFailure(failure.code);
      this.#log(failure);
    }
  }

  #log({ code, message, stack }: Failure): void {
    const { activity, plugin } = this.#served;
    const { key, attempt, trace } = this.origin ?? {};
    const fields = { activity: activity.name, key, attempt, ...traceFields(trace), code, stack };
    plugin.log[QUIET.has(code) ? 'debug' : 'warn'](fields, '%s failed: %s', activity.name, message);
  }
}

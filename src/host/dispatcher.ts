import { type Failure, type FailureCode, isFailure, type Outcome } from '../envelope/failure.ts';
import { MAX_PAYLOAD_BYTES } from '../plugins/limits.ts';
import { likelyMeant } from '../plugins/nearest.ts';
import type { Descriptor } from '../plugins/plugin.ts';
import { formatBytes } from '../plugins/quantities.ts';
import type { HookRequest, Origin } from '../plugins/runtime/protocol.ts';
import type { Job, Ticket } from './pool/pool.ts';
import { NOT_IN_A_POOL, type Registry, type Served } from './registry.ts';
import type { Metrics } from './telemetry/metrics.ts';

/** One attempt, as any transport asks for it. */
export interface Request {
  /** JSON bytes, which the main thread never looks into. */
  readonly input: Uint8Array;
  /** By default the activity's `startToClose`. */
  readonly timeoutMs?: number;
  readonly origin?: Origin;
  /** The most that the transport can carry back, where that is less than the host allows. */
  readonly checkOutput?: (output: Uint8Array) => Failure | undefined;
  readonly onHeartbeat?: (details: string) => void;
}

export type HookAnswerer = (plugin: Descriptor, request: HookRequest, signal: AbortSignal) => Promise<Outcome>;

/** These are the caller's doing, and may come in floods. */
const QUIET: ReadonlySet<FailureCode> = new Set(['bad-input', 'too-large', 'overloaded', 'cancelled']);

const WORKFLOW_ONLY: Failure = {
  code: 'workflow-only',
  message: 'the activity is a workflow: call it through Temporal with `run`, or from a workflow as a child',
};

const SETTLED: Ticket = { cancel() {} };

/** The one way to a handler. Whatever the transport, limits, errors and metrics are applied here. */
export class Dispatcher {
  /** Once set, `resolve` refuses. Tasks that Temporal has already handed over still run. */
  isStopping = false;
  /** Where a handler's `callHook` goes. */
  answerHook: HookAnswerer = () => Promise.resolve({ code: 'no-binding', message: 'this host binds no hooks' });
  readonly #registry: Registry;
  readonly #metrics: Metrics;

  constructor(registry: Registry, metrics: Metrics) {
    this.#registry = registry;
    this.#metrics = metrics;
  }

  /** The activity that an outside caller means, or why it cannot be called. */
  resolve(name: string): Served | Failure {
    if (this.isStopping) return { code: 'stopping', message: 'the host is stopping' };
    if (!this.#registry.isLoaded) return { code: 'starting', message: 'the host is still loading its plugins' };
    const served = this.#registry.find(name);
    return served && !served.activity.contract.private ? served : this.unknown(name);
  }

  unknown(name: string): Failure {
    const { entries, listed, history } = this.#registry;
    const owner = history?.ownerOf(name);
    const refused = entries.find(
      (entry) => entry.refusedActivities.includes(name) || (entry.problems.length > 0 && entry.name === owner),
    );
    const names = listed.map(({ activity }) => activity.name);
    const meant = likelyMeant(name.slice(0, 100), names);
    const hint = refused ? `: its plugin "${refused.name}" is refused` : meant ? `; did you mean ${meant}?` : '';
    return { code: 'unknown-activity', message: `this host has no activity named ${JSON.stringify(name)}${hint}` };
  }

  /** Calls `onOutcome` exactly once, perhaps before it returns. */
  dispatch(served: Served, request: Request, onOutcome: (outcome: Outcome) => void): Ticket {
    if (request.input.length > MAX_PAYLOAD_BYTES) {
      onOutcome(inputTooLarge(request.input.length, MAX_PAYLOAD_BYTES));
      return SETTLED;
    }
    if (served.operation === NOT_IN_A_POOL) {
      onOutcome(WORKFLOW_ONLY);
      return SETTLED;
    }
    return served.plugin.submit(new Attempt(served, request, onOutcome, this.#metrics, this.answerHook));
  }

  /** `dispatch`, for callers that are not on the hot path. */
  call(served: Served, request: Request, signal?: AbortSignal): Promise<Outcome> {
    const cancelled: Failure = { code: 'cancelled', message: 'the caller cancelled the call' };
    if (signal?.aborted) return Promise.resolve(cancelled);
    return new Promise((resolve) => {
      let ticket = SETTLED;
      const cancel = (): void => ticket.cancel(cancelled);
      signal?.addEventListener('abort', cancel);
      ticket = this.dispatch(served, request, (outcome) => {
        signal?.removeEventListener('abort', cancel);
        resolve(outcome);
      });
    });
  }
}

export function inputTooLarge(size: number | undefined, limit: number): Failure {
  const amount = size === undefined ? '' : `${formatBytes(size)}, `;
  return { code: 'too-large', message: `the input is ${amount}over the limit of ${formatBytes(limit)}` };
}

class Attempt implements Job {
  readonly operation: number;
  readonly input: Uint8Array;
  readonly deadline: number;
  readonly origin: Origin | undefined;
  readonly #startedAt = performance.now();
  readonly #served: Served;
  readonly #request: Request;
  readonly #onOutcome: (outcome: Outcome) => void;
  readonly #metrics: Metrics;
  readonly #answerHook: HookAnswerer;

  constructor(
    served: Served,
    request: Request,
    onOutcome: (outcome: Outcome) => void,
    metrics: Metrics,
    answerHook: HookAnswerer,
  ) {
    this.operation = served.operation;
    this.input = request.input;
    this.deadline = Date.now() + (request.timeoutMs ?? served.activity.startToCloseMs);
    this.origin = request.origin;
    this.#served = served;
    this.#request = request;
    this.#onOutcome = onOutcome;
    this.#metrics = metrics;
    this.#answerHook = answerHook;
  }

  callHook(request: HookRequest, signal: AbortSignal): Promise<Outcome> {
    return this.#answerHook(this.#served.plugin.descriptor, request, signal).catch((error: Error) => {
      return { code: 'handler-error', message: error.message } as const;
    });
  }

  heartbeat(details: string): void {
    this.#request.onHeartbeat?.(details);
  }

  settle(outcome: Outcome): void {
    const { activity, plugin } = this.#served;
    const failure = isFailure(outcome) ? outcome : this.#request.checkOutput?.(outcome);
    const { ok, error } = this.#metrics.ofActivity(activity.name);
    (failure ? error : ok).record((performance.now() - this.#startedAt) / 1000);
    if (failure) {
      const { code, message, stack } = failure;
      const fields = { activity: activity.name, key: this.origin?.key, attempt: this.origin?.attempt, code, stack };
      plugin.log[QUIET.has(code) ? 'debug' : 'warn'](fields, '%s failed: %s', activity.name, message);
    }
    this.#onOutcome(failure ?? outcome);
    plugin.release();
  }
}

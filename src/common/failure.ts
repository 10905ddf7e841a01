// The catalogue of failures, and their three forms: plain data, a thrown `CallError` and an HTTP body.
import type { Upstream } from './upstream.ts';

interface FailureKind {
  readonly status: number;
  readonly retryable: boolean;
  readonly title: string;
}

/** Every way that a request can fail. `docs/errors.md` is tested against this table. */
export const FAILURES = {
  'bad-request': { status: 400, retryable: false, title: 'The request is malformed' },
  'bad-input': { status: 400, retryable: false, title: 'The input does not fit the contract' },
  'workflow-only': { status: 400, retryable: false, title: 'The activity runs only as a workflow' },
  unauthorized: { status: 401, retryable: false, title: 'A valid token is needed' },
  forbidden: { status: 403, retryable: false, title: 'The request is not allowed' },
  'not-found': { status: 404, retryable: false, title: 'No such address' },
  'unknown-activity': { status: 404, retryable: false, title: 'No such activity' },
  'unknown-workflow': { status: 404, retryable: false, title: 'No such workflow' },
  'unknown-hook': { status: 404, retryable: false, title: 'No such hook' },
  'unknown-run': { status: 404, retryable: false, title: 'No such run' },
  'unknown-schedule': { status: 404, retryable: false, title: 'No such schedule' },
  'unknown-flow': { status: 404, retryable: false, title: 'No such flow' },
  'unknown-event': { status: 404, retryable: false, title: 'No flow waits for the event' },
  'method-not-allowed': { status: 405, retryable: false, title: 'The path does not take this method' },
  conflict: { status: 409, retryable: false, title: 'The request does not fit the present state' },
  'stale-bake': { status: 409, retryable: false, title: 'The flow needs a bake' },
  'too-large': { status: 413, retryable: false, title: 'The input is too large' },
  'unsupported-encoding': { status: 415, retryable: false, title: 'The body is compressed' },
  'non-retryable': { status: 422, retryable: false, title: 'The handler failed for good' },
  'key-reused': { status: 422, retryable: false, title: 'The idempotency key was used with another input' },
  'no-binding': { status: 422, retryable: false, title: 'Nothing is bound to the hook' },
  'hook-failed': { status: 422, retryable: false, title: "The hook's binding failed" },
  'flow-refused': { status: 422, retryable: false, title: 'The flow cannot run' },
  'revision-required': { status: 428, retryable: false, title: 'An update must name the revision that it read' },
  'rate-limited': { status: 429, retryable: true, title: 'Too many requests' },
  'bad-output': { status: 500, retryable: false, title: 'The output does not fit the contract' },
  'output-too-large': { status: 500, retryable: false, title: 'The output is too large' },
  'run-failed': { status: 500, retryable: false, title: 'The run failed' },
  internal: { status: 500, retryable: false, title: 'The host failed' },
  'handler-error': { status: 503, retryable: true, title: 'The handler failed' },
  'not-understood': { status: 503, retryable: true, title: 'This host does not know a critical field' },
  overloaded: { status: 503, retryable: true, title: 'The host has no room for the request now' },
  'storage-unavailable': { status: 503, retryable: true, title: 'The store cannot take the request' },
  'plugin-crashed': { status: 503, retryable: true, title: "The plugin's thread or process ended" },
  'plugin-unavailable': { status: 503, retryable: true, title: 'The plugin could not start' },
  starting: { status: 503, retryable: true, title: 'The host is starting' },
  stopping: { status: 503, retryable: true, title: 'The host is stopping' },
  cancelled: { status: 503, retryable: true, title: 'The call was cancelled' },
  'temporal-unavailable': { status: 503, retryable: true, title: 'Temporal cannot be reached' },
  'temporal-error': { status: 503, retryable: true, title: 'Temporal is too busy, or failed to answer' },
  'audit-unavailable': { status: 503, retryable: true, title: 'The audit cannot be written' },
  'issuer-unavailable': { status: 503, retryable: true, title: "The token issuer's keys cannot be fetched" },
  deadline: { status: 504, retryable: true, title: 'The deadline passed' },
  'run-goes-on': { status: 504, retryable: false, title: 'The run goes on without its caller' },
  'outcome-unknown': { status: 504, retryable: true, title: 'The command may or may not have taken effect' },
} as const satisfies Record<string, FailureKind>;

export type FailureCode = keyof typeof FAILURES;

/** A Temporal `ApplicationFailure`, or one of its causes, as plain data. */
export interface ApplicationError {
  readonly message: string;
  readonly type?: string;
  readonly nonRetryable?: boolean;
  readonly details?: readonly unknown[];
  readonly nextRetryDelay?: string | number;
  readonly category?: 'BENIGN';
  readonly cause?: ApplicationError;
}

type CancellationCause = 'notFound' | 'cancelRequested' | 'paused' | 'timedOut' | 'workerShutdown' | 'reset';

/** Why a call failed. It is plain data because an `Error` loses its own fields on the way out of a thread. */
export interface Failure {
  readonly code: FailureCode;
  readonly message: string;
  /** The name of the error that the handler threw. */
  readonly type?: string;
  readonly stack?: string;
  /** The least time to wait before the next attempt. */
  readonly retryAfterMs?: number;
  readonly violations?: readonly { readonly path: string; readonly message: string }[];
  /** What the service behind the handler answered. */
  readonly upstream?: Upstream;
  /** Set when the handler threw an `ApplicationFailure`, which reaches Temporal as it is. */
  readonly application?: ApplicationError;
  /** Of an adopted activity: Temporal's own `Failure` message, as the worker's converters and codecs have made it. */
  readonly encoded?: object;
  /** The handler threw `CompleteAsyncError`. On Temporal that is no failure. */
  readonly isCompletedLater?: true;
  /** On `cancelled`: why Temporal's SDK cancelled the task. */
  readonly cancellation?: { readonly reason: string; readonly details?: Partial<Record<CancellationCause, boolean>> };
  /** For a call whose handler was told to stop: it failed on that, or has not ended within its `graceMs`. */
  readonly handler?: 'interrupted' | 'abandoned';
  /** On `unknown-activity`: its plugin is refused, so it may be served again once that is mended. */
  readonly isRefused?: true;
  /** The input did not pass its `BodyCheck`, so the handler has not run. */
  readonly isUnchecked?: true;
  /** Temporal is to get no payload with it, since the caller's codec may refuse a plain one. */
  readonly hasNoDetail?: boolean;
  /** On a conflict, what the caller should have read. */
  readonly latest?: unknown;
}

/** How a call ends: with the output as JSON bytes, or with a failure. */
export type Outcome = Uint8Array | Failure;

export function isFailure(outcome: Outcome): outcome is Failure {
  return !ArrayBuffer.isView(outcome);
}

export function isFailureCode(value: unknown): value is FailureCode {
  return typeof value === 'string' && Object.hasOwn(FAILURES, value);
}

/** A failed call, as the client, an embedded host and the test kit throw it. */
export class CallError extends Error {
  override readonly name = 'CallError';
  readonly code: FailureCode;
  /** The HTTP status of this kind of failure. */
  readonly status: number;
  /** Whether the same call may succeed later. */
  readonly retryable: boolean;
  readonly retryAfterMs: number | undefined;
  /** Each place where the payload breaks the contract, as a JSON Pointer. */
  readonly violations: NonNullable<Failure['violations']>;
  /** What the service behind a gateway answered. */
  readonly upstream: Upstream | undefined;
  /** On a conflict, what the caller should have read. */
  readonly latest: unknown;

  constructor(failure: Failure) {
    super(failure.message);
    this.code = failure.code;
    this.status = FAILURES[failure.code].status;
    this.retryable = FAILURES[failure.code].retryable;
    this.retryAfterMs = failure.retryAfterMs;
    this.violations = failure.violations ?? [];
    this.upstream = failure.upstream;
    this.latest = failure.latest;
    if (failure.stack !== undefined) this.stack = failure.stack;
  }
}

/** A failure as the body of an HTTP answer (RFC 9457). */
export interface ProblemDetails {
  type: string;
  title: string;
  status: number;
  detail: string;
  code: FailureCode;
  retryable: boolean;
  retryAfterMs?: number;
  violations?: Failure['violations'];
  upstream?: Upstream;
  latest?: unknown;
}

export function toProblemDetails(failure: Failure): ProblemDetails {
  const { code, message, retryAfterMs, violations, upstream, latest } = failure;
  const { title, status, retryable } = FAILURES[code];
  return {
    type: `urn:riser:error:${code}`,
    title,
    status,
    detail: message,
    code,
    retryable,
    retryAfterMs,
    violations,
    upstream,
    latest,
  };
}

export function fromProblemDetails(problem: ProblemDetails): Failure {
  const { code, detail, retryAfterMs, violations, upstream, latest } = problem;
  return { code, message: detail, retryAfterMs, violations, upstream, latest };
}

export function refuse(code: FailureCode, message: string): never {
  throw new CallError({ code, message });
}

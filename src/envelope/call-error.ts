import { FAILURES, type Failure, type FailureCode } from './failure.ts';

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
  /** On a conflict, what the caller should have read. */
  readonly latest: unknown;

  constructor(failure: Failure) {
    super(failure.message);
    this.code = failure.code;
    this.status = FAILURES[failure.code].status;
    this.retryable = FAILURES[failure.code].retryable;
    this.retryAfterMs = failure.retryAfterMs;
    this.violations = failure.violations ?? [];
    this.latest = failure.latest;
    if (failure.stack !== undefined) this.stack = failure.stack;
  }
}

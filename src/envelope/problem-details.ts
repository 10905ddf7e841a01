import { FAILURES, type Failure, type FailureCode } from './failure.ts';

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
  latest?: unknown;
}

export function toProblemDetails({ code, message, retryAfterMs, violations, latest }: Failure): ProblemDetails {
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
    latest,
  };
}

export function fromProblemDetails({ code, detail, retryAfterMs, violations, latest }: ProblemDetails): Failure {
  return { code, message: detail, retryAfterMs, violations, latest };
}

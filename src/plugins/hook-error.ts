import { FAILURES, type Failure, type FailureCode } from '../envelope/failure.ts';
import { HOOK_FAILED, HOOK_TIMEOUT, NO_BINDING } from './author/hooks.ts';

const TYPES: Partial<Record<FailureCode, string>> = { 'no-binding': NO_BINDING, deadline: HOOK_TIMEOUT };

/** A hook's failure as its caller sees it: the fields of an `ApplicationFailure`, with the platform's types. */
export function hookErrorOf(
  hook: string,
  { code, message }: Failure,
): { message: string; type: string; nonRetryable: boolean } {
  return {
    message: `hook ${hook}: ${message}`,
    type: TYPES[code] ?? HOOK_FAILED,
    nonRetryable: !FAILURES[code].retryable,
  };
}

// How a server's refusals and errors reach a caller.
import { ProtocolError, SdkHttpError } from '@modelcontextprotocol/client';
import { redact } from '../../common/masking.ts';
import { nonRetryable } from '../../plugins/author/index.ts';
import { type FailedAnswer, httpError, httpFailure, withAnswer } from '../relay/failures.ts';
import { unmarkDigits } from './messages.ts';

/** JSON-RPC's parse error, invalid request, unknown method and invalid parameters. */
const FINAL_CODES: ReadonlySet<number> = new Set([-32_700, -32_600, -32_601, -32_602]);

/** An HTTP answer with an error's status. As it stands it is retryable, as a source that cannot be described is. */
export class HttpAnswerError extends Error {
  readonly answer: FailedAnswer;

  constructor(answer: FailedAnswer, secrets?: readonly string[]) {
    super(httpError('the server', answer, { secrets }).message);
    this.answer = answer;
  }
}

/** The error that a call of a tool fails with. `secrets` are the tokens that the server may have quoted. */
export function callErrorOf(error: unknown, tool: string, secrets: readonly string[]): unknown {
  if (error instanceof HttpAnswerError) return httpFailure(tool, error.answer, { secrets });
  // A redirect that is not followed.
  if (error instanceof SdkHttpError)
    return httpFailure(tool, { status: error.status, body: error.message }, { secrets });
  if (!(error instanceof ProtocolError)) return error;
  const { code, message, data } = error;
  const failure = new Error(`${tool} answered error ${code}: ${redact(message, secrets)}`);
  withAnswer(failure, { status: code, body: unmarkDigits(JSON.stringify({ code, message, data })) }, { secrets });
  return FINAL_CODES.has(code) ? nonRetryable(failure) : failure;
}

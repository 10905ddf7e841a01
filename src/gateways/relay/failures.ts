import { nonRetryable, retryAfter } from '../../plugins/author/index.ts';
import type { RelayConfig } from './config.ts';

const MAX_QUOTED_LENGTH = 2000;

export function finalError(message: string): Error {
  return nonRetryable(new Error(message));
}

export function answerTooLarge({ maxAnswer }: Pick<RelayConfig, 'maxAnswer'>): Error {
  return finalError(`the answer is over the limit of ${maxAnswer}; ask for less, or raise "maxAnswer"`);
}

/** The error for an HTTP answer that is no success. 408, 429 and 5xx may pass, and say when with `Retry-After`. */
export function httpError(subject: string, status: number, body: string, retryAfterHeader: string | undefined): Error {
  const quoted = body.trim().replace(/\s+/g, ' ').slice(0, MAX_QUOTED_LENGTH);
  const error = new Error(`${subject} answered ${status}${quoted && `: ${quoted}`}`);
  if (status !== 408 && status !== 429 && status < 500) return nonRetryable(error);
  return retryAfter(error, waitOf(retryAfterHeader?.trim() ?? ''));
}

/** `Retry-After` is a number of seconds or a date. The one form of date that names no zone is in GMT too. */
function waitOf(header: string): number {
  if (/^\d+(?:\.\d+)?$/.test(header)) return Number(header) * 1000;
  return Date.parse(/:\d\d \d{4}$/.test(header) ? `${header} GMT` : header) - Date.now();
}

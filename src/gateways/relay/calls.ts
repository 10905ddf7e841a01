import { type Context, nonRetryable, retryAfter } from '../../plugins/author/index.ts';
import type { RelayConfig } from './catalogue.ts';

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

const BEAT_MS = 500;

type Beating = Pick<Context, 'heartbeat'>;

/** Each is emptied when its call ends, since the old tables of a long-lived Set would keep the call and its input alive. */
const waiting = new Set<{ call: Beating | undefined }>();
let timer: NodeJS.Timeout | undefined;

/** Beats for a call while it waits on the upstream, since Temporal delivers a cancellation only in answer to a beat. */
export async function withPulse<Result>(call: Beating, upstream: Promise<Result>): Promise<Result> {
  const slot: { call: Beating | undefined } = { call };
  waiting.add(slot);
  timer ??= setInterval(beat, BEAT_MS).unref();
  try {
    return await upstream;
  } finally {
    slot.call = undefined;
    waiting.delete(slot);
  }
}

function beat(): void {
  for (const { call } of waiting) call?.heartbeat();
  if (waiting.size > 0) return;
  clearInterval(timer);
  timer = undefined;
}

/** Percent-encodes as UTF-8 each run of characters that `unsafe` matches. */
export function percentEncode(text: string, unsafe: RegExp): string {
  return text.replace(unsafe, (run) => Buffer.from(run).toString('hex').toUpperCase().replace(/../g, '%$&'));
}

/** `info.key` as a header's value. A workflow's id may hold any character. */
export function keyHeader(key: string): string {
  return percentEncode(key, /[^!-$&-~]+/g);
}

/** The text of a raw handler's input. */
export function textOf(input: Uint8Array): string {
  return Buffer.from(input.buffer, input.byteOffset, input.byteLength).toString();
}

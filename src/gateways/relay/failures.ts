// Turns an upstream's unsuccessful answer into the error that a handler throws.
import { quoteLongNumbers } from '../../common/exact-json.ts';
import { MASK, redact } from '../../common/masking.ts';
import type { Upstream } from '../../common/upstream.ts';
import { nonRetryable, retryAfter, withUpstream } from '../../plugins/author/index.ts';
import type { RelayConfig } from './calls.ts';
import { throttled } from './refusals.ts';

const MAX_QUOTED_LENGTH = 2000;

/** Headers that describe the connection or the encoding, or that open a session. */
const NOT_SHOWN = /^(?:connection|keep-alive|transfer-encoding|content-encoding|content-length|set-cookie2?)$/;

/** The names of headers and fields whose text is a credential, whoever it belongs to. */
const CREDENTIAL =
  '(?:x-|proxy-)?(?:authorization|cookie|password|(?:client[-_]?)?secret|(?:api|private|secret)[-_]?key|' +
  '(?:access|refresh|id|auth|session)[-_]?token)';
const CREDENTIAL_HEADER = new RegExp(`^${CREDENTIAL}$`);
const CREDENTIAL_FIELD = new RegExp(`^${CREDENTIAL}$`, 'i');
const TEXT_FIELD = /"([^"\\]{1,200})"(\s*:\s*)"[^"\\]*(?:\\.[^"\\]*)*"/g;

/** The families of headers that have a `-remaining` and a `-reset`. */
const RATE_LIMITS = ['ratelimit', 'x-ratelimit', 'x-rate-limit'];

/** A `Date` header has whole seconds and is some time on its way, so a smaller difference says nothing of the clocks. */
const MAX_CLOCK_ERROR_MS = 5000;

/** A proxy may repeat a header, whose values are then joined by commas. */
const NUMBER = /^\d+(?:\.\d+)?(?:$|,)/;

/** Names are in lower case. */
type Headers = Readonly<Record<string, string | readonly string[] | undefined>>;

/** An unsuccessful answer. `body` is its text. */
export interface FailedAnswer extends Pick<Upstream, 'status' | 'code'> {
  readonly headers?: Headers;
  readonly body: string;
}

/** What to mask beside the secrets of the config and the input, which the host knows. */
export interface Hidden {
  /** Such as the tokens that were made from the config's secrets. */
  readonly secrets?: readonly string[];
  /** The names of the body's secret fields. */
  readonly fields?: readonly string[];
}

/** The credentials among the configured headers. The host knows only those that come from a variable or a file. */
export function configuredSecrets({ headers }: Pick<RelayConfig, 'headers'>): string[] {
  return Object.entries(headers)
    .filter(([name]) => /auth|key|token|secret|password|cookie/i.test(name))
    .map(([, value]) => value.replace(/^(?:basic|bearer|token) +/i, ''));
}

/** The error for the upstream's unsuccessful HTTP answer, which it carries. */
export function httpFailure(subject: string, answer: FailedAnswer, hidden: Hidden = {}): Error {
  return withAnswer(httpError(subject, answer, hidden), answer, hidden);
}

/**
 * `httpFailure` without the answer, for one that callers must not take for the upstream's, such as a token endpoint's.
 * 408, 429 and 5xx are retryable, after the wait that the headers ask for. A 429 is a refusal.
 */
export function httpError(subject: string, answer: FailedAnswer, { secrets = [], fields }: Hidden = {}): Error {
  const { status, body } = answer;
  const headers = shownHeaders(answer.headers);
  const quoted = startOf(redact(maskFields(body, fields).trim(), secrets).replace(/\s+/g, ' '));
  const error = new Error(`${subject} answered ${status}${quoted && `: ${quoted}`}`);
  if (status !== 408 && status !== 429 && status < 500) return nonRetryable(error);
  if (status !== 429) return retryAfter(error, askedWaitMs(headers) ?? 0);
  retryAfter(error, askedWaitMs(headers) ?? rateLimitWaitMs(headers));
  // Vendors say so when waiting will not help, as with a quota that is used up.
  return (headers['x-should-retry'] ?? headers['stripe-should-retry']) === 'false' ? error : throttled(error);
}

/** Attaches an answer in any protocol to an error, as its `upstream`. */
export function withAnswer<E extends Error>(error: E, answer: FailedAnswer, { secrets, fields }: Hidden = {}): E {
  const { status, code, headers, body } = answer;
  const upstream = { status, code, headers: shownHeaders(headers), body: parsed(maskFields(body, fields)) };
  return withUpstream(error, upstream, secrets);
}

/** The host masks its secrets later, and would not know the first half of one, so no word is cut. */
function startOf(text: string): string {
  return text.length > MAX_QUOTED_LENGTH ? text.slice(0, MAX_QUOTED_LENGTH).replace(/[^\s"]{0,500}$/, '') : text;
}

function shownHeaders(headers: Headers = {}): Record<string, string> {
  const shown = Object.entries(headers).filter(([name, value]) => value !== undefined && !NOT_SHOWN.test(name));
  return Object.fromEntries(
    shown.map(([name, value]) => [name, CREDENTIAL_HEADER.test(name) ? MASK : [value].flat().join(', ').trim()]),
  );
}

/** It works on the text, which the error's message quotes as it came. */
function maskFields(body: string, fields: readonly string[] = []): string {
  return body.replace(TEXT_FIELD, (whole, name: string, colon: string) =>
    CREDENTIAL_FIELD.test(name) || fields.includes(name) ? `"${name}"${colon}"${MASK}"` : whole,
  );
}

/** Error pages are often labelled wrongly, so the text alone decides. A number that a double would change becomes text. */
function parsed(body: string): unknown {
  try {
    return JSON.parse(quoteLongNumbers(body, ''));
  } catch {
    return body;
  }
}

function askedWaitMs(headers: Readonly<Record<string, string>>): number | undefined {
  const { 'retry-after-ms': ms = '', 'retry-after': after, date } = headers;
  return NUMBER.test(ms) ? Number.parseFloat(ms) : waitMsOf(after, date);
}

/** The time until a used-up limit is reset. The headers of one that has requests left are not about this refusal. */
function rateLimitWaitMs(headers: Readonly<Record<string, string>>): number {
  const resets = RATE_LIMITS.filter((family) => !(Number(headers[`${family}-remaining`]) > 0)).map(
    (family) => headers[`${family}-reset-after`] ?? headers[`${family}-reset`],
  );
  // The IETF's drafts have `limit=9, remaining=0, reset=5`, and later `"name";r=0;t=5`.
  const drafted = headers.ratelimit?.matchAll(/\b(?:r|remaining)=0\s*[;,]\s*(?:t|reset)=(\d+)/g) ?? [];
  resets.push(...Array.from(drafted, ([, seconds]) => seconds));
  return Math.max(0, ...resets.map((reset) => waitMsOf(reset, headers.date) ?? 0));
}

/** Reads seconds to wait, a Unix time in seconds or milliseconds, or a date. `sent` is the answer's `Date` header. */
function waitMsOf(value = '', sent = ''): number | undefined {
  const number = NUMBER.test(value) ? Number.parseFloat(value) : undefined;
  if (number !== undefined && number < 1e9) return number * 1000;
  const at = number === undefined ? timeOf(value) : number * (number < 1e12 ? 1000 : 1);
  const now = Math.abs(timeOf(sent) - Date.now()) > MAX_CLOCK_ERROR_MS ? timeOf(sent) : Date.now();
  return Number.isNaN(at) ? undefined : at - now;
}

/** The one form of HTTP's dates that names no zone is in GMT too. */
function timeOf(date: string): number {
  return Date.parse(/:\d\d \d{4}$/.test(date) ? `${date} GMT` : date);
}

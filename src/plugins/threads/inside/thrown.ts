import { SourceMap, type SourceMapPayload } from 'node:module';
import { inspect } from 'node:util';
import type { ApplicationError, Failure } from '../../../common/failure.ts';
import { MAX_DETAILS_BYTES } from '../../../common/limits.ts';
import { redact, redactValue } from '../../../common/masking.ts';
import { remember } from '../../../common/memo.ts';
import { isNonRetryable, retryAfterOf } from '../../author/errors.ts';
import type { Fault } from '../protocol.ts';
import { shownUpstream } from './upstream.ts';

/** The mark that every copy of Temporal's SDK puts on the class. */
export const APPLICATION_FAILURE = Symbol.for('__temporal_isApplicationFailure');

const MAX_CAUSES = 5;
const OWN_FRAMES = new URL('../..', import.meta.url).href;

/** Whatever a handler throws this soon after its signal aborts is taken to be caused by the abort. */
const REACTION_MS = 1000;

/** What V8 calls a bundle of workflow code in a stack trace. */
export const BUNDLE_NAME = 'riser-plugin';

/** Why a call's signal aborted, and when. */
export interface Abort {
  readonly failure: Failure;
  readonly reason: Error;
  readonly at: number;
}

/** Thrown by Riser's own code around a handler, which has worked out the failure already. */
export class Failed extends Error {
  readonly failure: Failure;

  constructor(failure: Failure) {
    super(failure.message);
    this.failure = failure;
  }
}

/** The store could not give or take a file. */
export class StoreError extends Error {
  override readonly name = 'StoreError';
  readonly code = 'storage-unavailable';
}

const COMPLETED_LATER: Failure = {
  code: 'non-retryable',
  message: "the handler threw CompleteAsyncError, which needs a durable call or a workflow's call",
  isCompletedLater: true,
};

export function isCompletedLater(thrown: unknown): boolean {
  return Reflect.get(Object(thrown), Symbol.for('__temporal_isCompleteAsyncError')) === true;
}

/** What a handler threw, as a failure. One that was interrupted may have had its effect, so that is noted. */
export function failureOf(thrown: unknown, secrets: readonly string[], abort?: Abort): Failure {
  try {
    if (thrown instanceof Failed) return thrown.failure;
    if (isCompletedLater(thrown)) return COMPLETED_LATER;
    const failure = readFailure(thrown, secrets);
    return abort && isCausedBy(abort, thrown) ? { ...failure, handler: 'interrupted' } : failure;
  } catch (error) {
    return { code: 'handler-error', message: `the handler threw a value that cannot be read: ${messageOf(error)}` };
  }
}

/** An `ApplicationFailure` comes first, then `nonRetryable`, then `retryAfter`. */
function readFailure(thrown: unknown, secrets: readonly string[]): Failure {
  const { message, stack } = faultOf(thrown, secrets);
  if (isApplicationFailure(thrown)) {
    const application = applicationErrorOf(thrown, secrets, MAX_CAUSES);
    const code = application.nonRetryable ? 'non-retryable' : 'handler-error';
    const retryAfterMs = typeof application.nextRetryDelay === 'number' ? application.nextRetryDelay : undefined;
    return { code, message: application.message, stack, retryAfterMs, application };
  }
  const upstream = shownUpstream(thrown, secrets);
  const name = thrown instanceof Error && (thrown.name === 'Error' ? thrown.constructor.name : `${thrown.name}`);
  const type = name === false ? undefined : redact(name || 'Error', secrets);
  if (isNonRetryable(thrown)) return { code: 'non-retryable', message, stack, type, upstream };
  const isOfStore = [thrown, ...causesOf(thrown)].some((error) => error instanceof StoreError);
  const code = isOfStore ? 'storage-unavailable' : 'handler-error';
  return { code, message, stack, type, retryAfterMs: retryAfterOf(thrown), upstream };
}

function isCausedBy({ reason, at }: Abort, thrown: unknown): boolean {
  const isAbort = (error: unknown): boolean =>
    error === reason || (error instanceof Error && error.name === 'AbortError');
  return Date.now() < at + REACTION_MS || [thrown, ...causesOf(thrown)].some(isAbort);
}

export function faultOf(thrown: unknown, secrets: readonly string[]): Fault {
  const clean = (text: string): string => redact(text, secrets);
  const stack = thrown instanceof Error && typeof thrown.stack === 'string' ? authorsPart(thrown.stack) : undefined;
  return { message: clean(messageWithCauses(thrown)), stack: stack && clean(stack) };
}

export function messageOf(thrown: unknown): string {
  const message = (thrown as { message?: unknown } | null | undefined)?.message;
  if (typeof message === 'string' && message !== '') return message;
  if (thrown instanceof AggregateError) return thrown.errors.slice(0, MAX_CAUSES).map(messageOf).join('; ');
  if (thrown instanceof Error) return thrown.name;
  return typeof thrown === 'string' ? thrown : inspect(thrown, { depth: 2, breakLength: Infinity });
}

/** "fetch failed" says little without its cause, and a failure carries no chain, so the messages are joined. */
function messageWithCauses(thrown: unknown): string {
  let message = messageOf(thrown);
  for (const cause of causesOf(thrown)) {
    if (!message.includes(messageOf(cause))) message += `: ${messageOf(cause)}`;
  }
  return message;
}

function causesOf(thrown: unknown, most = MAX_CAUSES): unknown[] {
  const cause = most > 0 && thrown instanceof Error ? thrown.cause : undefined;
  return cause === undefined ? [] : [cause, ...causesOf(cause, most - 1)];
}

function authorsPart(stack: string): string {
  const isHostFrame = (line: string): boolean =>
    /^\s+at /.test(line) && (line.includes(OWN_FRAMES) || /[( ]node:(?:internal\/|vm:)|\/piscina\//.test(line));
  return stack
    .split('\n')
    .filter((line) => !isHostFrame(line))
    .join('\n');
}

function isApplicationFailure(thrown: unknown): thrown is Error & ApplicationError {
  return thrown instanceof Error && Reflect.get(thrown, APPLICATION_FAILURE) === true;
}

function applicationErrorOf(error: unknown, secrets: readonly string[], causes: number): ApplicationError {
  const message = redact(messageOf(error), secrets);
  if (!(error instanceof Error)) return { message };
  const cause = error.cause && causes > 0 ? applicationErrorOf(error.cause, secrets, causes - 1) : undefined;
  if (!isApplicationFailure(error)) return { message, type: error.name, cause };

  const { type, nonRetryable, nextRetryDelay, category } = error;
  const details = redactValue(error.details ?? [], secrets) as unknown[];
  const fits = JSON.stringify(details).length <= MAX_DETAILS_BYTES;
  return {
    message: fits ? message : `${message} (its details were too large to keep)`,
    type: type ?? undefined,
    nonRetryable: nonRetryable ?? undefined,
    nextRetryDelay: nextRetryDelay ?? undefined,
    category: category ?? undefined,
    details: fits ? details : undefined,
    cause,
  };
}

/** Makes every stack trace of this thread point at the author's lines. Node would do so only for a module on disk. */
export function mapStackTraces(sourceMapOf: (script: string) => string | undefined): void {
  const maps = new Map<string, SourceMap>();
  const textOf = (frame: NodeJS.CallSite): string => {
    const text = (frame as { toString(): string }).toString();
    const [script, line, column] = [
      frame.getFileName() ?? '',
      frame.getLineNumber() ?? 0,
      frame.getColumnNumber() ?? 0,
    ];
    const sourceMap = sourceMapOf(script);
    if (sourceMap === undefined) return text;
    const map = remember(maps, script, () => new SourceMap(JSON.parse(sourceMap) as SourceMapPayload));
    const entry = map.findEntry(line - 1, column - 1);
    if (!('originalSource' in entry && entry.originalSource)) return text;
    const origin = `${entry.originalSource}:${entry.originalLine + 1}:${entry.originalColumn + 1}`;
    return text.replace(`${script}:${line}:${column}`, () => origin);
  };
  Error.prepareStackTrace = (error, frames) =>
    [Error.prototype.toString.call(error), ...frames.map((frame) => `    at ${textOf(frame)}`)].join('\n');
}

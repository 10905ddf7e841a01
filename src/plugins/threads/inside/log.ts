import { inspect } from 'node:util';
import { MAX_TEXT_LENGTH } from '../../../common/limits.ts';
import { redact, redactValue } from '../../../common/masking.ts';
import type { LogLevel } from '../../../telemetry/records.ts';
import type { Log, LogMethod } from '../../author/context.ts';
import type { Program } from '../protocol.ts';
import type { Outbox } from './outbox.ts';

const ENDED_CALLS_KEPT = 100;

interface Destination {
  readonly program: Program;
  readonly outbox: Outbox;
}

/**
 * A plugin's log. It takes the message and the fields in either order, as the common loggers differ on that.
 * `secretsNow` is asked at each line.
 */
export function createLog({ program, outbox }: Destination, fixed: object, secretsNow: () => readonly string[]): Log {
  const method = (level: LogLevel): LogMethod => {
    if (!program.logLevels.includes(level)) return () => {};
    return (first: unknown, second?: unknown) => {
      const [message, extra] = typeof first === 'string' ? [first, second] : [second, first];
      const text = typeof message === 'string' ? message : extra instanceof Error ? extra.message : '';
      const secrets = secretsNow();
      const fields = { ...fieldsOf(extra, secrets), ...fixed };
      outbox.send({ type: 'log', record: { level, message: redact(text, secrets), fields } });
    };
  };
  return { debug: method('debug'), info: method('info'), warn: method('warn'), error: method('error') };
}

/** Sends what a plugin prints, with `console.log` or otherwise, to its log: the host's own output stays well-formed. */
export function capturePrinting(log: Log): void {
  for (const [stream, level] of [[process.stdout, 'info'] as const, [process.stderr, 'warn'] as const]) {
    stream.write = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
      log[level](Buffer.from(chunk).toString().trimEnd());
      const done = rest.at(-1);
      if (typeof done === 'function') process.nextTick(done);
      return true;
    };
  }
}

function fieldsOf(extra: unknown, secrets: readonly string[]): object {
  if (extra === undefined) return {};
  const isRecord = typeof extra === 'object' && extra !== null && !Array.isArray(extra);
  const fields = extra instanceof Error ? { err: extra } : isRecord ? extra : { value: extra };
  try {
    return redactValue(fields, secrets) as object;
  } catch {
    // A log line is no reason to fail a call, even when its fields refer to themselves.
    return { value: redact(inspect(extra, { breakLength: Infinity }), secrets) };
  }
}

/**
 * The secrets that calls have brought into a thread. What a plugin prints, or crashes with, cannot be traced to one
 * call, so it is masked with those of all that run, and of the last few, whose timers and promises may outlive them.
 */
export class CallSecrets {
  readonly #running = new Set<readonly string[]>();
  readonly #ended: (readonly string[])[] = [];

  get all(): string[] {
    return [...new Set([...this.#running, ...this.#ended].flat())];
  }

  hold(secrets: readonly string[]): void {
    if (secrets.length > 0) this.#running.add(secrets);
  }

  release(secrets: readonly string[]): void {
    if (!this.#running.delete(secrets)) return;
    // Large secrets are not kept, which bounds the memory of ended calls.
    const size = secrets.reduce((sum, { length }) => sum + length, 0);
    if (size <= MAX_TEXT_LENGTH) this.#ended.push(secrets);
    if (this.#ended.length > ENDED_CALLS_KEPT) this.#ended.shift();
  }
}

// What the gateways share when they relay a call: config, errors, heartbeats and encodings.
import { type Context, nonRetryable, parseSize } from '../../plugins/author/index.ts';

const HEARTBEAT_MS = 500;

/** An entry of `operations` in the config. */
export interface Override {
  /** Takes the place of the operation's part of the activity's name. */
  readonly name?: string;
  readonly startToClose?: string;
  readonly attempts?: number;
  readonly enforce?: boolean;
  readonly keepUnknown?: boolean;
  readonly files?: RelayConfig['files'];
}

/** The config keys that every gateway has. schemas/gateways/ checks them, and fills in the lists and maps. */
export interface RelayConfig {
  readonly include: readonly string[];
  readonly exclude: readonly string[];
  readonly idempotent: readonly string[];
  readonly operations: Readonly<Record<string, Override>>;
  readonly startToClose: string;
  readonly maxAnswer: string;
  readonly enforce: boolean;
  readonly keepUnknown: boolean;
  /** The gRPC gateway has none. */
  readonly overlay?: string | readonly string[];
  /** Nor this. */
  readonly files?: 'base64' | 'upload';
  readonly headers: Readonly<Record<string, string>>;
}

type WaitingCall = Pick<Context, 'heartbeat'>;

/** A slot is emptied when its call ends, since V8's discarded tables of a long-lived Set would keep the call alive. */
const waiting = new Set<{ call: WaitingCall | undefined }>();
let timer: NodeJS.Timeout | undefined;

export function maxAnswerBytes({ maxAnswer }: RelayConfig): number {
  return parseSize(maxAnswer) as number;
}

/** The configured headers, with their names in lower case. */
export function configuredHeaders({ headers }: RelayConfig): Record<string, string> {
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value]));
}

export function finalError(message: string): Error {
  return nonRetryable(new Error(message));
}

export function answerTooLarge({ maxAnswer }: Pick<RelayConfig, 'maxAnswer'>): Error {
  return finalError(`the answer is over the limit of ${maxAnswer}; ask for less, or raise "maxAnswer"`);
}

/** Sends heartbeats until `upstream` settles, since Temporal delivers a cancellation only in answer to a heartbeat. */
export async function withHeartbeats<Result>(call: WaitingCall, upstream: Promise<Result>): Promise<Result> {
  const slot: { call: WaitingCall | undefined } = { call };
  waiting.add(slot);
  timer ??= setInterval(beat, HEARTBEAT_MS).unref();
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

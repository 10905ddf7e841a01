// What the host and a plugin's thread say to each other. All of it is plain data.
import type { Failure, Outcome } from '../../common/failure.ts';
import type { Problem } from '../../common/problem.ts';
import type { TraceContext } from '../../envelope/trace.ts';
import type { Role } from '../../schema/contract.ts';
import type { TemporalAccess } from '../../settings/settings.ts';
import type { ByteRange } from '../../store/store.ts';
import type { LogLevel, LogRecord, MismatchCount, SpanRecord } from '../../telemetry/records.ts';
import type { HandlerHookOptions } from '../author/hooks.ts';
import type { Config } from '../config.ts';
import type { Modules } from '../modules.ts';
import type { Activity, AdoptedWorker, HookInputs } from '../plugin.ts';

/** All that a thread needs to start a plugin. */
export interface Program {
  readonly plugin: string;
  readonly folder: string;
  readonly bundle: Modules;
  readonly config: Config;
  readonly hookInputs: HookInputs;
  /** The levels that the host's log keeps. */
  readonly logLevels: readonly LogLevel[];
  /** Whether the host exports spans. */
  readonly isTraced: boolean;
  /** Whether a debugger may attach, and so needs the source maps. */
  readonly isInspected?: boolean;
  /** Set in the plugin's own process. */
  readonly hasOwnProcess?: boolean;
  /** The plugin is only checked, so neither `setup` nor `teardown` runs. */
  readonly skipsSetup?: boolean;
  readonly service: string;
  /** For `getClient()`. Unset on a host that has no Temporal. */
  readonly temporal: TemporalAccess | undefined;
  readonly adopted: AdoptedWorker | undefined;
  readonly state: StateAccess;
}

/** Where `ctx.state` is kept. */
export interface StateAccess {
  readonly folder: string;
  readonly temporal: TemporalAccess | undefined;
  /** Set where the plugin is only checked. */
  readonly isVisitor: boolean;
}

/** An activity as a thread sees it. Calls name it by its position in the list. */
export interface Operation extends Pick<Activity, 'name' | 'handler' | 'schemaExports'> {
  /** JSON, which is far quicker to copy to a thread, and is parsed at the first call. */
  readonly contract: string;
  readonly memo?: unknown;
}

/** The `handler` of an operation that only runs a library's schema on a payload of a workflow or a hook. */
export const CHECK = '(check)';

/** The entries of a version that has ended stay empty. */
export type Operations = readonly (Operation | undefined)[];

/** What a caller says about its call. A direct call with no such headers has none. */
export interface CallOrigin {
  readonly attempt?: number;
  readonly binding?: string;
  readonly step?: string;
  readonly key?: string;
  readonly metadata?: Readonly<Record<string, string>>;
  readonly trace?: TraceContext;
  /** Set for a call of the platform, which may write any integer as a string. */
  readonly quotesIntegers?: boolean;
  /** Set for a call that Temporal retries: heartbeats matter, and the call is never refused for load. */
  readonly durable?: boolean;
  readonly isThrottled?: boolean;
  /** JSON text, or with `headers` the text of any payload. */
  readonly heartbeatDetails?: string;
  /** The JSON of the `Info` of the Temporal task that this is. */
  readonly task?: string;
  /** Set when the input is a list of payloads, for an adopted activity. These are the task's headers, as `payloadText`. */
  readonly headers?: Readonly<Record<string, string>>;
  /** Set when what is sent is a route's body, which nothing has checked yet. */
  readonly body?: BodyCheck;
}

/** How a thread makes a call's input from a route's body. */
export interface BodyCheck {
  /** The JSON of the route's schema, if it has one. */
  readonly schema: string | undefined;
  /** Set when the body is one field of the input, which is otherwise this object. */
  readonly within?: { readonly field: string; readonly json: string };
}

/** The outcome of a call whose body the host must check itself. */
export const UNCHECKED: Failure = { code: 'bad-input', message: 'the body is not checked', isUnchecked: true };

/** The calls of one turn of the host's event loop. Their ids count up from `firstId`. */
export interface Batch {
  readonly type: 'calls';
  readonly firstId: number;
  /** `HEAD_SIZE` entries a call. One flat list is much cheaper to clone than a list of objects. */
  readonly heads: readonly (number | CallOrigin | undefined)[];
  /** The inputs, end to end. */
  readonly inputs: ArrayBuffer;
}

/** Either side passes on this many without waiting for the end of its turn, so that the two work at the same time. */
export const BATCH_CALLS = 32;

export const HEAD = { operation: 0, deadline: 1, inputLength: 2, origin: 3 } as const;
export const HEAD_SIZE = 4;

/** A listener's `emit` travels as a call of this hook. */
export const EMIT = '(emit)';
/** So does `waitForThrottle`. Its input is a number of milliseconds. */
export const THROTTLE = '(throttle)';

/** A handler's `callHook`. */
export interface HookRequest extends HandlerHookOptions {
  readonly hook: string;
  /** JSON text. */
  readonly input: string;
  /** Of the attempt that asks. The host adds it. */
  readonly trace?: TraceContext;
  /** Likewise the id of its workflow, or else its key if it is a flow's step. */
  readonly calledBy?: string;
}

/** A file travels in pieces of at least this size, so a shorter one is its last. */
export const PIECE_BYTES = 256 * 1024;

/**
 * A step in reading or saving one file. A `transfer` is a UUID, has one request at a time, and always ends with `close`,
 * which has no answer. `read` is answered with the next piece, and the last `write` with the new file's id.
 */
export type FileRequest = { readonly transfer: string } & (
  | { readonly kind: 'read'; readonly id: string; readonly range: ByteRange }
  | { readonly kind: 'write'; readonly bytes: Uint8Array; readonly isLast: boolean; readonly isOwed: boolean }
  | { readonly kind: 'close' }
);

export const NO_SUCH_FILE: Failure = { code: 'not-found', message: 'the upload has expired, or is in another store' };

export type ToThread =
  | Batch
  | { readonly type: 'operations'; readonly operations: Operations }
  | { readonly type: 'inspect'; readonly question: DescribeRequest | undefined }
  | { readonly type: 'abort'; readonly id: number; readonly reason: Failure }
  | { readonly type: 'hook-answer'; readonly serial: number; readonly outcome: Outcome }
  | { readonly type: 'file-answer'; readonly transfer: string; readonly outcome: Outcome }
  | { readonly type: 'withhold'; readonly names: readonly string[] }
  | { readonly type: 'ping' }
  | { readonly type: 'stopping' }
  | { readonly type: 'leave' };

/** What `describe` is told, and how long it may take. */
export interface DescribeRequest {
  readonly timeoutMs: number;
  readonly etag?: string;
  readonly memo?: unknown;
  /** Another export of a built-in gateway to ask, in the same way. */
  readonly handler?: string;
}

/** What a running plugin shows of itself. Given a question, it has `described` or `failure`. */
export interface Inspection {
  readonly exports: readonly string[];
  /** The JSON text of what `describe` returned. */
  readonly described?: string;
  /** It has `problems` when a gateway knows the file and line at fault. */
  readonly failure?: Fault & { readonly isFinal: boolean; readonly problems?: readonly Problem[] };
}

/** An error that belongs to no call. */
export interface Fault {
  readonly message: string;
  readonly stack?: string;
}

/** What a plugin reports outside the result of any call. */
export type Report =
  | { readonly type: 'relearn' }
  | { readonly type: 'old-addon'; readonly file: string }
  | { readonly type: 'log'; readonly record: LogRecord }
  | { readonly type: 'span'; readonly span: SpanRecord }
  | ({ readonly type: 'mismatches' } & MismatchReport);

export interface MismatchReport {
  readonly activity: string;
  readonly role: Role;
  readonly found: readonly MismatchCount[];
  /** Whether the unknown fields were dropped. */
  readonly isDropping: boolean;
}

export type FromThread =
  | Report
  | { readonly type: 'imported' }
  | { readonly type: 'ready' }
  | { readonly type: 'pong' }
  /** A thread that is leaving has a value of `ctx.state` to store first. */
  | { readonly type: 'storing' }
  | { readonly type: 'inspected'; readonly inspection: Inspection }
  | { readonly type: 'outcome'; readonly id: number; readonly outcome: Outcome }
  | { readonly type: 'heartbeat'; readonly id: number; readonly details: string }
  | { readonly type: 'hook'; readonly id: number; readonly serial: number; readonly request: HookRequest }
  | { readonly type: 'file'; readonly request: FileRequest }
  | { readonly type: 'fault'; readonly fault: Fault };

/** Sent by a thread in place of a `FromThread`, to say that its `SharedChannel` holds outputs. */
export const OUTPUTS_READY = 0;

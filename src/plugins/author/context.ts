import type { TraceContext } from '../../envelope/trace.ts';
import type { HandlerHookOptions, Hooks, InputIn, NameIn, OutputIn } from './hooks.ts';

/** Writes to the host's log, with the plugin, the activity and the key added, and secrets masked. */
export interface Log {
  debug: LogMethod;
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
}

export interface LogMethod {
  (message: string, fields?: object): void;
  (fields: object, message?: string): void;
}

/** Small texts that outlast a restart. All of a service's plugins, on all its hosts, see the same keys. */
export interface State {
  /** Undefined until the key has a value. */
  readonly read: (key: string) => Promise<string | undefined>;
  /**
   * Stores what `make` returns, unless the value is no longer `seen`, and gives the value that then stands. One `make`
   * runs at a time, so of all who saw one value only one replaces it. It outlasts a cancelled call and a reload.
   */
  readonly replace: (
    key: string,
    seen: string | undefined,
    make: () => string | Promise<string>,
  ) => Promise<string | undefined>;
}

/** What `setup` receives. */
export interface PluginContext<Config = Record<string, unknown>> {
  /** The descriptor's `config`, with its `${env:…}` and `${file:…}` read and `configSchema` applied. */
  readonly config: Config;
  /** The plugin's name, and the folder that holds its descriptor. */
  readonly plugin: { readonly name: string; readonly folder: string };
  readonly log: Log;
  /** Aborts when the host begins to stop. Calls in progress still have the drain time to finish. */
  readonly stopping: AbortSignal;
  /** Asks the host to run `describe` again soon. */
  readonly relearn: () => void;
  readonly state: State;
}

/** Who is calling, and for how long. */
export interface Info {
  /** Counts from 1. */
  readonly attempt: number;
  /** The binding that made the call, or `""`. */
  readonly binding: string;
  /** The binding's step, or `""`. */
  readonly step: string;
  /** The same on every attempt of one call: pass it on as an idempotency key. */
  readonly key: string;
  /** When this attempt is given up. */
  readonly deadline: Date;
  readonly metadata: Readonly<Record<string, string>>;
  /** The caller's W3C trace context, ready to be sent on as headers. */
  readonly trace?: TraceContext;
}

/** What a handler receives beside its input. */
export interface Context<Config = Record<string, unknown>, Memo = unknown> extends PluginContext<Config> {
  readonly info: Info;
  /** The `memo` that `describe` returned together with the contract of this call. */
  readonly memo: Memo;
  /** Aborts at the deadline, on cancellation, and when a stopping host's drain time runs out. */
  readonly signal: AbortSignal;
  /** Calls the listener when `signal` aborts, or at once if it has. It spares a very short call the making of a signal. */
  readonly onAbort: (listener: (reason: Error) => void) => void;
  /** Tells Temporal that the attempt is alive, and is how a cancellation arrives. Does nothing on a direct call. */
  readonly heartbeat: (...details: unknown[]) => void;
  /** The arguments of the last `heartbeat` of an earlier attempt, or `[]`. */
  readonly heartbeatDetails: readonly unknown[];
  /**
   * Waits for a further turn under the activity's `throttle`, for a handler that sends more than one request. With
   * `retryAfterMs`, no call under that throttle begins for so long. Gives false, at once, if there is no throttle.
   */
  readonly waitForThrottle: (retryAfterMs?: number) => Promise<boolean>;
  /** Calls what is bound to one of the plugin's hooks. While it waits, the call does not count against `concurrency`. */
  readonly callHook: <Name extends NameIn<Hooks>>(
    name: Name,
    input?: InputIn<Hooks, Name>,
    options?: HandlerHookOptions,
  ) => Promise<OutputIn<Hooks, Name>>;
}

export type Handler<Input = unknown, Output = unknown> = (input: Input, ctx: Context) => Output | Promise<Output>;

export interface Emitted {
  readonly runId: string;
  /** The key had been used, so no run was started. */
  readonly isRepeat: boolean;
}

/** What the listener of a plugin's trigger receives. Its `signal` aborts when it must stop listening. */
export interface ListenerContext<Event = unknown, Config = Record<string, unknown>> extends Context<Config> {
  /**
   * Starts a run, once for each `key`. Resolves when the run is safely started, and rejects when it is not, or when the
   * event breaks the trigger's schema.
   */
  readonly emit: (event: Event, options?: { readonly key?: string }) => Promise<Emitted>;
}

/** It listens until `ctx.signal` aborts. When it ends sooner, the host calls it again, with back-off. */
export type Listener<With = unknown, Event = unknown> = (given: With, ctx: ListenerContext<Event>) => Promise<void>;

/** What `describe` receives. */
export interface DescribeContext<Config = Record<string, unknown>, Memo = unknown> extends PluginContext<Config> {
  /** Aborts when `startTimeout` has passed. */
  readonly signal: AbortSignal;
  /** The `memo` of the last description that was served. */
  readonly memo: Memo | undefined;
  /** The `etag` of a description that the host holds, made by this very code with this config. */
  readonly etag: string | undefined;
}

/** An activity, with the keys that it has in a descriptor. */
export interface DescribedActivity {
  description?: string;
  input?: unknown;
  output?: unknown;
  startToClose?: string;
  heartbeat?: string;
  retry?: { attempts?: number };
  throttle?: { calls: number; per: string; key?: string };
  maxRunning?: number | { calls: number; key?: string };
  priority?: number;
  fairness?: string;
  raw?: boolean;
  relay?: boolean;
  private?: boolean;
}

/** An operation of the source that is not served, and why. */
export interface Skipped {
  readonly operation: string;
  readonly reason: string;
}

/** What `describe` returns. */
export interface Description<Memo = unknown> {
  activities: Record<string, DescribedActivity>;
  skipped?: Skipped[];
  /** JSON that handlers get as `ctx.memo`, even while the source is down. It is stored, so it must hold no secret. */
  memo?: Memo;
  /** Identifies the source's content. When it equals `ctx.etag`, `describe` may return `{ unchanged: true }`. */
  etag?: string;
}

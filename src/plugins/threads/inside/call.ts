import { AsyncLocalStorage } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import type { Context as ActivityContext } from '@temporalio/activity';
import { readJson, writeJson } from '../../../common/exact-json.ts';
import { type Failure, isFailure, type Outcome } from '../../../common/failure.ts';
import { MAX_DETAILS_BYTES } from '../../../common/limits.ts';
import { formatBytes } from '../../../common/quantities.ts';
import { traceFields } from '../../../envelope/trace.ts';
import { withGettersRead } from '../../../schema/prepare-input.ts';
import type { Context, Emitted, Info, ListenerContext, Log, PluginContext } from '../../author/context.ts';
import { hookErrorOf } from '../../author/hooks.ts';
import { type CallOrigin, EMIT, type HookRequest, type Program, THROTTLE } from '../protocol.ts';
import type { CallCodec, CheckedBody } from './codec.ts';
import type { ImportedPlugin } from './import-plugin.ts';
import { type CallSecrets, createLog } from './log.ts';
import type { Outbox } from './outbox.ts';
import { type Abort, APPLICATION_FAILURE } from './thrown.ts';

/** What all the calls of a thread have in common. */
export interface ThreadScope {
  readonly program: Program;
  readonly outbox: Outbox;
  readonly hooks: HookCaller;
  readonly callSecrets: CallSecrets;
  /** The part of `ctx` that is the same for every call. */
  readonly shared: PluginContext;
  readonly currentCall: CurrentCall;
  readonly modules: ImportedPlugin['also'];
}

/** Knows which call the running code serves. That costs every promise of the thread, so it is off until it is needed. */
export class CurrentCall extends AsyncLocalStorage<RunningCall> {
  isNeeded = false;
}

/** A first use in the middle of a call would come too late for that call, so the plugin's code is searched for one. */
export function needsCurrentCall({ bundle }: Program): boolean {
  const uses = /@temporalio\/activity|saveUpload|openUpload/;
  return Object.values(bundle.files).some(({ esm, commonJs }) => uses.test((esm ?? commonJs)?.code ?? ''));
}

/** A handler may beat in a tight loop; the host hears the latest beat at most this often. */
const HEARTBEAT_INTERVAL_MS = 50;

/** The calls whose latest beat the host has yet to hear. */
const withUnsentBeats = new Set<RunningCall>();

/** For a thread that is about to end: the retries of its calls resume from these. */
export function flushHeartbeats(): void {
  for (const call of withUnsentBeats) call.sendBeat();
}

/** One call inside a thread. */
export class RunningCall {
  readonly id: number;
  readonly deadline: number;
  readonly origin: CallOrigin | undefined;
  readonly codec: CallCodec;
  readonly scope: ThreadScope;
  readonly context: Context = new CallContext(this);
  input: unknown;
  memo: unknown;
  /** Gives what `@temporalio/activity` shows of it. */
  activityContext: (() => ActivityContext) | undefined;
  hasEnded = false;
  aborted: Abort | undefined;
  #inputSecrets: readonly string[] | undefined;
  #controller: AbortController | undefined;
  #onAbort: ((reason: Error) => void)[] | undefined;
  #unsentBeat: string | undefined;
  #lastBeatAt = 0;

  constructor(id: number, deadline: number, origin: CallOrigin | undefined, codec: CallCodec, scope: ThreadScope) {
    this.id = id;
    this.deadline = deadline;
    this.origin = origin;
    this.codec = codec;
    this.scope = scope;
  }

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  /** What must not appear in this call's log lines and errors. */
  get secrets(): readonly string[] {
    const { secrets } = this.scope.program.config;
    return this.#inputSecrets ? [...secrets, ...this.#inputSecrets] : secrets;
  }

  /** Decodes the input. Its secrets are noted now, since the handler may take them out of it. */
  read(input: Uint8Array | CheckedBody): void {
    this.input = 'read' in input ? input.read() : this.codec.readInput(input, this.origin?.quotesIntegers);
    const secrets = this.codec.secretsIn?.(this.input, this.origin?.metadata);
    if (secrets) this.holdSecrets(secrets);
  }

  holdSecrets(secrets: readonly string[]): void {
    this.#releaseSecrets();
    this.#inputSecrets = this.#inputSecrets ? [...this.#inputSecrets, ...secrets] : secrets;
    if (!this.aborted) this.scope.callSecrets.hold(this.#inputSecrets);
  }

  abort(failure: Failure): void {
    const { code, message } = failure;
    this.#releaseSecrets();
    const reason = new DOMException(message, code === 'deadline' ? 'TimeoutError' : 'AbortError');
    this.aborted ??= { failure, reason, at: Date.now() };
    (this.#controller ??= new AbortController()).abort(reason);
    for (const listener of this.#onAbort?.splice(0) ?? []) listener(reason);
  }

  onAbort(listener: (reason: Error) => void): void {
    if (this.aborted) listener(this.aborted.reason);
    else (this.#onAbort ??= []).push(listener);
  }

  heartbeat(details: unknown[]): void {
    // Only durable calls and the steps of flows are retried, or watched for silence.
    if (!(this.origin?.durable || this.origin?.step) || this.hasEnded) return;
    const json = JSON.stringify(details);
    if (json.length > MAX_DETAILS_BYTES) {
      throw new RangeError(`heartbeat details may hold ${formatBytes(MAX_DETAILS_BYTES)} at most`);
    }
    this.beat(json);
  }

  /** `details` is the text of a payload. */
  beat(details: string): void {
    const wait = this.#lastBeatAt + HEARTBEAT_INTERVAL_MS - Date.now();
    if (wait > 0 && this.#unsentBeat === undefined) {
      withUnsentBeats.add(this);
      setTimeout(() => this.sendBeat(), wait);
    }
    this.#unsentBeat = details;
    if (wait <= 0) this.sendBeat();
  }

  /** The last heartbeat goes out first, since the next attempt starts from it. */
  end(): void {
    this.hasEnded = true;
    this.#releaseSecrets();
    this.sendBeat();
  }

  #releaseSecrets(): void {
    if (this.#inputSecrets) this.scope.callSecrets.release(this.#inputSecrets);
  }

  sendBeat(): void {
    if (this.#unsentBeat === undefined) return;
    this.scope.outbox.send({ type: 'heartbeat', id: this.id, details: this.#unsentBeat });
    this.#unsentBeat = undefined;
    withUnsentBeats.delete(this);
    this.#lastBeatAt = Date.now();
  }
}

/** The handler's view of a call. Each part is made when it is first read, since most calls read none. */
export class CallContext implements Context {
  readonly #call: RunningCall;
  #info: Info | undefined;
  #log: Log | undefined;

  constructor(call: RunningCall) {
    this.#call = call;
  }

  static callOf(ctx: Context): RunningCall {
    return (ctx as CallContext).#call;
  }

  get info(): Info {
    const { origin, deadline } = this.#call;
    return (this.#info ??= {
      attempt: origin?.attempt ?? 1,
      binding: origin?.binding ?? '',
      step: origin?.step ?? '',
      key: origin?.key ?? randomUUID(),
      deadline: new Date(deadline),
      metadata: origin?.metadata ?? {},
      ...(origin?.trace && { trace: origin.trace }),
    });
  }

  get signal(): AbortSignal {
    return this.#call.signal;
  }

  get onAbort(): Context['onAbort'] {
    return (listener) => this.#call.onAbort(listener);
  }

  get stopping(): AbortSignal {
    return this.#call.scope.shared.stopping;
  }

  get plugin(): Context['plugin'] {
    return this.#call.scope.shared.plugin;
  }

  get relearn(): Context['relearn'] {
    return this.#call.scope.shared.relearn;
  }

  get state(): Context['state'] {
    return this.#call.scope.shared.state;
  }

  get memo(): unknown {
    return this.#call.memo;
  }

  get config(): Record<string, unknown> {
    return this.#call.scope.program.config.values;
  }

  get log(): Log {
    const { scope, codec, origin } = this.#call;
    const fields = { activity: codec.activity, key: this.info.key, ...traceFields(origin?.trace) };
    return (this.#log ??= createLog(scope, fields, () => this.#call.secrets));
  }

  get heartbeat(): Context['heartbeat'] {
    return (...details) => this.#call.heartbeat(details);
  }

  get callHook(): Context['callHook'] {
    const call = this.#call;
    return async (hook, input, { key, timeoutMs, metadata } = {}) => {
      const json = writeJson(withGettersRead(call.scope.program.hookInputs[hook], input ?? {}));
      return call.scope.hooks.ask(call, { hook, input: json, key, timeoutMs, metadata }) as Promise<never>;
    };
  }

  get waitForThrottle(): Context['waitForThrottle'] {
    const call = this.#call;
    return async (retryAfterMs = 0) => {
      if (!call.origin?.isThrottled) return false;
      const input = String(Number.isFinite(retryAfterMs) && retryAfterMs > 0 ? retryAfterMs : 0);
      return (await call.scope.hooks.ask(call, { hook: THROTTLE, input })) === true;
    };
  }

  get emit(): ListenerContext['emit'] {
    const { scope, codec } = this.#call;
    return async (event, options) => {
      if (!codec.event) throw new Error("only a trigger's listener can emit");
      const request = { hook: EMIT, input: codec.event.serialize(event), key: options?.key };
      return (await scope.hooks.ask(this.#call, request)) as Emitted;
    };
  }

  get heartbeatDetails(): readonly unknown[] {
    const details: unknown = JSON.parse(this.#call.origin?.heartbeatDetails ?? '[]');
    return Array.isArray(details) ? details : [details];
  }
}

/** The hook calls of one thread. The host checks them against their contracts, and finds their bindings. */
export class HookCaller {
  readonly #waiting = new Map<number, (outcome: Outcome) => void>();
  #serial = 0;

  /** The host answers even if the call that asks has ended. */
  async ask({ id, signal, scope }: RunningCall, request: HookRequest): Promise<unknown> {
    const serial = this.#serial++;
    scope.outbox.send({ type: 'hook', id, serial, request });
    const outcome = await new Promise<Outcome>((resolve) => this.#waiting.set(serial, resolve));
    signal.throwIfAborted();
    if (!isFailure(outcome)) return readJson(new TextDecoder().decode(outcome));
    if (request.hook === EMIT) throw new Error(`the run was not started: ${outcome.message}`);
    const { message, ...fields } = hookErrorOf(request.hook, outcome);
    throw Object.assign(new Error(message), fields, { name: 'ApplicationFailure', [APPLICATION_FAILURE]: true });
  }

  answer(serial: number, outcome: Outcome): void {
    this.#waiting.get(serial)?.(outcome);
    this.#waiting.delete(serial);
  }
}

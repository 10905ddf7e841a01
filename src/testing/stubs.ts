// A stub stands in for an activity's handler. It runs on the test's own thread, so that it can share the test's
// variables, and between the same decoders as the handler.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Parts } from '../app/wiring.ts';
import { readJson, writeJson } from '../common/exact-json.ts';
import { type Failure, isFailure, type Outcome } from '../common/failure.ts';
import { remember } from '../common/memo.ts';
import { MAX_TIMER_MS } from '../common/timers.ts';
import { textOf } from '../common/utf8.ts';
import { payloadText, splitPayloads } from '../envelope/payload-text.ts';
import { plainPayload, plainText } from '../envelope/payloads.ts';
import { suggest } from '../flows/problems.ts';
import { LATE } from '../host/attempts/undoable-attempt.ts';
import { RunningPlugin } from '../host/running-plugin.ts';
import type { Info } from '../plugins/author/context.ts';
import { mentionsDefinitions } from '../plugins/build/build.ts';
import type { Config } from '../plugins/config.ts';
import type { Activity, Build } from '../plugins/plugin.ts';
import { Codec, decodingFailure } from '../plugins/threads/inside/codec.ts';
import { PayloadChecker } from '../plugins/threads/inside/mismatches.ts';
import { type Abort, Failed, failureOf } from '../plugins/threads/inside/thrown.ts';
import { type Call, CALL_ENDED, type CallHandle } from '../plugins/threads/pool.ts';
import type { CallOrigin } from '../plugins/threads/protocol.ts';
import { argumentsIn } from '../schema/arguments.ts';
import { DecodeError, type Role } from '../schema/contract.ts';
import type { FileStore } from '../store/files.ts';
import { withUploads } from './files.ts';
import { type Duration, millisecondsOf } from './virtual-clock.ts';

export interface StubContext {
  readonly info: Info;
  /** Aborts at the attempt's time-out, and when it is cancelled. */
  readonly signal: AbortSignal;
  /** Takes time: virtual time in a flow's test. Rejects when `signal` aborts. */
  sleep(this: void, duration: Duration): Promise<void>;
}

/** Is called as the handler would be, so that of a plain Temporal activity gets only its arguments. */
// oxlint-disable-next-line typescript/no-explicit-any -- a stub names the types of its own input
export type Stub = (input: any, ctx: StubContext) => unknown;

/** By the names of the activities. `CallableFunction` lets in those that take other arguments. */
export type Stubs = Record<string, Stub | CallableFunction | undefined>;

export interface Callee {
  readonly activity: Pick<Activity, 'name' | 'contract'>;
  /** Unset for another service's activity. */
  readonly plugin?: StubbedPlugin;
}

/** Where a stub is called. */
export interface StubSite {
  readonly files: FileStore;
  readonly deadline: number;
  /** Rejects with the reason of the signal once that aborts. */
  sleep(ms: number, signal: AbortSignal): Promise<void>;
  /** Gets an assertion that has failed in the stub. */
  onAssertion?(error: Error): void;
}

const CHECK_MS = 30_000;

const codecs = new WeakMap<Activity['contract'], Codec>();

/** Throws for a stub that nothing could call, since the real activity would run in its place. */
export function checkStubs(stubs: Stubs, names: readonly string[]): void {
  for (const [name, stub] of Object.entries(stubs)) {
    if (!names.includes(name))
      throw new Error(`there is no activity named ${name} to stub. ${suggest(name, names, 'activities')}`);
    if (stub !== undefined && typeof stub !== 'function')
      throw new Error(`the stub of ${name} must be a function, such as () => ({})`);
  }
}

export function stubOf(stubs: Stubs, name: string): Stub | undefined {
  return Object.hasOwn(stubs, name) ? (stubs[name] as Stub | undefined) : undefined;
}

/** One attempt at a stubbed activity. */
export class StubCall {
  readonly #callee: Callee;
  readonly #origin: CallOrigin;
  readonly #site: StubSite;
  readonly #controller = new AbortController();
  readonly #secrets: string[] = [];
  #aborted: Abort | undefined;

  constructor(callee: Callee, origin: CallOrigin | undefined, site: StubSite) {
    this.#callee = callee;
    this.#origin = origin ?? {};
    this.#site = site;
  }

  /** Never rejects. */
  async run(stub: Stub, input: Uint8Array): Promise<Outcome> {
    try {
      const running = this.#callee.activity.contract.calling
        ? this.#runPlain(stub, input)
        : this.#runHandler(stub, input);
      return Buffer.from(await running);
    } catch (thrown) {
      if (thrown instanceof Error && thrown.name === 'AssertionError') this.#site.onAssertion?.(thrown);
      return failureOf(thrown, this.#secrets, this.#aborted);
    }
  }

  abort(failure: Failure): void {
    const reason = new DOMException(failure.message, failure.code === 'deadline' ? 'TimeoutError' : 'AbortError');
    this.#aborted ??= { failure, reason, at: Date.now() };
    this.#controller.abort(reason);
  }

  async #runHandler(stub: Stub, bytes: Uint8Array): Promise<string> {
    const { name, contract } = this.#callee.activity;
    const { attempt = 1, binding = '', step = '', key = randomUUID(), metadata = {}, quotesIntegers } = this.#origin;
    const operation = { name, handler: name, contract: JSON.stringify(contract) };
    const codec = remember(codecs, contract, () => new Codec(operation, { send() {} }));
    const input = this.#decoding('input', () => codec.readInput(bytes, quotesIntegers));
    this.#secrets.push(...(codec.secretsIn(input, metadata) ?? []));
    const refusal = await this.#callee.plugin?.libraryRefusalOf(name, bytes);
    if (refusal) throw new Failed(refusal);
    const { signal } = this.#controller;
    // A raw handler, such as a gateway's, deals in bytes only for speed.
    const given = await stub(contract.raw ? readJson(textOf(input as Uint8Array)) : input, {
      info: { attempt, binding, step, key, metadata, deadline: new Date(this.#site.deadline) },
      signal,
      sleep: (duration) => this.#site.sleep(millisecondsOf(duration), signal),
    });
    const output = await withUploads(given, this.#site.files);
    return this.#decoding('output', () => codec.writeOutput(contract.raw ? writeJson(output ?? {}) : output));
  }

  /** A workflow's task brings payloads and takes one. A flow's step brings the list of the arguments. */
  async #runPlain(stub: Stub, bytes: Uint8Array): Promise<string> {
    const isTask = this.#origin.headers !== undefined;
    const given = isTask
      ? splitPayloads(bytes).map(plainText)
      : argumentsIn(this.#callee.activity.contract, JSON.parse(textOf(bytes))).map((each) => JSON.stringify(each));
    const args = this.#checked('input', given).map((text): unknown => text && JSON.parse(text));
    const result = await (stub as (...args: unknown[]) => unknown)(...args);
    const json = result instanceof Uint8Array ? Buffer.from(result).toString('base64') : result;
    const text = json === undefined ? 'null' : this.#checked('output', [writeJson(json)])[0]!;
    return isTask ? payloadText(plainPayload(text)) : text;
  }

  /** The types of an adopted function refuse nothing unless its plugin has `enforce`. */
  #checked(role: Role, given: readonly (string | undefined)[]): readonly (string | undefined)[] {
    const {
      activity: { contract },
      plugin,
    } = this.#callee;
    const enforce = plugin?.descriptor.temporal?.enforce === true;
    const { violations, texts, secrets } = new PayloadChecker(contract, role).check(given, enforce);
    this.#secrets.push(...secrets);
    if (!enforce) return given;
    if (violations.length === 0) return texts;
    throw new Failed(decodingFailure(`bad-${role}`, new DecodeError(violations), this.#secrets));
  }

  #decoding<Value>(role: Role, decode: () => Value): Value {
    try {
      return decode();
    } catch (error) {
      throw new Failed(decodingFailure(`bad-${role}`, error, this.#secrets));
    }
  }
}

/** A plugin that gives a call from the dispatcher, such as a workflow's, to its activity's stub if it has one. */
export class StubbedPlugin extends RunningPlugin {
  readonly #stubs: Stubs;
  readonly #refusal: Error | undefined;
  readonly #parts: Parts;
  readonly #stubCalls = new Set<CallHandle>();
  #checker: Promise<RunningPlugin | undefined> | undefined;

  /** With a `refusal`, its own code must not run. */
  constructor(build: Build, config: Config, parts: Parts, stubs: Stubs, refusal: Error | undefined) {
    super(build, config, parts, parts.environment);
    this.#stubs = stubs;
    this.#refusal = refusal;
    this.#parts = parts;
  }

  override submit(call: Call): CallHandle {
    const activity = this.activities[call.operation - this.firstOperation];
    const stub = activity && stubOf(this.#stubs, activity.name);
    if (!stub && !this.#refusal) return super.submit(call);
    this.held += 1;
    if (!stub) {
      call.settle(
        { code: 'non-retryable', message: `it has no stub, and its plugin cannot start: ${this.#refusal!.message}` },
        0,
      );
      return { cancel() {} };
    }
    const { deadline, origin, input } = call;
    const site: StubSite = {
      files: this.#parts.files,
      deadline,
      sleep: (ms, signal) => sleep(ms, undefined, { signal }),
    };
    const stubCall = new StubCall({ activity, plugin: this }, origin, site);
    const end = (outcome: Outcome): void => {
      clearTimeout(timer);
      if (this.#stubCalls.delete(handle)) call.settle(outcome, 0);
    };
    const handle: CallHandle = {
      cancel(reason) {
        stubCall.abort(reason);
        end(reason);
      },
    };
    const timer = setTimeout(() => handle.cancel(LATE), Math.min(deadline - Date.now(), MAX_TIMER_MS));
    this.#stubCalls.add(handle);
    void stubCall.run(stub, input).then(end);
    return handle;
  }

  override cancelAll(reason: Failure): void {
    for (const handle of this.#stubCalls) handle.cancel(reason);
    super.cancelAll(reason);
  }

  override async close(): Promise<void> {
    await super.close();
    await (await this.#checker)?.close();
  }

  /** The refinements of a schema library are code. A twin that runs no `setup` and no handler applies them for stubs. */
  startChecker(): Promise<RunningPlugin | undefined> {
    return (this.#checker ??= this.#startChecker());
  }

  async libraryRefusalOf(name: string, input: Uint8Array): Promise<Failure | undefined> {
    const checker = await this.startChecker();
    if (!checker) return undefined;
    const operation = checker.activities.findIndex((activity) => activity.name === name);
    if (operation < 0) return undefined;
    const call = { operation, input, deadline: Date.now() + CHECK_MS, origin: { durable: true } };
    const outcome = await new Promise<Outcome>((settle) =>
      checker.submit({ ...call, settle, heartbeat() {}, callHook: async () => CALL_ENDED }),
    );
    checker.release();
    return isFailure(outcome) && outcome.code !== 'cancelled' ? outcome : undefined;
  }

  async #startChecker(): Promise<RunningPlugin | undefined> {
    const { build, config, descriptor, activities } = this;
    const hasLibrary =
      activities.some(({ schemaExports }) => schemaExports?.input) ||
      (descriptor.hasDefinitions ?? mentionsDefinitions(build.bundle));
    if (!hasLibrary || descriptor.temporal) return undefined;
    const checker = new RunningPlugin(build, config, { ...this.#parts, skipsSetup: true }, this.#parts.environment);
    await checker.serve(activities);
    // If it cannot start, each call says why.
    await checker.inspect().catch(() => {});
    return checker;
  }
}

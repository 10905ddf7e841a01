import { performance } from 'node:perf_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Failure } from '../../../common/failure.ts';
import { InFlight } from '../../../common/in-flight.ts';
import type { Context } from '../../author/context.ts';
import {
  type Batch,
  type CallOrigin,
  HEAD,
  HEAD_SIZE,
  type Operation,
  type Operations,
  UNCHECKED,
} from '../protocol.ts';
import { idAfter, type SharedChannel } from '../shared-channel.ts';
import type { Adopter } from './adopted.ts';
import { RunningCall, type ThreadScope } from './call.ts';
import { type CallCodec, Codec, decodingFailure } from './codec.ts';
import { failureOf } from './thrown.ts';
import { withValidation } from './validation.ts';

/** After this long, finished outputs go out and timers, sockets and messages get a turn. */
const SLICE_MS = 1;

/** The functions that a plugin exports, by name. */
export type PluginFunctions = ReadonlyMap<string, (...args: unknown[]) => unknown>;

interface CompiledOperation {
  readonly codec: CallCodec;
  readonly memo: unknown;
  readonly handler: (input: unknown, ctx: Context) => unknown;
}

/** Takes the calls that reach a thread through their stages: decode the input, run the handler, decode the output. */
export class Invoker {
  readonly #functions: PluginFunctions;
  readonly #adopt: Adopter | undefined;
  readonly #channel: SharedChannel;
  readonly #scope: ThreadScope;
  readonly #batches: Batch[] = [];
  readonly #waiting = new InFlight<RunningCall>();
  readonly #compiled: CompiledOperation[] = [];
  operations: Operations = [];
  #isWorking = false;

  /** `adopt` is set for the code of an existing worker. */
  constructor(functions: PluginFunctions, channel: SharedChannel, scope: ThreadScope, adopt?: Adopter) {
    this.#adopt = adopt;
    this.#functions = functions;
    this.#channel = channel;
    this.#scope = scope;
  }

  receive(batch: Batch): void {
    this.#scope.outbox.notePayload(batch.inputs.byteLength);
    this.#batches.push(batch);
    if (!this.#isWorking) void this.#work();
  }

  /**
   * Begins the calls in order. A call gets as far as it can without I/O before the next one begins, so a quick call is
   * never stuck behind a later one that computes.
   */
  async #work(): Promise<void> {
    this.#isWorking = true;
    let sliceEnd = performance.now() + SLICE_MS;
    for (let batch = this.#batches.shift(); batch; batch = this.#batches.shift()) {
      const { heads, inputs } = batch;
      let offset = 0;
      for (let head = 0, id = batch.firstId; head < heads.length; head += HEAD_SIZE, id = idAfter(id)) {
        const input = new Uint8Array(inputs, offset, heads[head + HEAD.inputLength] as number);
        offset += input.length;
        if (!this.#channel.claim(id)) continue;

        this.#channel.running = id;
        const operation = heads[head + HEAD.operation] as number;
        const origin = heads[head + HEAD.origin] as CallOrigin | undefined;
        const call = this.#begin(id, operation, input, heads[head + HEAD.deadline] as number, origin);
        // One microtask ends an async handler that awaits nothing; a tick comes only after all the others have run.
        if (!call.hasEnded) await Promise.resolve();
        if (!call.hasEnded) await new Promise((resolve) => process.nextTick(resolve));
        this.#channel.running = undefined;

        if (performance.now() < sliceEnd) continue;
        this.#scope.outbox.flush();
        await nextTurn();
        sliceEnd = performance.now() + SLICE_MS;
      }
    }
    this.#isWorking = false;
    this.#scope.outbox.flush();
  }

  #begin(
    id: number,
    operation: number,
    input: Uint8Array,
    deadline: number,
    origin: CallOrigin | undefined,
  ): RunningCall {
    const { codec, memo, handler } = (this.#compiled[operation] ??= this.#compile(operation));
    const call = new RunningCall(id, deadline, origin, codec, this.#scope);
    call.memo = memo;
    const refusal = this.#admit(call, input);
    if (refusal) return this.#fail(call, refusal);

    try {
      const { currentCall } = this.#scope;
      const result = currentCall.isNeeded
        ? currentCall.run(call, handler, call.input, call.context)
        : handler(call.input, call.context);
      if (typeof (result as PromiseLike<unknown> | undefined)?.then !== 'function') return this.#succeed(call, result);
      this.#waiting.add(id, call);
      Promise.resolve(result).then(
        (output) => this.#succeed(call, output),
        (thrown: unknown) => this.#fail(call, failureOf(thrown, call.secrets, call.aborted)),
      );
      return call;
    } catch (thrown) {
      return this.#fail(call, failureOf(thrown, call.secrets));
    }
  }

  /** Aborts a call's signal. The call is let go of here, so a promise that never settles leaks nothing. */
  abort(id: number, reason: Failure): void {
    this.#waiting.take(id)?.abort(reason);
  }

  /** Decoders are compiled at an activity's first call, so a plugin pays only for what is used. */
  #compile(index: number): CompiledOperation {
    const operation = this.operations[index] as Operation;
    const adopted = this.#adopt?.(operation);
    if (adopted)
      return { codec: adopted, memo: undefined, handler: () => adopted.run(this.#scope.currentCall.getStore()!) };
    const codec = new Codec(operation, this.#scope.outbox);
    // The host has checked that there is an export with the activity's name, or else `handle`.
    const handle = this.#functions.get('handle');
    const handler = this.#functions.get(operation.handler) ?? ((input, ctx) => handle?.(operation.handler, input, ctx));
    this.#scope.outbox.restartClock();
    return { codec, memo: operation.memo, handler: withValidation(handler, operation, this.#scope) };
  }

  /** Gives the call its input, or says why its handler must not run. */
  #admit(call: RunningCall, input: Uint8Array): Failure | undefined {
    if (Date.now() >= call.deadline) {
      return { code: 'deadline', message: 'the deadline passed before the handler could begin' };
    }
    try {
      const critical = call.origin?.metadata?.['must-understand'];
      const refusal = critical && call.codec.notUnderstood?.(critical, input);
      if (refusal) return refusal;
      const check = call.origin?.body;
      const checked = check ? call.codec.checkBody?.(input, check) : input;
      if (!checked) return UNCHECKED;
      call.read(checked);
      return undefined;
    } catch (error) {
      return decodingFailure('bad-input', error, call.secrets);
    }
  }

  #succeed(call: RunningCall, output: unknown): RunningCall {
    let text: string;
    try {
      text = call.codec.writeOutput(output);
    } catch (error) {
      return this.#fail(call, decodingFailure('bad-output', error, call.secrets));
    }
    this.#end(call);
    this.#scope.outbox.succeed(call.id, text);
    return call;
  }

  #fail(call: RunningCall, failure: Failure): RunningCall {
    this.#end(call);
    this.#scope.outbox.fail(call.id, failure);
    return call;
  }

  #end(call: RunningCall): void {
    this.#waiting.take(call.id);
    call.end();
  }
}

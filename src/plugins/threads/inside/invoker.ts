import type { Failure } from '../../../common/failure.ts';
import { InFlight } from '../../../common/in-flight.ts';
import { redact } from '../../../common/masking.ts';
import { DecodeError } from '../../../schema/contract.ts';
import type { Context } from '../../author/context.ts';
import type { CallOrigin, Operation, Operations } from '../protocol.ts';
import { RunningCall, type ThreadScope } from './call.ts';
import { Codec } from './codec.ts';
import type { PluginModule } from './plugin-module.ts';
import { failureOf, messageOf } from './thrown.ts';

interface CompiledOperation {
  readonly codec: Codec;
  readonly memo: unknown;
  readonly handler: (input: unknown, ctx: Context) => unknown;
}

/** Takes a call through its stages: decode the input, run the handler, decode the output. */
export class Invoker {
  readonly #module: PluginModule;
  readonly #scope: ThreadScope;
  readonly #waiting = new InFlight<RunningCall>();
  readonly #compiled: CompiledOperation[] = [];
  operations: Operations = [];

  constructor(module: PluginModule, scope: ThreadScope) {
    this.#module = module;
    this.#scope = scope;
  }

  begin(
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
      const result = currentCall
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
    const compiled = {
      codec: new Codec(operation, this.#scope.outbox),
      memo: operation.memo,
      handler: this.#module.handlerOf(operation),
    };
    this.#scope.outbox.restartClock();
    return compiled;
  }

  /** Gives the call its input, or says why its handler must not run. */
  #admit(call: RunningCall, input: Uint8Array): Failure | undefined {
    if (Date.now() >= call.deadline) {
      return { code: 'deadline', message: 'the deadline passed before the handler could begin' };
    }
    try {
      const critical = call.origin?.metadata?.['must-understand'];
      const unknown = critical && call.codec.notUnderstood(critical, input);
      if (unknown) return { code: 'not-understood', message: `this host does not know the critical field ${unknown}` };
      call.read(input);
      return undefined;
    } catch (error) {
      return decodingFailure('bad-input', error, call);
    }
  }

  #succeed(call: RunningCall, output: unknown): RunningCall {
    let text: string;
    try {
      text = call.codec.writeOutput(output);
    } catch (error) {
      return this.#fail(call, decodingFailure('bad-output', error, call));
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

function decodingFailure(code: 'bad-input' | 'bad-output', error: unknown, { secrets }: RunningCall): Failure {
  const violations = error instanceof DecodeError ? error.violations : [{ path: '', message: messageOf(error) }];
  const lead = code === 'bad-output' ? "the handler's output breaks its contract: " : '';
  return {
    code,
    message: lead + redact(messageOf(error), secrets),
    violations: violations.map(({ path, message }) => ({
      path: redact(path, secrets),
      message: redact(message, secrets),
    })),
  };
}

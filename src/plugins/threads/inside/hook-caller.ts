import { isFailure, type Outcome } from '../../../envelope/failure.ts';
import { type HandlerHookOptions, hookErrorOf } from '../../author/hooks.ts';
import type { HookInputs } from '../../plugin.ts';
import { EMIT, type HookRequest } from '../protocol.ts';
import type { Outbox } from './outbox.ts';
import { APPLICATION_FAILURE } from './thrown.ts';

/** The hook calls of one thread. The host checks them against their contracts, and finds their bindings. */
export class HookCaller {
  readonly #outbox: Outbox;
  readonly #inputs: HookInputs;
  readonly #waiting = new Map<number, (outcome: Outcome) => void>();
  #serial = 0;

  constructor(outbox: Outbox, inputs: HookInputs) {
    this.#inputs = inputs;
    this.#outbox = outbox;
  }

  /** `id` and `signal` are those of the call that asks. The host answers even if that call has ended. */
  async call(
    id: number,
    signal: AbortSignal,
    hook: string,
    input: unknown,
    options: HandlerHookOptions = {},
  ): Promise<unknown> {
    const { writeJson } = await import('../../../common/exact-json.ts');
    const { withGettersRead } = await import('../../../schema/prepare-input.ts');
    const json = writeJson(withGettersRead(this.#inputs[hook], input ?? {}));
    const { key, timeoutMs, metadata } = options;
    return this.#ask(id, signal, { hook, input: json, key, timeoutMs, metadata });
  }

  /** `event` is JSON text that has passed the trigger's contract. */
  emit(id: number, signal: AbortSignal, event: string, key: string | undefined): Promise<unknown> {
    return this.#ask(id, signal, { hook: EMIT, input: event, key });
  }

  async #ask(id: number, signal: AbortSignal, request: HookRequest): Promise<unknown> {
    const serial = this.#serial++;
    this.#outbox.send({ type: 'hook', id, serial, request });
    const outcome = await new Promise<Outcome>((resolve) => this.#waiting.set(serial, resolve));
    signal.throwIfAborted();
    const { readJson } = await import('../../../common/exact-json.ts');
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

import { FAILURES, type Failure, isFailure, type Outcome } from '../../envelope/failure.ts';
import type { Core } from '../../host/core.ts';
import type { Ticket } from '../../host/pool/pool.ts';
import type { Served } from '../../host/registry.ts';
import { type Metadata, writeInput } from '../interpreter/input.ts';
import { callIdOf, type StepCall } from '../interpreter/world.ts';
import { Raw } from '../json.ts';
import type { Provenance } from '../recorded/protocol.ts';

const CANCELLED: Failure = { code: 'cancelled', message: 'the run was cancelled' };

/** Unlike `Dispatcher.resolve`, it lets a run that has started go on while the host drains. */
export function servedFor({ registry, dispatcher }: Core, name: string): Served | Failure {
  const served = registry.find(name);
  return served && !served.activity.contract.private ? served : dispatcher.unknown(name);
}

export function bytesOf(json: Uint8Array | string): Uint8Array {
  return typeof json === 'string' ? Buffer.from(json) : json;
}

export interface Maker {
  readonly id: string;
  readonly core: Core;
  readonly provenance: Provenance;
  /** The calls that a cancellation ends. */
  readonly calls: Set<{ cancel(): void }>;
}

/** One call of an unrecorded run, retried as Temporal would retry it. */
export class Attempts {
  readonly output: Promise<unknown>;
  readonly #maker: Maker;
  readonly #call: StepCall;
  readonly #input: Uint8Array;
  readonly #metadata: Metadata | undefined;
  #resolve!: (output: unknown) => void;
  #reject!: (error: Error) => void;
  #attempt = 0;
  #ticket: Ticket | undefined;
  #retry: NodeJS.Timeout | undefined;

  constructor(maker: Maker, call: StepCall) {
    const { json, metadata } = writeInput(call.target, call.input, maker.provenance.metadata);
    this.#maker = maker;
    this.#call = call;
    this.#input = bytesOf(json);
    this.#metadata = metadata;
    this.output = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    if (!call.isUndo) maker.calls.add(this);
    this.#start();
  }

  cancel(): void {
    if (this.#retry) this.#settle(CANCELLED);
    else this.#ticket?.cancel(CANCELLED);
  }

  #start(): void {
    const { id, core, provenance } = this.#maker;
    const { target, label, attempts } = this.#call;
    this.#retry = undefined;
    this.#attempt += 1;
    const served = servedFor(core, target.activity);
    if ('code' in served) return this.#settle(served);
    const origin = {
      binding: provenance.flow,
      step: label,
      key: `${id}/${callIdOf(this.#call)}`,
      ...(this.#attempt > 1 && { attempt: this.#attempt }),
      ...(this.#metadata && { metadata: this.#metadata }),
      ...(provenance.trace && { trace: provenance.trace }),
    };
    const request = { input: this.#input, timeoutMs: attempts.startToCloseMs, origin };
    this.#ticket = core.dispatcher.dispatch(served, request, (outcome) => this.#settle(outcome));
  }

  #settle(outcome: Outcome): void {
    clearTimeout(this.#retry);
    if (isFailure(outcome) && this.#mayRetry(outcome)) {
      const { initialMs, maxMs, backoff } = this.#call.attempts;
      const backoffMs = Math.min(initialMs * backoff ** (this.#attempt - 1), maxMs);
      this.#retry = setTimeout(() => this.#start(), Math.max(backoffMs, outcome.retryAfterMs ?? 0));
      return;
    }
    this.#maker.calls.delete(this);
    if (!isFailure(outcome)) return this.#resolve(new Raw(outcome));
    this.#reject(new Error(`${this.#maker.provenance.service}.${this.#call.target.activity}: ${outcome.message}`));
  }

  #mayRetry({ code }: Failure): boolean {
    const mayPass =
      (FAILURES[code].retryable && code !== 'cancelled' && code !== 'stopping') || code === 'unknown-activity';
    return mayPass && this.#attempt < this.#call.attempts.count;
  }
}

import { bytesOf, valueOf } from '../app/values.ts';
import { CallError, isFailure, type Outcome } from '../envelope/failure.ts';
import type { Dispatcher } from '../host/dispatcher.ts';
import type { Served } from '../host/registry.ts';
import type { Emitted } from '../plugins/author/context.ts';
import type { HookRequest } from '../plugins/threads/protocol.ts';

/** Longer than any test. */
const NO_DEADLINE_MS = 86_400_000;

/** An event that would have started a run. */
export interface TestEvent<Event = unknown> {
  readonly event: Event;
  readonly key: string | undefined;
}

/** One call of a trigger's listener. Where a host would start a run, the event is kept for the test. */
export class TestListener<Event = unknown> {
  /** All that it has emitted so far, but for repeats of a key. */
  readonly events: TestEvent<Event>[] = [];
  readonly #served: Served;
  readonly #stopping = new AbortController();
  readonly #runIds = new Map<string, string>();
  readonly #ended: Promise<Outcome>;
  readonly #waiting: (() => void)[] = [];
  #taken = 0;

  constructor(dispatcher: Dispatcher, served: Served, given: unknown) {
    this.#served = served;
    const request = {
      input: bytesOf(given, served.activity),
      timeoutMs: NO_DEADLINE_MS,
      origin: { durable: true },
      onEmit: async (emitted: HookRequest) => bytesOf(this.#take(emitted)),
    };
    this.#ended = dispatcher.call(served, request, this.#stopping.signal);
  }

  /** The next event in order. Rejects if the listener ends first: with a `CallError` if it failed. */
  async next(): Promise<TestEvent<Event>> {
    const index = this.#taken++;
    while (index >= this.events.length) {
      const outcome = await Promise.race([new Promise<void>((resolve) => this.#waiting.push(resolve)), this.#ended]);
      if (!outcome || index < this.events.length) continue;
      if (isFailure(outcome)) throw new CallError(outcome);
      throw new Error(`the listener ${this.#served.activity.name} returned without another event`);
    }
    return this.events[index]!;
  }

  /** Aborts the listener's `ctx.signal`, as deactivating its flow does. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#ended;
  }

  #take({ input, key: given }: HookRequest): Emitted {
    const key = given === undefined ? undefined : String(given);
    const first = key === undefined ? undefined : this.#runIds.get(key);
    if (first) return { runId: first, isRepeat: true };
    const event = valueOf<Event>(Buffer.from(input), this.#served.activity);
    const runId = `run-${this.events.push({ event, key })}`;
    if (key !== undefined) this.#runIds.set(key, runId);
    for (const wake of this.#waiting.splice(0)) wake();
    return { runId, isRepeat: false };
  }
}

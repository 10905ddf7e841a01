import { performance } from 'node:perf_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Board, idAfter } from './board.ts';
import type { Invoker } from './invoker.ts';
import type { Outbox } from './outbox.ts';
import { type Batch, HEAD, HEAD_SIZE, type Origin } from './protocol.ts';

/** After this long, finished outputs go out and timers, sockets and messages get a turn. */
const SLICE_MS = 1;

/**
 * Begins the calls that reach a thread, in order. A call gets as far as it can without I/O before the next one begins,
 * so a quick call is never stuck behind a later one that computes.
 */
export class Inbox {
  readonly #board: Board;
  readonly #outbox: Outbox;
  readonly #invoker: Invoker;
  readonly #batches: Batch[] = [];
  #isWorking = false;

  constructor(board: Board, outbox: Outbox, invoker: Invoker) {
    this.#board = board;
    this.#outbox = outbox;
    this.#invoker = invoker;
  }

  receive(batch: Batch): void {
    this.#batches.push(batch);
    if (!this.#isWorking) void this.#work();
  }

  async #work(): Promise<void> {
    this.#isWorking = true;
    let sliceEnd = performance.now() + SLICE_MS;
    for (let batch = this.#batches.shift(); batch; batch = this.#batches.shift()) {
      const { heads, inputs } = batch;
      let offset = 0;
      for (let head = 0, id = batch.firstId; head < heads.length; head += HEAD_SIZE, id = idAfter(id)) {
        const input = new Uint8Array(inputs, offset, heads[head + HEAD.inputLength] as number);
        offset += input.length;
        if (!this.#board.claim(id)) continue;

        this.#board.running = id;
        const operation = heads[head + HEAD.operation] as number;
        const origin = heads[head + HEAD.origin] as Origin | undefined;
        const call = this.#invoker.begin(id, operation, input, heads[head + HEAD.deadline] as number, origin);
        // One microtask ends an async handler that awaits nothing; a tick comes only after all the others have run.
        if (!call.hasEnded) await Promise.resolve();
        if (!call.hasEnded) await new Promise((resolve) => process.nextTick(resolve));
        this.#board.running = undefined;

        if (performance.now() < sliceEnd) continue;
        this.#outbox.flush();
        await nextTurn();
        sliceEnd = performance.now() + SLICE_MS;
      }
    }
    this.#isWorking = false;
    this.#outbox.flush();
  }
}

import { performance } from 'node:perf_hooks';
import type { MessagePort } from 'node:worker_threads';
import type { Failure } from '../../../common/failure.ts';
import { collectIfGrown, HEAVY_BYTES } from '../../../common/garbage.ts';
import { MAX_PAYLOAD_BYTES } from '../../../common/limits.ts';
import { formatBytes } from '../../../common/quantities.ts';
import { BATCH_CALLS, type FromThread, OUTPUTS_READY } from '../protocol.ts';
import type { SharedChannel } from '../shared-channel.ts';

/** How much the newest measure of a call's cost counts against the earlier ones. */
const COST_WEIGHT = 0.3;

/** Everything that a thread sends to the host. Outputs that end in the same turn share one wake-up. */
export class Outbox {
  readonly #port: MessagePort;
  readonly #channel: SharedChannel;
  #holdsOutputs = false;
  #flushIsDue = false;
  #wasHeavy = false;
  #endedCalls = 0;
  #busyMsBefore = 0;

  constructor(port: MessagePort, channel: SharedChannel) {
    this.#port = port;
    this.#channel = channel;
  }

  send(message: FromThread, transfer?: ArrayBuffer[]): void {
    this.#port.postMessage(message, transfer);
    this.#channel.messageSent();
  }

  succeed(id: number, output: string): void {
    // An output never overtakes what its handler logged.
    if (!this.#channel.hasUnreadMessages && this.#channel.put(id, output)) {
      this.#holdsOutputs = true;
      return this.#callEnded();
    }
    const length = Buffer.byteLength(output);
    if (length > MAX_PAYLOAD_BYTES) {
      const message = `the output is ${formatBytes(length)}, over the limit of ${formatBytes(MAX_PAYLOAD_BYTES)}`;
      return this.fail(id, { code: 'output-too-large', message });
    }
    const bytes = Buffer.allocUnsafeSlow(length);
    bytes.write(output);
    this.notePayload(length);
    this.send({ type: 'outcome', id, outcome: bytes }, [bytes.buffer]);
    this.#callEnded();
  }

  fail(id: number, failure: Failure): void {
    this.send({ type: 'outcome', id, outcome: failure });
    this.#callEnded();
  }

  /** After a large payload, `collectIfGrown` runs once calls have ended. */
  notePayload(bytes: number): void {
    this.#wasHeavy ||= bytes > HEAVY_BYTES;
  }

  /** Tells the host of the outputs in the shared channel now, and not at the end of this turn. */
  flush(): void {
    if (this.#endedCalls > 0) this.#measureCost();
    if (!this.#holdsOutputs) return;
    this.#holdsOutputs = false;
    this.#port.postMessage(OUTPUTS_READY);
  }

  /** Keeps the time spent so far, on starting or compiling, out of the cost of a call. */
  restartClock(): void {
    this.#busyMsBefore = busyMs();
  }

  #callEnded(): void {
    this.#endedCalls += 1;
    if (this.#endedCalls >= BATCH_CALLS) this.flush();
    if (this.#flushIsDue) return;
    this.#flushIsDue = true;
    setImmediate(() => {
      this.#flushIsDue = false;
      this.flush();
      if (this.#wasHeavy) collectIfGrown();
      this.#wasHeavy = false;
    });
  }

  #measureCost(): void {
    const now = busyMs();
    const latest = (now - this.#busyMsBefore) / this.#endedCalls;
    const earlier = this.#channel.costMs || latest;
    this.#channel.costMs = earlier + (latest - earlier) * COST_WEIGHT;
    this.#busyMsBefore = now;
    this.#endedCalls = 0;
  }
}

/** All the time that this thread has not spent waiting, which includes what handlers do after an `await`. */
function busyMs(): number {
  return performance.now() - performance.nodeTiming.idleTime;
}

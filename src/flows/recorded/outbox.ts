import { condition } from '@temporalio/workflow';
import { formatBytes } from '../../plugins/quantities.ts';
import { parcelOf } from '../interpreter/parcels.ts';
import type { Reply } from '../interpreter/world.ts';
import { MAX_PAYLOAD_BYTES } from './calls.ts';
import { type Replies, type SentReply, toPayload } from './protocol.ts';

/** A caller that takes nothing from a full outbox for this long has gone. */
const PATIENCE_MS = 30_000;

/** A run's replies that its caller has not yet confirmed. They always fit one payload. */
export class Outbox {
  readonly #isLive: boolean;
  #unconfirmed: { reply: SentReply; bytes: number }[] = [];
  #confirmed = 0;
  #bytes = 0;
  #isClosed = false;
  #hasCaller = true;

  constructor(isLive: boolean) {
    this.#isLive = isLive;
  }

  get left(): Replies {
    return { from: this.#confirmed, replies: this.#unconfirmed.map(({ reply }) => reply) };
  }

  async add({ head, body, stream }: Reply): Promise<void> {
    const reply = { head, body: body === undefined ? undefined : parcelOf(body), stream };
    const bytes = toPayload(reply).data!.length + 1;
    if (bytes > MAX_PAYLOAD_BYTES) {
      throw new Error(`the reply is ${formatBytes(bytes)}, over Temporal's limit; stream it, or use recorded: false`);
    }
    const fits = (): boolean => this.#bytes + bytes <= MAX_PAYLOAD_BYTES;
    while (this.#hasCaller && !fits()) this.#hasCaller = this.#isLive && (await condition(fits, PATIENCE_MS));
    if (!this.#hasCaller) return;
    this.#unconfirmed.push({ reply, bytes });
    this.#bytes += bytes;
  }

  /** The caller has `seen` replies, and waits for more. None means that the run has ended. */
  async take(seen: number): Promise<Replies> {
    for (const { bytes } of this.#unconfirmed.splice(0, seen - this.#confirmed)) this.#bytes -= bytes;
    this.#confirmed = Math.max(seen, this.#confirmed);
    await condition(() => this.#unconfirmed.length > 0 || this.#isClosed);
    return this.left;
  }

  close(): void {
    this.#isClosed = true;
  }
}

import { condition } from '@temporalio/workflow';
import type { Received } from '../interpreter/world.ts';
import { needRoom } from './history-room.ts';

/** The host ends an idle conversation itself. Past this much more, it has died. */
const MARGIN_MS = 60_000;

/** The messages of a recorded conversation. Its host sends the next only when the run has taken the last. */
export class Inbox {
  readonly #patienceMs: number;
  #offered: Received | undefined;
  #hasEnded = false;

  constructor(patienceMs: number) {
    this.#patienceMs = patienceMs + MARGIN_MS;
  }

  /** Null ends the messages. */
  async offer(received: Received | null): Promise<void> {
    if (!received) return this.close();
    this.#offered = received;
    await condition(() => this.#offered === undefined || this.#hasEnded);
  }

  async take(): Promise<Received | undefined> {
    needRoom();
    await condition(() => this.#offered !== undefined || this.#hasEnded, this.#patienceMs);
    const received = this.#offered;
    this.#offered = undefined;
    return received;
  }

  close(): void {
    this.#hasEnded = true;
  }
}

import type { Socket } from 'node:net';
import { type ByteBudget, FREE_BYTES, NOTHING_HELD, type Release } from '../../../host/byte-budget.ts';
import { bytesFor } from '../../../host/connections.ts';

interface Listener {
  /** `isWaiting` has changed. */
  onChange(): void;
  onRefusal(): void;
}

/**
 * Counts a socket's messages against its port's budget. The library does not say how long a message will be, so one that
 * has begun to come in and is not small needs room for the longest.
 */
export class MessageRoom {
  /** While it is, the socket must not be read. */
  isWaiting = false;
  readonly #budget: ByteBudget;
  #unfinished = 0;
  #leave: (() => void) | undefined;
  #release = NOTHING_HELD;
  readonly #listener: Listener;

  constructor(socket: Socket, maxMessage: number, listener: Listener) {
    this.#budget = bytesFor({ socket });
    this.#listener = listener;
    socket.on('close', () => this.endMessage());
    // The first listener counts a chunk before the library reads it, and the last sees whether that ended a message.
    socket.prependListener('data', ({ length }: Buffer) => (this.#unfinished += length));
    socket.on('data', () => this.#unfinished > FREE_BYTES && !this.#leave && this.#reserve(maxMessage));
  }

  endMessage(): void {
    this.#unfinished = 0;
    if (!this.#leave) return;
    this.#leave();
    this.#release();
    this.#leave = undefined;
    this.#setWaiting(false);
  }

  /** For a message that is whole. */
  hold(bytes: number): Release {
    return bytes > FREE_BYTES ? this.#budget.take(bytes) : NOTHING_HELD;
  }

  #reserve(bytes: number): void {
    this.#setWaiting(true);
    this.#leave = this.#budget.wait(bytes, (release) => {
      this.#release = release ?? NOTHING_HELD;
      this.#setWaiting(false);
      if (!release) this.#listener.onRefusal();
    });
  }

  #setWaiting(isWaiting: boolean): void {
    this.isWaiting = isWaiting;
    this.#listener.onChange();
  }
}

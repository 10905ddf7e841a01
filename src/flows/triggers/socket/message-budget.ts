import type { Socket } from 'node:net';
import { type ByteBudget, FREE_BYTES, NOTHING_HELD, type Release } from '../../../common/byte-budget.ts';
import { bytesFor, noteReceiving } from '../../../host/http/connections.ts';

const CONTROL_HEAD_BYTES = 6;

/**
 * Counts a socket's messages against its port's budget. The library does not say how long a message will be, so one that
 * has begun to come in and is not small needs room for the longest.
 */
export class MessageBudget {
  /** Set while it waits for room in the budget. The socket must not be read meanwhile. */
  isWaiting = false;
  readonly #socket: Socket;
  readonly #budget: ByteBudget;
  readonly #maxMessage: number;
  readonly #onChange: (isRefused: boolean) => void;
  #unfinished = 0;
  #hasEnded = false;
  #stopWaiting: (() => void) | undefined;
  #release = NOTHING_HELD;

  /** `onChange` is called when `isWaiting` is set, with true if the budget has refused the message. */
  constructor(socket: Socket, maxMessage: number, onChange: (isRefused: boolean) => void) {
    this.#socket = socket;
    this.#budget = bytesFor({ socket });
    this.#onChange = onChange;
    this.#maxMessage = maxMessage;
  }

  /** For each chunk, after the library has read it. */
  count(bytes: number): void {
    this.#unfinished = this.#hasEnded ? 0 : this.#unfinished + bytes;
    this.#hasEnded = false;
    if (this.#unfinished > FREE_BYTES && !this.#stopWaiting) this.#reserve(this.#maxMessage);
  }

  /** A ping or a pong is no part of a message. */
  skipControlFrame(payload: Buffer): void {
    this.#unfinished -= CONTROL_HEAD_BYTES + payload.length;
  }

  endMessage(): void {
    this.#hasEnded = true;
    if (!this.#stopWaiting) return;
    this.#stopWaiting();
    this.#release();
    this.#stopWaiting = undefined;
    noteReceiving(this.#socket, false);
    this.#setWaiting(false);
  }

  /** For a message that is whole. */
  take(bytes: number): Release {
    return bytes > FREE_BYTES ? this.#budget.take(bytes) : NOTHING_HELD;
  }

  #reserve(bytes: number): void {
    this.#setWaiting(true);
    this.#stopWaiting = this.#budget.wait(bytes, (release) => {
      this.#release = release ?? NOTHING_HELD;
      noteReceiving(this.#socket, release !== undefined);
      this.#setWaiting(false, !release);
    });
  }

  #setWaiting(isWaiting: boolean, isRefused = false): void {
    this.isWaiting = isWaiting;
    this.#onChange(isRefused);
  }
}

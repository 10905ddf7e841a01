import type { Socket } from 'node:net';
import { type ByteBudget, FREE_BYTES, NOTHING_HELD, type Release } from '../../../host/byte-budget.ts';
import { bytesFor, noteReceiving } from '../../../host/connections.ts';

const CONTROL_HEAD_BYTES = 6;

export interface RoomListener {
  /** `isWaiting` has changed. */
  onRoomChange(): void;
  onNoRoom(): void;
}

/**
 * Counts a socket's messages against its port's budget. The library does not say how long a message will be, so one that
 * has begun to come in and is not small needs room for the longest.
 */
export class MessageRoom {
  /** While it is, the socket must not be read. */
  isWaiting = false;
  readonly #socket: Socket;
  readonly #budget: ByteBudget;
  readonly #maxMessage: number;
  #unfinished = 0;
  #hasEnded = false;
  #leave: (() => void) | undefined;
  #release = NOTHING_HELD;
  readonly #listener: RoomListener;

  constructor(socket: Socket, maxMessage: number, listener: RoomListener) {
    this.#socket = socket;
    this.#budget = bytesFor({ socket });
    this.#listener = listener;
    this.#maxMessage = maxMessage;
  }

  /** For each chunk, after the library has read it. */
  count(bytes: number): void {
    this.#unfinished = this.#hasEnded ? 0 : this.#unfinished + bytes;
    this.#hasEnded = false;
    if (this.#unfinished > FREE_BYTES && !this.#leave) this.#reserve(this.#maxMessage);
  }

  /** A ping or a pong is no part of a message. */
  passOver(payload: Buffer): void {
    this.#unfinished -= CONTROL_HEAD_BYTES + payload.length;
  }

  endMessage(): void {
    this.#hasEnded = true;
    if (!this.#leave) return;
    this.#leave();
    this.#release();
    this.#leave = undefined;
    noteReceiving(this.#socket, false);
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
      noteReceiving(this.#socket, release !== undefined);
      this.#setWaiting(false);
      if (!release) this.#listener.onNoRoom();
    });
  }

  #setWaiting(isWaiting: boolean): void {
    this.isWaiting = isWaiting;
    this.#listener.onRoomChange();
  }
}

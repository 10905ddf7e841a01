import type { Socket } from 'node:net';
import type { WebSocket } from 'ws';
import { type ByteBudget, FREE_BYTES, NOTHING_HELD, type Release } from '../../../common/byte-budget.ts';
import type { CallError } from '../../../envelope/failure.ts';
import { bytesFor, noteReceiving } from '../../../host/http/connections.ts';
import type { Received, Reply } from '../../interpreter/environment.ts';
import { asString, jsonOf } from '../../json.ts';
import type { Caller, RunHandle } from '../../runs/handle.ts';
import { LARGE_BYTES } from '../../runs/large-values.ts';
import type { Part } from '../route/part.ts';
import type { SocketSettings } from './format.ts';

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

const CLOSE = {
  done: 1000,
  away: 1001,
  binary: 1003,
  noCode: 1005,
  unfit: 1007,
  policy: 1008,
  failed: 1011,
  later: 1013,
};
const GOODBYES = [CLOSE.done, CLOSE.away, CLOSE.noCode];
const MAX_REASON_BYTES = 123;

/** With this many messages waiting, the socket is not read. With this many bytes unsent, the run is held. */
const HIGH_WATER = { messages: 16, bytes: 256 * 1024 };

/** Each message and each reply takes one of the 2,000 updates that Temporal allows a run. */
const MAX_RECORDED_MESSAGES = 500;

/** How long a stopping host waits for a client to answer its close. */
const LINGER_MS = 2000;

interface Message {
  /** Or a promise of it, which gives undefined if it does not fit. */
  readonly received: Receiving;
  readonly release: Release;
}

type Receiving = Received | undefined | Promise<Received | undefined>;

/** One connection, as its run's caller. */
export class Conversation implements Caller, RoomListener {
  readonly patienceMs: number;
  readonly hasLargeMessages: boolean;
  readonly #client: WebSocket;
  readonly #wire: Socket;
  readonly #settings: SocketSettings;
  readonly #reader: Part;
  readonly #isHeard: boolean;
  readonly #isText: boolean;
  readonly #room: MessageRoom;
  readonly #waiting: Message[] = [];
  /** Of the message that the run is working on. */
  #release = NOTHING_HELD;
  #run!: RunHandle;
  #taker: ((received: Receiving) => void) | undefined;
  #idle: NodeJS.Timeout | undefined;
  #count = 0;
  #hasEnded = false;
  #isSettled = false;
  #hasAnswered = true;

  constructor(client: WebSocket, wire: Socket, settings: SocketSettings, reader: Part, isHeard: boolean) {
    this.patienceMs = settings.idleTimeout;
    this.hasLargeMessages = settings.maxMessage > LARGE_BYTES;
    this.#room = new MessageRoom(wire, settings.maxMessage, this);
    this.#client = client;
    this.#wire = wire;
    this.#settings = settings;
    this.#reader = reader;
    this.#isHeard = isHeard;
    this.#isText = reader.node?.types.size === 1 && reader.node.types.has('string');
  }

  hold(run: RunHandle): void {
    this.#run = run;
    if (this.#isHeard)
      this.#idle = setTimeout(() => (this.#taker ? this.#endMessages() : this.#idle?.refresh()), this.patienceMs);
    this.#client
      .on('message', (data: Buffer, isBinary) => this.#hear(data, isBinary))
      .on('ping', (payload) => this.#room.passOver(payload))
      .on('pong', (payload) => {
        this.#hasAnswered = true;
        this.#room.passOver(payload);
      })
      // The library has sent the close code that fits, such as 1009 for a message that is too large.
      .on('error', () => this.#part(false))
      .on('close', (code) => {
        this.#room.endMessage();
        this.#part(GOODBYES.includes(code));
      });
    this.#wire.on('data', (chunk: Buffer) => this.#room.count(chunk.length));
    run.watch({
      onEnd: ({ stop }) => (stop ? this.#finish(CLOSE.failed, run.id) : this.#finish(CLOSE.done, '')),
      onLost: () => this.#finish(CLOSE.later, 'the service is unavailable'),
    });
  }

  receive(): Receiving {
    this.#release();
    const message = this.#waiting.shift();
    this.#release = message?.release ?? NOTHING_HELD;
    if (this.#waiting.length === 0) this.#pace();
    if (message || this.#hasEnded) return message?.received;
    this.#idle?.refresh();
    return new Promise((resolve) => (this.#taker = resolve));
  }

  reply({ body }: Reply): Promise<void> | undefined {
    const client = this.#client;
    if (body === undefined || client.readyState !== client.OPEN) return undefined;
    const text = this.#isText ? asString(body) : undefined;
    const data = text ?? jsonOf(body);
    const isBehind = client.bufferedAmount >= HIGH_WATER.bytes;
    if (isBehind) return new Promise((resolve) => client.send(data, { binary: false }, () => resolve()));
    client.send(data, { binary: false });
    return undefined;
  }

  /** Drops a client that has not answered the last ping, unless it is only waiting for the run to catch up. */
  ping(): void {
    const isHeldUp = this.#client.isPaused && !this.#wire.writableNeedDrain;
    if (!this.#hasAnswered && !isHeldUp) return this.#client.terminate();
    this.#hasAnswered = isHeldUp;
    this.#client.ping();
  }

  onRoomChange(): void {
    this.#pace();
  }

  onNoRoom(): void {
    this.#refuse(CLOSE.later, 'the host has no room for the message');
  }

  goAway(): void {
    this.#part(true);
    this.#close(CLOSE.away, 'the host is stopping');
  }

  #hear(data: Buffer, isBinary: boolean): void {
    this.#hasAnswered = true;
    this.#room.endMessage();
    if (this.#hasEnded || !this.#isHeard) return;
    if (isBinary) return this.#refuse(CLOSE.binary, 'messages are text');
    if (this.#settings.recorded && ++this.#count > MAX_RECORDED_MESSAGES) {
      this.#part(true);
      return this.#close(CLOSE.policy, `a connection may send ${MAX_RECORDED_MESSAGES} messages; connect again`);
    }
    try {
      const read = this.#reader.read({ as: this.#isText ? 'text' : 'json', bytes: data });
      const received = read instanceof Promise ? this.#onceRead(read) : { message: read };
      this.#pass({ received, release: this.#room.hold(data.length) });
    } catch (error) {
      this.#refuseFor(error as CallError);
    }
  }

  #onceRead(read: Promise<unknown>): Promise<Received | undefined> {
    return read.then(
      (message) => ({ message }),
      (error: CallError) => this.#refuseFor(error),
    );
  }

  #refuseFor({ message, retryable }: CallError): undefined {
    this.#refuse(retryable ? CLOSE.later : CLOSE.unfit, message);
  }

  #pass(message: Message | undefined): void {
    const taker = this.#taker;
    this.#taker = undefined;
    if (taker) {
      this.#release = message?.release ?? NOTHING_HELD;
      taker(message?.received);
    } else if (message && this.#waiting.push(message) >= HIGH_WATER.messages) this.#pace();
  }

  #pace(): void {
    const client = this.#client;
    const isBehind = this.#waiting.length >= HIGH_WATER.messages || this.#room.isWaiting;
    if (isBehind && client.readyState === client.OPEN) client.pause();
    else if (client.isPaused) client.resume();
  }

  #endMessages(): void {
    this.#hasEnded = true;
    clearTimeout(this.#idle);
    this.#pass(undefined);
  }

  /** After a goodbye, a run that hears messages takes those that are left and finishes. Any other has lost its caller. */
  #part(isGoodbye: boolean): void {
    if (this.#isSettled) return;
    this.#isSettled = true;
    if (!(isGoodbye && this.#isHeard) && !this.#settings.outlivesCaller) this.#run.leave(true);
    this.#endMessages();
  }

  #refuse(code: number, reason: string): void {
    this.#close(code, reason);
    this.#part(false);
  }

  #finish(code: number, reason: string): void {
    this.#isSettled = true;
    this.#endMessages();
    this.#release();
    for (const { release } of this.#waiting.splice(0)) release();
    this.#close(code, reason);
  }

  #close(code: number, reason: string): void {
    const client = this.#client;
    if (client.readyState !== client.OPEN) return;
    client.resume();
    client.close(code, reason.replace(/[^ -~]/g, '?').slice(0, MAX_REASON_BYTES));
    if (code === CLOSE.away) setTimeout(() => client.terminate(), LINGER_MS).unref();
  }
}

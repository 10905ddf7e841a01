import type { Socket } from 'node:net';
import type { WebSocket } from 'ws';
import { type ByteBudget, FREE_BYTES, NOTHING_HELD, type Release } from '../../../common/byte-budget.ts';
import type { CallError } from '../../../common/failure.ts';
import { bytesFor, noteReceiving } from '../../../host/http/connections.ts';
import type { Received, Reply } from '../../interpreter/environment.ts';
import { asString, jsonOf } from '../../json.ts';
import type { InputDecoder } from '../../public/decoder.ts';
import type { Caller, RunHandle } from '../../runs/handle.ts';
import { LARGE_BYTES } from '../../runs/large-values.ts';

const CONTROL_HEAD_BYTES = 6;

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
const CLEAN_CLOSES = [CLOSE.done, CLOSE.away, CLOSE.noCode];
const MAX_REASON_BYTES = 123;

/** With this many messages waiting, the socket is not read. With this many bytes unsent, the run waits. */
const HIGH_WATER = { messages: 16, bytes: 256 * 1024 };

/** Each message and each reply takes one of the 2,000 updates that Temporal allows a run. */
const MAX_RECORDED_MESSAGES = 500;

/** How long a stopping host waits for a client to answer its close. */
const LINGER_MS = 2000;

interface ConnectionSettings {
  readonly idleTimeout: number;
  readonly maxMessage: number;
  readonly recorded: boolean;
  readonly outlivesCaller: boolean;
}

interface Message {
  /** A promise of it gives undefined if the message does not fit its schema. */
  readonly received: Receiving;
  readonly release: Release;
}

type Receiving = Received | undefined | Promise<Received | undefined>;

/** One connection, as its run's caller. */
export class SocketConnection implements Caller {
  readonly patienceMs: number;
  readonly hasLargeMessages: boolean;
  readonly #client: WebSocket;
  readonly #socket: Socket;
  readonly #settings: ConnectionSettings;
  readonly #decoder: InputDecoder;
  readonly #takesMessages: boolean;
  readonly #isText: boolean;
  readonly #budget: MessageBudget;
  readonly #waiting: Message[] = [];
  /** Returns to the budget the bytes of the message that the run is handling. */
  #release = NOTHING_HELD;
  #run!: RunHandle;
  #receiver: ((received: Receiving) => void) | undefined;
  #idle: NodeJS.Timeout | undefined;
  #count = 0;
  #hasEnded = false;
  #isSettled = false;
  #hasAnswered = true;

  constructor(
    client: WebSocket,
    socket: Socket,
    settings: ConnectionSettings,
    decoder: InputDecoder,
    takesMessages: boolean,
  ) {
    this.patienceMs = settings.idleTimeout;
    this.hasLargeMessages = settings.maxMessage > LARGE_BYTES;
    this.#budget = new MessageBudget(socket, settings.maxMessage, (isRefused) => {
      this.#updateFlow();
      if (isRefused) this.#refuse(CLOSE.later, 'the host has no room for the message');
    });
    this.#client = client;
    this.#socket = socket;
    this.#settings = settings;
    this.#decoder = decoder;
    this.#takesMessages = takesMessages;
    this.#isText = decoder.node?.types.size === 1 && decoder.node.types.has('string');
  }

  attach(run: RunHandle): void {
    this.#run = run;
    if (this.#takesMessages)
      this.#idle = setTimeout(() => (this.#receiver ? this.#endMessages() : this.#idle?.refresh()), this.patienceMs);
    this.#client
      .on('message', (data: Buffer, isBinary) => this.#onMessage(data, isBinary))
      .on('ping', (payload) => this.#budget.skipControlFrame(payload))
      .on('pong', (payload) => {
        this.#hasAnswered = true;
        this.#budget.skipControlFrame(payload);
      })
      // The library has sent the close code that fits, such as 1009 for a message that is too large.
      .on('error', () => this.#disconnect(false))
      .on('close', (code) => {
        this.#budget.endMessage();
        this.#disconnect(CLEAN_CLOSES.includes(code));
      });
    this.#socket.on('data', (chunk: Buffer) => this.#budget.count(chunk.length));
    run.watch({
      onEnd: ({ stop }) => (stop ? this.#finish(CLOSE.failed, run.id) : this.#finish(CLOSE.done, '')),
      onLost: () => this.#finish(CLOSE.later, 'the service is unavailable'),
    });
  }

  receive(): Receiving {
    this.#release();
    const message = this.#waiting.shift();
    this.#release = message?.release ?? NOTHING_HELD;
    if (this.#waiting.length === 0) this.#updateFlow();
    if (message || this.#hasEnded) return message?.received;
    this.#idle?.refresh();
    return new Promise((resolve) => (this.#receiver = resolve));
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
    const isPausedForRun = this.#client.isPaused && !this.#socket.writableNeedDrain;
    if (!this.#hasAnswered && !isPausedForRun) return this.#client.terminate();
    this.#hasAnswered = isPausedForRun;
    this.#client.ping();
  }

  goAway(): void {
    this.#disconnect(true);
    this.#close(CLOSE.away, 'the host is stopping');
  }

  #onMessage(data: Buffer, isBinary: boolean): void {
    this.#hasAnswered = true;
    this.#budget.endMessage();
    if (this.#hasEnded || !this.#takesMessages) return;
    if (isBinary) return this.#refuse(CLOSE.binary, 'messages are text');
    if (this.#settings.recorded && ++this.#count > MAX_RECORDED_MESSAGES) {
      this.#disconnect(true);
      return this.#close(CLOSE.policy, `a connection may send ${MAX_RECORDED_MESSAGES} messages; connect again`);
    }
    try {
      const read = this.#decoder.read({ as: this.#isText ? 'text' : 'json', bytes: data });
      const received = read instanceof Promise ? this.#onceRead(read) : { message: read };
      this.#deliver({ received, release: this.#budget.take(data.length) });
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

  #deliver(message: Message | undefined): void {
    const receiver = this.#receiver;
    this.#receiver = undefined;
    if (receiver) {
      this.#release = message?.release ?? NOTHING_HELD;
      receiver(message?.received);
    } else if (message && this.#waiting.push(message) >= HIGH_WATER.messages) this.#updateFlow();
  }

  #updateFlow(): void {
    const client = this.#client;
    const isBehind = this.#waiting.length >= HIGH_WATER.messages || this.#budget.isWaiting;
    if (isBehind && client.readyState === client.OPEN) client.pause();
    else if (client.isPaused) client.resume();
  }

  #endMessages(): void {
    this.#hasEnded = true;
    clearTimeout(this.#idle);
    this.#deliver(undefined);
  }

  /**
   * After a clean close, a run that takes messages handles those that are left. Any other run is cancelled, unless it
   * outlives its caller.
   */
  #disconnect(isClean: boolean): void {
    if (this.#isSettled) return;
    this.#isSettled = true;
    if (!(isClean && this.#takesMessages) && !this.#settings.outlivesCaller) this.#run.leave(true);
    this.#endMessages();
  }

  #refuse(code: number, reason: string): void {
    this.#close(code, reason);
    this.#disconnect(false);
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

/**
 * Counts a socket's messages against its port's budget. The library does not say how long a message will be, so one that
 * has begun to come in and is not small needs room for the longest.
 */
class MessageBudget {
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

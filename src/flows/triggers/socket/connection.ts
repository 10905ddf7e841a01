import type { Socket } from 'node:net';
import type { WebSocket } from 'ws';
import { NOTHING_HELD, type Release } from '../../../common/byte-budget.ts';
import type { CallError, Failure } from '../../../common/failure.ts';
import { NO_BODY } from '../../../host/http/body.ts';
import type { Received, Reply } from '../../interpreter/environment.ts';
import { asString, jsonOf, LARGE_BYTES, Raw } from '../../json.ts';
import type { InputDecoder } from '../../public/decoder.ts';
import { fileFailure, type FileParts, replyFileOf } from '../../public/reply-files.ts';
import { forStrangers } from '../../public/requests.ts';
import type { Caller, RunHandle } from '../../runs/handle.ts';
import { MessageBudget } from './message-budget.ts';

const CLOSE = {
  done: 1000,
  away: 1001,
  wrongKind: 1003,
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
  readonly binary: boolean;
  readonly onError: 'close' | 'continue';
}

interface Message {
  /** A promise of it gives undefined if the message closes the connection. */
  readonly received: Receiving;
  readonly release: Release;
}

type Receiving = Received | undefined | Promise<Received | undefined>;

/** One connection, as its run's caller. */
export class SocketConnection implements Caller {
  readonly patienceMs: number;
  readonly hasLargeMessages: boolean;
  isGivenRunId = false;
  readonly #client: WebSocket;
  readonly #socket: Socket;
  readonly #settings: ConnectionSettings;
  readonly #parts: FileParts;
  /** Unset if the messages are all binary. */
  readonly #decoder: InputDecoder | undefined;
  readonly #takesMessages: boolean;
  readonly #isText: boolean;
  readonly #budget: MessageBudget;
  readonly #waiting: Message[] = [];
  /** Returns to the budget the bytes of the message that the run is handling. */
  #release = NOTHING_HELD;
  #run!: RunHandle;
  #receiver: ((received: Receiving) => void) | undefined;
  /** Set while a file is being sent. Its frames must not be mixed with another message's. */
  #sendingFile: Promise<void> | undefined;
  #idle: NodeJS.Timeout | undefined;
  #count = 0;
  #hasEnded = false;
  #isSettled = false;
  #hasAnswered = true;

  constructor(
    client: WebSocket,
    socket: Socket,
    settings: ConnectionSettings,
    parts: FileParts,
    decoder: InputDecoder | undefined,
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
    this.#parts = parts;
    this.#decoder = decoder;
    this.#takesMessages = takesMessages;
    this.#isText = decoder?.node?.types.size === 1 && decoder.node.types.has('string');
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
      onEnd: ({ stop }) => {
        if (stop?.dropped) this.#finish(CLOSE.later, `the connection was ${stop.dropped}`);
        else this.#finish(stop ? CLOSE.failed : CLOSE.done, stop ? run.id : '');
      },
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

  reply(reply: Reply): Promise<void> | undefined {
    if (this.#sendingFile) return this.#sendingFile.then(() => this.reply(reply));
    const { head, body } = reply;
    const client = this.#client;
    if (head.namesRun) this.isGivenRunId = true;
    if (body === undefined || client.readyState !== client.OPEN) return undefined;
    if (head.isFile) return (this.#sendingFile = this.#sendFile(body).finally(() => (this.#sendingFile = undefined)));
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

  /** One binary message, with a frame for each part that is read. */
  async #sendFile(body: unknown): Promise<void> {
    const send = (part: Uint8Array, fin: boolean): Promise<unknown> =>
      new Promise((resolve) => this.#client.send(part, { binary: true, fin }, resolve));
    try {
      const { size, content } = await (await replyFileOf(body, this.#parts.files)).open();
      let left = size;
      for await (const part of content as AsyncIterable<Uint8Array>) {
        const error = part.length > 0 && (await send(part, (left -= part.length) === 0));
        if (error) return;
      }
      if (size === 0) await send(NO_BODY, true);
    } catch (error) {
      this.#refuse(CLOSE.failed, fileFailure(error, this.#parts, this.#run.id).message);
    }
  }

  #onMessage(data: Buffer, isBinary: boolean): void {
    this.#hasAnswered = true;
    this.#budget.endMessage();
    if (this.#hasEnded || !this.#takesMessages) return;
    if (this.#settings.recorded && ++this.#count > MAX_RECORDED_MESSAGES) {
      this.#disconnect(true);
      return this.#close(CLOSE.policy, `a connection may send ${MAX_RECORDED_MESSAGES} messages; connect again`);
    }
    const received = this.#read(data, isBinary);
    if (received) this.#deliver({ received, release: this.#budget.take(data.length) });
  }

  #read(data: Buffer, isBinary: boolean): Receiving {
    const decoder = this.#decoder;
    if (isBinary && (this.#settings.binary || !decoder)) return { message: binaryMessageOf(data) };
    if (isBinary || !decoder) {
      const message = `messages are ${isBinary ? 'text' : 'binary'}`;
      return this.#refuseMessage(CLOSE.wrongKind, { code: 'bad-input', message });
    }
    try {
      const read = decoder.read({ as: this.#isText ? 'text' : 'json', bytes: data });
      return read instanceof Promise ? this.#onceRead(read) : { message: read };
    } catch (error) {
      return this.#refuseFor(error as CallError);
    }
  }

  #onceRead(read: Promise<unknown>): Promise<Received | undefined> {
    return read.then(
      (message) => ({ message }),
      (error: CallError) => this.#refuseFor(error),
    );
  }

  #refuseFor(error: CallError): Received | undefined {
    const { code, message, violations } = forStrangers(error);
    return this.#refuseMessage(error.retryable ? CLOSE.later : CLOSE.unfit, { code, message, violations });
  }

  /** The run sends a refusal, so that it stands in order among the replies and waits for a client that does not read. */
  #refuseMessage(closeCode: number, refusal: Failure): Received | undefined {
    if (this.#settings.onError === 'continue') return { refusal };
    this.#refuse(closeCode, refusal.message);
    return undefined;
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

/** A large one is made as JSON, which the main thread then passes on without reading it. */
function binaryMessageOf(data: Buffer): unknown {
  const base64 = data.toString('base64');
  if (data.length <= LARGE_BYTES) return { base64, size: data.length };
  return new Raw(Buffer.from(`{"base64":"${base64}","size":${data.length}}`, 'latin1'));
}

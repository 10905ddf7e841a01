// One gRPC call on Node's HTTP/2. A gRPC library spends more of the main thread on a call than all of Riser does, and this
// port needs little of one: a single message comes in, uncompressed, and messages and a status go out.
import type { IncomingHttpHeaders, OutgoingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import { inputTooLarge } from '../../host/dispatcher.ts';
import { MAX_PAYLOAD_BYTES } from '../../plugins/limits.ts';
import { CODES, type Status, statusOf } from './statuses.ts';

/** A flag for compression, and the length of the message. */
const PREFIX_BYTES = 5;

/** With room for the rest of a call beside its payload. */
const MAX_REQUEST_BYTES = MAX_PAYLOAD_BYTES + 64 * 1024;

const TIMEOUT = /^(\d{1,8})([HMSmun])$/;
const UNIT_MS = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };
const HEAD = { ':status': 200, 'content-type': 'application/grpc' };
const WITH_TRAILERS = { waitForTrailers: true };
const OK = { 'grpc-status': '0' };

export class Exchange {
  readonly headers: IncomingHttpHeaders;
  readonly #stream: ServerHttp2Stream;

  constructor(stream: ServerHttp2Stream, headers: IncomingHttpHeaders) {
    this.headers = headers;
    // A caller that resets its stream is told of by `onLeft`.
    this.#stream = stream.on('error', ignore);
  }

  /** The time that the caller allows, if it says. */
  get timeoutMs(): number | undefined {
    const [, amount, unit] = TIMEOUT.exec(String(this.headers['grpc-timeout'])) ?? [];
    return unit === undefined ? undefined : Math.ceil(Number(amount) * UNIT_MS[unit as keyof typeof UNIT_MS]);
  }

  /** Gives the request's one message, or fails the call. */
  read(onMessage: (message: Buffer) => void): void {
    const chunks: Buffer[] = [];
    let length = 0;
    this.#stream.on('data', (chunk: Buffer) => {
      length += chunk.length;
      if (length <= MAX_REQUEST_BYTES) chunks.push(chunk);
      else if (chunks.splice(0).length > 0) this.fail(statusOf(inputTooLarge(undefined, MAX_PAYLOAD_BYTES), ''));
    });
    this.#stream.on('end', () => {
      if (!this.#isOpen) return;
      const body = chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks);
      const isOneMessage = length >= PREFIX_BYTES && body.readUInt32BE(1) === length - PREFIX_BYTES;
      if (!isOneMessage) this.fail({ code: CODES.invalidArgument, message: 'the request is not one gRPC message' });
      else if (body[0] !== 0) this.fail({ code: CODES.unimplemented, message: 'send the request uncompressed' });
      else onMessage(body.subarray(PREFIX_BYTES));
    });
  }

  /** The listener runs if the caller goes before the call has ended. */
  onLeft(listener: () => void): void {
    this.#stream.on('aborted', listener);
  }

  /** The last message ends the call well. */
  send(message: Uint8Array, isLast = true): void {
    if (!this.#isOpen) return;
    const stream = this.#stream;
    if (!stream.headersSent) {
      stream.respond(HEAD, WITH_TRAILERS);
      stream.on('wantTrailers', () => stream.sendTrailers(OK));
    }
    const frame = Buffer.allocUnsafe(PREFIX_BYTES + message.length);
    frame[0] = 0;
    frame.writeUInt32BE(message.length, 1);
    frame.set(message, PREFIX_BYTES);
    if (isLast) stream.end(frame);
    else stream.write(frame);
  }

  /** Ends a call that has sent nothing. */
  fail({ code, message, details }: Status): void {
    if (!this.#isOpen) return;
    const headers: OutgoingHttpHeaders = { ...HEAD, 'grpc-status': code, 'grpc-message': encodeURI(message) };
    if (details) headers['grpc-status-details-bin'] = details.toString('base64');
    this.#stream.respond(headers, { endStream: true });
  }

  get #isOpen(): boolean {
    return !(this.#stream.closed || this.#stream.destroyed || this.#stream.writableEnded);
  }
}

function ignore(): void {}

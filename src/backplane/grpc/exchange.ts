// One gRPC call on Node's HTTP/2. A gRPC library spends more of the main thread on a call than all of Riser does, and this
// port needs little of one: a single message comes in, uncompressed, and messages and a status go out.
import type { IncomingHttpHeaders, OutgoingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import { type ByteBudget, FREE_BYTES, NO_ROOM, type Release } from '../../common/byte-budget.ts';
import { type Failure, type FailureCode, FAILURES } from '../../common/failure.ts';
import { GRPC_STATUS } from '../../common/grpc.ts';
import { MAX_PAYLOAD_BYTES } from '../../common/limits.ts';
import { inputTooLarge } from '../../host/dispatcher.ts';
import { encode, protoTime } from '../wire.ts';

/** A flag for compression, and the length of the message. */
const PREFIX_BYTES = 5;

/** With room for the rest of a call beside its payload. */
const MAX_REQUEST_BYTES = MAX_PAYLOAD_BYTES + 64 * 1024;

/** How long a large message may make no progress, in either direction. */
const STALL_MS = 30_000;

const TIMEOUT = /^(\d{1,8})([HMSmun])$/;
const UNIT_MS = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };
const HEAD = { ':status': 200, 'content-type': 'application/grpc' };
const WITH_TRAILERS = { waitForTrailers: true };
const OK = { 'grpc-status': '0' };
const NOT_ONE_MESSAGE = { code: GRPC_STATUS.INVALID_ARGUMENT, message: 'the request is not one gRPC message' };
const COMPRESSED = { code: GRPC_STATUS.UNIMPLEMENTED, message: 'send the request uncompressed' };

/** How a gRPC call fails. */
interface Status {
  readonly code: number;
  readonly message: string;
  /** A `google.rpc.Status`. */
  readonly details?: Buffer;
}

/** A status message is sent twice in the trailers, which clients and proxies keep small. */
const MAX_MESSAGE_BYTES = 1024;

/** No handler has run, and the code alone tells the platform what to do. */
const REFUSALS: Partial<Record<FailureCode, number>> = {
  'bad-request': GRPC_STATUS.INVALID_ARGUMENT,
  unauthorized: GRPC_STATUS.PERMISSION_DENIED,
  'unknown-activity': GRPC_STATUS.NOT_FOUND,
  starting: GRPC_STATUS.UNAVAILABLE,
};

const INTERRUPTIONS: Partial<Record<FailureCode, number>> = {
  deadline: GRPC_STATUS.DEADLINE_EXCEEDED,
  cancelled: GRPC_STATUS.CANCELLED,
};

export class Exchange {
  readonly headers: IncomingHttpHeaders;
  readonly #stream: ServerHttp2Stream;
  readonly #budget: ByteBudget;

  constructor(stream: ServerHttp2Stream, headers: IncomingHttpHeaders, budget: ByteBudget) {
    this.#budget = budget;
    this.headers = headers;
    // A reset stream is reported through `onCancel`.
    this.#stream = stream.on('error', () => {});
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
    let room = 0;
    const refuse = (failure: Failure): void => {
      chunks.length = 0;
      this.fail(statusOf(failure, ''));
    };
    this.#stream.on('data', (chunk: Buffer) => {
      if (!this.#isOpen) return;
      length += chunk.length;
      chunks.push(chunk);
      if (length > MAX_REQUEST_BYTES) return refuse(inputTooLarge(undefined, MAX_PAYLOAD_BYTES));
      if (length <= Math.max(room, FREE_BYTES)) return;
      // Reserve the whole length that the prefix announces.
      const announced = PREFIX_BYTES + Buffer.concat(chunks, PREFIX_BYTES).readUInt32BE(1);
      const wanted = Math.min(Math.max(announced, length), MAX_REQUEST_BYTES);
      const release = this.#budget.takeOrRefuse(wanted - room);
      if (!release) return refuse(NO_ROOM);
      room = wanted;
      this.#holdUntilClosed(release);
    });
    this.#stream.on('end', () => {
      if (!this.#isOpen) return;
      // `STALL_MS` does not apply while the handler runs.
      if (room > 0) this.#stream.setTimeout(0);
      const body = chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks);
      const isOneMessage = length >= PREFIX_BYTES && body.readUInt32BE(1) === length - PREFIX_BYTES;
      if (!isOneMessage) this.fail(NOT_ONE_MESSAGE);
      else if (body[0] !== 0) this.fail(COMPRESSED);
      else onMessage(body.subarray(PREFIX_BYTES));
    });
  }

  /** The listener runs if the caller cancels or disconnects before the call has ended. */
  onCancel(listener: () => void): void {
    this.#stream.on('aborted', listener);
  }

  /** The last message ends the call with the status OK. */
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
    if (frame.length > FREE_BYTES) this.#holdUntilClosed(this.#budget.take(frame.length));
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

  #holdUntilClosed(release: Release): void {
    this.#stream.on('close', release).setTimeout(STALL_MS, () => this.#stream.destroy());
  }

  get #isOpen(): boolean {
    return !(this.#stream.closed || this.#stream.destroyed || this.#stream.writableEnded);
  }
}

/** A failure as the platform's direct runtime reads it. `activity` is the full name. */
export function statusOf(failure: Failure, activity: string): Status {
  const message = Buffer.from(messageOf(failure, activity)).toString('utf8', 0, MAX_MESSAGE_BYTES);
  const refusal = REFUSALS[failure.code];
  if (refusal !== undefined) return { code: refusal, message };

  const { retryable } = FAILURES[failure.code];
  const code = retryable ? (INTERRUPTIONS[failure.code] ?? GRPC_STATUS.UNAVAILABLE) : GRPC_STATUS.FAILED_PRECONDITION;
  const retryableType = failure.code === 'plugin-crashed' ? 'backplane.Panic' : '';
  const value = encode('backplane.v1.CallFailure', {
    type: retryable ? retryableType : 'backplane.NonRetryable',
    retryable,
    retryAfter: failure.retryAfterMs ? protoTime(failure.retryAfterMs) : undefined,
  });
  const detail = { typeUrl: 'type.googleapis.com/backplane.v1.CallFailure', value };
  return { code, message, details: encode('grpc.Status', { code, message, details: [detail] }) };
}

function messageOf({ code, message }: Failure, activity: string): string {
  if (code === 'bad-input') return `activity ${activity.split('.').at(-1)}: decode: ${message}`;
  return code === 'plugin-crashed' ? `${activity}: panic: ${message}` : message;
}

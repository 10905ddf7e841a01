// `saveUpload`, `readUpload` and `openUpload` in a plugin's thread. file-transfers.ts is the host's end.
import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { Readable } from 'node:stream';
import type { ReadableStream as WebStream } from 'node:stream/web';
import { isFailure } from '../../../common/failure.ts';
import { isStoredId, UNKNOWN_TYPE } from '../../../schema/upload.ts';
import { nonRetryable, retryAfter } from '../../author/errors.ts';
import type { SaveOptions, Upload, UploadContent, UploadRange, Uploads } from '../../author/uploads.ts';
import { FileRequests } from '../file-requests.ts';
import { type FileRequest, NO_SUCH_FILE, PIECE_BYTES } from '../protocol.ts';
import type { CurrentCall, RunningCall } from './call.ts';
import type { Outbox } from './outbox.ts';
import { StoreError } from './thrown.ts';

/** A stream that nothing reads for this long may have been dropped, so the host closes the file until it is read again. */
const IDLE_MS = 2000;

type Chunks = AsyncIterable<unknown> | Iterable<unknown>;

export class ThreadUploads implements Uploads {
  readonly requests: FileRequests;
  readonly #currentCall: CurrentCall;

  constructor(outbox: Outbox, currentCall: CurrentCall) {
    this.requests = new FileRequests((request) =>
      outbox.send({ type: 'file', request }, request.kind === 'write' ? [request.bytes.buffer as ArrayBuffer] : []),
    );
    this.#currentCall = currentCall;
  }

  save(content: UploadContent, options: SaveOptions): Promise<Upload> {
    const call = this.#call();
    const transfer = randomUUID();
    let source: Chunks | undefined;
    let forget: (() => void) | undefined;
    const saving = new Promise<Upload>((resolve, reject) => {
      const labels = labelsOf(content, options);
      source = chunksOf(content);
      forget = onAbort(call, (reason) => {
        // A handler that is aborted may never get to await this, which must not end its thread.
        saving.catch(() => {});
        reject(reason);
      });
      this.#write(transfer, source, call).then(({ id, size }) => resolve({ id, ...labels, size }), reject);
    }).finally(() => {
      forget?.();
      this.#close(transfer);
      (source as Partial<Readable> | undefined)?.destroy?.();
    });
    return saving;
  }

  /** It ends by itself, and calls may share its promise, so no call's abort stops it. */
  async read(id: string, range: UploadRange): Promise<Buffer> {
    return Buffer.concat((await this.#stream(id, range).toArray()) as Buffer[]);
  }

  open(id: string, range: UploadRange): Readable {
    const stream = this.#stream(id, range);
    const forget = onAbort(this.#call(), (reason) => stream.on('error', () => {}).destroy(reason));
    return stream.once('close', forget);
  }

  /** A callback may run in the context of a call that ended long ago. */
  #call(): RunningCall | undefined {
    this.#currentCall.isNeeded = true;
    const call = this.#currentCall.getStore();
    return call?.hasEnded ? undefined : call;
  }

  async #write(transfer: string, source: Chunks, call?: RunningCall): Promise<Pick<Upload, 'id' | 'size'>> {
    const isOwed = call?.origin?.durable === true;
    let size = 0;
    let sent: Promise<Buffer> | undefined;
    for await (const bytes of piecesOf(source)) {
      await sent;
      call?.signal.throwIfAborted();
      size += bytes.length;
      sent = this.#ask({ kind: 'write', transfer, bytes, isLast: bytes.length < PIECE_BYTES, isOwed });
      // It is awaited once the next piece is ready.
      sent.catch(() => {});
    }
    return { id: String(await sent), size };
  }

  #stream(id: string, { start = 0, end }: UploadRange): Readable {
    if (typeof id !== 'string' || !isStoredId(id)) throw nonRetryable(new Error('that is not the id of an upload'));
    const last = end === Infinity ? undefined : end;
    if (![start, last ?? start].every(Number.isSafeInteger) || start < 0 || (last ?? start) < start)
      throw nonRetryable(new RangeError(`a range needs whole numbers with 0 <= start <= end, not ${start} to ${end}`));
    let position = start;
    let transfer: string | undefined;
    let idle: NodeJS.Timeout | undefined;
    const close = (): void => {
      clearTimeout(idle);
      if (transfer) this.#close(transfer);
      transfer = undefined;
    };
    const next = async (): Promise<void> => {
      clearTimeout(idle);
      transfer ??= randomUUID();
      const piece = await this.#ask({ kind: 'read', transfer, id, range: { start: position, end: last } });
      position += piece.length;
      const isLast = piece.length < PIECE_BYTES || position > (last ?? Infinity);
      if (isLast) close();
      else idle = setTimeout(close, IDLE_MS).unref();
      stream.push(piece);
      if (isLast) stream.push(null);
    };
    const stream: Readable = new Readable({
      read: () => void next().catch((error: Error) => stream.destroy(error)),
      destroy(error, done) {
        close();
        done(error);
      },
    });
    return stream;
  }

  async #ask(request: FileRequest): Promise<Buffer> {
    const outcome = await this.requests.ask(request);
    if (!isFailure(outcome)) return Buffer.from(outcome.buffer, outcome.byteOffset, outcome.length);
    const { code, message, retryAfterMs = 0 } = outcome;
    if (code === NO_SUCH_FILE.code) throw nonRetryable(Object.assign(new Error(message), { code: 'ENOENT' }));
    throw retryAfter(new StoreError(message), retryAfterMs);
  }

  #close(transfer: string): void {
    void this.requests.ask({ kind: 'close', transfer });
  }
}

/** Calls the listener later, even if the call has been aborted already. Gives a function that removes it. */
function onAbort(call: RunningCall | undefined, listener: (reason: Error) => void): () => void {
  if (!call) return () => {};
  const { signal } = call;
  const tell = (): void => listener(signal.reason as Error);
  if (signal.aborted) queueMicrotask(tell);
  setMaxListeners(0, signal);
  signal.addEventListener('abort', tell);
  return () => signal.removeEventListener('abort', tell);
}

function labelsOf(content: UploadContent, options: SaveOptions): Pick<Upload, 'name' | 'type'> {
  const own: SaveOptions = content instanceof Blob ? content : {};
  const name = options.name ?? own.name ?? '';
  const type = (options.type ?? own.type) || UNKNOWN_TYPE;
  if (typeof name === 'string' && typeof type === 'string') return { name, type };
  throw nonRetryable(new TypeError('the name and the type of a file must be text'));
}

/** A web stream becomes one of Node's, which can be destroyed while it is being read. */
function chunksOf(content: UploadContent): Chunks {
  if (typeof content === 'string' || ArrayBuffer.isView(content) || content instanceof ArrayBuffer) return [content];
  if (content instanceof Blob) return chunksOf(content.stream());
  if (content instanceof ReadableStream) return Readable.fromWeb(content as WebStream, { objectMode: true });
  if (Symbol.asyncIterator in Object(content) || Symbol.iterator in Object(content)) return content as Chunks;
  throw nonRetryable(new TypeError('saveUpload takes a stream, an iterable, bytes, text or a Blob'));
}

/** The last piece, and no other, is short. Each has memory of its own, which is handed to the host. */
async function* piecesOf(source: Chunks): AsyncGenerator<Uint8Array> {
  let piece = Buffer.allocUnsafeSlow(PIECE_BYTES);
  let length = 0;
  for await (const chunk of source) {
    const bytes = bytesOf(chunk);
    for (let offset = 0; offset < bytes.length;) {
      const copied = bytes.copy(piece, length, offset);
      offset += copied;
      length += copied;
      if (length < PIECE_BYTES) break;
      yield piece;
      piece = Buffer.allocUnsafeSlow(PIECE_BYTES);
      length = 0;
    }
  }
  yield new Uint8Array(piece.subarray(0, length));
}

function bytesOf(chunk: unknown): Buffer {
  if (typeof chunk === 'string') return Buffer.from(chunk);
  if (chunk instanceof ArrayBuffer) return Buffer.from(chunk);
  if (ArrayBuffer.isView(chunk)) return Buffer.from(chunk.buffer, chunk.byteOffset, chunk.byteLength);
  throw nonRetryable(
    new TypeError(`a file is made of bytes or text, and its content gave a value of type ${typeof chunk}`),
  );
}

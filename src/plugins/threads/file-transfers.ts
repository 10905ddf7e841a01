// The host's end of the files that plugins read and save. A plugin knows nothing of the store: it asks for one piece at a
// time and waits for the answer, so neither side holds more than a piece of a file.
import { PassThrough, type Readable } from 'node:stream';
import { CallError, type Failure, type Outcome } from '../../common/failure.ts';
import type { FileStore } from '../../store/files.ts';
import { type Store, storeFault } from '../../store/store.ts';
import { type FileRequest, NO_SUCH_FILE, PIECE_BYTES } from './protocol.ts';

/** Never rejects. */
export type FileAccess = (request: FileRequest) => Promise<Outcome>;

type Request<Kind> = Extract<FileRequest, { kind: Kind }>;

interface Transfer {
  readonly stream: Promise<Readable | undefined>;
  chunks?: AsyncIterator<Uint8Array>;
  /** Gives the id of the file that is being written. */
  readonly saved?: Promise<string>;
}

const NOTHING = new Uint8Array();

export function fileAccessTo(files: Pick<FileStore, 'open' | 'write'>, store: Store): FileAccess {
  const transfers = new Map<string, Transfer>();

  async function read({ transfer: key, id, range }: Request<'read'>): Promise<Outcome> {
    const transfer = transfers.get(key) ?? { stream: files.open(id, range).then((file) => file?.content) };
    transfers.set(key, transfer);
    const stream = await transfer.stream;
    if (!stream) return NO_SUCH_FILE;
    return pieceOf((transfer.chunks ??= stream[Symbol.asyncIterator]()));
  }

  async function write({ transfer: key, bytes, isLast, isOwed }: Request<'write'>): Promise<Outcome> {
    if (!transfers.has(key)) {
      const content = new PassThrough();
      transfers.set(key, { stream: Promise.resolve(content), saved: files.write(content, isOwed) });
    }
    const { stream, saved } = transfers.get(key)!;
    const content = (await stream) as PassThrough;
    if (isLast) {
      content.end(bytes);
      return new TextEncoder().encode(await saved);
    }
    // A store that fails destroys the stream, and `saved` then says why.
    await Promise.race([saved, new Promise((resolve) => content.write(bytes, (error) => error ?? resolve(null)))]);
    return NOTHING;
  }

  async function close({ transfer: key }: Request<'close'>): Promise<Outcome> {
    const transfer = transfers.get(key);
    transfers.delete(key);
    (await transfer?.stream)?.destroy();
    return NOTHING;
  }

  return (request) =>
    (request.kind === 'read' ? read(request) : request.kind === 'write' ? write(request) : close(request)).catch(
      (error: unknown) => failureOf(error instanceof CallError ? error : storeFault(store, 'read', error)),
    );
}

/** Passes on the requests of one thread or process, and closes what that leaves open. */
export class FileLink {
  readonly #access: FileAccess;
  readonly #answer: (transfer: string, outcome: Outcome) => void;
  readonly #open = new Set<string>();

  constructor(access: FileAccess, answer: (transfer: string, outcome: Outcome) => void) {
    this.#access = access;
    this.#answer = answer;
  }

  receive(request: FileRequest): void {
    const { kind, transfer } = request;
    if (kind === 'close') this.#open.delete(transfer);
    else this.#open.add(transfer);
    void this.#access(request).then((outcome) => kind === 'close' || this.#answer(transfer, outcome));
  }

  close(): void {
    for (const transfer of this.#open) this.receive({ kind: 'close', transfer });
  }
}

/** A piece has memory of its own, since a message takes along all that its bytes are a part of. */
async function pieceOf(source: AsyncIterator<Uint8Array>): Promise<Uint8Array> {
  const chunks: Uint8Array[] = [];
  let length = 0;
  while (length < PIECE_BYTES) {
    const next = await source.next();
    if (next.done) break;
    chunks.push(next.value);
    length += next.value.length;
  }
  const piece = Buffer.allocUnsafeSlow(length);
  chunks.reduce((offset, chunk) => (piece.set(chunk, offset), offset + chunk.length), 0);
  return piece;
}

function failureOf({ code, message, retryAfterMs }: CallError): Failure {
  return { code, message, retryAfterMs };
}

import type { IncomingMessage } from 'node:http';
import { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { type ByteBudget, NO_ROOM, NOTHING_HELD, type Release } from '../../../common/byte-budget.ts';
import { charsetOf } from '../../../common/charsets.ts';
import { CallError } from '../../../common/failure.ts';
import { hasBody, limited, NO_BODY, readBody } from '../../../host/http/body.ts';
import { bytesFor } from '../../../host/http/connections.ts';
import type { Upload } from '../../../plugins/author/uploads.ts';
import type { Schema } from '../../../schema/contract.ts';
import type { FileStore } from '../../../store/files.ts';
import type { Field, InputDecoder } from '../../public/decoder.ts';
import { filePlacesOf, isFile, withUploads } from '../../public/file-references.ts';
import { decodedFields, decodedFile, multipartParser, type Part } from '../../public/multipart.ts';
import type { BufferedBody } from '../../public/requests.ts';
import type { Services } from '../trigger.ts';

type BodyKind = 'json' | 'text' | 'form' | 'multipart' | 'file';

const MAX_PARTS = 1000;

/**
 * A form's text is counted against the port's budget in steps of this size. The first is free, for files on their way
 * to the disk.
 */
const RESERVE_BYTES = 512 * 1024;

/** Reads a route's bodies: JSON, text, a form with or without files, or a file. */
export class BodyReader {
  readonly #decoder: InputDecoder;
  readonly #limit: number;
  readonly #isFile: boolean;
  readonly #store: FileStore;
  readonly #mayLeaveUnchecked: boolean;

  /** With `mayLeaveUnchecked`, a body may be given as an `UncheckedBody`. */
  constructor(
    { body, maxBody }: { body?: unknown; maxBody: number },
    { files, decoderFor }: Services,
    mayLeaveUnchecked = false,
  ) {
    const schema = body === undefined ? undefined : withUploads(body as Schema);
    this.#decoder = decoderFor('body', schema, { filePlaces: filePlacesOf(body) });
    this.#limit = maxBody;
    this.#isFile = isFile(body);
    this.#store = files;
    this.#mayLeaveUnchecked = mayLeaveUnchecked;
  }

  /** `onBody` must release the body. `onError` gets a `CallError` for one that does not fit, and whatever `onBody` throws. */
  read(
    request: IncomingMessage,
    buffered: BufferedBody | undefined,
    onBody: (body: unknown, release: Release) => void,
    onError: (error: unknown) => void,
  ): void {
    const type = request.headers['content-type'] ?? '';
    const kind = !hasBody(request) ? undefined : this.#isFile ? 'file' : kindOf(type);
    const take = (decode: () => unknown, release: Release): void => {
      const fail = (error: unknown): void => {
        release();
        onError(error);
      };
      try {
        const body = decode();
        if (body instanceof Promise) body.then((decoded) => onBody(decoded, release)).catch(fail);
        else onBody(body, release);
      } catch (error) {
        fail(error);
      }
    };
    if (kind === 'file' || kind === 'multipart') {
      const body = buffered ? Readable.from([buffered.bytes]) : limited(request, this.#limit);
      const uploads = new Uploads(this.#store, buffered ? undefined : bytesFor(request));
      return take(() => this.#withFiles(kind, body, type, uploads), buffered?.release ?? uploads.release);
    }
    const onBytes = (bytes: Buffer, release: Release): void =>
      take(() => this.#parse(kind ?? 'json', bytes, type), release);
    if (buffered || !kind) onBytes(buffered?.bytes ?? NO_BODY, buffered?.release ?? NOTHING_HELD);
    else readBody(request, this.#limit, onBytes, (failure) => onError(new CallError(failure)));
  }

  #parse(as: 'json' | 'text' | 'form', bytes: Buffer, type: string): unknown {
    const charset = type.includes(';') ? charsetOf(type) : undefined;
    const mayLeave = this.#mayLeaveUnchecked && as === 'json' && charset === undefined;
    return (mayLeave && this.#decoder.unchecked(bytes)) || this.#decoder.read({ as, bytes, charset });
  }

  async #withFiles(kind: BodyKind, body: Readable, type: string, uploads: Uploads): Promise<unknown> {
    try {
      if (kind === 'file') return await this.#decoder.read({ as: 'file', upload: await uploads.whole(body, type) });
      return await this.#decoder.read({ as: 'fields', fields: await uploads.multipart(body, type, this.#limit) });
    } catch (error) {
      body.destroy();
      await uploads.discard();
      throw error;
    }
  }
}

export function kindOf(contentType: string): BodyKind {
  if (contentType === 'application/json' || contentType === '') return 'json';
  const type = contentType.split(';', 1)[0]!.trim().toLowerCase();
  if (type === 'application/json' || type.endsWith('+json')) return 'json';
  if (type === 'application/x-www-form-urlencoded') return 'form';
  if (type === 'multipart/form-data') return 'multipart';
  return type.startsWith('text/') || /[/+]xml$/.test(type) ? 'text' : 'file';
}

/** Puts the files of one request in the store as they come, so that none is in memory whole. */
export class Uploads {
  readonly #store: Pick<FileStore, 'write' | 'remove'>;
  readonly #files: Promise<Upload>[] = [];
  readonly #streams: Readable[] = [];
  readonly #budget: ByteBudget | undefined;
  readonly #reservations: Release[] = [];
  /** What has been read of the request, and not been handed to a file. */
  #inMemory = 0;
  #lastSaved: Promise<unknown> = Promise.resolve();

  constructor(store: Pick<FileStore, 'write' | 'remove'>, budget: ByteBudget | undefined) {
    this.#store = store;
    this.#budget = budget;
  }

  readonly release: Release = () => {
    for (const release of this.#reservations) release();
  };

  /** A body that is itself a file. */
  whole(body: Readable, type: string): Promise<Upload> {
    return this.#save(body, '', type);
  }

  async multipart(body: Readable, contentType: string, limit: number): Promise<Field[]> {
    const fields: Promise<Part>[] = [];
    try {
      const limits = { fieldSize: limit, parts: MAX_PARTS };
      const parser = multipartParser(contentType, limits, (part) => void fields.push(Promise.resolve(part)));
      parser.on('file', (name, stream, filename: string | undefined, encoding, type) => {
        // A browser sends a file input that was left empty as a file with no name.
        if (filename === '') return void stream.on('error', () => {}).resume();
        const field = this.#save(stream, filename ?? '', type, encoding).then((upload): Part => [name, upload]);
        field.catch((error: Error) => parser.destroy(error));
        fields.push(field);
      });
      parser.on('partsLimit', () =>
        parser.destroy(new CallError({ code: 'bad-request', message: `a form may have ${MAX_PARTS} parts at most` })),
      );
      await new Promise((resolve, reject) => {
        body.on('error', reject);
        body.pipe(parser).on('error', reject).on('finish', resolve);
        body.on('data', ({ length }: Buffer) => this.#reserve(length) || reject(new CallError(NO_ROOM)));
      });
    } catch (error) {
      if (error instanceof CallError || (error as NodeJS.ErrnoException).syscall) throw error;
      throw new CallError({ code: 'bad-request', message: `the form is malformed: ${(error as Error).message}` });
    }
    return decodedFields(await Promise.all(fields), contentType);
  }

  /** For a request that starts no run. */
  async discard(): Promise<void> {
    for (const stream of this.#streams) stream.destroy();
    await Promise.allSettled(this.#files.map(async (file) => this.#store.remove((await file).id)));
  }

  #reserve(bytes: number): boolean {
    this.#inMemory += bytes;
    if (!this.#budget || this.#inMemory <= (this.#reservations.length + 1) * RESERVE_BYTES) return true;
    const reservation = this.#budget.takeOrRefuse(RESERVE_BYTES);
    if (reservation) this.#reservations.push(reservation);
    return reservation !== undefined;
  }

  #save(stream: Readable, name: string, type: string, transferEncoding = 'binary'): Promise<Upload> {
    let size = 0;
    const sent = counted(stream, (bytes) => (this.#inMemory -= bytes));
    const content = counted(decodedFile(sent, transferEncoding), (bytes) => (size += bytes));
    // An error may come before the file is open, and is then met when the stream is read.
    finished(stream).catch(() => {});
    // One at a time, so that a form of many small files takes one descriptor.
    const file = this.#lastSaved.then(() => this.#store.write(content)).then((id) => ({ id, name, type, size }));
    this.#lastSaved = file;
    this.#streams.push(stream);
    this.#files.push(file);
    return file;
  }
}

async function* counted(chunks: AsyncIterable<Buffer>, count: (bytes: number) => void): AsyncGenerator<Buffer> {
  for await (const chunk of chunks) {
    count(chunk.length);
    yield chunk;
  }
}

import type { IncomingMessage } from 'node:http';
import { PassThrough, type Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { Busboy } from '@fastify/busboy';
import { CallError } from '../../../envelope/call-error.ts';
import { type ByteBudget, NO_ROOM, type Release } from '../../../host/byte-budget.ts';
import { watchBody } from '../../../host/http-body.ts';
import type { Upload } from '../../../plugins/author/uploads.ts';
import type { FileStore } from '../../files.ts';
import type { Field } from './fields.ts';

const MAX_PARTS = 1000;

/** A form's text takes room in the port's budget in steps of this size. The first is for files on their way to the disk. */
const ROOM_BYTES = 512 * 1024;

/** Puts the files of one request in the store as they come, so that none is in memory whole. */
export class Uploads {
  readonly #store: FileStore;
  readonly #files: Promise<Upload>[] = [];
  readonly #streams: Readable[] = [];
  readonly #budget: ByteBudget | undefined;
  readonly #rooms: Release[] = [];
  /** What has been read of the request, and not been handed to a file. */
  #inMemory = 0;
  #lastSaved: Promise<unknown> = Promise.resolve();

  constructor(store: FileStore, budget: ByteBudget | undefined) {
    this.#store = store;
    this.#budget = budget;
  }

  readonly release: Release = () => {
    for (const release of this.#rooms) release();
  };

  /** A body that is itself a file. */
  whole(body: Readable, type: string): Promise<Upload> {
    return this.#save(body, '', type);
  }

  async multipart(body: Readable, contentType: string, limit: number): Promise<Field[]> {
    const fields: Promise<Field>[] = [];
    try {
      const parser = new Busboy({
        headers: { 'content-type': contentType },
        limits: { fieldSize: limit, parts: MAX_PARTS },
      });
      parser.on('field', (name, value) => void fields.push(Promise.resolve([name, value])));
      parser.on('file', (name, stream, filename: string | undefined, _encoding, type) => {
        // A browser sends a file input that was left empty as a file with no name.
        if (filename === '') return void stream.on('error', () => {}).resume();
        const field = this.#save(stream, filename ?? '', type).then((upload): Field => [name, upload]);
        field.catch((error: Error) => parser.destroy(error));
        fields.push(field);
      });
      parser.on('partsLimit', () =>
        parser.destroy(new CallError({ code: 'bad-request', message: `a form may have ${MAX_PARTS} parts at most` })),
      );
      await new Promise((resolve, reject) => {
        body.on('error', reject);
        body.pipe(parser).on('error', reject).on('finish', resolve);
        body.on('data', ({ length }: Buffer) => this.#makeRoom(length) || reject(new CallError(NO_ROOM)));
      });
    } catch (error) {
      if (error instanceof CallError || (error as NodeJS.ErrnoException).syscall) throw error;
      throw new CallError({ code: 'bad-request', message: `the form is malformed: ${(error as Error).message}` });
    }
    return Promise.all(fields);
  }

  /** For a request that starts no run. */
  async discard(): Promise<void> {
    for (const stream of this.#streams) stream.destroy();
    await Promise.allSettled(this.#files.map(async (file) => this.#store.remove((await file).id)));
  }

  #makeRoom(bytes: number): boolean {
    this.#inMemory += bytes;
    if (!this.#budget || this.#inMemory <= (this.#rooms.length + 1) * ROOM_BYTES) return true;
    const room = this.#budget.takeOrRefuse(ROOM_BYTES);
    if (room) this.#rooms.push(room);
    return room !== undefined;
  }

  #save(stream: Readable, name: string, type: string): Promise<Upload> {
    let size = 0;
    const count = ({ length }: Buffer): void => {
      size += length;
      this.#inMemory -= length;
    };
    const counted = async function* (): AsyncGenerator<Buffer> {
      for await (const chunk of stream as AsyncIterable<Buffer>) {
        count(chunk);
        yield chunk;
      }
    };
    // An error may come before the file is open, and is then met when the stream is read.
    finished(stream).catch(() => {});
    // One at a time, so that a form of many small files takes one descriptor.
    const file = this.#lastSaved.then(() => this.#store.write(counted())).then((id) => ({ id, name, type, size }));
    this.#lastSaved = file;
    this.#streams.push(stream);
    this.#files.push(file);
    return file;
  }
}

/** A request's body as a stream that fails at the limit, without closing the connection that the refusal needs. */
export function limited(request: IncomingMessage, limit: number): Readable {
  // It may fail before anything reads it.
  const body = new PassThrough().on('error', () => {});
  watchBody(request, limit, (failure) => body.destroy(new CallError(failure)));
  // Reading it would invite a caller who waits for 100 Continue to send it.
  if (body.destroyed) return body;
  body.on('close', () => request.unpipe(body).resume());
  return request.pipe(body);
}
